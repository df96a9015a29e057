"""The commands match and distances."""

from pathlib import Path
from typing import Annotated, TypedDict

import gpucyto as gc
from gpucyto.cli import options as o
from gpucyto.cli.options import EVERYDAY, METHOD, option
from gpucyto.errors import InputError
from gpucyto.options import Default, LabelFiles, Preset

VERSUS = "--versus"  # a word among the files, since an option could not take all that a shell glob gives


class MatchKeywords(TypedDict):
    markers: str | None
    design: Path | None
    preset: Preset
    max_range_share: float | None
    max_sd: float | None
    bins: int | None
    events_per_bin: float | None
    k: int
    seed: int
    label_files: LabelFiles


def match(
    files: o.Files,
    out: o.Out,
    labels: Annotated[
        str | None, option(EVERYDAY, "The column or channel of clusters. Default: find populations first.", "NAME")
    ] = None,
    markers: o.Markers = None,
    design: o.Design = None,
    reference: Annotated[str | None, option(EVERYDAY, "Match every file against this one of them.", "FILE")] = None,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    figures: o.Figures = Default.figures,
    label_files: o.LabelFiles = Default.label_files,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    preset: Annotated[
        Preset, option(METHOD, "paper is the published procedure, which refuses no match.")
    ] = Default.preset,
    max_range_share: Annotated[
        float | None,
        option(METHOD, "Refuse a match whose means differ by more than this share of a marker's range, and --max-sd."),
    ] = None,
    max_sd: Annotated[
        float | None, option(METHOD, "The same limit in standard deviations. Both must be passed.")
    ] = None,
    bins: o.Bins = None,
    events_per_bin: Annotated[float | None, option(METHOD, "Instead of --bins: halve bins that hold so many.")] = None,
    k: Annotated[int, option(METHOD, "With no labels: the nodes that populations are made of.")] = Default.k,
    seed: o.Seed = Default.seed,
    backend: o.Backend = Default.backend,
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Match populations between two files, or across a batch.

    FILES --versus FILES builds a template of each class of files, and matches the two.
    """
    first, second = _classes(files)
    if reference and second:
        raise InputError("--reference does not go with --versus.")
    reading = o.reading(panel, transform, cofactor, compensation, dataset, gate, gate_population)
    with o.running(backend, workers, gpus, scheduler, out, figures) as running:
        keywords = MatchKeywords(
            markers=o.listed(markers),
            design=design,
            preset=preset,
            max_range_share=max_range_share,
            max_sd=max_sd,
            bins=bins,
            events_per_bin=events_per_bin,
            k=k,
            seed=seed,
            label_files=label_files,
        )
        if second:
            print(gc.match_classes(first, second, labels, **keywords, **reading, **running))
        elif len(first) > 2 or reference:
            print(gc.match_samples(first, labels, reference=reference, **keywords, **reading, **running))
        else:  # a pair is matched in this process
            a, b = first
            print(
                gc.match_clusters(
                    a,
                    labels,
                    b,
                    labels,
                    backend=running["backend"],
                    progress=True,
                    out=out,
                    figures=figures,
                    **keywords,
                    **reading,
                )
            )


def distances(
    files: o.Files,
    out: o.Out,
    markers: o.Markers = None,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    figures: o.Figures = Default.figures,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    design: o.Design = None,
    color_by: Annotated[
        str | None, option(EVERYDAY, "The column of the design that colours the MDS plot.", "NAME")
    ] = None,
    bins: o.Bins = None,
    seed: o.Seed = Default.seed,
    backend: o.Backend = Default.backend,
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure the QF distances between all files, or between the samples of a SPADE run folder."""
    reading = o.reading(panel, transform, cofactor, compensation, dataset, gate, gate_population)
    with o.running(backend, workers, gpus, scheduler, out, figures) as running:
        samples = files[0] if len(files) == 1 else files
        gc.sample_distances(
            samples,
            markers=o.listed(markers),
            bins=bins,
            seed=seed,
            design=design,
            color_by=color_by,
            **reading,
            **running,
        )


def _classes(words: list[str]) -> tuple[list[str], list[str]]:
    """The files before --versus, and those after it."""
    from gpucyto.io.paths import expand

    if unknown := [word for word in words if word.startswith("--") and word != VERSUS]:
        raise InputError(f"No such option: {unknown[0]}")
    if words.count(VERSUS) > 1 or VERSUS in (words[0], words[-1]):
        raise InputError("Write --versus once, between the two classes of files.")
    middle = words.index(VERSUS) if VERSUS in words else len(words)
    first = [str(path) for word in words[:middle] for path in expand(word)]
    second = [str(path) for word in words[middle + 1 :] for path in expand(word)]
    if len({*first, *second}) < 2:
        raise InputError("Matching needs at least two files.")
    return first, second
