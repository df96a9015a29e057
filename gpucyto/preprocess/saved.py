"""A recipe as JSON, as a saved tree holds it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import check_choice, check_number, check_positive
from gpucyto.io.spillover import Spillover
from gpucyto.preprocess.gates.choice import parse_positive
from gpucyto.preprocess.gates.saved import gate_from_json, gate_to_json
from gpucyto.preprocess.recipe import Recipe
from gpucyto.preprocess.scale.kinds import Scale, scale_of
from gpucyto.preprocess.scale.transforms import UNCHANGED, Transform
from gpucyto.preprocess.shapes import TRANSFORMED_BELOW


def recipe_to_json(recipe: Recipe) -> dict[str, Any]:
    compensation: Any = recipe.spillover
    if isinstance(compensation, Spillover):
        compensation = vars(compensation) | {"matrix": compensation.matrix.tolist()}
    return {
        "markers": recipe.markers,
        "transforms": {name: asdict(transform) for name, transform in recipe.transforms.items()},
        "technical": recipe.technical,
        "scale": {name: getattr(recipe.scale, name) for name in ("kind", "top", "cofactor", "is_displayed")},
        "always_transforms": recipe.always_transforms,
        "compensation": compensation,
        "renamed": [[channel, in_file, marker] for (channel, in_file), marker in recipe.renamed.items()],
        "gate": gate_to_json(recipe.gate),
        "positive": {name: str(expression) for name, expression in recipe.positive.items()},
        "reasons": recipe.reasons,
        "left_out": recipe.left_out,
    }


def recipe_from_json(saved: Mapping[str, Any]) -> Recipe:
    """Raises ValueError, LookupError or TypeError if the JSON is damaged."""
    markers = tuple(saved["markers"])
    transforms = {name: _transform(**fields) for name, fields in saved["transforms"].items()}
    is_changed = any([transforms[marker] != UNCHANGED for marker in markers])  # noqa: C419 (each must have one)
    scale = scale_of(saved["scale"]["kind"], check_positive("top", saved["scale"]["top"]))
    scale = replace(scale, cofactor=check_positive("cofactor", saved["scale"].get("cofactor", scale.cofactor)))
    scale = replace(scale, is_displayed=bool(saved["scale"].get("is_displayed")))
    spillover = saved["compensation"]
    if spillover == "auto" and "reasons" not in saved:
        spillover = "file"  # which is what "auto" meant when the tree was built
    if not isinstance(spillover, str):
        spillover = Spillover(tuple(spillover["names"]), np.array(spillover["matrix"], float), spillover["origin"])
    return Recipe(
        markers,
        transforms,
        technical=tuple(saved["technical"]),
        scale=scale,
        # Format 1 does not say. But only the user can have asked to transform what passed for transformed.
        always_transforms=saved.get("always_transforms", is_changed and scale.kind == "already transformed"),
        spillover=spillover,
        renamed={(channel, in_file): marker for channel, in_file, marker in saved["renamed"]},
        reasons=saved.get("reasons", {}),
        left_out=saved.get("left_out", {}),
        gate=gate_from_json(saved.get("gate")),
        positive=parse_positive(saved.get("positive")),
    )


def with_checked_scale(recipe: Recipe, centers: Array) -> Recipe:
    """Format 1 took a DataFrame for transformed, however large its values. The tree's centres show them."""
    if recipe.scale.kind == "already transformed" and np.abs(centers).max() > TRANSFORMED_BELOW:
        return replace(recipe, scale=Scale("unclear"))
    return recipe


def _transform(kind: Any, parameter: float) -> Transform:
    check_choice("transform", kind, ("arcsinh", "logicle", "none"))
    return Transform(kind, check_number("its parameter", parameter, 0))
