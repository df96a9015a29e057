"""The samples and the design that an AnnData holds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.design import DESIGN_COLUMNS
from gpucyto.io.objects import as_float32, as_numbers
from gpucyto.io.sheets import means_a_column
from gpucyto.io.spool import in_memory
from gpucyto.preprocess.recipe import Batch
from gpucyto.preprocess.scale.transforms import UNCHANGED


def samples_of(adata: Any, key: str | None, layer: str | None) -> tuple[dict[str, Any], Array]:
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


def design_in_obs(obs: pd.DataFrame, sample_key: str) -> pd.DataFrame | None:
    by_sample = obs.groupby(obs[sample_key].astype(str).to_numpy())
    is_constant = by_sample.nunique(dropna=False).max() == 1
    columns = [name for name in obs if is_constant[name] and not means_a_column(name, DESIGN_COLUMNS)]
    return by_sample[columns].first().rename_axis("file") if columns else None


def on_representation(batch: Batch, adata: Any, key: str, rows: Array) -> Batch:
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
