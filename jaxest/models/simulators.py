"""Calling a user's simulator, and checking what it draws."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from jaxest.errors import ModelError
from jaxest.models.arrays import Array, Data, Params
from jaxest.models.design import Design
from jaxest.models.mistakes import explained
from jaxest.models.model import Model


def simulate_dataset(
    source: Model | Callable[..., Any], key: Array, params: Params, design: Design
) -> Data:
    """The random part of one dataset, from a model or a simulator, checked to have n rows."""
    simulator = source.simulate if isinstance(source, Model) else source
    if simulator is None:
        raise ModelError(
            "the model cannot draw data. Give je.Model a simulate=simulate(key, p, design)."
        )
    params, design = jax.tree.map(jnp.asarray, (params, design))

    def draw(key: Array, params: Params, design: Design) -> Data:
        with explained("the simulator", "simulate(key, p, design)", params):
            drawn = simulator(key, params, design)
        if isinstance(drawn, Mapping) and drawn:
            return {name: _checked(column, design.n, name) for name, column in drawn.items()}
        return _checked(drawn, design.n, None)

    jaxpr, shapes = jax.make_jaxpr(draw, return_shape=True)(key, params, design)
    if _has_frozen_noise(jaxpr, design.n):
        raise ModelError(
            "the simulator does not use its key, so every replicate would get the same noise. Draw "
            "from the key that it is given, with je.random or jax.random. NumPy's generators run "
            "only once, when the function is compiled."
        )
    drawn = jaxpr_as_fun(jaxpr)(*jax.tree.leaves((key, params, design)))
    return jax.tree.unflatten(jax.tree.structure(shapes), drawn)


def _has_frozen_noise(jaxpr: Any, n: int) -> bool:
    """Whether a simulator ignores its key, but has a key of its own or a constant for each row."""
    key = jaxpr.invars[0]
    operands = [atom for equation in jaxpr.eqns for atom in equation.invars]
    if any(atom is key for atom in operands):
        return False
    own_key = any(jnp.issubdtype(atom.aval.dtype, jax.dtypes.prng_key) for atom in operands)
    return own_key or any(np.shape(constant)[:1] == (n,) for constant in jaxpr.consts)


def _checked(column: Any, n: int, name: str | None) -> Array:
    what = "the simulator returned" + ("" if name is None else f", as {name!r},")
    if not isinstance(column, np.ndarray | jax.Array | numbers.Number):
        raise ModelError(
            f"{what} a {type(column).__name__}. Return an array, or a dict of arrays such as "
            '{"time": time, "event": event}.'
        )
    array = jnp.asarray(column)
    if array.shape[:1] != (n,):
        raise ModelError(
            f"{what} an array of shape {array.shape}, but the dataset has n = {n} rows. "
            "Draw one value a row, with rows on the first axis: shape=(design.n,)."
        )
    return array
