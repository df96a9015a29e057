"""Compiling the kernels, laying points out for them, and launching them with checked arguments."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.cuda.binaries import binary_of
from gpucyto.engine.cuda.source import Parameter, Tile, kernel_source, signatures

NO_KEY = np.uint64(2**64 - 1)
INDEX_BITS = np.uint64(2**32 - 1)  # of a key
LAUNCH_WORK = 1 << 38  # marker differences: under a second on a small GPU, so that no display's watchdog ends it
BLOCKS_PER_MULTIPROCESSOR = 16  # enough that the last wave of blocks is a small share of the launch


class Columns(NamedTuple):
    """Points on the device, marker by marker, padded to whole tiles."""

    words: Array
    size: int


class Kernels:
    """The kernels of one metric and tile shape, on the current device."""

    def __init__(self, cupy: Any, metric: str, tile: Tile) -> None:
        self._module = cupy.cuda.Module()
        self._module.load(binary_of(cupy, kernel_source(metric, tile)))
        self.xp, self.tile, self._signatures = cupy, tile, signatures(metric)
        self._blocks = BLOCKS_PER_MULTIPROCESSOR * cupy.cuda.Device().attributes["MultiProcessorCount"]

    def queries(self, points: Array) -> Columns:
        return self._columns(points, self.tile.queries)

    def refs(self, points: Array) -> Columns:
        return self._columns(points, self.tile.refs)

    def nearest_keys(self, queries: Array, refs: Array, k: int) -> Array:
        """[query, rank]: a distance's bits above a reference's index."""
        least = self.xp.full((len(queries), k), NO_KEY, np.uint64)
        if k == 1:
            self.reduce("nearest", self.queries(queries), self.refs(refs), least)
        else:
            self.reduce("k_nearest", self.queries(queries), self.refs(refs), k, least)
        return least

    def nearest_keys_in_sample(self, queries: Array, refs: Array, k: int, stride: int) -> Array:
        """The same among every `stride`-th reference, with their indices among all."""
        keys = self.nearest_keys(queries, refs[::stride], k)
        return keys + (keys & INDEX_BITS) * np.uint64(stride - 1)

    def reduce(self, kernel: str, queries: Columns, refs: Columns, *arguments: Any) -> None:
        """Launch a kernel of the tiled loop. With few queries, the references are split across blocks too."""
        query_tiles, ref_tiles = (queries.words.shape[1] // self.tile.queries, refs.words.shape[1] // self.tile.refs)
        grid = (query_tiles, min(ref_tiles, max(1, self._blocks // query_tiles)))
        problem = (queries.words, refs.words, queries.size, refs.size, len(queries.words))
        self.launch(kernel, grid, *problem, *arguments)

    def launch(self, kernel: str, grid: tuple[int, ...], *arguments: Any) -> None:
        pairs = zip(self._signatures[kernel], arguments, strict=True)
        checked = tuple(self._checked(parameter, value) for parameter, value in pairs)
        self._module.get_function(kernel)(grid, (self.tile.side**2,), checked)

    def _checked(self, parameter: Parameter, value: Any) -> Any:
        """CuPy hands a kernel whatever bytes it is given."""
        if not parameter.is_array:
            return parameter.dtype(value)
        if isinstance(value, self.xp.ndarray) and value.dtype == parameter.dtype and value.flags.c_contiguous:
            return value
        raise TypeError(f"{parameter.name} must be a contiguous device array of {parameter.dtype.__name__}")

    def _columns(self, points: Array, tile: int) -> Columns:
        words = self.xp.empty((points.shape[1], -(-len(points) // tile) * tile), points.dtype)
        words[:, : len(points)] = points.T
        words[:, len(points) :] = np.nan if points.dtype == np.float32 else 0
        return Columns(words, len(points))


@cache
def compiled(cupy: Any, device: int, metric: str, tile: Tile) -> Kernels:
    """`device` is the current one: a module is loaded into each device's context separately."""
    return Kernels(cupy, metric, tile)
