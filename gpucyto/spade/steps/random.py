"""Randomness that depends on the seed and the data, but not on a file's name or its place in the batch."""

import zlib

import numpy as np

from gpucyto.engine.arrays import Array, Rows, lowest


def generator_for(points: Rows, seed: int) -> np.random.Generator:
    """Only its `random` method is used: NumPy may change the streams of the others between versions."""
    some = points[:: max(1, len(points) // 64)].astype("<f4") + np.float32(0)
    return np.random.default_rng([seed, len(points), zlib.crc32(some.tobytes())])


def draw(rng: np.random.Generator, population: int, count: int) -> Array:
    """Up to `count` different indices, in random order."""
    return lowest(rng.random(population), count)


def draw_in_order(rng: np.random.Generator, population: int, count: int) -> Array:
    """One random index from each of `count` runs of about equal length. The time does not grow with the population."""
    borders = np.arange(count + 1) * population // count
    return borders[:-1] + (rng.random(count) * np.diff(borders)).astype(np.int64)
