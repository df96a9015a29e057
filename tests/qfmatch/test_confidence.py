"""Adjoining subsets, and how sure a match is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

import gpucyto as gc
from gpucyto.plotting.matches import MARKS, PAIR_PAGE, SCORES_PAGE

from helpers import blobs

CORNERS = np.array([[0, 0], [5, 0], [0, 5], [5, 5]], float)


def with_last_moved(sds, events=500):
    centers = CORNERS.copy()
    centers[3, 0] += 0.3 * sds
    return gc.match_clusters(*blobs(CORNERS, [500] * 4), *blobs(centers, [500, 500, 500, events], seed=1))


def test_an_absent_subset_is_not_replaced_by_its_neighbour():
    subsets = np.array([[0, 0], [0, 0.8], [0.8, 0], [0.8, 0.8], [3, 0], [3, 0.65]])
    a = blobs(subsets, [400, 400, 400, 400, 400, 0])
    b = blobs(subsets, [400, 400, 400, 400, 0, 400], seed=1)
    result = gc.match_clusters(*a, *b)
    assert (result.only_in_a, result.only_in_b) == ((4,), (5,))
    assert not gc.match_clusters(*a, *b, max_sd=2.5).only_in_a  # a limit that is given does not tighten


def test_confidence_falls_with_distance_and_with_few_events():
    confidences = [with_last_moved(sds).match_of(3).confidence for sds in (0, 2, 4, 6)]
    assert confidences == sorted(confidences, reverse=True)
    assert confidences[0] > 0.95
    assert confidences[-1] < 0.5
    assert with_last_moved(0, events=2).match_of(3).confidence < 0.9


@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_a_population_that_moves_halfway_to_another_is_doubtful_or_unmatched(seed):
    a = blobs([[0, 0], [1, 0], [9, 0]], [500] * 3, seed)
    towards, away = (
        gc.match_clusters(*a, *blobs([[move, 0], [1, 0], [9, 0]], [500] * 3, seed + 1)) for move in (0.48, -0.48)
    )
    assert 0 in towards.only_in_a or towards.match_of(0).doubtful
    assert not away.match_of(0).doubtful


def test_a_doubtful_match_is_marked_everywhere():
    result = with_last_moved(6)
    assert result.table["doubtful"].tolist() == [False, False, False, True]
    assert str(result).count("(doubtful)") == 1
    boxes = gc.plot_scores(result, ax=SCORES_PAGE.for_file()).patches
    assert [to_hex(box.get_edgecolor()) for box in boxes] == [MARKS["match"]] * 3 + [MARKS["doubtful"]]
    for ax in gc.plot_match(result, axes=PAIR_PAGE.for_file()):
        assert [label.get_text() for label in ax.texts] == ["0", "1", "2", "3?"]


@given(st.integers(1, 8), st.integers(0, 1000))
def test_confidence_is_a_share_and_the_same_from_both_sides(clusters, seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(clusters, 3)) * 2
    a, b = (blobs(centers, rng.integers(5, 60, clusters), seed + side) for side in (0, 1))
    forward = {(match.a, match.b): match.confidence for match in gc.match_clusters(*a, *b, preset="paper").matches}
    backward = {(match.b, match.a): match.confidence for match in gc.match_clusters(*b, *a, preset="paper").matches}
    assert all(0 <= confidence <= 1 for confidence in forward.values())
    assert forward == pytest.approx(backward, abs=1e-4)
