"""An output folder: written by one run at a time, resumable, and never mixed with other results.

A run first claims the folder under a fingerprint of its settings and recipe. The contents of its samples are not part
of that, since they are known only once each has been read. Instead, every checkpoint and the final `run.json` record
the checksums of the samples that they came from, and a later attempt must find the same ones.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gpucyto.errors import InputError, WriteError
from gpucyto.io.files import PARTIAL, reading, write_text, writing

RECORD = "run.json"  # written last, so a folder without it is unfinished
WORK = ".unfinished"  # holds the claim and the checkpoints
LOCK = ".lock"
IGNORED = {LOCK, ".DS_Store", "Thumbs.db", "lost+found"}
RUN_FORMAT = 3


class RunFolder:
    """A folder that this process has locked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / WORK
        self.fingerprint = ""
        self.is_finished = False  # it holds the whole result of this run, if the samples are unchanged
        self.is_fresh = False  # this attempt made the claim
        self.checksums: dict[str, int] = {}  # by sample, as earlier attempts found them

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Start or resume the run that `identity` describes, or find that it has finished."""
        self.fingerprint = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()
        if (self.path / RECORD).exists():
            self._claim_finished()
        else:
            self._claim_unfinished()

    def _claim_finished(self) -> None:
        record = read_record(self.path)
        self.is_finished = True
        if record.get("fingerprint") != self.fingerprint:
            raise self.other_run()
        if missing := [name for name in record["files"] if not (self.path / name).exists()]:
            raise self.taken(f"an earlier result of this run, from which {missing[0]} has been removed")
        self.checksums = record.get("checksums", {})
        shutil.rmtree(self.work, ignore_errors=True)

    def _claim_unfinished(self) -> None:
        own_claim = self.work / f"{self.fingerprint}.claim"
        checkpoints = list(self.work.glob("*.npz"))
        if not own_claim.exists():
            if checkpoints or self._outputs():
                raise self.other_run()
            self.is_fresh = True
        for leftover in [*self.work.glob("*.claim"), *self.path.rglob(f".*{PARTIAL}")]:
            if leftover != own_claim:
                leftover.unlink()
        write_text(own_claim, "")
        for checkpoint in checkpoints:
            with np.load(checkpoint) as stored:
                self.checksums |= json.loads(stored["checksums"].item())

    def holds(self, name: str) -> bool:
        return (self.work / f"{name}.npz").exists()

    def load[Stored](self, name: str, kind: type[Stored]) -> Stored:
        with np.load(self.work / f"{name}.npz") as stored:
            return kind(**{key: stored[key][()] for key in stored if key != "checksums"})

    def store(self, name: str, result: object, checksums: Mapping[str, int]) -> None:
        """A checkpoint. `result` is a dataclass of arrays and numbers, made from the samples with these checksums."""
        with writing(self.work / f"{name}.npz") as file:
            np.savez(file, checksums=np.array(json.dumps(checksums)), **vars(result))

    def finish(self, record: Mapping[str, Any]) -> None:
        whole = {"format": RUN_FORMAT, **record, "fingerprint": self.fingerprint, "files": self._outputs()}
        write_text(self.path / RECORD, json.dumps(whole, indent=1, ensure_ascii=False) + "\n")
        shutil.rmtree(self.work)

    def withdraw(self) -> None:
        """After bad input, undo a claim that has led to no output, so that the corrected run can have the folder."""
        if self.is_fresh and not self._outputs():
            shutil.rmtree(self.work, ignore_errors=True)

    def other_run(self, detail: str = "") -> InputError:
        run = "the result of a run" if self.is_finished else "an unfinished run"
        return self.taken(f"{run} with other inputs or settings{detail}")

    def taken(self, what: str) -> InputError:
        return InputError(f"{self.path} already holds {what}. Choose a new or empty folder.")

    def _outputs(self) -> list[str]:
        files = (file.relative_to(self.path) for file in self.path.rglob("*") if file.is_file())
        whole = (file for file in files if file.name not in IGNORED and file.suffix != PARTIAL)
        return sorted(file.as_posix() for file in whole if file.parts[0] != WORK)


@contextmanager
def open_folder(path: Path, identity: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Lock and claim a folder that is new, empty or this run's."""
    folder = RunFolder(path)
    is_new = not path.exists()
    lock = _lock(folder)
    try:
        folder.claim(identity)
        yield folder
    except InputError as error:
        if not isinstance(error, WriteError):
            folder.withdraw()
        raise
    finally:
        with suppress(OSError):
            (path / LOCK).unlink()
            if is_new:
                path.rmdir()  # only if the run failed before it wrote anything
        lock.release()


def _lock(folder: RunFolder) -> Any:
    """The system releases the lock when the process dies, however that happens."""
    path = folder.path
    try:
        path.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in path.iterdir()} - IGNORED
        if names and not names & {RECORD, WORK}:
            raise folder.taken(f"other files, such as {min(names)}")
        lock = FileLock(path / LOCK, blocking=False, fallback_to_soft=False)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be used as the output folder: {error.strerror}.") from None
    return lock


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
