"""The `gate` option, and the two kinds of gate that it can be."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.preprocess.gates.expression import Expression, SampleExpression
from gpucyto.preprocess.gates.gating_file import SUFFIXES, GatingFile
from gpucyto.preprocess.gates.sample_gates import SampleGates

type Gate = Expression | GatingFile
type SampleGate = SampleExpression | SampleGates


def parse_gate(
    gate: object, population: str | None, sources: Sequence[Source], saved: Gate | None = None
) -> Gate | None:
    """`saved` is a tree's gate, which stands unless the options change it."""
    if isinstance(gate, os.PathLike) or (isinstance(gate, str) and gate.lower().endswith(SUFFIXES)):
        return GatingFile.read(Path(gate), population or getattr(saved, "population", "")).only_for(sources)
    if population is not None:
        if gate is None and isinstance(saved, GatingFile):
            return replace(saved, population=population)
        raise InputError("gate_population needs a gate that is a Gating-ML file (.xml) or a FlowJo workspace (.wsp).")
    if gate is None:
        return saved
    if not isinstance(gate, str):
        raise InputError(
            f'gate must be an expression such as "CD45 > 100", or a gating file, not {type(gate).__name__}.'
        )
    return None if gate.strip().lower() == "none" else Expression.parse(gate)
