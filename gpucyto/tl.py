"""Calls in the style of scanpy's tools: they write labels to `obs`, and the rest to `uns`.

`X`, or the layer, is taken as already transformed unless `transform` or `cofactor` is given. With `copy=True`
a changed copy is returned. Otherwise the object is changed in place, and nothing is returned.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.batch import open_batch
from gpucyto.qf.dbm import dbm_clusters
from gpucyto.workflows.spade import fit_spade
from gpucyto.workflows.template import match_samples


def spade(
    adata: Any,
    *,
    sample_key: str | None = None,
    layer: str | None = None,
    key_added: str = "spade",
    copy: bool = False,
    **options: Any,
) -> Any:
    """SPADE (Qiu et al. 2011), downsampling each sample of `obs[sample_key]` on its own. See `fit_spade`.

    Writes each event's node to `obs[key_added]`, and `edges`, `centers`, `positions`, `markers`, `counts` and
    `params` to `uns[key_added]`.
    """
    samples, rows = _samples(adata, sample_key, layer)
    result = fit_spade(samples, **options)
    about: dict[str, Any] = {"edges": result.edges, "centers": result.centers, "positions": result.model.positions}
    params = {name: value for name, value in asdict(result.model.settings).items() if value is not None}
    about |= {
        "markers": list(result.markers),
        "counts": result.counts.to_numpy(),
        "samples": result.samples,
        "params": params,
    }
    return _write(adata, key_added, rows, result.labels, about, copy)


def match(
    adata: Any,
    *,
    sample_key: str,
    labels: str | None = None,
    layer: str | None = None,
    key_added: str = "qfmatch",
    copy: bool = False,
    **options: Any,
) -> Any:
    """QFMatch (Orlova et al. 2018) of the clusters in `obs[labels]` across samples. See `match_samples`.

    Writes each event's meta-cluster to `obs[key_added]`, and `frequencies` and `members` to `uns[key_added]`.
    """
    samples, rows = _samples(adata, sample_key, layer)
    template = match_samples(samples, labels, **options)
    members = template.members.astype({"cluster": str, "population": str})
    about = {"frequencies": template.frequencies.rename(index=str), "members": members}
    return _write(adata, key_added, rows, template.labels, about, copy)


def dbm(
    adata: Any,
    markers: Sequence[str],
    *,
    layer: str | None = None,
    key_added: str = "dbm",
    copy: bool = False,
    **reading: Any,
) -> Any:
    """DBM (Walther et al. 2009) on two markers. Writes each event's cluster to `obs[key_added]`."""
    samples, rows = _samples(adata, None, layer)
    batch = open_batch(samples, markers=markers, **reading)
    return _write(
        adata, key_added, rows, [dbm_clusters(batch.inputs[0].points())], {"markers": list(batch.recipe.markers)}, copy
    )


def _samples(adata: Any, key: str | None, layer: str | None) -> tuple[dict[str, Any], Array]:
    """Each sample, and the rows of all of them one after another."""
    import anndata

    if layer is not None and layer not in adata.layers:
        raise InputError(
            f'The AnnData has no layer "{layer}". It has {", ".join(filter(None, adata.layers)) or "none"}.'
        )
    if key is not None and (key not in adata.obs or adata.obs[key].isna().any()):
        raise InputError(f'obs["{key}"] must exist, and name the sample of every event.')
    values = adata.X if layer is None else adata.layers[layer]
    groups = adata.obs.groupby(key, observed=True).indices if key else {"all": slice(None)}
    samples = {
        str(name): anndata.AnnData(values[rows], adata.obs.iloc[rows], adata.var) for name, rows in groups.items()
    }
    return samples, np.concatenate([np.arange(adata.n_obs)[rows] for rows in groups.values()])


def _write(adata: Any, key: str, rows: Array, labels: Sequence[Array], about: dict[str, Any], copy: bool) -> Any:
    """Labels are categories of text, as scanpy's plots expect. Background is missing."""
    adata = adata.copy() if copy else adata
    codes, names = pd.factorize(np.concatenate(labels)[rows.argsort()], sort=True)
    column = pd.Categorical.from_codes(codes, [str(name) for name in names])
    adata.obs[key], adata.uns[key] = (
        column.remove_categories([name for name in ("-1", "") if name in column.categories]),
        about,
    )
    return adata if copy else None
