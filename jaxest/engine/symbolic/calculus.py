"""Differentiating the scalar graph, and finding the structure that makes its sums cheap."""

import math
from functools import cache
from typing import NamedTuple

from jaxest.engine.symbolic.graph import Graph, Node, ancestors
from jaxest.engine.symbolic.lowering import Lowering

# With fewer coefficients, a sum for each pair of them is faster than forming X'WX.
_FEWEST_COEFFICIENTS = 4


class Predictor(NamedTuple):
    """A node that is linear in the coordinates: offset + sum of covariates x coordinates."""

    covariates: dict[int, Node]
    offset: Node


class Term(NamedTuple):
    """A factor that all rows share, times a part that is summed over rows."""

    shared: Node
    summed: Node


class Calculus:
    """Derivatives of one row's log-likelihood with respect to its variables.

    Attributes:
        variables: The linear predictors, and the coordinates that are used outside them.
        predictors: The form of each variable that is a linear predictor.
    """

    def __init__(self, lowering: Lowering, root: Node) -> None:
        self._lowering, self._graph = lowering, lowering.graph
        self.derivative = cache(self._derivative)
        self._partial = cache(lowering.partial)
        self._separated = cache(self._separate)
        forms: dict[Node, Predictor | None] = {}
        for node in ancestors([root], lambda node: not node.moves):
            forms[node] = _linear_form(self._graph, node, forms)

        def predictor(node: Node) -> Predictor | None:
            form = forms[node]
            if form is None or not node.per_row or len(form.covariates) < _FEWEST_COEFFICIENTS:
                return None
            # Of y - x'b and x'b, take the second, which other terms may share.
            inner = filter(None, map(forms.get, node.operands))
            return None if any(len(f.covariates) == len(form.covariates) for f in inner) else form

        reached = ancestors([root], lambda node: not node.moves or predictor(node) is not None)
        self.predictors = {node: form for node in reached if (form := predictor(node))}
        plain = [node for node in reached if node.kind == "coordinate"]
        self.variables = sorted([*plain, *self.predictors], key=self.coordinates)

    def coordinates(self, variable: Node) -> list[int]:
        """The coordinates that a variable stands for."""
        form = self.predictors.get(variable)
        return sorted(form.covariates) if form else [variable.detail]

    def _derivative(self, node: Node, variable: Node) -> Node:
        graph = self._graph
        if node.kind == "coordinate" or node in self.predictors:
            return graph.one if node is variable else graph.zero
        if not node.moves or node.dtype.kind != "f" or node.kind == "nan_or_zero":
            return graph.zero
        if node.kind == "item":
            changes = [self.derivative(entry, variable) for entry in node.operands[0].operands]
            moved = [(i, change) for i, change in enumerate(changes) if change is not graph.zero]
            return graph.sum([graph.scale(self._partial(node, i), change) for i, change in moved])
        a, b = node.operands[0], node.operands[-1]
        da, db = self.derivative(a, variable), self.derivative(b, variable)
        match node.kind:
            case "add":
                return graph.add(da, db)
            case "multiply" if a is b:
                return graph.scale(graph.constant(2.0), graph.scale(a, da))
            case "multiply":
                return graph.add(graph.scale(da, b), graph.scale(a, db))
            case "reciprocal":
                return graph.negative(graph.scale(node, graph.scale(node, da)))
            case "exp":
                return graph.scale(node, da)
            case "log":
                return graph.scale(graph.reciprocal(a), da)
        return graph.select(a, self.derivative(node.operands[1], variable), db)

    def terms(self, node: Node, *, all_or_none: bool = False) -> list[Term]:
        """The node as a sum of terms, of which at most one is summed anew for new parameters.

        The others' sums are statistics of the data. In an exponential family there are no more.
        """
        graph = self._graph
        terms, rest = self._separated(node)
        if rest is graph.zero:
            return terms
        if all_or_none:
            terms, rest = [], node
        number, shared, own = graph.factors(rest)
        return [*terms, Term(graph.multiply(number, shared), own)]

    def _separate(self, node: Node) -> tuple[list[Term], Node]:
        graph = self._graph
        if not node.moves:
            return [] if node is graph.zero else [self._fixed(node)], graph.zero
        if not node.per_row:
            return [Term(node, graph.one)], graph.zero
        if node in self.predictors or node.kind not in ("add", "multiply", "select"):
            return [], node
        if node.kind == "add":
            (first, left), (second, right) = map(self._separated, node.operands)
            return self._merged(first + second), graph.add(left, right)
        if node.kind == "select":
            return self._separate_branches(node)
        # A product of two sums is never expanded: (y - mean)^2 would lose its digits.
        factor, other = sorted(node.operands, key=_is_mixed)
        if _is_mixed(factor):
            return [], node
        terms, rest = self._separated(other)
        if factor.per_row:
            scaled = [Term(t.shared, graph.multiply(factor, t.summed)) for t in terms]
        else:
            scaled = [Term(graph.multiply(factor, t.shared), t.summed) for t in terms]
        return scaled, graph.scale(factor, rest)

    def _fixed(self, node: Node) -> Term:
        """A term with its number taken out, so that terms which differ only by it share a sum."""
        one = self._graph.one
        number, *rest = sorted(
            node.operands if node.kind == "multiply" else (node, one),
            key=lambda x: x.kind != "constant",
        )
        finite = number.kind == "constant" and math.isfinite(number.detail)
        return Term(number, *rest) if finite else Term(one, node)

    def _separate_branches(self, node: Node) -> tuple[list[Term], Node]:
        graph, (condition, *branches) = self._graph, node.operands
        if condition.moves:
            return [], node
        (first, left), (second, right) = map(self._separated, branches)
        terms = [Term(t.shared, graph.select(condition, t.summed, graph.zero)) for t in first]
        terms += [Term(t.shared, graph.select(condition, graph.zero, t.summed)) for t in second]
        return self._merged(terms), graph.select(condition, left, right)

    def _merged(self, terms: list[Term]) -> list[Term]:
        shared: dict[Node, Node] = {}
        for term in terms:
            before = shared.get(term.summed, self._graph.zero)
            shared[term.summed] = self._graph.add(before, term.shared)
        return [Term(factor, summed) for summed, factor in shared.items()]


def _is_mixed(node: Node) -> bool:
    return node.moves and node.per_row


def _linear_form(graph: Graph, node: Node, known: dict[Node, Predictor | None]) -> Predictor | None:
    """The node as a linear function of the coordinates, given its operands' forms."""
    if not node.moves:
        return Predictor({}, node)
    if node.kind == "coordinate":
        return Predictor({node.detail: graph.one}, graph.zero)
    if node.kind not in ("add", "multiply", "select"):
        return None
    a, b = known[node.operands[-2]], known[node.operands[-1]]
    if a is None or b is None:
        return None
    if node.kind == "multiply":
        if a.covariates and b.covariates:
            return None
        form, factor = (a, b.offset) if a.covariates else (b, a.offset)
        covariates = {j: graph.scale(factor, x) for j, x in form.covariates.items()}
        return Predictor(covariates, graph.scale(factor, form.offset))
    if node.kind == "select" and node.operands[0].moves:
        return None

    def combine(x: Node, y: Node) -> Node:
        return graph.add(x, y) if node.kind == "add" else graph.select(node.operands[0], x, y)

    covariates = {
        j: combine(a.covariates.get(j, graph.zero), b.covariates.get(j, graph.zero))
        for j in a.covariates | b.covariates
    }
    return Predictor(covariates, combine(a.offset, b.offset))
