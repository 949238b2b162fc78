"""Quantiles of a density of one variable, by inverting the polynomials of an adaptive rule."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.numerics.panels import ANTIDERIVATIVE, NODES, POINTS, integers_in, panel
from jaxest.numerics.quadrature import Function, finite, listed_integers, partition

# A jump in the density takes about 30 panels, and a smooth density 30 in all.
_CAPACITY = 128
# From between two nodes, Newton's method reaches rounding in about four steps.
_STEPS = 6
_AT_NODES = np.polynomial.chebyshev.chebvander(NODES, POINTS) @ ANTIDERIVATIVE


def quantiles(
    log_density: Function, low: Any, high: Any, whole: bool, levels: Array
) -> tuple[Array, Array, Array]:
    """The quantiles at `levels` [p] in [0, 1), the density's total mass, and the error of that."""
    log_density = jax.jit(finite(log_density))
    if (listed := listed_integers(low, high, whole)) is not None:
        below = jnp.cumsum(jnp.exp(log_density(jnp.asarray(listed))))
        return listed[0] + _count_reached(below, levels * below[-1]), below[-1], jnp.zeros(())

    axis, parts = partition(log_density, lambda y: y[:, None][:, :0], low, high, whole, _CAPACITY)
    masses = parts.sizes[:, 0]
    # Panels lie in the order in which they were made. Ranking them needs no sort.
    before = (parts.edges[:, 0] < parts.edges[:, 0, None]) @ masses
    wanted = levels * masses.sum()
    chosen = jnp.argmax(jnp.where((masses > 0) & (before <= wanted[:, None]), before, -1.0), axis=1)

    def tabulate(edges: Array) -> tuple[Array, Array]:
        one = panel(axis, edges, whole)
        values = jnp.where(one.weights != 0, jnp.exp(log_density(one.nodes)), 0.0)
        coefficients = one.density @ values
        return coefficients, jnp.where(one.listed, jnp.cumsum(values), _AT_NODES @ coefficients)

    edges = parts.edges[chosen]
    if len(levels) < _CAPACITY:
        coefficients, below = jax.vmap(tabulate)(edges)
    else:
        coefficients, below = (table[chosen] for table in jax.vmap(tabulate)(parts.edges))
    wanted -= before[chosen]
    reached = _count_reached(below, wanted)
    x = _solve(coefficients, wanted, reached)
    if whole:
        first, count = jax.vmap(lambda edges: integers_in(axis, edges))(edges)
        offset = jnp.where(count <= POINTS, reached, jnp.floor((x + 1) / 2 * count))
        found = first + jnp.minimum(offset, count - 1)
    else:
        found = axis.point(edges.mean(axis=1) + x * (edges[:, 1] - edges[:, 0]) / 2)
    return found, masses.sum(), parts.errors.sum()


def _count_reached(below: Array, wanted: Array) -> Array:
    """How many running totals [..., q] each of `wanted` [p] has reached, the last one apart."""
    return (below[..., :-1] <= wanted[:, None]).sum(axis=-1)


def _solve(coefficients: Array, wanted: Array, reached: Array) -> Array:
    """Where the integral from -1 of each polynomial [p, POINTS] is `wanted`, just before a node."""
    densities, integrals = coefficients.T, ANTIDERIVATIVE @ coefficients.T

    def step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        left, x, right = state
        excess = _clenshaw(integrals, x) - wanted
        left, right = jnp.where(excess < 0, x, left), jnp.where(excess < 0, right, x)
        newton = x - excess / _clenshaw(densities, x)
        inside = (newton >= left) & (newton <= right)
        return left, jnp.where(inside, newton, (left + right) / 2), right

    left, right = (jnp.asarray(NODES)[jnp.maximum(reached, 1) - back] for back in (1, 0))
    return lax.fori_loop(0, _STEPS, step, (left, (left + right) / 2, right))[1]


def _clenshaw(coefficients: Array, x: Array) -> Array:
    later = latest = jnp.zeros_like(x)
    for coefficient in coefficients[:0:-1]:
        later, latest = coefficient + 2 * x * later - latest, later
    return coefficients[0] + x * later - latest
