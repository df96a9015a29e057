"""Judging what a sample holds: raw ion counts, raw fluorescence, or values that are already transformed.

The values decide. Raw ones crowd at the bottom of their range and trail off over decades. Transformed ones are small,
or else spread over a range such as FlowJo's 1,024 channels with their negative cells well above its floor. Names and
keywords only say which instrument raw values come from, and whether small values could be raw at all.

A sample with few events, or with nothing but dim ones, cannot tell. It takes the scale of the others in its batch.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpucyto.io.fcs.channels import stated_tops
from gpucyto.io.sources import Source
from gpucyto.preprocess.names.columns import default_markers
from gpucyto.preprocess.names.describe import Column
from gpucyto.preprocess.names.rules import Role
from gpucyto.preprocess.names.tags import DYE, has_metal
from gpucyto.preprocess.scale.kinds import MASS_TOP, RAW, USUAL_COFACTOR, USUAL_TOP, Scale, scale_of
from gpucyto.preprocess.shapes import ENOUGH_EVENTS, Shapes

MASS_CYTOMETER = re.compile(r"cytof(?!l)|dvs|helios|hyperion", re.IGNORECASE)  # a CytoFLEX is not one
CHANNEL_VALUES_BELOW = 4500  # programs display on 256 to 4,096 channels, and let a few events overshoot
SURELY_FLUORESCENCE_FROM = 2e4


def judge_scale(source: Source, columns: Sequence[Column], chosen: Sequence[str] = ()) -> Scale:
    """From a few events of the antibodies and of the `chosen` markers."""
    evidence = _Evidence.of(source, columns, chosen)
    scale = evidence.verdict()
    if source.kind == "array":
        looks_raw = scale.kind in RAW and scale.is_sure
        return Scale("already transformed", is_displayed=scale.is_displayed, looks_raw=looks_raw)
    return scale


@dataclass(frozen=True, eq=False)
class _Evidence:
    source: Source
    shapes: Shapes
    signal: list[int]  # the antibodies and the chosen markers
    used: list[int]  # the chosen markers, if there are any
    metals: list[int]
    names_mass: bool  # whether the names or keywords are those of a mass cytometer
    names_optics: bool  # or those of a flow cytometer
    stated_top: float  # of the signal's linear scale, or 0 if the keywords give none that can be an instrument's

    @classmethod
    def of(cls, source: Source, columns: Sequence[Column], chosen: Sequence[str]) -> Self:
        shapes = Shapes.of(source)
        markers = {*default_markers(columns), *chosen}
        signal = [at for at, column in enumerate(columns) if column.name in markers] or list(range(len(columns)))
        used = [at for at, column in enumerate(columns) if column.name in chosen] or signal
        metals = [at for at, column in enumerate(columns) if has_metal(f"{column.channel} {column.marker}")]
        names_mass = 2 * len(set(metals) & set(signal)) > len(signal)
        names_mass |= bool(MASS_CYTOMETER.search(source.keywords.get("$CYT", "")))
        names_optics = not names_mass and any(
            column.reason == "scatter" or column.role == Role.UNNAMED or DYE.search(column.channel)
            for at, column in enumerate(columns)
            if at not in metals and not column.channel.isdecimal()  # a bare number may be a mass
        )
        top = 0.0 if names_mass else _stated_top(source, shapes, used)
        return cls(source, shapes, signal, used, metals, names_mass, names_optics, top)

    def verdict(self) -> Scale:
        shapes = self.shapes
        has_shape = shapes.events >= ENOUGH_EVENTS
        if shapes.is_small[self.used].all():
            return self._of_small_values()
        if self._is_log_amplified():
            return replace(self._raw(), is_sure=has_shape)
        if self._mixes_scales():
            return Scale("unclear")
        if has_shape and self._has_channel_values():
            return self._of_channel_values()
        if has_shape and self._may_be_channel_values():
            return Scale("unclear", _power_of_two(self.stated_top), is_sure=False)
        if self.source.kind == "fcs" or self._crowds_at_the_bottom() or self._trails_off():
            return replace(self._raw(), is_sure=has_shape)
        return Scale("unclear", _power_of_two(shapes.highest[self.signal].max()), is_sure=False)

    def _of_small_values(self) -> Scale:
        """Transformed values are small, but so are those of a control, an empty well or a few dim markers."""
        shapes = self.shapes
        is_spread_out = shapes.events >= ENOUGH_EVENTS and bool(shapes.is_spread_out[self.used].any())
        if self._is_log_amplified() or shapes.is_whole[self.used].all():
            guess = self._raw() if self.source.kind == "fcs" else Scale("unclear")
            return replace(guess, is_sure=False)
        if self.names_mass or self._has_ion_counts():
            # A mass cytometer's other channels, its DNA above all, show that a dim file is raw.
            others = self.signal + self.metals if self.source.kind == "fcs" else self.signal
            is_spread_out = is_spread_out and self._has_transformed_counts()
            if not shapes.is_small[others].all() and not is_spread_out:
                return replace(self._raw(), is_sure=False)
        elif 100 < self.stated_top < 2**16 and not is_spread_out:
            # On a scale that ends at 1,000 or 10,000, unstained cells are as dim as transformed ones.
            return replace(self._raw(), is_sure=False)
        return Scale("already transformed", is_sure=is_spread_out)

    def _of_channel_values(self) -> Scale:
        """Raw values can look the same, in a file with few markers, or in an unstained control."""
        shapes = self.shapes
        highest = shapes.highest[self.signal].max()
        are_whole = bool(shapes.is_whole[self.signal].all())
        displayed = Scale("already transformed", is_displayed=True)
        if self.stated_top > 2.5 * highest:
            # The stated range may be that of the values before they were transformed. But raw values have strays.
            values = shapes.ordered[self.signal]
            is_bounded = values.min() >= 0 and 0.6 * 1024 < highest <= values.max() <= 1024
            return replace(displayed if are_whole and is_bounded else self._raw(), is_sure=False)
        return displayed if are_whole or len(self.signal) > 2 else Scale("unclear", _power_of_two(highest))

    def _raw(self) -> Scale:
        if self.names_mass or self._has_ion_counts():
            return scale_of("mass cytometry", MASS_TOP)
        if self.stated_top:
            return scale_of("fluorescence", _power_of_two(self.stated_top))
        highest = self.shapes.highest[self.signal].max()
        if self._has_noise_below_zero() or highest > SURELY_FLUORESCENCE_FROM:
            return Scale("fluorescence", max(USUAL_TOP, _power_of_two(highest)), USUAL_COFACTOR)
        if self.source.kind == "fcs" or self.names_optics:
            return scale_of("fluorescence", 2.0**13 if highest > 1100 else 2.0**10)  # the usual analogue ranges
        return Scale("unclear", _power_of_two(highest))

    def _mixes_scales(self) -> bool:
        if not self.shapes.mixes_scales(self.used):
            return False
        if self.names_mass or self._has_ion_counts():  # among which a few markers are always dim
            return bool(self.shapes.is_small[self.used].mean() > 0.5) and self._has_transformed_counts()
        return True

    def _has_transformed_counts(self) -> bool:
        """Counts of 0 and 1 fill their range too, but the arcsinh of a stained marker's reaches 3 and more."""
        shapes = self.shapes
        return bool((shapes.is_small & shapes.is_spread_out & (shapes.highest > 3))[self.used].any())

    def _is_log_amplified(self) -> bool:
        """Such a file stores channel numbers, which the reader has made linear."""
        file = self.source.file
        return file is not None and any(file.channels[at].is_log for at in self.used)

    def _has_ion_counts(self) -> bool:
        """They sit at 0 and barely go below it."""
        values = self.shapes.ordered[self.signal]
        is_at_zero = np.median(self.shapes.quantile(0.05)[self.signal]) >= -2 and np.mean(values <= 1) > 0.05
        return not self.names_optics and bool(is_at_zero and 50 < values.max() < 1e5)

    def _has_noise_below_zero(self) -> bool:
        """As a digital flow cytometer's values have, and no display scale."""
        return bool(self.shapes.quantile(0.01)[self.signal].min() < -5)

    def _has_channel_values(self) -> bool:
        """Values of a display scale, on which the typical marker's cells lie well above 0, even the negative ones."""
        shapes = self.shapes
        highest = shapes.highest[self.signal].max()
        are_ion_counts = self.names_mass and not shapes.is_whole[self.signal].all()
        return bool(
            highest < CHANNEL_VALUES_BELOW
            and np.median(shapes.quantile(0.5)[self.signal]) > 0.1 * highest
            and shapes.is_spread_out[self.signal].any()
            and not are_ion_counts
        )

    def _may_be_channel_values(self) -> bool:
        """Whole numbers that fill a 10-bit range in some marker. Negative cells may lie at a display's floor too."""
        shapes = self.shapes
        fills_range = shapes.is_spread_out & (shapes.highest > self.stated_top / 2)
        return bool(
            0 < self.stated_top < 2**11 and shapes.is_whole[self.signal].all() and fills_range[self.signal].any()
        )

    def _trails_off(self) -> bool:
        """Bright cells that reach far beyond any display, with noise below 0 or a long upper tail."""
        shapes = self.shapes
        has_long_tails = np.median((shapes.highest - 2 * shapes.quantile(0.5))[self.signal]) > 0
        is_bright = shapes.highest[self.signal].max() > CHANNEL_VALUES_BELOW
        return bool(is_bright and (has_long_tails or self._has_noise_below_zero()))

    def _crowds_at_the_bottom(self) -> bool:
        """The dimmer half of the markers do, whatever the brighter half does."""
        low = self.shapes.quantile(0.01)[self.signal]
        dim_cells = self.shapes.quantile(0.25)[self.signal]
        highest = self.shapes.highest[self.signal].max()
        return bool(np.median(dim_cells - low) < 0.05 * highest and np.median(dim_cells) < 0.1 * highest)


def _stated_top(source: Source, shapes: Shapes, used: Sequence[int]) -> float:
    """An instrument states one range for most channels, and its values fit. R states each column's maximum."""
    if source.kind != "fcs":
        return 0.0
    tops = np.array(stated_tops(source.keywords, len(source.channels)))[list(used)]
    top = float(np.sort(tops)[len(tops) // 2])
    is_round = top > 1 and any(abs(top / base ** round(math.log(top, base)) - 1) < 0.025 for base in (2, 10))
    is_shared = 2 * np.sum(tops == top) > len(tops)
    fits = shapes.quantile(0.9)[list(used)].max() <= 4 * top
    return top if top > 100 and fits and (is_round or len(tops) > 1) and is_shared else 0.0


def _power_of_two(top: float) -> float:
    """Rounded, since writers nudge $PnR to just above the largest value."""
    return 2.0 ** round(math.log2(max(top, 1)))
