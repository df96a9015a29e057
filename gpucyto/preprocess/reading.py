"""Opening samples with their recipe: what every function that takes samples does first."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpucyto.errors import InputError, warn
from gpucyto.io.fcs.reader import warn_of_first_datasets
from gpucyto.io.fcs.writer import LABEL_CHANNEL
from gpucyto.io.sources import Opener, SampleLike, Samples, Source, with_unique_names
from gpucyto.io.spool import in_memory
from gpucyto.preprocess.infer import Reading, infer_recipe
from gpucyto.preprocess.later import extend_recipe
from gpucyto.preprocess.recipe import Batch, Input, Recipe
from gpucyto.preprocess.scale.compensation import Compensation

log = logging.getLogger("gpucyto")


def open_batch(samples: Samples, reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """`label_columns` hold clusters or gates, so they are not markers."""
    sources = Opener(reading.dataset, keeps_text=bool(label_columns)).open_all(samples)
    return _without_copies(_batch(sources, reading, partial(infer_recipe, label_columns=label_columns)))


def open_pair(a: SampleLike, b: SampleLike, reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """Two samples, which may be one and the same."""
    opener = Opener(reading.dataset, keeps_text=bool(label_columns))
    sources = with_unique_names([opener.open(a, "a"), opener.open(b, "b")])
    for source in sources:
        if not source.size:
            raise InputError(f"{source} has no events.")
    return _batch(sources, reading, partial(infer_recipe, label_columns=label_columns))


def open_later(samples: Samples, saved: Recipe, reading: Reading) -> Batch:
    """Samples that are to be read as those of a saved tree were."""
    return _without_copies(_batch(Opener(reading.dataset).open_all(samples), reading, partial(extend_recipe, saved)))


def _without_copies(batch: Batch) -> Batch:
    """A sample may be given twice on purpose, but hardly together with its labelled copy."""
    sources = {each.source.name: each.source for each in batch.inputs}
    for pair in batch.repeats.items():
        original, copy = sorted((sources[name] for name in pair), key=_is_labelled_copy)
        if _is_labelled_copy(copy) and not _is_labelled_copy(original):
            raise InputError(f"{copy} is a labelled copy of {original}, from an earlier run. Leave one of them out.")
    return batch


def _is_labelled_copy(source: Source) -> bool:
    return source.keywords.get("$ORIGINALITY") == "DataModified" and LABEL_CHANNEL in source.channels


def _batch(sources: list[Source], reading: Reading, decide: Callable[[list[Source], Reading], Batch]) -> Batch:
    """A sample with no events has no say in the recipe. It keeps its place, so that results line up with the inputs."""
    with_events = [source for source in sources if source.size]
    if not with_events:
        raise InputError(f"{sources[0]} has no events.")
    batch = decide(with_events, reading)
    if reading.dataset is None:
        warn_of_first_datasets([source.file for source in with_events if source.file])
    if empty := [str(source) for source in sources if not source.size]:
        warn(f"Skipped, for having no events: {', '.join(empty)}.")
    _log(batch)
    decided = iter(batch.inputs)
    return replace(batch, inputs=tuple(next(decided) if each.size else _empty(each, batch.recipe) for each in sources))


def _empty(source: Source, recipe: Recipe) -> Input:
    no_events = np.empty((0, len(recipe.markers)), np.float32)
    source = replace(source, channels=recipe.markers, fetch_events=in_memory(no_events))
    columns = {marker: at for at, marker in enumerate(recipe.markers)}
    return Input(source, columns, recipe.markers, Compensation("none"), is_transformed=True)


def _log(batch: Batch) -> None:
    if not log.isEnabledFor(logging.INFO):
        return
    recipe = batch.recipe
    log.info(f"Markers ({len(recipe.markers)}): {', '.join(recipe.markers)}")
    by_reason = defaultdict(list)
    for name, reason in recipe.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        log.info(f"Left out ({reason}): {', '.join(names)}")
    for sentence in describe_scale(batch):
        log.info(f"Scale: {sentence}")
    for description, count in Counter(each.compensation.description for each in batch.inputs).items():
        log.info(f"Compensation: {description} ({count} of {len(batch.inputs)} samples)")
    for name, original in batch.repeats.items():
        log.info(f"{name} has the same events as {original}.")
    if recipe.gate:
        log.info(f"Gate: {recipe.gate}")


def describe_scale(batch: Batch) -> list[str]:
    """The usual transform with its reason, and then any markers and samples that get another."""
    recipe = batch.recipe
    by_transform = defaultdict(list)
    for marker in recipe.markers:
        by_transform[recipe.transforms[marker]].append(marker)
    usual, *others = sorted(by_transform, key=lambda transform: -len(by_transform[transform]))
    sentences = [f"{usual} ({recipe.reasons['transforms']})"]
    sentences += [f"{transform} for {', '.join(by_transform[transform])}" for transform in others]
    if usual.kind != "none" and (as_they_are := [each.source.name for each in batch.inputs if each.is_transformed]):
        sentences.append(f"none for {', '.join(as_they_are)} (already transformed)")
    return sentences
