"""The k nearest references at a large k, where keeping each query's list in order would cost k squared.

A short list from an evenly spaced sample of the references gives each query a bound, within which about 2k of all the
references lie. One pass gathers those, and they are sorted. The rare query that finds too few or too many keeps a long
list after all.
"""

import numpy as np

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.cuda.launch import LAUNCH_WORK, NO_KEY, Kernels

SHORT_LIST = 32  # which leaves the number within a bound uncertain by a fifth
ROOM = 4  # times k, for the keys within a query's bound
HAND_DOWN_WORK = 500  # times k squared: about what keeping a list in order adds for a query, in marker differences


def nearest_keys(kernels: Kernels, queries: Array, refs: Array, k: int) -> Array:
    """As `Kernels.nearest_keys` gives them."""
    if k <= SHORT_LIST:
        return kernels.nearest_keys(queries, refs, k)
    xp = kernels.xp
    capacity = min(ROOM * k, len(refs))
    bounds = xp.full(len(queries), NO_KEY, np.uint64)
    if capacity < len(refs):
        in_sample = kernels.nearest_keys_in_sample(queries, refs, SHORT_LIST, stride=2 * k // SHORT_LIST)
        bounds = xp.ascontiguousarray(in_sample[:, -1])

    counts = xp.zeros(len(queries), np.int32)
    found = xp.full((len(queries), capacity), NO_KEY, np.uint64)
    kernels.reduce("keys_up_to", kernels.queries(queries), kernels.refs(refs), bounds, capacity, counts, found)
    keys = xp.sort(found, axis=1)[:, :k]

    misled = xp.flatnonzero((counts < k) | (counts > capacity))
    for some in slices(len(misled), LAUNCH_WORK // (HAND_DOWN_WORK * k * k)):
        keys[misled[some]] = kernels.nearest_keys(queries[misled[some]], refs, k)
    return keys
