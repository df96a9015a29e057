"""The recipe's first half: deciding how to read samples, from their names, keywords and a few events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from gpucyto.errors import InputError, check_integer, warn
from gpucyto.io.sheets import is_sheet
from gpucyto.io.sources import Source
from gpucyto.options import Cofactor, Default, GateLike, Markers, PanelTable, Positive, Table, TransformName
from gpucyto.preprocess.gates.choice import matrices_of, parse_gate, parse_positive
from gpucyto.preprocess.gates.earlier_run import EarlierRun
from gpucyto.preprocess.inspection import Inspected, batch_of, inspect_samples, measured_markers, typical_width
from gpucyto.preprocess.names.columns import line_up
from gpucyto.preprocess.names.lookup import listed
from gpucyto.preprocess.names.markers import Panels
from gpucyto.preprocess.names.panel import Panel, read_panel
from gpucyto.preprocess.recipe import Batch, Recipe
from gpucyto.preprocess.scale.cofactors import Request, parse_request
from gpucyto.preprocess.scale.compensation import parse_compensation
from gpucyto.preprocess.scale.kinds import check_one_scale, typical_scale


@dataclass(frozen=True)
class Reading:
    """What the user says about reading samples. The recipe decides the rest."""

    markers: Markers | None = None
    panel: PanelTable | None = None
    transform: TransformName = Default.transform
    cofactor: Cofactor | None = None
    compensation: Table | None = None
    dataset: int | None = None
    gate: GateLike | None = None
    gate_population: str | None = None
    positive: Positive | None = None

    @property
    def is_default(self) -> bool:
        given = [name for name, value in vars(self).items() if value is not None]
        return given == ["transform"] and self.transform == "auto"


def infer_recipe(sources: Sequence[Source], reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """Decide the markers, compensation, transforms and gate, or stop and ask."""
    panel = _panel(reading, sources)
    typed = _typed_markers(reading, panel, sources[0])
    panels = name_columns(sources, typed, panel, label_columns)
    markers = panels.choose(typed, panel, keep_spelling=False)

    request = parse_request(reading.transform, reading.cofactor, panels.columns)
    gate = parse_gate(reading.gate, reading.gate_population, sources)
    earlier = gate.run.recipe.spillover if isinstance(gate, EarlierRun) and gate.run else "auto"
    spillover = parse_compensation(reading.compensation, default=earlier)
    samples = inspect_samples(panels, markers, request, spillover, matrices_of(gate))
    scale = typical_scale([each.scale for each in samples])
    if not request.settles(markers):
        check_one_scale([(each.source, each.scale) for each in samples], scale, "other samples")
    if request.is_automatic and (doubtful := [each.source for each in samples if each.scale.looks_raw]):
        warn(f"{doubtful[0]} looks raw, but a bare array is taken as transformed. Give a cofactor to transform it.")

    measured = measured_markers(samples)
    antibodies = {name for each in samples for name in each.antibodies}
    looks_transformed = [each.scale.kind == "already transformed" for each in samples]
    recipe = Recipe(
        tuple(markers),
        transforms={name: request.transform_of(name, scale, typical_width(samples, name)) for name in measured},
        technical=tuple(name for name in measured if name not in antibodies),
        scale=scale,
        always_transforms=any(looks_transformed) and not request.is_automatic,
        spillover=spillover,
        renamed=_renamed_by_panel(samples) if panel else {},
        reasons={"markers": _why_these_markers(reading, panel), "transforms": _why_this_scale(samples, request)},
        left_out=panels.left_out(markers, "not among the chosen markers" if typed else "not in every sample"),
        gate=gate,
        positive=parse_positive(reading.positive),
    )
    are_transformed = [looks and request.is_automatic for looks in looks_transformed]
    return batch_of(recipe, samples, are_transformed, gate_units=recipe.transforms, positive_units=recipe.transforms)


def name_columns(
    sources: Sequence[Source], typed: Sequence[str] | None, panel: Panel | None, label_columns: Sequence[str] = ()
) -> Panels:
    sources = [_name_array(source, typed) for source in sources]
    return Panels(sources, line_up(sources, panel, label_columns))


def _panel(reading: Reading, sources: Sequence[Source]) -> Panel | None:
    if not is_sheet(reading.markers):
        return None if reading.panel is None else read_panel(reading.panel, sources)
    if reading.panel is not None:
        raise InputError("Both markers and panel are panel tables. Give one, or list the markers by name.")
    return read_panel(reading.markers, sources)


def _typed_markers(reading: Reading, panel: Panel | None, first: Source) -> list[str] | None:
    """The markers that the user chose, if any."""
    if reading.markers is None:
        return (panel.clustering or None) if panel else None
    if panel and is_sheet(reading.markers):
        typed = panel.clustering or panel.antibodies
    else:
        typed = [_marker_name(marker, first) for marker in listed(reading.markers)]
    if not typed:
        raise InputError("The list of markers is empty.")
    return typed


def _marker_name(marker: object, source: Source) -> str:
    if isinstance(marker, Integral):
        return source.channels[check_integer("A column number", marker, 0, len(source.channels) - 1)]
    return str(marker).strip()


def _name_array(source: Source, typed: Sequence[str] | None) -> Source:
    """A list with a name for each column of an array names them."""
    if source.kind != "array" or not typed or set(typed) <= set(source.channels):
        return source
    if len(typed) != len(source.channels):
        raise InputError(
            f"{source} is an array of {len(source.channels)} columns with no names, but {len(typed)} markers are "
            "needed. Give a column for each marker, column numbers, or a DataFrame."
        )
    return replace(source, channels=tuple(typed))


def _renamed_by_panel(samples: Sequence[Inspected]) -> dict[tuple[str, str], str]:
    return {
        (column.channel, in_file): column.marker
        for sample in samples
        for column, in_file in zip(sample.columns, sample.source.markers, strict=True)
        if column.marker != in_file
    }


def _why_these_markers(reading: Reading, panel: Panel | None) -> str:
    if panel and (is_sheet(reading.markers) or (reading.markers is None and panel.clustering)):
        return "from the panel"
    return "the antibodies that all samples share" if reading.markers is None else "as asked"


def _why_this_scale(samples: Sequence[Inspected], request: Request) -> str:
    if not request.is_automatic:
        return "as asked"
    kinds = ", ".join(sorted({each.scale.kind for each in samples}))
    if widths := sorted(width for each in samples for width in each.widths.values()):
        return f"{kinds}, whose negative cells have an SD of about {widths[len(widths) // 2]:.3g}"
    return kinds
