"""Exact stand-ins for the `jax.random` calls that a simulator's jaxpr cannot be trusted with.

`jax.random.poisson` computes in float32, so its law is wrong from rates of about 1e5. It leaves
one `jit` equation, whose body ends in the sampler's primitive.
"""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxest.random.discrete import poisson_counts

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_MOVES = {"broadcast_in_dim", "transpose"}
_KEEPS_LAYOUT = {"convert_element_type"}


def replacement(equation: JaxprEqn) -> Callable[..., Array] | None:
    """A function of the equation's operands that gives exact draws in its place, if it has one."""
    if equation.primitive.name != "jit" or (len(equation.invars), len(equation.outvars)) != (2, 1):
        return None
    name, body = equation.params["name"], equation.params["jaxpr"]
    source = body.debug_info.func_src_info or ""
    if name != "_poisson" or not source.startswith(f"{name} at {_JAX_FOLDER}"):
        return None
    return _poisson(body)


def _poisson(body: Jaxpr) -> Callable[..., Array] | None:
    """Lay keys and rates out as the body does: the user's `vmap` may have put axes anywhere."""
    key, rate = body.invars
    last = body.eqns[-1]
    result: Any = body.outvars[0].aval
    if last.primitive.name != "random_poisson":
        return None
    lay_keys, lay_rates = _layout(body, key, last.invars[0]), _layout(body, rate, last.invars[1])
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
