"""Samplers built on the gamma law: gamma, log-gamma, chi-square, beta and Student's t."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxest.random.arguments import POSITIVE, Shape, checked, output_type
from jaxest.random.gamma_draws import gamma_factors
from jaxest.random.philox import Stream, bits_for, seed_of, to_normal
from jaxest.random.plain import compiled


def gamma(
    key: Array, a: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Gamma draws with shape parameter `a` and scale 1."""
    shape, (a,) = checked("gamma", shape, a=(a, POSITIVE))
    return _gamma(key, a, shape, output_type("gamma", dtype, float))


def loggamma(
    key: Array, a: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The logarithms of the draws of `gamma`, finite even where those round to zero."""
    shape, (a,) = checked("loggamma", shape, a=(a, POSITIVE))
    return _loggamma(key, a, shape, output_type("loggamma", dtype, float))


def chisquare(
    key: Array, df: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Chi-square draws with `df` degrees of freedom."""
    shape, (df,) = checked("chisquare", shape, df=(df, POSITIVE))
    return _chisquare(key, df, shape, output_type("chisquare", dtype, float))


def beta(
    key: Array,
    a: ArrayLike,
    b: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Beta draws, with mean a / (a + b)."""
    shape, (a, b) = checked("beta", shape, a=(a, POSITIVE), b=(b, POSITIVE))
    return _beta(key, a, b, shape, output_type("beta", dtype, float))


def t(
    key: Array, df: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Student's t draws with `df` degrees of freedom."""
    shape, (df,) = checked("t", shape, df=(df, POSITIVE))
    return _t(key, df, shape, output_type("t", dtype, float))


@compiled
def _gamma(key: Array, a: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    body, power = gamma_factors(seed_of(key), a, shape)
    return (body * jnp.exp(power)).astype(dtype)


@compiled
def _loggamma(key: Array, a: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    body, power = gamma_factors(seed_of(key), a, shape)
    return (jnp.log(body) + power).astype(dtype)


@compiled
def _chisquare(key: Array, df: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return 2 * _gamma(key, df / 2, shape, dtype)


@compiled
def _beta(key: Array, a: Array, b: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    seeds = bits_for(seed_of(key), (2,), Stream.SEED)[0]
    first, first_power = gamma_factors(seeds[0], a, shape)
    second, second_power = gamma_factors(seeds[1], b, shape)
    # Only the one with the lower power is scaled down, so they never underflow together.
    gap = first_power - second_power
    first_leads = gap >= 0
    scale = jnp.exp(jnp.where(first_leads, -gap, gap))
    first = first * jnp.where(first_leads, 1.0, scale)
    second = second * jnp.where(first_leads, scale, 1.0)
    # Dividing the smaller part keeps the last bit of a draw that is close to 1.
    share = jnp.minimum(first, second) / (first + second)
    return jnp.where(first < second, share, 1 - share).astype(dtype)


@compiled
def _t(key: Array, df: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    seed = seed_of(key)
    body, power = gamma_factors(seed, df / 2, shape)
    numerator = to_normal(*bits_for(seed, shape, Stream.PLAIN))
    return (numerator * jnp.sqrt(df / 2 / body) * jnp.exp(-power / 2)).astype(dtype)
