"""Where the work on each sample runs: in this process, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, Protocol

from gpucyto.errors import BackendError

QUEUED_PER_THREAD = 2  # on a cluster: enough that no worker waits, and few enough that the queue stays small


class Executor(Protocol):
    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Mapping[int, Item]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each key with `task(item)`, in any order."""


class InProcess:
    """A few samples at a time, so that one's reading and writing overlap with another's kernels."""

    def __init__(self, in_flight: int = 2, start_thread: Callable[[], None] | None = None) -> None:
        self.in_flight = in_flight
        self.start_thread = start_thread

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Mapping[int, Item]
    ) -> Iterator[tuple[int, Result]]:
        if len(items) == 1:
            yield from ((key, task(item)) for key, item in items.items())
            return
        waiting = iter(items.items())
        pool = ThreadPoolExecutor(self.in_flight, "gpucyto-sample", self.start_thread)
        running: dict[Future[Result], int] = {}
        try:
            while True:
                for key, item in islice(waiting, self.in_flight - len(running)):
                    running[pool.submit(task, item)] = key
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
    """Samples go to the workers of a `distributed.Client`, FCS files as paths, and small results come back."""

    def __init__(self, client: Any) -> None:
        self.client = client

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Mapping[int, Item]
    ) -> Iterator[tuple[int, Result]]:
        from distributed import KilledWorker, as_completed

        # Submitted, not scattered: the scheduler keeps the one copy sent, and can replace a dead worker's.
        shared_task = self._submit(_unbox, _Box(task))
        waiting = iter(items.items())
        running: dict[Any, tuple[int, str | None]] = {}  # each task's key, and the worker that it was meant for
        finished = as_completed()
        try:
            while True:
                threads = self.client.nthreads()
                room = QUEUED_PER_THREAD * max(sum(threads.values()), 1) - len(running)
                for key, item in islice(waiting, max(room, 0)):
                    # Left to itself, Dask piles tasks on the worker that holds the shared one.
                    worker = _least_busy(threads, [worker for _, worker in running.values()])
                    future = self._submit(_call, shared_task, _Box(item), worker=worker)
                    running[future] = key, worker
                    finished.add(future)
                if not running:
                    return
                future = next(finished)
                yield running.pop(future)[0], future.result()
        except KilledWorker:
            raise BackendError("Several Dask workers died on one sample. They may need more memory.") from None
        finally:
            self.client.cancel([shared_task, *running])

    def _submit(self, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
        """Another worker takes the task if that one dies."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask warns of any large argument
            return self.client.submit(
                function, *arguments, pure=False, workers=worker, allow_other_workers=bool(worker)
            )


def _least_busy(threads: Mapping[str, int], assigned: list[str | None]) -> str | None:
    return min(threads, key=lambda worker: assigned.count(worker) / threads[worker], default=None)


class _Box:
    """Keeps Dask from taking a tuple or a dataclass apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unbox(box: _Box) -> Any:
    return box.content


def _call[Result](task: Callable[[Any], Result], item: _Box) -> Result:
    return task(item.content)
