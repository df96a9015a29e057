"""A tree reads later samples as it read its own."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gpucyto as gc

from helpers import write_markers


@pytest.fixture(scope="module")
def raw():
    return gc.datasets.simulate_sample(1000, 6)[0]


@pytest.fixture(scope="module")
def frame(raw):
    return pd.DataFrame(raw.events[:, 1:], columns=raw.markers[1:])


def same_labels(first, second):
    np.testing.assert_array_equal(np.concatenate(first.labels), np.concatenate(second.labels))


@pytest.mark.parametrize("options", [{"cofactor": 5}, {"cofactor": {"*": 30, "CD4": 2}}, {"transform": "logicle"}])
@pytest.mark.parametrize("kind", ["file", "frame", "array", "dim frame", "mixed"])
def test_what_the_user_asked_of_the_tree_holds_for_later_samples(raw, frame, kind, options, tmp_path):
    samples = {"file": [raw], "frame": [frame], "array": [frame.to_numpy()], "dim frame": [frame / 1000]}
    samples["mixed"] = [raw, frame / 1000]
    result = gc.fit_spade(samples[kind], markers=list(frame), k=10, **options)
    result.save(tmp_path / "tree.npz")
    same_labels(gc.apply_tree(tmp_path / "tree.npz", samples[kind]), result)


def test_an_option_changes_only_what_it_names(raw):
    result = gc.fit_spade(raw, markers="CD3,CD4,CD20", k=10, cofactor=30)
    for options in ({"cofactor": {"CD3": 30}}, {"cofactor": 30}, {"transform": "arcsinh"}, {"compensation": "none"}):
        pd.testing.assert_frame_equal(result.predict(raw, **options).nodes, result.nodes)
    changed = result.predict(raw, cofactor={"CD8": 5}).nodes
    assert [name for name in changed if not changed[name].equals(result.nodes[name])] == [
        "median_CD8",
        "mean_CD8",
        "cv_CD8",
    ]


@pytest.mark.parametrize(
    "options", [{"cofactor": 5}, {"cofactor": {"CD3": 5}}, {"transform": "none"}, {"transform": "logicle"}]
)
def test_an_option_that_would_change_the_scale_is_refused(raw, options):
    with pytest.raises(gc.InputError, match=r"The tree has CD3 on one scale \(arcsinh, cofactor 30\)"):
        gc.fit_spade(raw, k=10, cofactor=30).predict(raw, **options)


def test_samples_of_another_kind_can_be_brought_to_the_trees_scale(raw, frame, tmp_path):
    transformed = pd.DataFrame(gc.datasets.simulate_events(1000, 6)[0], columns=frame.columns)
    of_raw, of_transformed = gc.fit_spade(raw, k=10), gc.fit_spade(transformed, k=10)
    same_labels(of_raw.predict(transformed), of_raw)
    same_labels(of_raw.predict(transformed, transform="none"), of_raw)
    same_labels(of_transformed.predict(raw, cofactor=5), of_transformed)
    with pytest.raises(gc.InputError, match="another"):
        of_transformed.predict(transformed, cofactor=5)

    flow = write_markers(
        tmp_path / "a.fcs", {f"BV{600 + at}-A": name for at, name in enumerate(frame)}, values=32 * frame.to_numpy()
    )
    same_labels(of_raw.predict(flow, cofactor=160), of_raw)


def test_a_cofactor_may_be_typed_as_it_was_printed(raw):
    result = gc.fit_spade(raw, k=10, cofactor=10 / 3)
    same_labels(result.predict(raw, cofactor=3.33333), result)


def test_a_tree_of_untransformed_values_takes_no_cofactor_later(frame):
    result = gc.fit_spade(frame, k=10, transform="none")
    same_labels(result.predict(frame), result)
    with pytest.raises(gc.InputError, match="another"):
        result.predict(frame, cofactor=5)


def test_labels_in_a_folder_that_has_been_replaced_are_refused(raw, tmp_path):
    result = gc.fit_spade(raw, k=10, out=tmp_path / "run", figures="none")
    shutil.rmtree(tmp_path / "run")
    gc.fit_spade(raw, k=5, out=tmp_path / "run", figures="none")
    with pytest.raises(gc.InputError, match="has changed since"):
        result.labels[0]
