"""The commands info and doctor."""

from pathlib import Path
from typing import Annotated

from typer import Exit

from gpucyto.cli import options as o
from gpucyto.errors import InputError
from gpucyto.options import Default


def info(
    files: o.Files,
    write_panel: Annotated[
        Path | None, o.option(o.EVERYDAY, "Write the guesses as a new panel table, to correct.", "CSV")
    ] = None,
    gate: o.Gate = None,
    gate_population: o.GatePopulation = None,
    plot: Annotated[
        Path | None, o.option(o.EVERYDAY, "Draw the gate's cuts in a new .png, .pdf or .svg.", "FILE")
    ] = None,
    panel: o.Panel = None,
    compensation: o.Compensation = None,
    dataset: o.Dataset = None,
) -> None:
    """Show each file's events and scale, and which channels a run would use or leave out, and why."""
    import logging

    from gpucyto.io.tables import write_table
    from gpucyto.preprocess.infer import Reading
    from gpucyto.preprocess.overview import overview

    if write_panel and (write_panel.exists() or write_panel.suffix.lower() != ".csv"):
        raise InputError(f"--write-panel needs the name of a .csv file that does not exist yet, not {write_panel}.")
    if plot and (plot.exists() or not gate):
        raise InputError("--plot needs --gate, and the name of a file that does not exist yet.")
    logging.getLogger("gpucyto").setLevel(logging.WARNING)  # the tables say the same
    found = overview(
        files,
        Reading(panel=panel, compensation=compensation, dataset=dataset, gate=gate, gate_population=gate_population),
    )
    print(found)
    if plot:
        from gpucyto.plotting.samples import write_gate

        if found.gate_view is None:
            raise InputError(f"{plot} was not drawn, since a run would stop.")
        write_gate(found.gate_view, plot)
        print(f"Wrote {plot}.")
    if write_panel and len(found.panel):
        write_table(write_panel, found.panel)
        print(f"Wrote {write_panel}. Correct it, and give it as --markers.")
    if found.unreadable:
        raise InputError("\nError: ".join(found.unreadable))


def doctor(backend: o.Backend = Default.backend) -> None:
    """Say which backend runs and why, and test it."""
    import logging

    from gpucyto.engine.select import BACKENDS, get_backend, why_unavailable
    from gpucyto.engine.selftest import disagreements

    logging.getLogger("gpucyto").setLevel(logging.WARNING)
    for name in BACKENDS:
        obstacle = why_unavailable(name)
        print(f"{name:6}", f"no: {obstacle}" if obstacle else f"yes: {get_backend(name).device}")
    chosen = get_backend(backend)
    print(f"\nRuns use {chosen.name}, {'the first of these that works' if backend == 'auto' else 'as asked'}.")
    if wrong := disagreements(chosen):
        print(f"Self-test FAILED: wrong {', '.join(wrong)}.")
        raise Exit(1)
    print("Self-test passed: distances, counts, neighbours, Ward and QF sums agree with the definition.")
