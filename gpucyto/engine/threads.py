"""Threads for loops that release the GIL. Unlike OpenMP's, they survive a fork and let Ctrl-C through."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from gpucyto.errors import check_integer

THREADS_VARIABLE = "GPUCYTO_THREADS"
THREAD_NAME = "gpucyto-loop"


def thread_count() -> int:
    """GPUCYTO_THREADS, or else the number of cores that this process may use."""
    if asked := os.environ.get(THREADS_VARIABLE):
        return check_integer(THREADS_VARIABLE, int(asked) if asked.isdecimal() else asked, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], start_thread: Callable[[], None] | None = None
) -> list[Result]:
    """`function` of each item, in order. A call from one of these threads runs in that thread.

    A function that calls a backend needs that backend's `thread_starter()`.
    """
    items, threads = list(items), thread_count()
    if len(items) < 2 or threads == 1 or threading.current_thread().name.startswith(THREAD_NAME):
        return [function(item) for item in items]

    def on_thread(item: Item) -> Result:
        if start_thread:
            start_thread()
        return function(item)

    return list(_pool(threads, os.getpid()).map(on_thread, items))


def meanwhile[Result](
    work: Callable[[], Result], start_thread: Callable[[], None] | None = None
) -> Callable[[], Result]:
    """Start work on a thread of its own, if there are cores for it. Returns a function that waits for its result."""
    if thread_count() == 1:
        return work
    pool = ThreadPoolExecutor(1, "gpucyto-meanwhile", start_thread)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix=f"{THREAD_NAME}-{process}")
