"""Fitting a saved tree's recipe to later samples.

The markers and the scale are the tree's. All that is left to decide is where each marker is in a later sample, and
whether that sample is still raw. An option changes only what it names, and never the scale of the tree's markers.
"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.preprocess.gates.choice import matrices_of, parse_gate, parse_positive
from gpucyto.preprocess.infer import Reading, name_columns
from gpucyto.preprocess.inspection import Inspected, batch_of, inspect_samples, measured_markers
from gpucyto.preprocess.names.panel import read_panel
from gpucyto.preprocess.recipe import Batch, Recipe
from gpucyto.preprocess.scale.cofactors import Request, parse_request
from gpucyto.preprocess.scale.compensation import parse_compensation
from gpucyto.preprocess.scale.kinds import RAW, Scale, check_one_scale, typical_scale
from gpucyto.preprocess.scale.transforms import UNCHANGED, Transform


def extend_recipe(saved: Recipe, sources: Sequence[Source], reading: Reading) -> Batch:
    """The saved recipe, with a transform for each marker that only the later samples measure."""
    panel = None if reading.panel is None else read_panel(reading.panel, sources)
    panels = name_columns([_renamed(source, saved) for source in sources], saved.markers, panel)
    markers = panels.choose(saved.markers, panel, keep_spelling=True)

    request = parse_request(reading.transform, reading.cofactor, panels.columns)
    spillover = parse_compensation(reading.compensation, default=saved.spillover)
    gate = parse_gate(reading.gate, reading.gate_population, sources, saved.gate)
    with_matrices = matrices_of(gate) or matrices_of(saved.gate)
    samples = inspect_samples(panels, markers, request, spillover, with_matrices, saved.scale)
    scale = typical_scale([each.scale for each in samples])
    usual = statistics.mode(saved.transforms.values())
    transforms = {
        name: _as_asked(request, name, saved.transforms.get(name, usual), scale) for name in measured_markers(samples)
    }
    if request.is_automatic:
        _check_like_the_trees(samples, saved)
    else:
        _check_options(samples, saved, transforms)

    recipe = replace(
        saved,
        transforms=transforms,
        spillover=spillover,
        reasons={"markers": "the tree's", "transforms": "the tree's" if request.is_automatic else "as asked"},
        left_out=panels.left_out(markers, "not among the tree's markers"),
        gate=gate,
        positive=saved.positive if reading.positive is None else parse_positive(reading.positive),
    )
    may_skip = request.is_automatic and not saved.always_transforms
    are_transformed = [may_skip and each.scale.kind == "already transformed" for each in samples]
    return batch_of(
        recipe,
        samples,
        are_transformed,
        gate_units=saved.transforms if reading.gate is None else {},
        positive_units=saved.transforms if reading.positive is None else {},
    )


def _renamed(source: Source, saved: Recipe) -> Source:
    """With the names that the tree's panel gave."""
    names = zip(source.channels, source.markers, strict=True)
    return replace(source, markers=tuple(saved.renamed.get((channel, marker), marker) for channel, marker in names))


def _as_asked(request: Request, name: str, saved: Transform, scale: Scale) -> Transform:
    is_named = request.cofactor_of(name) or request.kind not in ("auto", saved.kind)
    is_said_to_be_raw = request.cofactors and saved == UNCHANGED and scale.kind in RAW
    asked = request.transform_of(name, scale) if is_named or is_said_to_be_raw else saved
    return saved if str(asked) == str(saved) else asked  # a cofactor may be typed as it was printed


def _check_like_the_trees(samples: Sequence[Inspected], saved: Recipe) -> None:
    """Where the user settled the scale of the tree's own samples, that holds for later ones like them."""
    if saved.always_transforms and saved.scale.kind not in RAW:
        return
    judged = [(each.source, each.scale) for each in samples if not _is_settled(each, saved)]
    check_one_scale(judged, saved.scale, "the tree's samples")


def _is_settled(sample: Inspected, saved: Recipe) -> bool:
    kind = sample.scale.kind
    if kind == "already transformed":
        return saved.always_transforms
    # Values that the tree took as they were need not be raw, and a raw FCS file would get no transform.
    is_left_raw = kind in RAW and sample.source.kind == "fcs" and _is_unchanged(saved)
    return saved.scale.kind == "unclear" and not is_left_raw


def _is_unchanged(saved: Recipe) -> bool:
    return all(saved.transforms[marker] == UNCHANGED for marker in saved.markers)


def _check_options(samples: Sequence[Inspected], saved: Recipe, transforms: dict[str, Transform]) -> None:
    for marker in saved.markers:
        asked = transforms[marker]
        own = saved.transforms[marker]
        for sample in samples:
            if asked != own and not _needs_converting(sample.scale, saved, asked):
                raise InputError(
                    f"The tree has {marker} on one scale ({own}), and the options would put {sample.source} on "
                    f"another ({asked}). Leave out the transform and cofactor, or build a new tree."
                )


def _needs_converting(scale: Scale, saved: Recipe, asked: Transform) -> bool:
    """Whether a sample differs from the tree's own, so that it takes another transform to reach their scale."""
    is_raw = scale.kind in RAW or scale.looks_raw
    if asked == UNCHANGED:
        return not is_raw and scale.kind != saved.scale.kind
    if saved.scale.kind in RAW:
        return scale.kind in RAW and not scale.is_like(saved.scale)
    tree_holds_small_values = saved.scale.kind == "already transformed" and not saved.scale.is_displayed
    return _is_unchanged(saved) and tree_holds_small_values and (is_raw or scale.kind != saved.scale.kind)
