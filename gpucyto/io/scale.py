"""Choosing transforms: from what the user asks for, and from what each sample appears to hold."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpucyto.errors import InputError, check_choice, check_positive
from gpucyto.io.fcs_channels import stated_tops
from gpucyto.io.markers import default_markers, find_column
from gpucyto.io.names import Column, has_metal
from gpucyto.io.sources import Source
from gpucyto.io.transforms import Transform

MASS_COFACTOR = 5.0
USUAL_TOP, USUAL_COFACTOR = 2.0**18, 150.0  # other ranges of fluorescence get a cofactor in proportion
WIDEST_TOP = 2.0**22  # a wider range adds decades at the top, not noise at the bottom
MASS_TOP = 2.0**14
TRANSFORMED_BELOW = 16  # the arcsinh of 2^22 over a cofactor of 1


@dataclass(frozen=True)
class Scale:
    kind: Literal["mass cytometry", "fluorescence", "already transformed", "unclear"]
    top: float = USUAL_TOP

    @property
    def cofactor(self) -> float:
        if self.kind == "mass cytometry":
            return MASS_COFACTOR
        return USUAL_COFACTOR * min(self.top, WIDEST_TOP) / USUAL_TOP


@dataclass(frozen=True)
class Request:
    kind: str
    cofactors: dict[str, float]  # by marker, and "*" for the others

    @property
    def is_automatic(self) -> bool:
        return self.kind == "auto" and not self.cofactors


def parse_request(transform: str, cofactor: Any, samples_columns: Sequence[Sequence[Column]]) -> Request:
    kind = check_choice("transform", transform, ("auto", "arcsinh", "logicle", "none"))
    if cofactor is None:
        return Request(kind, {})
    if kind in ("logicle", "none"):
        raise InputError(f"A cofactor belongs to the arcsinh transform, not to {kind}.")
    columns = list({column.name: column for columns in samples_columns for column in columns}.values())
    cofactors = {}
    for typed, value in (cofactor if isinstance(cofactor, Mapping) else {"*": cofactor}).items():
        name = "*" if typed == "*" else columns[find_column(typed, columns, "the batch")].name
        cofactors[name] = check_positive("cofactor", value)
    return Request(kind, cofactors)


def choose_transforms(
    asked: Request,
    samples: Sequence[tuple[Source, Scale]],
    names: Sequence[str],
    markers: Sequence[str],
    saved: Mapping[str, Transform],
) -> dict[str, Transform]:
    """A transform for each of `names`, shared by all samples that hold raw values."""
    raw = {scale.kind: source for source, scale in samples if scale.kind != "already transformed"}
    for source, scale in samples:
        if raw and source.kind == "fcs" and scale.kind == "already transformed":
            raw["unclear"] = source  # among raw files, it may only be dim
    if saved and asked.is_automatic:
        if raw.keys() - {"unclear"} and all(transform.kind == "none" for transform in saved.values()):
            raise InputError(
                f"{next(iter(raw.values()))} holds raw values, but the tree was built on values taken as they were. "
                "Give the cofactor that those had, or set transform to none."
            )
        return {name: saved.get(name, statistics.mode(saved.values())) for name in names}
    if asked.kind == "none" or (asked.is_automatic and not raw):
        return dict.fromkeys(names, Transform("none"))

    if asked.kind != "logicle" and "*" not in asked.cofactors and not asked.cofactors.keys() >= set(markers):
        if "unclear" in raw:
            raise InputError(
                f"It is unclear whether {raw['unclear']} is already transformed. If it is, set transform to none "
                "(--transform none). If it is raw, give a cofactor (--cofactor 5 for mass cytometry, 150 for flow)."
            )
        if len(raw) > 1:
            kinds = " but ".join(f"{source} is {kind}" for kind, source in raw.items())
            raise InputError(f"The samples need one scale: {kinds}. Give a cofactor to run them together.")
    scales = sorted((scale for _, scale in samples if scale.kind in raw), key=lambda each: (each.top, each.kind))
    middle = scales[len(scales) // 2] if scales else Scale("mass cytometry")
    if asked.kind == "logicle":
        return dict.fromkeys(names, Transform("logicle", middle.top))
    usual = asked.cofactors.get("*", middle.cofactor)
    return {name: Transform("arcsinh", asked.cofactors.get(name, usual)) for name in names}


def judge_scale(source: Source, columns: Sequence[Column]) -> Scale:
    if source.kind in ("frame", "array"):
        return Scale("already transformed")
    markers = default_markers(columns)
    signal = [at for at, column in enumerate(columns) if column.name in markers] or list(range(len(columns)))
    probe = np.nan_to_num(source.probe, nan=0, posinf=0, neginf=0)
    values, largest = probe[:, signal], float(np.abs(probe[:, signal]).max())
    small = largest < TRANSFORMED_BELOW and bool((values != values.round()).any())
    cytof = any(name in source.keywords.get("$CYT", "").lower() for name in ("cytof", "dvs", "helios"))
    metals = [at for at, column in enumerate(columns) if has_metal(f"{column.channel} {column.marker}")]

    if source.kind == "table" and small:
        return Scale("already transformed")
    if cytof or 2 * len(set(metals) & set(signal)) > len(signal):
        if small:  # an unstained control is as dim, but its DNA channels are not
            return Scale(
                "already transformed" if np.abs(probe[:, metals or signal]).max() < TRANSFORMED_BELOW else "unclear"
            )
        return Scale("mass cytometry", MASS_TOP)
    if source.kind == "table":
        return _judge_table(values, largest)
    tops = stated_tops(source.keywords, len(columns))
    top = float(np.median([tops[at] for at in signal]))
    # On a scale that ends at 1,000 or 10,000, unstained cells are as dim as transformed ones.
    if small and not 100 < top < 2**16:
        return Scale("already transformed")
    return Scale("fluorescence", _power_of_two(top if top > 1 else max(largest, USUAL_TOP)))


def _judge_table(values: np.ndarray, largest: float) -> Scale:
    """Raw values crowd at the bottom of their range. Ion counts also sit at 0 and barely go below it."""
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.999])
    if middle - low < 0.1 * (high - low):
        if low >= -2 and 50 < largest < 1e5 and np.mean(values <= 1) > 0.05:
            return Scale("mass cytometry", MASS_TOP)
        if largest > 2e4:
            return Scale("fluorescence", max(USUAL_TOP, _power_of_two(largest)))
    return Scale("unclear", _power_of_two(max(largest, 1)))


def _power_of_two(top: float) -> float:
    """Rounded, since writers nudge $PnR to just above the largest value."""
    return 2.0 ** round(math.log2(top))
