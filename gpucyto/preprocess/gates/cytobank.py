"""What Cytobank adds to Gating-ML, in a `cytobank` element inside each gate.

Its ids are machine-made. A population is the "and" of all the gates on its way, and has a name of its own. A gate that
was tailored to one file is a further gate with the same `gate_id`. Events beyond a plot are piled up on its edge.
"""

import json
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from gpucyto.preprocess.gates.axes import Axis, AxisScale
from gpucyto.preprocess.gates.elements import attribute, kind_of
from gpucyto.preprocess.gates.strategy import MAX_DEPTH, ListedSample, Logic, Population, Strategy, Unreadable

INSIDE_EDGE = 1e-6  # of a plot's range. A side that was drawn on the edge is written with some rounding.


def with_cytobanks_notes(root: Element, plain: Strategy) -> tuple[list[ListedSample], Strategy]:
    """The files that have gates of their own, and the strategy of all others."""
    notes = {
        attribute(gate, "id"): {kind_of(field): (field.text or "").strip() for field in note}
        for gate in root
        for note in gate.iterfind("{*}custom_info/{*}cytobank")
        if attribute(gate, "id") in plain.populations
    }
    populations = {key: _as_noted(plain.populations[key], note) for key, note in notes.items()}
    for key, path in _paths(populations).items():
        populations[key] = replace(populations[key], path=path)
    shared = {**plain.populations, **populations}
    common = replace(plain, populations=shared)

    general = {note.get("gate_id"): key for key, note in notes.items() if not note.get("fcs_file_filename")}
    tailored: dict[str, dict[str, Population]] = {}
    for key, note in notes.items():
        if (file := note.get("fcs_file_filename")) and note.get("gate_id", "") in general:
            tailored.setdefault(file, {})[general[note["gate_id"]]] = populations[key]
    samples = [
        ListedSample([file], [], None, replace(common, populations=ChainMap(own, shared)))
        for file, own in tailored.items()
    ]
    return samples, common


def _as_noted(population: Population, note: Mapping[str, str]) -> Population:
    """With its name, and with no path, which only populations get."""
    named = replace(population, name=note.get("name") or population.name, path="")
    try:
        definition = json.loads(note.get("definition") or "{}")
        if definition.get("tailoredPerPopulation"):
            return replace(named, region=Unreadable("gates tailored to a population are not supported"), axes=())
        plot = definition.get("scale", {})
        ranges = [plot.get(letter, plot) for letter in "xy"]
        if len(named.axes) > len(ranges) or not all("min" in each and "max" in each for each in ranges):
            return named
        return replace(named, axes=tuple(map(_within, named.axes, ranges)))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return replace(named, region=Unreadable("Cytobank's definition of it is damaged"), axes=())


def _within(axis: Axis, plot: Mapping[str, Any]) -> Axis:
    low, high = axis.placed(np.array([plot["min"], plot["max"]], float)).tolist()
    margin = INSIDE_EDGE * (high - low)
    if not 0 < margin < np.inf:
        return axis
    return replace(axis, scale=replace(axis.scale or AxisScale(), low=low + margin, high=high - margin))


def _paths(gates: Mapping[str, Population]) -> dict[str, str]:
    """Of the populations. The parent of one is that which has all of its gates but one."""
    operands = {key: set(each.region.operands) for key, each in gates.items() if isinstance(each.region, Logic)}
    paths = {key: each.name for key, each in gates.items() if not each.axes}
    by_operands: dict[frozenset[tuple[str, bool]], str] = {}
    for key in sorted(operands, key=lambda key: len(operands[key])):
        own = frozenset(operands[key])
        fewer = (own - {operand} for operand in sorted(own)[:MAX_DEPTH])
        parent = next((by_operands[each] for each in fewer if each in by_operands), None)
        by_operands[own] = paths[key] = f"{parent}/{paths[key]}" if parent else paths[key]
    return paths
