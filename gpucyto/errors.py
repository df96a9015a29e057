"""The errors and warnings that gpucyto gives on purpose, and the checks of plain settings."""

import inspect
import math
import warnings
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """What the user gave cannot be used. The message names the input, the cause and the way out."""


class NoEventsError(InputError):
    """A file is sound but empty, so a batch can go on without it."""


class WriteError(InputError):
    """A file cannot be written, as on a full disk. The inputs are sound, so the run can go on later."""


class BackendError(RuntimeError):
    """A backend cannot run on this machine. The message says why."""


class GpucytoWarning(UserWarning):
    """The run goes on, but something about its inputs or its machine deserves a look."""


def warn(message: str) -> None:
    """Give a `GpucytoWarning` that points at the caller's own line, however deep in the package it arises."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("gpucyto", "contextlib"):
        frame = frame.f_back
        level += 1
    warnings.warn(message, GpucytoWarning, stacklevel=level)


def check_integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise InputError(f"{name} must be a whole number {_span(low, high)}, not {value!r}.")


def check_number(name: str, value: object, low: float, high: float = math.inf) -> float:
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    raise InputError(f"{name} must be a number {_span(low, high)}, not {value!r}.")


def check_positive(name: str, value: object) -> float:
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    raise InputError(f"{name} must be a number above 0, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def _span(low: float, high: float) -> str:
    return f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
