"""One run's surroundings: its backend, executor, progress display, checkpoints and clock."""

import logging
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Any, TypeVar

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import cpu_backend, get_backend
from gpucyto.io.batch import Batch, Input
from gpucyto.io.markers import read_column
from gpucyto.qf.populations import encode_labels
from gpucyto.spade.downsample import distinct_cells
from gpucyto.workflows.executors import Executor, InProcess, OnDask
from gpucyto.workflows.folder import RunFolder
from gpucyto.workflows.progress import show_progress

Result = TypeVar("Result")

log = logging.getLogger("gpucyto")


@dataclass(frozen=True, eq=False)
class Checked:
    checksum: int
    distinct: Array


class Job:
    def __init__(
        self, backend: str, client: Any = None, progress: bool = False, folder: RunFolder | None = None
    ) -> None:
        self.backend, self.progress, self.folder = backend, progress, folder
        self.seconds: dict[str, float] = {}
        self.executor: Executor = OnDask(client) if client else InProcess()
        self.host_backend = cpu_backend().name if client and backend != "numpy" else backend  # GPUs are the workers'
        self.device = self.call(_describe_backend, backend, None)
        if client:
            log.info(f"Backend of the workers: {self.device}")
        elif get_backend(backend).takes_device_arrays:
            self.executor = InProcess(4)  # the host's share of a sample takes longer than the GPU's

    @contextmanager
    def stage(self, name: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        started = time.perf_counter()
        with show_progress(name, total) if self.progress else nullcontext(lambda _: None) as advance:
            yield advance
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def call(self, task: Callable[[Any, Any], Result], item: Any, shared: Any) -> Result:
        return dict(self.executor.map(task, {0: item}, shared))[0]

    def step(
        self, stage: str, task: Callable[[Any, Any], Result], item: Any, shared: Any, kind: type[Result]
    ) -> Result:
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

    def gather(
        self,
        stage: str,
        task: Callable[[Input, Any], Result],
        inputs: Sequence[Input],
        shared: Any,
        kind: type[Result] | None = None,
        redo: Callable[[Input], bool] = lambda _: False,
    ) -> list[Result]:
        """The results of `map`, in the samples' order."""
        results = dict(self.map(stage, task, inputs, shared, kind, redo))
        return [results[index] for index in range(len(inputs))]

    def check(self, batch: Batch, settings: Mapping[str, Any], columns: Sequence[str] = (), distinct: int = 1) -> Array:
        """Read every sample once, so that a bad one stops the run now, and claim the folder for these contents.

        `columns` of labels must exist. Returns `distinct` different points, if the batch has so many.
        """
        checked = self.gather("Checking", _check, batch.inputs, (distinct, columns, self.folder is not None))
        found = distinct_cells(np.concatenate([each.distinct for each in checked]), distinct)
        if len(found) == distinct:
            self.claim({"batch": batch.describe(), "checksums": [each.checksum for each in checked], **settings})
        return found

    def claim(self, identity: Mapping[str, Any]) -> None:
        if self.folder:
            self.folder.claim({"version": own_version(), **identity})

    def finish(self, command: str, batch: Batch | None, settings: Mapping[str, Any]) -> None:
        """Write run.json, which marks the folder as finished."""
        record = {"gpucyto": own_version(), "command": command, "backend": self.device, "settings": dict(settings)}
        if self.folder:
            self.folder.finish(record | {"seconds": self.seconds} | (batch.describe() if batch else {}))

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
        if len(todo) < len(items):
            log.info(f"{stage}: {len(items) - len(todo)} of {len(items)} were done earlier")
        with self.stage(stage, sum(sizes[index] for index in todo)) as advance:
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


def _check(sample: Input, wanted: tuple[int, Sequence[str], bool]) -> Checked:
    count, columns, with_checksum = wanted
    events = sample.source.read()
    sample.check_finite(events)
    distinct = distinct_cells(sample.points(events[:: max(1, len(events) // (2 * count))]), count)
    if len(distinct) < count:
        distinct = distinct_cells(sample.points(events), count)
    if not with_checksum:
        return Checked(0, distinct)
    inverse = sample.compensation.inverse
    labels = [encode_labels(read_column(sample.source, name), len(events), sample.source) for name in columns]
    described = (
        sample.source.keywords,
        inverse is None or inverse.tolist(),
        [(each.names.tolist(), zlib.crc32(each.codes.data)) for each in labels],
    )
    return Checked(zlib.crc32(events.data, zlib.crc32(ascii(described).encode())), distinct)
