"""Reading Gating-ML 2.0 (Spidlen et al. 2015). Its coordinates are on the scales of their axes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.axes import FILES_MATRIX, Axis, AxisScale
from gpucyto.preprocess.gates.elements import (
    as_number,
    attribute,
    box_of,
    channels_in,
    kind_of,
    number,
    values_in,
    vertices_of,
)
from gpucyto.preprocess.gates.strategy import (
    MAX_DEPTH,
    Box,
    Ellipsoid,
    Logic,
    Polygon,
    Population,
    Region,
    Strategy,
    Unreadable,
)

SCALES = {
    "flog": ("log", "TM"),
    "fasinh": ("fasinh", "TMA"),
    "logicle": ("logicle", "TWMA"),
    "hyperlog": ("hyperlog", "TWMA"),
}


def read_gating_ml(root: Element) -> Strategy:
    """The populations' keys are their ids."""
    reader = _Reader(root)
    populations = dict(each for gate in root if kind_of(gate).endswith("Gate") for each in reader.populations(gate))
    with_paths = {key: replace(each, path=_path(each, populations)) for key, each in populations.items()}
    used = {axis.matrix for each in populations.values() for axis in each.axes} - {""}
    own_matrix = used.pop() if len(used) == 1 and FILES_MATRIX not in used else ""
    return Strategy(with_paths, reader.matrices, own_matrix)


class _Reader:
    def __init__(self, root: Element) -> None:
        self.transformations = {attribute(each, "id"): each for each in root.iterfind("{*}transformation")}
        self.matrices = {attribute(each, "id"): _spectra(each) for each in root.iterfind("{*}spectrumMatrix")}

    def populations(self, gate: Element) -> Iterator[tuple[str, Population]]:
        """The gate's own, and then its quadrants. Each path starts below the parent."""
        key = attribute(gate, "id")
        parent = attribute(gate, "parent_id") or None
        for part in (gate, *gate.iterfind("{*}Quadrant")):
            name = attribute(part, "id")
            path = key if part is gate else f"{key}/{name}"
            try:
                population = Population(name, path, parent, *self._shape(part, gate))
            except ValueError as error:
                population = Population(name, path, parent, Unreadable(str(error)))
            yield name, population

    def _shape(self, part: Element, gate: Element) -> tuple[Region, tuple[Axis, ...]]:
        axes = tuple(map(self._axis, part.iterfind("{*}dimension")))
        match kind_of(part):
            case "RectangleGate":
                return box_of(part), axes
            case "PolygonGate":
                return Polygon(vertices_of(part)), axes
            case "EllipsoidGate":
                covariance = tuple(map(values_in, part.iterfind("{*}covarianceMatrix/*")))
                squared_distance = number(part.find("{*}distanceSquare"), "value")
                return Ellipsoid(values_in(part.find("{*}mean")), covariance, squared_distance), axes
            case "BooleanGate":
                return _logic(part), ()
            case "Quadrant":
                return self._quadrant(part, gate)
            case "QuadrantGate":
                raise ValueError("it is not a population, but a set of quadrants. Choose one of them")
            case other:
                raise ValueError(f"Gating-ML 2.0 has no {other}")

    def _quadrant(self, quadrant: Element, gate: Element) -> tuple[Box, tuple[Axis, ...]]:
        """A quadrant is given as a point, and reaches from there to the nearest dividers."""
        limits = []
        axes = []
        for position in quadrant.iterfind("{*}position"):
            wanted = attribute(position, "divider_ref")
            divider = next((each for each in gate.iterfind("{*}divider") if attribute(each, "id") == wanted), None)
            if divider is None:
                raise ValueError(f'its divider "{wanted}" is not in the file')
            location = number(position, "location")
            cuts = [as_number(value.text or "", "divider") for value in divider.iterfind("{*}value")]
            low = max((cut for cut in cuts if cut <= location), default=-math.inf)
            high = min((cut for cut in cuts if cut > location), default=math.inf)
            limits.append((low, high))
            axes.append(self._axis(divider))
        return Box(tuple(limits)), tuple(axes)

    def _axis(self, dimension: Element) -> Axis:
        matrix = attribute(dimension, "compensation-ref")
        if matrix == "uncompensated":
            matrix = ""
        if matrix not in ("", FILES_MATRIX, *self.matrices):
            raise ValueError(f'its matrix "{matrix}" is not in the file')
        scale = self._scale(dimension) if attribute(dimension, "transformation-ref") else None
        derived = dimension.find("{*}new-dimension")
        if derived is None:
            return Axis(channels_in(dimension), matrix, scale)
        ratio = self._transformation(derived)[1]
        return Axis(channels_in(ratio), matrix, scale, ratio=tuple(number(ratio, letter) for letter in "ABC"))

    def _scale(self, dimension: Element) -> AxisScale:
        holder, function = self._transformation(dimension)
        bounds = number(holder, "boundMin", -math.inf), number(holder, "boundMax", math.inf)
        if kind_of(function) == "flin":
            return AxisScale("linear", (-number(function, "A"), number(function, "T")), *bounds)
        if kind_of(function) not in SCALES:
            raise ValueError(f"Gating-ML 2.0 has no scale {kind_of(function)}")
        kind, letters = SCALES[kind_of(function)]
        return AxisScale(kind, tuple(number(function, letter) for letter in letters), *bounds)

    def _transformation(self, user: Element) -> tuple[Element, Element]:
        """The one that an element refers to, and the function in it."""
        key = attribute(user, "transformation-ref")
        functions = [each for each in self.transformations.get(key, ()) if kind_of(each) != "custom_info"]
        if not functions:
            raise ValueError(f'its transformation "{key}" is not in the file')
        return self.transformations[key], functions[0]


def _logic(gate: Element) -> Logic:
    signs = {kind_of(each) for each in gate}
    operands = tuple(
        (attribute(each, "ref"), (attribute(each, "use-as-complement") in ("true", "1")) != ("not" in signs))
        for each in gate.iterfind("*/{*}gateReference")
    )
    return Logic("or" not in signs, operands)


def _spectra(matrix: Element) -> Spectra | Unreadable:
    if attribute(matrix, "matrix-inverted-already") in ("true", "1"):
        return Unreadable("its matrix is stored inverted, which is not supported")
    try:
        rows = tuple(map(values_in, matrix.iterfind("{*}spectrum")))
        return Spectra(channels_in(matrix, "{*}fluorochromes"), channels_in(matrix, "{*}detectors"), rows)
    except ValueError as error:
        return Unreadable(str(error))


def _path(population: Population, populations: dict[str, Population]) -> str:
    parts = [population.path]
    while population.parent in populations and len(parts) < MAX_DEPTH:
        population = populations[population.parent]
        parts.append(population.path)
    return "/".join(reversed(parts))
