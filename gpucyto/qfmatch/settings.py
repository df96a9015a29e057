"""QFMatch's settings."""

from dataclasses import dataclass
from typing import Any

from gpucyto.errors import check_integer
from gpucyto.options import Default, Preset
from gpucyto.qfmatch.steps.binning import bin_count
from gpucyto.qfmatch.steps.closeness import RefusalRule, make_rule
from gpucyto.spade.steps.settings import MAX_NODES, Settings


@dataclass(frozen=True)
class MatchSettings:
    preset: Preset = Default.preset
    max_range_share: float | None = None
    max_sd: float | None = None
    bins: int | None = None
    events_per_bin: float | None = None
    k: int = Default.k  # the nodes that the populations of samples with no labels are made of
    seed: int = Default.seed

    def __post_init__(self) -> None:
        """A bad setting stops the run before any file is read."""
        make_rule(self.preset, self.max_range_share, self.max_sd)
        bin_count(1, self.bins, self.events_per_bin, 1)
        check_integer("k", self.k, 1, MAX_NODES)
        check_integer("seed", self.seed, 0)

    @property
    def rule(self) -> RefusalRule | None:
        return make_rule(self.preset, self.max_range_share, self.max_sd)

    @property
    def as_published(self) -> bool:
        """Whether to do without the allowances for drift, sampling noise and stray events."""
        return self.preset == "paper"

    @property
    def for_spade(self) -> Settings:
        return Settings(k=self.k, seed=self.seed, align="none" if self.as_published else "sample")

    def describe(self) -> dict[str, Any]:
        """For run.json."""
        refusal = vars(self.rule) if self.rule else None
        return {
            "preset": self.preset,
            "refusal": refusal,
            "bins": self.bins,
            "events_per_bin": self.events_per_bin,
            "k": self.k,
            "seed": self.seed,
        }
