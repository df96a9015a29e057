"""The benchmark command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gpucyto.cli import options as o
from gpucyto.options import Default


def benchmark(
    files: Annotated[list[str] | None, Argument(help="Your own files. Default: generated events.")] = None,
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = Path("benchmark"),
    scale: Annotated[float, Option(help="Shrink every size by this factor.", min=0.001, max=1)] = 1.0,
    backends: Annotated[str | None, Option(help="Such as cuda,numba. Default: all that run.", metavar="LIST")] = None,
    markers: o.Markers = None,
    panel: o.Panel = None,
    transform: o.Transform = Default.transform,
    cofactor: o.Cofactor = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
    seed: Annotated[int, Option(help="Of the generated or drawn events.", min=0)] = 0,
) -> None:
    """Time the backends and the installed peers."""
    reading = o.reading(panel, transform, cofactor, compensation, dataset, None, None)
    import logging
    import secrets

    from gpucyto.benchmark.suite import cases, events_of, run_suite
    from gpucyto.engine.select import available_backends, get_backend
    from gpucyto.preprocess.infer import Reading
    from gpucyto.preprocess.reading import open_batch
    from gpucyto.runtime.folder import open_folder

    names = [get_backend(name).name for name in backends.split(",")] if backends else available_backends()
    own_events = None
    data = f"generated events, seed {seed}"
    if files:
        batch = open_batch(files, Reading(o.listed(markers), **reading))
        own_events = events_of(batch, seed)
        data = f"{sum(batch.sizes):,} events of {len(batch.inputs)} files"
    logging.getLogger("gpucyto").setLevel(logging.WARNING)  # each timed call would describe its input
    with open_folder(out, {"benchmark": secrets.token_hex()}) as folder:  # timings are never the same run twice
        rows = run_suite(cases(own_events, names, scale, seed), data, out, lambda line: print(line, flush=True))
        folder.finish({"command": "benchmark"})
    print(f"The results are in {out}")
    if any(row["disagree"] for row in rows):
        raise Exit(1)
