"""Integrals and sums against a density of one variable, by adaptive rules of a fixed size.

Nothing here can be differentiated. Build a rule on stopped values, then use its nodes and weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.numerics.axes import Axis, axis_for
from jaxest.numerics.panels import POINTS, panel

# A range of up to this many integers is simply listed.
_MOST_LISTED = 256
# The first panels on each side of the centre, in z. A normal density ends at about 3.
_FIRST_EDGES = np.array([0.0, 0.6, 1.2, 2.0, 3.0, 4.5, 8.0, 16.0, 50.0, np.inf])
# Refinement stops at this estimated relative error, well below what is promised from a rule.
_TARGET = 2e-10
# What lies beyond the last float is taken to be this many times its share of the last e-fold.
_BEYOND = 10.0
# A node counts for nothing below this share of every integral.
_INSIGNIFICANT = 1e-19
# Where a node holds less mass than this, an integrand that is not finite has only overflowed.
_EMPTY = 1e-30
# A local maximum this far above a neighbour may be the foot of a peak that no node has reached.
_PEAK = 4.0

type Function = Callable[[Array], Array]


class Rule(NamedTuple):
    """`(weights * density(nodes) * g(nodes)).sum()` is the integral or sum of density times g.

    Nodes that count for nothing have weight 0, and sit where the density is well behaved.

    Attributes:
        sizes: [1 + d], the integrals of the density and of its products with |integrands|.
        errors: [1 + d], estimates of the absolute errors of the integrals.
    """

    nodes: Array
    weights: Array
    sizes: Array
    errors: Array


class Partition(NamedTuple):
    """Panels [capacity, ...], of which the first `used` are filled and the rest are empty."""

    used: Array
    edges: Array
    sizes: Array
    errors: Array
    shares: Array
    peaked: Array


def listed_integers(low: Any, high: Any, whole: bool) -> np.ndarray | None:
    """Every value of a short range of integers whose ends are constants, or else None."""
    if not whole or isinstance(low, jax.core.Tracer) or isinstance(high, jax.core.Tracer):
        return None
    low, high = float(low), float(high)
    return np.arange(low, high + 1) if high - low < _MOST_LISTED else None


def finite(log_density: Function) -> Function:
    """The log-density, with no mass wherever it overflows or is undefined."""
    return lambda y: jnp.nan_to_num(log_density(y), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def rule_for(
    log_density: Function, integrands: Function, low: Any, high: Any, whole: bool, capacity: int
) -> Rule:
    """A rule of `capacity` panels at most, on the reals or, if `whole`, the integers of a range.

    `log_density` takes nodes [p] to [p], and `integrands` to [p, d]. The ends may be infinite.
    """
    log_density = jax.jit(finite(log_density))
    if (listed := listed_integers(low, high, whole)) is not None:
        y = jnp.asarray(listed)
        mass = jnp.exp(log_density(y))
        sizes = jnp.abs(_products(mass, mass, integrands(y))).sum(axis=0)
        nodes = jnp.where(mass > 0, y, y[jnp.argmax(mass)])
        return Rule(nodes, (mass > 0).astype(float), sizes, jnp.zeros_like(sizes))

    axis, parts = partition(log_density, integrands, low, high, whole, capacity)
    panels = jax.vmap(lambda edges: panel(axis, edges, whole))(parts.edges)
    nodes, weights, shares = panels.nodes.ravel(), panels.weights.ravel(), parts.shares.ravel()
    counts = shares > _INSIGNIFICANT
    nodes = jnp.where(counts, nodes, nodes[jnp.argmax(shares)])
    return Rule(nodes, jnp.where(counts, weights, 0.0), parts.sizes.sum(0), parts.errors.sum(0))


def partition(
    log_density: Function, integrands: Function, low: Any, high: Any, whole: bool, capacity: int
) -> tuple[Axis, Partition]:
    """Halve the worst panel until all integrals are accurate and the whole mass has been found."""
    axis = axis_for(log_density, jnp.asarray(low, float), jnp.asarray(high, float), whole)
    limits = axis.place(axis.extremes(whole))
    outward = np.column_stack([_FIRST_EDGES[:-1], _FIRST_EDGES[1:]])
    first_pairs = jnp.clip(np.stack([-outward[:, ::-1], outward], axis=1), *limits)

    def measure(edges: Array, known: Array) -> tuple[Array, ...]:
        one = panel(axis, edges, whole)
        heights = jnp.where(one.weights != 0, log_density(one.nodes), -np.inf)
        density = jnp.exp(heights)
        values = _products(density, density * jnp.abs(one.weights), integrands(one.nodes))
        parts = jnp.abs(one.weights[:, None] * values)
        sizes = jnp.abs(one.weights @ jnp.abs(values))
        shares = jnp.where(parts > 0, parts / (known + sizes), 0.0).max(axis=1)
        drops = jnp.stack([heights[1:-1] - heights[:-2], heights[1:-1] - heights[2:]])
        peaked = ((drops.min(axis=0) > 0) & (drops.max(axis=0) > _PEAK)).any() & ~one.listed
        errors = jnp.abs(one.tail @ values).sum(axis=0) + _left_out(axis, edges, values, whole)
        return edges, sizes, errors, shares, peaked

    def relative(parts: Partition) -> Array:
        return jnp.where(parts.errors != 0, parts.errors / parts.sizes.sum(axis=0), 0.0)

    def inaccurate(parts: Partition) -> Array:
        return relative(parts).sum(axis=0).max() > _TARGET

    def refine(parts: Partition) -> Partition:
        search = parts.peaked + parts.sizes[:, 0]
        worst = jnp.argmax(jnp.where(inaccurate(parts), relative(parts).max(axis=1), search))
        start, stop = parts.edges[worst]
        halves = jnp.array([[start, (start + stop) / 2], [(start + stop) / 2, stop]])
        opening = parts.used < 2 * len(first_pairs)
        pair = jnp.where(opening, jnp.take(first_pairs, parts.used // 2, 0, mode="clip"), halves)
        slots = jnp.stack([jnp.where(opening, parts.used + 1, worst), parts.used])
        found = jax.vmap(measure, (0, None))(pair, parts.sizes.sum(axis=0))
        filled = (old.at[slots].set(new) for old, new in zip(parts[1:], found, strict=True))
        return Partition(parts.used + 1 + opening, *filled)

    def unfinished(parts: Partition) -> Array:
        missing = parts.sizes[:, 0].sum() < 1 - 10 * _TARGET
        wanted = (parts.used < 2 * len(first_pairs)) | inaccurate(parts) | missing
        return wanted & (parts.used < capacity)

    width = 1 + jax.eval_shape(integrands, jnp.zeros(POINTS)).shape[1]
    edges, sums, shares = (jnp.zeros((capacity, size)) for size in (2, width, POINTS))
    empty = Partition(jnp.array(0), edges, sums, sums, shares, jnp.zeros(capacity, bool))
    return axis, lax.while_loop(unfinished, refine, empty)


def _products(density: Array, mass: Array, integrands: Array) -> Array:
    """[p, 1 + d]: the density, and its products with the integrands."""
    values = density[:, None] * jnp.column_stack([jnp.ones_like(density), integrands])
    return jnp.where(~jnp.isfinite(values) & (mass[:, None] < _EMPTY), 0.0, values)


def _left_out(axis: Axis, edges: Array, values: Array, whole: bool) -> Array:
    """For a panel that ends at the last float, the size of what lies beyond it."""
    outermost = np.array([0, POINTS - 1])
    ends, extremes = jnp.stack([axis.low, axis.high]), axis.extremes(whole)
    last = jnp.abs(edges) >= jnp.abs(axis.place(extremes)) * (1 - 1e-12)
    last &= (edges * np.array([-1, 1]) > 0) & (edges[1] > edges[0])
    distance = jnp.where(jnp.isinf(ends), jnp.abs(extremes), (not whole) * jnp.abs(ends - extremes))
    return _BEYOND * jnp.where(last, distance, 0.0) @ jnp.abs(values[outermost])
