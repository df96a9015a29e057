"""The recipe's first half: deciding how to read samples, from their names, keywords and a few events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from gpucyto.errors import InputError, check_integer, warn
from gpucyto.io.sheets import is_sheet
from gpucyto.io.sources import Source
from gpucyto.options import Cofactor, Markers, Options, Table, TransformName
from gpucyto.preprocess.compensation import Spillover, choose_compensation, parse_compensation
from gpucyto.preprocess.markers import choose_markers, default_markers, listed
from gpucyto.preprocess.names import Column, Role
from gpucyto.preprocess.panel import Panel, read_panel
from gpucyto.preprocess.recipe import Batch, Input, Recipe
from gpucyto.preprocess.scale import Scale, choose_transforms, judge_scale, parse_request, typical_scale


@dataclass(frozen=True)
class Reading(Options):
    """What the user says about reading samples. The recipe decides the rest."""

    markers: "Markers | None" = None
    panel: "Table | None" = None
    transform: TransformName = "auto"
    cofactor: Cofactor | None = None
    compensation: "Table | None" = None

    @property
    def is_default(self) -> bool:
        given = [name for name, value in vars(self).items() if value is not None]
        return given == ["transform"] and self.transform == "auto"


@dataclass(frozen=True, eq=False)
class Inspected:
    """A sample whose columns have been named, and whose scale has been judged."""

    source: Source
    columns: list[Column]
    scale: Scale
    markers: Sequence[str]  # the batch's

    @property
    def measured(self) -> dict[str, int]:
        """Where each column that measures the cell is: the batch's markers, then antibodies, then the rest."""
        places = {column.name: at for at, column in enumerate(self.columns)}
        roles = (Role.ANTIBODY, Role.UNNAMED, Role.TECHNICAL)
        others = [column.name for role in roles for column in self.columns if column.role == role]
        return {name: places[name] for name in (*self.markers, *others)}

    def as_input(self, spillover: Spillover | str, *, is_transformed: bool) -> Input:
        compensation = choose_compensation(self.source, self.columns, self.scale, spillover)
        antibodies = tuple(dict.fromkeys([*self.markers, *default_markers(self.columns)]))
        without_probe = replace(self.source, probe=self.source.probe[:0].copy())
        return Input(without_probe, self.measured, antibodies, compensation, is_transformed)


def infer_recipe(sources: Sequence[Source], reading: Reading, label_columns: Sequence[str] = ()) -> Batch:
    """Decide the markers, transforms and compensation, or stop and ask."""
    panel = _panel(reading, sources)
    typed, reason = _typed_markers(reading, panel, sources[0])
    samples = inspect_samples(sources, typed, panel, label_columns, keep_spelling=False)
    markers = tuple(samples[0].markers)
    measured = measured_markers(samples)

    request = parse_request(reading.transform, reading.cofactor, [each.columns for each in samples])
    transforms = choose_transforms(request, [(each.source, each.scale) for each in samples], measured, markers)
    passes_for_transformed = [each.scale.kind == "already transformed" for each in samples]
    if request.is_automatic and (doubtful := [each.source for each in samples if each.scale.looks_raw]):
        warn(f"{doubtful[0]} looks raw, but is taken as transformed. Give a cofactor to transform it.")

    spillover = parse_compensation(reading.compensation, default="auto")
    inputs = [
        sample.as_input(spillover, is_transformed=passes and request.is_automatic)
        for sample, passes in zip(samples, passes_for_transformed, strict=True)
    ]
    antibodies = {name for each in inputs for name in each.antibodies}
    kinds = ", ".join(dict.fromkeys(each.scale.kind for each in samples))
    recipe = Recipe(
        markers,
        transforms,
        technical=tuple(name for name in measured if name not in antibodies),
        scale=typical_scale([each.scale for each in samples]),
        always_transforms=any(passes_for_transformed) and not request.is_automatic,
        spillover=spillover,
        renamed=_renamed_by_panel(samples) if panel else {},
        reasons={"markers": reason, "transforms": kinds if request.is_automatic else "as asked"},
    )
    return Batch(recipe, tuple(inputs))


def inspect_samples(
    sources: Sequence[Source],
    typed: Sequence[str] | None,
    panel: Panel | None,
    label_columns: Sequence[str],
    *,
    keep_spelling: bool,
) -> list[Inspected]:
    """Find the typed markers, or else the default ones, in each sample."""
    sources = [_name_array(source, typed) for source in sources]
    markers, samples_columns = choose_markers(sources, typed, panel, label_columns, as_typed=keep_spelling)
    return [
        Inspected(source, columns, judge_scale(source, columns, markers), markers)
        for source, columns in zip(sources, samples_columns, strict=True)
    ]


def measured_markers(samples: Sequence[Inspected]) -> list[str]:
    return list(dict.fromkeys(name for sample in samples for name in sample.measured))


def _panel(reading: Reading, sources: Sequence[Source]) -> Panel | None:
    table = reading.markers if is_sheet(reading.markers) else reading.panel
    return None if table is None else read_panel(table, sources)


def _typed_markers(reading: Reading, panel: Panel | None, first: Source) -> tuple[list[str] | None, str]:
    """The markers that the user chose, if any, and how they were chosen."""
    if panel and is_sheet(reading.markers):
        typed = panel.clustering or panel.antibodies
        reason = f"from {panel.origin}"
    elif reading.markers is not None:
        typed = [_marker_name(marker, first) for marker in listed(reading.markers)]
        reason = "as asked"
    elif panel and panel.clustering:
        typed = panel.clustering
        reason = f"from {panel.origin}"
    else:
        return None, "the antibodies that all samples share"
    if not typed:
        raise InputError("The list of markers is empty.")
    return typed, reason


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
