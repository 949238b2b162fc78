"""Samplers that need no rejection: uniform, normal, exponential and Bernoulli."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxest.errors import ModelError
from jaxest.random.arguments import FINITE, PROBABILITY, Shape, checked, marked, output_type
from jaxest.random.philox import Stream, bits_for, seed_of, to_normal, to_uniform

compiled = functools.partial(jax.jit, static_argnames=("shape", "dtype"))


def uniform(
    key: Array,
    shape: Shape = (),
    dtype: DTypeLike | None = None,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Uniform draws from `minval` up to, and not including, `maxval`."""
    shape, ends = checked("uniform", shape, minval=(minval, FINITE), maxval=(maxval, FINITE))
    low, high = ends
    if not any(isinstance(end, jax.core.Tracer) for end in ends) and (low > high).any():
        raise ModelError(f"random.uniform: minval is {low}, but must not exceed maxval, {high}.")
    return _uniform(key, low, high, shape, output_type("uniform", dtype, float))


def normal(key: Array, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Standard normal draws."""
    return _normal(key, checked("normal", shape)[0], output_type("normal", dtype, float))


def exponential(key: Array, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Exponential draws with mean 1."""
    shape, _ = checked("exponential", shape)
    return _exponential(key, shape, output_type("exponential", dtype, float))


def bernoulli(key: Array, p: ArrayLike = 0.5, shape: Shape | None = None) -> Array:
    """Booleans that are true with probability `p`.

    A boolean cannot mark an invalid traced `p`. Where that can happen, use `binomial(key, 1, p)`.
    """
    shape, (p,) = checked("bernoulli", shape, p=(p, PROBABILITY))
    return _bernoulli(key, p, shape)


def _filled(shape: tuple[int, ...], key: Array, law: Callable[[Array, Array], Array]) -> Array:
    """Draws from one flat pass. XLA would loop along a short last axis, and again at each use."""
    draws = law(*bits_for(seed_of(key), (math.prod(shape),), Stream.PLAIN))
    return lax.optimization_barrier(draws).reshape(shape)


def _unit(key: Array, shape: tuple[int, ...]) -> Array:
    return _filled(shape, key, lambda bits, _: to_uniform(bits))


@compiled
def _uniform(
    key: Array, low: Array, high: Array, shape: tuple[int, ...], dtype: DTypeLike
) -> Array:
    draws = low + (high - low) * _unit(key, shape)
    draws = marked(draws, FINITE.holds(high - low) & (low <= high), dtype)
    # Rounding, above all to a narrow type, can land on the excluded end.
    return jnp.where(draws >= high.astype(dtype), low.astype(dtype), draws)


@compiled
def _normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return _filled(shape, key, to_normal).astype(dtype)


@compiled
def _exponential(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return -jnp.log(_unit(key, shape)).astype(dtype)


@functools.partial(jax.jit, static_argnames="shape")
def _bernoulli(key: Array, p: Array, shape: tuple[int, ...]) -> Array:
    return _unit(key, shape) < p
