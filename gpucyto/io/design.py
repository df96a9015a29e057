"""Design tables, which say what each sample is, and tables of node groups."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError, warn
from gpucyto.io.paths import comparable
from gpucyto.io.sheets import read_sheet
from gpucyto.io.tables import MISSING

DESIGN_COLUMNS = {"file": ("file_name", "fcs", "fcs_file", "path"), "reference": ("ref", "reference_file")}


def read_design(design: Any, samples: Mapping[str, Path | None]) -> pd.DataFrame:
    """A row for each sample, with the name of its `reference` (or "") and the table's other columns.

    `design` is a path, a DataFrame with a column of files, or a mapping from files to their references.
    """
    table, owner = read_sheet(design, DESIGN_COLUMNS, "The design table")
    if "reference" not in table:
        table.insert(0, "reference", "")
    if table.empty:
        raise InputError(f"{owner} has a header but no rows.")
    rows: dict[str, Any] = {}
    unknown_files = []
    finder = SampleFinder(samples)
    for line, row in table.drop_duplicates().to_dict("index").items():
        if row["reference"].lower() in MISSING and not finder.find(row["reference"], owner):
            row["reference"] = ""  # as R writes an empty cell, unless a sample has that name
        if not row["file"] and not row["reference"]:
            continue
        name = finder.find(row["file"], f"{owner}, line {line}")
        if name is None:
            unknown_files.append(f'{owner}: line {line} names "{row["file"]}", which is not among the samples.')
            continue
        if name in rows:
            raise InputError(f"{owner}: line {line} lists {name} a second time.")
        reference = finder.find(row["reference"], f"{owner}, line {line}") if row["reference"] else ""
        if reference is None:
            raise InputError(f'{owner}: in line {line}, the reference "{row["reference"]}" is not among the samples.')
        rows[name] = row | {"reference": reference}
    mentioned = {*rows, *(row["reference"] for row in rows.values())}
    unlisted = [name for name in samples if name not in mentioned]
    if unlisted and unknown_files:  # one is probably a misspelling of the other
        raise InputError(f"{unknown_files[0]} The sample {unlisted[0]} has no line.")
    if unlisted:
        warn(f"{owner} does not list {', '.join(unlisted)}.")
    columns = [column for column in table if column != "file"]
    return pd.DataFrame(
        [rows.get(name, {}) for name in samples], pd.Index(list(samples), name="file"), columns, dtype=str
    ).fillna("")


class SampleFinder:
    """Finds a sample by its name, file name or path, in any letter case, with or without its suffix."""

    def __init__(self, samples: Mapping[str, Path | None]) -> None:
        self.samples = samples
        self.by_name = defaultdict(list)
        self.by_tail = defaultdict(list)
        for name, path in samples.items():
            self.by_name[_parts(name)].append(name)
            parts = _parts(str(path.absolute())) if path else ()
            for start in range(len(parts)):
                self.by_tail[parts[start:]].append(name)

    def find(self, typed: str, where: str) -> str | None:
        if typed in self.samples:
            return typed
        wanted = _parts(typed)
        found = self.by_name.get(wanted, [])
        for start in range(len(wanted)):  # the folders may be another machine's
            found = found or self.by_tail.get(wanted[start:], [])
        found = [name for name in found if not ((path := self.samples[name]) and _is_elsewhere(wanted, path))]
        if len(found) > 1:
            raise InputError(f'{where}: "{typed}" could be {" or ".join(found)}. Write one of those names.')
        return found[0] if found else None


def _parts(path: str) -> tuple[str, ...]:
    return comparable(re.split(r"[/\\]", path.strip()))


def _is_elsewhere(typed: tuple[str, ...], path: Path) -> bool:
    """Whether a typed path has a fellow of the file's folder, as plate2 is of plate1, and not its former place."""
    is_absolute = not typed[0] or typed[0].endswith(":")
    folders = typed[-2:-1] if is_absolute else typed[:-1]
    for name, folder in zip(reversed(folders), path.absolute().parents, strict=False):
        (own,) = comparable([folder.name])
        if own and name != own:
            is_numbered_alike = re.sub(r"\d+", "", name) == re.sub(r"\d+", "", own) or name[:-1] == own[:-1]
            with suppress(OSError):
                return is_numbered_alike or any(comparable([each.name]) == (name,) for each in folder.parent.iterdir())
            return is_numbered_alike
    return False
