"""The continued fraction behind the beta, gamma and Student t tails, with all its derivatives.

I_x(a, b) = x^a (1 - x)^b / (B(a, b) F), and F converges quickly for x < (a + 1) / (a + b + 2). This
is the even part of the classical fraction, written in gap = a - (a + b) x so that nothing cancels
when the shapes are large. The gamma tails are its limits as one shape grows.

A first loop finds how many terms each point needs. A second sums them from the last to the first on
Taylor polynomials, so one pass gives every derivative up to the order asked for, and its own
derivative is the same pass one order higher. Reverse mode never meets a loop.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxest.numerics.taylor import Powers, Taylor, monomials, raised

# The last term's size beside the first's. Derivatives converge later than the value, hence < eps.
_TOLERANCE = 1e-17
# At the mode the count grows as the cube root of the shapes; this reaches shapes of about 1e10.
_MOST_TERMS = 20_000


def fraction(gap: Array, first: Array, second: Array | float, swap: Array) -> Array:
    """F for (a, b) = (first, second), or (second, first) where `swap`; NaN if it is out of reach.

    The arrays have one shape. A Python float for `second` saves the derivatives in it.
    """
    if isinstance(second, float):
        return _expansion(0, second)(swap, gap, first)[0, 0]
    return _expansion(0, None)(swap, gap, first, second)[0, 0, 0]


def _term(n: Array, gap: Any, a: Any, b: Any, x: Any) -> tuple[Any, Any]:
    """Partial numerator n >= 1, less its factor b - n, and partial denominator n."""
    share = x / (a + (2 * n - 1))
    numerator = ((a + (n - 1)) * share) * ((a + b + (n - 1)) * share) * n
    slope = (a + n) / (a + (2 * n + 1))
    return numerator, (b - n) * share * n + slope * (gap - x * n + (2 * n + 1)) + n


def _depth(gap: Array, a: Array, b: Array) -> Array:
    """How many terms each point needs; zero where that is too many."""
    x = (a - gap) / (a + b)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        n, ratio, size, depth = state
        numerator, denominator = _term(n, gap, a, b, x)
        following = 1.0 / (denominator + numerator * (b - n) * ratio)
        # A whole b ends the fraction but not its derivatives, so b - n never counts as small.
        shrink = numerator * jnp.maximum(jnp.abs(b - n), 1.0) * jnp.abs(following * ratio)
        running = size > _TOLERANCE
        return n + 1, following, jnp.where(running, size * shrink, 0.0), depth + running

    def unfinished(state: tuple[Array, ...]) -> Array:
        return (state[0] <= _MOST_TERMS) & jnp.any(state[2] > _TOLERANCE)

    ones = jnp.ones_like(gap)
    ratio = 1.0 / _term(jnp.float64(1), gap, a, b, x)[1]
    start: tuple[Array, ...] = (jnp.float64(2), ratio, ones, ones)
    _, _, size, depth = lax.while_loop(unfinished, step, start)
    return jnp.where(size <= _TOLERANCE, depth, 0.0)


@partial(jax.jit, static_argnums=(0, 1))
def _expand(order: int, fixed: float | None, swap: Array, *values: Array) -> dict[Powers, Array]:
    """The Taylor coefficients of F in `values`: gap, first and, unless it is fixed, second."""
    gap, first, *rest = Taylor.variables(values, order)
    second = rest[0] if rest else gap.constant(fixed)
    swapped = swap.astype(jnp.float64)
    a = first * (1 - swapped) + second * swapped
    b = first * swapped + second * (1 - swapped)
    x = (a - gap) / (first + second)
    kept = gap.kept
    depth = _depth(*(part.terms[kept[0]] for part in (gap, a, b)))

    def step(state: tuple[Array, dict[Powers, Array]]) -> tuple[Array, dict[Powers, Array]]:
        n, tail = state
        numerator, denominator = _term(n, gap, a, b, x)
        # Each point starts at its own depth, so its neighbours cannot change even its last bit.
        numerator = numerator * ((b - n) * (n <= depth))
        return n - 1, (numerator / (denominator + Taylor(tail, kept))).terms

    start = (jnp.max(depth, initial=0.0), dict.fromkeys(kept, jnp.zeros_like(depth)))
    _, tail = lax.while_loop(lambda state: state[0] > 0, step, start)
    whole = a / (a + 1.0) * (gap + 1.0) + Taylor(tail, kept)
    return (whole * jnp.where(depth > 0, 1.0, jnp.nan)).terms


@cache
def _expansion(order: int, fixed: float | None) -> Callable[..., dict[Powers, Array]]:
    """`_expand` as a differentiable function whose loops keep one counter under `vmap`."""

    @custom_vmap
    def expand(*arrays: Array) -> dict[Powers, Array]:
        return _expand(order, fixed, *arrays)

    @expand.def_vmap
    def batch(size: int, batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        whole = [
            array if has_axis else lax.broadcast(array, (size,))
            for array, has_axis in zip(arrays, batched, strict=True)
        ]
        terms = expand(*whole)
        return terms, dict.fromkeys(terms, True)

    @jax.custom_jvp
    def expansion(*arrays: Array) -> dict[Powers, Array]:
        return expand(*arrays)

    @expansion.defjvp
    def differentiate(arrays: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Any, Any]:
        higher = _expansion(order + 1, fixed)(*arrays)
        kept = monomials(len(arrays) - 1, order)
        changes = {
            powers: sum(
                (powers[i] + 1) * higher[raised(powers, i)] * tangent
                for i, tangent in enumerate(tangents[1:])
            )
            for powers in kept
        }
        return {powers: higher[powers] for powers in kept}, changes

    return expansion
