"""Opening samples with their recipe: what every function that takes samples does first."""

import logging
from collections import Counter
from collections.abc import Sequence

from gpucyto.io.sources import Opener, SampleLike, Samples, with_unique_names
from gpucyto.preprocess.infer import Reading, infer_recipe
from gpucyto.preprocess.later import extend_recipe
from gpucyto.preprocess.recipe import Batch, Recipe

log = logging.getLogger("gpucyto")


def open_batch(samples: Samples, reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """`label_columns` hold clusters or gates, so they are not markers."""
    sources = Opener(keeps_text=bool(label_columns)).open_all(samples)
    return _logged(infer_recipe(sources, reading, label_columns))


def open_pair(a: SampleLike, b: SampleLike, reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """Two samples, which may be one and the same."""
    opener = Opener(keeps_text=bool(label_columns))
    sources = with_unique_names([opener.open(a, "a"), opener.open(b, "b")])
    return _logged(infer_recipe(sources, reading, label_columns))


def open_later(samples: Samples, saved: Recipe, reading: Reading) -> Batch:
    """Samples that are to be read as those of a saved tree were."""
    return _logged(extend_recipe(saved, Opener().open_all(samples), reading))


def _logged(batch: Batch) -> Batch:
    recipe = batch.recipe
    log.info(f"Markers ({len(recipe.markers)}): {', '.join(recipe.markers)}")
    applied = (recipe.transforms_of(each) for each in batch.inputs)
    transforms = dict.fromkeys(own[marker] for own in applied for marker in recipe.markers)
    log.info(f"Scale: {'; '.join(map(str, transforms))} ({recipe.reasons['transforms']})")
    for description, count in Counter(each.compensation.description for each in batch.inputs).items():
        log.info(f"Compensation: {description} ({count} of {len(batch.inputs)} samples)")
    return batch
