"""What differs between two conditions of a run."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpucyto.errors import InputError
from gpucyto.preprocess.names.lookup import listed
from gpucyto.stats.contrast import Contrast
from gpucyto.stats.differences import abundance_table, marker_table
from gpucyto.stats.quality import describe_flags
from gpucyto.study.run import Run

FOUND_BELOW = 0.05  # the q value under which summaries and figures mark a change
MOST_PRINTED = 15


@dataclass(frozen=True, eq=False)
class Comparison:
    """The tests between two conditions. `print` it for a summary.

    Attributes
    ----------
    abundance
        A row per ``group`` (or ``node``): ``effect``, the log2 ratio of its shares, ``p``, ``q``, and each condition's
        mean percent.
    markers
        A row per group and ``marker``: ``effect``, the difference of transformed medians, ``p``, ``q``, each
        condition's mean median, and the number of samples or pairs that had enough events.
    percents
        The percent of each sample (columns) in each group (rows).
    """

    abundance: pd.DataFrame = field(repr=False)
    markers: pd.DataFrame = field(repr=False)
    percents: pd.DataFrame = field(repr=False)
    contrast: Contrast = field(repr=False)
    run: Run = field(repr=False)

    @property
    def key(self) -> str:
        """``"group"`` or ``"node"``: the first column of both tables."""
        return str(self.percents.index.name)

    def __str__(self) -> str:
        lines = [str(self.contrast)]
        for title, table in (
            ("Abundance, log2 ratio", self.abundance),
            ("Markers, difference of medians", self.markers),
        ):
            found = table[table["q"] < FOUND_BELOW].sort_values("effect", key=np.abs, ascending=False)
            lines.append(f"{title}: {len(found):,} of {table['q'].count():,} tests have q < {FOUND_BELOW}")
            if len(found):
                shown = found.filter([self.key, "marker", "effect", "p", "q"]).head(MOST_PRINTED)
                lines.append(shown.to_string(index=False, float_format="{:.2g}".format))
        if self.markers.empty:
            lines.append("The tree was built on every antibody. To test some of them all the same, list the markers.")
        lines.append(describe_flags(self.run.diagnostics.loc[self.percents.columns]))
        return "\n".join(lines)


def compare_tables(run: Run, contrast: Contrast, *, by_node: bool, markers: object, least_events: int) -> Comparison:
    if not by_node and run.group_statistics is None:
        raise InputError("The run has no groups. Compare its nodes, with by_node (--by-node).")
    table = run.node_statistics if by_node else run.statistics_of_groups()
    names = run.signalling_markers if markers is None else [run.find_marker(name) for name in listed(markers)]
    samples = contrast.samples.index
    counts = (run.counts if by_node else run.group_counts)[samples]
    events = run.totals[samples]

    rows = run.diagnostics.index.get_indexer(samples)
    medians = np.empty((len(names), len(samples), len(counts)), np.float32)
    for place, name in enumerate(names):
        medians[place] = table.medians_of(name)[rows]
    medians = medians.transpose(1, 2, 0)
    medians[least_events > counts.to_numpy().T] = np.nan
    return Comparison(
        abundance=abundance_table(counts, events.to_numpy(), contrast),
        markers=marker_table(medians, counts.index, names, contrast),
        percents=100 * counts / events,
        contrast=contrast,
        run=run,
    )
