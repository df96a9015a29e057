"""Showing progress: a bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_EVERY = 10.0  # seconds


@contextmanager
def show_progress(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of events done. A total of 0 is a stage of one step."""
    started = logged = time.perf_counter()
    done = 0

    def status() -> str:
        rate = done / max(time.perf_counter() - started, 1e-9)
        if not done:
            return ""
        left = f", {timedelta(seconds=round((total - done) / rate))} left" if done < total else ""
        return f"{done:,} of {total:,} events, {rate:,.0f} a second{left}"

    with _bar(stage, total) as draw:

        def advance(amount: int) -> None:
            nonlocal done, logged
            done += amount
            if draw:
                draw(done, status())
            elif time.perf_counter() - logged > LOG_EVERY and done < total:
                logged = time.perf_counter()
                print(f"{stage}: {status()}", file=sys.stderr, flush=True)

        yield advance
    summary = f"{stage}: done in {time.perf_counter() - started:.1f} s"
    print(f"{summary} ({status()})" if done else summary, file=sys.stderr, flush=True)


@contextmanager
def _bar(stage: str, total: int) -> Iterator[Callable[[int, str], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn

    columns = (SpinnerColumn(), stage, BarColumn(20), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total or None)
        yield lambda done, status: bar.update(task, completed=done, description=status)
