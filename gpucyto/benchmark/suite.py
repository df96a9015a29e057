"""The whole benchmark: its cases, and its table, JSON and scaling plot."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpucyto.benchmark.cases import (
    Case,
    centers_case,
    many_neighbors_case,
    match_case,
    pairwise_case,
    search_case,
    spade_case,
    ward_case,
)
from gpucyto.benchmark.timing import describe_machine, run_case
from gpucyto.datasets import simulate_events
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.files import write_text
from gpucyto.options import BackendName
from gpucyto.plotting.canvas import Page, save
from gpucyto.preprocess.recipe import Batch
from gpucyto.spade.steps.random import draw

MOST_EVENTS = 2_000_000
REFS = 50_000
QUERIES = 16_000
SEARCHES = ("nearest", "count_within")
HEADER = "| Job | Size | Markers | gpucyto | Fastest peer | Ratio | Answers |\n|---|---|--:|--:|--:|--:|---|"


def events_of(batch: Batch, seed: int) -> Array:
    """A shuffled draw from the user's samples."""
    if sum(batch.sizes) < 1000:
        raise InputError(f"The benchmark needs 1,000 events or more, and the files have {sum(batch.sizes)}.")
    rng = np.random.default_rng(seed)
    share = MOST_EVENTS / sum(batch.sizes)
    drawn = []
    for sample in batch.inputs:
        points = batch.recipe.apply(sample).points
        drawn.append(points[draw(rng, len(points), int(len(points) * share) + 1)])
    return rng.permutation(np.concatenate(drawn))


def cases(own: Array | None, backends: Sequence[BackendName], scale: float, seed: int) -> Iterator[Case]:
    """On generated events or the user's. Fewer markers are the first ones. `scale` shrinks every size."""
    widest = 32 if own is None else own.shape[1]

    def sized(count: int) -> int:
        return max(int(count * scale), 300)

    def events(count: int, markers: int) -> Array:
        if own is None:
            return simulate_events(sized(count), markers, seed=seed)[0]
        return np.ascontiguousarray(own[: sized(count), :markers])

    main = sorted({min(10, widest), widest}, reverse=True)
    others = [markers for markers in (2, 4, 100) if markers not in main and (own is None or markers < widest)]
    for job in SEARCHES:
        for markers in main + others:
            counts = [1000, QUERIES] + [4000, 64_000] * (markers == widest) if markers in main else [QUERIES]
            counts += [1_000_000] * (markers == widest and "cuda" in backends)
            for queries in sorted({sized(count) for count in counts}):
                points = events(int(queries / scale) + 2 * REFS, markers)
                yield search_case(job, points, queries, sized(REFS), backends)
    points = events(1_000_000, widest)
    refs = points[: sized(REFS)]
    yield centers_case(points, 200, backends)
    yield pairwise_case(points, points[:200], backends)
    yield pairwise_case(points[-sized(4000) :], refs, backends)
    yield many_neighbors_case(points[-sized(2000) :], refs, min(1024, len(refs) // 2), backends)
    for markers in main + others:
        for cells in (20_000, 50_000) if markers in main else (20_000,):
            yield ward_case(events(cells, markers), sized(cells), backends)
    for markers in main:
        yield spade_case(events(1_000_000, markers), backends)
    yield match_case(events(268_000, 2), 5, 256, backends)
    yield match_case(events(MOST_EVENTS, widest), 200 if scale == 1 else 20, 16_384 if scale == 1 else 1024, backends)


def run_suite(all_cases: Iterator[Case], data: str, folder: Path, show: Callable[[str], None]) -> list[dict[str, Any]]:
    machine = describe_machine()
    rows = []
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    devices = "; ".join(f"{name}: {device}" for name, device in machine["backends"].items())
    lines = [f"{machine['cpu']}. {devices}. {machine['system']}, {versions}.", "", f"Data: {data}.", "", HEADER]
    show("\n".join(lines))
    for case in all_cases:
        rows.append(run_case(case))
        lines.append(table_line(rows[-1], compared=case.close is not None))
        show(lines[-1])
    write_text(folder / "benchmark.md", "\n".join(lines) + "\n")
    write_text(folder / "benchmark.json", json.dumps({"machine": machine, "data": data, "cases": rows}, indent=1))
    save(_plot_scaling(rows, machine["cpu"]), folder / "scaling.png")
    return rows


def table_line(row: dict[str, Any], *, compared: bool = True) -> str:
    ours, peer = (f"{name} {row['seconds'][name]:.3g} s" if name else "none" for name in (row["backend"], row["peer"]))
    ratio = f"{row['ratio']:.1f}x" if row["ratio"] else ""
    answers = f"DIFFER: {', '.join(row['disagree'])}" if row["disagree"] else "agree" if compared else "other method"
    return f"| {row['job']} | {row['size']} | {row['markers']} | {ours} | {peer} | {ratio} | {answers} |"


def _plot_scaling(rows: list[dict[str, Any]], cpu: str) -> Any:
    axes = Page(10, 4, columns=len(SEARCHES)).for_file()
    for ax, job in zip(axes, SEARCHES, strict=True):
        first = next(row for row in rows if row["job"] == job)
        series = [row for row in rows if (row["job"], row["markers"]) == (job, first["markers"])]
        for tool in first["seconds"]:
            timed = [row for row in series if tool in row["seconds"]]
            ax.loglog([row["queries"] for row in timed], [row["seconds"][tool] for row in timed], "o-", label=tool)
        ax.set(title=f"{job}, {first['markers']} markers", xlabel="queries", ylabel="seconds")
        ax.legend()
    axes[0].figure.suptitle(cpu, fontsize=9)
    return axes
