"""A SPADE tree together with its recipe, and the file that they are saved in."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import InputError
from gpucyto.io.files import reading, writing
from gpucyto.options import PathLike
from gpucyto.preprocess.recipe import Recipe
from gpucyto.preprocess.saved import recipe_from_json, recipe_to_json
from gpucyto.spade.steps.layout import tree_layout
from gpucyto.spade.steps.settings import MAX_POOL, Settings
from gpucyto.spade.steps.tree import Tree

TREE_FILE = "tree.npz"
TREE_FORMAT = 1
MAX_BYTES = MAX_POOL * 2048
ARRAYS = {"pool": np.float32, "pool_nodes": np.int32, "centers": np.float32, "edges": np.int32}
SIGNS_OF_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, eq=False)
class FittedTree:
    """All that labelling later samples needs."""

    tree: Tree
    recipe: Recipe = field(repr=False)
    settings: Settings
    saved_positions: Array | None = field(default=None, repr=False)

    @cached_property
    def positions(self) -> Array:
        """(x, y) of each node, the same in every figure of this tree."""
        return tree_layout(self.tree.edges) if self.saved_positions is None else self.saved_positions

    def save(self, path: PathLike) -> None:
        """Save the tree, for `load_tree`. The file holds plain arrays and one JSON text, and no pickle.

        Parameters
        ----------
        path
            The file to write, usually ``tree.npz``.
        """
        about = {
            "format": TREE_FORMAT,
            **recipe_to_json(self.recipe),
            "settings": asdict(self.settings),
            "far_distance": float(self.tree.far_distance),
        }
        arrays = {name: getattr(self.tree, name) for name in ARRAYS}
        with writing(Path(path)) as file:
            np.savez(file, about=np.array(json.dumps(about)), positions=self.positions, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.is_dir():
            if not (path / TREE_FILE).exists():
                raise InputError(f"{path} is not the folder of a SPADE run: it has no {TREE_FILE}.")
            path /= TREE_FILE
        with reading(path) as file:
            try:
                if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                    raise ValueError("it unpacks to more than 4 GB")
                file.seek(0)
                with np.load(file, allow_pickle=False) as stored:
                    about = json.loads(stored["about"].item())
                    if about["format"] <= TREE_FORMAT:
                        return cls._from_stored(about, stored)
            except SIGNS_OF_DAMAGE as error:
                raise InputError(f"{path} is not a saved tree, or is damaged: {error}") from None
        raise InputError(f"{path} was written by a later gpucyto (format {about['format']}). Upgrade to open it.")

    @classmethod
    def _from_stored(cls, about: Mapping[str, Any], stored: Mapping[str, Array]) -> Self:
        arrays = {name: np.ascontiguousarray(stored[name], dtype) for name, dtype in ARRAYS.items()}
        tree = Tree(**arrays, far_distance=float(about["far_distance"]))
        recipe = recipe_from_json(about)
        positions = stored["positions"].astype(float)
        if not _fit_together(tree, positions, len(recipe.markers)):
            raise ValueError("its parts do not fit together")
        return cls(tree, recipe, Settings(**about["settings"]), positions)


def _fit_together(tree: Tree, positions: Array, markers: int) -> bool:
    nodes = np.arange(1, tree.k + 1)
    return (
        tree.pool.shape == (len(tree.pool_nodes), markers)
        and tree.centers.shape == (tree.k, markers)
        and tree.edges.shape == (tree.k - 1, 2)
        and positions.shape == (tree.k, 2)
        and np.array_equal(np.unique(tree.pool_nodes), nodes)
        and np.array_equal(tree.edges[:, 1], nodes[1:])
        and bool(((tree.edges[:, 0] >= 1) & (tree.edges[:, 0] < tree.edges[:, 1])).all())
        and all_finite(tree.pool)
        and all_finite(positions)
    )
