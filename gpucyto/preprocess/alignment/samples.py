"""Aligning the samples of a run, from a few thousand events of each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.engine.backend import Backend
from gpucyto.engine.threads import thread_map
from gpucyto.io.spool import Spool
from gpucyto.preprocess.alignment.estimate import FEWEST_CELLS, MOST_CONSULTED, CommonScale, estimate_curves
from gpucyto.preprocess.alignment.plan import Plan
from gpucyto.preprocess.recipe import Batch
from gpucyto.preprocess.scale.curves import Curves

CELLS = {"batch": 20_000, "sample": 4000}  # that a set of curves is estimated from
PROFILE_PERCENTILES = (5, 50, 97)


@dataclass(frozen=True, eq=False)
class Alignment:
    """What a tree keeps in order to bring later samples onto its scale, and its own onto it as before."""

    by: str
    scale: CommonScale  # its markers are in the order in which they are stored
    curves: Sequence[Curves] = ()  # theirs are in the recipe's
    of_samples: Mapping[str, int] = field(default_factory=dict)  # by fingerprint: a place in `curves`, or -1


def align_batch(batch: Batch, plan: Plan, engine: Backend) -> tuple[Batch, Alignment | None]:
    """The batch with each sample's curves, on a scale that its samples decide."""
    order = batch.stored_order
    cells = _cells_of_units(batch, plan, order)
    if not (ranked := _most_typical_first(cells)):
        return batch, None
    others = [cells[unit]() for unit in ranked[1 :: math.ceil(len(ranked) / MOST_CONSULTED)]]
    scale = CommonScale.between(cells[ranked[0]](), others, engine, are_alike=_are_alike(plan))
    batch = _with_curves(batch, plan, _estimated(cells, scale, plan, order, engine))
    distinct = {id(each.curves): each.curves for each in batch.inputs if each.curves}
    places = {key: at for at, key in enumerate(distinct)}
    of_samples = {each.fingerprint: places.get(id(each.curves), -1) for each in batch.inputs}
    return batch, Alignment(plan.by, scale, list(distinct.values()), of_samples)


def align_later(batch: Batch, plan: Plan, saved: Alignment, order: Array, engine: Backend) -> Batch:
    """Onto a tree's scale. The tree's own samples are moved as they were, so they get the labels that they got."""
    own = {each.source.name: saved.of_samples.get(each.fingerprint) for each in batch.inputs}
    is_as_before = plan.by == saved.by
    units = {unit: names for unit, names in plan.units.items() if not is_as_before or None in map(own.get, names)}
    cells = _cells_of_units(batch, plan._replace(units=units), order)
    # The scale was not made of these controls' twins unless the tree was, and that is not known. So cells are weighted.
    batch = _with_curves(
        batch, plan, _estimated(cells, saved.scale, plan._replace(controls=frozenset()), order, engine)
    )
    inputs = [
        replace(each, curves=saved.curves[place] if place >= 0 else None)
        if is_as_before and place is not None
        else each
        for each, place in zip(batch.inputs, own.values(), strict=True)
    ]
    return replace(batch, inputs=tuple(inputs))


def _are_alike(plan: Plan) -> bool:
    """Several controls in a batch may be a study's healthy donors, and not tubes of one sample."""
    return len(plan.controls) == len(plan.units)


def _cells_of_units(batch: Batch, plan: Plan, order: Array) -> dict[str, Callable[[], Array]]:
    """Each sample of a unit gives as many."""
    inputs = dict(zip(batch.names, batch.inputs, strict=True))
    spool = Spool()

    def draw(names: list[str]) -> Callable[[], Array]:
        samples = [inputs[name] for name in names if name in plan.controls or not plan.controls]
        samples.sort(key=lambda sample: sample.fingerprint)
        drawn = [batch.recipe.glance(sample, math.ceil(CELLS[plan.by] / len(samples))) for sample in samples]
        return spool.keep(np.ascontiguousarray(np.concatenate(drawn)[:, order]))

    return dict(zip(plan.units, thread_map(draw, list(plan.units.values())), strict=True))


def _most_typical_first(cells: Mapping[str, Callable[[], Array]]) -> list[str]:
    """The units that have enough cells, by how near their percentiles are to the median unit's. Large ones go first."""
    sizes = {unit: size for unit, fetch in cells.items() if (size := len(fetch())) >= FEWEST_CELLS}
    if not sizes:
        return []
    percentiles = [np.percentile(cells[unit](), PROFILE_PERCENTILES, axis=0, method="lower") for unit in sizes]
    profiles = np.array(percentiles, np.float64).reshape(len(sizes), -1)
    oddness = np.abs(profiles - np.median(profiles, axis=0)).sum(axis=1).round(6)
    is_small = 2 * np.array(list(sizes.values())) < max(sizes.values())
    return np.array(list(sizes), object)[np.lexsort((*profiles.T, oddness, is_small))].tolist()


def _estimated(
    cells: Mapping[str, Callable[[], Array]], scale: CommonScale, plan: Plan, order: Array, engine: Backend
) -> dict[str, Curves]:
    def estimate(fetch: Callable[[], Array]) -> Curves:
        return estimate_curves(fetch(), scale, engine, are_alike=_are_alike(plan)).of_markers(order.argsort())

    return dict(zip(cells, thread_map(estimate, list(cells.values()), engine.thread_starter()), strict=True))


def _with_curves(batch: Batch, plan: Plan, curves: Mapping[str, Curves]) -> Batch:
    units = {name: unit for unit, names in plan.units.items() for name in names}
    moving = {unit: own for unit, own in curves.items() if own.moves.any()}
    inputs = []
    for sample in batch.inputs:
        unit = units.get(sample.source.name, "")
        inputs.append(replace(sample, curves=moving.get(unit), aligned_with=unit))
    return replace(batch, inputs=tuple(inputs))
