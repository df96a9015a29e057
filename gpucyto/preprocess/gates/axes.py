"""The axes that gates are drawn on: a channel, its compensation and its scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.preprocess.scale.transforms import logicle

FILES_MATRIX = "FCS"  # Gating-ML's name for the matrix in a sample's own keywords
BIEX_STEPS = 4096  # FlowJo tabulates its scale in so many


@dataclass(frozen=True)
class AxisScale:
    """From linear values to places on a plot. What lies beyond `low` or `high` is piled up there."""

    kind: str = "linear"
    parameters: tuple[float, ...] = (0.0, 1.0)
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not _is_usable(self.kind, self.parameters):
            raise ValueError(f"its {self.kind} scale has settings that no such scale can have")

    def __call__(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return SCALES[self.kind](values, *self.parameters).clip(self.low, self.high)


@dataclass(frozen=True)
class Axis:
    channels: tuple[str, ...]  # one, or the two of a ratio
    matrix: str = ""  # the key of the matrix that compensates them, if one does
    scale: AxisScale | None = None
    ratio: tuple[float, ...] = ()  # a, b and c of a (x - b) / (y - c)
    time_gain: float | None = None  # from stored time to the gate's, where that is not $TIMESTEP

    def __post_init__(self) -> None:
        if (len(self.channels), len(self.ratio)) not in ((1, 0), (2, 3)):
            raise ValueError("an axis names no channel")

    def __str__(self) -> str:
        return " / ".join(self.channels)

    def linear(self, *channels: Array) -> Array:
        """The quantity on this axis, from the values of its channels."""
        if not self.ratio:
            return channels[0]
        factor, top_offset, bottom_offset = self.ratio
        with np.errstate(all="ignore"):
            return factor * (channels[0] - top_offset) / (channels[1] - bottom_offset)

    def placed(self, linear: Array) -> Array:
        return self.scale(linear) if self.scale else linear


def _linear(values: Array, bottom: float, top: float) -> Array:
    return (values - bottom) / (top - bottom)


def _log(values: Array, top: float, decades: float) -> Array:
    return np.log10(np.maximum(values, 0) / top) / decades + 1


def _fasinh(values: Array, top: float, decades: float, negative: float) -> Array:
    ten = math.log(10)
    return (np.arcsinh(values * math.sinh(decades * ten) / top) + negative * ten) / ((decades + negative) * ten)


def _logicle(values: Array, top: float, width: float, decades: float, negative: float) -> Array:
    return logicle(values, t=top, w=width, m=decades, a=negative)


def _hyperlog(values: Array, top: float, width: float, decades: float, negative: float) -> Array:
    from flowutils.transforms import hyperlog

    if not (top > 0 and 0 < width <= decades / 2 and -width <= negative <= decades - 2 * width):
        raise ValueError
    is_finite = np.isfinite(values)
    return np.where(is_finite, hyperlog(np.where(is_finite, values, 0), None, top, decades, width, negative), np.nan)


def _biex(values: Array, *parameters: float) -> Array:
    return np.interp(values, biex_steps(*parameters), np.linspace(0, 1, BIEX_STEPS + 1))


@cache
def biex_steps(top: float, width_basis: float, positive: float, negative: float) -> Array:
    """The linear value at each step of FlowJo's biexponential scale, which is a logicle with its zero on a step."""
    from scipy.optimize import brentq

    linear_decades = math.log10(-width_basis)
    above = positive - linear_decades / 2
    below = max(negative, 0) + linear_decades / 2
    zero = min(int(below * BIEX_STEPS / (below + above)), BIEX_STEPS // 2)
    decades = below * BIEX_STEPS / zero if zero > 0 else above
    width = linear_decades / (2 * decades)

    # The curve is e^(b y) - c e^(-d y), with d and c such that it is straightest at zero (Parks et al. 2006).
    b = math.log(10) * decades
    d = brentq(lambda d: 2 * math.log(d / b) + width * (b + d), 1e-300, b) if width else b
    c = math.exp((b + d) * (width + below / decades))
    places = np.arange(zero, BIEX_STEPS + 1) / (BIEX_STEPS + 1)
    curve = np.exp(b * places) - c * np.exp(-d * places)
    upper = top / math.exp(b) * (curve - curve[0])
    return np.concatenate([-upper[zero:0:-1], upper])


SCALES: dict[str, Callable[..., Array]] = {
    "linear": _linear,
    "log": _log,
    "fasinh": _fasinh,
    "logicle": _logicle,
    "hyperlog": _hyperlog,
    "biex": _biex,
}


@cache
def _is_usable(kind: str, parameters: tuple[float, ...]) -> bool:
    try:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(SCALES[kind](np.ones(1), *parameters)).all())
    except (ValueError, ArithmeticError):
        return False
