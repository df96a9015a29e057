"""What differs between the conditions of a run."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.preprocess.design_roles import some_of
from gpucyto.preprocess.names.lookup import listed
from gpucyto.stats.contrast import Contrast
from gpucyto.stats.differences import marker_table, share_table
from gpucyto.stats.quality import describe_flags
from gpucyto.stats.summary import Statistics
from gpucyto.study.run import Run

FOUND_BELOW = 0.05  # the q value under which summaries and figures mark a change
MOST_PRINTED = 15
EXPLAINED = 2 / 3  # of a fall, if it comes from another population's growth
TITLES = {"sample": "percent of the sample", "parent": "percent of the parent", "totals": "number of cells"}


@dataclass(frozen=True, eq=False)
class Tested:
    """The numbers of a run that are tested: a row for each name in its hierarchy or each node, by the samples."""

    run: Run
    samples: pd.Index
    by_node: bool
    of: str  # "sample", "parent" or "totals"
    totals: Array | None
    least_events: int

    @property
    def counts(self) -> pd.DataFrame:
        return (self.run.counts if self.by_node else self.run.level_counts)[self.samples]

    def wholes(self) -> Array:
        """[sample, row]: the events that each count is a share of."""
        events = np.tile(self.run.totals[self.samples].to_numpy(float)[:, None], len(self.counts))
        if self.of != "parent":
            return events
        parents = self.run.hierarchy if not self.by_node else self.run.groups
        assert parents is not None
        of_parents = self.run.level_counts.reindex(parents.reindex(self.counts.index))[self.samples].to_numpy().T
        return self._enough(np.where(np.isnan(of_parents), events, of_parents))

    def abundances(self) -> Array:
        """[sample, row], as they are drawn."""
        return self.counts.to_numpy().T / self.wholes() * (100 if self.totals is None else self.totals[:, None])

    def medians(self, marker: str) -> Array:
        """[sample, row]"""
        run = self.run
        if self.by_node:
            values = run.node_statistics.medians_of(marker)
        else:
            table = Statistics.of(run.level_statistics, len(run.samples))
            values = table.medians_of(marker)[:, pd.Index(table.by_sample("group")[0]).get_indexer(self.counts.index)]
        values = values[run.diagnostics.index.get_indexer(self.samples)]
        return np.where(self.least_events <= self.counts.to_numpy().T, values, np.nan)

    def positives(self, name: str) -> tuple[Array, Array]:
        """[sample, row]: the events that pass an expression, and all events."""
        run = self.run
        by_node = np.nan_to_num(
            run.node_statistics.by_sample(f"percent_{name}") * run.counts.to_numpy().T / 100
        ).round()
        if not self.by_node and run.grouping:
            by_node = np.column_stack(
                [by_node[:, np.array(own) - 1].sum(axis=1) for own in run.grouping.members.values()]
            )
        events = self._enough(self.counts.to_numpy(float).T)
        return by_node[run.diagnostics.index.get_indexer(self.samples)] + 0 * events, events

    def _enough(self, events: Array) -> Array:
        return np.where(events >= self.least_events, events, np.nan)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The tests between conditions. `print` it for a summary.

    Each table has a row per ``group`` at every level (or ``node``) and ``condition``: the ``effect`` with its 95%
    interval from ``low`` to ``high``, ``p``, ``q``, the mean on each side, and the subjects on each side.

    Attributes
    ----------
    abundance
        ``effect`` is a log2 ratio. ``explained_by`` names a population whose growth is enough to cause a fall.
    markers
        With a row per ``marker`` too. ``effect`` is a difference of transformed medians.
    positive
        With a row per expression of the run, as its ``marker``. ``effect`` is a log2 ratio of the shares that pass.
    """

    abundance: pd.DataFrame = field(repr=False)
    markers: pd.DataFrame = field(repr=False)
    positive: pd.DataFrame = field(repr=False)
    contrast: Contrast = field(repr=False)
    tested: Tested = field(repr=False)

    @property
    def run(self) -> Run:
        """The run that was tested."""
        return self.tested.run

    @property
    def key(self) -> str:
        """``"group"`` or ``"node"``: the first column of the tables."""
        return "node" if self.tested.by_node else "group"

    @property
    def percents(self) -> pd.DataFrame:
        """The percent of each sample (columns) in each group (rows)."""
        return 100 * self.tested.counts / self.run.totals[self.tested.samples]

    @property
    def samples(self) -> pd.DataFrame:
        """A row per sample: its ``subject`` and ``condition``, its ``flags``, and any reason to be ``left_out``."""
        table = self.contrast.samples[["subject", "level"]].rename(columns={"level": "condition"})
        table = table.reindex(self.run.diagnostics.index).assign(flags=self.run.diagnostics["flags"])
        return table.assign(left_out=pd.Series(self.contrast.dropped, dtype=str)).fillna("")

    @property
    def notes(self) -> list[str]:
        """What a reader of the tables must know: falls that another population explains, and samples left out."""
        notes = []
        for (cause, condition), own in self.abundance.query("explained_by != ''").groupby(
            ["explained_by", "condition"]
        ):
            notes.append(
                f"In {condition}, the growth of {cause} is enough to explain the fall in the shares of "
                f"{some_of(list(map(str, own[self.key])))}. "
                "Their numbers may not have changed: counted totals would tell."
            )
        dropped = pd.Series(self.contrast.dropped, dtype=str)
        return notes + [
            f"Left out, for having {why}: {some_of(list(own))}." for why, own in dropped.groupby(dropped).groups.items()
        ]

    def __str__(self) -> str:
        lines = [str(self.contrast)]
        tables = {
            f"Abundance, log2 ratio of the {TITLES[self.tested.of]}": self.abundance,
            "Markers, difference of medians": self.markers,
            **({"Positive cells, log2 ratio of shares": self.positive} if len(self.positive) else {}),
        }
        for title, table in tables.items():
            found = table[table["q"] < FOUND_BELOW].sort_values("effect", key=np.abs, ascending=False)
            lines.append(f"{title}: {len(found):,} of {table['q'].count():,} tests have q < {FOUND_BELOW}")
            if len(found):
                names = [self.key, "marker", *["condition"] * (len(self.contrast.sides) > 1)]
                shown = found.filter([*names, "effect", "low", "high", "p", "q"]).head(MOST_PRINTED)
                lines.append(shown.to_string(index=False, float_format="{:.2g}".format))
        if self.markers.empty:
            lines.append("The tree was built on every antibody. To test some of them all the same, list the markers.")
        return "\n".join([*lines, *self.notes, describe_flags(self.run.diagnostics.loc[self.tested.samples])])


def compare_tables(tested: Tested, contrast: Contrast, markers: object) -> Comparison:
    run = tested.run
    if not tested.by_node and run.grouping is None:
        raise InputError("The run has no groups. Compare its nodes, with by_node (--by-node).")
    names = run.signalling_markers if markers is None else [run.find_marker(name) for name in listed(markers)]
    rows = tested.counts.index
    counts = tested.counts.to_numpy(float).T
    wholes = tested.wholes()
    abundance = share_table(counts + 0 * wholes, wholes, rows.to_frame(index=False), contrast, tested.totals)

    medians = np.empty((*counts.shape, len(names)), np.float32)
    for place, name in enumerate(names):
        medians[:, :, place] = tested.medians(name)
    of_markers = marker_table(medians, counts, rows, names, contrast)

    positive = abundance.iloc[:0].assign(marker="")
    if expressions := list(run.recipe.positive):
        passing, events = np.concatenate([tested.positives(name) for name in expressions], axis=2)
        index = pd.MultiIndex.from_product([expressions, rows], names=["marker", rows.name]).swaplevel()
        positive = share_table(passing, events, index.to_frame(index=False), contrast)
    return Comparison(
        abundance.assign(explained_by=_causes(abundance, tested, contrast)), of_markers, positive, contrast, tested
    )


def _causes(abundance: pd.DataFrame, tested: Tested, contrast: Contrast) -> pd.Series:
    """For each fall of a share, the population that leaves all the others about that much less room."""
    causes = pd.Series("", abundance.index)
    grouping = tested.run.grouping
    is_found = abundance["q"] < FOUND_BELOW
    if tested.of != "sample" or tested.by_node or not grouping or not is_found.any():
        return causes
    wholes = tested.wholes()
    rests = share_table(
        wholes - tested.counts.to_numpy().T, wholes, tested.counts.index.to_frame(index=False), contrast
    )
    for _, own in abundance[is_found].groupby("condition"):
        if (risen := own.index[own["effect"] > 0]).empty:
            continue
        room = rests.loc[risen, "effect"]
        candidates = room.index[room <= 0.9 * room.min()]  # of a parent and the child that makes it grow, the child
        cause = max(abundance.loc[candidates, "group"], key=lambda name: len(grouping.paths[name]))
        is_apart = own["group"].map(
            lambda name, cause=cause: not set(grouping.members[name]) & set(grouping.members[cause])
        )
        causes[own.index[is_apart & (own["effect"] < 0) & (room.min() <= EXPLAINED * own["effect"])]] = cause
    return causes
