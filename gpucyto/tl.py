"""Calls in the style of scanpy's tools: they write labels to `obs`, and the rest to `uns`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import DESIGN_COLUMNS
from gpucyto.io.objects import as_float32, as_numbers
from gpucyto.io.sheets import is_sheet, means_a_column
from gpucyto.io.spool import in_memory
from gpucyto.options import (
    BackendName,
    ClusteringName,
    Cofactor,
    DaskClient,
    Design,
    Groups,
    Markers,
    PanelTable,
    PathLike,
    Preset,
    Table,
    TransformName,
    TreeName,
    UpsamplingName,
)
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.reading import open_batch
from gpucyto.preprocess.recipe import Batch
from gpucyto.preprocess.transforms import UNCHANGED
from gpucyto.qfmatch.batch import match_samples
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.dbm import dbm_clusters
from gpucyto.runtime.job import RunOptions
from gpucyto.spade.fit import run_spade
from gpucyto.spade.steps.settings import make_settings
from gpucyto.spade.stored import packed_run

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["dbm", "match", "spade"]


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
    k: int = 200,
    seed: int = 0,
    preset: Preset = "default",
    design: Design | None = None,
    groups: Groups | None = "auto",
    panel: PanelTable | None = None,
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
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
    backend: BackendName = "auto",
    client: DaskClient | None = None,
    progress: bool = False,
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
    {spade}
    {annotations}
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
    arguments = locals()
    settings = make_settings(arguments)
    samples, rows = _samples(adata, sample_key, layer)
    batch = open_batch(samples, _with_classes(Reading.of(arguments), adata))
    if use_rep is not None:
        batch = _on_representation(batch, adata, use_rep, rows)
    if design is None and sample_key is not None:
        design = _design_in_obs(
            adata.obs.drop(columns=[key_added, f"{key_added}_population"], errors="ignore"), sample_key
        )
    result = run_spade(batch, settings, RunOptions.of(arguments), design, groups)
    about: dict[str, Any] = {
        "edges": result.edges,
        "support": result.support,
        "centers": result.centers,
        "positions": result.model.positions,
        "markers": list(result.markers),
        "counts": result.counts.to_numpy(),
        "samples": result.samples,
        "params": {name: value for name, value in asdict(settings).items() if value is not None},
        "run": packed_run(result),
    }
    if sample_key is not None:
        about["sample_key"] = sample_key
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
        ``frequencies`` and ``members``.

    Examples
    --------
    >>> events, gates = gc.datasets.simulate_events(6000, markers=14)
    >>> adata = anndata.AnnData(events, {"donor": np.arange(6000) % 2, "gate": gates})
    >>> gc.tl.match(adata, sample_key="donor", labels="gate")
    >>> adata.uns["qfmatch"]["frequencies"].columns.tolist()
    ['0', '1']
    """
    options = Reading.among(locals()) | MatchSettings.among(locals()) | RunOptions.among(locals())
    samples, rows = _samples(adata, sample_key, layer)
    template = match_samples(
        samples, labels, reference=reference, **options | vars(_with_classes(Reading.of(options), adata))
    )
    target = adata.copy() if copy else adata
    target.obs[key_added] = _categories(template.labels, rows, background="-1")
    target.uns[key_added] = {
        "frequencies": template.frequencies.rename(index=str),
        "members": template.members.astype({"cluster": str, "population": str}),
    }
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
    transform: TransformName = "auto",
    cofactor: Cofactor | None = None,
    compensation: Table | None = None,
    dataset: int | None = None,
    gate: PathLike | None = None,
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
    reading = Reading.of(locals())
    samples, rows = _samples(adata, None, layer)
    batch = open_batch(samples, reading)
    values = batch.recipe.apply(batch.inputs[0])
    clusters = [values.for_all_events(np.maximum(dbm_clusters(values.points), 0))]
    target = adata.copy() if copy else adata
    target.obs[key_added] = _categories(clusters, rows, background="0")
    target.uns[key_added] = {"markers": list(batch.recipe.markers)}
    return target if copy else None


def _samples(adata: Any, key: str | None, layer: str | None) -> tuple[dict[str, Any], Array]:
    """Each sample, and the rows of all of them one after another."""
    import anndata

    if layer is not None and layer not in adata.layers:
        layers = ", ".join(filter(None, adata.layers))
        raise InputError(f'The AnnData has no layer "{layer}". It has {layers or "none"}.')
    if key is not None and (key not in adata.obs or adata.obs[key].isna().any()):
        raise InputError(f'obs["{key}"] must exist, and name the sample of every event.')
    values = adata.X if layer is None else adata.layers[layer]
    members = adata.obs.groupby(key, observed=True).indices if key else {"all": slice(None)}
    samples = {
        str(name): anndata.AnnData(values[rows], adata.obs.iloc[rows], adata.var) for name, rows in members.items()
    }
    return samples, np.concatenate([np.arange(adata.n_obs)[rows] for rows in members.values()])


def _with_classes(reading: Reading, adata: Any) -> Reading:
    """With var["marker_class"] as the panel, as CATALYST has it, unless another panel is given."""
    if "marker_class" not in adata.var or reading.panel is not None or is_sheet(reading.markers):
        return reading
    channels = adata.var.get("channel", adata.var_names)
    panel = {"fcs_colname": list(channels), "antigen": "", "marker_class": list(adata.var["marker_class"])}
    return replace(reading, panel=pd.DataFrame(panel))


def _design_in_obs(obs: pd.DataFrame, sample_key: str) -> pd.DataFrame | None:
    by_sample = obs.groupby(obs[sample_key].astype(str).to_numpy())
    is_constant = by_sample.nunique(dropna=False).max() == 1
    columns = [name for name in obs if is_constant[name] and not means_a_column(name, DESIGN_COLUMNS)]
    return by_sample[columns].first().rename_axis("file") if columns else None


def _on_representation(batch: Batch, adata: Any, key: str, rows: Array) -> Batch:
    """The batch with the columns of an array of obsm after its own, and those as its markers."""
    if key not in adata.obsm:
        raise InputError(f'The AnnData has no obsm["{key}"]. It has {", ".join(adata.obsm) or "none"}.')
    values = as_float32(as_numbers(adata.obsm[key], f'obsm["{key}"]')).reshape(adata.n_obs, -1)
    names = tuple(f"{key.removeprefix('X_')}{number}" for number in range(1, values.shape[1] + 1))
    inputs = []
    for sample, own in zip(batch.inputs, np.split(rows, np.cumsum(batch.sizes)[:-1]), strict=True):
        source = sample.source
        columns = {name: at for at, name in enumerate(names, len(source.channels))} | sample.columns
        events = in_memory(np.hstack([source.read(), values[own]]))
        source = replace(source, channels=source.channels + names, markers=source.markers + names, fetch_events=events)
        inputs.append(replace(sample, source=source, columns=columns, antibodies=names + sample.antibodies))
    transforms = dict.fromkeys(names, UNCHANGED) | batch.recipe.transforms
    return replace(batch, recipe=replace(batch.recipe, markers=names, transforms=transforms), inputs=tuple(inputs))


def _categories(labels: Sequence[Array], rows: Array, background: str) -> pd.Categorical:
    """In the order of the events, and as text, which scanpy's plots expect. Background is missing."""
    codes, names = pd.factorize(np.concatenate(list(labels))[rows.argsort()], sort=True)
    column = pd.Categorical.from_codes(codes, [str(name) for name in names])
    return column.remove_categories([name for name in (background, "") if name in column.categories])
