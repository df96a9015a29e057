"""Keeping a batch's intermediate values on disk, so that memory does not grow with the number of samples."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from gpucyto.errors import WriteError

MEMORY_BYTES = 1 << 23  # a spool that stays smaller never reaches the disk


class Spool:
    """One temporary file with no name, so nothing is left behind however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 (closed with the spool)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def keep[Value](self, value: Value) -> Callable[[], Value]:
        """Store a value, and return a function that fetches it."""
        with self._lock:
            try:
                start = self._file.seek(0, 2)
                pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise WriteError(
                    f"The temporary folder {tempfile.gettempdir()} cannot be written: {error.strerror}. "
                    "Set TMPDIR to one with more room."
                ) from None
        return _Fetch(self, start)

    def fetch(self, start: int) -> Any:
        """A file is read through a view of its own, since forked processes share the position in it."""
        with self._lock:
            if self._file.name is None:  # it has not reached the disk
                self._file.seek(start)
                return pickle.load(self._file)
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as view:
            view.seek(start)
            return pickle.load(view)


@dataclass(frozen=True)
class _Fetch:
    spool: Spool
    start: int

    def __call__(self) -> Any:
        return self.spool.fetch(self.start)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the spool, so it is sent the value itself."""
        return in_memory, (self(),)


def in_memory[Value](value: Value) -> Callable[[], Value]:
    """A function that returns the value, and that can be sent to another process."""
    return partial(_itself, value)


def _itself[Value](value: Value) -> Value:
    return value
