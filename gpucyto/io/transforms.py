"""The scales on which events are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import host_loops
from gpucyto.errors import InputError, check_number, check_positive

LOGICLE_SHAPE = {"w": 0.5, "m": 4.5, "a": 0.0}


@dataclass(frozen=True)
class Transform:
    kind: Literal["arcsinh", "logicle", "none"]
    parameter: float = 0.0  # the cofactor of arcsinh, or the top of the logicle scale

    def __str__(self) -> str:
        described = {
            "arcsinh": f"arcsinh, cofactor {self.parameter:g}",
            "logicle": f"logicle, t = {self.parameter:g}",
        }
        return described.get(self.kind, "none")


def apply_transforms(values: Array, transforms: Sequence[Transform]) -> Array:
    """Float32 linear values, with a transform for each column. Arcsinh gives the same bits on every machine."""
    if all(transform.kind == "arcsinh" for transform in transforms):
        return host_loops().arcsinh(values, np.array([transform.parameter for transform in transforms]))
    if all(transform.kind == "none" for transform in transforms):
        return values
    if len(transforms) == 1:
        return logicle(values, t=transforms[0].parameter, **LOGICLE_SHAPE).astype(np.float32)
    return np.hstack([apply_transforms(values[:, at, None], [each]) for at, each in enumerate(transforms)])


def logicle(values: ArrayLike, *, t: float, w: float, m: float, a: float) -> Array:
    """The Logicle scale of Parks, Roederer and Moore (2006), on which `t` maps to 1, as in Gating-ML 2.0.

    `m` is the number of decades, `w` the decades of the linear part, and `a` the extra negative decades.
    Values that are not finite come back as NaN.
    """
    from flowutils.transforms import logicle as transform

    t, m = check_positive("t", t), check_positive("m", m)
    w = check_number("w", w, 0, m / 2)
    a = check_number("a", a, -w, m - 2 * w)
    try:
        linear = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be numbers: {error}") from None
    finite, out = np.isfinite(linear), np.full(linear.shape, np.nan)
    if finite.any():
        out[finite] = transform(linear[finite], None, t=t, m=m, w=w, a=a)
    return out
