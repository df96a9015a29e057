"""Step 6 of QFMatch: what was matched, as objects, tables and text."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.engine.select import cpu_backend
from gpucyto.errors import InputError
from gpucyto.preprocess.recipe import Values
from gpucyto.qfmatch.steps.binning import Bins
from gpucyto.qfmatch.steps.closeness import SD_FLOOR, RefusalRule, marker_ranges
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.matching import Matching, Pairing, match
from gpucyto.qfmatch.steps.populations import Labels, Populations, concatenate, label_array, unused_names
from gpucyto.qfmatch.steps.samples import rank_markers


@dataclass(frozen=True)
class Match:
    """One population, as it is found in the two samples.

    Attributes
    ----------
    a, b
        Its labels in each sample. Several on a side mean that it was split there.
    score
        The QF distance between the two sides.
    percent_a, percent_b
        Its share of each sample.
    shifts
        How far each marker's mean moves from a to b, in SDs of a.
    """

    a: tuple[Any, ...]
    b: tuple[Any, ...]
    score: float
    percent_a: float
    percent_b: float
    shifts: dict[str, float] = field(repr=False)

    @property
    def names(self) -> tuple[str, str]:
        """Each side's labels as one text."""
        return " + ".join(map(str, self.a)), " + ".join(map(str, self.b))

    @property
    def kind(self) -> str:
        """``"match"`` for one label on each side, or else ``"split"``."""
        return "match" if len(self.a) == len(self.b) == 1 else "split"


class Side(NamedTuple):
    """One sample of a pair, in memory."""

    values: Values
    labels: Labels

    def holds(self, names: tuple[Any, ...]) -> Array:
        """Whether each event has one of these labels."""
        return np.array([False, *(name in names for name in self.labels.names)])[self.labels.codes]


@dataclass(frozen=True, eq=False)
class MatchResult:
    """The matches between two samples, a and b. `print` it for a summary.

    Attributes
    ----------
    samples
        The names of a and b.
    markers
        The markers that they were compared in.
    matches
        The populations that both have.
    only_in_a, only_in_b
        The labels that are missing from b, and new in it.
    scores
        The QF distance from each of a's populations (rows) to each of b's.
    table
        A row per match, missing population and new one.
    refused
        A row per pair that the published steps would have joined, with the reason that they were not.
    bins
        The bins of the histograms. None for a match of templates.
    """

    samples: tuple[str, str]
    markers: tuple[str, ...]
    matches: tuple[Match, ...]
    only_in_a: tuple[Any, ...]
    only_in_b: tuple[Any, ...]
    scores: pd.DataFrame = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    refused: pd.DataFrame = field(repr=False)
    bins: Bins | None = field(default=None, repr=False)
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
            if alone:
                lines.append(f"Only in {name}: {', '.join(map(str, alone))}")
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
        first, second = self.events()
        renaming = self.renaming
        names = [*first.labels.names, *(renaming[name] for name in self.only_in_b)]
        recode = np.array([0, *(names.index(renaming[name]) + 1 for name in second.labels.names)])
        return names, [first.labels.codes, recode[second.labels.codes]]

    def match_of(self, population: Any) -> Match:
        """The match that holds a label of a. A match stands for itself."""
        for each in self.matches:
            if each is population or population in each.a:
                return each
        raise InputError(f"{population!r} is not a matched population of {self.samples[0]}.")

    def populations(self, population: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A matched population's events in a and in b, in every antibody that both samples measured.

        Parameters
        ----------
        population
            One of `matches`, or a label of a.
        """
        found = self.match_of(population)
        first, second = self.events()
        a, b = self._antibodies
        return a[first.holds(found.a)], b[second.holds(found.b)]

    def differences(self, population: Any) -> pd.DataFrame:
        """Markers and pairs of markers, ranked by how much a matched population differs in them.

        Parameters
        ----------
        population
            One of `matches`, or a label of a.
        """
        a, b = self.populations(population)
        return rank_markers(a.to_numpy(), b.to_numpy(), list(a.columns), cpu_backend())  # too small for a GPU

    def events(self) -> tuple[Side, Side]:
        """:meta private:"""
        if self.sides is None:
            raise InputError("A match of two templates holds no events.")
        return self.sides

    @cached_property
    def _antibodies(self) -> list[pd.DataFrame]:
        first, second = (side.values for side in self.events())
        markers = tuple(name for name in first.sample.antibodies if name in second.sample.antibodies)
        tables = [each.points if markers == self.markers else each.transformed(markers) for each in (first, second)]
        return [pd.DataFrame(table, columns=markers, copy=False) for table in tables]


def match_populations(
    form: QuadraticForm,
    a: Populations,
    b: Populations,
    rule: RefusalRule | None,
    samples: tuple[str, str],
    markers: tuple[str, ...],
) -> MatchResult:
    """`form` is of the histograms of a's populations and then b's."""
    both = concatenate([a, b])
    ranges = marker_ranges(both)
    matching = match(form, both, len(a), ranges, rule)
    matches = tuple(_described(pairing, both, ranges, markers) for pairing in matching.pairings)

    is_alone = np.ones(len(both), bool)
    for pairing in matching.pairings:
        is_alone[[*pairing.sides[0], *pairing.sides[1]]] = False
    missing = a.take(is_alone[: len(a)])
    new = b.take(is_alone[len(a) :])
    return MatchResult(
        samples,
        markers,
        matches,
        only_in_a=tuple(missing.names),
        only_in_b=tuple(new.names),
        scores=pd.DataFrame(matching.scores, pd.Index(a.names, name="a"), pd.Index(b.names, name="b")),
        table=_table(matches, missing, new, markers),
        refused=_refused(matching, both, markers),
    )


def _described(pairing: Pairing, both: Populations, ranges: Array, markers: tuple[str, ...]) -> Match:
    in_a, in_b = pairing.sides
    share_a, mean_a, sd_a = both.union(in_a)
    share_b, mean_b, _ = both.union(in_b)
    shifts = (mean_b - mean_a) / np.maximum(sd_a, SD_FLOOR * ranges)
    return Match(
        a=tuple(both.names[sorted(in_a)]),
        b=tuple(both.names[sorted(in_b)]),
        score=pairing.score,
        percent_a=100 * share_a,
        percent_b=100 * share_b,
        shifts=dict(zip(markers, shifts.tolist(), strict=True)),
    )


def _table(
    matches: tuple[Match, ...], missing: Populations, new: Populations, markers: tuple[str, ...]
) -> pd.DataFrame:
    no_shifts = [np.nan] * len(markers)
    rows: list[tuple[Any, ...]] = []
    for each in matches:
        rows.append((each.kind, *each.names, each.score, each.percent_a, each.percent_b, *each.shifts.values()))
    for name, share in zip(missing.names, missing.shares, strict=True):
        rows.append(("missing", str(name), "", np.nan, 100 * share, 0, *no_shifts))
    for name, share in zip(new.names, new.shares, strict=True):
        rows.append(("new", "", str(name), np.nan, 0, 100 * share, *no_shifts))
    shifts = [f"shift_{name}" for name in markers]
    return pd.DataFrame(rows, columns=["kind", "a", "b", "score", "percent_a", "percent_b", *shifts])


def _refused(matching: Matching, both: Populations, markers: tuple[str, ...]) -> pd.DataFrame:
    rows = []
    for refusal in matching.refusals:
        first, second = refusal.pair
        gap = refusal.gap
        score = matching.scores[first, second - len(matching.scores)]
        reason = f"{markers[gap.marker]} differs by {gap.range_share:.0%} of its range and {gap.sds:.1f} SD"
        rows.append((both.names[first], both.names[second], refusal.step, score, reason))
    return pd.DataFrame(rows, columns=["a", "b", "step", "score", "reason"])
