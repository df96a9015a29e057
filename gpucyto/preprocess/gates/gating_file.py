"""A gate as a population of a Gating-ML 2.0 file or a FlowJo 10 workspace. FlowKit reads and applies it.

Such a file has its own compensation and transforms, so it is given the events as they are stored.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.files import reading
from gpucyto.io.paths import without_suffix
from gpucyto.io.sources import Source
from gpucyto.preprocess.gates.view import Cut
from gpucyto.preprocess.names import Column

SUFFIXES = (".wsp", ".xml", ".gatingml")
MAX_BYTES = 1 << 28
MOST_LISTED = 30  # populations, in a message
EVERY_SAMPLE = ""  # the key of gates that are no one sample's


@dataclass(frozen=True, eq=False)
class GatingFile:
    name: str
    content: bytes = field(repr=False)
    population: str

    @classmethod
    def read(cls, path: Path, population: str) -> Self:
        with reading(path) as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is too large for a gating file: the limit is {MAX_BYTES >> 20} MB.")
        return cls(path.name, content, population)

    def __str__(self) -> str:
        return f"{self.population} of {self.name}"

    def __getstate__(self) -> dict[str, Any]:
        """Workers are sent each sample's own gates, and have no use for those of all the others."""
        return {"name": self.name, "content": self.content, "population": self.population}

    def for_sample(self, source: Source, columns: Sequence[Column]) -> "SampleGates":
        own_names = (source.path.name if source.path else source.name, source.keywords.get("$FIL", ""), EVERY_SAMPLE)
        name = next((name for name in map(_key, own_names) if name in self._strategies), None)
        gates = self._common_gates if name is None else self._gates(name)
        if gates is None:
            raise InputError(
                f"{source} is not in {self.name}, whose samples differ in their gates or compensation. "
                "Add it to the workspace, and give that as the gate."
            )
        channels = [
            channel.replace("/", "_") if self._is_workspace else channel for channel in source.channels
        ]  # as FlowJo does
        return replace(gates, sample=_FlowKitSample(str(source), channels, list(source.markers), source.keywords))

    @property
    def _is_workspace(self) -> bool:
        return self.name.lower().endswith(".wsp")

    @cached_property
    def _strategies(self) -> dict[str, tuple[str, Any]]:
        """FlowKit's gates by sample, each with the name that it knows the sample by."""
        try:
            import flowkit
        except ImportError as error:
            raise InputError(f"{self.name} needs the flowkit extra ({error}).") from None
        with _explained(
            f"{self.name} cannot be read as {'a FlowJo 10 workspace' if self._is_workspace else 'Gating-ML 2.0'}"
        ):
            if not self._is_workspace:
                return {EVERY_SAMPLE: ("", flowkit.parse_gating_xml(io.BytesIO(self.content)))}
            samples = flowkit.parse_wsp(io.BytesIO(self.content))["samples"]
        return {_key(name): (name, sample["gating_strategy"]) for name, sample in samples.items()}

    def _gates(self, key: str) -> "SampleGates":
        sample_id, strategy = self._strategies[key]
        found = _paths_named(strategy, self.population)
        if len(found) == 1:
            return SampleGates(self.name, _pruned(strategy, found[0], sample_id or None), found[0])
        options = found or _paths_named(strategy, None)
        listed = ", ".join(_written(path, is_ambiguous=bool(found)) for path in options[:MOST_LISTED]) or "none"
        owner = f"{self.name}, for {sample_id}," if self._is_workspace else self.name
        if not self.population:
            raise InputError(f"Choose a population with gate_population (--gate-population). {owner} has: {listed}.")
        raise InputError(
            f'{owner} has {"more than one" if found else "no"} population "{self.population}". It has: {listed}.'
        )

    @cached_property
    def _common_gates(self) -> "SampleGates | None":
        """Those of the workspace's samples, if they are the same in all that have the population."""
        having = [key for key, (_, own) in self._strategies.items() if _paths_named(own, self.population)]
        each = [self._gates(key) for key in having or list(self._strategies)[:1]]
        return each[0] if len({_definition([gates.steps(), gates.scales()]) for gates in each}) == 1 else None


@dataclass(frozen=True, eq=False)
class SampleGates:
    """The gates that lead to one population in one sample."""

    origin: str
    strategy: Any
    path: tuple[str, ...]  # from "root" to the population
    sample: "_FlowKitSample | None" = None

    def keeps(self, stored: Array, linear: Array) -> Array:
        """Whether each event is inside."""
        return _members(self._gated(stored), self.path)

    def cuts(self, stored: Array, linear: Array) -> list[Cut]:
        """One for each gate on the way that is drawn on channels."""
        assert self.sample
        gated = self._gated(stored)
        places = self.sample.places()
        is_left = np.ones(len(stored), bool)
        cuts = []
        for depth in range(2, len(self.path) + 1):
            gate = _gate_at(self.strategy, self.path[:depth], None)
            if getattr(gate, "gate_type", "") == "QuadrantGate":
                continue  # its quadrant comes next
            gate = gate or _gate_at(self.strategy, self.path[: depth - 1], None)
            names = [getattr(axis, "dimension_ref", getattr(axis, "id", "")) for axis in gate.dimensions or ()]
            is_inside = _members(gated, self.path[:depth])
            if values := {name: linear[:, places[name]] for name in names[:2] if name in places}:
                cuts.append(Cut(self.path[depth - 1], values, states=np.where(is_left, is_inside, -1)))
            is_left = is_inside
        return cuts

    def steps(self) -> list[Any]:
        return [_gate_at(self.strategy, path, None) for path in _paths_named(self.strategy, None)]

    def scales(self) -> list[Any]:
        """The transforms and compensation that the steps use."""
        axes = [axis for gate in self.steps() for axis in getattr(gate, "dimensions", None) or ()]
        transforms = [self.strategy.transformations.get(axis.transformation_ref) for axis in axes]
        return transforms + [self.strategy.comp_matrices.get(axis.compensation_ref) for axis in axes]

    def _gated(self, stored: Array) -> Any:
        assert self.sample
        with _explained(f"{self.origin} cannot be applied to {self.sample}"):
            return self.strategy.gate_sample(replace(self.sample, events=stored))


@dataclass(frozen=True, eq=False)
class _FlowKitSample:
    """As much of a `flowkit.Sample` as gating uses. FlowKit builds its own by way of a list and a file."""

    id: str
    pnn_labels: list[str]
    pns_labels: list[str]
    keywords: Mapping[str, str]
    events: Array | None = None
    null_channels: None = None

    def __str__(self) -> str:
        return self.id

    @property
    def event_count(self) -> int:
        return len(self.events) if self.events is not None else 0

    @property
    def fluoro_indices(self) -> list[int]:
        return [at for at, name in enumerate(self.pnn_labels) if name.lower()[:4] not in ("fsc-", "ssc-", "time")]

    def places(self) -> dict[str, int]:
        return {name: at for names in (self.pns_labels, self.pnn_labels) for at, name in enumerate(names)}

    def get_channel_index(self, name: str) -> int:
        return self.pnn_labels.index(name)

    def get_metadata(self) -> dict[str, str]:
        return {key.lstrip("$").lower(): value for key, value in self.keywords.items()}

    def get_events(self, source: str) -> Array:
        """Gating files have time in seconds."""
        events = np.array(self.events, np.float64)
        is_time = [name.lower() == "time" for name in self.pnn_labels]
        events[:, is_time] *= float(self.keywords.get("$TIMESTEP", "").strip() or 1)
        return events


def _key(name: str) -> str:
    return without_suffix(name).casefold()


def _paths_named(strategy: Any, population: str | None) -> list[tuple[str, ...]]:
    """The populations whose path ends so, in any letter case. None stands for all."""
    paths = [(*parents, name) for name, parents in strategy.get_gate_ids()]
    if population is None:
        return paths
    ending = f"/{population.strip('/ ')}"
    if population.startswith("/"):  # the whole path
        paths = [path for path in paths if len("/".join(path)) == len(path[0] + ending)]
    exact = [path for path in paths if "/".join(path).endswith(ending)]
    return exact or [path for path in paths if "/".join(path).casefold().endswith(ending.casefold())]


def _written(path: tuple[str, ...], *, is_ambiguous: bool) -> str:
    return f"/{path[1]}" if is_ambiguous and len(path) == 2 else "/".join(path[1:])


def _gate_at(strategy: Any, path: tuple[str, ...], sample_id: str | None) -> Any:
    """None for a quadrant, which belongs to the gate above it."""
    from flowkit.exceptions import QuadrantReferenceError

    try:
        return strategy.get_gate(path[-1], path[:-1], sample_id=sample_id)
    except QuadrantReferenceError:
        return None


def _pruned(strategy: Any, population: tuple[str, ...], sample_id: str | None) -> Any:
    """With only the gates that a population needs, since FlowKit applies all that it is given."""
    pruned = type(strategy)()
    pruned.transformations |= strategy.transformations
    pruned.comp_matrices |= strategy.comp_matrices
    added = {population[:1]}

    def add(path: tuple[str, ...]) -> None:
        if path not in added:
            add(path[:-1])
            added.add(path)
            if gate := _gate_at(strategy, path, sample_id):
                for operand in getattr(gate, "gate_refs", ()):
                    add((*operand["path"], operand["ref"]))
                pruned.add_gate(gate, path[:-1])

    add(population)
    return pruned


def _members(gated: Any, path: tuple[str, ...]) -> Array:
    with _explained(f'"{path[-1]}" is not a population'):
        return np.asarray(gated.get_gate_membership(path[-1], path[:-1]), bool)


def _definition(thing: Any) -> str:
    """A text that is the same for two of FlowKit's objects only if they hold the same values."""
    if isinstance(thing, list | tuple):
        return f"[{','.join(map(_definition, thing))}]"
    if isinstance(thing, dict):
        return _definition(sorted(thing.items()))
    if isinstance(thing, np.ndarray):
        return thing.tobytes().hex()
    if type(thing).__module__.startswith("flowkit"):
        return type(thing).__name__ + _definition(vars(thing))
    return repr(thing) if np.isscalar(thing) else ""


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """FlowKit reports a file that it cannot use by errors of many kinds."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {str(error).rstrip('.') or type(error).__name__}.") from None
