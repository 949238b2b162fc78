"""A model's log-likelihood on one dataset, and its derivatives by JAX: the general path."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxprs_in_params

from jaxest.engine.guards import guarded
from jaxest.engine.rewrite import repaired
from jaxest.engine.stretches import Stretches
from jaxest.models.arrays import Data, Params
from jaxest.models.model import Model
from jaxest.models.sample import Sample

# Forward mode twice costs k^2 and stores nothing. Up to these k it beats a reverse pass, which in a
# loop must store every step.
_FORWARD_LIMIT = 3
_FORWARD_LIMIT_IN_LOOPS = 8


def terms(model: Model, params: Params, columns: Data, *, guard: bool = False) -> Array:
    """The log-likelihood of each row [rows], or [1] if the model returns only their sum.

    With `guard`, derivatives survive infinities and unused branches; see `guards.guarded`.
    """
    function = repaired(lambda p, data: jnp.asarray(model.loglik(p, data), float))
    if guard:
        function = guarded(function)
    if model.per == "dataset":
        return function(params, columns).reshape(-1)
    return jax.vmap(function, (None, 0))(params, columns).reshape(-1)


def weighted(values: Array, sample: Sample) -> Array:
    """Values [rows, ...] times the rows' weights; zero where a row does not count, even for NaN."""
    if sample.weights is None:
        return values
    weights = sample.weights.reshape(-1, *(1,) * (values.ndim - 1))
    return jnp.where(weights > 0, weights * values, 0.0)


def total(model: Model, params: Params, sample: Sample, *, guard: bool = False) -> Array:
    """The log-likelihood of the whole sample."""
    return weighted(terms(model, params, sample.columns, guard=guard), sample).sum()


def row_scores(model: Model, parameters: Callable[[Array], Params], x: Array, data: Data) -> Array:
    """Each row's derivative [rows, k] with respect to x [k], from which `parameters(x)` follow."""
    return jax.jacfwd(lambda x: terms(model, parameters(x), data, guard=True))(x)


def score_products(
    model: Model, parameters: Callable[[Array], Params], x: Array, sample: Sample
) -> Array:
    """The weighted sum of the outer products of the `row_scores`, [k, k]."""

    def of_part(part: Sample) -> Array:
        scores = row_scores(model, parameters, x, part.columns)
        if part.weights is None:
            return scores.T @ scores
        scores = jnp.where(part.weights[:, None] > 0, scores, 0.0)
        return scores.T * part.weights @ scores

    return Stretches.of(model, sample).sum(of_part)


def derivatives(function: Callable[[Array], Array], x: Array) -> tuple[Array, Array, Array]:
    """The value, gradient [k] and Hessian [k, k] of a scalar function, in the mode that suits."""
    function = jax.jit(function)
    loops = _loops(function.trace(x).jaxpr)
    basis = jnp.eye(len(x))

    def along(direction: Array, x: Array) -> tuple[Array, Array]:
        return jax.jvp(function, (x,), (direction,))[::-1]

    def forward(x: Array) -> tuple[Array, Array]:
        gradient, value = jax.vmap(along, (0, None), (0, None))(basis, x)
        return value, gradient

    limit = _FORWARD_LIMIT_IN_LOOPS if loops else _FORWARD_LIMIT
    first = forward if "while" in loops or len(x) <= limit else jax.value_and_grad(function)
    second = jax.vmap(lambda direction: jax.jvp(first, (x,), (direction,)), out_axes=(None, 0))
    (value, gradient), (_, hessian) = second(basis)
    return value, gradient, (hessian + hessian.T) / 2


def _loops(jaxpr: Any) -> set[str]:
    """The kinds of loop that a derivative has to pass through."""
    found = set()
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        found |= {name} & {"scan", "while"}
        if name != "custom_jvp_call":
            found = found.union(*map(_loops, jaxprs_in_params(equation.params)))
    return found
