"""The demo command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpucyto as gc
from gpucyto.cli import options as o


def demo(
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = Path("demo"),
    events: Annotated[int, Option(help="In each of the six files.", min=1000, max=10_000_000)] = 20_000,
    backend: o.Backend = "auto",
) -> None:
    """Simulate a stimulation experiment, and run SPADE and QFMatch on it."""
    from gpucyto.runtime.folder import open_folder

    with open_folder(out, {"demo": events}) as folder:
        if folder.is_finished:
            print(f"{out} already holds the demo.")
        else:
            files = gc.datasets.simulate_batch(events=events).write(out / "data")
            print(f"Simulated three donors, with and without a stimulus, in {out / 'data'}", flush=True)
            gc.fit_spade(
                files,
                markers=gc.datasets.LINEAGE,
                k=100,
                design=out / "data" / "design.csv",
                backend=backend,
                progress=True,
                out=out / "spade",
            )
            print(
                gc.match_clusters(files[0], None, files[2], None, markers="CD4,CD8", backend=backend, out=out / "match")
            )
            folder.finish({"command": "demo"})
    print(f"Open {out / 'spade' / 'report.html'} and look at the fold change of pS6.")
