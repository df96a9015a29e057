"""One run's surroundings: its backend, executor, progress display, checkpoints and clock.

A method gives a job its work as tasks. A task is a small frozen dataclass that is called with one sample's values,
in this process or on a worker. The job reads the sample, checks that it is unchanged, and keeps the checkpoints.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple, get_args

import pandas as pd
import xxhash

from gpucyto.engine.backend import Backend
from gpucyto.engine.select import cpu_backend, get_backend
from gpucyto.engine.threads import thread_count
from gpucyto.errors import check_choice
from gpucyto.io.files import changed_error
from gpucyto.io.objects import as_float32
from gpucyto.options import BackendName, DaskClient, Default, FigureFormat, LabelFiles, PathLike
from gpucyto.preprocess.recipe import Batch, Input, Recipe, Values
from gpucyto.runtime.copies import Copies
from gpucyto.runtime.executors import Executor, InProcess, OnDask
from gpucyto.runtime.folder import RunFolder, open_folder
from gpucyto.runtime.progress import show_progress

# The host's share of a sample takes longer than a GPU's, so each core gets a sample, as far as this many values allow.
VALUES_IN_FLIGHT = 1 << 29

log = logging.getLogger("gpucyto")


@dataclass(frozen=True)
class RunOptions:
    """Where a run computes and what it writes. None of this changes its answer."""

    backend: BackendName = Default.backend
    client: DaskClient | None = None
    progress: bool = Default.progress
    out: PathLike | None = None
    figures: FigureFormat = Default.figures
    label_files: LabelFiles = Default.label_files

    def __post_init__(self) -> None:
        check_choice("label_files", self.label_files, get_args(LabelFiles))
        check_choice("figures", self.figures, get_args(FigureFormat))


class Job:
    def __init__(self, options: RunOptions, batch: Batch | None, *, may_keep_none: bool = False) -> None:
        self.options = options
        self.recipe = batch.recipe if batch else None
        self.may_keep_none = may_keep_none  # whether the run goes on when the gate leaves a sample empty
        self.in_gate: dict[str, int] = {}  # events, of the samples that have been read
        self.folder: RunFolder | None = None
        self.seconds: dict[str, float] = {}  # by stage
        self.checksums: dict[str, int] = {}  # of the samples that this attempt has read, in a run with a folder
        self.backend: BackendName = options.backend  # of the tasks
        self.host_backend: str = options.backend  # of the work between them
        self.executor: Executor
        if options.client:
            self.executor = OnDask(options.client)
            if options.backend != "numpy":
                self.host_backend = cpu_backend().name  # the GPUs are the workers'
        else:
            self.executor = _in_process(get_backend(self.backend), batch)
        self.device = self._call(_describe_backend, self.backend)
        if options.client:
            log.info(f"Backend of the workers: {self.device}")

    @property
    def is_finished(self) -> bool:
        """Whether the folder holds this run's results already."""
        return bool(self.folder and self.folder.is_finished)

    @property
    def out(self) -> Path | None:
        """The folder to write results to, if there are any to write."""
        return self.folder.path if self.folder and not self.is_finished else None

    def copies(self) -> Copies | None:
        """Where the labels go, if there are results to write."""
        return Copies(self.out.absolute(), self.options.label_files) if self.out else None

    @contextmanager
    def stage(self, name: str, events: int = 0) -> Iterator[Callable[[int], None]]:
        """Time and show a stage. Yields a function to call with each number of events done."""
        started = time.perf_counter()
        with show_progress(name, events) if self.options.progress else nullcontext(lambda _: None) as advance:
            yield advance
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    def read(self, sample: Input) -> Values:
        """One sample's values in this process."""
        receipt, values = self._reading(_unchanged, for_copies=False)((sample, ()))
        self._note(sample, receipt)
        return values

    def events_in_gate(self, batch: Batch) -> pd.DataFrame:
        """A row per sample, once all have been read. Stops the run if the gate has kept nothing."""
        table = pd.DataFrame({"events": batch.sizes}, pd.Index(batch.names, name="sample"))
        if batch.recipe.gate:
            table["in_gate"] = [self.in_gate.get(name, 0) for name in batch.names]
            table["gate_percent"] = 100 * table["in_gate"] / table["events"]
            if not table["in_gate"].any():
                raise batch.recipe.keeps_nothing("any sample")
        return table

    def check(self, inputs: Sequence[Input]) -> None:
        """Read the samples that have not been read yet, so that a bad or changed one stops the run now."""
        if unread := [each for each in inputs if each.source.name not in self.checksums]:
            self.gather("Checking", _ignore, unread)

    def step[Item, Result](
        self, stage: str, task: Callable[[Item], Result], item: Item, checkpoint: type[Result]
    ) -> Result:
        """A stage of one call."""
        if self.folder and self.folder.holds(stage):
            log.info(f"{stage} was done earlier")
            return self.folder.load(stage, checkpoint)
        with self.stage(stage):
            result = self._call(task, item)
        if self.folder and self.out:
            self.folder.store(stage, result, {})
        return result

    def map[Result](
        self,
        stage: str,
        task: Callable[..., Result],
        inputs: Sequence[Input],
        *,
        extras: Sequence[Any] | None = None,
        checkpoint: type[Result] | None = None,
        copies: Sequence[Path] | None = None,
    ) -> Iterator[tuple[int, Result]]:
        """Yield each sample's index with `task(values)`, in any order.

        `extras` holds a second argument of the task for each sample. With `checkpoint`, the type of the results,
        they are kept for a later attempt. `copies` are the files that the task writes: if one is gone, it is redone.
        """
        folder = self.folder if checkpoint and self.out else None
        todo = {index: (sample, (extras[index],) if extras else ()) for index, sample in enumerate(inputs)}
        if folder and checkpoint:
            done = [at for at in todo if folder.holds(f"{stage}-{at}") and (not copies or copies[at].exists())]
            self.check([inputs[index] for index in done])
            if done:
                log.info(f"{stage}: {len(done)} of {len(inputs)} were done earlier")
            for index in done:
                del todo[index]
                yield index, folder.load(f"{stage}-{index}", checkpoint)

        with self.stage(stage, sum(inputs[index].source.size for index in todo)) as advance:
            for index, (receipt, result) in self.executor.map(self._reading(task, for_copies=bool(copies)), todo):
                source = inputs[index].source
                self._note(inputs[index], receipt)
                if folder:
                    folder.store(f"{stage}-{index}", result, {source.name: receipt.checksum})
                advance(source.size)
                yield index, result

    def gather[Result](
        self,
        stage: str,
        task: Callable[..., Result],
        inputs: Sequence[Input],
        *,
        extras: Sequence[Any] | None = None,
        checkpoint: type[Result] | None = None,
        copies: Sequence[Path] | None = None,
    ) -> list[Result]:
        """The results of `map`, in the samples' order."""
        results = dict(self.map(stage, task, inputs, extras=extras, checkpoint=checkpoint, copies=copies))
        return [results[index] for index in range(len(inputs))]

    def _call[Item, Result](self, task: Callable[[Item], Result], item: Item) -> Result:
        return dict(self.executor.map(task, {0: item}))[0]

    def _reading[Result](self, task: Callable[..., Result], *, for_copies: bool) -> "_ReadAndRun[Result]":
        assert self.recipe, "a job with no batch has no samples to read"
        exact = for_copies and bool(self.out) and self.options.label_files == "fcs"
        return _ReadAndRun(self.recipe, task, exact, with_checksum=bool(self.folder), may_keep_none=self.may_keep_none)

    def _note(self, sample: Input, receipt: "_Receipt") -> None:
        """Stop if a sample differs from what this attempt, or an earlier one, has read."""
        name = sample.source.name
        checksum = receipt.checksum
        self.in_gate[name] = receipt.in_gate
        if self.folder:
            if self.checksums.setdefault(name, checksum) != checksum:
                raise changed_error(sample.source)
            if self.folder.checksums.get(name, checksum) != checksum:
                raise self.folder.other_run(f": {sample.source} has changed since")


@contextmanager
def start_job(
    command: str,
    batch: Batch | None,
    options: RunOptions,
    settings: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    *,
    may_keep_none: bool = False,
) -> Iterator[Job]:
    """A job that owns the output folder, if there is one, and marks it finished unless the work raises.

    `settings` go into run.json. `given` stands for whatever else decides the result, such as a design table.
    """
    job = Job(options, batch, may_keep_none=may_keep_none)
    if options.out is None:
        yield job
        return
    record = {"gpucyto": own_version(), "command": command, "settings": dict(settings)}
    record |= batch.describe() if batch else {}
    with open_folder(
        Path(options.out), {**record, "given": given, "forms": [options.figures, options.label_files]}
    ) as folder:
        job.folder = folder
        yield job
        if folder.is_finished:
            log.info(f"{folder.path} already holds the results of this run.")
        else:
            checksums = dict(sorted(job.checksums.items()))
            folder.finish(record | {"backend": job.device, "seconds": job.seconds, "checksums": checksums})


def _in_process(backend: Backend, batch: Batch | None) -> InProcess:
    if not backend.takes_device_arrays or batch is None:
        return InProcess(start_thread=backend.thread_starter())
    largest = max(each.source.size * len(each.source.channels) for each in batch.inputs)
    return InProcess(max(min(thread_count(), VALUES_IN_FLIGHT // max(largest, 1)), 2), backend.thread_starter())


def own_version() -> str:
    try:
        return version("gpucyto")
    except PackageNotFoundError:
        return "not installed"


class _Receipt(NamedTuple):
    checksum: int
    in_gate: int


@dataclass(frozen=True)
class _ReadAndRun[Result]:
    """What runs where the sample is read: the recipe, and then the task."""

    recipe: Recipe
    task: Callable[..., Result]
    exact: bool
    with_checksum: bool
    may_keep_none: bool

    def __call__(self, item: tuple[Input, tuple[Any, ...]]) -> tuple[_Receipt, Result]:
        sample, extra = item
        values = self.recipe.apply(sample, exact=self.exact, may_keep_none=self.may_keep_none)
        checksum = _checksum(values) if self.with_checksum else 0
        return _Receipt(checksum, len(values)), self.task(values, *extra)


def _checksum(values: Values) -> int:
    """Of all that a result can take from a sample: its events, keywords, spillover and columns of text."""
    source = values.sample.source
    inverse = values.sample.compensation.inverse
    checksum = xxhash.xxh3_64(ascii((source.keywords, inverse is None or inverse.tolist())).encode())
    if source.fetch_columns:
        for _, column in source.fetch_columns().items():
            checksum.update(pd.util.hash_pandas_object(column, index=False).to_numpy().data)
    checksum.update(as_float32(values.stored).ravel().data)
    return checksum.intdigest() >> 11  # as many bits as any reader of JSON keeps


def _describe_backend(name: str) -> str:
    backend = get_backend(name)
    return f"{backend.name} ({backend.device})"


def _unchanged(values: Values) -> Values:
    return values


def _ignore(values: Values) -> None:
    """Reading a sample is all the checking that it needs."""
