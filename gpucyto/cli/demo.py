"""The demo command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gpucyto as gc
from gpucyto.cli import options as o
from gpucyto.options import Default

GATE = "DNA1 > 200 and Ce140 < 50 and Cisplatin < 100"


def demo(
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = Path("demo"),
    events: Annotated[int, Option(help="In each of the ten files.", min=1000, max=10_000_000)] = 12_000,
    backend: o.Backend = Default.backend,
) -> None:
    """Simulate a stimulation experiment, and run SPADE, a comparison and QFMatch on it."""
    from gpucyto.runtime.folder import open_folder

    with open_folder(out, {"demo": events}) as folder:
        if folder.is_finished:
            print(f"{out} already holds the demo.")
        else:
            files = gc.datasets.simulate_batch(10, events, debris=0.15).write(out / "data")
            print(f"Simulated five donors, with and without a stimulus, in {out / 'data'}", flush=True)
            result = gc.fit_spade(
                files,
                markers=gc.datasets.LINEAGE,
                cell_types="human",
                k=100,
                gate=GATE,
                design=out / "data" / "design.csv",
                backend=backend,
                progress=True,
                out=out / "spade",
            )
            print(result.compare("condition", reference="reference", out=out / "compare"))
            a, b = files[0], files[2]
            print(gc.match_clusters(a, None, b, None, markers="CD4,CD8", gate=GATE, backend=backend, out=out / "match"))
            folder.finish({"command": "demo"})
    print(f"Open {out / 'compare' / 'report.html'} and look at pS6 in the B cells.")
