"""The commands spade, apply and plot."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gpucyto.cli import options as o
from gpucyto.errors import InputError

if TYPE_CHECKING:
    from gpucyto.io.batch import Batch
    from gpucyto.workflows.job import Job
    from gpucyto.workflows.result import SpadeResult

Run = Annotated[Path, Argument(help="The folder of a finished run.", show_default=False)]


def spade(
    files: o.Files,
    out: o.Out,
    markers: o.Markers = None,
    k: Annotated[int, Option("--k", help="The number of nodes.")] = 200,
    seed: o.Seed = 0,
    design: o.Design = None,
    groups: o.Groups = None,
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    preset: Annotated[str, Option(help="default, or paper for the published procedure.", metavar="NAME")] = "default",
    radius_multiple: Annotated[float | None, Option(help="Of the median nearest-neighbour distance.")] = None,
    radius_cap: Annotated[float | None, Option(help="The share of a file that the median ball may hold.")] = None,
    outlier_percentile: Annotated[float | None, Option(help="Drop cells at or below this density.")] = None,
    target_share: Annotated[float | None, Option(help="Keep this share of each file.")] = None,
    target_number: Annotated[int | None, Option(help="Keep so many cells of each file.")] = None,
    target_percentile: Annotated[float | None, Option(help="Thin cells above this density.")] = None,
    exact_counts: Annotated[bool | None, Option(help="Count each cell against all cells of its file.")] = None,
    pool_size: Annotated[int | None, Option(help="The most cells to cluster.")] = None,
    clustering: Annotated[str | None, Option(help="ward or rounds.", metavar="NAME")] = None,
    figures: o.Figures = "png",
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Build a SPADE tree and label every event."""
    from gpucyto.io.batch import open_batch
    from gpucyto.spade.settings import make_settings
    from gpucyto.workflows.spade import run_spade

    settings = make_settings(
        preset,
        k,
        seed,
        radius_multiple=radius_multiple,
        radius_cap=radius_cap,
        outlier_percentile=outlier_percentile,
        target_share=target_share,
        target_number=target_number,
        target_percentile=target_percentile,
        exact_counts=exact_counts,
        pool_size=pool_size,
        clustering=clustering,
    )
    batch = open_batch(files, **o.reading(markers, panel, transform, cofactor, compensation))
    with o.running(out, figures, backend, workers, gpus, scheduler) as job:
        _finish("spade", run_spade(batch, settings, design, o.groups_from(groups), job), batch, job, out, figures)


def apply(
    run: Annotated[Path, Argument(help="A run folder, or a saved tree.", show_default=False)],
    files: o.Files,
    out: o.Out,
    design: o.Design = None,
    groups: o.Groups = None,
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
    """Map later files onto a saved tree, reading them as its own files were read."""
    from gpucyto.io.batch import open_batch
    from gpucyto.workflows.model import load_tree
    from gpucyto.workflows.spade import run_apply

    model = load_tree(run)
    batch = open_batch(files, model.recipe, **o.reading(None, panel, transform, cofactor, compensation))
    with o.running(out, figures, backend, workers, gpus, scheduler) as job:
        result = run_apply(batch, model, design, o.groups_from(groups), job)
        _finish("apply", result, batch, job, out, figures)
        for sample, percent in result.diagnostics["far_percent"].items():
            print(f"{sample}: {percent:.1f}% of events lie far from every pooled cell")


def plot(
    run: Run,
    out: Annotated[Path, Option(help="A new .png, .pdf or .svg file.", metavar="FILE")],
    markers: Annotated[
        str | None, Option("--markers", "--marker", help="One marker, or several for a grid.", metavar="LIST")
    ] = None,
    sample: Annotated[str | None, Option(help="Default: all samples together.", metavar="NAME")] = None,
    fold: Annotated[bool, Option("--fold", help="Colour by fold change instead of median.")] = False,
    heatmap: Annotated[bool, Option("--heatmap", help="Draw a node-by-marker heatmap instead.")] = False,
    groups: Annotated[Path | None, Option(help="A table of node groups to outline.", metavar="CSV")] = None,
) -> None:
    """Draw the tree of a finished run."""
    from gpucyto.report import tree_figures as figures
    from gpucyto.report.canvas import new_axes, new_grid, save
    from gpucyto.workflows.result import load_run

    if out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it.")
    result, names = load_run(run), markers.split(",") if markers else None
    if heatmap and fold:
        raise InputError("The heatmap shows medians, so it does not take --fold.")
    if heatmap:
        size = figures.heatmap_size(len(names or result.markers))
        axes = figures.plot_heatmap(result, names, sample=sample, ax=new_axes(size))
    elif names and len(names) > 1:
        axes = figures.plot_marker_grid(
            result, names, sample=sample, fold=fold, axes=new_grid(*figures.grid_shape(result, len(names)))
        )
    else:
        axes = figures.plot_tree(
            result, markers, sample=sample, fold=fold, groups=groups or True, ax=new_axes(figures.TREE_SIZE)
        )
    save(axes, out)
    print(f"Wrote {out}")


def _finish(command: str, result: "SpadeResult", batch: "Batch", job: "Job", out: Path, figures: str) -> None:
    with job.stage("Tables and figures"):
        from gpucyto.report.folders import write_spade

        write_spade(result, out, figures)
    job.finish(command, batch, asdict(result.model.settings))
