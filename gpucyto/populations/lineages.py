"""A few lineages above the populations that were found, by average linkage of the populations' means."""

import re
from collections.abc import Sequence

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.populations.clusters import renumber, weighted_means

MOST_LINEAGES = 12
FEW_POPULATIONS = 8  # can be read as a list
WITHIN_LINEAGE = 0.5  # of the mean distance between cells of two populations: subsets lie closer than this
SMALL_SHARE = 0.002  # of the cells: a smaller lineage is the first to give way when there are too many
# Immunologists know a lineage by these, so they count for more in its making and in its name.
LINEAGE_MARKER = re.compile(r"CD(3e?|4|8a?|14|15|19|20|34|56|66b?|123)|B220|Ly6G|NK1\.1|SiglecF|TCRgd", re.IGNORECASE)
LINEAGE_WEIGHT = 2


def lineage_weights(markers: Sequence[str]) -> Array:
    return np.array([LINEAGE_WEIGHT if LINEAGE_MARKER.fullmatch(marker) else 1 for marker in markers])


def find_lineages(populations: Array, centers: Array, sizes: Array) -> Array:
    """Each node's lineage, from 0. `populations` numbers the nodes from 0, and `sizes` are the nodes'."""
    count = int(populations.max()) + 1
    if count <= FEW_POPULATIONS:
        return populations
    means = weighted_means(centers, populations, sizes)
    shares = np.bincount(populations, sizes) / sizes.sum()
    distances = np.sqrt(np.square(means[:, None] - means).sum(axis=2))
    pairs = shares * shares[:, None] * (1 - np.eye(count))
    limit = WITHIN_LINEAGE * (distances * pairs).sum() / pairs.sum()
    np.fill_diagonal(distances, np.inf)

    lineages = np.arange(count)
    for left in range(count, 1, -1):
        costs = distances
        if distances.min() > limit:
            if left <= MOST_LINEAGES:
                break
            costs = distances * np.minimum(np.minimum(shares, shares[:, None]) / SMALL_SHARE, 1)
        stay, go = divmod(int(costs.argmin()), count)
        merged = (shares[stay] * distances[stay] + shares[go] * distances[go]) / (shares[stay] + shares[go])
        distances[stay] = distances[:, stay] = merged
        distances[go] = distances[:, go] = np.inf
        shares[stay] += shares[go]
        lineages[lineages == go] = stay
    return renumber(lineages)[populations]
