"""Which files a path, folder or glob stands for, and what each sample is called."""

import glob
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpucyto.errors import InputError
from gpucyto.options import PathLike

FCS_SUFFIXES = (".fcs", ".lmd")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".pq", ".h5ad")
NUMBERED_SUFFIX = re.compile(r"\.[A-H\d]\d\d")  # instruments also number their FCS files, by tube or well: .001, .B08


def expand(pattern: PathLike) -> list[Path]:
    """A folder stands for its FCS files or, if it has none, its tables."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        return _files_of(path)
    if path.exists() or not glob.has_magic(str(path)):
        return [path]
    if found := sorted(map(Path, glob.glob(str(path), recursive=True))):  # noqa: PTH207 (it may be absolute)
        return found
    raise InputError(f"No file matches {pattern}.")


def _files_of(folder: Path) -> list[Path]:
    if (folder / "run.json").exists():
        raise InputError(f"{folder} is the folder of a run. Its labelled files are in {folder / 'fcs'}.")
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    fcs = [file for file in files if file.suffix.lower() in FCS_SUFFIXES or NUMBERED_SUFFIX.fullmatch(file.suffix)]
    tables = [file for file in files if is_table(file)]
    if not fcs and not tables:
        raise InputError(f"The folder {folder} has no FCS files or event tables.")
    return fcs or tables


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(TABLE_SUFFIXES)


def without_suffix(name: str) -> str:
    """A file's name without the suffix of a known format."""
    lengths = [len(suffix) for suffix in FCS_SUFFIXES + TABLE_SUFFIXES if name.lower().endswith(suffix)]
    return name[: len(name) - max(lengths, default=0)]


def comparable(parts: Sequence[str]) -> tuple[str, ...]:
    """The parts of a path without its suffix, in one letter case, and in one Unicode form: macOS writes another."""
    bare = (*parts[:-1], without_suffix(parts[-1]))
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in bare)


def unique_names(names: Sequence[str], paths: Sequence[Path | None]) -> list[str]:
    """Files that share a name get as many of their folders in front of it as tell them apart."""
    unique = list(names)
    folders = [list(path.absolute().parent.parts[1:]) if path else [] for path in paths]
    for _ in range(max(map(len, folders))):
        uses = Counter(name.casefold() for name in unique)
        uses_by_folder = Counter((name.casefold(), *own) for name, own in zip(unique, folders, strict=True))
        for at, (name, own) in enumerate(zip(unique, folders, strict=True)):
            is_used_elsewhere = uses[name.casefold()] > uses_by_folder[name.casefold(), *own]
            if own and is_used_elsewhere:
                unique[at] = f"{own.pop()}_{name}"

    # What still clashes is in one folder, such as a.fcs and a.csv. Sorting makes the order of the files irrelevant.
    taken: set[str] = set()
    for at in sorted(range(len(names)), key=lambda at: str(paths[at] or names[at])):
        while unique[at].casefold() in taken:
            unique[at] += "_2"
        taken.add(unique[at].casefold())
    return unique
