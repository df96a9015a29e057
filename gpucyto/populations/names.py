"""Names from markers, such as "CD3+ CD4+ CD45RA-".

When the tree is fitted, each marker gets a threshold between negative and positive, and each node the share of its
cells above that. A population's name starts with the few markers that it has and most other cells lack. Markers
that it lacks follow for as long as they rule out many of the cells that the name would still describe. These choices
weigh other cells by their number, and not by how they are grouped, so a small population that comes and goes with
the seed does not rename the large ones. Markers are written in the panel's order, positive ones first.

Where two names are still the same, the smaller population adds the marker in which it differs most from the larger,
as "-", "lo", "+" or "++". If that does not part them either, it is numbered: "CD3+ CD4+ #2".
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.populations.clusters import cluster_sums, weighted_means
from gpucyto.populations.contacts import CellGraph

BACKGROUND_PERCENTILE = 5  # of a typical marker: where a cell that lacks it lies
THRESHOLD_LIMITS = (0.2, 0.5)  # of the range above background: noise is never positive, and bright always is
THRESHOLD_CELLS = 10_000  # more do not move a threshold
MOST_POSITIVE = 3  # markers in a name
MOST_NEGATIVE = 2
MOST_ADDED = 2  # to part two equal names
CLEAR_SHARE = 0.6  # of a population's cells must be on the side of the threshold that its name says
CLEAR_CONTRAST = 0.2  # a positive marker is on in this much more of the population than of the other cells
WEAKEST_POSITIVE = 0.25  # of the best positive marker's score; weaker ones are mostly spillover
MANY_CELLS = 0.4  # a negative marker rules out this share of the others described, and of the population's size
WEAKEST_ADDED = 0.5  # of the largest difference between two namesakes; a smaller one is not what parts them
ONLY_POPULATION = "all cells"
NO_MARKERS = "other cells"  # a population that is on neither side of any threshold that would tell it from others


@dataclass(frozen=True, eq=False)
class MarkerLevels:
    """What naming needs, beside the centres and sizes of the nodes."""

    background: float  # the value of a marker that a cell lacks
    thresholds: Array = field(repr=False)  # a cell above its marker's is positive
    positive_shares: Array = field(repr=False)  # [node, marker]


def marker_levels(graph: CellGraph, nodes: Array, k: int, engine: Backend) -> MarkerLevels:
    """`nodes` numbers the graph's cells from 0, and has every node."""
    cells = graph.cells[graph.linked[:THRESHOLD_CELLS]].astype(np.float64)
    background = float(np.median(np.percentile(cells, BACKGROUND_PERCENTILE, axis=0)))
    on_scale = np.clip((cells - background) / graph.marker_range, 0, 1)
    splits = np.clip([_best_split(column) for column in on_scale.T], *THRESHOLD_LIMITS)
    thresholds = background + splits * graph.marker_range
    positives = cluster_sums((graph.cells > thresholds).astype(np.float32), nodes, k, engine)
    return MarkerLevels(background, thresholds, (positives / np.bincount(nodes)[:, None]).astype(np.float32))


def name_populations(
    populations: Array, markers: Sequence[str], centers: Array, sizes: Array, levels: MarkerLevels
) -> list[str]:
    """A different name for each population. `populations` numbers the nodes from 0, and `sizes` are the nodes'."""
    if not populations.any():
        return [ONLY_POPULATION]
    markers = [_plain(marker, place) for place, marker in enumerate(markers)]
    shares = levels.positive_shares.astype(np.float64)
    totals = np.bincount(populations, sizes)
    means = weighted_means(centers, populations, sizes)
    own_shares = weighted_means(shares, populations, sizes)
    contrasts = own_shares - _of_other_cells(own_shares, totals)

    named: dict[str, int] = {}
    for population in np.argsort(-totals, kind="stable").tolist():
        own = own_shares[population]
        other_cells = np.where(populations == population, 0.0, sizes)
        signs = _positive_markers(own, contrasts[population], means[population] - levels.background)
        signs |= _negative_markers(own, totals[population], shares, other_cells, list(signs))
        for _ in range(MOST_ADDED):
            if (namesake := named.get(_written(signs, markers))) is not None:
                signs |= _telling_marker(means[population], means[namesake], levels.thresholds, signs)
        named[_unused(_written(signs, markers), named)] = population
    return sorted(named, key=named.__getitem__)


def _best_split(values: Array) -> float:
    """Otsu's threshold: halfway between the means of the two sides, for the split that leaves least variance."""
    ordered = np.sort(values)
    if ordered[0] == ordered[-1]:
        return float(ordered[0])
    sums = np.cumsum(ordered)
    below = np.arange(1, len(ordered))
    above = len(ordered) - below
    low = sums[:-1] / below
    high = (sums[-1] - sums[:-1]) / above
    best = (below * above * np.square(high - low)).argmax()
    return float(low[best] + high[best]) / 2


def _of_other_cells(means: Array, totals: Array) -> Array:
    """For each population, the mean of all the cells outside it."""
    sums = means * totals[:, None]
    return (sums.sum(axis=0) - sums) / np.maximum(totals.sum() - totals, 1)[:, None]


def _positive_markers(own: Array, contrast: Array, brightness: Array) -> dict[int, str]:
    """`own` is the population's share of positive cells, and `contrast` is that less the other cells' share."""
    clear = np.flatnonzero((own >= CLEAR_SHARE) & (contrast >= CLEAR_CONTRAST))
    scores = contrast * brightness
    best = clear[np.argsort(-scores[clear], kind="stable")[:MOST_POSITIVE]].tolist()
    return {marker: "+" for marker in best if scores[marker] >= WEAKEST_POSITIVE * scores[best[0]]}


def _negative_markers(
    own: Array, size: float, shares: Array, other_cells: Array, positive: list[int]
) -> dict[int, str]:
    """`other_cells` counts each node's cells outside the population. Markers are taken as independent in a node."""
    signs: dict[int, str] = {}
    described = other_cells.copy()
    for marker in positive:
        described *= shares[:, marker]
    lacked = own <= 1 - CLEAR_SHARE
    for _ in range(MOST_NEGATIVE):
        nodes = np.flatnonzero(described)
        ruled_out = (described[nodes, None] * shares[nodes]).sum(axis=0)
        gains = np.where(lacked, ruled_out - own * described.sum(), 0)  # beyond what it rules out of its own cells
        marker = int(gains.argmax())
        needs_a_marker = not positive and not signs
        if gains[marker] <= (0 if needs_a_marker else MANY_CELLS * max(size, described.sum())):
            break
        signs[marker] = "-"
        lacked[marker] = False
        described *= 1 - shares[:, marker]
    return signs


def _telling_marker(own: Array, namesake: Array, thresholds: Array, signs: dict[int, str]) -> dict[int, str]:
    """The marker with the largest difference of means, of those that would change the name."""
    differences = np.abs(own - namesake)
    large = np.flatnonzero(differences > WEAKEST_ADDED * differences.max())
    for marker in large[np.argsort(-differences[large], kind="stable")].tolist():
        positive = own[marker] > thresholds[marker]
        if positive != (namesake[marker] > thresholds[marker]):
            sign = "+" if positive else "-"
        elif own[marker] > namesake[marker]:
            sign = "++" if positive else "lo"
        else:
            sign = "lo" if positive else "-"
        if signs.get(marker) != sign:
            return {marker: sign}
    return {}


def _written(signs: dict[int, str], markers: Sequence[str]) -> str:
    order = sorted(signs, key=lambda marker: (signs[marker] == "-", marker))
    return " ".join(markers[marker] + signs[marker] for marker in order) or NO_MARKERS


def _unused(name: str, taken: dict[str, int]) -> str:
    numbered = name
    number = 1
    while numbered in taken:
        number += 1
        numbered = f"{name} #{number}"
    return numbered


def _plain(marker: str, place: int) -> str:
    """In ASCII and with no spaces, which part the markers of a name. A Greek letter becomes its initial."""
    letters = []
    for letter in unicodedata.normalize("NFKD", "_".join(marker.split())):
        words = unicodedata.name(letter, "").split()
        if letter.isascii():
            letters.append(letter)
        elif words[:1] == ["GREEK"]:
            letters.append(words[-1][0].lower())
    return "".join(letters) or f"marker{place + 1}"
