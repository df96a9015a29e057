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
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.qfmatch.steps.binning import Bins
from gpucyto.qfmatch.steps.closeness import SD_FLOOR, Closeness
from gpucyto.qfmatch.steps.confidence import DOUBTFUL_BELOW, confidences
from gpucyto.qfmatch.steps.distance import QuadraticForm
from gpucyto.qfmatch.steps.matching import Matching, Pairing, match
from gpucyto.qfmatch.steps.populations import Labels, Populations, concatenate, label_array, unused_names
from gpucyto.qfmatch.steps.samples import for_ranking, rank_markers

NOTABLE_DRIFT = 0.1  # of the largest drift: the summary names the markers that have more
MOST_NAMED_MARKERS = 6


@dataclass(frozen=True)
class Match:
    """One population, as it is found in the two samples.

    Attributes
    ----------
    a, b
        Its labels in each sample. Several on a side mean that it was split there.
    score
        The QF distance between the two sides, once the drift is taken out.
    percent_a, percent_b
        Its share of each sample.
    shifts
        How far each marker's mean moves from a to b, in SDs of a. This is as measured, so it includes the drift.
    net_shifts
        The same with the drift taken out: how far this population moves beyond what all of them share.
    confidence
        From 0 to 1: its margin over having no partner, times its margin over the next best partner.
        Sampling noise lowers both.
    """

    a: tuple[Any, ...]
    b: tuple[Any, ...]
    score: float
    percent_a: float
    percent_b: float
    shifts: dict[str, float] = field(repr=False)
    net_shifts: dict[str, float] = field(repr=False)
    confidence: float

    @property
    def doubtful(self) -> bool:
        """Whether the confidence is so low, under 0.5, that the match should be checked by eye."""
        return self.confidence < DOUBTFUL_BELOW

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

    def of_all_events(self) -> Labels:
        return Labels(self.values.for_all_events(self.labels.codes), self.labels.names)

    def holds(self, names: tuple[Any, ...]) -> Array:
        """Whether each event has one of these labels."""
        return np.array([False, *(name in names for name in self.labels.names)])[self.labels.codes]

    def table(self, names: tuple[Any, ...], markers: list[str]) -> pd.DataFrame:
        """The events that have one of these labels, on the transformed scale."""
        rows = np.flatnonzero(self.holds(names))
        return pd.DataFrame(self.values.transformed(markers, rows), rows, markers, copy=False)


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
        The QF distance from each of a's populations (rows) to each of b's, once the drift is taken out.
    table
        A row per match, missing population and new one.
    refused
        A row per pair that the published steps would have joined, with the reason that they were not.
    drift
        How much higher each marker is in b than in a, in the populations alike, on the transformed scale.
    bins
        The bins of the histograms, on a's scale: b's events were binned less the drift. None for a match of templates.
    """

    samples: tuple[str, str]
    markers: tuple[str, ...]
    matches: tuple[Match, ...]
    only_in_a: tuple[Any, ...]
    only_in_b: tuple[Any, ...]
    scores: pd.DataFrame = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    refused: pd.DataFrame = field(repr=False)
    drift: "pd.Series[float]" = field(repr=False)
    shares: tuple[Array, Array] = field(repr=False)  # of a's populations, and of b's
    bins: Bins | None = field(default=None, repr=False)
    sides: tuple[Side, Side] | None = field(default=None, repr=False)

    def __str__(self) -> str:
        lines = [f"{self.samples[0]} against {self.samples[1]}: {len(self.matches)} matched"]
        if self.drift.any():
            lines.append(f"Drift taken out of {self.samples[1]}: {describe_drift(self.drift)}")
        for each in self.matches:
            marker, shift = max(each.net_shifts.items(), key=lambda item: abs(item[1]))
            beyond_drift = " beyond its drift" if self.drift[marker] else ""
            doubt = " (doubtful)" if each.doubtful else ""
            lines.append(
                f"  {each.names[0]} ({each.percent_a:.3g}%) = {each.names[1]} ({each.percent_b:.3g}%): "
                f"score {each.score:.3f}, confidence {each.confidence:.2f}{doubt}, "
                f"largest shift {shift:+.1f} SD in {marker}{beyond_drift}"
            )
        for name, alone in zip(self.samples, (self.only_in_a, self.only_in_b), strict=True):
            if alone:
                lines.append(f"Only in {name}: {', '.join(map(str, alone))}")
        lines += [f"Refused to {row.step} {row.a} and {row.b}: {row.reason}" for row in self.refused.itertuples()]
        return "\n".join(lines)

    @property
    def renaming(self) -> dict[Any, Any]:
        """For each label of b, its name in a. A cluster that spans several of a's takes the closest one's name."""
        names = {}
        for each in self.matches:
            for own in each.b:
                names[own] = each.a[0] if len(each.a) == 1 else self.scores.loc[list(each.a), own].idxmin()
        return names | dict(zip(self.only_in_b, unused_names(self.only_in_b, list(self.scores.index)), strict=True))

    def relabel(self) -> Array:
        """b's labels under a's names. New populations get names that a does not use."""
        labels = self.events()[1].of_all_events().renamed(self.renaming)
        return label_array(labels.names.tolist())[labels.codes]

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
        return first.table(found.a, self._shared_antibodies), second.table(found.b, self._shared_antibodies)

    def differences(self, population: Any) -> pd.DataFrame:
        """Markers and pairs of markers, ranked by how much a matched population differs in them.

        Parameters
        ----------
        population
            One of `matches`, or a label of a.
        """
        found = self.match_of(population)
        if found.a not in self._rankings:
            markers = self._shared_antibodies
            a, b = (
                side.values.transformed(markers, for_ranking(np.flatnonzero(side.holds(names))))
                for side, names in zip(self.events(), (found.a, found.b), strict=True)
            )
            self._rankings[found.a] = rank_markers(a, b, markers, cpu_backend())  # too small for a GPU
        return self._rankings[found.a].copy()

    def largest_matches(self, count: int) -> list[Match]:
        """Up to `count` of the matches, in their order: those with the largest shares of the two samples.

        :meta private:
        """
        shares = np.array([each.percent_a + each.percent_b for each in self.matches])
        return [self.matches[at] for at in sorted(np.argsort(-shares, kind="stable")[:count])]

    def events(self) -> tuple[Side, Side]:
        """:meta private:"""
        if self.sides is None:
            raise InputError("A match of two templates holds no events.")
        return self.sides

    @cached_property
    def _shared_antibodies(self) -> list[str]:
        first, second = (side.values.sample.antibodies for side in self.events())
        return [name for name in first if name in second]

    @cached_property
    def _rankings(self) -> dict[tuple[Any, ...], pd.DataFrame]:
        """Those made so far, by a's labels: a table and a figure ask for the same ones."""
        return {}


def describe_drift(drift: "pd.Series[float]") -> str:
    """The markers that drift most, as text."""
    sizes = drift.abs().sort_values(ascending=False, kind="stable")
    named = sizes.index[sizes > NOTABLE_DRIFT * sizes.max()][:MOST_NAMED_MARKERS]
    listed = ", ".join(f"{drift[marker]:+.3g} in {marker}" for marker in named)
    unnamed = int((sizes > 0).sum()) - len(named)
    return f"{listed}, and less in {unnamed} more" if unnamed else listed


def match_populations(
    form: QuadraticForm,
    a: Populations,
    b: Populations,
    drift: Array,
    settings: MatchSettings,
    samples: tuple[str, str],
    markers: tuple[str, ...],
) -> MatchResult:
    """`form` is of the histograms of a's populations and then b's. The drift is out of those, but not out of `b`."""
    both = concatenate([a, b.moved(-drift)])
    closeness = Closeness.of(both, settings.rule, as_published=settings.as_published)
    closeness = closeness.tightened([a, b]).after(drift)
    matching = match(form, both, len(a), closeness)
    matches = tuple(
        _described(pairing, confidence, both, closeness, markers)
        for pairing, confidence in zip(matching.pairings, confidences(matching, form, both, closeness), strict=True)
    )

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
        drift=pd.Series(drift, pd.Index(markers, name="marker"), name="drift"),
        shares=(a.shares, b.shares),
    )


def _described(
    pairing: Pairing, confidence: float, both: Populations, closeness: Closeness, markers: tuple[str, ...]
) -> Match:
    in_a, in_b = (both.union(members) for members in pairing.sides)
    net_moves = in_b.means[0] - in_a.means[0]
    sds = np.maximum(np.sqrt(in_a.variances[0]), SD_FLOOR * closeness.ranges)
    return Match(
        a=tuple(both.names[sorted(pairing.sides[0])]),
        b=tuple(both.names[sorted(pairing.sides[1])]),
        score=pairing.score,
        percent_a=100 * in_a.shares.item(),
        percent_b=100 * in_b.shares.item(),
        shifts=dict(zip(markers, ((net_moves + closeness.drift) / sds).tolist(), strict=True)),
        net_shifts=dict(zip(markers, (net_moves / sds).tolist(), strict=True)),
        confidence=confidence,
    )


def _table(
    matches: tuple[Match, ...], missing: Populations, new: Populations, markers: tuple[str, ...]
) -> pd.DataFrame:
    no_shifts = [np.nan] * (2 * len(markers))
    rows: list[tuple[Any, ...]] = []
    for each in matches:
        summary = (each.kind, *each.names, each.score, each.percent_a, each.percent_b, each.confidence, each.doubtful)
        rows.append((*summary, *each.shifts.values(), *each.net_shifts.values()))
    for name, share in zip(missing.names, missing.shares, strict=True):
        rows.append(("missing", str(name), "", np.nan, 100 * share, 0, np.nan, False, *no_shifts))
    for name, share in zip(new.names, new.shares, strict=True):
        rows.append(("new", "", str(name), np.nan, 0, 100 * share, np.nan, False, *no_shifts))
    columns = ["kind", "a", "b", "score", "percent_a", "percent_b", "confidence", "doubtful"]
    columns += [f"{kind}_{name}" for kind in ("shift", "net_shift") for name in markers]
    return pd.DataFrame(rows, columns=columns)


def _refused(matching: Matching, both: Populations, markers: tuple[str, ...]) -> pd.DataFrame:
    rows = []
    for refusal in matching.refusals:
        first, second = refusal.pair
        gap = refusal.gap
        score = matching.scores[first, second - len(matching.scores)]
        reason = f"{markers[gap.marker]} differs by {gap.range_share:.0%} of its range and {gap.sds:.1f} SD"
        rows.append((both.names[first], both.names[second], refusal.step, score, reason))
    return pd.DataFrame.from_records(rows, columns=["a", "b", "step", "score", "reason"])
