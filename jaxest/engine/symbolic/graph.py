"""Scalar expressions, each stored once, and the algebra that makes them cheap.

Only expressions that move with the parameters are rearranged; the rest is computed exactly as the
user wrote it. A rearranged expression may be NaN where JAX's is not (0 x inf, a negative base), and
such datasets take the general path. It never gives another finite number, rounding apart.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

FLOAT = np.dtype(float)


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """One scalar: `kind` applied to `operands`.

    Attributes:
        detail: A constant's value, an input's position, or the function that a call applies.
        moves: Whether it depends on the free parameters.
        per_row: Whether it depends on the row.
        positive: Whether it is known not to be negative.
    """

    kind: str
    operands: tuple[Node, ...]
    detail: Any
    dtype: np.dtype
    moves: bool
    per_row: bool
    positive: bool
    serial: int


class Graph:
    """Makes nodes, so that equal expressions are the same object."""

    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def __len__(self) -> int:
        return len(self._nodes)

    def node(
        self,
        kind: str,
        *operands: Node,
        detail: Any = None,
        dtype: Any = FLOAT,
        positive: bool = False,
    ) -> Node:
        """A node as given, with no algebra. Inputs are of kind coordinate, held or cell."""
        key = (kind, operands, repr(detail) if kind == "constant" else detail, dtype)
        if key not in self._nodes:
            moves = kind == "coordinate" or any(operand.moves for operand in operands)
            per_row = kind == "cell" or any(operand.per_row for operand in operands)
            self._nodes[key] = Node(
                kind, operands, detail, dtype, moves, per_row, positive, len(self._nodes)
            )
        return self._nodes[key]

    def constant(self, value: Any, dtype: Any = FLOAT) -> Node:
        """A number."""
        number = np.dtype(dtype).type(value)
        positive = number.dtype == FLOAT and bool(number > 0)
        return self.node("constant", detail=number, dtype=number.dtype, positive=positive)

    def add(self, a: Node, b: Node) -> Node:
        """a + b."""
        if a is self.zero or b is self.zero:
            return b if a is self.zero else a
        if a.kind == b.kind == "constant":
            with np.errstate(all="ignore"):
                return self.constant(a.detail + b.detail)
        return self.node("add", *_ordered(a, b), positive=a.positive and b.positive)

    def sum(self, nodes: Sequence[Node]) -> Node:
        """The sum of any number."""
        return pairwise(self.add, nodes) if len(nodes) else self.zero

    def negative(self, a: Node) -> Node:
        """-a."""
        return self.scale(self.constant(-1.0), a)

    def scale(self, a: Node, b: Node) -> Node:
        """a b as it arises in a derivative, where a zero is exact and absorbs anything."""
        return self.zero if self.zero in (a, b) else self.multiply(a, b)

    def multiply(self, a: Node, b: Node) -> Node:
        """a b, kept as (number x factors that all rows share) x factors of the row."""
        if not (a.moves or b.moves):
            return self._times(a, b)
        number, shared, own = map(self._times, self.factors(a), self.factors(b), strict=True)
        return self._times(self._times(number, shared), own)

    def factors(self, a: Node) -> tuple[Node, Node, Node]:
        """A number, a factor that all rows share, and a factor of the row, whose product is a."""
        if a.kind == "constant":
            return a, self.one, self.one
        if a.kind == "multiply" and a.moves:
            first, second = sorted(a.operands, key=lambda x: (x.per_row, x.kind != "constant"))
            if first.kind == "constant" or (second.per_row and not first.per_row):
                number, shared, own = map(
                    self._times, self.factors(first), self.factors(second), strict=True
                )
                return number, shared, own
        return (self.one, self.one, a) if a.per_row else (self.one, a, self.one)

    def _times(self, a: Node, b: Node) -> Node:
        if a is self.one or b is self.one:
            return b if a is self.one else a
        if a.kind == b.kind == "constant":
            with np.errstate(all="ignore"):
                return self.constant(a.detail * b.detail)
        return self.node("multiply", *_ordered(a, b), positive=a.positive and b.positive)

    def reciprocal(self, a: Node) -> Node:
        """1 / a. Dividing through it costs one division a denominator, and none a row if shared."""
        if a.kind == "constant":
            with np.errstate(all="ignore"):
                return self.constant(1.0 / a.detail)
        parts = [part for part in self.factors(a) if part is not self.one]
        if len(parts) > 1:
            return pairwise(self.multiply, [self.reciprocal(part) for part in parts])
        if a.kind == "reciprocal":
            return a.operands[0]
        return self.node("reciprocal", a, positive=a.positive)

    def whole_power(self, a: Node, exponent: int) -> Node:
        """a to an integer power."""
        if exponent < 0:
            return self.whole_power(self.reciprocal(a), -exponent)
        if exponent < 2:
            return a if exponent else self.one
        half = self.whole_power(a, exponent // 2)
        square = self.multiply(half, half)
        return self.multiply(square, a) if exponent % 2 else square

    def select(self, condition: Node, then: Node, otherwise: Node) -> Node:
        """`then` where the condition holds, else `otherwise`."""
        if condition.kind == "constant":
            return then if condition.detail else otherwise
        if then.kind == "select" and then.operands[0] is condition:
            then = then.operands[1]
        if otherwise.kind == "select" and otherwise.operands[0] is condition:
            otherwise = otherwise.operands[2]
        if then is otherwise:
            return then
        positive = then.positive and otherwise.positive
        return self.node("select", condition, then, otherwise, dtype=then.dtype, positive=positive)

    def exp(self, a: Node) -> Node:
        """e^a."""
        return self.node("exp", a, positive=True)

    def log(self, a: Node) -> Node:
        """log a. A product's is a sum, which parts the data's logarithms from the parameters'."""
        if a.kind == "constant":
            with np.errstate(all="ignore"):
                return self.constant(np.log(a.detail))
        if a.moves and a.kind == "exp":
            return a.operands[0]
        if a.moves and a.kind == "select" and any(x.kind == "constant" for x in a.operands[1:]):
            condition, then, otherwise = a.operands
            return self.select(condition, self.log(then), self.log(otherwise))
        positives, unknown = self.by_sign(a)
        if unknown is a or positives == [(a, 1)]:
            return self.node("log", a)
        logs = [self.scale(self.constant(power), self.log(factor)) for factor, power in positives]
        return self.sum([self.log(unknown), *logs])

    def by_sign(self, a: Node) -> tuple[list[tuple[Node, int]], Node]:
        """The positive factors of a with their powers, and the product of the other factors."""
        if a.moves and a.kind == "multiply":
            (first, left), (second, right) = map(self.by_sign, a.operands)
            return (first + second, self.multiply(left, right)) if first or second else ([], a)
        if a.moves and a.kind == "reciprocal":
            positives, unknown = self.by_sign(a.operands[0])
            inverted = [(factor, -power) for factor, power in positives]
            return (inverted, self.reciprocal(unknown)) if positives else ([], a)
        return ([(a, 1)], self.one) if a.positive else ([], a)


def pairwise(combine: Callable[[Node, Node], Node], nodes: Sequence[Node]) -> Node:
    """Combine one or more nodes as a balanced tree, which keeps the graph shallow."""
    if len(nodes) == 1:
        return nodes[0]
    middle = len(nodes) // 2
    return combine(pairwise(combine, nodes[:middle]), pairwise(combine, nodes[middle:]))


def ancestors(roots: Sequence[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """The roots and all that they are made from, operands first. A node at `stop` is a leaf."""
    seen, pending = set(roots), list(roots)
    while pending:
        node = pending.pop()
        fresh = () if stop(node) else {operand for operand in node.operands if operand not in seen}
        seen.update(fresh)
        pending.extend(fresh)
    return sorted(seen, key=lambda node: node.serial)


def _ordered(a: Node, b: Node) -> tuple[Node, Node]:
    return (a, b) if a.serial <= b.serial else (b, a)
