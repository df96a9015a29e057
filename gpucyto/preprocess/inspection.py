"""Looking at each sample of a batch: its markers, its scale, its compensation and the width of its noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spillover
from gpucyto.io.spool import in_memory
from gpucyto.preprocess.gates.earlier_run import EarlierRun
from gpucyto.preprocess.gates.expression import Expression, SampleExpression
from gpucyto.preprocess.gates.gating_file import GatingFile
from gpucyto.preprocess.gates.sample_gates import SampleGates
from gpucyto.preprocess.gates.view import GateView
from gpucyto.preprocess.names.columns import default_markers
from gpucyto.preprocess.names.describe import Column
from gpucyto.preprocess.names.markers import Panels
from gpucyto.preprocess.names.rules import Role
from gpucyto.preprocess.recipe import Batch, Input, Recipe
from gpucyto.preprocess.scale.cofactors import Request, suited_cofactor
from gpucyto.preprocess.scale.compensation import (
    Compensation,
    from_spectra,
    planned_compensation,
    unless_already_applied,
)
from gpucyto.preprocess.scale.evidence import judge_scale
from gpucyto.preprocess.scale.kinds import Scale, settle_scales
from gpucyto.preprocess.scale.transforms import Transform
from gpucyto.preprocess.shapes import negative_widths

SHOWN_SAMPLES = 24  # in the figure of a gate


@dataclass(frozen=True, eq=False)
class Inspected:
    source: Source
    columns: list[Column]
    markers: Sequence[str]  # the batch's
    scale: Scale
    compensation: Compensation
    widths: dict[str, float]  # the SD of each antibody's negative cells, in raw fluorescence where that shows

    @property
    def measured(self) -> dict[str, int]:
        """Where each column that measures the cell is: the batch's markers, then antibodies, then the rest."""
        places = {column.name: at for at, column in enumerate(self.columns)}
        roles = (Role.ANTIBODY, Role.UNNAMED, Role.TECHNICAL)
        others = [column.name for role in roles for column in self.columns if column.role == role]
        return {name: places[name] for name in (*self.markers, *others)}

    @property
    def antibodies(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.markers, *default_markers(self.columns)]))


def batch_of(
    recipe: Recipe,
    samples: Sequence[Inspected],
    are_transformed: Sequence[bool],
    gate_units: Mapping[str, Transform],
    positive_units: Mapping[str, Transform],
) -> Batch:
    """The samples without their probes. The gate is tried on those first.

    The units are the transforms of the samples that the numbers in the gate and in `positive` were meant for.
    """
    inputs = []
    shown = []
    for place, (sample, is_transformed) in enumerate(zip(samples, are_transformed, strict=True)):
        probe = sample.source.fetch_probe()
        source = replace(sample.source, fetch_probe=in_memory(probe[:0].copy()))
        own = Input(source, sample.measured, sample.antibodies, sample.compensation, is_transformed)
        markers = probe[:, [own.columns[name] for name in recipe.markers]]
        own = replace(own, fingerprint=f"e{xxhash.xxh3_64_hexdigest(markers.tobytes(), seed=source.size)}")
        positive = [expression.for_sample(source, sample.columns) for expression in recipe.positive.values()]
        own = replace(own, positive=tuple(positive))
        for expression, bound in zip(recipe.positive.values(), positive, strict=True):
            _check_units(recipe, own, bound, positive_units, f'expression "{expression}"')
        if isinstance(recipe.gate, EarlierRun):
            given = recipe.gate.for_sample(sample.source)
            own = replace(own, gate=given, expected_share=given.share)
        elif recipe.gate:
            gate = _gate_of(recipe.gate, sample)
            _check_units(recipe, own, gate, gate_units, f'gate "{recipe.gate}"')
            linear = sample.compensation.apply(probe)
            kept = gate.keeps(probe, linear)
            own = replace(own, gate=gate, expected_share=max(int(kept.sum()), 0.5) / len(kept))
            if place % math.ceil(len(samples) / SHOWN_SAMPLES) == 0:
                shown.append((gate.cuts(probe, linear), kept))
        inputs.append(own)
    return Batch(recipe, tuple(inputs), GateView.of(str(recipe.gate), shown) if shown else None)


def inspect_samples(
    panels: Panels,
    markers: Sequence[str],
    request: Request,
    spillover: Spillover | str,
    gate: GatingFile | None,
    tree: Scale | None = None,
) -> list[Inspected]:
    """A gating file may bring matrices. `tree` is the scale of a saved tree's samples, if the batch joins one."""
    samples = list(zip(panels.sources, panels.columns, strict=True))
    scales = settle_scales(panels.sources, [judge_scale(*sample, markers) for sample in samples], tree)
    planned = []
    for (source, columns), scale in zip(samples, scales, strict=True):
        takes_gates_matrix = spillover == "auto" and scale.kind != "already transformed"
        if takes_gates_matrix and gate and (spectra := gate.matrix_for(source)):
            planned.append(from_spectra(source, spectra, gate.name))
        elif _may_spill(scale, request, spillover):
            planned.append(planned_compensation(source, columns, spillover))
        else:
            planned.append(Compensation("none"))
    compensations = unless_already_applied(panels.sources, planned, spillover)
    return [
        _with_widths(Inspected(source, columns, markers, scale, compensation, {}))
        for (source, columns), scale, compensation in zip(samples, scales, compensations, strict=True)
    ]


def measured_markers(samples: Sequence[Inspected]) -> list[str]:
    return list(dict.fromkeys(name for sample in samples for name in sample.measured))


def typical_width(samples: Sequence[Inspected], name: str) -> float:
    widths = [sample.widths[name] for sample in samples if name in sample.widths]
    return float(np.median(widths)) if widths else np.nan


def _gate_of(gate: Expression | GatingFile, sample: Inspected) -> SampleExpression | SampleGates:
    if not isinstance(gate, GatingFile):
        return gate.for_sample(sample.source, sample.columns)
    strategy = gate.strategy_for(sample.source)
    return SampleGates.of(strategy, sample.source, gate.name, is_compensated=sample.compensation.was_applied)


def _check_units(
    recipe: Recipe, sample: Input, cut: SampleExpression | SampleGates, units: Mapping[str, Transform], what: str
) -> None:
    """Values that take another transform to reach the same scale are in other units."""
    for name, transform in recipe.transforms_of(sample).items():
        if sample.columns[name] in cut.columns and units.get(name, transform) != transform:
            raise InputError(
                f"The {what} does not fit {sample.source}, which holds {name} on another scale than the samples that "
                "it is for. Give files like those, or numbers in this file's own units. "
                'A file that is already gated takes the gate "none".'
            )


def _may_spill(scale: Scale, request: Request, spillover: Spillover | str) -> bool:
    """A matrix that the user gives is for every sample. A file's own is for raw fluorescence."""
    is_said_to_be_raw = scale.kind == "unclear" and not request.is_automatic and request.kind != "none"
    return isinstance(spillover, Spillover) or scale.kind == "fluorescence" or is_said_to_be_raw


def _with_widths(sample: Inspected) -> Inspected:
    if sample.scale.kind != "fluorescence" or not sample.scale.is_sure:
        return sample
    places = sample.measured
    linear = sample.compensation.apply(sample.source.fetch_probe())
    found = negative_widths(linear[:, [places[name] for name in sample.antibodies]])
    widths = {name: float(width) for name, width in zip(sample.antibodies, found, strict=True) if width > 0}
    cofactor = suited_cofactor(sample.scale.cofactor, list(widths.values()))
    return replace(sample, scale=replace(sample.scale, cofactor=cofactor), widths=widths)
