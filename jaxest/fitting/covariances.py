"""The covariance of the estimates, in its four forms."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxest.engine.likelihood import row_scores, score_products, weighted
from jaxest.fitting.problem import Problem, Setup
from jaxest.information.expected import information_at
from jaxest.numerics.linalg import conjugate

# An information matrix with a relative pivot below this is singular.
_SINGULAR = 1e-12


def entries(setup: Setup, problem: Problem, u: Array) -> Array:
    """The entries [m] at coordinates u."""
    return setup.layout.flatten(setup.layout.constrain(u, problem.values))


def along(setup: Setup, problem: Problem, u: Array, directions: Array) -> Array:
    """How the entries move along each column of `directions` [k, j], as [m, j]."""

    def change(direction: Array) -> Array:
        return jax.jvp(lambda u: entries(setup, problem, u), (u,), (direction,))[1]

    return jax.vmap(change, 1, 1)(directions)


def covariance(setup: Setup, problem: Problem, u: Array, root: Array) -> Array:
    """The covariance [m, m] of the entries, conditional on the coordinates that `root` leaves out.

    `root` [k, k] is a square root of the inverse observed information at u. In its columns that
    information is the identity, so the other forms need only their own matrix in those columns.
    """
    model, layout, sample, kind = setup.model, setup.layout, problem.sample, setup.method.cov
    moves = along(setup, problem, u, root)
    if kind == "observed":
        return moves @ moves.T

    def parameters(step: Array) -> dict[str, Array]:
        return layout.constrain(u + root @ step, problem.values)

    origin = jnp.zeros(len(u))
    if kind == "expected":
        free = moves[layout.free_index]
        inner = free.T @ information_at(model, layout, entries(setup, problem, u), sample) @ free
    elif sample.clusters is None:
        inner = score_products(model, parameters, origin, sample)
    else:
        scores = weighted(row_scores(model, parameters, origin, sample.columns), sample)
        sums = jax.ops.segment_sum(scores, sample.clusters, sample.rows)
        # The scores of a lone cluster sum to zero, which says nothing of their variance.
        counted = weighted(jnp.ones(sample.rows), sample) > 0
        several = jnp.any(counted & (sample.clusters != sample.clusters[jnp.argmax(counted)]))
        inner = jnp.where(several, sums.T @ sums, jnp.nan)
    used = jnp.any(root != 0, axis=0)
    if kind == "sandwich":
        result = moves @ jnp.where(used & used[:, None], inner, 0.0) @ moves.T
    else:
        inverse = conjugate(inner, _SINGULAR, ~used)
        moves = lax.select(jnp.all(inverse.kept == used), moves @ inverse.root, moves * jnp.nan)
        result = moves @ moves.T
    return jnp.where(layout.held | layout.held[:, None], 0.0, result)
