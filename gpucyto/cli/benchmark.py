"""The benchmark command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gpucyto.cli import options as o


def benchmark(
    files: Annotated[list[str] | None, Argument(help="Your own files. Default: generated events.")] = None,
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = Path("benchmark"),
    scale: Annotated[float, Option(help="Shrink every size by this factor.", min=0.001, max=1)] = 1.0,
    backends: Annotated[str | None, Option(help="Such as cuda,numba. Default: all that run.", metavar="LIST")] = None,
    markers: o.Markers = None,
    panel: o.Panel = None,
    transform: o.Transform = "auto",
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    seed: Annotated[int, Option(help="Of the generated or drawn events.", min=0)] = 0,
) -> None:
    """Time the backends and the installed peers."""
    import logging
    import secrets

    from gpucyto.benchmark.suite import cases, events_of, run_suite
    from gpucyto.engine.select import available_backends, get_backend
    from gpucyto.errors import InputError
    from gpucyto.io.batch import open_batch
    from gpucyto.workflows.folder import open_folder

    names = [get_backend(name).name for name in backends.split(",")] if backends else available_backends()
    own, data = None, f"generated events, seed {seed}"
    if files:
        batch = open_batch(files, **o.reading(markers, panel, transform, cofactor, compensation))
        own, data = events_of(batch, seed), f"{batch.events:,} events of {len(batch.inputs)} files"
        if len(own) < 1000:
            raise InputError(f"The benchmark needs 1,000 events or more, and the files have {len(own)}.")
    logging.getLogger("gpucyto").setLevel(logging.WARNING)  # each timed call would describe its input
    with open_folder(out, {}) as folder:
        folder.claim({"benchmark": secrets.token_hex()})  # timings are never the same run twice
        rows = run_suite(cases(own, names, scale, seed), data, out, lambda line: print(line, flush=True))
        folder.finish({"command": "benchmark"})
    print(f"The results are in {out}")
    if any(row["disagree"] for row in rows):
        raise Exit(1)
