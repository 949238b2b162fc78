"""Samplers of counts: Poisson, binomial and negative binomial."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxest.random.arguments import (
    POSITIVE,
    POSITIVE_PROBABILITY,
    PROBABILITY,
    RATE,
    TRIALS,
    Shape,
    checked,
    marked,
    output_type,
)
from jaxest.random.count_draws import binomial_kernel, poisson_kernel
from jaxest.random.gamma_draws import gamma_factors
from jaxest.random.philox import seed_of
from jaxest.random.plain import compiled
from jaxest.random.rejection import draw_pooled


def poisson(
    key: Array, lam: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Poisson counts with mean `lam`, as int64."""
    shape, (lam,) = checked("poisson", shape, lam=(lam, RATE))
    return poisson_counts(key, lam, shape, output_type("poisson", dtype, int, counts=True))


def binomial(
    key: Array,
    n: ArrayLike,
    p: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Successes in `n` trials of probability `p`, as float64 like those of `jax.random`."""
    shape, (n, p) = checked("binomial", shape, n=(n, TRIALS), p=(p, PROBABILITY))
    return _binomial_counts(key, n, p, shape, output_type("binomial", dtype, float, counts=True))


def negative_binomial(
    key: Array,
    n: ArrayLike,
    p: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Failures before success number `n`, as int64: the mean is n (1 - p) / p, for any n > 0."""
    name = "negative_binomial"
    shape, (n, p) = checked(name, shape, n=(n, POSITIVE), p=(p, POSITIVE_PROBABILITY))
    return _negative_binomial_counts(key, n, p, shape, output_type(name, dtype, int, counts=True))


@compiled
def poisson_counts(key: Array, rate: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`poisson` without the checks that raise: an invalid rate only marks its draws."""
    valid = RATE.holds(rate)
    counts = draw_pooled(poisson_kernel, seed_of(key), shape, jnp.where(valid, rate, 0.0))
    return marked(counts, valid, dtype)


@compiled
def _binomial_counts(
    key: Array, n: Array, p: Array, shape: tuple[int, ...], dtype: DTypeLike
) -> Array:
    n, p = lax.stop_gradient((n, p))
    whole, proper = TRIALS.holds(n), PROBABILITY.holds(p)
    rarer = jnp.where(proper, jnp.minimum(p, 1 - p), 0.0)
    counts = draw_pooled(binomial_kernel, seed_of(key), shape, jnp.where(whole, n, 0.0), rarer)
    return marked(jnp.where(p > 0.5, n - counts, counts), whole & proper, dtype)


@compiled
def _negative_binomial_counts(
    key: Array, n: Array, p: Array, shape: tuple[int, ...], dtype: DTypeLike
) -> Array:
    n, p = lax.stop_gradient((n, p))
    body, power = gamma_factors(seed_of(key), n, shape)
    scale = jnp.where(POSITIVE_PROBABILITY.holds(p), (1 - p) / p, jnp.nan)
    return poisson_counts(key, body * jnp.exp(power) * scale, shape, dtype)
