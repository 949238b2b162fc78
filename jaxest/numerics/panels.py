"""One panel of an adaptive rule: a Chebyshev polynomial over reals or over integers."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from jaxest.numerics.axes import Axis

POINTS = 17
# The nodes include the panel's ends, so no jump can hide between an end and the first node.
NODES: Any = -np.cos(np.pi * np.arange(POINTS) / (POINTS - 1))
# Nodes that rounding moves further than this (of a half-width) may have run into one another.
_SMALL_SHIFT = 2e-3
# The error is judged by this many of the last coefficients; fewer can vanish together by chance.
_TAIL = 3

_TO_COEFFICIENTS: Any = np.linalg.inv(chebyshev.chebvander(NODES, POINTS - 1))
# [POINTS + 1, POINTS]: from coefficients to those of the integral from -1.
ANTIDERIVATIVE: Any = chebyshev.chebint(np.eye(POINTS), lbnd=-1)


def _summation_terms() -> np.ndarray:
    """The matrices of (hD/2) / sinh(hD/2) on coefficients, by powers of h².

    It turns a polynomial p into the one whose integral over each cell of width h is h p(middle).
    """
    slope = np.vstack([chebyshev.chebder(np.eye(POINTS)), np.zeros(POINTS)])
    series = [1.0]
    for p in range(1, POINTS // 2 + 1):
        earlier = (series[p - q] / (4**q * math.factorial(2 * q + 1)) for q in range(1, p + 1))
        series.append(-sum(earlier))
    return np.array([b * np.linalg.matrix_power(slope, 2 * p) for p, b in enumerate(series)])


_SUMMATION = _summation_terms()


class Panel(NamedTuple):
    """Nodes [POINTS], and linear maps of a function's values there.

    Attributes:
        weights: [POINTS], to its integral or sum.
        tail: [3, POINTS], to numbers whose sizes add up to an estimate of the error.
        density: [POINTS, POINTS], to the coefficients of a density on [-1, 1] with the same mass.
        listed: Whether the nodes are all of the panel's integers, so that there is no polynomial.
    """

    nodes: Array
    weights: Array
    tail: Array
    density: Array
    listed: Array


def panel(axis: Axis, edges: Array, whole: bool) -> Panel:
    """The panel between two values of z."""
    return _of_integers(axis, edges) if whole else _of_reals(axis, edges)


def integers_in(axis: Axis, edges: Array) -> tuple[Array, Array]:
    """The first integer of a panel, and how many it has."""
    before, last = jnp.floor(axis.point(edges))
    return before + 1, last - before


def _of_reals(axis: Axis, edges: Array) -> Panel:
    middle, half = edges.mean(), (edges[1] - edges[0]) / 2
    nodes = axis.point(middle + half * NODES)
    # Far from zero a narrow density sees the rounding of y, so use the nodes where they fell.
    fallen = (axis.place(nodes) - middle) / half
    fallen = jnp.where(jnp.abs(fallen - NODES).max() < _SMALL_SHIFT, fallen, NODES)
    density = _through(fallen) * (half * axis.slope(middle + half * fallen))
    weights = ANTIDERIVATIVE.sum(axis=0) @ density
    return Panel(nodes, weights, density[-_TAIL:], density, jnp.array(False))


def _of_integers(axis: Axis, edges: Array) -> Panel:
    first, count = integers_in(axis, edges)
    listed, index = count <= POINTS, np.arange(POINTS)
    size = jnp.maximum(count, POINTS)
    offsets = index + jnp.round((size - POINTS) * (NODES + 1) / 2)
    plain = _through(jnp.asarray((2 * offsets + 1) / size - 1)) * size / 2
    powers = jnp.cumprod(jnp.full(len(_SUMMATION), (2 / size) ** 2).at[0].set(1.0))
    density = jnp.tensordot(powers, _SUMMATION, 1) @ plain
    return Panel(
        # Spare nodes repeat the last integer, to stay in the support.
        first + jnp.minimum(offsets, count - 1),
        jnp.where(listed, index < count, ANTIDERIVATIVE.sum(axis=0) @ density),
        jnp.where(listed, 0.0, plain[-_TAIL:]),
        density,
        listed,
    )


def _through(places: Array) -> Array:
    """From values at `places` in [-1, 1] to Chebyshev coefficients, by the barycentric formula."""
    weights = 1 / (places[:, None] - places + np.eye(POINTS)).prod(axis=1)
    gaps = NODES[:, None] - places
    shares = weights / jnp.where(gaps == 0, 1e-200, gaps)
    return _TO_COEFFICIENTS @ (shares / shares.sum(axis=1, keepdims=True))
