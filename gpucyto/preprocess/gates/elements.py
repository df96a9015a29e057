"""The XML elements that FlowJo's workspaces share with Gating-ML. A ValueError says what is wrong with one."""

import math
from xml.etree.ElementTree import Element

from gpucyto.preprocess.gates.strategy import Box

LARGEST = 1e100  # so that a square is finite


def kind_of(element: Element) -> str:
    """Its tag, without the namespace."""
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """The attribute of this name in any namespace, or nothing."""
    given = () if element is None else element.items()
    return next((value for key, value in given if key.rpartition("}")[2] == name), "")


def number(element: Element | None, name: str, default: float | None = None) -> float:
    written = attribute(element, name)
    if not written and default is not None:
        return default
    return as_number(written, name)


def as_number(written: str, name: str) -> float:
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise ValueError(f'its {name} is "{written[:40]}", which is not a number')
    return value


def values_in(element: Element | None) -> tuple[float, ...]:
    """Of a vertex, a mean or a row of a matrix."""
    values = () if element is None else tuple(number(child, "value") for child in element)
    if any(abs(value) > LARGEST for value in values):
        raise ValueError("it has a number that is too large")
    return values


def vertices_of(element: Element, within: str = ".") -> tuple[tuple[float, ...], ...]:
    return tuple(map(values_in, element.iterfind(f"{within}/{{*}}vertex")))


def channels_in(element: Element, within: str = ".") -> tuple[str, ...]:
    return tuple(attribute(each, "name") for each in element.iterfind(f"{within}/{{*}}fcs-dimension"))


def box_of(gate: Element) -> Box:
    sides = gate.iterfind("{*}dimension")
    return Box(tuple((number(side, "min", -math.inf), number(side, "max", math.inf)) for side in sides))
