"""Exact stand-ins for the `jax.random` calls that a simulator's jaxpr cannot be trusted with.

`jax.random.poisson` computes in float32, so its law is wrong from rates of about 1e5. It leaves
one `jit` equation, whose body is a single primitive in newer JAX and two loops in older JAX.
"""

import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxest.random.discrete import poisson_counts

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_MOVES = {"broadcast_in_dim", "transpose"}
_KEEPS_LAYOUT = {"convert_element_type", "eq"}


def replacement(equation: JaxprEqn) -> Callable[..., Array] | None:
    """A function of the equation's operands that gives exact draws in its place, if it has one.

    The result has the shape and type of the equation's one output. Older JAX rounds the rate to
    float32 just before the equation, so give it the operands as they were before any such rounding.
    """
    if equation.primitive.name != "jit" or (len(equation.invars), len(equation.outvars)) != (2, 1):
        return None
    name, body = equation.params["name"], equation.params["jaxpr"].jaxpr
    source = body.debug_info.func_src_info or ""
    if name not in _BUILDERS or not source.startswith(f"{name} at {_JAX_FOLDER}"):
        return None
    return _BUILDERS[name](body)


def _poisson(body: Jaxpr) -> Callable[..., Array] | None:
    """Lay keys and rates out as the body does: the user's `vmap` may have put axes anywhere."""
    key, rate = body.invars
    last = body.eqns[-1]
    result: Any = body.outvars[0].aval
    if last.primitive.name == "random_poisson":
        lay_keys, lay_rates = (
            _layout(body, key, last.invars[0]),
            _layout(body, rate, last.invars[1]),
        )
    elif last.primitive.name == "select_n":
        # The body ends by testing the rate for zero, in the layout of the result.
        lay_keys, lay_rates = _key_layout(body, result.shape), _layout(body, rate, last.invars[0])
    else:
        return None
    if lay_keys is None or lay_rates is None:
        return None

    def draw_one(key: Array, rates: Array) -> Array:
        return poisson_counts(key, rates, rates.shape, result.dtype)

    def draw(key: Array, rate: Array) -> Array:
        keys = lay_keys(key)
        mapped: Callable[..., Array] = draw_one
        for _ in keys.shape:
            mapped = jax.vmap(mapped)
        return mapped(keys, lay_rates(jnp.asarray(rate, jnp.float64)))

    return draw


def _layout(body: Jaxpr, source: Any, target: Any) -> Callable[[Array], Array] | None:
    """The broadcasts and transposes between two variables, or None if more lies between."""
    makers = {id(equation.outvars[0]): equation for equation in body.eqns if equation.outvars}
    moves = []
    while target is not source:
        maker = makers.get(id(target))
        if maker is None or maker.primitive.name not in _MOVES | _KEEPS_LAYOUT:
            return None
        if maker.primitive.name in _MOVES:
            moves.append(maker)
        target = maker.invars[0]

    def lay_out(value: Array) -> Array:
        for move in reversed(moves):
            value = move.primitive.bind(value, **move.params)
        return value

    return lay_out


def _key_layout(body: Jaxpr, shape: tuple[int, ...]) -> Callable[[Array], Array] | None:
    """Keys for the mapped axes, which are those before the axes that one key draws bits for."""
    bits = next((e for e in _all_equations(body) if e.primitive.name == "random_bits"), None)
    if bits is None:
        return None
    mapped = shape[: len(shape) - len(bits.params["shape"])]
    keys: Any = body.invars[0].aval
    return (lambda key: jnp.broadcast_to(key, mapped)) if keys.shape in ((), mapped) else None


def _all_equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for name in ("jaxpr", "body_jaxpr"):
            if name in equation.params:
                yield from _all_equations(equation.params[name].jaxpr)


_BUILDERS = {"_poisson": _poisson}
