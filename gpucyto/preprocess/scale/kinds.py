"""The scale of a sample, and the one scale of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from gpucyto.errors import InputError
from gpucyto.io.sources import Source

type Kind = Literal["mass cytometry", "fluorescence", "already transformed", "unclear"]

RAW = ("mass cytometry", "fluorescence")
MASS_COFACTOR = 5.0
MASS_TOP = 2.0**14
USUAL_COFACTOR = 150.0
USUAL_TOP = 2.0**18  # other ranges of fluorescence suggest a cofactor in proportion
WIDEST_TOP = 2.0**22  # a wider range adds decades at the top, not noise at the bottom
ALIKE_WITHIN = 8  # two samples whose cofactors or ranges differ more come from different kinds of instrument


@dataclass(frozen=True)
class Scale:
    kind: Kind
    top: float = USUAL_TOP
    cofactor: float = USUAL_COFACTOR  # that suits the sample as a whole
    is_sure: bool = True  # or else the sample follows its batch
    is_displayed: bool = False  # transformed onto a display's channels, so in the hundreds
    looks_raw: bool = False  # of a bare array, which is taken as transformed all the same

    def __str__(self) -> str:
        return f"fluorescence up to {self.top:,.0f}" if self.kind == "fluorescence" else self.kind

    def is_like(self, other: Self) -> bool:
        ratios = (self.top / other.top, self.cofactor / other.cofactor)
        return self.kind == other.kind and any(1 / ALIKE_WITHIN <= ratio <= ALIKE_WITHIN for ratio in ratios)


def scale_of(kind: Kind, top: float) -> Scale:
    """With the cofactor that is usual for such an instrument."""
    cofactor = USUAL_COFACTOR * min(top, WIDEST_TOP) / USUAL_TOP if kind == "fluorescence" else MASS_COFACTOR
    return Scale(kind, top, cofactor)


def settle_scales(sources: Sequence[Source], scales: Sequence[Scale], tree: Scale | None = None) -> list[Scale]:
    """A sample that cannot tell takes the scale of those that are given in the same form, or else a saved tree's."""
    settled = {}
    for form in {source.kind for source in sources}:
        own = [scale for source, scale in zip(sources, scales, strict=True) if source.kind == form]
        if sure := [scale for scale in own if scale.is_sure]:
            settled[form] = typical_scale(sure)
        elif tree and (form == "fcs" or any(scale.kind != "already transformed" for scale in own)):
            settled[form] = tree

    def follow(scale: Scale, others: Scale | None) -> Scale:
        if scale.is_sure or others is None:
            return scale
        others_are_small = others.kind == "already transformed" and not others.is_displayed
        if (scale.kind in RAW and others.kind != scale.kind) or (scale.kind == "unclear" and others_are_small):
            return scale  # it shows enough to differ from them
        return replace(others, is_sure=False)

    return [follow(scale, settled.get(source.kind)) for source, scale in zip(sources, scales, strict=True)]


def typical_scale(scales: Sequence[Scale]) -> Scale:
    """The middle one of the raw samples' scales, whatever their order."""
    raw = [scale for scale in scales if scale.kind in RAW] or [scale for scale in scales if scale.kind == "unclear"]
    raw = [scale for scale in raw if scale.is_sure] or raw
    if not raw:
        return Scale("already transformed", is_displayed=any(scale.is_displayed for scale in scales))
    middle = sorted(raw, key=lambda each: (each.cofactor, each.top, each.kind))[len(raw) // 2]
    return replace(middle, is_sure=True)


def check_one_scale(samples: Sequence[tuple[Source, Scale]], typical: Scale, others: str) -> None:
    """Stop and ask, where the transform that suits `typical` may not suit a sample."""
    are_all_displayed = all(scale.is_displayed for source, scale in samples if source.kind != "array")
    raw_forms = {source.kind for source, scale in samples if scale.kind in RAW}
    for source, scale in samples:
        # Among raw samples of its form, one that looks transformed may only be dim. Channel values fit no other scale.
        is_odd_file = source.kind in {"fcs", *raw_forms} and scale.kind not in RAW and typical.kind in RAW
        is_odd_display = scale.is_displayed and (typical.kind in RAW or not are_all_displayed)
        if scale.kind == "unclear" or is_odd_file or is_odd_display:
            raise InputError(
                f"It is unclear whether {source} is already transformed. If it is, set transform to none "
                "(--transform none). If it is raw, give a cofactor (--cofactor 5 for mass cytometry, 150 for flow). "
                "If only some of its markers are raw, list those on one scale."
            )
        if scale.kind in RAW and not scale.is_like(typical):
            cause = f"{source} is {scale}, but {others} are {typical}"
        elif scale.looks_raw and typical.kind in RAW:
            cause = f"{source} looks raw, but is taken as transformed because it is a bare array"
        else:
            continue
        raise InputError(f"The samples need one scale: {cause}. Give a cofactor or a transform to run them together.")
