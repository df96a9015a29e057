"""Reading a sample of a FlowJo 10 workspace.

Each sample has its own copy of its groups' gates, its scales and its matrix. Rectangles and polygons are written in
linear units, but a polygon's sides are straight on the plot. An ellipse is written in the pixels of the plot.
"""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.axes import Axis, AxisScale, biex_steps
from gpucyto.preprocess.gates.elements import attribute, box_of, channels_in, kind_of, number, values_in, vertices_of
from gpucyto.preprocess.gates.strategy import (
    MAX_DEPTH,
    Ellipsoid,
    ListedSample,
    Logic,
    Polygon,
    Population,
    Region,
    Strategy,
    Unreadable,
)

PIXELS = 256  # along each side of a plot
MATRIX = "workspace"  # the key of a sample's matrix
NODES = ("Population", "AndNode", "OrNode", "NotNode")
SETTINGS = {
    "linear": ("minRange", "maxRange"),
    "fasinh": ("T", "M", "A"),
    "logicle": ("T", "W", "M", "A"),
    "hyperlog": ("T", "W", "M", "A"),
    "biex": ("maxRange", "width", "pos", "neg"),
}


def read_sample(sample: Element) -> ListedSample:
    keywords = {each.get("name", "").upper(): each.get("value", "") for each in sample.iterfind("{*}Keywords/*")}
    path = unquote(attribute(sample.find("{*}DataSet"), "uri")).replace("\\", "/").split("/")
    names = [attribute(sample.find("{*}SampleNode"), "name"), keywords.get("$FIL", "")]
    return ListedSample(path, names, acquisition_checksum(keywords), _SampleReader(sample).strategy())


def acquisition_checksum(keywords: Mapping[str, str]) -> int | None:
    """Tells apart files of one name, and does not show when a patient was seen."""
    when = [keywords.get(key, "").strip().casefold() for key in ("$DATE", "$BTIM")]
    return zlib.crc32(" ".join(when).encode(errors="replace")) if all(when) else None


class _SampleReader:
    def __init__(self, sample: Element) -> None:
        self.sample = sample
        self.matrix = sample.find("{*}spilloverMatrix")
        self.scales = {
            attribute(scale.find("{*}parameter"), "name"): scale for scale in sample.iterfind("{*}Transformations/*")
        }
        prefix = attribute(self.matrix, "prefix")
        suffix = attribute(self.matrix, "suffix")
        self.dyes = [attribute(each, "name") for each in sample.iterfind("{*}spilloverMatrix/{*}parameters/*")]
        self.compensated = {f"{prefix}{dye}{suffix}": dye for dye in self.dyes}

    def strategy(self) -> Strategy:
        populations: dict[str, Population] = {}
        for root in self.sample.iterfind("{*}SampleNode"):
            self._add_children(root, (), populations)
        if self.matrix is None or not self.dyes:
            return Strategy(populations)
        return Strategy(populations, {MATRIX: self._spectra(self.matrix)}, MATRIX)

    def _add_children(self, parent: Element, above: tuple[str, ...], found: dict[str, Population]) -> None:
        for node in parent.iterfind("{*}Subpopulations/*"):
            if kind_of(node) not in NODES or len(above) >= MAX_DEPTH:
                continue
            name = node.get("name", "")
            path = "/".join([*above, name])
            twice = Unreadable("two populations have its path")
            population = Population(name, path, "/".join(above) if above else None, twice)
            try:
                found[path] = population if path in found else self._with_region(population, node)
            except ValueError as error:
                found[path] = replace(population, region=Unreadable(str(error)))
            self._add_children(node, (*above, name), found)

    def _with_region(self, population: Population, node: Element) -> Population:
        kind = kind_of(node)
        if kind != "Population":
            operands = tuple((each.get("name", ""), kind == "NotNode") for each in node.iterfind("{*}Dependents/*"))
            return replace(population, region=Logic(kind != "OrNode", operands))
        gate = node.find("{*}Gate/*")
        if gate is None:
            raise ValueError("it is not drawn on a plot")
        region, axes = self._shape(gate)
        return replace(population, region=region, axes=axes, is_outside=gate.get("eventsInside") == "0")

    def _shape(self, gate: Element) -> tuple[Region, tuple[Axis, ...]]:
        names = channels_in(gate, "{*}dimension")
        match kind_of(gate):
            case "RectangleGate":
                return box_of(gate), tuple(self._axis(name, self._edges(name)) for name in names)
            case "PolygonGate":
                is_linear = all(self._kind(name) in ("", "linear") for name in names)
                axes = tuple(self._axis(name, None if is_linear else self._scale(name)) for name in names)
                sides = np.transpose(Polygon(vertices_of(gate)).vertices)
                placed = [axis.placed(side).tolist() for axis, side in zip(axes, sides, strict=False)]
                return Polygon(tuple(zip(*placed, strict=True))), axes
            case "EllipsoidGate":
                return _ellipse(gate), tuple(self._axis(name, self._scale(name)) for name in names)
            case "CurlyQuad":
                raise ValueError("FlowJo does not save the shape of a curly quadrant. Redraw it as a polygon")
            case other:
                raise ValueError(f"gates of the kind {other} are not supported. Redraw it as a polygon")

    def _axis(self, name: str, scale: AxisScale | None) -> Axis:
        has_gain = name.casefold() == "time" and attribute(self._settings(name), "gain")
        time_gain = number(self._settings(name), "gain") if has_gain else None
        matrix = MATRIX if name in self.compensated else ""
        return Axis((self.compensated.get(name, name),), matrix, scale, time_gain=time_gain)

    def _settings(self, name: str) -> Element | None:
        return self.scales.get(name, self.scales.get(self.compensated.get(name, name)))

    def _kind(self, name: str) -> str:
        settings = self._settings(name)
        return "" if settings is None else kind_of(settings)

    def _scale(self, name: str) -> AxisScale:
        settings = self._settings(name)
        kind = self._kind(name)
        if kind == "log":
            decades = min(number(settings, "decades"), 300)
            return AxisScale(kind, (number(settings, "offset") * 10**decades, decades), low=0.0)
        if kind not in SETTINGS:
            raise ValueError(
                f"the scale of {name} is {kind or 'missing'}, and only {', '.join(SETTINGS)} or log is read"
            )
        return AxisScale(kind, tuple(number(settings, setting) for setting in SETTINGS[kind]))

    def _edges(self, name: str) -> AxisScale | None:
        """A rectangle needs no more of a scale than its ends, where FlowJo piles up the events that lie beyond."""
        if self._kind(name) == "log":
            return AxisScale(low=number(self._settings(name), "offset"))
        if self._kind(name) == "biex":
            steps = biex_steps(*self._scale(name).parameters)
            return AxisScale(low=float(steps[0]), high=float(steps[-1]))
        return None

    def _spectra(self, matrix: Element) -> Spectra | Unreadable:
        method = matrix.get("weightOptAlgorithmType", "OLS")
        if matrix.get("spectral") == "1" and method != "OLS":
            return Unreadable(f"its matrix unmixes by {method}, and only ordinary least squares is supported")
        rows = matrix.findall("{*}spillover")
        dyes = tuple(attribute(row, "parameter") for row in rows)
        detectors = tuple(attribute(cell, "parameter") for row in rows[:1] for cell in row)
        try:
            return Spectra(dyes, detectors, tuple(map(values_in, rows)))
        except ValueError as error:
            return Unreadable(str(error))


def _ellipse(gate: Element) -> Ellipsoid:
    """From its two foci and the ends of its axes."""
    foci = vertices_of(gate, "{*}foci")
    ends = vertices_of(gate, "{*}edge")
    if len(foci) != 2 or not ends or {len(point) for point in foci + ends} != {2}:
        raise ValueError("its ellipse needs two foci and an edge")
    center = np.mean(foci, axis=0)
    to_focus = foci[0] - center
    major = max(math.dist(end, center) for end in ends)
    squared_minor = major**2 - to_focus @ to_focus
    covariance = (squared_minor * np.eye(2) + np.outer(to_focus, to_focus)) / PIXELS**2
    return Ellipsoid(tuple((center / PIXELS).tolist()), tuple(map(tuple, covariance.tolist())))
