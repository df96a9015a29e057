"""A gate as an expression, such as `DNA1 > 200 and not (Ce140 > 50 or CD45 < 10)`. It is parsed, and never run as code.

    any         all ("or" all)*
    all         term ("and" term)*
    term        "not" term | "(" any ")" | product (comparison product)+
    product     value ((" * " | " / ") value)*
    value       a number, a name, or a name in quotes

A name may hold spaces, hyphens and slashes, so `*` and `/` count only between spaces. Names are looked up with
no regard to punctuation, so any that the channel's own names lack is refused: it might have been meant as a sign.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from gpucyto.engine.arrays import Array
from gpucyto.errors import InputError
from gpucyto.io.sources import Source
from gpucyto.preprocess.gates.view import Cut
from gpucyto.preprocess.names.describe import Column
from gpucyto.preprocess.names.lookup import find_column

MAX_CHARACTERS = 2000
MAX_DEPTH = 50
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
OPERATIONS: dict[str, Callable[..., Any]] = COMPARISONS | {
    "and": np.logical_and,
    "or": np.logical_or,
    "*": np.multiply,
    "/": np.divide,
}
SYNONYMS = {"&": "and", "&&": "and", "|": "or", "||": "or", "=": "==", "≤": "<=", "≥": ">=", "!": "not", "~": "not"}
SIGN = re.compile(
    r"""("[^"]*"|'[^']*'|`[^`]*`|[<>=!]=|[<>=≤≥()!~]|&&?|\|\|?|(?<=\s)[*/](?=\s)"""
    r"|(?<![^\s()])(?:and|or|not)(?![^\s()!~]))",
    re.IGNORECASE,
)
# Spaces, hyphens, dots and underscores between letters join the parts of a name. Any other mark may be a sign.
POSSIBLE_SIGN = re.compile(r"^[-.]|[-.]$|(?<=\d)[-.\s]+(?=\d)|(?<=\s)-|-(?=\s)|[^-.\w\s]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Operation(NamedTuple):
    sign: str
    operands: "tuple[Node, ...]"


type Node = Operation | str | float  # a text names a channel


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The gate has {len(text):,} characters. The limit is {MAX_CHARACTERS:,}.")
        return cls(text.strip(), _Parser(text).whole())

    def __str__(self) -> str:
        return self.text

    def for_sample(self, source: Source, columns: Sequence[Column]) -> "SampleExpression":
        names = dict.fromkeys(node for node in _walk(self.root) if isinstance(node, str))
        return SampleExpression(self.root, {name: _place_of(name, source, columns) for name in names})


@dataclass(frozen=True)
class SampleExpression:
    """An expression, with the column that each of its names means in one sample."""

    root: Node
    places: Mapping[str, int]

    @property
    def columns(self) -> set[int]:
        return set(self.places.values())

    def keeps(self, stored: Array, linear: Array) -> Array:
        """Whether each event is inside. One with no value for a channel of the gate is not."""
        channels = dict(zip(self.places, linear.take(list(self.places.values()), axis=1).T.copy(), strict=True))
        with np.errstate(all="ignore"):
            is_inside: Array = _evaluate(self.root, channels)
        for values in channels.values():
            is_inside &= ~np.isnan(values)
        return is_inside

    def cuts(self, stored: Array, linear: Array) -> list[Cut]:
        """One for each quantity that is compared with numbers, and one for each two that are compared together."""
        channels = {name: linear[:, column] for name, column in self.places.items()}
        limits: dict[tuple[Node, ...], list[float]] = {}
        for node in _walk(self.root):
            if isinstance(node, Operation) and node.sign in COMPARISONS:
                measured = tuple(side for side in node.operands if not _is_constant(side))
                limits.setdefault(measured, []).extend(
                    _evaluate(side, {}) for side in node.operands if _is_constant(side)
                )
        with np.errstate(all="ignore"):
            return [
                Cut("", {_written(side): _evaluate(side, channels) for side in sides}, tuple(numbers))
                for sides, numbers in limits.items()
            ]


def _place_of(name: str, source: Source, columns: Sequence[Column]) -> int:
    place = find_column(name, columns, f"For the gate, {source}")
    column = columns[place]
    own_names = (column.name, column.channel, column.marker)
    signs = Counter(POSSIBLE_SIGN.findall(name))
    if all(signs - Counter(POSSIBLE_SIGN.findall(own)) for own in own_names):
        raise InputError(
            f'The gate has "{name}", which is not how {source} writes "{column.name}". A gate has no sums, '
            'differences or negative channels, and "*" and "/" need a space on each side.'
        )
    return place


def _evaluate(node: Node, channels: Mapping[str, Array]) -> Any:
    if isinstance(node, str):
        return channels[node]
    if isinstance(node, float):
        return node
    operands = (_evaluate(operand, channels) for operand in node.operands)
    return np.logical_not(next(operands)) if node.sign == "not" else reduce(OPERATIONS[node.sign], operands)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for operand in node.operands if isinstance(node, Operation) else ():
        yield from _walk(operand)


def _is_constant(node: Node) -> bool:
    return not any(isinstance(part, str) for part in _walk(node))


def _written(node: Node) -> str:
    if isinstance(node, Operation):
        return f" {node.sign} ".join(map(_written, node.operands))
    return node if isinstance(node, str) else f"{node:g}"


class _Parser:
    """By recursive descent, with a method for each line of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = [word.strip() for word in SIGN.split(text) if word.strip()]
        self.at = 0
        self.depth = 0

    def whole(self) -> Node:
        root = self._any()
        if self.at < len(self.words):
            raise self._expected('"and" or "or"')
        return root

    def _any(self) -> Node:
        return self._joined("or", self._all)

    def _all(self) -> Node:
        return self._joined("and", self._term)

    def _joined(self, sign: str, operand: Callable[[], Node]) -> Node:
        operands = [operand()]
        while self._take(sign):
            operands.append(operand())
        return operands[0] if len(operands) == 1 else Operation(sign, tuple(operands))

    def _term(self) -> Node:
        sign = self._take("not", "(")
        if not sign:
            return self._comparisons()
        self._descend()
        inner = Operation("not", (self._term(),)) if sign == "not" else self._any()
        if sign == "(" and not self._take(")"):
            raise self._expected('")"')
        self.depth -= 1
        return inner

    def _comparisons(self) -> Node:
        """`1 < x < 2` is two of them."""
        left = self._product()
        found = []
        while sign := self._take(*COMPARISONS):
            right = self._product()
            if _is_constant(left) and _is_constant(right):
                raise InputError(f'The gate "{self.text}" compares two numbers. Put a name that is a number in quotes.')
            found.append(Operation(sign, (left, right)))
            left = right
        if not found:
            raise self._expected("a comparison, such as > 100")
        return Operation("and", tuple(found))

    def _product(self) -> Node:
        outer_depth = self.depth
        product = self._value()
        while sign := self._take("*", "/"):
            self._descend()
            product = Operation(sign, (product, self._value()))
        self.depth = outer_depth
        return product

    def _value(self) -> Node:
        word = self.words[self.at] if self.at < len(self.words) else ""
        is_quoted = word[:1] in tuple("\"'`") and bool(SIGN.fullmatch(word))
        if not word or (SIGN.fullmatch(word) and not is_quoted):
            raise self._expected("a channel or a number")
        if re.fullmatch(r"[-+]?\d[\d., ]*", word) and not NUMBER.fullmatch(word):
            raise self._expected("a number with a decimal point and no other separator")
        self.at += 1
        if is_quoted:
            return word[1:-1]
        return float(word) if NUMBER.fullmatch(word) else word

    def _take(self, *signs: str) -> str:
        """The next word, if it is one of these signs."""
        word = self.words[self.at].lower() if self.at < len(self.words) else ""
        sign = SYNONYMS.get(word, word)
        if sign not in signs:
            return ""
        self.at += 1
        return sign

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"The gate is nested more than {MAX_DEPTH} deep.")

    def _expected(self, what: str) -> InputError:
        found = f'has "{self.words[self.at]}"' if self.at < len(self.words) else "ends"
        advice = " Put a name that holds brackets in quotes." if found == 'has "("' else ""
        return InputError(f'The gate "{self.text}" {found} where it needs {what}.{advice}')
