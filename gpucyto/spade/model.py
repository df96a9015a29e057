"""A SPADE tree together with its recipe and groups, and the file that they are saved in."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

import gpucyto as gc
from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import InputError
from gpucyto.io.files import reading, writing
from gpucyto.methods import PublicFunction
from gpucyto.options import PathLike
from gpucyto.populations.hierarchy import Grouping
from gpucyto.preprocess.alignment.samples import Alignment
from gpucyto.preprocess.alignment.saved import alignment_from_stored, alignment_to_stored
from gpucyto.preprocess.recipe import Recipe
from gpucyto.preprocess.saved import recipe_from_json, recipe_to_json, with_checked_scale
from gpucyto.spade.steps.settings import MAX_POOL, Settings
from gpucyto.spade.steps.tree import Tree
from gpucyto.spade.tree_formats import tree_from_format_1, tree_from_stored, tree_to_stored
from gpucyto.stats.quality import UsualSample
from gpucyto.study.folder import TREE_FILE
from gpucyto.study.graph import Graph

TREE_FORMAT = 3
MAX_BYTES = MAX_POOL * 2048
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
class SpadeModel:
    """A SPADE tree together with the way that its samples were read: all that labelling later samples needs.

    Attributes
    ----------
    tree
        The nodes' centres and edges.
    recipe
        The markers, transforms and compensation.
    settings
        The settings that the tree was built with.
    """

    tree: Tree
    recipe: Recipe = field(repr=False)
    settings: Settings
    chosen: Grouping | None = field(default=None, repr=False)  # None stands for the automatic populations
    saved_positions: Array | None = field(default=None, repr=False)
    usual_sample: UsualSample | None = field(default=None, repr=False)  # of the tree's own batch, if that is known
    alignment: Alignment | None = field(default=None, repr=False)  # trees of formats 1 and 2 have none

    if TYPE_CHECKING:
        predict = gc.apply_tree
    else:
        predict = PublicFunction("apply_tree")

    @cached_property
    def positions(self) -> Array:
        """(x, y) of each node, the same in every figure of this tree."""
        if self.saved_positions is not None:
            return self.saved_positions
        from gpucyto.plotting.layout import radii_of, tree_layout

        sizes = self.tree.node_sizes
        return tree_layout(self.tree.edges, radii_of(sizes / sizes.max()))

    @cached_property
    def graph(self) -> Graph:
        """:meta private:"""
        tree = self.tree
        return Graph(tree.name, tree.centers, tree.edges, tree.support, self.positions, float(tree.background))

    @cached_property
    def grouping(self) -> Grouping:
        """:meta private:"""
        return self.chosen or self.suggest_grouping(None)

    @property
    def groups(self) -> pd.Series:
        """Each grouped node's group: those that the tree was fitted with, or else its automatic populations."""
        return self.grouping.groups

    @property
    def cuts(self) -> pd.DataFrame:
        """A row for each threshold of the cell types: its ``value`` on the transformed scale, and its ``valley``.

        That is the share of the lower peak that is missing there: 0 for none, and 1 for two peaks that lie apart.
        A cut is ``doubtful`` if it has no valley, and yet rules out many cells.
        """
        cuts = self.tree.cuts
        columns = ["parent", "cell_type", "marker", "sign", "value", "depth", "doubtful"]
        table = pd.DataFrame({name: cuts[name] if len(cuts) else [] for name in columns})
        return table.assign(marker=[self.recipe.markers[at] for at in table["marker"]]).rename(
            columns={"depth": "valley"}
        )

    def suggest_grouping(self, count: int | None) -> Grouping:
        """:meta private:"""
        return Grouping.of_paths(dict(enumerate(self.tree.paths(count, self.recipe.markers), 1)))

    def suggest_groups(self, count: int | Literal["auto"] = "auto") -> pd.Series:
        """Each node's population, named by its markers. Each is one piece of the tree, and the numbers nest.

        Parameters
        ----------
        count
            The number of populations. By default, as many as the cells show.
        """
        return self.suggest_grouping(None if count == "auto" else count).groups

    def save(self, path: PathLike) -> None:
        """Save the tree, for `load_tree`. The file holds plain arrays and one JSON text, and no pickle.

        Parameters
        ----------
        path
            The file to write, usually ``tree.npz``.
        """
        numbers, arrays = tree_to_stored(self.tree)
        aligned, curves = alignment_to_stored(self.alignment)
        about = {
            "format": TREE_FORMAT,
            **recipe_to_json(self.recipe),
            "settings": asdict(self.settings),
            "groups": [[int(node), name] for node, name in self.groups.items()],
            "hierarchy": self.grouping.hierarchy.to_dict(),
            "usual_sample": self.usual_sample and asdict(self.usual_sample),
            "alignment": aligned,
            **numbers,
        }
        with writing(Path(path)) as file:
            np.savez(file, about=np.array(json.dumps(about)), positions=self.positions, **arrays, **curves)

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.is_dir():
            if not (path / TREE_FILE).exists():
                raise InputError(f"{path} is not the folder of a run with a SPADE tree: it has no {TREE_FILE}.")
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
        recipe = recipe_from_json(about)
        if about["format"] == 1:
            settings = Settings(**about["settings"], upsampling="cell", tree="mst", align="none")
            tree = tree_from_format_1(about, stored, len(recipe.markers))
            recipe = with_checked_scale(recipe, tree.centers)
            groups = None
        else:
            settings = Settings(**{"align": "none"} | about["settings"])
            tree = tree_from_stored(about, stored, len(recipe.markers))
            groups = Grouping.of_parents(
                {int(node): str(name) for node, name in about["groups"]}, about.get("hierarchy", {})
            )
        positions = stored["positions"].astype(float)
        has_its_nodes = groups is None or groups.groups.index.isin(range(1, tree.k + 1)).all()
        if positions.shape != (tree.k, 2) or not all_finite(positions) or not has_its_nodes:
            raise ValueError("its parts do not fit together")
        usual = UsualSample(**about["usual_sample"]) if about.get("usual_sample") else None
        alignment = alignment_from_stored(about.get("alignment"), stored, len(recipe.markers))
        return cls(tree, recipe, settings, groups, positions, usual, alignment)
