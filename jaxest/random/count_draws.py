"""Poisson and binomial draws: inversion for small means, transformed rejection for the rest.

The rejection method is Hörmann's BTRS (1993), with the Poisson law as its limit at p = 0.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxest.random.philox import Stream, bits_for, to_uniform
from jaxest.random.rejection import Method, first_accepted

# The hat of the rejection method holds from this mean up.
SMALL_MEAN = 10.0
# With a smaller mean, a count above this has a chance below 1e-16, which no uniform resolves.
_INVERSION_TERMS = 46
# Stirling's series for log gamma(y), in 1 / y; from y = 8 on these terms reach 1e-13.
_STIRLING_SERIES = [1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]
_STIRLING_REMAINDERS = {
    y: math.lgamma(y) - (y - 0.5) * math.log(y) + y - 0.5 * math.log(2 * math.pi)
    for y in range(1, 8)
}


def poisson_kernel(size: int, seeds: Array, rate: Array) -> Array:
    """Poisson counts in float64, shape (keys, size)."""

    def invert(uniform: Array) -> Array:
        return _invert(uniform, jnp.exp(-rate), lambda k: rate * (1 / k))

    return _by_regime(size, seeds, rate, invert, _propose_poisson, (rate, SMALL_MEAN))


def binomial_kernel(size: int, seeds: Array, n: Array, p: Array) -> Array:
    """Binomial counts in float64 for p <= 1/2, shape (keys, size)."""

    def invert(uniform: Array) -> Array:
        odds = p / (1 - p)
        count = _invert(
            uniform, jnp.exp(n * jnp.log1p(-p)), lambda k: (n - (k - 1)) * odds * (1 / k)
        )
        return jnp.minimum(count, n)

    return _by_regime(size, seeds, n * p, invert, _propose_binomial, (n, 1e3), (p, 0.5))


def _by_regime(
    size: int,
    seeds: Array,
    mean: Array,
    invert: Callable[[Array], Array],
    propose: Callable[..., Array],
    *params: tuple[Array, float],
) -> Array:
    """Run each method only if needed. Each parameter comes with its stand-in for small means."""
    small = mean < SMALL_MEAN

    def by_rejection() -> Array:
        large = [jnp.where(small, stand_in, value) for value, stand_in in params]
        return first_accepted(Method(Stream.COUNT, _two_uniforms, propose), size, seeds, *large)

    def by_inversion(counts: Array) -> Array:
        uniform = to_uniform(bits_for(seeds, (size,), Stream.COUNT)[0])
        return jnp.where(small, invert(uniform), counts)

    counts = lax.cond(
        small.all(), lambda: jnp.zeros_like(seeds, float, (len(seeds), size)), by_rejection
    )
    return lax.cond(small.any(), by_inversion, lambda counts: counts, counts)


def _invert(uniform: Array, mass: Array, ratio: Callable[[int], Array]) -> Array:
    """The quantile of a count with P(0) = mass and P(k) / P(k - 1) = ratio(k)."""
    count, cumulative = jnp.zeros_like(uniform), mass
    for k in range(1, _INVERSION_TERMS + 1):
        count = jnp.where(uniform > cumulative, float(k), count)
        mass = mass * ratio(k)
        cumulative = cumulative + mass
    return count


def candidate(uniform: Array, mean: Array, p: Array | float) -> tuple[Array, Array]:
    """A count drawn from the hat, and the hat's height there, which is above its probability."""
    spread = jnp.sqrt(mean * (1 - p))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    centred = uniform - 0.5
    edge = 0.5 - jnp.abs(centred)
    # The whole part of a large mean is added last, so that rounding moves no count.
    whole = jnp.floor(mean)
    count = whole + jnp.floor((2 * a / edge + b) * centred + (mean - whole + 0.5))
    # BTRS scales by the mode's probability. The normal density's peak is cheaper and also covers.
    area = (2.83 + 5.1 / b) / math.sqrt(2 * math.pi)
    return count, area * edge * edge / (a + b * edge * edge)


def _poisson_exponent(k: Array, mean: Array) -> Array:
    """log(P(k) sqrt(2 pi (k + 1))), without the terms of size k log k that would cancel."""
    y = k + 1
    inverse = 1 / y
    series = _STIRLING_SERIES[0] * inverse**2 + _STIRLING_SERIES[1]
    for coefficient in _STIRLING_SERIES[2:]:
        series = series * inverse**2 + coefficient
    remainder = series * inverse
    for small, exact in _STIRLING_REMAINDERS.items():
        remainder = jnp.where(y == small, exact, remainder)
    return (y - mean) - k * jnp.log1p((y - mean) / mean) - remainder


def poisson_mass(k: Array, rate: Array) -> tuple[Array, Array]:
    """`(exponent, divisor)`, where P(k) = exp(exponent) / divisor."""
    return _poisson_exponent(k, rate), jnp.sqrt(2 * math.pi * (k + 1))


def binomial_mass(k: Array, n: Array, p: Array) -> tuple[Array, Array]:
    """The same for a binomial, as the law of one of two Poisson counts given their sum, n."""
    mean = n * p
    exponent = _poisson_exponent(k, mean) + _poisson_exponent(n - k, n - mean)
    divisor = jnp.sqrt(2 * math.pi * (k + 1) * (n - k + 1) / (n + 1))
    return exponent - _poisson_exponent(n, n), divisor


def _propose_poisson(position: Array, height: Array, rate: Array) -> Array:
    k, hat = candidate(position, rate, 0.0)
    exponent, divisor = poisson_mass(k, rate)
    return jnp.where((k >= 0) & (jnp.log(height * hat * divisor) < exponent), k, jnp.nan)


def _propose_binomial(position: Array, height: Array, n: Array, p: Array) -> Array:
    k, hat = candidate(position, n * p, p)
    exponent, divisor = binomial_mass(k, n, p)
    return jnp.where((k >= 0) & (k <= n) & (jnp.log(height * hat * divisor) < exponent), k, jnp.nan)


def _two_uniforms(bits: Array, more_bits: Array) -> tuple[Array, Array]:
    return to_uniform(bits), to_uniform(more_bits)
