"""The `gate` option, and the two kinds of gate that it can be."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import gpucyto as gc
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.options import Positive
from gpucyto.preprocess.gates.earlier_run import EarlierRun, GivenEvents
from gpucyto.preprocess.gates.expression import Expression, SampleExpression
from gpucyto.preprocess.gates.gating_file import SUFFIXES, GatingFile
from gpucyto.preprocess.gates.sample_gates import SampleGates

MOST_EXPRESSIONS = 200

type Gate = Expression | GatingFile | EarlierRun
type SampleGate = SampleExpression | SampleGates | GivenEvents


def parse_gate(
    gate: object, population: str | None, sources: Sequence[Source], saved: Gate | None = None
) -> Gate | None:
    """`saved` is a tree's gate, which stands unless the options change it."""
    if isinstance(gate, str | os.PathLike) and os.path.isfile(Path(gate, "run.json")):  # noqa: PTH113 (any text may be given)
        gate = gc.load_run(gate)
    if hasattr(gate, "events_of_source") and isinstance(gate, gc.Run):  # the first test spares an import
        if not (population := population or getattr(saved, "population", None)):
            raise InputError("With a run as the gate, choose one of its populations with gate_population.")
        return EarlierRun(gate.find_population(population), gate.graph.name, matrices_of(gate.recipe.gate), gate)
    if isinstance(gate, os.PathLike) or (isinstance(gate, str) and gate.lower().endswith(SUFFIXES)):
        return GatingFile.read(Path(gate), population or getattr(saved, "population", "")).only_for(sources)
    if population is not None:
        if gate is None and isinstance(saved, GatingFile):
            return replace(saved, population=population)
        raise InputError(
            "gate_population needs a gate that is a run, a Gating-ML file (.xml) or a FlowJo workspace (.wsp)."
        )
    if gate is None:
        return saved
    if not isinstance(gate, str):
        raise InputError(
            f'gate must be an expression such as "CD45 > 100", or a gating file, not {type(gate).__name__}.'
        )
    return None if gate.strip().lower() == "none" else Expression.parse(gate)


def matrices_of(gate: Gate | None) -> GatingFile | None:
    """The gating file whose matrices come with a gate."""
    return gate.matrices if isinstance(gate, EarlierRun) else gate if isinstance(gate, GatingFile) else None


def parse_positive(positive: Positive | None) -> dict[str, Expression]:
    """An expression with no name goes by its own text."""
    given = [positive] if isinstance(positive, str) else positive or {}
    named = dict(given) if isinstance(given, Mapping) else {text: text for text in given}
    if (
        len(named) > MOST_EXPRESSIONS
        or "of_parent" in named
        or not all(isinstance(text, str) for text in named.values())
    ):
        raise InputError(
            f'positive takes up to {MOST_EXPRESSIONS} names with expressions, as in {{"CD69+": "CD69 > 2000"}}.'
        )
    return {str(name): Expression.parse(text) for name, text in named.items()}
