"""From a table of cell types to the definitions that a panel can show."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from gpucyto.errors import InputError, check_choice, warn
from gpucyto.io.sheets import read_sheet
from gpucyto.io.tables import MISSING
from gpucyto.populations.cell_types import Condition, Definition
from gpucyto.populations.hierarchy import other
from gpucyto.preprocess.design_roles import meaning, some_of
from gpucyto.preprocess.names.lookup import place_of_marker
from gpucyto.preprocess.recipe import Recipe
from gpucyto.preprocess.scale.transforms import apply_transforms

Species = Literal["human", "mouse"]
COLUMNS = {
    "cell_type": ("cell_types", "type", "population", "populations", "name", "cell"),
    "parent": ("parent_type", "parent_population"),
    "markers": ("definition", "phenotype", "marker"),
}
MAX_ROWS = 500
MAX_CHARACTERS = 2000  # of a definition
SIGNS = {"++": "hi", "high": "hi", "bright": "hi", "low": "lo", "lo/-": "lo", "int": "dim", "mid": "dim"}
SIGNS |= {"pos": "+", "neg": "-", ">=": ">", "<=": "<"}
GRID_SIGNS = {"1": "+", "-1": "-", "+": "+", "-": "-", "0": "", "0.5": "dim", "-0.5": "lo"}
END = r"(?=[\s,;)]|$)"
# A hyphen inside a name, as in HLA-DR, is not a sign, unless the next marker plainly starts after it.
CONDITION = re.compile(
    r"[\s,;]*(?P<optional>\()?(?P<names>[^+<>?,;()]+?)\s*"
    r"(?:(?P<comparison>[<>]=?)\s*(?P<number>[-+]?\d*\.?\d+(?:e[-+]?\d+)?)"
    rf"|(?P<sign>\+/-|\+\+|\+|\?|-(?:{END}|(?=CD\d|CCR|CXCR|HLA|Ig|TCR))"
    rf"|(?i:lo/-|high|hi|bright|low|lo|dim|int|mid|pos|neg){END}))\)?[\s,;]*"
)

log = logging.getLogger("gpucyto")


def cell_types(species: Species) -> pd.DataFrame:
    """A built-in table of cell types, to read, or to edit and give to `fit_spade`.

    The human types follow Maecker, McCoy and Nussenblatt (2012) and Finak et al. (2016), and the mouse types Cossarizza
    et al. (2019). The tables are model-written.

    Parameters
    ----------
    species
        ``"human"`` or ``"mouse"``.

    Returns
    -------
    pandas.DataFrame
        The columns ``cell_type``, ``parent`` and ``markers``. A type with several rows needs to meet one of them.

    Examples
    --------
    >>> gc.cell_types("human").set_index("cell_type").loc["CD8 T cells", "markers"]
    'CD8+ (CD4-)'
    """
    name = check_choice("species", str(species).lower(), get_args(Species))
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"), keep_default_na=False)


class _Written(NamedTuple):
    names: list[str]  # the first that the panel has is used
    sign: str
    number: float = np.nan
    is_optional: bool = False


def read_definitions(given: Any, recipe: Recipe) -> list[Definition]:
    """Of the types that the recipe's markers can show, each marker as its place among those."""
    is_built_in = isinstance(given, str) and given.lower() in get_args(Species)
    table, owner = _read_table(cell_types(given) if is_built_in else given)
    owner = f"The table of {given.lower()} cell types" if is_built_in else owner
    parents = _parents(table, owner)
    definitions = []
    lacking: dict[str, str] = {}
    for line, row in table.iterrows():
        written = _parsed(row["markers"], f"{owner}, line {line}") if "markers" in row else _of_grid(row, owner)
        conditions = [_condition(each, recipe) for each in written]
        absent = [each for each, found in zip(written, conditions, strict=True) if not found and each.sign != "?"]
        needed = [each.names[0] for each in absent if not each.is_optional]
        used = tuple(each for each in conditions if each and each.sign != "?")
        if needed or not used:
            lacking.setdefault(row["cell_type"], "/".join(needed or [each.names[0] for each in absent]))
        elif not any(each and each.sign == "?" for each in conditions):
            definitions.append(Definition(row["cell_type"], parents[row["cell_type"]], used))
    definitions = _with_parents(definitions)
    if "markers" not in table:  # a grid has no order, so a type goes before one that it adds conditions to
        definitions.sort(key=lambda each: -len(each.conditions))
    if not definitions:
        raise InputError(f"{owner} has no type that these markers can show: {some_of(list(recipe.markers))}.")
    shown = {each.cell_type for each in definitions}
    if skipped := [f"{name} ({marker})" for name, marker in lacking.items() if name not in shown]:
        (log.info if is_built_in else warn)(f"Cell types skipped, for lack of a marker: {', '.join(skipped)}.")
    return definitions


def _read_table(given: Any) -> tuple[pd.DataFrame, str]:
    """A grid's types are in its first column, or in its index, whatever that is called."""
    if isinstance(given, pd.DataFrame) and given.index.dtype.kind not in "iu":
        names = given.index.get_level_values(0)
        given = given.reset_index(drop=True).assign(cell_type=names)
    table, owner = read_sheet(given, COLUMNS, "The table of cell types", first_is_key=True)
    table = table[table["cell_type"] != ""]
    if not 0 < len(table) <= MAX_ROWS:
        raise InputError(f"{owner} has {len(table):,} rows. It needs 1 to {MAX_ROWS}.")
    return table.assign(parent=table.get("parent", "")), owner


def _parents(table: pd.DataFrame, owner: str) -> dict[str, str]:
    names = {meaning(name): name for name in table["cell_type"]}
    parents: dict[str, str] = {}
    for line, name, typed in table[["cell_type", "parent"]].itertuples():
        parent = names.get(meaning(typed), "")
        if not parent and typed.lower() not in (*MISSING, "root", "all"):
            raise InputError(f'{owner}: in line {line}, the parent "{typed}" has no row of its own.')
        if parents.setdefault(name, parent) != parent:
            raise InputError(f'{owner}: line {line} gives "{name}" a second parent. Each type needs its own name.')
    for name in parents:
        above = [name]
        while parent := parents[above[-1]]:
            if parent in above:
                raise InputError(f'{owner} has "{parent}" among its own parents.')
            above.append(parent)
        if name in map(other, parents.values()):
            raise InputError(f'{owner} cannot define "{name}", which is the name of the cells that fit no other type.')
    return parents


def _with_parents(definitions: list[Definition]) -> list[Definition]:
    """Without those below a type that is skipped."""
    names = {"", *(each.cell_type for each in definitions)}
    kept = [each for each in definitions if each.parent in names]
    return kept if len(kept) == len(definitions) else _with_parents(kept)


def _parsed(text: str, where: str) -> list[_Written]:
    rest = re.sub("[\N{MINUS SIGN}\N{EN DASH}\N{SUPERSCRIPT MINUS}]", "-", text).replace(
        "\N{SUPERSCRIPT PLUS SIGN}", "+"
    )
    written: list[_Written] = []
    while rest or not written:
        found = CONDITION.match(rest) if len(text) <= MAX_CHARACTERS else None
        if not found or re.search(r"\sCD\d", found["names"]):
            raise InputError(
                f'{where}: "{rest[:60]}" needs a sign after each marker, as in CD3+ CD4- CD25hi CD127lo CD69>2000.'
            )
        sign = (found["comparison"] or found["sign"]).lower()
        number = float(found["number"] or "nan")
        if sign != "+/-":
            written.append(_Written(found["names"].split("|"), SIGNS.get(sign, sign), number, bool(found["optional"])))
        rest = rest[found.end() :]
    return written


def _of_grid(row: pd.Series, owner: str) -> list[_Written]:
    """A grid is often for a larger panel, so a marker that should be negative may be absent."""

    def conditions() -> Iterator[_Written]:
        for marker, cell in row.drop(["cell_type", "parent"]).items():
            sign = "" if cell.lower() in MISSING else GRID_SIGNS.get(meaning(cell).replace(",", "."))
            if sign is None:
                raise InputError(
                    f'{owner}: line {row.name} has "{cell}" for {marker}. The table needs a column "markers", '
                    "or else a column for each marker that holds 1, -1 or nothing."
                )
            if sign:
                yield _Written([str(marker)], sign, is_optional=sign == "-")

    return list(conditions())


def _condition(written: _Written, recipe: Recipe) -> Condition | None:
    """A number is linear, as in a gate."""
    places = (place_of_marker(name, recipe.markers) for name in written.names)
    place = next((place for place in places if place is not None), None)
    if place is None:
        return None
    value = apply_transforms(np.full((1, 1), written.number, np.float32), [recipe.transforms[recipe.markers[place]]])
    return Condition(place, written.sign, value.item())
