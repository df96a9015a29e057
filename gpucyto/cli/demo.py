"""The demo command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpucyto.cli import options as o
from gpucyto.cli.match import match
from gpucyto.cli.spade import spade


def demo(
    out: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = Path("demo"),
    events: Annotated[int, Option(help="In each of the six files.", min=1000, max=10_000_000)] = 20_000,
    backend: o.Backend = "auto",
) -> None:
    """Simulate a stimulation experiment, and run SPADE and QFMatch on it."""
    from gpucyto.datasets import LINEAGE, simulate_batch
    from gpucyto.workflows.folder import AlreadyFinished, open_folder

    try:
        with open_folder(out, {}) as folder:
            folder.claim({"demo": events})
            files = [str(path) for path in simulate_batch(events=events).write(out / "data")]
            print(f"Simulated three donors, with and without a stimulus, in {out / 'data'}", flush=True)
            spade(
                files,
                out / "spade",
                ",".join(LINEAGE),
                k=100,
                design=out / "data" / "design.csv",
                groups="8",
                backend=backend,
            )
            match([files[0], files[2]], out / "match", markers="CD4,CD8", backend=backend)
            folder.finish({"command": "demo"})
    except AlreadyFinished:
        print(f"{out} already holds the demo.")
    print(f"Open {out / 'spade' / 'report.html'} and look at the fold change of pS6.")
