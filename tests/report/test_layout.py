"""The layout and the names, checked by brute force that shares no code with them."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.sparse import coo_array, csgraph
from scipy.spatial.distance import cdist

from gpucyto.plotting.layout import tree_layout
from gpucyto.plotting.name_placement import MOST_NAMES, NO_GROUP, place_names
from gpucyto.plotting.trees import Coloring, TreeShape, draw_tree

PARENTS = {  # of nodes 1 to k - 1, counting from 0
    "chain": lambda nodes, rng: nodes - 1,
    "star": lambda nodes, rng: 0 * nodes,
    "caterpillar": lambda nodes, rng: (nodes - 1) // 4 * 4,
    "broom": lambda nodes, rng: np.minimum(nodes - 1, len(nodes) // 2),
    "hubs": lambda nodes, rng: (nodes - 1) // 20,
    "bushy": lambda nodes, rng: rng.integers(0, nodes),
}


def depth_first_edges(parents):
    k = len(parents) + 1
    graph = coo_array((np.ones(k - 1), (np.array(parents, int), np.arange(1, k))), shape=(k, k))
    order, before = csgraph.depth_first_order(graph.tocsr(), 0)
    return np.column_stack([order.argsort()[before[order[1:]]], np.arange(1, k)]) + 1


def make_tree(shape, k):
    """Edges, and radii of which a few are large."""
    rng = np.random.default_rng(0)
    edges = depth_first_edges(PARENTS[shape](np.arange(1, k), rng))
    events = rng.lognormal(0, 2, k)
    return edges, 0.16 + 1.04 * np.sqrt(events / events.max())


def cut_into_groups(edges, count):
    cut = np.random.default_rng(0).permutation(len(edges))[: count - 1]
    kept = np.delete(edges, cut, axis=0) - 1
    graph = coo_array((np.ones(len(kept)), kept.T), shape=(len(edges) + 1,) * 2)
    return csgraph.connected_components(graph, directed=False)[1]


def crossings(positions, edges):
    start, end = positions[edges.T - 1]
    normals = (end - start)[:, ::-1] * [1, -1]
    sides = normals @ positions.T - np.sum(normals * start, axis=1, keepdims=True)
    straddles = sides[:, edges[:, 0] - 1] * sides[:, edges[:, 1] - 1] < -1e-9
    return np.count_nonzero(straddles & straddles.T) // 2


def overlaps(positions, radii):
    return np.count_nonzero(np.triu(cdist(positions, positions) < radii[:, None] + radii, 1))


def edges_through_nodes(positions, radii, edges):
    count = 0
    for ends in edges - 1:
        start, end = positions[ends]
        along = np.clip((positions - start) @ (end - start) / np.sum((end - start) ** 2), 0, 1)
        inside = np.linalg.norm(positions - start - np.outer(along, end - start), axis=1) < radii
        count += np.count_nonzero(np.delete(inside, ends))
    return count


def assert_clear(positions, radii, edges):
    assert positions.shape == (len(radii), 2)
    assert np.isfinite(positions).all()
    assert crossings(positions, edges) == 0
    assert overlaps(positions, radii) == 0
    assert edges_through_nodes(positions, radii, edges) == 0


def test_the_checks_see_faults():
    positions = np.array([[0, 0], [2, 2], [2, 0], [0, 2], [1.9, 1.9]])
    edges = np.array([[1, 2], [2, 3], [3, 4]])
    radii = np.full(5, 0.2)
    assert crossings(positions, edges) == 1
    assert overlaps(positions, radii) == 1
    assert edges_through_nodes(positions, radii, edges) == 2


@pytest.mark.parametrize("k", [1, 2, 3, 200])
@pytest.mark.parametrize("shape", PARENTS)
def test_nothing_touches(shape, k):
    edges, radii = make_tree(shape, k)
    assert_clear(tree_layout(edges, radii), radii, edges)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_nothing_touches_in_any_tree(data):
    k = data.draw(st.integers(1, 60))
    edges = depth_first_edges([data.draw(st.integers(0, node)) for node in range(k - 1)])
    radii = np.array(data.draw(st.lists(st.floats(0.16, 1.2), min_size=k, max_size=k)))
    assert_clear(tree_layout(edges, radii), radii, edges)


@pytest.mark.parametrize(("shape", "k"), [("chain", 200), ("caterpillar", 200), ("bushy", 200), ("bushy", 1500)])
def test_the_picture_is_compact_and_wider_than_tall(shape, k):
    edges, radii = make_tree(shape, k)
    positions = tree_layout(edges, radii)
    width, height = np.ptp(positions, axis=0)
    assert_clear(positions, radii, edges)
    assert 1 < width / height < 1.8
    assert width * height < 6 * k


def test_the_layout_repeats():
    edges, radii = make_tree("bushy", 100)
    np.testing.assert_array_equal(tree_layout(edges, radii), tree_layout(edges, radii))


@pytest.fixture(scope="module")
def tree():
    edges, radii = make_tree("bushy", 200)
    return tree_layout(edges, radii), radii, edges


def gaps_to_box(points, center, size):
    return np.linalg.norm(np.maximum(np.abs(points - center) - size / 2, 0), axis=1)


def checked_names(tree, groups, margin=6.0):
    positions, radii, edges = tree
    sizes = np.column_stack([np.random.default_rng(0).uniform(2, 5, groups.max() + 1), np.full(groups.max() + 1, 0.55)])
    frame = np.array([positions.min(axis=0) - margin, positions.max(axis=0) + margin])
    names = place_names(positions, radii, edges, groups, sizes, frame)
    for name in names:
        size = sizes[name.group]
        own = groups == name.group
        gaps = gaps_to_box(positions, name.center, size) - radii
        assert gaps.min() > 0
        assert np.all((name.center - size / 2 >= frame[0]) & (name.center + size / 2 <= frame[1]))
        assert np.isclose(np.linalg.norm(positions[own] - name.anchor, axis=1), radii[own]).any()
        if not name.needs_leader:
            assert gaps[own].min() < size[1] / 2
            assert gaps[~own].min(initial=np.inf) > gaps[own].min() + size[1] / 2
        leader = np.linspace(name.leader_start, name.anchor, 200)
        for other in names:
            if other is not name:
                assert np.any(np.abs(np.subtract(name.center, other.center)) >= (size + sizes[other.group]) / 2)
                assert gaps_to_box(leader, other.center, sizes[other.group]).min() > 0
    return names


@pytest.mark.parametrize("count", [1, 5, 25, 40])
def test_every_group_is_named_by_its_own_branch(tree, count):
    names = checked_names(tree, cut_into_groups(tree[2], count))
    assert sorted(name.group for name in names) == list(range(count))
    assert not all(name.needs_leader for name in names)


def test_scattered_groups_empty_groups_and_nodes_with_none(tree):
    groups = np.random.default_rng(0).choice([NO_GROUP, 0, 1, 3, 4], 200)
    assert {name.group for name in checked_names(tree, groups)} == {0, 1, 3, 4}
    assert checked_names(tree, np.full(200, NO_GROUP)) == []


def test_of_many_groups_the_largest_are_named(tree):
    named = {name.group for name in checked_names(tree, np.arange(200))}
    by_size = np.argsort(-tree[1])
    assert set(by_size[:10]) <= named <= set(by_size[:MOST_NAMES])


def test_names_that_find_no_room_are_left_out(tree):
    assert len(checked_names(tree, np.arange(200), margin=-5)) < MOST_NAMES


def drawn(tree, ax, count):
    names = [f"CD3+ CD{number}+ CD45RA-" + " HLA-DR+ $x$" * (number == 3) for number in range(count)]
    nodes = pd.RangeIndex(1, len(tree[1]) + 1)
    groups = pd.Series(np.array(names)[cut_into_groups(tree[2], count)], nodes) if count else None
    return draw_tree(ax, TreeShape(*tree, np.ones(len(tree[2]))), Coloring(tree[1], np.array([0, 1]), "CD3"), groups)


@pytest.mark.parametrize(("made", "shown"), [((9, 7), (9, 7)), ((4, 5), (4, 5)), ((9, 7), (6, 4))])
def test_drawn_names_are_clear_at_any_size(tree, made, shown):
    positions, radii, _ = tree
    figure = Figure(figsize=made, layout="constrained", dpi=130)
    ax = figure.subplots()
    assert len(drawn(tree, ax, 15)) == len(ax.texts) == 15
    figure.set_size_inches(shown)
    FigureCanvasAgg(figure).draw()
    boxes = [name.get_window_extent().transformed(ax.transData.inverted()) for name in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    for box in boxes:
        assert np.all(gaps_to_box(positions, box.corners().mean(axis=0), box.size) > radii)
        assert ax.viewLim.count_contains(box.corners()) == 4


@pytest.mark.parametrize(("k", "count"), [(1, 1), (2, 2), (30, 0), (30, 4)])
def test_every_format_is_written(k, count):
    edges, radii = make_tree("bushy", k)
    figure = Figure(figsize=(9, 7), layout="constrained")
    assert len(drawn((tree_layout(edges, radii), radii, edges), figure.subplots(), count)) == count
    for kind in ("png", "pdf", "svg"):
        figure.savefig(io.BytesIO(), format=kind)
