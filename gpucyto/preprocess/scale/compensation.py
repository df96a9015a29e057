"""Undoing spillover, unless that has been done.

A file that was compensated in R usually still carries its matrix, and says nothing. Its values show it. An event that
is bright in one dye must show that dye's spill in the other detectors, until it is compensated. So among the events
for which the matrix would take much from a detector, an uncompensated file has many that hold just that much, and a
compensated file has many that hold next to nothing. Each detector votes.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpucyto.engine.arrays import Array, slices
from gpucyto.engine.threads import thread_map
from gpucyto.errors import InputError, warn
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spectra, Spillover, keyword_spillover, read_spillover, spillover_names
from gpucyto.preprocess.names.describe import Column, simple
from gpucyto.preprocess.names.lookup import find_column
from gpucyto.preprocess.shapes import negative_widths

CHOICES = ("auto", "file", "none")
COMPENSATED_CHANNEL = re.compile(r"(FJ)?Comp[-._].*|<.*>|.*[ _-]Compensated", re.IGNORECASE)
COMPENSATED_KEY = re.compile(r"\W?(\w+[ _])?(IS)?COMPENSATED|COMPENSATION[ _]APPLIED")
MAX_CONDITION = 1e8
CLEAR_SPILL = 4  # in SDs of a detector's noise
FEWEST_WITNESSES = 10  # events, for a detector to vote
MAJORITY = 2  # times as many, of events within a detector and of detectors within a file


@dataclass(frozen=True, eq=False)
class Compensation:
    description: str
    columns: tuple[int, ...] = ()
    inverse: Array | None = None  # a row for each of the columns, and a column for each of the dyes
    dyes: tuple[int, ...] = ()  # the columns that are replaced: all of them, unless there are more detectors than dyes
    was_applied: bool = False  # before the file was written, as its values show

    def weights_of(self, column: int) -> dict[int, float]:
        """The stored columns whose weighted sum is one compensated column."""
        if self.inverse is None or column not in self.dyes:
            return {column: 1.0}
        weights = self.inverse[:, self.dyes.index(column)].tolist()
        return {at: weight for at, weight in zip(self.columns, weights, strict=True) if weight}

    def apply(self, events: Array) -> Array:
        if self.inverse is None:
            return events
        from scipy.sparse import csr_array

        # Products of two float32 are exact in float64, and a sparse product adds them in one fixed order.
        # BLAS would give other bits on other CPUs.
        unmix = csr_array(self.inverse.T.astype(np.float64))
        out = events.copy()
        columns = list(self.columns)
        dyes = list(self.dyes)

        def compensate(rows: slice) -> None:
            out[rows, dyes] = (unmix @ events[rows].T[columns].astype(np.float64)).T

        thread_map(compensate, slices(len(events), 2048))
        return out


def parse_compensation(setting: object, default: Spillover | str) -> Spillover | str:
    """The user's option as a matrix, or one of CHOICES."""
    if setting is None:
        return default
    if isinstance(setting, pd.DataFrame):
        return read_spillover(setting)
    if not isinstance(setting, str | os.PathLike):
        raise InputError(f"compensation must be {', '.join(CHOICES)}, a path or a DataFrame, not {setting!r}.")
    word = str(setting).lower()
    return word if word in CHOICES else read_spillover(Path(setting))


def planned_compensation(source: Source, columns: Sequence[Column], spillover: Spillover | str) -> Compensation:
    """What the option and the keywords call for in a raw sample, before its values are asked."""
    if isinstance(spillover, Spillover):
        return _from_matrix(source, columns, spillover)
    return Compensation("none") if spillover == "none" else from_keywords(source)


def unless_already_applied(
    sources: Sequence[Source], planned: Sequence[Compensation], spillover: Spillover | str
) -> list[Compensation]:
    """Skip the compensation where the values show that it has been done. A file that cannot tell follows the rest."""
    if spillover == "file":
        return list(planned)
    votes = [_votes(source, compensation) for source, compensation in zip(sources, planned, strict=True)]
    batch_votes = np.sum(votes, axis=0)
    checked = []
    for source, compensation, own_votes in zip(sources, planned, votes, strict=True):
        applied, not_applied = own_votes if any(own_votes) else batch_votes
        if compensation.inverse is None or not_applied >= applied * MAJORITY:
            checked.append(compensation)
        elif isinstance(spillover, Spillover):
            warn(f"{source} looks as if it is already compensated. {spillover.origin} is applied to it, as asked.")
            checked.append(compensation)
        elif applied >= not_applied * MAJORITY:
            checked.append(
                Compensation("none: the values show that the file's matrix has been applied", was_applied=True)
            )
        elif not any(own_votes):
            checked.append(compensation)  # the batch is mixed, and nothing here is bright enough for it to matter
        else:
            raise InputError(
                f"It is unclear whether {source} is already compensated: {applied} of its detectors look so, and "
                f"{not_applied} do not. Set compensation to none if it is, and to file to apply its matrix."
            )
    return checked


def _votes(source: Source, compensation: Compensation) -> tuple[int, int]:
    """How many detectors look compensated, and how many look uncompensated."""
    if compensation.inverse is None or compensation.dyes != compensation.columns:
        return 0, 0
    columns = list(compensation.columns)
    probe = source.fetch_probe()
    probe = probe[np.isfinite(probe[:, columns]).all(axis=1)]
    if len(probe) < FEWEST_WITNESSES:
        return 0, 0
    stored = probe[:, columns]
    spill = stored - compensation.apply(probe)[:, columns]
    is_clear = spill > CLEAR_SPILL * _noise(stored)
    lack_it = (is_clear & (stored < 0.3 * spill)).sum(axis=0)
    hold_it = (is_clear & (stored > 0.7 * spill) & (stored < 1.3 * spill)).sum(axis=0)
    applied = lack_it >= np.maximum(MAJORITY * hold_it, FEWEST_WITNESSES)
    not_applied = hold_it >= np.maximum(MAJORITY * lack_it, FEWEST_WITNESSES)
    return int(applied.sum()), int(not_applied.sum())


def _noise(stored: Array) -> Array:
    """Of each detector. Where an instrument stores no values below 0, its dim ones stand for the noise."""
    dim = [np.quantile(values[values > 0], 0.25) if (values > 0).any() else np.inf for values in stored.T]
    widths = negative_widths(stored)
    return np.where(np.isnan(widths), dim, widths)


def from_keywords(source: Source) -> Compensation:
    """The file's own matrix, unless the file says that it has been applied."""
    if _says_compensated(source, spillover_names(source.keywords)):
        return Compensation("none: the file is already compensated")
    spillover = keyword_spillover(source.keywords, source)
    if spillover is None:
        if any(key.startswith("$DFC") for key in source.keywords):
            return Compensation("none: $DFC is taken as applied by the instrument")
        return Compensation("none: no spillover matrix in the file")
    if not spillover.matrix.size:
        return Compensation(f"none: {spillover.origin} names channels but holds no matrix")
    return _inverted(source, spillover, channel_places(source, spillover.names))


def from_spectra(source: Source, spectra: Spectra, origin: str) -> Compensation:
    """A gating file's matrix, unless the sample says that it is compensated."""
    places = channel_places(source, spectra.detectors)
    if _says_compensated(source, [source.channels[at] for at in places if at is not None]):
        return Compensation("none: the file is already compensated")
    origin = f"the matrix of {origin}"
    rows = np.array(spectra.rows)
    own = [spectra.detectors.index(spectra.detector_of(dye)) for dye in spectra.dyes]
    if sorted(own) == list(range(len(places))):
        return _inverted(source, Spillover(spectra.detectors, rows[np.argsort(own)], origin), places)
    columns = tuple(at for at in places if at is not None)
    if len(columns) < len(places):
        raise _lacks_channels(source, origin, spectra.detectors, places)
    dyes = tuple(columns[at] for at in own)
    inverse = _inverse(source, rows, dyes, origin)
    return Compensation(f"{origin}, {len(dyes)} dyes in {len(columns)} detectors", columns, inverse, dyes)


def channel_places(source: Source, names: Sequence[str]) -> list[int | None]:
    """Where the channels are that a matrix or a gating file names. Programs change their case and punctuation."""
    exact = {name: at for at, name in enumerate(source.channels)}
    loose = {str(at + 1): at for at in exact.values()} | {simple(name): at for name, at in exact.items()}
    return [exact.get(name, loose.get(simple(name))) for name in names]


def _from_matrix(source: Source, columns: Sequence[Column], spillover: Spillover) -> Compensation:
    places = [find_column(name, columns, f"{source}, unlike {spillover.origin},") for name in spillover.names]
    if _says_compensated(source, [source.channels[at] for at in places]):
        raise InputError(f"{source} says that it is already compensated, so {spillover.origin} was not applied.")
    return _inverted(source, spillover, places)


def _says_compensated(source: Source, names: Sequence[str]) -> bool:
    """BD's "APPLY COMPENSATION" is not such a statement: it asks viewers to compensate."""
    for key, value in source.keywords.items():
        if value.lower() in ("true", "yes", "1") and COMPENSATED_KEY.fullmatch(key):
            return True
    raw = {name for name in source.channels if not COMPENSATED_CHANNEL.fullmatch(name)}
    return len(raw) < len(set(source.channels)) and not (names and raw.issuperset(names))


def _inverted(source: Source, spillover: Spillover, places: Sequence[int | None]) -> Compensation:
    present = np.array([at is not None for at in places])
    columns = tuple(at for at in places if at is not None)
    matrix = spillover.matrix[np.ix_(present, present)]
    if not columns or spillover.matrix[np.ix_(~present, present)].any():
        raise _lacks_channels(source, spillover.origin, spillover.names, places)
    if np.allclose(matrix.diagonal(), 100):  # in percent
        matrix = matrix / 100
    if np.array_equal(matrix, np.eye(len(columns))):
        return Compensation(f"none: {spillover.origin} holds no spillover between these channels")
    inverse = _inverse(source, matrix, columns, spillover.origin)
    return Compensation(f"{spillover.origin}, {len(columns)} channels", columns, inverse, columns)


def _inverse(source: Source, matrix: Array, dyes: Sequence[int], origin: str) -> Array:
    """With more detectors than dyes, that of least squares."""
    if len(set(dyes)) < len(dyes) or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > MAX_CONDITION:
        raise InputError(f"{source}: {origin} cannot be inverted. Give a matrix, or set compensation to none.")
    inverse = np.linalg.inv(matrix) if len(matrix) == len(matrix.T) else np.linalg.pinv(matrix)
    return inverse.round(10).astype(np.float32)  # rounding hides the last bits, in which LAPACK builds differ


def _lacks_channels(source: Source, origin: str, names: Sequence[str], places: Sequence[int | None]) -> InputError:
    absent = [name for name, at in zip(names, places, strict=True) if at is None]
    return InputError(
        f"{source} cannot be compensated: {origin} needs {', '.join(absent[:5])}, which the file "
        "lacks. Give a matrix or, if the file is already compensated, set compensation to none."
    )
