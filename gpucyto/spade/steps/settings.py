"""SPADE's settings, and its two presets."""

from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from gpucyto.errors import InputError, check_choice, check_integer, check_number, check_positive
from gpucyto.options import AlignName, ClusteringName, Default, Preset, TreeName, UpsamplingName

MAX_NODES = 5000
MAX_POOL = 2_000_000  # clustering is quadratic
TARGETS = ("target_share", "target_number", "target_percentile")


@dataclass(frozen=True)
class Settings:
    k: int = Default.k
    seed: int = Default.seed
    radius_multiple: float = 5.0  # of the median distance to the nearest neighbour
    radius_cap: float = 0.05  # the largest share of a file that a typical cell's neighbourhood may hold; 1 is no cap
    outlier_percentile: float | None = None  # None drops only the cells with no neighbour at all
    target_share: float | None = None  # at most one of the three targets is set; with none, the pool is filled
    target_number: int | None = None
    target_percentile: float | None = None
    exact_counts: bool = False
    pool_size: int = 20_000
    clustering: ClusteringName = "ward"
    upsampling: UpsamplingName = "center"
    tree: TreeName = "contacts"
    align: AlignName = Default.align

    def __post_init__(self) -> None:
        self._set("k", check_integer("k", self.k, 1, MAX_NODES))
        self._set("seed", check_integer("seed", self.seed, 0))
        self._set("radius_multiple", check_positive("radius_multiple", self.radius_multiple))
        self._set("pool_size", check_integer("pool_size", self.pool_size, self.k, MAX_POOL))
        self._set("exact_counts", bool(self.exact_counts))
        check_choice("clustering", self.clustering, get_args(ClusteringName))
        check_choice("upsampling", self.upsampling, get_args(UpsamplingName))
        check_choice("align", self.align, get_args(AlignName))
        check_choice("tree", self.tree, get_args(TreeName))
        if self.target_number is not None:
            self._set("target_number", check_integer("target_number", self.target_number, 1))
        tops = {"radius_cap": 1, "target_share": 1, "outlier_percentile": 100, "target_percentile": 100}
        for name, top in tops.items():
            if (value := getattr(self, name)) is not None:
                self._set(name, check_number(name, check_positive(name, value) if top == 1 else value, 0, top))

    @property
    def fills_pool(self) -> bool:
        return all(getattr(self, target) is None for target in TARGETS)

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        radius_cap=1.0,
        outlier_percentile=1.0,
        target_percentile=5.0,
        exact_counts=True,
        pool_size=MAX_POOL,
        clustering="rounds",
        upsampling="cell",
        tree="mst",
        align="none",
    ),
}


class Thinning(NamedTuple):
    """What the user sets of downsampling. None leaves the preset's value."""

    radius_multiple: float | None = None
    radius_cap: float | None = None
    outlier_percentile: float | None = None
    target_share: float | None = None
    target_number: int | None = None
    target_percentile: float | None = None


class Steps(NamedTuple):
    """The same of the other steps."""

    exact_counts: bool | None = None
    pool_size: int | None = None
    clustering: ClusteringName | None = None
    upsampling: UpsamplingName | None = None
    tree: TreeName | None = None


def make_settings(
    preset: Preset, k: int, seed: int, thinning: Thinning, steps: Steps, align: AlignName = "none"
) -> Settings:
    if preset == "paper" and check_choice("align", align, get_args(AlignName)) not in ("auto", "none"):
        raise InputError("The paper preset is the published procedure, which does not align. Leave out one of the two.")
    given = {name: value for name, value in (thinning._asdict() | steps._asdict()).items() if value is not None}
    targets = [name for name in TARGETS if name in given]
    if len(targets) > 1:
        raise InputError(f"Give one target, not both {targets[0]} and {targets[1]}.")
    if targets:
        given = dict.fromkeys(TARGETS) | given
    return replace(
        PRESETS[check_choice("preset", preset, PRESETS)],
        k=k,
        seed=seed,
        align="none" if preset == "paper" else align,
        **given,
    )
