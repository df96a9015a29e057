"""The `gate` option, and the two kinds of gate that it can be."""

import base64
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpucyto.errors import InputError
from gpucyto.preprocess.gates.expression import Expression, SampleExpression
from gpucyto.preprocess.gates.gating_file import MAX_BYTES, SUFFIXES, GatingFile, SampleGates

type Gate = Expression | GatingFile
type SampleGate = SampleExpression | SampleGates


def parse_gate(gate: object, population: str | None, saved: Gate | None = None) -> Gate | None:
    """`saved` is a tree's gate, which stands unless the options change it."""
    if isinstance(gate, os.PathLike) or (isinstance(gate, str) and gate.lower().endswith(SUFFIXES)):
        return GatingFile.read(Path(gate), population or getattr(saved, "population", ""))
    if population is not None:
        if gate is None and isinstance(saved, GatingFile):
            return GatingFile(saved.name, saved.content, population)
        raise InputError("gate_population needs a gate that is a Gating-ML file (.xml) or a FlowJo workspace (.wsp).")
    if gate is None:
        return saved
    if not isinstance(gate, str):
        raise InputError(
            f'gate must be an expression such as "CD45 > 100", or a gating file, not {type(gate).__name__}.'
        )
    return None if gate.strip().lower() == "none" else Expression.parse(gate)


def gate_to_json(gate: Gate | None) -> dict[str, str] | None:
    if isinstance(gate, GatingFile):
        content = base64.b64encode(zlib.compress(gate.content)).decode()
        return {"file": gate.name, "population": gate.population, "content": content}
    return {"expression": gate.text} if gate else None


def gate_from_json(saved: Mapping[str, Any] | None) -> Gate | None:
    if saved is None:
        return None
    if "expression" in saved:
        return Expression.parse(saved["expression"])
    content = zlib.decompressobj().decompress(base64.b64decode(saved["content"]), MAX_BYTES)
    return GatingFile(saved["file"], content, saved["population"])


def describe_gate(gate: Gate | None) -> str | None:
    """For run.json, where a changed file must make another run."""
    if isinstance(gate, GatingFile):
        return f"{gate} (checksum {zlib.crc32(gate.content)})"
    return str(gate) if gate else None
