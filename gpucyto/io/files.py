"""Opening files so that a failure names its file, and a half-written file never looks finished."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from gpucyto.errors import InputError, WriteError

PARTIAL = ".partial"


class Stamp(NamedTuple):
    """A file's size and time of writing, which change when it is saved again."""

    size: int
    written: int

    @classmethod
    def of(cls, path: Path) -> Self:
        with reading(path) as file:
            status = os.fstat(file.fileno())
        return cls(status.st_size, status.st_mtime_ns)


def changed_error(name: object) -> InputError:
    return InputError(f"{name} changed during the run. Wait until nothing is writing to it, and run again.")


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A hidden file that takes the name `path` once all of it is on disk."""
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(f"{path} cannot be written: {error.strerror or error}.") from None


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="replace"))
