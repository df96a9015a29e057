"""Simulated mass-cytometry data, for demos, tests and benchmarks.

It is meant to be as hard as real data: counts with tied zeros, populations that overlap, rare ones, continuous
lineages, a stimulus, and drift from file to file. Well-separated blobs would flatter every method.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import MAX_MARKERS, Array, slices
from gpucyto.errors import check_integer, check_number
from gpucyto.io.fcs.reader import Sample
from gpucyto.io.fcs.writer import write_fcs
from gpucyto.io.tables import write_table
from gpucyto.options import Default, PathLike
from gpucyto.preprocess.scale.transforms import Transform, apply_transforms

__all__ = ["LINEAGE", "SIGNALLING", "SimulatedBatch", "simulate_batch", "simulate_events"]

LINEAGE = (
    "CD3",
    "CD20",
    "CD4",
    "CD8",
    "CD33",
    "CD14",
    "CD56",
    "HLA-DR",
    "CD45RA",
    "CD123",
    "CD16",
    "IgM",
    "CD34",
    "CD45",
)
SIGNALLING = ("pS6", "pErk", "pSTAT3", "pNFkB")
BACKGROUND = 0.8  # ion counts of a marker that a cell lacks

_LYMPHOCYTE = {"CD45": 300, "CD45RA": 60}
_MYELOID = {"CD45": 200, "CD33": 60, "HLA-DR": 80, "CD4": 8}
# A population's share, its typical counts, and what they turn into at the far end of its lineage.
POPULATIONS: dict[str, tuple[float, dict[str, int], dict[str, int]]] = {
    "CD4 T": (0.34, _LYMPHOCYTE | {"CD3": 120, "CD4": 70}, {"CD45RA": 3}),
    "CD8 T": (0.21, _LYMPHOCYTE | {"CD3": 100, "CD8": 150}, {"CD45RA": 6, "CD56": 5, "HLA-DR": 4}),
    "B": (0.12, _LYMPHOCYTE | {"CD20": 120, "HLA-DR": 150, "IgM": 90}, {"IgM": 2}),
    "NK": (0.10, _LYMPHOCYTE | {"CD56": 25, "CD16": 70, "CD8": 4}, {"CD56": 90, "CD16": 4}),
    "monocyte": (0.19, _MYELOID | {"CD14": 90}, {"CD14": 8, "CD16": 50, "CD45RA": 12}),
    "NKT": (0.02, _LYMPHOCYTE | {"CD3": 80, "CD56": 20, "CD8": 30}, {}),
    "mDC": (0.013, _MYELOID | {"HLA-DR": 300, "CD123": 5}, {}),
    "pDC": (0.005, {"CD45": 120, "CD45RA": 90, "CD123": 150, "HLA-DR": 100, "CD4": 25}, {}),
    "progenitor": (0.002, {"CD45": 40, "CD34": 120, "HLA-DR": 25}, {"CD34": 15, "CD33": 30}),
}
RESPONSES = {"B": {"pS6": 25, "pErk": 5}, "monocyte": {"pNFkB": 3}}  # the stimulus multiplies these counts


@dataclass(frozen=True, eq=False)
class SimulatedBatch:
    """A simulated experiment.

    Attributes
    ----------
    samples
        Raw counts: each donor's reference, and then the stimulated sample.
    populations
        The true population of each event, per sample.
    design
        Each sample's reference, condition and donor.
    """

    samples: list[Sample] = field(repr=False)
    populations: list[Array] = field(repr=False)
    design: pd.DataFrame

    def write(self, folder: PathLike) -> list[Path]:
        """Write an FCS file for each sample, and design.csv. Returns the FCS files.

        Parameters
        ----------
        folder
            Where to write them.
        """
        paths = [Path(folder) / f"{sample.name}.fcs" for sample in self.samples]
        for path, sample in zip(paths, self.samples, strict=True):
            write_fcs(path, sample)
        write_table(Path(folder) / "design.csv", self.design)
        return paths


@documented
def simulate_batch(
    samples: int = 6, events: int = 20_000, markers: int = 24, *, debris: float = 0, seed: int = Default.seed
) -> SimulatedBatch:
    """Simulate pairs of a reference and a stimulated sample. The stimulus raises pS6 and pErk in B cells.

    Parameters
    ----------
    samples
        The number of samples.
    {simulation}
    debris
        The share of the events that are debris, beads or dead cells. Above 0, there are channels to gate them out by:
        DNA1, Ce140 and Cisplatin.

    Returns
    -------
    SimulatedBatch
        The samples, their true populations and a design.

    Examples
    --------
    >>> gc.datasets.simulate_batch(samples=2, events=1000).design["file"].tolist()
    ['donor1_reference', 'donor1_stimulated']
    """
    names = [
        f"donor{at // 2 + 1}_{'stimulated' if at % 2 else 'reference'}"
        for at in range(check_integer("samples", samples, 1))
    ]
    made = [
        simulate_sample(events, markers, seed=(seed, at), stimulated=bool(at % 2), name=name)
        for at, name in enumerate(names)
    ]
    if check_number("debris", debris, 0, 0.9):
        made = [_with_debris(*each, debris, np.random.default_rng((seed, at, 1))) for at, each in enumerate(made)]
    references = [names[at - 1] if at % 2 else "" for at in range(samples)]
    design = pd.DataFrame({"file": names, "reference": references})
    design[["donor", "condition"]] = [name.split("_") for name in names]
    return SimulatedBatch([sample for sample, _ in made], [truth for _, truth in made], design)


@documented
def simulate_events(events: int, markers: int = 24, *, seed: int = Default.seed) -> tuple[Array, Array]:
    """Simulate one sample as an array.

    Parameters
    ----------
    {simulation}

    Returns
    -------
    events : numpy.ndarray
        The markers, transformed with cofactor 5.
    populations : numpy.ndarray
        The true population of each event.

    Examples
    --------
    >>> events, populations = gc.datasets.simulate_events(1000, markers=10)
    >>> events.shape
    (1000, 10)
    """
    sample, truth = simulate_sample(events, markers, seed=seed)
    return apply_transforms(sample.events[:, 1:], [Transform("arcsinh", 5.0)] * markers), truth


def simulate_sample(
    events: int, markers: int = 24, *, seed: int | tuple[int, ...] = 0, stimulated: bool = False, name: str = ""
) -> tuple[Sample, Array]:
    """Raw counts, after a first column of times, and each event's population."""
    events = check_integer("events", events, 1)
    markers = check_integer("markers", markers, 1, MAX_MARKERS - 1)
    names = [*LINEAGE, *SIGNALLING, *(f"M{number}" for number in range(19, markers + 1))][:markers]
    rng = np.random.default_rng(seed)
    start, end = _profiles(names, stimulated) + rng.normal(0, 0.12, markers).astype(np.float32)  # this file's drift
    shares = np.array([share for share, _, _ in POPULATIONS.values()]) * rng.lognormal(0, 0.2, len(POPULATIONS))
    kinds = rng.choice(len(shares), events, p=shares / shares.sum())

    values = np.empty((events, 1 + markers), np.float32)
    values[:, 0] = np.arange(events)
    for rows in slices(events, 1 << 14):
        kind = kinds[rows]
        maturity = rng.beta(0.6, 0.6, (len(kind), 1))
        size = rng.normal(0, 0.25, (len(kind), 1))
        level = start[kind] + maturity * (end - start)[kind] + size
        spread = np.where(level > 3.5, 0.55, 1.1)  # dim markers are the noisy ones
        counts = rng.poisson(np.exp(level + spread * rng.normal(size=level.shape)))
        values[rows, 1:] = np.where(counts > 0, counts - rng.random(counts.shape), 0)  # as instruments randomise
    channels = ("Time", *(f"Ch{number}Di" for number in range(1, markers + 1)))
    sample = Sample(values, channels, ("", *names), {"$CYT": "simulated CyTOF"}, name)
    return sample, np.array(list(POPULATIONS), object)[kinds]


def _with_debris(sample: Sample, truth: Array, share: float, rng: np.random.Generator) -> tuple[Sample, Array]:
    """Debris is dim in everything, a dead cell takes up cisplatin and every antibody, and a bead has only its metal."""
    kinds = rng.choice(4, len(truth), p=[1 - share, 0.6 * share, 0.25 * share, 0.15 * share])
    stains = sample.events[:, 1:] * np.array([1, 0.08, 0.6, 0.01])[kinds, None]
    stains += (kinds == 2)[:, None] * rng.lognormal(2.5, 0.6, stains.shape)
    levels = np.array([[700, 1, 4], [30, 1, 3], [600, 2, 500], [2, 1500, 1]])[kinds]
    others = levels * rng.lognormal(0, np.where(levels > 100, 0.25, 0.6))
    events = np.hstack([sample.events[:, :1], stains, others], dtype=np.float32)
    channels = (*sample.channels, "Ir191Di", "Ce140Di", "Pt195Di")
    markers = (*sample.markers, "DNA1", "", "Cisplatin")
    truth = np.where(kinds == 0, truth, np.array(["", "debris", "dead", "bead"], object)[kinds])
    return Sample(events, channels, markers, sample.keywords, sample.name), truth


def _profiles(names: list[str], stimulated: bool) -> Array:
    """Log counts [end of the lineage, population, marker]. The numbered markers are dim and vary by population."""
    levels = np.random.default_rng(len(POPULATIONS)).normal(1.0, 0.9, (len(names), len(POPULATIONS))).T
    profiles = np.array([levels, levels], np.float32)
    for row, (population, (_, typical, mature)) in enumerate(POPULATIONS.items()):
        response = RESPONSES.get(population, {}) if stimulated else {}
        for column, name in enumerate(names[: len(LINEAGE) + len(SIGNALLING)]):
            count = typical.get(name, 5 if name in SIGNALLING else BACKGROUND) * response.get(name, 1)
            profiles[:, row, column] = np.log([count, mature.get(name, count)])
    return profiles
