"""Figures of QFMatch's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpucyto.docstrings import documented
from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.plotting import batches, matches
from gpucyto.plotting.canvas import DISTINCT_COLORS, category_colors
from gpucyto.preprocess.names.lookup import find_name
from gpucyto.qfmatch.result import MatchResult
from gpucyto.qfmatch.steps.strays import pull_in_strays
from gpucyto.qfmatch.template import Matched, Template

DRAWN_EVENTS = 20_000
UNMATCHED = (0.0, 0.0, 0.0, 1.0)
DRAWN_POPULATIONS = 50  # of a sample or a template: more rows than this cannot be named or told apart


@documented
def plot_scores(result: MatchResult, *, ax: Axes | None = None) -> Axes:
    """Draw the table of scores, with matches, splits, doubtful and refused pairs marked (Figure 3 of the paper).

    Of more than 50 populations in a sample, the 50 largest of the first sample and their partners are drawn.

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
    scores = _readable_scores(result)
    marks = [
        (a, b, "doubtful" if match.doubtful else match.kind)
        for match in result.matches
        for a in match.a
        for b in match.b
    ]
    marks += [(row.a, row.b, "refused") for row in result.refused.itertuples()]
    drawn = [(a, b, kind) for a, b, kind in marks if a in scores.index and b in scores.columns]
    titles = [
        _of_all(name, shown, total)
        for name, shown, total in zip(result.samples, scores.shape, result.scores.shape, strict=True)
    ]
    axes: Axes = matches.SCORES_PAGE.axes_or_new(ax)
    matches.draw_scores(axes, scores, drawn, titles)
    return axes


def plot_match(result: MatchResult, markers: Sequence[str] | None = None, *, axes: Any = None) -> Any:
    """Draw the two samples side by side, with matched populations in one colour (Figure 6). Unmatched ones are black.

    The name of a population whose match is doubtful has a question mark. Of more than 18 matches, the
    largest have colours and the others are grey.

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
    points = [
        pull_in_strays(side.values.points[rows], side.labels.codes[rows])
        for side, rows in zip(sides, drawn, strict=True)
    ]
    planes, axis_names = _in_a_plane(points, result.markers, markers)

    largest = result.largest_matches(DISTINCT_COLORS)
    colored = [(match, matches.SMALLER_MATCHES) for match in result.matches]
    colored += zip(largest, map(tuple, category_colors(len(largest))), strict=True)
    colors_a = {name: color for match, color in colored for name in match.a}
    colors_b = {name: color for match, color in colored for name in match.b}
    doubtful = [match for match in result.matches if match.doubtful]
    in_doubt = ({name for match in doubtful for name in match.a}, {name for match in doubtful for name in match.b})
    scatters = []
    for at, colors in enumerate((colors_a, colors_b)):
        codes = sides[at].labels.codes[drawn[at]]
        names = sides[at].labels.names.tolist()
        own_colors = [colors.get(name, UNMATCHED) for name in names]
        shown = [f"{name}?" if name in in_doubt[at] else name for name in names]
        scatters.append(matches.Scatter(result.samples[at], planes[at], codes, shown, own_colors))
    axes = matches.PAIR_PAGE.axes_or_new(axes)
    matches.draw_pair(axes, scatters, axis_names)
    if smaller := len(result.matches) - len(largest):
        axes[0].figure.suptitle(f"In colour: the largest matches. Grey: {smaller:,} smaller ones. Black: unmatched.")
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
    title = " against ".join(match.names) + (" (a doubtful match)" if match.doubtful else "")
    matches.draw_differences(axes, result.populations(match), result.differences(match), title, result.samples)
    return axes


@documented
def plot_frequencies(template: Template | Matched, *, ax: Axes | None = None) -> Axes:
    """Draw the percent of each sample in each population. Grey is absent.

    Of more than 50 populations, the 50 most frequent are drawn.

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
    percents = template.frequencies
    drawn = percents.iloc[_largest(percents.mean(axis=1).to_numpy())]
    batches.draw_frequencies(axes, drawn, _of_all("population", len(drawn), len(percents)))
    return axes


def _readable_scores(result: MatchResult) -> pd.DataFrame:
    """The rows of a's largest populations, and the columns of their partners and of b's largest."""
    shares_a, shares_b = result.shares
    rows = _largest(shares_a)
    drawn = set(result.scores.index[rows])
    partners = [name for match in result.matches if drawn.intersection(match.a) for name in match.b]
    is_partner = result.scores.columns.isin(partners)
    return result.scores.iloc[rows, _largest(shares_b + is_partner)]  # no share is above 1, so partners come first


def _largest(sizes: Array) -> Array:
    """The places of as many as can be drawn, in their order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:DRAWN_POPULATIONS])


def _of_all(title: str, shown: int, total: int) -> str:
    return title if shown == total else f"{title} ({shown} of {total:,})"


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
