import networkx
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import EllipseCollection
from scipy.spatial.distance import pdist, squareform

import gpucyto as gc
from gpucyto.plotting.canvas import Page, save

from helpers import blobs


def nodes_of(ax):
    return next(each for each in ax.collections if isinstance(each, EllipseCollection))


def test_samples_share_a_layout_and_a_colour_scale(result):
    first, second = (nodes_of(gc.plot_tree(result, "cd3", sample=name)) for name in result.samples[:2])
    medians = result.by_node("median_CD3")
    np.testing.assert_array_equal(first.get_offsets(), second.get_offsets())
    np.testing.assert_array_equal(second.get_array().filled(np.nan), medians.iloc[:, 1])
    assert first.get_clim() == second.get_clim()
    assert first.get_clim()[1] >= medians[result.counts >= 10].max(axis=None)
    assert (np.diff(first.get_widths()[result.counts.iloc[:, 0].argsort()]) >= 0).all()


def test_a_rare_bright_population_stands_out_and_a_cut_shows(batch):
    result = gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=80)
    nodes = nodes_of(gc.plot_tree(result, "CD34"))
    is_progenitor = result.population_shares(batch.populations)["progenitor"] > 0.5
    shades = nodes.norm(nodes.get_array()).filled(0)
    assert shades[is_progenitor].max() > 0.9 > 0.3 > np.quantile(shades[~is_progenitor], 0.95)
    assert nodes.colorbar.extend == "neither"
    assert nodes_of(gc.plot_tree(result, groups=None)).get_clim()[1] == pytest.approx(
        100 * result.counts.sum(axis=1).max() / 12_000
    )

    sample = batch.samples[0]
    stray = gc.Sample(sample.events[:1] * 1000, sample.channels, sample.markers, sample.keywords, "stray")
    later = result.predict([*batch.samples, stray])
    assert nodes_of(gc.plot_tree(later, "CD45", sample="stray")).colorbar.extend == "max"
    assert gc.plot_marker_grid(later, ["CD45", "CD3"], sample="stray")[0].texts[1].get_text().startswith("≥")


def test_the_heatmap_of_populations_shows_their_markers_and_sizes(result):
    for groups in (True, 3):
        ax = gc.plot_heatmap(result, groups=groups)
        table = result.describe_groups(result.groups if groups is True else result.suggest_groups(3))
        assert [label.get_text() for label in ax.get_yticklabels()] == table.index.tolist()
        widths = np.array([bar.get_width() for bar in ax.patches])
        np.testing.assert_allclose(100 * widths / widths.sum(), table["percent"])
        cd3 = ax.images[0].get_array()[:, 0]
        has_cd3 = table.index.str.contains("CD3+", regex=False)
        assert cd3[has_cd3].min() > 0.8 > 0.1 > cd3.min()


def test_the_fold_change_lights_up_b_cells(batch, result):
    shares, ax = result.population_shares(batch.populations)["B"], Page(6, 5).for_file()
    assert gc.plot_tree(result, "pS6", fold=True, ax=ax) is ax
    folds, (low, high) = nodes_of(ax).get_array(), nodes_of(ax).get_clim()
    assert low == -high
    assert folds[shares > 0.8].min() > 0.5 * high > np.ma.median(folds[shares < 0.2])
    assert {label.get_text().replace("\n", " ") for label in ax.texts} == set(result.groups)
    np.testing.assert_array_equal(nodes_of(gc.plot_tree(result, shares)).get_array(), shares)
    with pytest.raises(gc.InputError, match="has no reference"):
        gc.plot_tree(result, "pS6", fold=True, sample="donor1_reference")


def test_the_grid_and_the_heatmap(result):
    assert [ax.get_title() for ax in gc.plot_marker_grid(result, ["CD3", "CD4", "ps6"]).flat] == [
        "CD3",
        "CD4",
        "pS6",
        "",
    ]
    image = gc.plot_heatmap(result).images[0].get_array()
    assert image.shape == (14, 40)
    assert np.corrcoef(image[0], result.centers[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_formats(result, tmp_path, kind, start):
    save(gc.plot_tree(result, ax=Page(4, 3).for_file()), tmp_path / f"tree.{kind}")
    assert (tmp_path / f"tree.{kind}").read_bytes().startswith(start)


def test_matched_populations_share_a_colour():
    a, b = blobs([[0, 0], [5, 0], [0, 5]], [50] * 3), blobs([[5, 0], [0, 0]], [50] * 2)
    result = gc.match_clusters(*a, *b)
    left, right = ([tuple(line.get_color()) for line in ax.lines] for ax in gc.plot_match(result))
    assert left == [*right[::-1], (0, 0, 0, 1)]
    assert sorted(np.round(box.get_center()).tolist() for box in gc.plot_scores(result).patches) == [[0, 1], [1, 0]]


def test_mds_keeps_the_distances_of_points_in_a_plane():
    distances = pd.DataFrame(squareform(pdist(np.random.default_rng(0).normal(size=(6, 2)))))
    np.testing.assert_allclose(
        squareform(pdist(gc.plot_mds(distances).collections[0].get_offsets())), distances, atol=1e-9
    )
    assert gc.plot_distances(distances).images[0].get_array().sum() == pytest.approx(distances.to_numpy().sum())


@pytest.mark.parametrize("k", [1, 4])
def test_odd_names_stay_text_in_every_file(tmp_path, k):
    names = ['$\\bad{$ "x" ]', "=cmd()", "é&"]
    points, labels = blobs(np.eye(3), [40] * 3)
    table = pd.DataFrame(points, columns=names)
    samples = dict.fromkeys(names, table)
    gc.fit_spade(
        samples, markers=names, k=k, design={names[0]: names[1], names[2]: ""}, groups={1: names[0]}, out=tmp_path
    )
    assert list(networkx.read_gml(tmp_path / "mst.gml").graph.values()) == names
    assert pd.read_csv(tmp_path / "counts.csv").columns[2] == "'=cmd()"
    gc.match_clusters(table, np.array(names)[labels], table, labels, markers=names[:k], out=tmp_path / "match")
    assert "'=cmd()" in pd.read_csv(tmp_path / "match" / "scores.csv")["a"].tolist()
