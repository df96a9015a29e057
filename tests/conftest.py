import os
import shutil
import sys

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import gpucyto as gc
from gpucyto.engine import select

from emulator import make_cupy

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backends", help="run the contract suite on these backends only, and fail if one cannot run")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        asked = metafunc.config.getoption("--backends")
        names = asked.split(",") if asked else [*gc.available_backends(), "emulated", "emulated-backwards"]
        wanted = getattr(metafunc.module, "BACKENDS", "")  # a module may be for some backends only
        names = [name for name in names if name.startswith(wanted)]
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def use_cupy(monkeypatch, tmp_path_factory):
    """Put an emulated CuPy in place of the real one, so that "cuda" is chosen and checked as on a GPU."""
    if sys.platform != "linux" or not shutil.which("g++"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the kernel emulator needs g++ on Linux")

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))

    def forget():
        select._load.cache_clear()
        select._fastest.cache_clear()

    def use(cuml=None, **options):
        cupy = make_cupy(**options)
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setitem(sys.modules, "cuml", cuml)
        if cuml:
            monkeypatch.setitem(sys.modules, "cuml.neighbors", cuml)
        forget()
        return cupy

    yield use
    forget()


@pytest.fixture
def backend(request):
    """The name of a backend. The emulated ones are "cuda" with the kernel source running on the CPU."""
    if request.param.startswith("emulated"):
        request.getfixturevalue("use_cupy")(backwards=request.param.endswith("backwards"))
        return "cuda"
    return request.param


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(scope="session")
def batch():
    return gc.datasets.simulate_batch(4, 3000, 18)


@pytest.fixture(scope="session")
def files(batch, tmp_path_factory):
    """The batch as FCS files, with design.csv beside them."""
    return batch.write(tmp_path_factory.mktemp("batch"))


@pytest.fixture(scope="session")
def result(batch, files):
    return gc.fit_spade(files, markers=gc.datasets.LINEAGE, k=40, design=batch.design, groups=5)
