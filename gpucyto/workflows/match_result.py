"""Step 6 of QFMatch: what was matched, as objects, tables and text."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import cpu_backend
from gpucyto.errors import InputError
from gpucyto.io.batch import Input
from gpucyto.qf.binning import Bins
from gpucyto.qf.closeness import SD_FLOOR, Rule, marker_ranges
from gpucyto.qf.distance import Form
from gpucyto.qf.matching import match
from gpucyto.qf.populations import Labels, Populations, concatenate, label_array, unused_names
from gpucyto.qf.samples import rank_markers


@dataclass(frozen=True)
class Match:
    a: tuple[Any, ...]  # several labels on a side are a population that was split there
    b: tuple[Any, ...]
    score: float
    percent_a: float
    percent_b: float
    shifts: dict[str, float] = field(repr=False)  # of each marker's mean from a to b, in SDs of a

    @property
    def names(self) -> tuple[str, str]:
        return " + ".join(map(str, self.a)), " + ".join(map(str, self.b))


class Side(NamedTuple):
    sample: Input
    points: Array
    labels: Labels

    def holds(self, names: tuple[Any, ...]) -> Array:
        return np.array([False, *(name in names for name in self.labels.names)])[self.labels.codes]


@dataclass(frozen=True, eq=False)
class MatchResult:
    """`print` it for a summary. The tables are described in docs/qfmatch.md."""

    samples: tuple[str, str]
    markers: tuple[str, ...]
    matches: tuple[Match, ...]
    only_in_a: tuple[Any, ...]
    only_in_b: tuple[Any, ...]
    scores: pd.DataFrame = field(repr=False)  # a's populations (rows) against b's
    table: pd.DataFrame = field(repr=False)  # a row per match, missing population and new one
    refused: pd.DataFrame = field(repr=False)  # a row per pair that the published steps would have joined
    bins: Bins | None = field(default=None, repr=False)  # these two are None for a match of templates
    sides: tuple[Side, Side] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        lines = [f"{self.samples[0]} against {self.samples[1]}: {len(self.matches)} matched"]
        for each in self.matches:
            marker, shift = max(each.shifts.items(), key=lambda item: abs(item[1]))
            lines.append(
                f"  {each.names[0]} ({each.percent_a:.3g}%) = {each.names[1]} ({each.percent_b:.3g}%): "
                f"score {each.score:.3f}, largest shift {shift:+.1f} SD in {marker}"
            )
        for name, alone in zip(self.samples, (self.only_in_a, self.only_in_b), strict=True):
            lines += [f"Only in {name}: {', '.join(map(str, alone))}"] * bool(alone)
        lines += [f"Refused to {row.step} {row.a} and {row.b}: {row.reason}" for row in self.refused.itertuples()]
        return "\n".join(lines)

    @property
    def renaming(self) -> dict[Any, Any]:
        """For each label of b, its name in a. A cluster that spans several of a's takes the closest one's name."""
        names = {own: self.scores.loc[list(each.a), own].idxmin() for each in self.matches for own in each.b}
        return names | dict(zip(self.only_in_b, unused_names(self.only_in_b, list(self.scores.index)), strict=True))

    def relabel(self) -> Array:
        """b's labels under a's names. New populations get names that a does not use."""
        names, (_, codes) = self.shared_codes()
        return label_array(names)[codes]

    def shared_codes(self) -> tuple[list[Any], list[Array]]:
        """The names of a's populations and then the new ones, and each event's place among them from 1, or 0."""
        (first, second), renaming = self.events(), self.renaming
        names = [*first.labels.names, *(renaming[name] for name in self.only_in_b)]
        recode = np.array([0, *(names.index(renaming[name]) + 1 for name in second.labels.names)])
        return names, [first.labels.codes, recode[second.labels.codes]]

    def populations(self, population: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The events of a match (or of a label of a), in every antibody that both samples measured."""
        found = [each for each in self.matches if each is population or population in each.a]
        if not found:
            raise InputError(f"{population!r} is not a matched population of {self.samples[0]}.")
        (first, second), (a, b) = self.events(), self._antibodies
        return a[first.holds(found[0].a)], b[second.holds(found[0].b)]

    @cached_property
    def _antibodies(self) -> list[pd.DataFrame]:
        first, second = (side.sample for side in self.events())
        markers = tuple(name for name in first.antibodies if name in second.antibodies)
        tables = [
            side.points if markers == self.markers else replace(side.sample, markers=markers).points()
            for side in self.events()
        ]
        return [pd.DataFrame(table, columns=markers, copy=False) for table in tables]

    def differences(self, population: Any) -> pd.DataFrame:
        """Markers and pairs of markers, ranked by how much a matched population differs in them."""
        a, b = self.populations(population)
        return rank_markers(a.to_numpy(), b.to_numpy(), list(a.columns), cpu_backend())  # too small for a GPU

    def events(self) -> tuple[Side, Side]:
        if self.sides is None:
            raise InputError("A match of two templates holds no events.")
        return self.sides


def match_populations(
    form: Form, a: Populations, b: Populations, rule: Rule | None, samples: tuple[str, str], markers: tuple[str, ...]
) -> MatchResult:
    both = concatenate([a, b])
    ranges = marker_ranges(both)
    matching, matches = match(form, both, len(a), ranges, rule), []
    for pairing in matching.pairings:
        (share_a, mean_a, sd_a), (share_b, mean_b, _) = map(both.union, pairing.sides)
        shifts = dict(zip(markers, ((mean_b - mean_a) / np.maximum(sd_a, SD_FLOOR * ranges)).tolist(), strict=True))
        names_a, names_b = (tuple(both.names[sorted(side)]) for side in pairing.sides)
        matches.append(Match(names_a, names_b, pairing.score, 100 * share_a, 100 * share_b, shifts))

    alone = sorted(
        set(range(len(both))) - {member for pairing in matching.pairings for side in pairing.sides for member in side}
    )
    rows = [
        (
            "match" if len(each.a + each.b) == 2 else "split",
            *each.names,
            each.score,
            each.percent_a,
            each.percent_b,
            *each.shifts.values(),
        )
        for each in matches
    ]
    for member in alone:
        name, percent, blank = str(both.names[member]), 100 * both.shares[member], [np.nan] * len(markers)
        rows.append(
            ("missing", name, "", np.nan, percent, 0, *blank)
            if member < len(a)
            else ("new", "", name, np.nan, 0, percent, *blank)
        )
    refused = [
        (
            *both.names[list(each.pair)],
            each.step,
            matching.scores[each.pair[0], each.pair[1] - len(a)],
            f"{markers[each.gap.marker]} differs by {each.gap.range_share:.0%} of its range and {each.gap.sds:.1f} SD",
        )
        for each in matching.refusals
    ]
    return MatchResult(
        samples,
        markers,
        tuple(matches),
        tuple(both.names[member] for member in alone if member < len(a)),
        tuple(both.names[member] for member in alone if member >= len(a)),
        pd.DataFrame(matching.scores, pd.Index(a.names, name="a"), pd.Index(b.names, name="b")),
        pd.DataFrame(
            rows, columns=["kind", "a", "b", "score", "percent_a", "percent_b", *(f"shift_{name}" for name in markers)]
        ),
        pd.DataFrame(refused, columns=["a", "b", "step", "score", "reason"]),
    )
