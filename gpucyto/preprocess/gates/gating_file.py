"""A gate as a population of a Gating-ML 2.0 file or a FlowJo 10 workspace, and which of its samples a file is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Self
from xml.etree.ElementTree import ParseError, iterparse

from gpucyto.errors import InputError
from gpucyto.io.files import Stamp, reading
from gpucyto.io.paths import comparable
from gpucyto.io.sources import Source
from gpucyto.io.spillover import Spectra
from gpucyto.preprocess.gates.cytobank import with_cytobanks_notes
from gpucyto.preprocess.gates.elements import kind_of
from gpucyto.preprocess.gates.flowjo import acquisition_checksum, read_sample
from gpucyto.preprocess.gates.gating_ml import read_gating_ml
from gpucyto.preprocess.gates.strategy import GateError, ListedSample, Strategy, Unreadable

SUFFIXES = (".wsp", ".xml", ".gatingml")
MAX_BYTES = 1 << 28
MOST_LISTED = 30  # populations, in a message
LONGEST_TAIL = 30  # folders of a path that may tell two samples apart


@dataclass(frozen=True, eq=False)
class GatingFile:
    name: str
    population: str
    samples: Sequence[ListedSample] = field(repr=False)  # each path is as short as tells it from the others
    common: Strategy | None = field(repr=False)  # of any other sample
    is_whole: bool = True  # or else cut down to what one run needs

    @classmethod
    def read(cls, path: Path, population: str) -> Self:
        if Stamp.of(path).size > MAX_BYTES:
            raise InputError(f"{path} is too large for a gating file: the limit is {MAX_BYTES >> 20} MB.")
        with reading(path) as file:
            return cls.parse(file, path.name, population)

    @classmethod
    def parse(cls, file: BinaryIO, name: str, population: str) -> Self:
        samples = []
        try:
            for _, element in iterparse(file):
                if kind_of(element) == "Sample":
                    samples.append(read_sample(element))
                    element.clear()
        except (ParseError, LookupError, ValueError) as error:  # the last two are for an unknown encoding
            kind = "a FlowJo 10 workspace" if name.lower().endswith(".wsp") else "Gating-ML 2.0"
            raise InputError(f"{name} cannot be read as {kind}: it is not sound XML ({error}).") from None
        common = None
        if kind_of(element) == "Gating-ML":
            samples, common = with_cytobanks_notes(element, read_gating_ml(element))
        elif not samples:
            raise InputError(f"{name} is neither Gating-ML 2.0 nor a FlowJo 10 workspace with samples.")
        return cls(name, population, _told_apart(samples), common)

    def __str__(self) -> str:
        return f"{self.population} of {self.name}"

    def strategy_for(self, source: Source) -> Strategy:
        """The gates that lead to the population in one sample."""
        found = [self._leading(sample.strategy, f"{self.name}, for {source.name},") for sample in self._find(source)]
        if any(each != found[0] for each in found):
            raise InputError(
                f"{source} could be any of {len(found)} samples of {self.name}, which differ in their gates or "
                "compensation. Give the file the name and the folder that it has in the workspace."
            )
        if strategy := found[0] if found else self._of_others:
            return strategy
        raise InputError(
            f"{source} is not in {self._title}, whose samples differ in their gates or compensation. "
            "Give a workspace that has it as the gate."
        )

    def matrix_for(self, source: Source) -> Spectra | None:
        """The matrix that the author sees the sample with."""
        matrices = self._own_matrices if len(self._own_matrices) == 1 else [_own_matrix(self.strategy_for(source))]
        if isinstance(matrices[0], Unreadable):
            raise InputError(
                f"{source} cannot be compensated as in {self.name}: {matrices[0].cause}. Export it compensated, "
                "or set compensation to file or none."
            )
        return matrices[0]

    def only_for(self, sources: Sequence[Source]) -> Self:
        """Without other populations and other samples, and without names where all samples are gated alike."""
        strategies = [self.strategy_for(source) for source in sources]
        listed = [self._find(source) for source in sources]
        used = {id(sample) for found in listed for sample in found}
        others = [sample for sample in self.samples if id(sample) not in used]
        common = self._of_others
        if any(self._leading_or_none(sample.strategy) not in (common, None) for sample in others):
            common = None  # a later file might be one of them, and must not get gates that are not its own
        taken = {(name, sample.acquired) for sample in others for name in sample.names}
        kept = []
        for source, found, strategy in zip(sources, listed, strategies, strict=True):
            if strategy != common:
                sample = found[0] if found else ListedSample(_path_of(source)[-1:], [], None, strategy)
                names = [name for name in sample.names if (name, sample.acquired) not in taken]
                kept.append(replace(sample, names=names, strategy=strategy))
        return replace(self, samples=kept, common=common, is_whole=False)

    @property
    def _title(self) -> str:
        return self.name if self.is_whole else f"the tree's part of {self.name}"

    def _find(self, source: Source) -> list[ListedSample]:
        """By its path, or else by its name, or else by the name that the instrument gave it."""
        path = _path_of(source)
        tails = [("path", *path[start:]) for start in range(len(path))]
        acquired = acquisition_checksum(source.keywords)
        for key in (*tails, ("name", path[-1]), ("name", *comparable([source.keywords.get("$FIL", "")]))):
            listed = self._index.get(key, ())
            if found := [each for each in listed if acquired is None or each.acquired in (None, acquired)]:
                return found
        return []

    @cached_property
    def _index(self) -> dict[tuple[str, ...], list[ListedSample]]:
        index = defaultdict(list)
        for sample in self.samples:
            for key in (("path", *sample.path), *(("name", name) for name in sample.names)):
                index[key].append(sample)
        return index

    @cached_property
    def _of_others(self) -> Strategy | None:
        """A workspace has gates for a sample that it does not list if all that have the population agree."""
        if self.common or not self.is_whole:
            return self.common and self._leading(self.common, self._title)
        strategies = [sample.strategy for sample in self.samples]
        having = [self._leading_or_none(each) for each in strategies if each.named(self.population)]
        if not any(having):
            return self._leading(max(strategies, key=lambda each: len(each.named(self.population))), self.name)
        return having[0] if all(each == having[0] for each in having) else None

    @cached_property
    def _own_matrices(self) -> list[Spectra | Unreadable | None]:
        strategies = [self.common, *(sample.strategy for sample in self.samples)]
        return list({_own_matrix(each) for each in strategies if each})

    def _leading_or_none(self, strategy: Strategy) -> Strategy | None:
        try:
            return self._leading(strategy, self.name)
        except InputError:
            return None

    def _leading(self, strategy: Strategy, owner: str) -> Strategy:
        found = strategy.named(self.population) if self.population else []
        if len(found) != 1:
            raise self._not_one(strategy, found, owner)
        try:
            return strategy.leading_to(found[0])
        except GateError as error:
            raise InputError(f'In {owner.rstrip(",")}, "{self.population}" cannot be used: {error}.') from None

    def _not_one(self, strategy: Strategy, found: list[str], owner: str) -> InputError:
        paths = [path for key in found or strategy.populations if (path := strategy.populations[key].path)]
        written = [f"/{path}" if found and "/" not in path else path for path in paths or strategy.populations]
        listed = ", ".join(written[:MOST_LISTED]) or "none"
        if not self.population:
            return InputError(f"Choose a population with gate_population (--gate-population). {owner} has: {listed}.")
        advice = "" if self.is_whole else " A tree keeps only the gates that it needs, so give the file as the gate."
        count = "more than one" if found else "no"
        return InputError(f'{owner} has {count} population "{self.population}". It has: {listed}.{advice}')


def _own_matrix(strategy: Strategy) -> Spectra | Unreadable | None:
    return strategy.matrices.get(strategy.own_matrix)


def _path_of(source: Source) -> tuple[str, ...]:
    return comparable(source.path.absolute().parts if source.path else [source.name])


def _told_apart(samples: Sequence[ListedSample]) -> list[ListedSample]:
    """Each with the shortest end of its path that no other file's has, since folders move."""
    paths = [comparable(sample.path)[-LONGEST_TAIL:] for sample in samples]
    uses = Counter(path[start:] for path in set(paths) for start in range(len(path)))
    told = []
    for sample, path in zip(samples, paths, strict=True):
        tail = next((path[start:] for start in reversed(range(len(path))) if uses[path[start:]] == 1), path)
        names = {path[-1], *(comparable([name])[0] for name in sample.names)} - {""}
        told.append(replace(sample, path=tail, names=sorted(names)))
    return told
