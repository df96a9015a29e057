"""Options that several commands share, each with its heading in --help."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Argument, Option

from gpucyto.errors import InputError
from gpucyto.options import AlignName, BackendName, DaskClient, FigureFormat, TransformName
from gpucyto.options import LabelFiles as LabelFileForm

EVERYDAY = "Options"
READING = "Reading the files"
METHOD = "The method"
RUNNING = "Where it runs"
HEADINGS = (EVERYDAY, READING, METHOD, RUNNING)


def option(heading: str, text: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel=heading, **more)


Files = Annotated[list[str], Argument(help="FCS files, event tables, folders or globs.", show_default=False)]
Out = Annotated[Path, option(EVERYDAY, "A new or empty folder, or that of an interrupted run.", "DIR")]
Markers = Annotated[
    str | None, option(EVERYDAY, "Such as CD3,CD4, or a panel table. Default: the antibodies of all files.", "LIST")
]
Design = Annotated[
    Path | None, option(EVERYDAY, "A table with a row per file: its condition, subject, reference…", "TABLE")
]
Groups = Annotated[
    str, option(EVERYDAY, "The populations: auto, none, a number, or a table of nodes or of new names.", "N|TABLE")
]
Align = Annotated[AlignName, option(EVERYDAY, "Take drift out by batch or by sample. auto: by the design's batches.")]
Positive = Annotated[
    list[str] | None, option(EVERYDAY, 'Count cells, as in "CD69+: CD69 > 2000". It may be repeated.', "TEXT")
]
Gate = Annotated[
    str | None,
    option(
        EVERYDAY,
        'The events to use: such as "DNA1 > 200 and Ce140 < 50", a .wsp or Gating-ML file, or a run.',
        "TEXT|FILE",
    ),
]
GatePopulation = Annotated[str | None, option(EVERYDAY, "The population of that file or run.", "NAME")]
Figures = Annotated[FigureFormat, option(EVERYDAY, "The figures' format. With none, a run is seconds quicker.")]
LabelFiles = Annotated[
    LabelFileForm, option(EVERYDAY, "Each event's label: in a copy of its file, a small table, or not.")
]

Panel = Annotated[Path | None, option(READING, "A table of fcs_colname, antigen and marker_class.", "TABLE")]
Transform = Annotated[TransformName, option(READING, "auto applies arcsinh to the files that are raw.")]
Cofactor = Annotated[str | None, option(READING, "For arcsinh, such as 5 or 150,CD3=600.", "LIST")]
Compensation = Annotated[
    str | None,
    option(
        READING,
        "auto: each file's own matrix, unless it has been applied (the default). Or file, none, or a spillover table.",
        "TABLE",
    ),
]

Dataset = Annotated[int | None, option(READING, "Which data set to read of an FCS file that holds several.", "N")]

Seed = Annotated[int, option(METHOD, "One seed gives the same result on every machine.")]
Bins = Annotated[int | None, option(METHOD, "The number of adaptive bins.")]

Backend = Annotated[BackendName, option(RUNNING, "auto takes the fastest that runs.")]
Workers = Annotated[int | None, option(RUNNING, "So many local Dask workers.", "N", min=1, max=512)]
Gpus = Annotated[str | None, option(RUNNING, "A local Dask worker for each GPU: all, or such as 0,1.", "LIST")]
Scheduler = Annotated[str | None, option(RUNNING, "An existing Dask cluster.", "ADDRESS")]


class ReadingKeywords(TypedDict):
    panel: Path | None
    transform: TransformName
    cofactor: dict[str, float] | None
    compensation: str | None
    dataset: int | None
    gate: str | None
    gate_population: str | None


class RunningKeywords(TypedDict):
    backend: BackendName
    client: DaskClient | None
    progress: bool
    out: Path
    figures: FigureFormat


def reading(
    panel: Path | None,
    transform: TransformName,
    cofactor: str | None,
    compensation: str | None,
    dataset: int | None,
    gate: str | None,
    gate_population: str | None,
) -> ReadingKeywords:
    """A command's options for reading, as keywords of its function."""
    return ReadingKeywords(
        panel=panel,
        transform=transform,
        cofactor=_cofactors(cofactor),
        compensation=compensation,
        dataset=dataset,
        gate=gate,
        gate_population=gate_population,
    )


@contextmanager
def running(
    backend: BackendName, workers: int | None, gpus: str | None, scheduler: str | None, out: Path, figures: FigureFormat
) -> Iterator[RunningKeywords]:
    """Start the workers that a command asks for, and yield its function's keywords for running."""
    from gpucyto.runtime.clusters import dask_client

    backend = "cuda" if gpus and backend == "auto" else backend
    with dask_client(workers, gpus, scheduler) as client:
        yield RunningKeywords(backend=backend, client=client, progress=True, out=out, figures=figures)
    print(f"The results are in {out}")


def named(expressions: list[str] | None) -> dict[str, str] | None:
    """A name may stand before each, with a colon and a space."""
    parts = (text.rpartition(": ") for text in expressions or ())
    return {name or text: text for name, _, text in parts} or None


def listed(markers: str | None) -> str | None:
    if markers and markers.endswith(","):
        raise InputError("Write --markers with no spaces after the commas, or put the list in quotes.")
    return markers


def groups_from(text: str) -> int | str | None:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    return int(text) if text.isdecimal() else text


def _cofactors(text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    try:
        parts = (part.rpartition("=") for part in text.split(","))
        return {name or "*": float(value) for name, _, value in parts}
    except ValueError:
        raise InputError(f'--cofactor takes numbers, such as 5 or 150,CD3=600, not "{text}".') from None
