"""The descriptions of parameters that several public functions share.

In the docstring of a function marked `@documented`, a line that holds only `{name}` stands for the text of that name.
"""

import re
import textwrap
from collections.abc import Callable
from typing import Any

SHARED = {
    "samples": """
        samples
            One sample or several: FCS files, event tables, folders, globs, `read_fcs` results, DataFrames, AnnData
            or arrays with a row per event. A mapping gives them names.
    """,
    "pair": """
        a, b
            The two samples: each an FCS file, an event table, a `read_fcs` result, a DataFrame, an AnnData or an
            array with a row per event.
    """,
    "markers": """
        markers
            The markers to compare events by: a list of names or column numbers, text such as ``"CD3,CD4"``, or a
            panel table. By default, the antibodies that all samples share.
    """,
    "reading": """
        panel
            A table of ``fcs_colname``, ``antigen`` and, optionally, ``marker_class``, which names the channels. Or a
            mapping from channels or markers to new names.
        transform
            ``"auto"`` applies arcsinh to raw samples, and leaves transformed ones and bare arrays as they are.
            The other choices apply to every sample.
        cofactor
            Of arcsinh: a number, or one per marker, such as ``{"*": 150, "CD3": 600}``. By default it suits the
            instrument and the width of the negative cells.
        compensation
            ``"auto"`` applies each file's own spillover matrix unless its values show that this has been done, and
            ``"file"`` applies it regardless. Or ``"none"``, or a table that holds a matrix. The default is ``"auto"``
            or, with a saved tree, the tree's choice.
        {dataset}
        gate
            Which events to use: an expression in compensated linear units, such as ``"DNA1 > 200 and Ce140 < 50"``, a
            Gating-ML file or FlowJo workspace, or an earlier run or its folder.
            With a saved tree, the default is its gate, and ``"none"`` drops that.
        gate_population
            The name or path, such as ``"Cells/Singlets"``, of the population to use from a gating file or a run.
    """,
    "dataset": """
        dataset
            Which data set to read, from 1, of an FCS file that holds several.
    """,
    "spade": """
        k
            The number of nodes.
        {seed}
        preset
            ``"paper"`` is the published procedure. Each setting below, unless None, replaces the preset's.
        radius_multiple
            The radius within which density is counted, in median distances to the nearest neighbour.
        radius_cap
            The largest share of a file that a typical cell's neighbourhood may hold. 1 is no cap.
        outlier_percentile
            Cells at or below this percentile of density are left out of the pool.
        target_share, target_number, target_percentile
            How far each file is thinned: to a share of its cells, to a number of them, or to a percentile of its
            density. Give at most one. By default, each file is thinned to its share of the pool.
        exact_counts
            Whether to count density against all cells of a file, which takes quadratic time.
        pool_size
            The most cells to cluster.
        clustering
            ``"ward"`` for Ward's linkage, or ``"rounds"`` for the paper's rounds of merging.
        upsampling
            ``"center"`` refines the nodes' centres and gives each event the nearest. ``"cell"`` gives it the node of
            its nearest pooled cell, as published.
        tree
            ``"contacts"`` joins the nodes whose cells touch. ``"mst"`` is the published minimum spanning tree.
    """,
    "annotations": """
        design
            A table with a row per ``file``. Its other columns, such as condition and subject, are for `compare`, and
            ``reference`` is for fold changes. Or a mapping from files to their references. With a run as the tree,
            the default is that run's design, for those samples that are its own.
        groups
            ``"auto"`` for as many populations as the cells show or, with a saved tree, the groups that it was fitted
            with. Or a number of populations, a table of ``node`` and ``group``, a table or mapping from
            ``population`` to ``new_name``, which renames or merges them, or None. Each gets statistics.
    """,
    "cell_types": """
        cell_types
            The populations, by name: ``"human"`` or ``"mouse"`` for the usual ones that the markers can show, a table
            of ``cell_type``, ``parent`` and ``markers`` (such as ``CCR7+ CD45RA-``), or a grid of 1 and -1. By default,
            populations are found in the cells and named by their markers.
    """,
    "align": """
        align
            Whether drift is taken out of the tree's markers before cells get their nodes: ``"batch"`` by the design's
            batch column, ``"sample"`` for each sample, or ``"none"``. ``"auto"`` aligns the batches if there is such a
            column, and with a saved tree also as its own samples were aligned. Statistics stay as measured.
    """,
    "positive": """
        positive
            Names with expressions, such as ``{"CD69+": "CD69 > 2000"}``, in the units of a gate. Each node and
            population gets the percent of its cells that pass, as ``percent_CD69+``. A saved tree keeps its own.
    """,
    "design": """
        design
            A table with a row per ``file``. Its other columns, such as condition and subject, are for `compare`.
    """,
    "run": """
        run
            A `Run`, its folder, or an AnnData that `tl.spade` or `tl.match` has run on.
    """,
    "result": """
        result
            A `Run`, its folder, or an AnnData that `tl.spade` or `tl.match` has run on.
    """,
    "least_events": """
        least_events
            A median of fewer events is not used.
    """,
    "refusal": """
        preset
            ``"default"`` takes out the drift that the populations share, allows for sampling noise and stray events,
            and refuses to match populations that lie too far apart. ``"paper"`` does none of that.
        max_range_share, max_sd
            Two populations are too far apart if, in some marker, their means differ by more than both this share
            of the marker's range (0.35) and so many standard deviations (2.5). Unless one is given, both tighten to
            as little as 0.6 of that where a sample's own populations adjoin.
    """,
    "bins": """
        bins
            The number of adaptive bins. Tied values may lower it.
        events_per_bin
            Instead of `bins`: all bins are halved while they hold at least so many events.
    """,
    "unlabelled": """
        k
            The number of SPADE nodes that the populations of samples with no labels are made of. It does not set the
            number of populations, and seldom needs changing. Two markers are clustered by DBM instead.
        {seed}
    """,
    "seed": """
        seed
            One seed gives the same result on every machine.
    """,
    "search": """
        queries, refs
            NumPy or CuPy arrays, with a row per event and the same markers. Results are arrays of the same kind.
            Two DataFrames are lined up by their column names.
    """,
    "metric": """
        metric
            The distance between two events.
    """,
    "backend": """
        backend
            Where distances are computed. ``"auto"`` takes the fastest that runs. All give the same answer.
    """,
    "workers": """
        {backend}
        client
            A Dask client, whose workers then read and process the samples.
        progress
            Whether to show each stage's progress.
    """,
    "out": """
        out
            A folder for the tables, figures and labelled copies that the command writes. It must be new, empty, or
            this very run's.
        figures
            The format of the figures in `out`, or ``"none"``.
    """,
    "label_files": """
        label_files
            How each event's label is written in `out`: in a copy of its FCS file (or a CSV column, for other samples),
            in a compact Parquet file for each sample, or not at all.
    """,
    "anndata": """
        layer
            The layer to use in place of ``X``.
        key_added
            The key in ``obs`` and ``uns`` for the results.
        copy
            Whether to return a changed copy, instead of changing `adata`.
    """,
    "simulation": """
        events
            The number of events in a sample.
        markers
            The number of markers: first those of ``LINEAGE``, then those of ``SIGNALLING``, and then dim ones.
        {seed}
    """,
    "sample": """
        sample
            The name of one sample to show. By default, all of them together.
    """,
    "ax": """
        ax
            The Matplotlib axes to draw on. By default, those of a new figure.
    """,
}


def documented[Function: Callable[..., Any]](function: Function) -> Function:
    """Put the shared texts into a function's docstring."""
    if function.__doc__:
        function.__doc__ = _expand(function.__doc__)
    return function


def _expand(text: str) -> str:
    def shared_text(placeholder: re.Match[str]) -> str:
        indent, name = placeholder.groups()
        return textwrap.indent(_expand(textwrap.dedent(SHARED[name]).strip()), indent)

    return re.sub(r"^( *)\{(\w+)\}$", shared_text, text, flags=re.MULTILINE)
