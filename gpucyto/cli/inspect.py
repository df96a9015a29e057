"""The commands info and doctor."""

from typer import Exit

from gpucyto.cli import options as o


def info(files: o.Files, panel: o.Panel = None) -> None:
    """Each file's events and scale, and which channel carries each marker."""
    from gpucyto.preprocess.overview import overview

    samples, markers, notes = overview(files, panel)
    print(samples.to_string(), "", markers.to_string(), *notes, sep="\n")


def doctor(backend: o.Backend = "auto") -> None:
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
