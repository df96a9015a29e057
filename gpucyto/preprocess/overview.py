"""What a set of files holds, from their headers and a few events each."""

from pathlib import Path
from typing import Any

import pandas as pd

from gpucyto.errors import InputError
from gpucyto.io.sources import Opener
from gpucyto.preprocess.compensation import from_keywords
from gpucyto.preprocess.markers import channel_clashes, default_markers, line_up
from gpucyto.preprocess.panel import read_panel
from gpucyto.preprocess.scale import RAW, judge_scale


def overview(samples: Any, panel: Path | None) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """A table of the samples, a table of each marker's channel in each distinct panel, and what to watch for."""
    sources = Opener().open_all(samples)
    rows = {}
    panels: dict[tuple[tuple[str, str], ...], str] = {}
    roles: dict[str, str] = {}
    lined_up = line_up(sources, read_panel(panel) if panel else None)
    for source, columns in zip(sources, lined_up, strict=True):
        layout = tuple((column.name, column.channel) for column in columns)
        scale = judge_scale(source, columns)
        try:
            compensation = from_keywords(source).description if scale.kind == "fluorescence" else "none"
        except InputError as error:
            compensation = str(error).removeprefix(str(source)).lstrip(": ")
        name = panels.setdefault(layout, f"panel {len(panels) + 1}")
        rows[source.name] = {
            "events": f"{source.size:,}",
            "panel": name,
            "data": scale.kind,
            "cofactor": f"{scale.cofactor:.4g}" if scale.kind in RAW else "-",
            "compensation": compensation,
        }
        roles |= {column.name: column.role.value for column in columns}
    shared = set.intersection(*(set(default_markers(columns)) for columns in lined_up))
    markers = pd.DataFrame({name: dict(layout) for layout, name in panels.items()}, list(roles)).fillna("-")
    markers.insert(0, "kind", [f"{role} *" if name in shared else f"{role}  " for name, role in roles.items()])
    notes = ["* used by default", *channel_clashes(sources).values()]
    return pd.DataFrame.from_dict(rows, orient="index"), markers, notes
