"""The tables and figures that matching leaves in a folder."""

from pathlib import Path

import pandas as pd

from gpucyto.io.files import write_text
from gpucyto.io.tables import write_table
from gpucyto.plotting import samples
from gpucyto.plotting.batches import BATCH_PAGE, plot_distances, plot_mds
from gpucyto.plotting.canvas import save
from gpucyto.plotting.matches import DIFFERENCES_PAGE, PAIR_PAGE, SCORES_PAGE
from gpucyto.preprocess.recipe import Batch
from gpucyto.qfmatch.plots import plot_differences, plot_frequencies, plot_match, plot_scores
from gpucyto.qfmatch.result import MatchResult
from gpucyto.qfmatch.template import Matched
from gpucyto.runtime.job import Job

RANKED_MATCHES = 50  # the largest ones have their markers ranked, which takes about a hundred distances each
DIFFERENCE_FIGURES = 3  # for those of them with the highest scores


def write_match(result: MatchResult, folder: Path, suffix: str) -> None:
    """`suffix` is the figures' format."""
    write_table(folder / "matches.csv", result.table)
    write_table(folder / "scores.csv", result.scores.reset_index(allow_duplicates=True))
    write_table(folder / "refused.csv", result.refused)
    write_text(folder / "summary.txt", f"{result}\n")
    largest = [] if result.sides is None else result.largest_matches(RANKED_MATCHES)
    if ranked := {match.names: result.differences(match) for match in largest}:
        write_table(folder / "differences.csv", pd.concat(ranked, names=["a", "b"]).reset_index(["a", "b"]))
    if suffix == "none":
        return
    save(plot_scores(result, ax=SCORES_PAGE.for_file()), folder / f"scores.{suffix}")
    if result.sides is not None:
        save(plot_match(result, axes=PAIR_PAGE.for_file()), folder / f"samples.{suffix}")
    most_different = sorted(largest, key=lambda match: -match.score)[:DIFFERENCE_FIGURES]
    for rank, match in enumerate(most_different, 1):
        axes = DIFFERENCES_PAGE.grid_for_file(left=1.0, top=0.7, between=0.85)
        save(plot_differences(result, match, axes=axes), folder / f"differences_{rank}.{suffix}")


def write_matched(template: Matched, folder: Path, suffix: str) -> None:
    write_table(folder / "frequencies.csv", template.frequencies.reset_index(allow_duplicates=True))
    write_table(folder / "members.csv", template.members)
    write_table(folder / "means.csv", template.means.reset_index(allow_duplicates=True))
    write_table(folder / "drift.csv", template.drift.reset_index(allow_duplicates=True))
    if suffix != "none":
        save(plot_frequencies(template, ax=BATCH_PAGE.for_file()), folder / f"frequencies.{suffix}")


def write_distances(distances: pd.DataFrame, color: pd.Series | None, folder: Path, suffix: str) -> None:
    write_table(folder / "distances.csv", distances.reset_index(allow_duplicates=True))
    if suffix != "none":
        save(plot_distances(distances, ax=BATCH_PAGE.for_file()), folder / f"distances.{suffix}")
        save(plot_mds(distances, color, ax=BATCH_PAGE.for_file()), folder / f"mds.{suffix}")


def write_gate(batch: Batch, job: Job) -> None:
    """What the gate kept of each sample, and where it cuts, if there is one."""
    if batch.gate_view and job.out:
        write_table(job.out / "samples.csv", job.events_in_gate(batch).reset_index())
        if job.options.figures != "none":
            samples.write_gate(batch.gate_view, job.out / f"gate.{job.options.figures}")
