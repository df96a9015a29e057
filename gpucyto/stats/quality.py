"""What looks wrong with a sample: it is dim or bright, far from the tree, very small, or mostly gated out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array

PERCENTILES = (1, *range(5, 100, 5), 99)
BRIGHT_CELLS = "p95"  # the percentile that stands for a marker's stain
MEASURED_EVENTS = 10_000  # of a sample, evenly spaced
SHIFT = 0.12  # of the markers' range: about 0.6 in arcsinh, which is nearly twofold
FAR_PERCENT = 5  # in a tree's own samples it is about 1
FEWEST_EVENTS = 100
SMALL = 0.1  # of the usual number of events
MOSTLY_PERCENT = 50  # a sample that keeps less, and...
BELOW_USUAL = 0.6  # ...less than this share of what the usual one keeps, is mostly gated out


@dataclass(frozen=True)
class UsualSample:
    """The medians over a batch's samples. A saved tree keeps its own batch's, to judge later samples by."""

    levels: list[float]  # of the bright cells, in each of the tree's markers
    marker_range: float
    events: float
    gate_percent: float

    @classmethod
    def of(cls, samples: pd.DataFrame, distributions: pd.DataFrame, markers: Sequence[str]) -> Self:
        usual = distributions.groupby("marker")[["p1", BRIGHT_CELLS, "p99"]].median().loc[list(markers)].astype(float)
        widest = float((usual["p99"] - usual["p1"]).quantile(0.9))
        used = samples[events_used(samples) > 0]
        gate_percent = float(used["gate_percent"].median()) if "gate_percent" in used else 100.0
        return cls(usual[BRIGHT_CELLS].tolist(), widest or 1.0, float(events_used(used).median()), gate_percent)


def percentiles_of(values: Array) -> Array:
    """[column, percentile], of the finite values. Each is one of the values, so it is the same on every machine."""
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan).T, axis=1)  # NaN sorts last
    if not len(values):
        return np.full((len(ordered), len(PERCENTILES)), np.nan, np.float32)
    last = np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True) - 1, 0)
    return np.take_along_axis(ordered, last * np.array(PERCENTILES) // 100, axis=1)


def distribution_table(
    samples: Sequence[str], markers: Sequence[Sequence[str]], values: Sequence[Array]
) -> pd.DataFrame:
    """A row per sample and marker, and a column per percentile."""
    table = pd.DataFrame(np.concatenate(values), columns=[f"p{percentile}" for percentile in PERCENTILES])
    table.insert(0, "marker", [name for own in markers for name in own])
    table.insert(0, "sample", np.array(samples, object).repeat(list(map(len, markers))))
    return table


def with_flags(
    samples: pd.DataFrame, distributions: pd.DataFrame, markers: Sequence[str], usual: UsualSample
) -> pd.DataFrame:
    """The sample table with `brightness`, the median shift of the markers' bright cells, and `flags`."""
    levels = distributions.pivot(index="sample", columns="marker", values=BRIGHT_CELLS).loc[
        samples.index, list(markers)
    ]
    brightness = (levels - usual.levels).median(axis=1)
    events = events_used(samples)
    gate_percent = samples.get("gate_percent", pd.Series(100, samples.index))
    is_measured = events >= FEWEST_EVENTS
    signs = pd.DataFrame(
        {
            "no events": samples["events"] == 0,
            "few events": (events > 0) & (~is_measured | (events < SMALL * usual.events)),
            "mostly gated out": gate_percent < min(MOSTLY_PERCENT, BELOW_USUAL * usual.gate_percent),
            "dim": is_measured & (brightness < -SHIFT * usual.marker_range),
            "bright": is_measured & (brightness > SHIFT * usual.marker_range),
            "far from the tree": is_measured & (samples.get("far_percent", 0) > FAR_PERCENT),
            "repeats another sample": samples["fingerprint"].duplicated() & (events > 0),
        }
    )
    return samples.assign(brightness=brightness, flags=["; ".join(signs.columns[row]) for row in signs.to_numpy()])


def describe_flags(samples: pd.DataFrame) -> str:
    """A line for each flagged sample."""
    flagged = samples["flags"][samples["flags"] != ""]
    if flagged.empty:
        return "No sample is flagged."
    lines = [f"  {name}: {flags}" for name, flags in flagged.items()]
    return "\n".join([f"Flagged, {len(flagged):,} of {len(samples):,} samples:", *lines])


def events_used(samples: pd.DataFrame) -> pd.Series:
    return samples["in_gate" if "in_gate" in samples else "events"]
