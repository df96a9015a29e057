"""Cell types from definitions, by gating level by level as a person would.

Among a parent's cells, each marker that its children name is cut in its valley. A child's own cut is then looked for
again among the cells that meet its other conditions, where a rare type's valley shows. Only if there is no valley is
a marker cut by Otsu's rule, which never calls noise positive. A cell goes to the first child that it fits.

A cell that fits none, or that hardly any of its nearest neighbours agree with, then follows those neighbours. So a
cell that just misses one cut is not lost, and the tail of a marker's noise does not become a type.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.populations.clusters import cross_table
from gpucyto.populations.contacts import CellGraph
from gpucyto.populations.thresholds import BINS, Ruler, Threshold

FEWEST_CELLS = 10  # of the linked ones, for a type to be present
FEWEST_AGREEING = 3  # of a cell's neighbours
VOTES = 2
LOPSIDED = 0.1  # with a smaller share of some cells beyond the valley of all cells, they are all on one side of it
# Of a cut with no valley, in ranges. A mass cytometer's noise has a long tail, so a lineage is ruled out only by a
# marker that is bright.
LIMITS = (0.3, 0.5)
LIMITS_TO_RULE_OUT = (0.5, 0.5)
MINORITY = 0.25  # of the cells. The cut of a smaller lineage is set without the zeros, which would decide it.
ZEROS = 0.1  # in ranges
TRIALS = 8  # of moved cuts, which stability is judged by
WIDEST_MOVE = 0.15  # of the range, for a cut with no valley


class Condition(NamedTuple):
    marker: int
    sign: str  # "+", "-", "hi", "lo", "dim", ">" or "<"
    value: float = np.nan  # for the last two, on the transformed scale


class Definition(NamedTuple):
    """A type may have several, of which a cell needs to meet one."""

    cell_type: str
    parent: str
    conditions: tuple[Condition, ...]


class Cut(NamedTuple):
    definition: int
    marker: int
    is_above: bool  # the side that the type is on
    threshold: Threshold
    histogram: Array  # of the cells that it was set among
    is_doubtful: bool  # it has no valley, and yet it rules out many of those


@dataclass(frozen=True, eq=False)
class Typing:
    """Of the graph's linked cells. A cell is in the deepest type that it fits, and "" stands for none."""

    types: Array
    trials: Array  # [trial, cell]: codes for the same, with each cut moved by as much as it is in doubt
    cuts: Array  # a record for each, with its parent, cell_type, marker, sign, value, depth, doubt and histogram


def find_types(graph: CellGraph, definitions: Sequence[Definition], rng: np.random.Generator) -> Typing:
    gater = _Gater(graph, definitions)
    types = gater.types(np.zeros(0))
    signs = np.where(rng.random((TRIALS // 2, len(gater.cuts))) < 0.5, -1, 1)
    doubts = [1 - cut.threshold.depth for cut in gater.cuts]
    trials = [gater.types(WIDEST_MOVE * graph.marker_range * row * doubts) for row in (*signs, *-signs)]
    return Typing(np.array(gater.names, object)[types], np.array(trials), _records(gater.cuts, definitions))


def _records(cuts: Sequence[Cut], definitions: Sequence[Definition]) -> Array:
    text = f"U{max(len(name) for each in definitions for name in each[:2])}"
    fields = [("parent", text), ("cell_type", text), ("marker", "i8"), ("sign", "U1"), ("value", "f8"), ("depth", "f8")]
    rows = []
    for cut in cuts:
        cell_type, parent, _ = definitions[cut.definition]
        rows.append((parent, cell_type, cut.marker, "<>"[cut.is_above], *cut.threshold, cut.is_doubtful, cut.histogram))
    return np.array(rows, [*fields, ("doubtful", "?"), ("histogram", "i4", BINS)])


class _Gater:
    """The first labelling sets the cuts, and later ones use them."""

    def __init__(self, graph: CellGraph, definitions: Sequence[Definition]) -> None:
        self.columns = np.ascontiguousarray(graph.linked_cells.T)
        self.neighbours = graph.neighbours
        self.definitions = definitions
        self.ruler = Ruler.of(graph)
        self.names = ["", *dict.fromkeys(each.cell_type for each in definitions)]
        self.cuts: list[Cut] = []

    def types(self, moves: Array) -> Array:
        """Each cell's place in `names`. `moves` has one for each cut, and is empty before there are any."""
        types = np.zeros(self.columns.shape[1], np.int64)
        waiting = [0]
        while waiting:
            parent = waiting.pop(0)
            rows = np.flatnonzero(types == parent)
            children = [at for at, each in enumerate(self.definitions) if each.parent == self.names[parent]]
            if not children or not len(rows):
                continue
            if not len(moves):
                self.cuts += _Level(self, rows, children).cuts()
            types[rows] = self._children_of(rows, parent, children, moves)
            if not len(moves):
                types[rows] = self._smoothed(types, rows, parent)
            waiting += [code for code in np.unique(types[rows]).tolist() if code != parent]
        return types

    def _children_of(self, rows: Array, parent: int, children: list[int], moves: Array) -> Array:
        fits = {child: np.ones(len(rows), bool) for child in {cut.definition for cut in self.cuts} & set(children)}
        for at, cut in enumerate(self.cuts):
            if cut.definition in fits:
                value = cut.threshold.value + (moves[at] if len(moves) else 0)
                fits[cut.definition] &= (self.columns[cut.marker, rows] > value) == cut.is_above
        types = np.full(len(rows), parent)
        for child in sorted(fits, reverse=True):
            types[fits[child]] = self.names.index(self.definitions[child].cell_type)
        return types

    def _smoothed(self, types: Array, rows: Array, parent: int) -> Array:
        """Only neighbours within the parent have a vote."""
        types = types.copy()
        places = np.arange(len(rows))
        siblings = np.union1d(types[rows], [parent])
        for _ in range(VOTES):
            votes = cross_table(places[:, None], types[self.neighbours[rows]], (len(rows), len(self.names)))
            follows = (votes[places, types[rows]] < FEWEST_AGREEING) | (types[rows] == parent)
            follows &= votes[:, siblings].max(axis=1) >= FEWEST_AGREEING
            types[rows[follows]] = siblings[votes[:, siblings].argmax(axis=1)[follows]]
        sizes = np.bincount(types[rows], minlength=len(self.names))
        children = np.where(sizes[types[rows]] < FEWEST_CELLS, parent, types[rows])
        left = np.flatnonzero(children == parent)
        present = np.setdiff1d(children, parent)
        if len(left) < FEWEST_CELLS and len(present):  # too few to be a population
            children[left] = present[votes[left][:, present].argmax(axis=1)]
        return children


class _Level:
    """The cuts of one parent's children."""

    def __init__(self, gater: _Gater, rows: Array, children: list[int]) -> None:
        self.ruler = gater.ruler
        self.is_top = not gater.definitions[children[0]].parent
        self.all_cells = gater.columns
        self.definitions = {child: gater.definitions[child].conditions for child in children}
        conditions = [each for own in self.definitions.values() for each in own]
        self.signs = {
            each.marker: {other.sign for other in conditions if other.marker == each.marker} for each in conditions
        }
        self.values = {marker: gater.columns[marker, rows] for marker in self.signs}
        self.valleys = {marker: self.ruler.valley(values) for marker, values in self.values.items()}
        self.beside_positive = {
            each.marker for own in self.definitions.values() if any(other.sign == "+" for other in own) for each in own
        }
        self.everyone = np.ones(len(rows), bool)

    def cuts(self) -> list[Cut]:
        cuts = []
        for child, conditions in self.definitions.items():
            meets = [self._meets(each) for each in conditions]
            for at, condition in enumerate(conditions):
                others = np.all([self.everyone, *meets[:at], *meets[at + 1 :]], axis=0)
                values = self.values[condition.marker][others if others.sum() >= FEWEST_CELLS else self.everyone]
                histogram = self.ruler.histogram(values)
                for is_above, threshold in self._sides(condition, values):
                    is_doubtful = not threshold.depth and np.mean((values > threshold.value) != is_above) > LOPSIDED
                    cuts.append(Cut(child, condition.marker, is_above, threshold, histogram, bool(is_doubtful)))
        return cuts

    def _meets(self, condition: Condition) -> Array:
        values = self.values[condition.marker]
        return np.all([(values > cut.value) == is_above for is_above, cut in self._sides(condition, values)], axis=0)

    def _sides(self, condition: Condition, values: Array) -> list[tuple[bool, Threshold]]:
        """The one or two cuts of a condition among these values, and whether it asks for what is above each."""
        marker, sign, number = condition
        if sign in "<>":
            return [(sign == ">", Threshold(number, 1.0))]
        lower = self._positive_from(
            marker,
            values,
            LIMITS_TO_RULE_OUT if sign == "-" and self.is_top and marker in self.beside_positive else LIMITS,
        )
        if sign in "+-":
            return [(sign == "+", lower)]
        # Where the only words are hi and lo, and some cells are negative, those are what lo means.
        is_two_sided = "lo" in self.signs[marker] and self.signs[marker] <= {"hi", "lo"}
        if is_two_sided and np.mean(values <= lower.value) >= LOPSIDED / 2:
            return [(sign == "hi", lower)]
        upper = self.ruler.bright_from(values, lower.value)
        if sign == "dim" or (sign == "lo" and "-" in self.signs[marker]):
            return [(True, lower), (False, upper)]
        return [(sign == "hi", upper)]

    def _positive_from(self, marker: int, values: Array, limits: tuple[float, float]) -> Threshold:
        if valley := self.ruler.valley(values) or self.valleys[marker]:
            return valley
        valley = self.ruler.valley(self.all_cells[marker])
        if valley and not LOPSIDED <= np.mean(values > valley.value) <= 1 - LOPSIDED:
            return valley
        split = self.ruler.split(values, limits)
        if self.is_top and 0 < np.mean(values > split) < MINORITY:
            split = self.ruler.split(values[values > self.ruler.at(ZEROS)], limits)
        return Threshold(split, 0.0)
