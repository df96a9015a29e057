"""Choosing each marker's transform: from what the user asks for, or else from the width of the negative cells.

Arcsinh splits a peak around 0 in two when the cofactor is below the peak's SD, and hides dim cells in it when the
cofactor is far above. Between those limits the instrument's usual cofactor is kept, so that the files of a study get
the same one, and results compare with those of other tools.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from gpucyto.errors import InputError, check_choice, check_positive
from gpucyto.options import TransformName
from gpucyto.preprocess.names.describe import Column
from gpucyto.preprocess.names.lookup import find_column
from gpucyto.preprocess.scale.kinds import Scale
from gpucyto.preprocess.scale.transforms import UNCHANGED, Transform

LEAST_COFACTOR = 1.25  # in SDs of the typical marker's negative cells
MOST_COFACTOR = 20
WIDEST_PEAK = 1.75  # in cofactors: one marker's peak may be this wide, and flat on top, before it gets its own


@dataclass(frozen=True)
class Request:
    """What the user asks for."""

    kind: str
    cofactors: dict[str, float]  # by marker, and "*" for the others

    @property
    def is_automatic(self) -> bool:
        return self.kind == "auto" and not self.cofactors

    def settles(self, markers: Sequence[str]) -> bool:
        """Whether it leaves nothing about these markers to be inferred."""
        return self.kind in ("none", "logicle") or all(map(self.cofactor_of, markers))

    def cofactor_of(self, name: str) -> float | None:
        return self.cofactors.get(name, self.cofactors.get("*"))

    def transform_of(self, name: str, scale: Scale, width: float = np.nan) -> Transform:
        """`scale` is the batch's, and `width` the SD of this marker's negative cells."""
        if cofactor := self.cofactor_of(name):
            return Transform("arcsinh", cofactor)
        if self.kind == "none" or (self.is_automatic and scale.kind == "already transformed"):
            return UNCHANGED
        if self.kind == "logicle":
            return Transform("logicle", scale.top)
        is_too_wide = width > WIDEST_PEAK * scale.cofactor
        return Transform("arcsinh", _rounded(LEAST_COFACTOR * width) if is_too_wide else scale.cofactor)


def parse_request(transform: str, cofactor: Any, samples_columns: Sequence[Sequence[Column]]) -> Request:
    kind = check_choice("transform", transform, get_args(TransformName))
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


def suited_cofactor(usual: float, widths: Sequence[float]) -> float:
    """The usual cofactor, or the nearest one that suits negative cells of these widths."""
    if not widths:
        return usual
    width = float(np.median(widths))
    suited = min(max(usual, LEAST_COFACTOR * width), MOST_COFACTOR * width)
    return usual if suited == usual else _rounded(suited)


def _rounded(cofactor: float) -> float:
    return float(f"{cofactor:.2g}")
