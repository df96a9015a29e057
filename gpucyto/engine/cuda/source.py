"""The CUDA source as NVRTC gets it. Nothing here needs CuPy or a GPU."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[2]
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
WORDS: dict[str, type[np.generic]] = {"Manhattan": np.float32, "Euclidean": np.float32, "Bytes": np.uint32}
ENTRY_POINTS = {"Bytes": "filter.cu", "Sample": "sample.cu"}
C_TYPES: dict[str, type[np.generic]] = {
    "float": np.float32,
    "double": np.float64,
    "int": np.int32,
    "unsigned": np.uint32,
    "Index": np.int64,
    "Key": np.uint64,
}


@dataclass(frozen=True)
class Tile:
    """A block is `side` x `side` threads of `rows` x `columns` pairs, and stages `slab` markers at a time."""

    side: int = 16
    rows: int = 8
    columns: int = 8
    slab: int = 32

    @property
    def queries(self) -> int:
        return self.side * self.rows

    @property
    def refs(self) -> int:
        return self.side * self.columns


# The first is used. The GPU check times them all.
TILES = (Tile(), Tile(columns=4), Tile(rows=4), Tile(side=8, slab=16))


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: type[np.generic]
    is_array: bool


def kernel_source(metric: str, tile: Tile) -> str:
    """One text with no includes, for one of the structs in metrics.cuh, or for "Sample"."""
    defines = {"METRIC": metric, **{name.upper(): value for name, value in vars(tile).items()}}
    entry_points = _flatten(ENTRY_POINTS.get(metric, "distances.cu"))
    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + entry_points


def signatures(metric: str) -> dict[str, list[Parameter]]:
    """The parameters of each of a metric's kernels, read from the source."""
    source = kernel_source(metric, Tile())
    types = C_TYPES | {"Word": WORDS.get(metric, np.float32)}
    return {
        kernel: [
            Parameter(name, types[c_type], bool(star))
            for c_type, star, name in re.findall(r"(\w+)(\*?) (\w+)\s*(?:,|$)", parameters)
        ]
        for kernel, parameters in re.findall(r"^KERNEL (\w+)\((.*?)\)", source, re.MULTILINE | re.DOTALL)
    }


def _flatten(name: str) -> str:
    text = (KERNELS / name).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda include: _flatten(include[1]), text, flags=re.MULTILINE)
