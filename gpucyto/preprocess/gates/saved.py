"""A gate as JSON, as a saved tree holds it."""

import base64
import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.axes import Axis, AxisScale
from gpucyto.preprocess.gates.choice import Gate, matrices_of
from gpucyto.preprocess.gates.earlier_run import EarlierRun
from gpucyto.preprocess.gates.expression import Expression
from gpucyto.preprocess.gates.gating_file import MAX_BYTES, GatingFile
from gpucyto.preprocess.gates.strategy import (
    Box,
    Ellipsoid,
    ListedSample,
    Logic,
    Polygon,
    Population,
    Strategy,
    Unreadable,
)

# The names of these classes and of their fields are part of the format.
PARTS = {
    part.__name__: part
    for part in (
        ListedSample,
        Strategy,
        Population,
        Axis,
        AxisScale,
        Box,
        Polygon,
        Ellipsoid,
        Logic,
        Unreadable,
        Spectra,
    )
}


def gate_to_json(gate: Gate | None) -> dict[str, Any] | None:
    if isinstance(gate, EarlierRun):
        return {"run": gate.name, "population": gate.population, "matrices": gate_to_json(gate.matrices)}
    if not isinstance(gate, GatingFile):
        return {"expression": gate.text} if gate else None
    parts = {"samples": _to_json(gate.samples), "common": _to_json(gate.common)}
    return {"file": gate.name, "population": gate.population, "is_whole": gate.is_whole, **parts}


def gate_from_json(saved: Mapping[str, Any] | None) -> Gate | None:
    if saved is None:
        return None
    if "expression" in saved:
        return Expression.parse(saved["expression"])
    if "run" in saved:
        return EarlierRun(saved["population"], saved["run"], matrices_of(gate_from_json(saved["matrices"])))
    if "content" in saved:
        return _from_format_2(saved)
    samples = _from_json(saved["samples"])
    return GatingFile(saved["file"], saved["population"], samples, _from_json(saved["common"]), saved["is_whole"])


def describe_gate(gate: Gate | None) -> str | None:
    """For run.json, where changed gates must make another run."""
    if isinstance(gate, GatingFile):
        return f"{gate} (checksum {zlib.crc32(json.dumps(gate_to_json(gate)).encode())})"
    return str(gate) if gate else None


def _to_json(thing: Any) -> Any:
    if type(thing).__name__ in PARTS:
        return {"part": type(thing).__name__, "fields": {name: _to_json(each) for name, each in vars(thing).items()}}
    if isinstance(thing, Mapping):
        return {"items": {key: _to_json(each) for key, each in thing.items()}}
    return list(map(_to_json, thing)) if isinstance(thing, list | tuple) else thing


def _from_json(saved: Any) -> Any:
    if isinstance(saved, dict) and "part" in saved:
        return PARTS[saved["part"]](**{name: _from_json(each) for name, each in saved["fields"].items()})
    if isinstance(saved, dict):
        return {key: _from_json(each) for key, each in saved["items"].items()}
    return tuple(map(_from_json, saved)) if isinstance(saved, list) else saved


def _from_format_2(saved: Mapping[str, Any]) -> GatingFile:
    """It holds the whole gating file, whose matrices served the gate alone."""
    content = zlib.decompressobj().decompress(base64.b64decode(saved["content"]), MAX_BYTES)
    gate = GatingFile.parse(io.BytesIO(content), saved["file"], saved["population"])
    samples = [replace(sample, strategy=replace(sample.strategy, own_matrix="")) for sample in gate.samples]
    return replace(gate, samples=samples, common=gate.common and replace(gate.common, own_matrix=""))
