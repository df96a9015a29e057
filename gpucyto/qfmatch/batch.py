"""QFMatch across a batch: against a reference sample, through a template, or between two classes of samples."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.errors import InputError, check_integer
from gpucyto.io.design import SampleFinder
from gpucyto.io.sources import Opener, Samples
from gpucyto.options import (
    BackendName,
    Cofactor,
    DaskClient,
    FigureFormat,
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
from gpucyto.preprocess.recipe import Batch, Values
from gpucyto.qfmatch.labels import (
    BatchLabels,
    LabelSource,
    are_to_share,
    identity_of,
    label_columns,
    label_sources,
    write_key,
)
from gpucyto.qfmatch.result import MatchResult, match_populations
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.drift import drift_between
from gpucyto.qfmatch.steps.shared import SharedPopulations
from gpucyto.qfmatch.template import Template, build_template
from gpucyto.qfmatch.unlabelled import shared_in_batch
from gpucyto.runtime.copies import Copies
from gpucyto.runtime.job import Job, RunOptions, start_job

log = logging.getLogger("gpucyto")


@documented
def match_samples(
    samples: Samples,
    labels: BatchLabels = None,
    *,
    markers: Markers | None = None,
    reference: int | PathLike | None = None,
    preset: Preset = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = 200,
    seed: int = 0,
    panel: PanelTable | None = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = "auto",
    client: DaskClient | None = None,
    progress: bool = False,
    out: PathLike | None = None,
    figures: FigureFormat = "png",
    label_files: LabelFiles = "fcs",
) -> Template:
    """Give each population one identity across a batch. It may be absent from some samples.

    The batch is binned once, on about 200,000 of its events, and by default into at most 4,096 bins.

    Parameters
    ----------
    {samples}
    labels
        The samples' clusters: an array for each, the name of a column or channel, or a SPADE result. With None,
        populations are found in all the samples together, and named by their markers.
    {markers}
    reference
        The name or index of a sample to match the others against, whose labels are then used. Without one,
        populations keep labels that the samples agree on. Any others are numbered, most frequent first.
    {refusal}
    {bins}
    {unlabelled}
    {reading}
    {workers}
    {out}
    {label_files}

    Returns
    -------
    Template
        Each population's frequency in each sample, and each event's population.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=4, events=3000, markers=14)
    >>> template = gc.match_samples(batch.samples, batch.populations, reference=0)
    >>> template.frequencies.mean(axis=1).idxmax()
    'CD4 T'
    """
    arguments = locals()
    settings = MatchSettings.of(arguments)
    options = RunOptions.of(arguments)
    batch = open_batch(samples, Reading.of(arguments), label_columns(labels))
    sources = label_sources(batch, labels)
    place = _reference(batch, reference)
    record = settings.describe() | {
        "labels": labels if isinstance(labels, str) else None,
        "reference": None if place is None else batch.names[place],
    }
    with start_job("match", batch, options, record, {"labels": identity_of(sources)}) as job:
        template = _template_of(batch, _with_shared(batch, sources, settings, job), place, settings, job)
        if job.out:
            from gpucyto.qfmatch.output import write_gate

            write_gate(batch, job)
    return template


@documented
def match_classes(
    first: Samples,
    second: Samples,
    labels: BatchLabels = None,
    *,
    markers: Markers | None = None,
    preset: Preset = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = 200,
    seed: int = 0,
    panel: PanelTable | None = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = "auto",
    client: DaskClient | None = None,
    progress: bool = False,
    out: PathLike | None = None,
    figures: FigureFormat = "png",
    label_files: LabelFiles = "fcs",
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
    arguments = locals()
    settings = MatchSettings.of(arguments)
    options = RunOptions.of(arguments)
    columns = label_columns(labels)
    opener = Opener(dataset, keeps_text=bool(columns))
    first_class = opener.open_all(first)
    batch = open_batch([*first_class, *opener.open_all(second)], Reading.of(arguments), columns)
    sources = label_sources(batch, labels)
    record = settings.describe() | {
        "labels": labels if isinstance(labels, str) else None,
        "first_class": len(first_class),
    }

    with start_job("match", batch, options, record, {"labels": identity_of(sources)}) as job:
        sources = _with_shared(batch, sources, settings, job)
        templates = []
        for name, members in {"first": slice(len(first_class)), "second": slice(len(first_class), None)}.items():
            part = Batch(batch.recipe, batch.inputs[members])
            template = _template_of(part, sources[members], None, settings, job, name)
            log.info(f"The {name} class: {', '.join(part.names)}. {template}")
            templates.append(template)
        result = _match_templates(templates[0], templates[1], settings, job.host_backend)
        if job.out:
            from gpucyto.qfmatch.output import write_gate, write_match

            write_match(result, job.out, figures)
            write_gate(batch, job)
    return result


@documented
def match_templates(
    a: Template,
    b: Template,
    *,
    preset: Preset = "default",
    max_range_share: float | None = None,
    max_sd: float | None = None,
    backend: BackendName = "auto",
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
    return _match_templates(a, b, MatchSettings(preset, max_range_share, max_sd), backend)


def _match_templates(a: Template, b: Template, settings: MatchSettings, backend: str) -> MatchResult:
    """Each template keeps its own bins, and the quadratic form runs over both sets."""
    from scipy.linalg import block_diag

    markers = a.recipe.markers
    columns = [b.recipe.markers.index(marker) for marker in markers]
    lined_up = replace(
        b.populations, means=b.populations.means[:, columns], variances=b.populations.variances[:, columns]
    )
    drift = np.zeros(len(markers)) if settings.as_published else drift_between(a.populations, lined_up)
    centers = np.ascontiguousarray(np.vstack([a.centers, b.centers[:, columns] - drift.astype(np.float32)]))
    form = QuadraticForm.of(block_diag(a.histograms, b.histograms), centers, get_backend(backend))
    names = ("the first class", "the second class")
    return match_populations(form, a.populations, lined_up, drift, settings, names, markers)


def _with_shared(batch: Batch, sources: list[LabelSource], settings: MatchSettings, job: Job) -> list[LabelSource]:
    """The sources as they are or, if no sample has labels, the populations that the samples share."""
    if not are_to_share(sources, batch.recipe.markers):
        return sources
    shared = shared_in_batch(batch.with_events(), settings, job)
    found = iter(shared)
    return [next(found) if size else shared[0] for size in batch.sizes]


def _template_of(
    batch: Batch,
    sources: Sequence[LabelSource],
    reference: int | None,
    settings: MatchSettings,
    job: Job,
    name: str = "",
) -> Template:
    """Build a template and fill its folder, if the job has one. `name` is that of a class of samples.

    A sample with no events is not matched, but keeps its place, with no labels and no frequencies.
    """
    kept = np.flatnonzero(batch.sizes).tolist()
    if not kept or (reference is not None and reference not in kept):
        raise InputError(f"{batch.inputs[reference or 0].source} has no events.")
    reference = None if reference is None else kept.index(reference)
    copies = job.copies(name)
    shared = sources[0] if isinstance(sources[0], SharedPopulations) else None
    what = f"the {name} class" if name else "clusters"

    template = build_template(
        batch.with_events(),
        [sources[at] for at in kept],
        reference,
        settings,
        job,
        f"Reading {what}",
        copies if shared else None,
    )
    found = iter(template.codes)
    codes = tuple(next(found) if size else np.empty(0, np.uint8) for size in batch.sizes)
    template = replace(template, frequencies=template.frequencies.reindex(columns=list(batch.names)), codes=codes)
    if copies:
        _write_template(template, batch, shared, job, copies, f"Writing {what}")
    return template


def _reference(batch: Batch, reference: object) -> int | None:
    if reference is None:
        return None
    if isinstance(reference, Integral):
        return check_integer("reference", reference, 0, len(batch.inputs) - 1)
    if name := SampleFinder(batch.paths).find(str(reference), "The reference"):
        return batch.names.index(name)
    raise InputError(f'The reference "{reference}" is not among the samples.')


@dataclass(frozen=True)
class Written:
    """The checkpoint of a labelled copy. The copy itself is all that there is to keep."""


@dataclass(frozen=True, eq=False)
class WriteCopy:
    """The task of writing one sample's labelled copy."""

    copies: Copies
    numbers: Array  # for each code

    def __call__(self, sample: Values, codes: Array) -> Written:
        self.copies.write(sample, self.numbers[codes])
        return Written()


def _write_template(
    template: Template, batch: Batch, shared: SharedPopulations | None, job: Job, copies: Copies, stage: str
) -> None:
    """With `shared` populations, the samples that have events have their copies already."""
    from gpucyto.qfmatch.output import write_template  # Matplotlib takes a second to import

    names = shared.names if shared else template.frequencies.index
    task = WriteCopy(copies, write_key(names.tolist(), copies.folder))
    unwritten = [at for at, size in enumerate(batch.sizes) if not (shared and size)]
    inputs = [batch.inputs[at] for at in unwritten]
    if paths := copies.paths(inputs):
        job.gather(
            stage, task, inputs, extras=[template.codes[at] for at in unwritten], checkpoint=Written, copies=paths
        )
    write_template(template, copies.folder, job.options.figures)
