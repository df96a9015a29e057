"""The commands spade, apply, compare and plot."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import gpucyto as gc
from gpucyto.cli import options as o
from gpucyto.cli.options import EVERYDAY, METHOD, option
from gpucyto.errors import InputError
from gpucyto.options import ClusteringName, Default, Preset, TreeName, UpsamplingName


def spade(
    files: o.Files,
    out: o.Out,
    markers: o.Markers = None,
    cell_types: Annotated[
        str | None, option(EVERYDAY, "Name the populations: human, mouse, or a table of definitions.", "NAME|TABLE")
    ] = None,
    design: o.Design = None,
    groups: o.Groups = Default.groups,
    k: Annotated[int, option(EVERYDAY, "The number of nodes.")] = Default.k,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    align: o.Align = Default.align,
    positive: o.Positive = None,
    figures: o.Figures = Default.figures,
    label_files: o.LabelFiles = Default.label_files,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    preset: Annotated[Preset, option(METHOD, "paper is the published procedure.")] = Default.preset,
    seed: o.Seed = Default.seed,
    radius_multiple: Annotated[
        float | None, option(METHOD, "The radius for density, in median distances to the nearest neighbour.")
    ] = None,
    radius_cap: Annotated[
        float | None, option(METHOD, "The largest share of a file that a typical cell's neighbourhood may hold.")
    ] = None,
    outlier_percentile: Annotated[
        float | None, option(METHOD, "Drop cells at or below this percentile of density.")
    ] = None,
    target_share: Annotated[float | None, option(METHOD, "Thin each file to this share of its cells.")] = None,
    target_number: Annotated[int | None, option(METHOD, "Thin each file to so many cells.")] = None,
    target_percentile: Annotated[
        float | None, option(METHOD, "Thin the cells above this percentile of density.")
    ] = None,
    exact_counts: Annotated[bool | None, option(METHOD, "Count density against all cells of a file.")] = None,
    pool_size: Annotated[int | None, option(METHOD, "The most cells to cluster.")] = None,
    clustering: Annotated[
        ClusteringName | None, option(METHOD, "Ward's linkage, or the paper's rounds of merging.")
    ] = None,
    upsampling: Annotated[
        UpsamplingName | None, option(METHOD, "Label by the nearest refined centre, or the nearest pooled cell.")
    ] = None,
    tree: Annotated[
        TreeName | None, option(METHOD, "Join the nodes whose cells touch, or by the minimum spanning tree.")
    ] = None,
    backend: o.Backend = Default.backend,
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Build a SPADE tree, find its populations, and label every event."""
    reading = o.reading(panel, transform, cofactor, compensation, dataset, gate, gate_population)
    with o.running(backend, workers, gpus, scheduler, out, figures) as running:
        result = gc.fit_spade(
            files,
            markers=o.listed(markers),
            cell_types=cell_types,
            k=k,
            seed=seed,
            preset=preset,
            design=design,
            groups=o.groups_from(groups),
            align=align,
            positive=o.named(positive),
            radius_multiple=radius_multiple,
            radius_cap=radius_cap,
            outlier_percentile=outlier_percentile,
            target_share=target_share,
            target_number=target_number,
            target_percentile=target_percentile,
            exact_counts=exact_counts,
            pool_size=pool_size,
            clustering=clustering,
            upsampling=upsampling,
            tree=tree,
            label_files=label_files,
            **reading,
            **running,
        )
        _print_populations(result)
    _print_quality(result)


def apply(
    run: Annotated[Path, Argument(help="A run folder, or a saved tree.", show_default=False)],
    files: o.Files,
    out: o.Out,
    design: o.Design = None,
    groups: o.Groups = Default.groups,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    align: o.Align = Default.align,
    positive: o.Positive = None,
    figures: o.Figures = Default.figures,
    label_files: o.LabelFiles = Default.label_files,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    backend: o.Backend = Default.backend,
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Label later files with a saved tree, reading them as its own files were read."""
    reading = o.reading(panel, transform, cofactor, compensation, dataset, gate, gate_population)
    with o.running(backend, workers, gpus, scheduler, out, figures) as running:
        result = gc.apply_tree(
            run,
            files,
            design=design,
            groups=o.groups_from(groups),
            align=align,
            positive=o.named(positive),
            label_files=label_files,
            **reading,
            **running,
        )
        for sample, percent in result.diagnostics["far_percent"].items():
            print(f"{sample}: {percent:.1f}% of events lie far from the tree")
    _print_quality(result)


def _print_populations(result: "gc.Run") -> None:
    if result.groups is not None:
        table = result.levels
        table = table.set_axis(["  " * (level - 1) + name for name, level in table["level"].items()])
        shown = table[["nodes", "events", "percent", "percent_of_parent", "samples", "stability"]]
        print(shown.to_string(float_format="{:.2f}".format, max_rows=80))


def _print_quality(result: "gc.Run") -> None:
    from gpucyto.stats.quality import describe_flags

    if "gate_percent" in result.diagnostics:
        percents = result.diagnostics["gate_percent"]
        print(f"The gate keeps {percents.min():.3g}% to {percents.max():.3g}% of a sample's events.")
    print(describe_flags(result.diagnostics))


def cell_types(species: Annotated[Literal["human", "mouse"], Argument(show_default=False)]) -> None:
    """Print a built-in table of cell types, to edit and give to spade as --cell-types."""
    print(gc.cell_types(species).to_csv(index=False, lineterminator="\n"), end="")


def regroup(
    run: Annotated[Path, Argument(help="The folder of a finished run.", show_default=False)],
    groups: Annotated[str, Option(help="A table of population and new_name, or of node and group.", metavar="N|TABLE")],
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")],
    figures: o.Figures = Default.figures,
) -> None:
    """Rename or merge the populations of a run, without reading its files."""
    _print_populations(gc.regroup(run, o.groups_from(groups) or "auto", out=out, figures=figures))
    print(f"The results are in {out}")


def compare(
    run: Annotated[Path, Argument(help="The folder of a finished run.", show_default=False)],
    by: Annotated[str, Option(help="The column of the design that holds the conditions.", metavar="NAME")],
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")],
    reference: Annotated[
        str | None, Option(help="The condition that effects are measured from.", metavar="TEXT")
    ] = None,
    condition: Annotated[str | None, Option(help="The one to test. Default: all others.", metavar="TEXT")] = None,
    subject: Annotated[
        str | None, Option(help="The column of subjects, or none. Default: by its name.", metavar="NAME")
    ] = None,
    paired_by: Annotated[
        str | None, Option(help="The same, but only those in both conditions.", metavar="NAME")
    ] = None,
    adjust: Annotated[
        str | None, Option(help="Columns to adjust for, beside the batch. none: not that.", metavar="LIST")
    ] = None,
    trend: Annotated[bool, Option("--trend", help="Test the slope over numbers, such as doses.")] = False,
    differs_by: Annotated[
        str | None, Option(help="Test how the change differs between these arms.", metavar="NAME")
    ] = None,
    of: Annotated[Literal["sample", "parent"], Option(help="What abundance is a share of.")] = "sample",
    totals: Annotated[str | None, Option(help="The column of counted cells, to test numbers.", metavar="NAME")] = None,
    design: Annotated[Path | None, Option(help="Default: the run's own.", metavar="TABLE")] = None,
    by_node: Annotated[bool, Option("--by-node", help="Test nodes instead of populations.")] = False,
    markers: Annotated[
        str | None, Option(help="Default: the antibodies that did not build the tree.", metavar="LIST")
    ] = None,
    least_events: Annotated[
        int, Option(help="A median of fewer events is not used.", metavar="N")
    ] = Default.least_events,
    figures: o.Figures = Default.figures,
) -> None:
    """Test the populations' abundance and markers between conditions."""
    print(
        gc.compare(
            run,
            by,
            reference=reference,
            condition=condition,
            paired_by=paired_by,
            subject=subject,
            adjust=adjust,
            trend=trend,
            differs_by=differs_by,
            of=of,
            totals=totals,
            design=design,
            by_node=by_node,
            markers=markers,
            least_events=least_events,
            out=out,
            figures=figures,
        )
    )
    print(f"The results are in {out}")


def plot(
    run: Annotated[Path, Argument(help="The folder of a finished run.", show_default=False)],
    out: Annotated[Path, Option(help="A new .png, .pdf or .svg file.", metavar="FILE")],
    markers: Annotated[
        str | None, Option("--markers", "--marker", help="One marker, or several for a grid.", metavar="LIST")
    ] = None,
    sample: Annotated[str | None, Option(help="Default: all samples together.", metavar="NAME")] = None,
    fold: Annotated[bool, Option("--fold", help="Colour by fold change instead of median.")] = False,
    heatmap: Annotated[
        bool, Option("--heatmap", help="Draw a heatmap instead: of the nodes or, with --groups, of those.")
    ] = False,
    groups: Annotated[
        str | None, Option(help="auto for the run's own, none, a number or a table.", metavar="N|TABLE")
    ] = None,
    umap: Annotated[
        bool, Option("--umap", help="Draw a UMAP of cells instead, and add it to the run's report.")
    ] = False,
    color: Annotated[
        str | None, Option(help="For --umap: a marker, sample, or a column of the design.", metavar="NAME")
    ] = None,
) -> None:
    """Draw the tree of a finished run, its heatmap or its cells."""
    from gpucyto.plotting.canvas import save
    from gpucyto.study.cell_plots import save_embedding
    from gpucyto.study.plots import draw_figure

    if out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it.")
    if any((sample, fold, heatmap, groups)) if umap else color:
        raise InputError("--umap goes with --color or --marker alone, and --color only with --umap.")
    if umap:
        save_embedding(run, out, color or markers)
    else:
        names = markers.split(",") if markers else []
        shown = o.groups_from(groups or ("none" if heatmap else "auto"))
        save(draw_figure(gc.load_run(run), names, sample=sample, fold=fold, heatmap=heatmap, groups=shown), out)
    print(f"Wrote {out}")
