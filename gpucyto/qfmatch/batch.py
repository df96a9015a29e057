"""QFMatch across a batch: against a reference sample, through a template, or between two classes of samples."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import SampleFinder
from gpucyto.io.sources import Opener, Samples
from gpucyto.options import (
    BackendName,
    Cofactor,
    DaskClient,
    Default,
    Design,
    FigureFormat,
    GateLike,
    LabelFiles,
    Markers,
    PanelTable,
    PathLike,
    Preset,
    Table,
    TransformName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.recipe import Batch
from gpucyto.qfmatch.labels import BatchLabels, LabelSource, identity_of, label_columns, label_sources, with_tree
from gpucyto.qfmatch.result import MatchResult, match_populations
from gpucyto.qfmatch.runs import finish_template
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.drift import drift_between
from gpucyto.qfmatch.steps.populations import Labels
from gpucyto.qfmatch.template import Matched, Template, match_batch
from gpucyto.runtime.job import Job, RunOptions, start_job
from gpucyto.spade.fit import Fitted
from gpucyto.study.labelling import Annotations

log = logging.getLogger("gpucyto")


@documented
def match_samples(
    samples: Samples,
    labels: BatchLabels = None,
    *,
    markers: Markers | None = None,
    reference: int | PathLike | None = None,
    preset: Preset = Default.preset,
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    design: Design | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
    label_files: LabelFiles = Default.label_files,
) -> Template:
    """Give each population one identity across a batch. It may be absent from some samples.

    The batch is binned once, on about 200,000 of its events, and by default into at most 4,096 bins.

    Parameters
    ----------
    {samples}
    labels
        The samples' clusters: an array for each, the name of a column or channel, or a run, whose populations
        they then are. With None,
        populations are found in all the samples together, and named by their markers.
    {markers}
    reference
        The name or index of a sample to match the others against, whose labels are then used. Without one,
        populations keep labels that the samples agree on. Any others are numbered, most frequent first.
    {refusal}
    {bins}
    {unlabelled}
    {design}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    Template
        A `Run`, with each population's frequency in each sample, and each event's population.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=4, events=3000, markers=14)
    >>> template = gc.match_samples(batch.samples, batch.populations, reference=0)
    >>> template.frequencies.mean(axis=1).idxmax()
    'CD4 T'
    """
    settings = MatchSettings(preset, max_range_share, max_sd, bins, events_per_bin, k, seed)
    options = RunOptions(backend, client, progress, out, figures, label_files)
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    return run_matching(
        open_batch(samples, reading, label_columns(labels)), labels, reference, design, settings, options
    )


def run_matching(
    batch: Batch,
    labels: BatchLabels,
    reference: object,
    design: Design | None,
    settings: MatchSettings,
    options: RunOptions,
) -> Template:
    sources = label_sources(batch, labels)
    place = _reference(batch, reference)
    annotations = Annotations.read(design, None, batch, 0)
    record = settings.describe() | {
        "labels": labels if isinstance(labels, str) else None,
        "reference": None if place is None else batch.names[place],
    }
    with start_job("match", batch, options, record, annotations.contents() | {"labels": identity_of(sources)}) as job:
        sources, fitted = with_tree(batch, sources, settings, job)
        return finish_template(
            batch, match_batch(batch, sources, place, settings, job), fitted, annotations.design, job
        )


@documented
def match_classes(
    first: Samples,
    second: Samples,
    labels: BatchLabels = None,
    *,
    markers: Markers | None = None,
    preset: Preset = Default.preset,
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    design: Design | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
    out: PathLike | None = None,
    figures: FigureFormat = Default.figures,
    label_files: LabelFiles = Default.label_files,
) -> MatchResult:
    """Build a template of each of two classes of samples, all read on one scale, and match the two templates.

    Parameters
    ----------
    first, second
        The samples of each class, as `match_samples` takes them.
    labels
        As for `match_samples`, of the first class's samples and then the second's.
    {markers}
    {refusal}
    {bins}
    {unlabelled}
    {design}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    MatchResult
        Its percents are means over each class.

    Examples
    --------
    >>> files = gc.datasets.simulate_batch(samples=4, events=3000).write("data")
    >>> result = gc.match_classes("data/*reference.fcs", "data/*stimulated.fcs", markers=["CD3", "CD20"])
    >>> len(result.matches)
    3
    """
    settings = MatchSettings(preset, max_range_share, max_sd, bins, events_per_bin, k, seed)
    options = RunOptions(backend, client, progress, out, figures, label_files)
    columns = label_columns(labels)
    opener = Opener(dataset, keeps_text=bool(columns))
    first_class = opener.open_all(first)
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    batch = open_batch([*first_class, *opener.open_all(second)], reading, columns)
    sources = label_sources(batch, labels)
    record = settings.describe() | {
        "labels": labels if isinstance(labels, str) else None,
        "first_class": len(first_class),
    }

    annotations = Annotations.read(design, None, batch, 0)
    with start_job("match", batch, options, record, annotations.contents() | {"labels": identity_of(sources)}) as job:
        sources, fitted = with_tree(batch, sources, settings, job)
        classes = {}
        for name, members in {"first": slice(len(first_class)), "second": slice(len(first_class), None)}.items():
            part = Batch(batch.recipe, batch.inputs[members])
            classes[name] = match_batch(part, sources[members], None, settings, job, f"Reading the {name} class")
            log.info(f"The {name} class: {', '.join(part.names)}. {classes[name]}")
        result = _match_templates(classes["first"], classes["second"], settings, job.host_backend)
        if job.out:
            _write_classes(batch, classes, result, sources, fitted, annotations.design, settings, job)
    return result


def _write_classes(
    batch: Batch,
    classes: dict[str, Matched],
    result: MatchResult,
    sources: Sequence[LabelSource],
    fitted: Fitted | None,
    design: pd.DataFrame | None,
    settings: MatchSettings,
    job: Job,
) -> None:
    """One run of all the samples, under the first class's names. Its design has each sample's class."""
    from gpucyto.qfmatch.output import write_match, write_matched  # Matplotlib takes a second to import

    assert job.out
    first, second = classes.values()
    if not fitted:
        sources = [Labels(codes, first.populations.names).without_empty() for codes in first.codes]
        sources += [Labels(codes, second.populations.names).renamed(result.renaming) for codes in second.codes]
    if design is None:
        design = pd.DataFrame({"reference": ""}, pd.Index(batch.names, name="file"))
    design = design.assign(**{"class": [name for name, own in classes.items() for _ in own.codes]})
    finish_template(batch, match_batch(batch, sources, None, settings, job, by_name=True), fitted, design, job)
    write_match(result, job.out, job.options.figures)
    for name, matched in classes.items():
        write_matched(matched, job.out / name, job.options.figures)


@documented
def match_templates(
    a: Template,
    b: Template,
    *,
    preset: Preset = Default.preset,
    max_range_share: float | None = None,
    max_sd: float | None = None,
    backend: BackendName = Default.backend,
) -> MatchResult:
    """Match the populations of two templates.

    Parameters
    ----------
    a, b
        Results of `match_samples`, with the same markers on the same scale.
    {refusal}
    {backend}

    Returns
    -------
    MatchResult
        Its percents are means over each template's samples.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=4, events=3000, markers=14)
    >>> a = gc.match_samples(batch.samples[:2], batch.populations[:2], reference=0)
    >>> b = gc.match_samples(batch.samples[2:], batch.populations[2:], reference=0)
    >>> gc.match_templates(a, b).match_of("B").b
    ('B',)
    """
    markers = a.recipe.markers
    if unshared := set(markers) ^ set(b.recipe.markers):
        raise InputError(f"The templates need the same markers. Only one has {min(unshared)}.")
    for marker in markers:
        if (first := a.recipe.transforms[marker]) != (second := b.recipe.transforms[marker]):
            raise InputError(f"The templates have {marker} on different scales: {first}, and {second}.")
    return _match_templates(a.matched, b.matched, MatchSettings(preset, max_range_share, max_sd), backend)


def _match_templates(a: Matched, b: Matched, settings: MatchSettings, backend: str) -> MatchResult:
    """Each template keeps its own bins, and the quadratic form runs over both sets."""
    from scipy.linalg import block_diag

    markers = tuple(a.drift.columns)
    columns = b.drift.columns.get_indexer(markers)
    lined_up = replace(
        b.populations, means=b.populations.means[:, columns], variances=b.populations.variances[:, columns]
    )
    drift = np.zeros(len(markers)) if settings.as_published else drift_between(a.populations, lined_up)
    centers = np.ascontiguousarray(np.vstack([a.centers, b.centers[:, columns] - drift.astype(np.float32)]))
    form = QuadraticForm.of(block_diag(a.histograms, b.histograms), centers, get_backend(backend))
    names = ("the first class", "the second class")
    return match_populations(form, a.populations, lined_up, drift, settings, names, markers)


def _reference(batch: Batch, reference: object) -> int | None:
    if reference is None:
        return None
    if isinstance(reference, Integral):
        return check_integer("reference", reference, 0, len(batch.inputs) - 1)
    if name := SampleFinder(batch.paths).find(str(reference), "The reference"):
        return batch.names.index(name)
    raise InputError(f'The reference "{reference}" is not among the samples.')
