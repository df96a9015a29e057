"""Choosing a backend."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from gpucyto.engine.arrays import Array, array_module
from gpucyto.engine.backend import Backend
from gpucyto.errors import BackendError, check_choice
from gpucyto.options import BackendName

BACKENDS: tuple[BackendName, ...] = ("cuda", "cuml", "numba", "numpy")  # in the order that "auto" tries them

log = logging.getLogger("gpucyto")
_loading = threading.RLock()  # several samples' threads ask for a backend at once, and it is compiled and tried once


def available_backends() -> list[BackendName]:
    """List the backends that run on this machine.

    Returns
    -------
    list of str
        Their names, fastest first.

    Examples
    --------
    >>> gc.available_backends()[-1]
    'numpy'
    """
    return [name for name in BACKENDS if not why_unavailable(name)]


def get_backend(name: str | Backend = "auto") -> Backend:
    """A backend asked for by name runs or raises. "auto" takes the fastest that runs."""
    if isinstance(name, Backend):
        return name
    if check_choice("backend", name, ("auto", *BACKENDS)) == "auto":
        with _loading:
            return _fastest()
    backend = _loaded(name)
    if isinstance(backend, str):
        raise BackendError(f"The {name} backend cannot run here: {backend}")
    return backend


def cpu_backend() -> Backend:
    return get_backend("numpy" if why_unavailable("numba") else "numba")


def host_loops(backend: Backend | None = None) -> ModuleType:
    """`host.py`, or its compiled twin unless Numba is absent or the backend is plain NumPy."""
    plain = (backend and backend.name == "numpy") or why_unavailable("numba")
    return import_module("gpucyto.engine.host" if plain else "gpucyto.engine.cpu.host")


def loops_for(array: Array) -> ModuleType:
    """The loops that run where an array is."""
    return host_loops() if array_module(array) is np else import_module("gpucyto.engine.cuda.loops")


def some_columns(table: Array, columns: Sequence[int] | Array) -> Array:
    """A float32 table's columns, on its device: the table itself if those are all that it has."""
    if list(columns) == list(range(table.shape[1])):
        return table
    return loops_for(table).take_columns(table, np.asarray(columns))


def why_unavailable(name: str) -> str:
    """The reason that a backend cannot run, or "" if it can."""
    backend = _loaded(name)
    return backend if isinstance(backend, str) else ""


@cache
def _fastest() -> Backend:
    backend = get_backend(next(name for name in BACKENDS if not why_unavailable(name)))
    passed_over = [
        f"Not {name}: {why_unavailable(name)}"
        for name in ("cuda", "numba")
        if BACKENDS.index(name) < BACKENDS.index(backend.name)
    ]
    log.info(" ".join([f"Backend: {backend.name} ({backend.device}).", *passed_over]))
    return backend


def _loaded(name: str) -> Backend | str:
    with _loading:
        return _load(name)


@cache
def _load(name: str) -> Backend | str:
    """The backend, or the reason that it cannot run."""
    if name == "numpy":
        return Backend()
    if name == "numba":
        try:
            from gpucyto.engine.cpu.backend import NumbaBackend
        except ImportError as error:
            return f"Numba cannot be imported ({error})."
        return NumbaBackend()
    from gpucyto.engine.cuda.device import open_device, with_cuml

    try:
        return open_device() if name == "cuda" else with_cuml(_load("cuda"))
    except BackendError as error:
        return str(error)
