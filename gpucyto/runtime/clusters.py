"""Starting or joining a Dask cluster, for the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpucyto.engine.threads import THREADS_VARIABLE, thread_count
from gpucyto.errors import BackendError, InputError

# Dask has malloc give memory back at once, so that every array of a sample would need fresh pages.
MALLOC_SETTING = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"


@contextmanager
def dask_client(workers: int | None = None, gpus: str | None = None, scheduler: str | None = None) -> Iterator[Any]:
    """A client of a local CPU or GPU cluster, which listens on loopback only, or of an existing one. Or None."""
    given = sum(option is not None for option in (workers, gpus, scheduler))
    if given > 1:
        raise InputError("Give one of --workers, --gpus and --scheduler.")
    if not given:
        yield None
        return
    try:
        import dask
        import distributed

        if gpus is not None:
            import dask_cuda
    except ImportError as error:
        raise BackendError(f"{error}. Install the {'dask-cuda' if gpus else 'dask'} extra.") from None

    if scheduler is not None:
        try:
            client = distributed.Client(scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise BackendError(f"The Dask scheduler {scheduler} cannot be reached: {error}") from None
        with client:
            yield client
        return
    # A task spreads over its worker's cores by itself, and spilling has nothing to spill.
    local: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": None,
        "silence_logs": 50,
    }
    local["scheduler_kwargs"] = {"dashboard": False}
    with dask.config.set({MALLOC_SETTING: None}):
        if workers is not None:
            cluster = distributed.LocalCluster(n_workers=workers, threads_per_worker=1, env=_cores(workers), **local)
        else:
            try:
                devices = None if gpus == "all" else gpus
                count = len(devices.split(",")) if devices else dask_cuda.utils.get_n_gpus()
                with dask.config.set({"distributed.nanny.environ": _cores(count)}):  # dask-cuda would overwrite `env`
                    cluster = dask_cuda.LocalCUDACluster(CUDA_VISIBLE_DEVICES=devices, threads_per_worker=3, **local)
            except Exception as error:  # NVML and the driver have errors of their own
                raise BackendError(f"No cluster could be started on the GPUs {gpus}: {error}") from None
    with cluster, distributed.Client(cluster) as client:
        yield client


def _cores(workers: int) -> dict[str, str]:
    """Each worker's share, as its environment."""
    return {THREADS_VARIABLE: str(max(1, thread_count() // workers))}
