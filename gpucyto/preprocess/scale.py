"""Choosing transforms: from what the user asks for, and from what each sample appears to hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpucyto.errors import InputError, check_choice, check_positive
from gpucyto.io.fcs.channels import stated_tops
from gpucyto.io.sources import Source
from gpucyto.preprocess.markers import default_markers, find_column
from gpucyto.preprocess.names import Column, has_metal
from gpucyto.preprocess.transforms import Transform

RAW = ("mass cytometry", "fluorescence")
MASS_COFACTOR = 5.0
USUAL_TOP = 2.0**18
USUAL_COFACTOR = 150.0  # other ranges of fluorescence get a cofactor in proportion
WIDEST_TOP = 2.0**22  # a wider range adds decades at the top, not noise at the bottom
MASS_TOP = 2.0**14
TRANSFORMED_BELOW = 16  # the arcsinh of 2^22 over a cofactor of 1


@dataclass(frozen=True)
class Scale:
    kind: Literal["mass cytometry", "fluorescence", "already transformed", "unclear"]
    top: float = USUAL_TOP
    looks_raw: bool = False  # of a DataFrame or array, which is taken as transformed all the same

    def __str__(self) -> str:
        return f"fluorescence up to {self.top:,.0f}" if self.kind == "fluorescence" else self.kind

    def is_like(self, other: "Scale") -> bool:
        return self.kind == other.kind and 1 / 8 <= self.top / other.top <= 8

    def transform(self, kind: str) -> Transform:
        if kind == "none":
            return Transform("none")
        return Transform("logicle", self.top) if kind == "logicle" else Transform("arcsinh", self.cofactor)

    @property
    def cofactor(self) -> float:
        if self.kind != "fluorescence":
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
    asked: Request, samples: Sequence[tuple[Source, Scale]], names: Sequence[str], markers: Sequence[str]
) -> dict[str, Transform]:
    """A transform for each of `names`, shared by all samples that hold raw values."""
    typical = typical_scale([scale for _, scale in samples])
    if asked.kind == "none" or (asked.is_automatic and typical.kind == "already transformed"):
        return dict.fromkeys(names, Transform("none"))
    if asked.kind == "logicle":
        return dict.fromkeys(names, Transform("logicle", typical.top))
    if "*" not in asked.cofactors and not asked.cofactors.keys() >= set(markers):
        check_one_scale(samples, typical, "other samples")
    usual = asked.cofactors.get("*", typical.cofactor)
    return {name: Transform("arcsinh", asked.cofactors.get(name, usual)) for name in names}


def typical_scale(scales: Sequence[Scale]) -> Scale:
    """The middle one of the raw samples' scales, whatever their order."""
    raw = [scale for scale in scales if scale.kind in RAW] or [scale for scale in scales if scale.kind == "unclear"]
    return sorted(raw, key=lambda each: (each.top, each.kind))[len(raw) // 2] if raw else Scale("already transformed")


def check_one_scale(samples: Sequence[tuple[Source, Scale]], typical: Scale, others: str) -> None:
    """Stop and ask, where the transform that suits `typical` may not suit a sample."""
    for source, scale in samples:
        # Among raw files, an FCS file with small values may only be dim.
        if scale.kind == "unclear" or (source.kind == "fcs" and scale.kind not in RAW and typical.kind in RAW):
            raise InputError(
                f"It is unclear whether {source} is already transformed. If it is, set transform to none "
                "(--transform none). If it is raw, give a cofactor (--cofactor 5 for mass cytometry, 150 for flow)."
            )
        if scale.kind in RAW and not scale.is_like(typical):
            cause = f"{source} is {scale}, but {others} are {typical}"
        elif scale.looks_raw and typical.kind in RAW:
            cause = f"{source} looks raw, but is taken as transformed because it is not a file"
        else:
            continue
        raise InputError(f"The samples need one scale: {cause}. Give a cofactor or a transform to run them together.")


def judge_scale(source: Source, columns: Sequence[Column], chosen: Sequence[str] = ()) -> Scale:
    """From a few events of the antibodies and of the `chosen` markers."""
    markers = {*default_markers(columns), *chosen}
    probe = np.nan_to_num(source.probe, nan=0, posinf=0, neginf=0)
    signal = [at for at, column in enumerate(columns) if column.name in markers] or list(range(len(columns)))
    used = [at for at, column in enumerate(columns) if column.name in chosen] or signal
    values = probe[:, signal]
    is_small = np.abs(probe).max(axis=0) < TRANSFORMED_BELOW
    if source.kind in ("frame", "array"):
        return Scale("already transformed", looks_raw=not is_small[used].all() and _judge_table(values).kind in RAW)

    cytof = any(name in source.keywords.get("$CYT", "").lower() for name in ("cytof", "dvs", "helios"))
    metals = [at for at, column in enumerate(columns) if has_metal(f"{column.channel} {column.marker}")]
    is_mass = cytof or 2 * len(set(metals) & set(signal)) > len(signal)
    tops = stated_tops(source.keywords, len(columns))
    top = float(np.median([tops[at] for at in signal]))
    # On a scale that ends at 1,000 or 10,000, unstained cells are as dim as transformed ones.
    may_be_dim = source.kind == "fcs" and not is_mass and 100 < top < 2**16
    if not may_be_dim and (probe[:, used] != probe[:, used].round()).any():
        if is_small[signal].mean() >= 0.75:
            # An unstained mass-cytometry control is as dim, but its DNA channels are not.
            return Scale("already transformed" if is_small[used + metals * (source.kind == "fcs")].all() else "unclear")
        if is_small[used].all() and (len(used) > 2 or not is_mass):
            return Scale("unclear")
    if is_mass:
        return (
            Scale("mass cytometry", MASS_TOP)
            if source.kind == "fcs" or np.mean(values <= 1) > 0.02
            else Scale("unclear")
        )
    if source.kind == "table":
        return _judge_table(values)
    return Scale("fluorescence", _power_of_two(top if top > 1 else max(float(values.max()), USUAL_TOP)))


def _judge_table(values: np.ndarray) -> Scale:
    """Raw values crowd at the bottom of their range. Ion counts also sit at 0 and barely go below it."""
    low, middle, high, largest = np.quantile(values.astype(float), [0.01, 0.5, 0.999, 1])
    if middle - low < 0.1 * (high - low):
        if low >= -2 and 50 < largest < 1e5 and np.mean(values <= 1) > 0.05:
            return Scale("mass cytometry", MASS_TOP)
        if largest > 2e4:
            return Scale("fluorescence", max(USUAL_TOP, _power_of_two(largest)))
    return Scale("unclear", _power_of_two(max(largest, 1)))


def _power_of_two(top: float) -> float:
    """Rounded, since writers nudge $PnR to just above the largest value."""
    return 2.0 ** round(math.log2(top))
