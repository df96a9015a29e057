import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import gpucyto as gc

from helpers import blobs, same_partition


@pytest.fixture
def adata():
    points, truth = blobs([[0, 0, 1], [5, 0, 1], [0, 5, 1]], [600, 600, 600])
    donor = np.arange(1800) % 2
    obs = pd.DataFrame({"donor": donor, "truth": truth, "gate": truth + 10 * donor}, map(str, range(1800)))
    return anndata.AnnData(np.float32(points), obs, pd.DataFrame(index=["CD3", "CD20", "CD45"]))


def test_spade_writes_obs_and_uns_in_the_order_of_the_events(adata):
    adata.layers["counts"] = csr_matrix(adata.X)
    assert gc.tl.spade(adata, sample_key="donor", markers=["cd3", "cd20"], layer="counts", k=3) is None
    assert same_partition(adata.obs["spade"], adata.obs["truth"])
    assert same_partition(adata.obs["spade_population"], adata.obs["truth"])
    assert adata.obs["spade_population"][adata.obs["truth"] == 1].unique().tolist() == ["CD3+"]
    assert list(adata.obs["spade"].cat.categories) == ["1", "2", "3"]
    assert adata.uns["spade"]["counts"].tolist() == [[300, 300]] * 3


def test_copies_can_be_saved(adata, tmp_path):
    changed = gc.tl.dbm(
        gc.tl.match(adata, sample_key="donor", labels="gate", copy=True), ["CD3", "CD20"], key_added="hills", copy=True
    )
    gc.tl.spade(changed, k=4)
    assert "qfmatch" not in adata.obs
    with anndata.settings.override(allow_write_nullable_strings=True):
        changed.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert same_partition(saved.obs["qfmatch"], adata.obs["truth"])
    assert list(saved.obs["hills"].cat.categories) == ["1", "2", "3"]
    assert saved.uns["qfmatch"]["frequencies"].shape == (3, 2)


def test_a_missing_key_or_layer_is_named(adata):
    for options in ({"sample_key": "patient"}, {"layer": "patient"}):
        with pytest.raises(gc.InputError, match="patient"):
            gc.tl.spade(adata, k=3, **options)
