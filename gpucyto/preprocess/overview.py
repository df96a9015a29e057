"""What a set of files holds and how a run would read it, from their headers and a few events each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.paths import expand
from gpucyto.io.sources import Opener, Source, with_unique_names
from gpucyto.options import PathLike
from gpucyto.preprocess.gates.view import GateView
from gpucyto.preprocess.infer import Reading
from gpucyto.preprocess.names.columns import default_markers, line_up
from gpucyto.preprocess.names.describe import Column
from gpucyto.preprocess.names.lookup import without_channel
from gpucyto.preprocess.names.markers import Panels
from gpucyto.preprocess.names.panel import read_panel
from gpucyto.preprocess.reading import describe_scale, open_batch
from gpucyto.preprocess.recipe import Batch
from gpucyto.preprocess.scale.evidence import judge_scale
from gpucyto.preprocess.scale.kinds import settle_scales


@dataclass(frozen=True, eq=False)
class Overview:
    samples: pd.DataFrame  # a row per file that opens
    columns: pd.DataFrame  # a row per marker or other column: its use, and its channel in each distinct panel
    panel: pd.DataFrame  # the guesses, as a panel table
    notes: list[str]
    unreadable: list[str]  # a message for each file that does not open
    gate_view: GateView | None = None

    def __str__(self) -> str:
        tables = [table.to_string() for table in (self.samples, self.columns) if len(table)]
        return "\n\n".join([*tables, "\n".join(self.notes)]).strip()


def overview(patterns: Sequence[PathLike], reading: Reading) -> Overview:
    """Neither a bad file nor a batch that could not run stops it."""
    sources, unreadable = _open_each(patterns, reading)
    with_events = [source for source in sources if source.size]
    samples = pd.DataFrame({"events": [f"{each.size:,}" for each in sources]}, [each.name for each in sources])
    if not with_events:
        return Overview(samples, pd.DataFrame(), pd.DataFrame(), [], unreadable)

    panel = None if reading.panel is None else read_panel(reading.panel, with_events)
    panels = Panels(with_events, line_up(with_events, panel))
    try:
        batch = open_batch(sources, reading)
        chosen = list(batch.recipe.markers)
        left_out = batch.recipe.left_out
        notes = [f"Scale: {sentence}" for sentence in describe_scale(batch)]
    except InputError as error:
        batch = None
        defaults = [default_markers(columns) for columns in panels.columns]
        chosen = [name for name in defaults[0] if all(name in own for own in defaults)]
        left_out = panels.left_out(chosen, "not in every sample")
        notes = [f"A run on all of these would stop: {error}"]

    layouts = [tuple((column.name, column.channel) for column in columns) for columns in panels.columns]
    panel_names = {layout: f"panel {number}" for number, layout in enumerate(dict.fromkeys(layouts), 1)}
    details = _details(panels, batch, replace(reading, gate=None, gate_population=None)).assign(
        panel=[panel_names[layout] for layout in layouts]
    )
    uses = dict.fromkeys(chosen, "used") | {name: f"left out: {reason}" for name, reason in left_out.items()}
    columns = pd.DataFrame({name: dict(layout) for layout, name in panel_names.items()}, list(uses)).fillna("-")
    columns["by default"] = [use.ljust(max(map(len, uses.values()))) for use in uses.values()]
    samples = samples.join(details[["panel", "data", "compensation"]])
    if batch and batch.recipe.gate:
        samples["in gate"] = [f"about {each.expected_share:.0%}" if each.gate else "-" for each in batch.inputs]
    panel_table = _panel_table(panels.columns, left_out)
    return Overview(samples.fillna("-"), columns, panel_table, notes, unreadable, batch.gate_view if batch else None)


def _open_each(patterns: Sequence[PathLike], reading: Reading) -> tuple[list[Source], list[str]]:
    opener = Opener(reading.dataset)
    sources = []
    unreadable = []
    paths = []
    for pattern in patterns:
        try:
            paths += expand(pattern)
        except InputError as error:
            unreadable.append(str(error))
    for path in dict.fromkeys(paths):
        try:
            sources.append(opener.open(path, path.name))
        except InputError as error:
            unreadable.append(str(error))
    return with_unique_names(sources) if sources else [], unreadable


def _details(panels: Panels, batch: Batch | None, reading: Reading) -> pd.DataFrame:
    """Each file's scale and compensation: in the batch or, if that could not run, on its own."""
    samples = list(zip(panels.sources, panels.columns, strict=True))
    scales = settle_scales(panels.sources, [judge_scale(*sample) for sample in samples])
    in_batch = {each.source.name: each.compensation.description for each in batch.inputs} if batch else {}

    def compensation(source: Source) -> str:
        try:
            return in_batch.get(source.name) or open_batch([source], reading).inputs[0].compensation.description
        except InputError as error:
            return str(error).removeprefix(str(source)).lstrip(": ").partition(". ")[0]

    details = {"data": [scale.kind for scale in scales], "compensation": list(map(compensation, panels.sources))}
    return pd.DataFrame(details, [source.name for source in panels.sources])


def _panel_table(samples: Sequence[Sequence[Column]], left_out: dict[str, str]) -> pd.DataFrame:
    """A marker that moves between channels, or shares one with another, is listed by its name."""
    pairs = {(column.channel, column.name): column for columns in samples for column in columns}
    table = pd.DataFrame(list(pairs), columns=["fcs_colname", "name"])
    moves = table["fcs_colname"].duplicated(keep=False) | table["name"].duplicated(keep=False)
    table["fcs_colname"] = table["fcs_colname"].where(~moves, table["name"])
    table["antigen"] = [
        without_channel(column) if column.name != column.channel or not column.reason else ""
        for column in pairs.values()
    ]
    is_antibody = [not column.reason for column in pairs.values()]
    table["marker_class"] = [
        "type" if name not in left_out else "state" if antibody else "none"
        for name, antibody in zip(table["name"], is_antibody, strict=True)
    ]
    table["left_out_because"] = table["name"].map(left_out).fillna("")
    return table.drop_duplicates("fcs_colname").drop(columns="name")
