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
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.populations.clusters import cluster_sums, weighted_means
from gpucyto.populations.contacts import CellGraph
from gpucyto.populations.lineages import lineage_weights
from gpucyto.populations.thresholds import MEASURED_CELLS, Ruler

MOST_ADDED = 2  # to part two equal names
CLEAR_SHARE = 0.6  # of a population's cells must be on the side of the threshold that its name says
CLEAR_CONTRAST = 0.2  # a positive marker is on in this much more of the population than of the other cells
WEAKEST_POSITIVE = 0.25  # of the best positive marker's score; weaker ones are mostly spillover
MANY_CELLS = 0.4  # a negative marker rules out this share of the others described, and of the population's size
WEAKEST_ADDED = 0.5  # of the largest difference between two namesakes; a smaller one is not what parts them
ONLY_POPULATION = "all cells"
NO_MARKERS = "other cells"  # a population that is on neither side of any threshold that would tell it from others


class Length(NamedTuple):
    """The most markers in a name."""

    positive: int
    negative: int


FULL = Length(3, 2)
BRIEF = Length(2, 1)  # for each half of a name that has a lineage


@dataclass(frozen=True, eq=False)
class MarkerLevels:
    """What naming needs, beside the centres and sizes of the nodes."""

    background: float  # the value of a marker that a cell lacks
    thresholds: Array = field(repr=False)  # a cell above its marker's is positive
    positive_shares: Array = field(repr=False)  # [node, marker]


def marker_levels(graph: CellGraph, nodes: Array, k: int, engine: Backend) -> MarkerLevels:
    """`nodes` numbers the graph's cells from 0, and has every node."""
    cells = graph.linked_cells[:MEASURED_CELLS]
    ruler = Ruler.of(graph)
    thresholds = np.array([ruler.split(column) for column in cells.T])
    positives = cluster_sums((graph.cells > thresholds).astype(np.float32), nodes, k, engine)
    return MarkerLevels(ruler.background, thresholds, (positives / np.bincount(nodes)[:, None]).astype(np.float32))


def name_in_lineages(
    lineages: Array, populations: Array, markers: Sequence[str], centers: Array, sizes: Array, levels: MarkerLevels
) -> list[tuple[str, ...]]:
    """Each node's lineage and population, or just the one name if they are the same cells.

    A population's name is its lineage's, and then what sets it apart from the others there.
    """
    if lineages.max() == populations.max():
        return [
            (name,)
            for name in np.array(name_populations(populations, markers, centers, sizes, levels))[populations].tolist()
        ]
    is_positive = weighted_means(levels.positive_shares, populations, sizes)[populations] > 0.5
    in_lineage = weighted_means(is_positive, lineages, sizes)
    is_mixed = (in_lineage > 1e-9) & (in_lineage < 1 - 1e-9)  # such a marker names the populations, and not the lineage
    leading = name_populations(lineages, markers, centers, sizes, levels, BRIEF, is_mixed)
    taken = dict.fromkeys(leading, 0)
    paths: dict[int, tuple[str, ...]] = {}
    for lineage, lead in enumerate(leading):
        nodes = np.flatnonzero(lineages == lineage)
        members, within = np.unique(populations[nodes], return_inverse=True)
        if len(members) == 1:
            paths[members[0]] = (lead,)
            continue
        own = replace(levels, positive_shares=levels.positive_shares[nodes])
        for member, added in zip(
            members, name_populations(within, markers, centers[nodes], sizes[nodes], own, BRIEF), strict=True
        ):
            words = [word for word in added.split() if word not in lead.split()]
            name = _unused(" ".join([lead, *(["other"] if added == NO_MARKERS or not words else words)]), taken)
            taken[name] = 0
            paths[member] = (lead, name)
    return [paths[population] for population in populations]


def name_populations(
    populations: Array,
    markers: Sequence[str],
    centers: Array,
    sizes: Array,
    levels: MarkerLevels,
    most: Length = FULL,
    is_mixed: Array | None = None,
) -> list[str]:
    """A different name for each population. `populations` numbers the nodes from 0, and `sizes` are the nodes'."""
    if not populations.any():
        return [ONLY_POPULATION]
    markers = [_plain(marker, place) for place, marker in enumerate(markers)]
    weights = lineage_weights(markers)
    shares = levels.positive_shares.astype(np.float64)
    totals = np.bincount(populations, sizes)
    means = weighted_means(centers, populations, sizes)
    own_shares = weighted_means(shares, populations, sizes)
    if is_mixed is not None:
        own_shares[is_mixed] = 0.5
    contrasts = own_shares - _of_other_cells(own_shares, totals)

    named: dict[str, int] = {}
    for population in np.argsort(-totals, kind="stable").tolist():
        own = own_shares[population]
        other_cells = np.where(populations == population, 0.0, sizes)
        signs = _positive_markers(
            own, contrasts[population], weights * (means[population] - levels.background), most.positive
        )
        signs |= _negative_markers(own, totals[population], shares, other_cells, list(signs), most.negative)
        for _ in range(MOST_ADDED):
            if (namesake := named.get(_written(signs, markers))) is not None:
                signs |= _telling_marker(means[population], means[namesake], levels.thresholds, signs)
        named[_unused(_written(signs, markers), named)] = population
    return sorted(named, key=named.__getitem__)


def _of_other_cells(means: Array, totals: Array) -> Array:
    """For each population, the mean of all the cells outside it."""
    sums = means * totals[:, None]
    return (sums.sum(axis=0) - sums) / np.maximum(totals.sum() - totals, 1)[:, None]


def _positive_markers(own: Array, contrast: Array, brightness: Array, most: int) -> dict[int, str]:
    """`own` is the population's share of positive cells, and `contrast` is that less the other cells' share."""
    clear = np.flatnonzero((own >= CLEAR_SHARE) & (contrast >= CLEAR_CONTRAST))
    scores = contrast * brightness
    best = clear[np.argsort(-scores[clear], kind="stable")[:most]].tolist()
    return {marker: "+" for marker in best if scores[marker] >= WEAKEST_POSITIVE * scores[best[0]]}


def _negative_markers(
    own: Array, size: float, shares: Array, other_cells: Array, positive: list[int], most: int
) -> dict[int, str]:
    """`other_cells` counts each node's cells outside the population. Markers are taken as independent in a node."""
    signs: dict[int, str] = {}
    described = other_cells.copy()
    for marker in positive:
        described *= shares[:, marker]
    lacked = own <= 1 - CLEAR_SHARE
    for _ in range(most):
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
