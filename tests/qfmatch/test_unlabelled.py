"""Samples with no labels get one set of populations, whatever their drift."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import gpucyto as gc

from helpers import blobs

MARKERS = ["CD3", "CD4", "CD8", "CD20", "CD45"]
CENTERS = np.array([[4, 4, 0, 0, 4], [4, 0, 4, 0, 4], [0, 0, 0, 4, 4], [0, 0, 0, 0, 3]], float)
NAMES = np.array(["CD4 T", "CD8 T", "B", "other"])


def sample(sizes=(800, 600, 400, 200), seed=0, slopes=1, offsets=0):
    events, kinds = blobs(CENTERS, sizes, seed)
    return pd.DataFrame(events * slopes + offsets, columns=MARKERS), NAMES[kinds]


def test_a_population_has_one_name_in_drifted_samples_in_any_order():
    drifts = [(1, 0), (1, 0), ([0.75, 1, 1, 1, 1], [0, 0, 0, 0, -1.4]), (1, [0, 1.3, 0, 1.2, 0])]
    samples, gates = zip(*(sample(seed=seed, slopes=a, offsets=b) for seed, (a, b) in enumerate(drifts)), strict=True)
    template = gc.match_samples(samples)
    assert adjusted_rand_score(np.concatenate(gates), np.concatenate(template.labels)) > 0.99
    assert "CD20+" in template.labels[3][gates[3] == "B"][0]
    assert template.drift.loc["sample3", "CD45"] == pytest.approx(-1.4, abs=0.1)
    backwards = gc.match_samples(samples[::-1])
    np.testing.assert_array_equal(np.concatenate(backwards.labels[::-1]), np.concatenate(template.labels))


def test_an_absent_population_is_missing_and_a_depleted_one_is_matched():
    a = sample((4000, 3000, 2000, 1000))[0]
    b = sample((4000, 3000, 0, 1000), seed=1)[0]
    [missing] = gc.match_clusters(a, None, b, None).only_in_a
    assert "CD20+" in missing
    depleted = gc.match_clusters(a, None, sample((4000, 3000, 20, 1000), seed=1)[0], None)
    assert depleted.match_of(missing).percent_b == pytest.approx(100 * 20 / 8020)


def test_only_one_sample_need_have_labels():
    (a, gates), (b, _) = sample(), sample(seed=1)
    assert {match.a for match in gc.match_clusters(a, gates, b, None).matches} == {(name,) for name in NAMES}
    assert set(gc.match_samples([a, b], [gates, None], reference=0).labels[1]) == set(NAMES)


def test_copies_and_their_key_give_the_templates_labels(tmp_path):
    samples = [sample()[0], sample((800, 0, 400, 200), seed=1)[0], sample(seed=2)[0][:0]]
    with pytest.warns(gc.GpucytoWarning, match="no events"):
        template = gc.match_samples(samples, out=tmp_path)
    key = pd.read_csv(tmp_path / "clusters.csv", index_col="cluster")["population"]
    for name, labels in zip(template.frequencies, template.labels, strict=True):
        assert key[pd.read_csv(tmp_path / "labels" / f"{name}.csv")["cluster"]].tolist() == labels.tolist()


def test_a_few_equal_events_are_one_population():
    assert len(gc.match_samples([np.ones((3, 3)), np.ones((1, 3))]).frequencies) == 1
