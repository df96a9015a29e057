"""Options that several commands share, and the frame around a command that fills a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpucyto.errors import InputError, check_choice

if TYPE_CHECKING:
    from gpucyto.io.batch import Reading
    from gpucyto.workflows.job import Job

Files = Annotated[list[str], Argument(help="FCS files, event tables, folders or globs.", show_default=False)]
Out = Annotated[Path, Option(help="A new or empty folder, or that of an interrupted run.", metavar="DIR")]
Markers = Annotated[
    str | None, Option(help="Such as CD3,CD4, or a panel CSV. Default: the shared antibodies.", metavar="LIST")
]
Panel = Annotated[Path | None, Option(help="A table of fcs_colname, antigen and marker_class.", metavar="CSV")]
Transform = Annotated[str, Option(help="auto, arcsinh, logicle or none.", metavar="NAME")]
Cofactor = Annotated[str | None, Option(help="For arcsinh, such as 5 or 150,CD3=600.", metavar="LIST")]
Compensation = Annotated[str | None, Option(help="auto (the default), none, or a spillover matrix.", metavar="CSV")]
Design = Annotated[Path | None, Option(help="A table of file and reference, for fold changes.", metavar="CSV")]
Groups = Annotated[str | None, Option(help="A number of node groups to suggest, or a table of them.", metavar="N|CSV")]
Seed = Annotated[int, Option(help="One seed gives the same result on every machine.")]
Bins = Annotated[int | None, Option(help="The number of adaptive bins.")]
Figures = Annotated[str, Option(help="The figures' format: png, pdf or svg.", metavar="FORMAT")]
Backend = Annotated[str, Option(help="auto, cuda, cuml, numba or numpy.", metavar="NAME")]
Workers = Annotated[int | None, Option(help="Run on so many local Dask workers.", min=1, max=512)]
Gpus = Annotated[str | None, Option(help="Run on a local Dask worker per GPU: all, or such as 0,1.", metavar="LIST")]
Scheduler = Annotated[str | None, Option(help="Run on an existing Dask cluster.", metavar="ADDRESS")]


def reading(
    markers: str | None, panel: Path | None, transform: str, cofactor: str | None, compensation: str | None
) -> "Reading":
    if markers and markers.endswith(","):
        raise InputError("Write --markers with no spaces after the commas, or put the list in quotes.")
    return {
        "markers": markers,
        "panel": panel,
        "transform": transform,
        "cofactor": _cofactors(cofactor),
        "compensation": compensation,
    }


def groups_from(text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


@contextmanager
def running(
    out: Path,
    figures: str,
    backend: str,
    workers: int | None = None,
    gpus: str | None = None,
    scheduler: str | None = None,
) -> Iterator["Job"]:
    """A job that owns the folder. A folder that holds this very run already is left as it is."""
    from gpucyto.workflows.executors import dask_client
    from gpucyto.workflows.folder import AlreadyFinished, open_folder
    from gpucyto.workflows.job import Job

    check_choice("--figures", figures, ("png", "pdf", "svg"))
    try:
        with open_folder(out, {"figures": figures}) as folder, dask_client(workers, gpus, scheduler) as client:
            yield Job("cuda" if gpus and backend == "auto" else backend, client, progress=True, folder=folder)
        print(f"The results are in {out}")
    except AlreadyFinished:
        print(f"{out} already holds the results of this run.")


def _cofactors(text: str | None) -> Any:
    if text is None:
        return None
    try:
        return {name or "*": float(value) for name, _, value in (part.rpartition("=") for part in text.split(","))}
    except ValueError:
        raise InputError(f'--cofactor takes numbers, such as 5 or 150,CD3=600, not "{text}".') from None
