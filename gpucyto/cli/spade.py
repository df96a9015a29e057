"""The commands spade, apply, compare and plot."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpucyto as gc
from gpucyto.cli import options as o
from gpucyto.cli.options import EVERYDAY, METHOD, option
from gpucyto.errors import InputError
from gpucyto.options import ClusteringName, Preset, TreeName, UpsamplingName


def spade(
    files: o.Files,
    out: o.Out,
    markers: o.Markers = None,
    design: o.Design = None,
    groups: o.Groups = "auto",
    k: Annotated[int, option(EVERYDAY, "The number of nodes.")] = 200,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    figures: o.Figures = "png",
    label_files: o.LabelFiles = "fcs",
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    preset: Annotated[Preset, option(METHOD, "paper is the published procedure.")] = "default",
    seed: o.Seed = 0,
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
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Build a SPADE tree, find its populations, and label every event."""
    arguments = locals()
    from gpucyto.spade.steps.settings import Settings

    keywords = o.reading(arguments) | Settings.among(arguments)
    with o.running(arguments) as running:
        result = gc.fit_spade(files, preset=preset, design=design, groups=o.groups_from(groups), **keywords, **running)
        if result.groups is not None:
            print(result.populations.to_string(float_format="{:.2f}".format, index_names=False, max_rows=60))
    _print_quality(result)


def apply(
    run: Annotated[Path, Argument(help="A run folder, or a saved tree.", show_default=False)],
    files: o.Files,
    out: o.Out,
    design: o.Design = None,
    groups: o.Groups = "auto",
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    figures: o.Figures = "png",
    label_files: o.LabelFiles = "fcs",
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    gpus: o.Gpus = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Label later files with a saved tree, reading them as its own files were read."""
    arguments = locals()
    reading = o.reading(arguments)
    with o.running(arguments) as running:
        result = gc.apply_tree(run, files, design=design, groups=o.groups_from(groups), **reading, **running)
        for sample, percent in result.diagnostics["far_percent"].items():
            print(f"{sample}: {percent:.1f}% of events lie far from the tree")
    _print_quality(result)


def _print_quality(result: "gc.SpadeResult") -> None:
    from gpucyto.stats.quality import describe_flags

    if "gate_percent" in result.diagnostics:
        percents = result.diagnostics["gate_percent"]
        print(f"The gate keeps {percents.min():.3g}% to {percents.max():.3g}% of a sample's events.")
    print(describe_flags(result.diagnostics))


def compare(
    run: Annotated[Path, Argument(help="The folder of a finished run.", show_default=False)],
    by: Annotated[str, Option(help="The column of the design that holds the conditions.", metavar="NAME")],
    reference: Annotated[str, Option(help="The condition that effects are measured from.", metavar="TEXT")],
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")],
    condition: Annotated[str | None, Option(help="The other one, if there are more than two.", metavar="TEXT")] = None,
    paired_by: Annotated[str | None, Option(help="The column of subjects who are in both.", metavar="NAME")] = None,
    design: Annotated[Path | None, Option(help="Default: the run's own.", metavar="TABLE")] = None,
    by_node: Annotated[bool, Option("--by-node", help="Test nodes instead of populations.")] = False,
    markers: Annotated[
        str | None, Option(help="Default: the antibodies that did not build the tree.", metavar="LIST")
    ] = None,
    least_events: Annotated[int, Option(help="A median of fewer events is not used.", metavar="N")] = 10,
    figures: o.Figures = "png",
) -> None:
    """Test the populations' abundance and markers between two conditions."""
    print(gc.compare(**locals()))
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
) -> None:
    """Draw the tree of a finished run."""
    from gpucyto.spade.plots import save_figure

    if out.exists():
        raise InputError(f"{out} exists. Choose another name, or remove it.")
    names = markers.split(",") if markers else []
    shown = o.groups_from(groups or ("none" if heatmap else "auto"))
    save_figure(gc.load_run(run), out, names, sample=sample, fold=fold, heatmap=heatmap, groups=shown)
    print(f"Wrote {out}")
