"""A large batch's node statistics wait on disk, and must come back as they would from memory."""

import gc as garbage
import multiprocessing
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.io import spool
from gpucyto.stats import summary


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    monkeypatch.setattr(summary, "ROWS_TOGETHER", 50)  # so the last part has fewer samples than the others


@pytest.fixture(scope="module")
def study():
    batch = gc.datasets.simulate_batch(samples=6, events=400, markers=6)
    samples = batch.samples[:5]
    return samples, gc.fit_spade(samples, k=20)


def test_the_table_outlives_its_folder_and_its_process(study, on_disk, tmp_path):
    samples, in_memory = study
    result = gc.fit_spade(samples, k=20, out=tmp_path / "run", figures="none", label_files="none")
    written = gc.load_run(tmp_path / "run").nodes
    shutil.rmtree(tmp_path / "run")
    for table in (pickle.loads(pickle.dumps(result)).nodes, result.nodes):
        pd.testing.assert_frame_equal(table, in_memory.nodes, check_exact=True)
    pd.testing.assert_frame_equal(written, in_memory.nodes, check_dtype=False)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_can_read_one_spool_at_once(on_disk):
    store = spool.Spool()
    fetches = [store.keep(np.full(5000, number)) for number in range(50)]

    def read_all():
        for _ in range(40):
            assert all((fetch() == number).all() for number, fetch in enumerate(fetches))

    readers = [multiprocessing.get_context("fork").Process(target=read_all) for _ in range(4)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert [reader.exitcode for reader in readers] == [0] * 4


def test_a_result_does_not_hold_the_table_until_it_is_asked_for(on_disk):
    events = gc.datasets.simulate_events(3000, 30)[0]
    tree = gc.fit_spade(events, k=300, groups=None)
    tracemalloc.start()
    try:
        result = tree.predict(np.split(events, 60), groups=None)
        garbage.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < result.nodes.memory_usage().sum() / 4


def test_a_pool_of_few_distinct_cells_does_not_depend_on_the_order_of_many_files():
    rng = np.random.default_rng(0)
    samples = [np.vstack([np.zeros((200, 3)), rng.normal(size=(2, 3))]) for _ in range(70)]
    forwards, backwards = (gc.fit_spade(order, k=100, pool_size=100) for order in (samples, samples[::-1]))
    assert len(np.unique(forwards.centers, axis=0)) == 100
    np.testing.assert_array_equal(forwards.centers, backwards.centers)
