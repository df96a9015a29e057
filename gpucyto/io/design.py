"""Design tables, which give each sample's reference, and tables of node groups."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError, warn
from gpucyto.io.paths import without_suffix
from gpucyto.io.sheets import read_sheet
from gpucyto.io.tables import MISSING

DESIGN_COLUMNS = {"file": ("file_name", "fcs", "fcs_file", "path"), "reference": ("ref", "reference_file")}
GROUP_COLUMNS = {"node": ("cluster",), "group": ("name", "bubble")}


def read_design(design: Any, samples: Mapping[str, Path | None]) -> pd.DataFrame:
    """A row for each sample, with the name of its `reference` (or "") and the table's other columns.

    `design` is a path, a DataFrame with the columns file and reference, or a mapping from one to the other.
    """
    table, owner = read_sheet(design, DESIGN_COLUMNS, "The design table")
    if "reference" not in table:
        raise InputError(f'{owner} has no column named "reference". Add it, empty for files that have none.')
    if table.empty:
        raise InputError(f"{owner} has a header but no rows.")
    rows: dict[str, Any] = {}
    unknown_files = []
    for line, row in table.drop_duplicates().iterrows():
        if row["reference"].lower() in MISSING and not find_sample(row["reference"], samples, owner):
            row["reference"] = ""  # as R writes an empty cell, unless a sample has that name
        if not row["file"] and not row["reference"]:
            continue
        name = find_sample(row["file"], samples, f"{owner}, line {line}")
        if name is None:
            unknown_files.append(f'{owner}: line {line} names "{row["file"]}", which is not among the samples.')
            continue
        if name in rows:
            raise InputError(f"{owner}: line {line} lists {name} a second time.")
        reference = find_sample(row["reference"], samples, f"{owner}, line {line}") if row["reference"] else ""
        if reference is None:
            raise InputError(f'{owner}: in line {line}, the reference "{row["reference"]}" is not among the samples.')
        rows[name] = {**row.drop("file"), "reference": reference}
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


def find_sample(typed: str, samples: Mapping[str, Path | None], where: str) -> str | None:
    """The sample with this name, file name or path, in any letter case, with or without its suffix."""
    if typed in samples:
        return typed
    wanted = _parts(typed)
    found = [name for name in samples if _parts(name) == wanted]
    for depth in range(len(wanted), 0, -1):  # the folders may be another machine's
        tails = {name: _parts(str(path.absolute()))[-depth:] for name, path in samples.items() if path}
        found = found or [name for name, tail in tails.items() if tail == wanted[-depth:]]
    if len(found) > 1:
        raise InputError(f'{where}: "{typed}" could be {" or ".join(found)}. Write one of those names.')
    return found[0] if found else None


def read_groups(groups: Any, k: int) -> pd.Series:
    """Each grouped node's group. `groups` is a path, a DataFrame of node and group, or a mapping between them."""
    table, owner = read_sheet(groups, GROUP_COLUMNS, "The table of groups")
    if "group" not in table:
        raise InputError(f'{owner} has no column named "group".')
    found: dict[int, str] = {}
    for line, row in table[table["group"] != ""].iterrows():
        number = re.fullmatch(r"(\d{1,9})([.,]0*)?", row["node"])
        if not number or not 1 <= int(number[1]) <= k:
            raise InputError(f'{owner}: in line {line}, "{row["node"]}" is not a node from 1 to {k}.')
        if found.setdefault(int(number[1]), row["group"]) != row["group"]:
            raise InputError(f"{owner}: line {line} puts node {number[1]} in a second group.")
    if not found:
        raise InputError(f"{owner} puts no node in a group.")
    return pd.Series(found, name="group").sort_index().rename_axis("node")


def _parts(path: str) -> list[str]:
    return re.split(r"[/\\]", without_suffix(path.strip().casefold()))
