"""One run's surroundings: its backend, executor, progress display, checkpoints and clock."""

import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import get_backend
from gpucyto.io.batch import Batch, Input
from gpucyto.spade.downsample import distinct_cells
from gpucyto.workflows.executors import Executor, InProcess, OnDask
from gpucyto.workflows.folder import RunFolder
from gpucyto.workflows.progress import show_progress

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Checked:
    checksum: int
    distinct: Array


class Job:
    def __init__(self, backend: str, client: Any = None, progress: bool = False, folder: RunFolder | None = None) -> None:
        self.backend, self.progress, self.folder = backend, progress, folder
        self.seconds: dict[str, float] = {}
        self.executor: Executor = OnDask(client) if client else InProcess()
        self.device = self.call(_describe_backend, backend, None)
        if not client and get_backend(backend).name == "cuda":
            self.executor = InProcess(4)  # the host's share of a sample takes longer than the GPU's

    @contextmanager
    def stage(self, name: str, total: int = 0, unit: str = "events") -> Iterator[Callable[[int], None]]:
        started = time.perf_counter()
        with show_progress(name, total, unit) if self.progress else nullcontext(lambda _: None) as advance:
            yield advance
        self.seconds[name] = round(time.perf_counter() - started, 3)

    def call(self, task: Callable[[Any, Any], Result], item: Any, shared: Any) -> Result:
        return dict(self.executor.map(task, {0: item}, shared))[0]

    def step(self, stage: str, task: Callable[[Any, Any], Result], item: Any, shared: Any, kind: type[Result]) -> Result:
        """A stage of one call, with a checkpoint."""
        return dict(self._map(stage, task, [item], [0], shared, kind))[0]

    def map(
        self,
        stage: str,
        task: Callable[[Input, Any], Result],
        inputs: Sequence[Input],
        shared: Any,
        kind: type[Result] | None = None,
        redo: Callable[[Input], bool] = lambda _: False,
    ) -> Iterator[tuple[int, Result]]:
        """Yield each sample's index and result, in any order. Results of a `kind` get checkpoints."""
        return self._map(stage, task, inputs, [each.source.size for each in inputs], shared, kind, redo)

    def gather(self, stage: str, task: Callable[[Input, Any], Result], inputs: Sequence[Input], shared: Any, *more: Any) -> list[Result]:
        """The results of `map`, in the samples' order."""
        results = dict(self.map(stage, task, inputs, shared, *more))
        return [results[index] for index in range(len(inputs))]

    def check(self, batch: Batch, settings: Mapping[str, Any], distinct: int = 1) -> Array:
        """Read every sample once, so that a bad one stops the run now, and claim the folder for these contents.

        Returns `distinct` different points, if the batch has so many.
        """
        checked = self.gather("Checking", _check, batch.inputs, (distinct, self.folder is not None))
        found = distinct_cells(np.concatenate([each.distinct for each in checked]), distinct)
        if self.folder and len(found) == distinct:
            checksums = [each.checksum for each in checked]
            self.folder.claim({"version": own_version(), "batch": batch.describe(), "checksums": checksums, **settings})
        return found

    def record(self, command: str, batch: Batch, settings: Mapping[str, Any]) -> dict[str, Any]:
        described = batch.describe()
        for each in batch.inputs:
            described["samples"][each.source.name]["file"] = str(each.source)
        head = {"gpucyto": own_version(), "command": command, "backend": self.device, "settings": dict(settings)}
        return head | {"seconds": self.seconds} | described

    def _map(
        self,
        stage: str,
        task: Callable[[Any, Any], Result],
        items: Sequence[Any],
        sizes: Sequence[int],
        shared: Any,
        kind: type[Result] | None,
        redo: Callable[[Any], bool] = lambda _: False,
    ) -> Iterator[tuple[int, Result]]:
        folder, todo = self.folder if kind else None, {}
        for index, item in enumerate(items):
            if folder and kind and folder.holds(f"{stage}-{index}") and not redo(item):
                yield index, folder.load(f"{stage}-{index}", kind)
            else:
                todo[index] = item
        resumed = f" ({len(items) - len(todo)} of {len(items)} done earlier)" if len(todo) < len(items) else ""
        with self.stage(stage + resumed, sum(sizes[index] for index in todo)) as advance:
            for index, result in self.executor.map(task, todo, shared):
                if folder:
                    folder.store(f"{stage}-{index}", result)
                advance(sizes[index])
                yield index, result


def own_version() -> str:
    try:
        return version("gpucyto")
    except PackageNotFoundError:
        return "not installed"


def _describe_backend(name: str, _: None) -> str:
    backend = get_backend(name)
    return f"{backend.name} ({backend.device})"


def _check(sample: Input, wanted: tuple[int, bool]) -> Checked:
    count, with_checksum = wanted
    events = sample.source.read()
    sample.check_finite(events)
    distinct = distinct_cells(sample.points(events[:: max(1, len(events) // (2 * count))]), count)
    if len(distinct) < count:
        distinct = distinct_cells(sample.points(events), count)
    if not with_checksum:
        return Checked(0, distinct)
    inverse = sample.compensation.inverse
    described = repr((sample.source.keywords, None if inverse is None else inverse.tolist()))
    return Checked(zlib.crc32(events, zlib.crc32(described.encode(errors="replace"))), distinct)
