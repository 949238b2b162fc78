"""Value, score and Hessian of a sum over rows, computed from the scalar graph."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.engine.symbolic.calculus import Calculus, Term
from jaxest.engine.symbolic.calls import stacked
from jaxest.engine.symbolic.graph import Graph, Node, ancestors
from jaxest.engine.symbolic.lowering import LARGEST_ARRAY, Lowering, Unsupported
from jaxest.engine.symbolic.shapes import nodes_of
from jaxest.models.sample import Sample

# Past these, compiling a sum for each pair of variables costs more than it saves.
_MOST_VARIABLES = 14
_MOST_STEPS = 5000

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lax.add,
    "exp": lax.exp,
    "log": jnp.log,
    "multiply": lax.mul,
    "nan_or_zero": lambda a: lax.mul(a, 0.0),
    "reciprocal": lambda a: lax.div(1.0, a),
    "select": jnp.where,
}

# What `prepare` returns: the weights, then values by the serial number of their node, the covariate
# matrices [rows, coefficients] with their transposes, and the sums that never change.
type Prepared = tuple[Array, dict[int, Any], dict[int, tuple[Array, Array]], dict[Any, Array]]


class SymbolicKernel:
    """The fast kernel for `row_loglik(u, values, row)`. Raises `Unsupported` if there is none."""

    def __init__(self, row_loglik: Callable[..., Array], u: Any, values: Any, row: Any) -> None:
        graph = Graph()
        lowering = Lowering(graph)
        inputs = [
            nodes_of([graph.node(kind, detail=j) for j in range(array.size)], array.shape)
            for kind, array in (("coordinate", u), ("held", values))
        ]
        for i, column in enumerate(jax.tree.leaves(row)):
            if column.size > LARGEST_ARRAY:
                raise Unsupported
            cells = [
                graph.node("cell", detail=(i, j), dtype=column.dtype) for j in range(column.size)
            ]
            inputs.append(nodes_of(cells, column.shape))
        root = lowering.lower(jax.make_jaxpr(row_loglik)(u, values, row), inputs)[0].item()
        self._calculus = calculus = Calculus(lowering, root)
        if not 0 < len(calculus.variables) <= _MOST_VARIABLES:
            raise Unsupported

        nodes: dict[tuple[Node, ...], Node] = {(): root}
        for order in (1, 2):
            for by in combinations_with_replacement(calculus.variables, order):
                nodes[by] = calculus.derivative(nodes[by[:-1]], by[-1])
        # The terms of the value and of each derivative, by the variables that it is taken in.
        self._terms = {
            by: calculus.terms(node, all_or_none=bool(self._predictors(by)))
            for by, node in nodes.items()
        }
        self._size = u.size
        if len(self._steps(list(self._terms))) > _MOST_STEPS:
            raise Unsupported

    def _predictors(self, by: Sequence[Node]) -> tuple[int, ...]:
        return tuple(v.serial for v in by if v in self._calculus.predictors)

    def _steps(self, wanted: Sequence[tuple[Node, ...]]) -> list[Node]:
        """The nodes to compute for new parameters, and the fixed ones that they start from."""
        terms = [term for by in wanted for term in self._terms[by]]
        roots = [t.shared for t in terms] + [t.summed for t in terms if t.summed.moves]
        return ancestors(roots, lambda node: not node.moves or node in self._calculus.predictors)

    def prepare(self, sample: Sample, values: Array) -> Prepared:
        """Compute once all that does not depend on the free parameters."""
        rows, predictors = sample.rows, self._calculus.predictors
        columns = [column.reshape(rows, -1) for column in jax.tree.leaves(sample.columns)]
        known: dict[Node, Any] = {}

        def fixed(root: Node) -> Any:
            for node in ancestors([root], known.__contains__):
                if node.kind == "cell" and node not in known:
                    known[node] = lax.index_in_dim(
                        columns[node.detail[0]], node.detail[1], 1, False
                    )
                elif node not in known:
                    known[node] = (
                        values[node.detail] if node.kind == "held" else _apply(node, known)
                    )
            return known[root]

        def matrix(covariates: list[Node]) -> tuple[Array, Array]:
            for i, column in enumerate(columns):
                own = [("cell", (i, j)) for j in range(column.shape[1])]
                if [(node.kind, node.detail) for node in covariates] == own:
                    return column, lax.optimization_barrier(column.T)
            whole = stacked([fixed(node) for node in covariates], (rows,), float)
            return whole, whole.T

        weights = jnp.ones(rows) if sample.weights is None else sample.weights
        leaves = [node for node in self._steps(list(self._terms)) if not node.moves]
        leaves += [form.offset for form in predictors.values()]
        kept = {node.serial: fixed(node) for node in leaves if node.kind != "constant"}
        matrices = {
            node.serial: matrix([form.covariates[j] for j in sorted(form.covariates)])
            for node, form in predictors.items()
        }
        constant = {
            (term.summed, self._predictors(by)): None
            for by, terms in self._terms.items()
            for term in terms
            if not term.summed.moves
        }
        sums = {
            (node.serial, *by): _sum(fixed(node), weights, [matrices[serial] for serial in by])
            for node, by in constant
        }
        return weights, kept, matrices, sums

    def _totals(self, u: Array, prepared: Prepared, wanted: Sequence[tuple[Node, ...]]) -> Any:
        weights, kept, matrices, sums = prepared
        calculus, sums = self._calculus, dict(sums)
        known: dict[Node, Any] = {}

        def fixed(node: Node) -> Any:
            return node.detail if node.kind == "constant" else kept[node.serial]

        for node in self._steps(wanted):
            if node in calculus.predictors:
                coefficients = _take(u, calculus.coordinates(node))
                offset = fixed(calculus.predictors[node].offset)
                known[node] = coefficients @ matrices[node.serial][1] + offset
            elif node.kind == "coordinate":
                known[node] = lax.index_in_dim(u, node.detail, keepdims=False)
            else:
                known[node] = _apply(node, known) if node.moves else fixed(node)

        def total(term: Term, by: tuple[int, ...]) -> Array:
            key = (term.summed.serial, *by)
            if key not in sums:
                sums[key] = _sum(known[term.summed], weights, [matrices[serial] for serial in by])
            return known[term.shared] * sums[key]

        def entry(by: tuple[Node, ...]) -> Array:
            shape = [len(calculus.coordinates(variable)) for variable in by]
            parts = [total(term, self._predictors(by)) for term in self._terms[by]]
            return sum(parts[1:], parts[0]).reshape(shape) if parts else jnp.zeros(shape)

        return {by: entry(by) for by in wanted}

    def value(self, u: Array, prepared: Prepared) -> Array:
        """The log-likelihood."""
        return self._totals(u, prepared, [()])[()]

    def derivatives(self, u: Array, prepared: Prepared) -> tuple[Array, Array, Array]:
        """The log-likelihood, its gradient [k] and its Hessian [k, k]."""
        totals, variables = self._totals(u, prepared, list(self._terms)), self._calculus.variables
        gradient = jnp.concatenate([totals[a,] for a in variables])
        hessian = jnp.block(
            [
                [totals[a, b] if (a, b) in totals else totals[b, a].T for b in variables]
                for a in variables
            ]
        )
        order = [j for variable in variables for j in self._calculus.coordinates(variable)]
        if order != list(range(self._size)):
            gather = jnp.asarray(np.eye(self._size)[order])
            gradient, hessian = gradient @ gather, gather.T @ hessian @ gather
        return totals[()], gradient, hessian


def _apply(node: Node, known: dict[Node, Any]) -> Any:
    operands = [known[operand] for operand in node.operands]
    match node.kind:
        case "constant":
            return node.detail
        case "call":
            return node.detail.apply(operands)
        case "item":
            result = operands[0][node.detail[0]]
            rows = result.shape[: node.per_row]
            if result.shape == rows:
                return result
            return lax.index_in_dim(result.reshape(*rows, -1), node.detail[1], len(rows), False)
    return _OPERATIONS[node.kind](*operands)


def _take(u: Array, positions: list[int]) -> Array:
    contiguous = positions[-1] - positions[0] + 1 == len(positions)
    return u[positions[0] : positions[-1] + 1] if contiguous else u[np.array(positions)]


def _sum(value: Any, weights: Array, matrices: Sequence[tuple[Array, Array]]) -> Array:
    """The weighted sum over rows of the value times no, one or two rows of covariates."""
    if not matrices:
        return value @ weights if jnp.ndim(value) else value * weights.sum()
    if len(matrices) == 1:
        return matrices[0][1] @ (value * weights)
    return (matrices[0][1] * (value * weights)) @ matrices[1][0]
