"""A user's function, with JAX's slow, missing or wrong operations swapped for ours."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jaxest.engine import repairs
from jaxest.engine.jaxprs import bind, equations, grouped, interpreted, is_inexact, outlines, walk
from jaxest.random import replacements

# The parameters that hold each control-flow primitive's bodies.
_BODIES = {"scan": ("jaxpr",), "while": ("cond_jaxpr", "body_jaxpr"), "cond": ("branches",)}


def repaired(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of pytrees of arrays, with the same values and right derivatives in both modes.

    Besides the swaps in `repairs`, an index outside an array of floats gives NaN, where JAX would
    silently take the nearest entry.
    """
    return interpreted(function, _Repair)


def replacement_for(equation: JaxprEqn) -> Callable[..., Array] | None:
    """Our function for an equation that works in float64, if we have one."""
    if not equation.invars or any(a.dtype != jnp.float64 for a in outlines(equation.invars)):
        return None
    return repairs.recognise(equation)


class _Repair:
    """Applies one equation, and remembers the results whose logarithm need not underflow."""

    def __init__(self) -> None:
        # By identity; the result is kept so that its identity is not reused.
        self._logs: dict[int, tuple[Any, Callable[[], Array]]] = {}

    def __call__(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name == "log" and id(operands[0]) in self._logs:
            return [self._log(operands[0])]
        if draw := replacements.replacement(equation):
            return [draw(*operands)]
        results = self._apply(equation, operands)
        if name in repairs.LOG_OF and replacement_for(equation):
            self._logs[id(results[0])] = results[0], partial(repairs.LOG_OF[name], *operands)
        elif name == "select_n" and any(id(case) in self._logs for case in operands[1:]):
            which, *cases = operands
            self._logs[id(results[0])] = (
                results[0],
                lambda: lax.select_n(which, *map(self._log, cases)),
            )
        return results

    def _log(self, value: Any) -> Array:
        known = self._logs.get(id(value))
        return known[1]() if known else jnp.log(value)

    def _apply(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if replacement := replacement_for(equation):
            return [replacement(*operands)]
        if (inner := grouped(equation)) is not None:
            return walk(inner, operands, self)
        if _is_indexing(equation):
            return _checked_index(equation, operands)
        if name == "custom_vjp_call" or (name == "custom_jvp_call" and _needs_repair(equation)):
            return _with_own_rule(equation, operands)
        if name in _BODIES and _needs_repair(equation):
            bodies = {key: _retraced(equation.params[key]) for key in _BODIES[name]}
            return bind(equation, operands, **bodies)
        return bind(equation, operands)


def _needs_repair(equation: JaxprEqn) -> bool:
    bodies = jaxprs_in_params(equation.params)
    return any(
        replacement_for(inner)
        or replacements.replacement(inner)
        or _is_indexing(inner)
        or inner.primitive.name == "custom_vjp_call"
        for body in bodies
        for inner in equations(body)
    )


def _retraced(body: Any) -> Any:
    if isinstance(body, tuple):
        return tuple(map(_retraced, body))
    # Under `jit`, because a loop's body may hold no constants of its own.
    run = jax.jit(lambda *arguments: walk(body, arguments, _Repair()))
    shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype, weak_type=a.weak_type) for a in body.in_avals]
    return jax.make_jaxpr(run)(*shapes)


def _with_own_rule(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """Repair a function and its custom derivative. A reverse rule gains a forward form."""
    moving = [i for i, operand in enumerate(operands) if is_inexact(operand)]
    moving = moving[sum(i < equation.params["num_consts"] for i in moving) :]

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        def original(*values: Any) -> list[Any]:
            given = dict(zip(moving, values, strict=True))
            return bind(equation, [given.get(i, primal) for i, primal in enumerate(primals)])

        values = [jnp.asarray(primals[i]) for i in moving]
        if equation.primitive.name == "custom_jvp_call":
            return jax.jvp(original, values, list(tangents))
        results, pull_back = jax.vjp(original, *values)
        # The pull-back is linear, and its transpose is the forward derivative.
        return results, jax.vjp(pull_back, results)[1](tuple(tangents))[0]

    @jax.custom_jvp
    def call(*arguments: Any) -> list[Any]:
        return walk(equation.params["call_jaxpr"], arguments, _Repair())

    call.defjvp(lambda primals, tangents: repaired(rule)(primals, [tangents[i] for i in moving]))
    return call(*operands)


def _is_indexing(equation: JaxprEqn) -> bool:
    """Whether the equation is `floats[index]`, rather than a slice that is meant to be clipped."""
    name, parameters = equation.primitive.name, equation.params
    if name not in ("gather", "dynamic_slice"):
        return False
    table = outlines(equation.invars)[0]
    if not jnp.issubdtype(table.dtype, jnp.floating):
        return False
    if name == "gather":
        return bool(parameters["mode"] == lax.GatherScatterMode.PROMISE_IN_BOUNDS)
    starts = equation.invars[1:]
    return all(
        size == 1 or (size == extent and isinstance(start, Literal))
        for size, extent, start in zip(parameters["slice_sizes"], table.shape, starts, strict=True)
    )


def _checked_index(equation: JaxprEqn, operands: list[Any]) -> list[Any]:
    if equation.primitive.name == "gather":
        return bind(equation, operands, mode=lax.GatherScatterMode.FILL_OR_DROP, fill_value=jnp.nan)
    table, *starts = operands
    inside = jnp.asarray(True)
    for start, extent in zip(starts, table.shape, strict=True):
        inside &= (start >= 0) & (start < extent)
    return [jnp.where(inside, bind(equation, operands)[0], jnp.nan)]
