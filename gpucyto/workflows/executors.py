"""Where the work on each sample runs: in this process, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

from gpucyto.engine.threads import THREADS_VARIABLE, thread_count
from gpucyto.errors import BackendError, InputError

Result = TypeVar("Result")


class Executor(Protocol):
    def map(self, task: Callable[..., Result], items: Mapping[int, Any], shared: Any) -> Iterator[tuple[int, Result]]:
        """Yield each key with `task(item, shared)`, in any order."""


class InProcess:
    """A few samples at a time, so that one's reading and writing overlap with another's kernels."""

    def __init__(self, in_flight: int = 2) -> None:
        self.in_flight = in_flight

    def map(self, task: Callable[..., Result], items: Mapping[int, Any], shared: Any) -> Iterator[tuple[int, Result]]:
        if len(items) == 1:
            yield from ((key, task(item, shared)) for key, item in items.items())
            return
        waiting, pool = iter(items.items()), ThreadPoolExecutor(self.in_flight, "gpucyto-sample")
        running: dict[Future[Result], int] = {}
        try:
            while True:
                for key, item in islice(waiting, self.in_flight - len(running)):
                    running[pool.submit(task, item, shared)] = key
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except Exception:
            wait(running)  # so that nothing is still writing once the error is reported
            raise
        finally:
            pool.shutdown(wait=False)


class OnDask:
    """Samples go to the workers of a `distributed.Client` as paths, and small results come back."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def map(self, task: Callable[..., Result], items: Mapping[int, Any], shared: Any) -> Iterator[tuple[int, Result]]:
        from distributed import KilledWorker, as_completed

        # Submitted, not scattered: the scheduler keeps the one copy sent, and can replace a dead worker's.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            common = self.client.submit(_unbox, _Box(shared), pure=False)
            futures = {
                self.client.submit(_call, task, _Box(item), common, pure=False): key for key, item in items.items()
            }
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except KilledWorker:
            raise BackendError("Several Dask workers died on one sample. They may need more memory.") from None
        finally:
            self.client.cancel([common, *futures])


class _Box:
    """Keeps Dask from taking a tuple or a dataclass apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unbox(box: _Box) -> Any:
    return box.content


def _call(task: Callable[..., Result], item: _Box, shared: Any) -> Result:
    return task(item.content, shared)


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
    if workers is not None:
        threads = {THREADS_VARIABLE: str(max(1, thread_count() // workers))}
        cluster = distributed.LocalCluster(n_workers=workers, threads_per_worker=1, env=threads, **local)
    else:
        try:
            devices = None if gpus == "all" else gpus
            cluster = dask_cuda.LocalCUDACluster(CUDA_VISIBLE_DEVICES=devices, threads_per_worker=3, **local)
        except Exception as error:  # NVML and the driver have errors of their own
            raise BackendError(f"No cluster could be started on the GPUs {gpus}: {error}") from None
    with cluster, distributed.Client(cluster) as client:
        yield client
