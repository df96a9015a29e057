"""An output folder: written by one run at a time, resumable, and never mixed with other results."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from gpucyto.errors import InputError
from gpucyto.io.files import PARTIAL, reading, write_text, writing

Stored = TypeVar("Stored")

RECORD, WORK, LOCK = "run.json", ".unfinished", ".lock"
RUN_FORMAT = 1
IGNORED = {LOCK, ".DS_Store", "Thumbs.db", "lost+found"}


class AlreadyFinished(Exception):
    """The folder holds the whole result of this very run."""


class RunFolder:
    """`run.json` is written last, so a folder without it is unfinished. Checkpoints live in `.unfinished`."""

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path, self.work, self.options, self.fingerprint = path, path / WORK, options, ""

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Start or resume the run that `identity` describes: its inputs' contents and all of its settings."""
        self.fingerprint = hashlib.sha256(json.dumps([identity, self.options], default=str).encode()).hexdigest()
        if (self.path / RECORD).exists():
            record = read_record(self.path)
            if record.get("fingerprint") != self.fingerprint:
                raise self._taken("the result of a run with other inputs or settings")
            if missing := [name for name in record["files"] if not (self.path / name).exists()]:
                raise self._taken(f"an earlier result of this run, from which {missing[0]} has been removed")
            shutil.rmtree(self.work, ignore_errors=True)
            raise AlreadyFinished
        claims = list(self.work.glob("*.claim"))
        if claims and claims[0].stem != self.fingerprint:
            if any(file.is_file() and file != claims[0] and file.name not in IGNORED for file in self.path.rglob("*")):
                raise self._taken("an unfinished run with other inputs or settings")
            claims[0].unlink()  # that run stopped before it had any result
        write_text(self.work / f"{self.fingerprint}.claim", "")
        for leftover in self.path.rglob(f".*{PARTIAL}"):
            leftover.unlink()

    def load(self, name: str, kind: type[Stored]) -> Stored:
        with np.load(self.work / f"{name}.npz") as stored:
            return kind(**{key: stored[key][()] for key in stored})

    def holds(self, name: str) -> bool:
        return (self.work / f"{name}.npz").exists()

    def store(self, name: str, result: object) -> None:
        """`result` is a dataclass of arrays and numbers."""
        with writing(self.work / f"{name}.npz") as file:
            np.savez(file, **vars(result))

    def finish(self, record: Mapping[str, Any]) -> None:
        files = (file.relative_to(self.path) for file in self.path.rglob("*") if file.is_file())
        names = sorted(file.as_posix() for file in files if file.parts[0] != WORK and file.name not in IGNORED)
        whole = {"format": RUN_FORMAT, **record, "fingerprint": self.fingerprint, "files": names}
        write_text(self.path / RECORD, json.dumps(whole, indent=1, ensure_ascii=False) + "\n")
        shutil.rmtree(self.work)

    def _taken(self, what: str) -> InputError:
        return InputError(f"{self.path} already holds {what}. Choose another folder, or remove that one.")


@contextmanager
def open_folder(path: Path, options: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Lock a folder that is new, empty or a run's. `options` shape the output, so they join the run's identity."""
    folder, is_new = RunFolder(path, options), not path.exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in path.iterdir()} - IGNORED
        if names and not names & {RECORD, WORK}:
            raise folder._taken(f"other files, such as {min(names)}")
        lock = FileLock(path / LOCK, blocking=False, fallback_to_soft=False)
        lock.acquire()  # the system releases it when the process dies, however that happens
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be used as the output folder: {error.strerror}.") from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            (path / LOCK).unlink()
            if is_new:
                path.rmdir()  # only if the run failed before it wrote anything
        lock.release()


def read_record(folder: Path) -> dict[str, Any]:
    if not (folder / RECORD).exists():
        state = "is unfinished. Give its command again" if (folder / WORK).exists() else f"has no {RECORD}"
        raise InputError(f"{folder} is not a finished run: it {state}.")
    with reading(folder / RECORD) as file:
        try:
            record = json.load(file)
            version = int(record["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / RECORD} is not the record of a gpucyto run.") from None
    if version > RUN_FORMAT:
        raise InputError(f"{folder} was written by a later gpucyto (format {version}). Upgrade to open it.")
    return record
