"""The commands match and distances."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gpucyto.cli import options as o
from gpucyto.errors import InputError

if TYPE_CHECKING:
    from gpucyto.io.batch import Batch
    from gpucyto.workflows.job import Job
    from gpucyto.workflows.match_result import MatchResult
    from gpucyto.workflows.template import Template


VERSUS = "--versus"  # a word among the files, since an option could not take all that a shell glob gives


def match(
    files: o.Files,
    out: o.Out,
    labels: Annotated[
        str | None, Option(help="The column or channel of clusters. Default: cluster each file.", metavar="NAME")
    ] = None,
    markers: o.Markers = None,
    reference: Annotated[str | None, Option(help="Match every file against this one of them.", metavar="FILE")] = None,
    preset: Annotated[str, Option(help="default, or paper to refuse no match.", metavar="NAME")] = "default",
    max_range_share: Annotated[
        float | None, Option(help="A refused gap is above this share of a marker's range...")
    ] = None,
    max_sd: Annotated[float | None, Option(help="...and above so many SDs.")] = None,
    bins: o.Bins = None,
    events_per_bin: Annotated[float | None, Option(help="Instead of --bins, for two files.")] = None,
    k: Annotated[int, Option("--k", help="Clusters per file, with no labels and other than two markers.")] = 20,
    seed: o.Seed = 0,
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    figures: o.Figures = "png",
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Match populations between two files, or across a batch.

    FILES --versus FILES builds a template of each class of files, and matches the two.
    """
    from gpucyto.io.batch import Batch, open_batch
    from gpucyto.io.sources import open_sources
    from gpucyto.qf.closeness import make_rule
    from gpucyto.report.folders import write_match
    from gpucyto.workflows.labels import Clustering, label_columns
    from gpucyto.workflows.match import run_match
    from gpucyto.workflows.template import match_templates, run_template

    if unknown := [word for word in files if word.startswith("--") and word != VERSUS]:
        raise InputError(f"No such option: {unknown[0]}")
    versus = files[files.index(VERSUS) + 1 :] if VERSUS in files else []
    if VERSUS in files and (not versus or VERSUS in versus):
        raise InputError("Write --versus once, between the two classes of files.")
    first, rule = (
        open_sources(files[: -len(versus) - 1] if versus else files),
        make_rule(preset, max_range_share, max_sd),
    )
    reading = o.reading(markers, panel, transform, cofactor, compensation)
    batch = open_batch([*first, *versus], None, label_columns(labels), **reading)
    is_pair = len(batch.inputs) == 2 and not reference and not versus
    if len(batch.inputs) < 2:
        raise InputError("Matching needs at least two files.")
    if (events_per_bin is not None and not is_pair) or (reference and versus):
        raise InputError("--events-per-bin is for two files, and --reference does not go with --versus.")
    settings: dict[str, Any] = {
        "labels": labels,
        "reference": reference,
        "first_class": len(first),
        "refusal": rule and vars(rule),
    }
    settings |= {"bins": bins, "events_per_bin": events_per_bin, "k": k, "seed": seed}

    with o.running(out, figures, backend, workers, gpus, scheduler) as job:
        job.check(batch, settings, label_columns(labels))
        clustering = Clustering(k, seed, job.backend)
        if is_pair:
            with job.stage("Matching"):
                result = run_match(
                    batch, (labels, labels), rule, Clustering(k, seed, job.host_backend), bins, events_per_bin
                )
            _write_pair(result, batch, job, out, figures)
        elif versus:
            classes = {"first": batch.inputs[: len(first)], "second": batch.inputs[len(first) :]}
            templates = []
            for name, inputs in classes.items():
                part = Batch(inputs, batch.recipe)
                print(f"The {name} class: {', '.join(part.names)}")
                templates.append(run_template(part, labels, None, rule, clustering, bins, job))
                _write_template(templates[-1], part, job, out / name, figures)
            limits: Any = vars(rule) if rule else {"preset": "paper"}
            result = match_templates(*templates, backend=job.host_backend, **limits)
            write_match(result, out, figures)
            print(result)
        else:
            _write_template(
                run_template(batch, labels, reference, rule, clustering, bins, job), batch, job, out, figures
            )
        job.finish("match", batch, settings)


def distances(
    files: o.Files,
    out: o.Out,
    markers: o.Markers = None,
    bins: o.Bins = None,
    seed: o.Seed = 0,
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    figures: o.Figures = "png",
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """QF distances between all files, or between the samples of a SPADE run folder."""
    from gpucyto.io.batch import open_batch
    from gpucyto.report.folders import write_distances
    from gpucyto.workflows.distances import run_distances, sample_distances
    from gpucyto.workflows.folder import RECORD, read_record
    from gpucyto.workflows.result import load_run

    with o.running(out, figures, backend, workers, gpus, scheduler) as job:
        if len(files) == 1 and (Path(files[0]) / RECORD).exists():
            if (
                any(option is not None for option in (markers, bins, panel, cofactor, compensation))
                or transform != "auto"
            ):
                raise InputError(
                    "A run's distances come from its nodes, so options for reading and binning do not apply."
                )
            batch, settings = None, {"run": read_record(Path(files[0]))["fingerprint"]}
            table = sample_distances(load_run(files[0]), backend=job.host_backend)
            job.claim(settings)
        else:
            batch = open_batch(files, **o.reading(markers, panel, transform, cofactor, compensation))
            table, settings = run_distances(batch, bins, seed, job), {"bins": bins, "seed": seed}
        write_distances(table, out, figures)
        job.finish("distances", batch, settings)


def _write_pair(result: "MatchResult", batch: "Batch", job: "Job", out: Path, figures: str) -> None:
    from gpucyto.report.folders import write_match
    from gpucyto.workflows.template import write_labelled

    populations, codes = result.shared_codes()
    write_labelled(batch, populations, codes, out, job)
    with job.stage("Tables and figures"):
        write_match(result, out, figures)
    print(result)


def _write_template(template: "Template", batch: "Batch", job: "Job", out: Path, figures: str) -> None:
    from gpucyto.report.folders import write_template
    from gpucyto.workflows.template import write_labelled

    write_labelled(batch, template.frequencies.index.tolist(), template.codes, out, job)
    write_template(template, out, figures)
    everywhere = (template.frequencies > 0).all(axis=1).sum()
    print(
        f"{len(template.frequencies)} populations in {len(batch.inputs)} samples, {everywhere} of them in every sample"
    )
