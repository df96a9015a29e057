"""An alignment as a saved tree holds it. A damaged one raises ValueError."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpucyto.engine.arrays import Array, all_finite
from gpucyto.errors import check_choice
from gpucyto.preprocess.alignment.estimate import KEPT_LEVELS, KNOTS, CommonScale
from gpucyto.preprocess.alignment.samples import Alignment
from gpucyto.preprocess.scale.curves import Curves


def alignment_to_stored(alignment: Alignment | None) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """What goes into the JSON text, and the arrays."""
    if alignment is None:
        return None, {}
    arrays = {f"scale_{name}": array for name, array in vars(alignment.scale).items()}
    arrays["curves"] = np.array([np.column_stack([each.starts, each.steps, each.moves]) for each in alignment.curves])
    return {"by": alignment.by, "of_samples": alignment.of_samples}, arrays


def alignment_from_stored(
    about: Mapping[str, Any] | None, stored: Mapping[str, Array], markers: int
) -> Alignment | None:
    if about is None:
        return None
    sizes = stored["scale_sizes"].astype(np.int64).ravel()
    centers = stored["scale_centers"].astype(np.float32).reshape(len(sizes), markers)
    quantiles = stored["scale_quantiles"].astype(np.float32).reshape(len(sizes), len(KEPT_LEVELS), markers)
    tables = stored["curves"].astype(np.float32).reshape(-1, markers, 2 + KNOTS)
    of_samples = {str(key): int(place) for key, place in about["of_samples"].items()}
    are_sound = all(map(all_finite, (centers, quantiles, tables))) and sizes.min() > 0 and (tables[:, :, 1] > 0).all()
    if not are_sound or max(of_samples.values(), default=-1) >= len(tables):
        raise ValueError("its alignment does not fit together")
    curves = [Curves(table[:, 0].copy(), table[:, 1].copy(), table[:, 2:].copy()) for table in tables]
    by = check_choice("its alignment", about["by"], ("batch", "sample", "none"))
    return Alignment(by, CommonScale(centers, sizes, quantiles), curves, of_samples)
