"""Figures of QFMatch's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.plotting import batches, matches
from gpucyto.plotting.canvas import category_colors
from gpucyto.preprocess.lookup import find_name
from gpucyto.qfmatch.result import MatchResult
from gpucyto.qfmatch.template import Template

DRAWN_EVENTS = 20_000
UNMATCHED = (0.0, 0.0, 0.0, 1.0)


@documented
def plot_scores(result: MatchResult, *, ax: Axes | None = None) -> Axes:
    """Draw the table of scores, with matches, splits and refused pairs marked (Figure 3 of the paper).

    Parameters
    ----------
    result
        Of `match_clusters`, `match_templates` or `match_classes`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> a, b = (gc.datasets.simulate_events(3000, markers=14, seed=seed) for seed in (0, 1))
    >>> gc.plot_scores(gc.match_clusters(*a, *b)).figure.savefig("scores.png")
    """
    marks = [(a, b, match.kind) for match in result.matches for a in match.a for b in match.b]
    marks += [(row.a, row.b, "refused") for row in result.refused.itertuples()]
    axes: Axes = matches.SCORES_PAGE.axes_or_new(ax)
    matches.draw_scores(axes, result.scores, marks, result.samples)
    return axes


def plot_match(result: MatchResult, markers: Sequence[str] | None = None, *, axes: Any = None) -> Any:
    """Draw the two samples side by side, with matched populations in one colour (Figure 6). Unmatched ones are black.

    Parameters
    ----------
    result
        Of `match_clusters`.
    markers
        The two to plot. By default, the match's own or, if it has more, its first two principal components.
    axes
        Two Matplotlib axes. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> files = gc.datasets.simulate_batch(samples=2, events=3000).write("data")
    >>> result = gc.match_clusters(files[0], None, files[1], None, markers=["CD3", "CD20"])
    >>> gc.plot_match(result).shape
    (2,)
    """
    sides = result.events()
    drawn = [slice(None, None, max(1, len(side.values.points) // DRAWN_EVENTS)) for side in sides]
    points = [side.values.points[rows] for side, rows in zip(sides, drawn, strict=True)]
    planes, axis_names = _in_a_plane(points, result.markers, markers)

    colored = list(zip(result.matches, category_colors(len(result.matches)), strict=True))
    colors_a = {name: color for match, color in colored for name in match.a}
    colors_b = {name: color for match, color in colored for name in match.b}
    scatters = []
    for at, colors in enumerate((colors_a, colors_b)):
        codes = sides[at].labels.codes[drawn[at]]
        names = sides[at].labels.names.tolist()
        own_colors = [colors.get(name, UNMATCHED) for name in names]
        scatters.append(matches.Scatter(result.samples[at], planes[at], codes, names, own_colors))
    axes = matches.PAIR_PAGE.axes_or_new(axes)
    matches.draw_pair(axes, scatters, axis_names)
    return axes


def plot_differences(result: MatchResult, population: Any, *, axes: Any = None) -> Any:
    """Draw where a matched population differs most (Figure 7): the top markers above, and the top pairs below.

    Parameters
    ----------
    result
        Of `match_clusters`.
    population
        One of its matches, or a label of the first sample.
    axes
        Two rows of three Matplotlib axes. By default, those of a new figure.

    Returns
    -------
    numpy.ndarray
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(samples=2, events=3000)
    >>> (a, b), (gates_a, gates_b) = batch.samples, batch.populations
    >>> result = gc.match_clusters(a, gates_a, b, gates_b, markers=gc.datasets.LINEAGE)
    >>> gc.plot_differences(result, "B")[0, 0].get_xlabel()
    'pS6'
    """
    match = result.match_of(population)
    axes = matches.DIFFERENCES_PAGE.axes_or_new(axes)
    title = " against ".join(match.names)
    matches.draw_differences(axes, result.populations(match), result.differences(match), title, result.samples)
    return axes


@documented
def plot_frequencies(template: Template, *, ax: Axes | None = None) -> Axes:
    """Draw the percent of each sample in each population. Grey is absent.

    Parameters
    ----------
    template
        Of `match_samples`.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> batch = gc.datasets.simulate_batch(events=2000, markers=14)
    >>> gc.plot_frequencies(gc.match_samples(batch.samples, batch.populations)).figure.savefig("frequencies.png")
    """
    axes: Axes = batches.BATCH_PAGE.axes_or_new(ax)
    batches.draw_frequencies(axes, template.frequencies)
    return axes


def _in_a_plane(
    samples: list[Array], names: Sequence[str], typed: Sequence[str] | None
) -> tuple[list[Array], list[str]]:
    """Two coordinates for each event, and what they are."""
    if typed is not None:
        if len(typed) != 2:
            raise InputError(f"A scatter plot takes two markers, not {len(typed)}.")
        columns = [find_name(name, names, "the match") for name in typed]
        return [each[:, columns] for each in samples], [names[at] for at in columns]
    if len(names) == 1:
        spread_out = [np.column_stack([each, np.linspace(0, 100, len(each))]) for each in samples]
        return spread_out, [names[0], "percent of file"]
    if len(names) == 2:
        return samples, list(names)
    directions = np.linalg.eigh(np.cov(np.concatenate(samples).T))[1][:, ::-1][:, :2]
    return [each @ directions for each in samples], ["principal component 1", "principal component 2"]
