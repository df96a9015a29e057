"""The scales on which events are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.select import host_loops, loops_for
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError, check_number, check_positive

LOGICLE_SHAPE = {"w": 0.5, "m": 4.5, "a": 0.0}
TABLE_REACH = 30  # of the logicle table, in arcsinh units; beyond it the line goes on
TABLE_DENSITY = 1024  # knots in each unit


@dataclass(frozen=True)
class Transform:
    kind: Literal["arcsinh", "logicle", "none"]
    parameter: float = 0.0  # the cofactor of arcsinh, or the top of the logicle scale

    def __str__(self) -> str:
        described = {"arcsinh": f"arcsinh, cofactor {self.parameter:g}", "logicle": f"logicle, t = {self.parameter:g}"}
        return described.get(self.kind, "none")


UNCHANGED = Transform("none")


def apply_transforms(values: Array, transforms: Sequence[Transform]) -> Array:
    """Float32 linear values, with a transform for each column. Arcsinh gives the same bits on every machine."""
    if all(transform.kind == "arcsinh" for transform in transforms):
        return loops_for(values).arcsinh(values, np.array([transform.parameter for transform in transforms]))
    if all(transform.kind == "none" for transform in transforms):
        return values
    if len(set(transforms)) == 1:
        return _tabulated_logicle(values, transforms[0].parameter)
    return np.hstack([apply_transforms(values[:, at, None], [each]) for at, each in enumerate(transforms)])


def undo_transforms(values: Array, transforms: Sequence[Transform]) -> Array:
    """From transformed values back to linear ones."""
    linear = values.astype(np.float64)
    for at, transform in enumerate(transforms):
        if transform.kind == "arcsinh":
            linear[:, at] = transform.parameter * np.sinh(linear[:, at])
        elif transform.kind == "logicle":
            cofactor, table = _logicle_table(transform.parameter)
            linear[:, at] = cofactor * np.sinh(
                np.interp(linear[:, at], table, np.linspace(-TABLE_REACH, TABLE_REACH, len(table)))
            )
    return linear.astype(np.float32)


def runs_on_device(transforms: Sequence[Transform]) -> bool:
    """Whether `apply_transforms` takes CuPy arrays with these."""
    return {transform.kind for transform in transforms} in ({"arcsinh"}, {"none"})


def _tabulated_logicle(values: Array, top: float) -> Array:
    """Logicle is almost a straight line over arcsinh, so interpolating there is as exact as float32, and quick."""
    cofactor, table = _logicle_table(top)
    out = host_loops().arcsinh(values, np.full(values.shape[1], cofactor))

    def look_up(rows: slice) -> None:
        place = (out[rows].astype(np.float64) + TABLE_REACH) * TABLE_DENSITY
        knot = np.nan_to_num(place).astype(np.int32).clip(0, len(table) - 2)
        out[rows] = table[knot] + (place - knot) * (table[knot + 1] - table[knot])

    thread_map(look_up, slices(len(out), (1 << 15) // values.shape[1]))
    return out


@cache
def _logicle_table(top: float) -> tuple[float, Array]:
    cofactor = top / 5000  # about where the linear part ends
    knots = np.arange(2 * TABLE_REACH * TABLE_DENSITY + 1) / TABLE_DENSITY - TABLE_REACH
    return cofactor, logicle(cofactor * np.sinh(knots), t=top, **LOGICLE_SHAPE)


def logicle(values: ArrayLike, *, t: float, w: float, m: float, a: float) -> Array:
    """The Logicle scale of Parks, Roederer and Moore (2006), on which `t` maps to 1, as in Gating-ML 2.0.

    Parameters
    ----------
    values
        Linear values, of any shape.
    t
        The top of the scale.
    w
        The width of the linear part, in decades.
    m
        The number of decades.
    a
        The extra negative decades.

    Returns
    -------
    numpy.ndarray
        Float64 values of the same shape. Those that were not finite are NaN.

    Examples
    --------
    >>> gc.logicle([0, 1000], t=1000, w=1, m=4, a=0).round(2).tolist()
    [0.25, 1.0]
    """
    from flowutils.transforms import logicle as transform

    t = check_positive("t", t)
    m = check_positive("m", m)
    w = check_number("w", w, 0, m / 2)
    a = check_number("a", a, -w, m - 2 * w)
    try:
        linear = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be numbers: {error}") from None
    finite = np.isfinite(linear)
    out = np.full(linear.shape, np.nan)
    if finite.any():
        out[finite] = transform(linear[finite], None, t=t, m=m, w=w, a=a)
    return out
