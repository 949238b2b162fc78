"""From a jaxpr to the scalar graph."""

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from jaxest.engine.guards import NONLINEAR
from jaxest.engine.jaxprs import bind, grouped, outlines, walk
from jaxest.engine.repairs import Bounded
from jaxest.engine.rewrite import repaired, replacement_for
from jaxest.engine.symbolic import shapes
from jaxest.engine.symbolic.calls import Call
from jaxest.engine.symbolic.graph import FLOAT, Graph, Node
from jaxest.engine.symbolic.shapes import Nodes, each, nodes_of
from jaxest.numerics import special

# Past these sizes, spelling arrays out as scalars costs more to compile than it saves.
LARGEST_ARRAY = 2048
_LARGEST_GRAPH = 30_000
_LARGEST_LOOKUP = 32
_LARGEST_WHOLE_POWER = 64
# A call is differentiated once for each pair of its inputs that move.
_MOST_MOVING_INPUTS = 6

# Folded when their operands are constants, so that constant indices and conditions vanish.
_FOLDED: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in "add sub mul neg eq ne lt le gt ge".split()
} | {"convert_element_type": lambda value: value}
_ELEMENTWISE = NONLINEAR.union(
    _FOLDED, "abs and ceil floor is_finite max min not or rem round sign stop_gradient xor".split()
)
_ALWAYS_POSITIVE = frozenset({"abs", "logistic", "sqrt", "rsqrt"})


class Unsupported(Exception):
    """The likelihood has to take the general path."""


class Lowering:
    """Applies equations to arrays of nodes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._calls: dict[Hashable, Call] = {}
        self._in_derivative = False

    def lower(self, jaxpr: Any, arguments: Sequence[Nodes]) -> list[Nodes]:
        """The results of a jaxpr."""
        return walk(jaxpr, arguments, self._equation, self._constant)

    def partial(self, item: Node, entry: int) -> Node:
        """The derivative of one result of a call with respect to one entry of its inputs."""
        (call,), (result, position) = item.operands, item.detail
        groups = call.detail.split(call.operands)
        arguments = [nodes_of(g, a.shape) for g, a in zip(groups, call.detail.inputs, strict=True)]
        self._in_derivative = True
        return self.lower(call.detail.partial(entry), arguments)[result].flat[position]

    def _constant(self, value: Any, aval: Any) -> Nodes:
        if isinstance(value, jax.core.Tracer) or not isinstance(aval.dtype, np.dtype):
            raise Unsupported
        if aval.size > LARGEST_ARRAY:
            raise Unsupported
        entries = [self.graph.constant(entry, aval.dtype) for entry in np.asarray(value).flat]
        return nodes_of(entries, aval.shape)

    def _equation(self, equation: JaxprEqn, operands: list[Nodes]) -> Sequence[Nodes]:
        avals = outlines([*equation.invars, *equation.outvars])
        too_large = len(self.graph) > _LARGEST_GRAPH or any(a.size > LARGEST_ARRAY for a in avals)
        if too_large or not all(isinstance(a.dtype, np.dtype) and a.size for a in avals):
            raise Unsupported
        name = equation.primitive.name
        if name in shapes.REARRANGING:
            results = shapes.REARRANGING[name](*operands, **equation.params)
            return results if isinstance(results, list) else [np.asarray(results, object)]
        moves = any(node.moves for operand in operands for node in operand.flat)
        if moves and any(a.dtype != FLOAT and a.dtype.kind not in "biu" for a in avals):
            raise Unsupported
        if replacement := replacement_for(equation):
            return [each(partial(self._replaced, name, replacement), *operands)]
        if (inner := grouped(equation)) is not None and not _is_ours(inner):
            return self.lower(inner, operands)
        if name == "select_n" and avals[0].dtype == bool:
            return [each(self.graph.select, operands[0], operands[2], operands[1])]
        if name in _ELEMENTWISE:
            return [each(partial(self._elementwise, equation), *operands)]
        if moves and (combined := self._combined(equation, operands)):
            return combined
        inputs = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in avals[: len(operands)])
        function = jax.jit(repaired(lambda *arrays: bind(equation, arrays)))
        call = self._calls.setdefault(_identity(equation, inputs), Call(function, inputs))
        entries = [node for operand in operands for node in operand.flat]
        return self._results(call, entries, avals[len(operands) :])

    def _results(
        self, call: Call, entries: Sequence[Node], avals: Sequence[Any], positive: bool = False
    ) -> list[Nodes]:
        if sum(node.moves for node in entries) > _MOST_MOVING_INPUTS:
            raise Unsupported
        node = self.graph.node("call", *entries, detail=call)
        item = partial(self.graph.node, "item", node, positive=positive)
        return [
            nodes_of([item(detail=(i, j), dtype=aval.dtype) for j in range(aval.size)], aval.shape)
            for i, aval in enumerate(avals)
        ]

    def apply(
        self,
        function: Callable[..., Any],
        *nodes: Node,
        key: Hashable = None,
        dtype: Any = FLOAT,
        positive: bool = False,
    ) -> Node:
        """A JAX function that works entry by entry, of scalar nodes."""
        inputs = tuple(jax.ShapeDtypeStruct((), node.dtype) for node in nodes)
        fresh = Call(lambda *values: [function(*values)], inputs, elementwise=True)
        call = self._calls.setdefault((key or function, inputs), fresh)
        return self._results(call, nodes, [jax.ShapeDtypeStruct((), dtype)], positive)[0].item()

    def _equals(self, node: Node, value: int) -> Node:
        if node.kind == "constant":
            return self.graph.constant(node.detail == value, bool)
        other = self.graph.constant(value, node.dtype)
        return self.apply(lax.eq, node, other, dtype=np.dtype(bool))

    def _elementwise(self, equation: JaxprEqn, *nodes: Node) -> Node:
        graph, name, dtype = (
            self.graph,
            equation.primitive.name,
            outlines(equation.outvars)[0].dtype,
        )
        a, b = nodes[0], nodes[-1]
        if name in _FOLDED and all(node.kind == "constant" for node in nodes):
            with np.errstate(all="ignore"):
                return graph.constant(_FOLDED[name](*(node.detail for node in nodes)), dtype)
        if (name == "convert_element_type" and a.dtype == dtype) or (name == "abs" and a.positive):
            return a
        if a.dtype == dtype == FLOAT:
            moves = a.moves or b.moves
            match name:
                case "add":
                    return graph.add(a, b)
                case "sub":
                    return graph.add(a, graph.negative(b))
                case "neg":
                    return graph.negative(a)
                case "mul":
                    return (graph.scale if self._in_derivative else graph.multiply)(a, b)
                case "div" if self._in_derivative and a is graph.zero:
                    return a
                case "div" if moves:
                    return graph.multiply(a, graph.reciprocal(b))
                case "exp":
                    return graph.exp(a)
                case "log":
                    return graph.log(a)
                case "integer_pow" | "square" if moves:
                    return graph.whole_power(a, equation.params.get("y", 2))
        return self.apply(
            lambda *values: bind(equation, values)[0],
            *nodes,
            key=(name, repr(equation.params)),
            dtype=dtype,
            positive=name in _ALWAYS_POSITIVE,
        )

    def _replaced(self, name: str, replacement: Callable[..., Any], *nodes: Node) -> Node:
        graph, a, b = self.graph, nodes[0], nodes[-1]
        if name == "pow" and (a.moves or b.moves):
            return self._power(a, b)
        if isinstance(replacement, Bounded):
            penalty = graph.zero if b.positive else self.apply(replacement.penalty, b)
            return graph.add(self._replaced(name, replacement.function, *nodes), penalty)
        if replacement in (special.xlogy, special.xlog1py) and (a.moves or b.moves):
            plain = replacement is special.xlogy
            product = graph.multiply(a, graph.log(b) if plain else self.apply(jnp.log1p, b))
            if a.moves:
                return product
            # 0 log y is 0 unless y is NaN, which the product with zero passes on.
            return graph.select(self._equals(a, 0), graph.node("nan_or_zero", b), product)
        scalars = [jax.ShapeDtypeStruct((), FLOAT)] * len(nodes)
        return self.apply(replacement, *nodes, dtype=jax.eval_shape(replacement, *scalars).dtype)

    def _power(self, base: Node, exponent: Node) -> Node:
        graph = self.graph
        small = exponent.kind == "constant" and abs(exponent.detail) <= _LARGEST_WHOLE_POWER
        if small and exponent.detail % 1 == 0:
            return graph.whole_power(base, int(exponent.detail))
        power = graph.exp(graph.multiply(exponent, graph.log(base)))
        unknown = graph.by_sign(base)[1]
        if unknown.moves or unknown.kind == "constant":
            return power
        # A zero in the data stays zero whatever the parameters do.
        rising = self.apply(lax.gt, exponent, graph.zero, dtype=np.dtype(bool))
        at_zero = (
            graph.zero
            if exponent.positive
            else graph.select(rising, graph.zero, graph.constant(np.nan))
        )
        return graph.select(self._equals(unknown, 0), at_zero, power)

    def _combined(self, equation: JaxprEqn, operands: list[Nodes]) -> list[Nodes] | None:
        """Sums, products of matrices, look-ups and branches, spelt out."""
        graph, parameters, first = self.graph, equation.params, operands[0]
        result = outlines(equation.outvars)[0]
        if result.dtype != FLOAT:
            return None
        match equation.primitive.name:
            case "add_any":
                return [each(graph.add, *operands)]
            case "reduce_sum":
                return [shapes.reduce(graph.add, first, parameters["axes"])]
            case "reduce_max":
                return [shapes.reduce(partial(self.apply, jnp.maximum), first, parameters["axes"])]
            case "dot_general" if all(a.dtype == FLOAT for a in outlines(equation.invars)):
                return [shapes.dot(graph, first, operands[1], parameters["dimension_numbers"])]
            case "dynamic_slice" if parameters["slice_sizes"] == (1,):
                return [each(partial(self._look_up, first), operands[1]).reshape(1)]
            case "gather" if _is_plain_gather(equation):
                found = each(partial(self._look_up, first), operands[1])
                return [found.reshape(result.shape)]
            case "cond" if len(parameters["branches"]) == 2:
                results = [self.lower(branch, operands[1:]) for branch in parameters["branches"]]
                choose = partial(graph.select, self._equals(first.item(), 0))
                return [each(choose, *pair) for pair in zip(*results, strict=True)]
        return None

    def _look_up(self, table: Nodes, index: Node) -> Node:
        if len(table) > _LARGEST_LOOKUP and index.kind != "constant":
            raise Unsupported
        found = self.graph.constant(np.nan)
        for position, entry in enumerate(table):
            found = self.graph.select(self._equals(index, position), entry, found)
        return found


def _is_plain_gather(equation: JaxprEqn) -> bool:
    """Whether it is `vector[indices]`."""
    batched = equation.params["dimension_numbers"].operand_batching_dims
    indices = outlines(equation.invars)[1]
    return equation.params["slice_sizes"] == (1,) and indices.shape[-1] == 1 and not batched


def _is_ours(jaxpr: Any) -> bool:
    """Whether a jaxpr is one of our special functions, whose arithmetic must stay as it is."""
    file = jaxpr.debug_info.func_filename or ""
    return file.startswith(special.__file__.removesuffix("special.py"))


def _identity(equation: JaxprEqn, inputs: Hashable) -> Hashable:
    """Equal for two equations only if they apply the same function."""
    inner = equation.params.get("call_jaxpr") or equation.params.get("jaxpr")
    if inner is not None and _is_ours(inner) and equation.primitive.name == "custom_jvp_call":
        return inner.debug_info.func_src_info, inputs, len(equation.outvars)
    return equation
