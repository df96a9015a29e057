"""Calls in the style of scanpy's tools: they write labels to `obs`, and the rest to `uns`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import read_design
from gpucyto.io.sheets import is_sheet
from gpucyto.options import (
    AlignName,
    BackendName,
    CellTypes,
    ClusteringName,
    Cofactor,
    DaskClient,
    Default,
    Design,
    GateLike,
    Groups,
    Markers,
    PanelTable,
    PathLike,
    Positive,
    Preset,
    Table,
    TransformName,
    TreeName,
    UpsamplingName,
)
from gpucyto.preprocess.annotated import design_in_obs, on_representation, samples_of
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.qfmatch.batch import run_matching
from gpucyto.qfmatch.labels import label_columns
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.dbm import dbm_clusters
from gpucyto.runtime.job import RunOptions
from gpucyto.spade.fit import run_spade
from gpucyto.spade.steps.settings import Steps, Thinning, make_settings
from gpucyto.study.aligning import aligned_batch
from gpucyto.study.annotated import packed_run

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["align", "dbm", "match", "spade"]


@documented
def spade(
    adata: "AnnData",
    *,
    sample_key: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    key_added: str = "spade",
    copy: bool = False,
    markers: Markers | None = None,
    cell_types: CellTypes | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
    preset: Preset = Default.preset,
    design: Design | None = None,
    groups: Groups | None = Default.groups,
    align: AlignName = Default.align,
    positive: Positive | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    radius_multiple: float | None = None,
    radius_cap: float | None = None,
    outlier_percentile: float | None = None,
    target_share: float | None = None,
    target_number: int | None = None,
    target_percentile: float | None = None,
    exact_counts: bool | None = None,
    pool_size: int | None = None,
    clustering: ClusteringName | None = None,
    upsampling: UpsamplingName | None = None,
    tree: TreeName | None = None,
    backend: BackendName = Default.backend,
    client: DaskClient | None = None,
    progress: bool = Default.progress,
) -> "AnnData | None":
    """Run SPADE (Qiu et al. 2011), as `fit_spade` does. `compare`, `load_run` and the tree's figures take the AnnData.

    Parameters
    ----------
    adata
        The events of all samples. Where ``var["marker_class"]`` exists, markers of class type build the tree.
    sample_key
        The column of ``obs`` that names each event's sample. Each sample is downsampled on its own. Unless a
        design is given, the columns of ``obs`` that are the same throughout each sample serve as one.
    use_rep
        A key of ``obsm``, such as a batch-corrected embedding, to build the tree on as it is. The markers then get
        only their statistics.
    {anndata}
    {markers}
    {cell_types}
    {spade}
    {annotations}
    {align}
    {positive}
    {reading}
    {workers}

    Returns
    -------
    AnnData or None
        The copy, if one was asked for. ``obs[key_added]`` has each event's node, and
        ``obs[key_added + "_population"]`` its population. ``uns[key_added]`` has ``edges``, ``support``, ``centers``,
        ``positions``, ``markers``, ``counts``, ``samples``, ``params`` and ``populations``, and the tree and tables
        packed in ``run``. Events outside a gate have no node.

    Examples
    --------
    >>> events, _ = gc.datasets.simulate_events(2000, markers=6)
    >>> adata = anndata.AnnData(events)
    >>> gc.tl.spade(adata, k=20)
    >>> adata.obs["spade"].nunique()
    20
    """
    thinning = Thinning(radius_multiple, radius_cap, outlier_percentile, target_share, target_number, target_percentile)
    settings = make_settings(
        preset, k, seed, thinning, Steps(exact_counts, pool_size, clustering, upsampling, tree), align
    )
    samples, rows = samples_of(adata, sample_key, layer)
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population, positive)
    batch = open_batch(samples, _with_classes(reading, adata))
    if use_rep is not None:
        settings = replace(settings, align="none") if align == "auto" else settings  # it is used as it is
        batch = on_representation(batch, adata, use_rep, rows)
    if design is None and sample_key is not None:
        design = design_in_obs(
            adata.obs.drop(columns=[key_added, f"{key_added}_population"], errors="ignore"), sample_key
        )
    result = run_spade(batch, settings, RunOptions(backend, client, progress), design, groups, cell_types)
    about: dict[str, Any] = {
        "edges": result.edges,
        "support": result.support,
        "centers": result.centers,
        "positions": result.graph.positions,
        "markers": list(result.markers),
        "counts": result.counts.to_numpy(),
        "samples": result.samples,
        "params": {name: value for name, value in asdict(settings).items() if value is not None},
        "run": packed_run(result),
    }
    about |= {name: key for name, key in {"sample_key": sample_key, "layer": layer, "use_rep": use_rep}.items() if key}
    target = adata.copy() if copy else adata
    target.obs[key_added] = _categories(result.labels, rows, background="0")
    if result.groups is not None:
        about["populations"] = result.populations
        of_events = target.obs[key_added].map(result.groups.rename(str)).astype(object)
        target.obs[f"{key_added}_population"] = pd.Categorical(of_events, result.populations.index.tolist())
    target.uns[key_added] = about
    return target if copy else None


@documented
def match(
    adata: "AnnData",
    *,
    sample_key: str,
    labels: str | None = None,
    layer: str | None = None,
    key_added: str = "qfmatch",
    copy: bool = False,
    markers: Markers | None = None,
    reference: int | PathLike | None = None,
    preset: Preset = Default.preset,
    max_range_share: float | None = None,
    max_sd: float | None = None,
    bins: int | None = None,
    events_per_bin: float | None = None,
    k: int = Default.k,
    seed: int = Default.seed,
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
) -> "AnnData | None":
    """Match clusters across samples by QFMatch (Orlova et al. 2018), as `match_samples` does.

    Parameters
    ----------
    adata
        The events of all samples.
    sample_key
        The column of ``obs`` that names each event's sample.
    labels
        The column of ``obs`` that holds each sample's own clusters. With None, the samples are clustered first.
    {anndata}
    {markers}
    reference
        The name or index of a sample to match the others against, whose labels are then used.
    {refusal}
    {bins}
    {unlabelled}
    {reading}
    {workers}

    Returns
    -------
    AnnData or None
        The copy, if one was asked for. ``obs[key_added]`` has each event's population. ``uns[key_added]`` has
        ``frequencies`` and ``members``, and the tables packed in ``run``.

    Examples
    --------
    >>> events, gates = gc.datasets.simulate_events(6000, markers=14)
    >>> adata = anndata.AnnData(events, {"donor": np.arange(6000) % 2, "gate": gates})
    >>> gc.tl.match(adata, sample_key="donor", labels="gate")
    >>> adata.uns["qfmatch"]["frequencies"].columns.tolist()
    ['0', '1']
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    settings = MatchSettings(preset, max_range_share, max_sd, bins, events_per_bin, k, seed)
    samples, rows = samples_of(adata, sample_key, layer)
    batch = open_batch(samples, _with_classes(reading, adata), label_columns(labels))
    template = run_matching(batch, labels, reference, None, settings, RunOptions(backend, client, progress))
    target = adata.copy() if copy else adata
    target.obs[key_added] = _categories(template.labels, rows, background="-1")
    target.uns[key_added] = {
        "frequencies": template.frequencies.rename(index=str),
        "members": template.members.astype({"cluster": str, "population": str}),
        "samples": template.samples,
        "sample_key": sample_key,
        "run": packed_run(template),
        **({"layer": layer} if layer else {}),
    }
    return target if copy else None


@documented
def align(
    adata: "AnnData",
    *,
    batch_key: str = "batch",
    sample_key: str | None = None,
    layer: str | None = None,
    key_added: str = "aligned",
    copy: bool = False,
    markers: Markers | None = None,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
    backend: BackendName = Default.backend,
) -> "AnnData | None":
    """Bring batches onto one scale, as `align_samples` does.

    Parameters
    ----------
    adata
        The events of all samples.
    batch_key
        The column of ``obs`` that names each event's batch.
    sample_key
        The column that names its sample. Each sample of a batch then counts alike, and the columns that are the same
        throughout each sample serve as the design, with its controls and conditions.
    {anndata}
    {markers}
    {reading}
    {backend}

    Returns
    -------
    AnnData or None
        The copy, if one was asked for. ``obsm["X_" + key_added]`` has the aligned and transformed markers of all
        events, and ``uns[key_added]["markers"]`` their names.

    Examples
    --------
    >>> adata = anndata.AnnData(gc.datasets.simulate_events(4000, markers=6)[0], {"batch": np.arange(4000) % 2})
    >>> gc.tl.align(adata)
    >>> adata.obsm["X_aligned"].shape
    (4000, 6)
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    samples, rows = samples_of(adata, sample_key or batch_key, layer)
    design = design_in_obs(adata.obs, sample_key or batch_key)
    if design is None or batch_key not in design:
        raise InputError(f'obs["{batch_key}"] must exist, and be the same throughout each sample.')
    design = design.drop(columns=sample_key or [], errors="ignore").rename(columns={batch_key: "batch"})
    batch = open_batch(samples, reading)
    batch = aligned_batch(
        batch, read_design(design[["batch", *design.columns.drop("batch")]], batch.paths), "auto", backend
    )
    points = [batch.recipe.apply(replace(sample, gate=None)).points for sample in batch.inputs]
    target = adata.copy() if copy else adata
    target.obsm[f"X_{key_added}"] = np.concatenate(points)[rows.argsort()]
    target.uns[key_added] = {"markers": list(batch.recipe.markers)}
    return target if copy else None


@documented
def dbm(
    adata: "AnnData",
    markers: Sequence[str],
    *,
    layer: str | None = None,
    key_added: str = "dbm",
    copy: bool = False,
    panel: PanelTable | None = None,
    transform: TransformName = Default.transform,
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: GateLike | None = None,
    gate_population: str | None = None,
) -> "AnnData | None":
    """Cluster two markers by density-based merging (Walther et al. 2009), as `dbm_clusters` does.

    Parameters
    ----------
    adata
        The events.
    markers
        The two markers.
    {anndata}
    {reading}

    Returns
    -------
    AnnData or None
        The copy, if one was asked for. ``obs[key_added]`` has each event's cluster, and is missing for background.

    Examples
    --------
    >>> adata = anndata.AnnData(gc.datasets.simulate_events(5000, markers=2)[0])
    >>> adata.var_names = ["CD3", "CD20"]
    >>> gc.tl.dbm(adata, ["CD3", "CD20"])
    >>> adata.obs["dbm"].nunique()
    3
    """
    reading = Reading(markers, panel, transform, cofactor, compensation, dataset, gate, gate_population)
    samples, rows = samples_of(adata, None, layer)
    batch = open_batch(samples, reading)
    values = batch.recipe.apply(batch.inputs[0])
    clusters = [values.for_all_events(np.maximum(dbm_clusters(values.points), 0))]
    target = adata.copy() if copy else adata
    target.obs[key_added] = _categories(clusters, rows, background="0")
    target.uns[key_added] = {"markers": list(batch.recipe.markers)}
    return target if copy else None


def _with_classes(reading: Reading, adata: Any) -> Reading:
    """With var["marker_class"] as the panel, as CATALYST has it, unless another panel is given."""
    if "marker_class" not in adata.var or reading.panel is not None or is_sheet(reading.markers):
        return reading
    channels = adata.var.get("channel", adata.var_names)
    panel = {"fcs_colname": list(channels), "antigen": "", "marker_class": list(adata.var["marker_class"])}
    return replace(reading, panel=pd.DataFrame(panel))


def _categories(labels: Sequence[Array], rows: Array, background: str) -> pd.Categorical:
    """In the order of the events, and as text, which scanpy's plots expect. Background is missing."""
    codes, names = pd.factorize(np.concatenate(list(labels))[rows.argsort()], sort=True)
    column = pd.Categorical.from_codes(codes, [str(name) for name in names])
    return column.remove_categories([name for name in (background, "") if name in column.categories])
