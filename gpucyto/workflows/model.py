"""A SPADE tree together with the way its samples were read, and its file format."""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import InputError, check_choice, check_number
from gpucyto.io.batch import Recipe
from gpucyto.io.compensation import Spillover
from gpucyto.io.files import PathLike, reading, writing
from gpucyto.io.scale import Scale
from gpucyto.io.transforms import Transform
from gpucyto.spade.settings import MAX_POOL, Settings
from gpucyto.spade.tree import Tree

if TYPE_CHECKING:
    from gpucyto.workflows.result import SpadeResult

TREE_FILE = "tree.npz"
TREE_FORMAT = 1
MAX_BYTES = MAX_POOL * 2048
ARRAYS = {"pool": np.float32, "pool_nodes": np.int32, "centers": np.float32, "edges": np.int32}


@dataclass(frozen=True, eq=False)
class SpadeModel:
    tree: Tree
    recipe: Recipe = field(repr=False)
    settings: Settings
    saved_positions: Array | None = field(default=None, repr=False)

    @cached_property
    def positions(self) -> Array:
        """(x, y) of each node, the same in every figure of this tree."""
        from gpucyto.spade.layout import tree_layout

        return tree_layout(self.tree.edges) if self.saved_positions is None else self.saved_positions

    def predict(self, samples: Any, **options: Any) -> "SpadeResult":
        """Map later samples onto the tree. The options are those of `apply_tree`."""
        from gpucyto.workflows.spade import apply_tree

        return apply_tree(self, samples, **options)

    def save(self, path: PathLike) -> None:
        """Write a zip of plain arrays and one JSON text. It holds the pooled cells, and no pickle."""
        spillover = self.recipe.spillover
        about = {
            "format": TREE_FORMAT,
            "markers": self.recipe.markers,
            "transforms": {name: asdict(transform) for name, transform in self.recipe.transforms.items()},
            "compensation": spillover
            if isinstance(spillover, str)
            else vars(spillover) | {"matrix": spillover.matrix.tolist()},
            "technical": self.recipe.technical,
            "scale": {"kind": self.recipe.scale.kind, "top": self.recipe.scale.top},
            "renamed": [[*pair, marker] for pair, marker in self.recipe.renamed.items()],
            "settings": asdict(self.settings),
            "far_distance": float(self.tree.far_distance),
        }
        arrays = {name: getattr(self.tree, name) for name in ARRAYS}
        with writing(Path(path)) as file:
            np.savez(file, about=np.array(json.dumps(about)), positions=self.positions, **arrays)


def load_tree(path: PathLike) -> SpadeModel:
    """Open a saved tree, or the tree of a run folder."""
    path = Path(path) / TREE_FILE if Path(path).is_dir() else Path(path)
    if path.name == TREE_FILE and path.parent.is_dir() and not path.exists():
        raise InputError(f"{path.parent} is not the folder of a SPADE run: it has no {TREE_FILE}.")
    with reading(path) as file:
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to more than 4 GB")
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                about = json.loads(stored["about"].item())
                if about["format"] <= TREE_FORMAT:
                    return _model(about, stored)
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{path} is not a saved tree, or is damaged: {error}") from None
    raise InputError(f"{path} was written by a later gpucyto (format {about['format']}). Upgrade to open it.")


def _model(about: dict[str, Any], stored: Any) -> SpadeModel:
    arrays = {name: np.ascontiguousarray(stored[name], dtype) for name, dtype in ARRAYS.items()}
    tree, positions = (Tree(**arrays, far_distance=float(about["far_distance"])), stored["positions"].astype(float))
    transforms = {name: Transform(**fields) for name, fields in about["transforms"].items()}
    for transform in transforms.values():
        check_choice("transform", transform.kind, ("arcsinh", "logicle", "none"))
        check_number("its parameter", transform.parameter, 0)
    spillover, markers = about["compensation"], tuple(about["markers"])
    if not isinstance(spillover, str):
        spillover = Spillover(tuple(spillover["names"]), np.array(spillover["matrix"], float), spillover["origin"])
    shapes = (tree.pool.shape, tree.centers.shape, tree.edges.shape, positions.shape)
    if (
        shapes != ((len(tree.pool_nodes), len(markers)), (tree.k, len(markers)), (tree.k - 1, 2), (tree.k, 2))
        or not np.array_equal(np.unique(tree.pool_nodes), np.arange(1, tree.k + 1))
        or not np.array_equal(tree.edges[:, 1], np.arange(2, tree.k + 1))
        or not ((tree.edges[:, 0] >= 1) & (tree.edges[:, 0] < tree.edges[:, 1])).all()
        or not (all_finite(tree.pool) and all_finite(positions) and transforms.keys() >= set(markers))
    ):
        raise ValueError("its parts do not fit together")
    renamed = {(channel, own): marker for channel, own, marker in about["renamed"]}
    return SpadeModel(
        tree,
        Recipe(markers, transforms, tuple(about["technical"]), Scale(**about["scale"]), spillover, renamed),
        Settings(**about["settings"]),
        positions,
    )
