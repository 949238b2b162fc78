"""The log-gamma function and its relatives, in arithmetic that XLA can vectorise.

`lgamma`, `digamma` and `trigamma` reflect a negative x to 1 - x, shift a small argument up by the
recurrence, and sum the asymptotic series there. They take the same first steps, so that XLA
computes those once for all three. The error is about 1e-14 times the larger of one and the value.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# From here up, the series below are good to 1e-15.
_SERIES_START = 8.0
# From here up, four terms of Stirling's series are as good; below, little cancels without it.
_LARGE = 32.0
# B_2, B_4, ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING_SERIES = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[:7], 1)]
_DIGAMMA_SERIES = [b / (2 * k) for k, b in enumerate(_BERNOULLI[:7], 1)]
# sin(pi r) / (pi r) in powers of r^2, good to 3e-16 for |r| <= 1/2.
_SINC_SERIES = [(-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(10)]
# Every float below this is an integer, hence a pole, and -inf is treated as one too.
_ALL_POLES = -(2.0**53)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """The sum of coefficients[k] x^k, for two or more coefficients, unrolled."""
    value = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        value = value * x + coefficient
    return value


def _sine(r: Array) -> Array:
    """sin(pi r) / pi for |r| <= 1/2."""
    return r * polynomial(_SINC_SERIES, r * r)


class _Reduced(NamedTuple):
    """Gamma(z) = Gamma(shifted) / product, where z is x, or 1 - x if x is negative."""

    negative: Array
    fraction: Array  # x less the nearest integer if x is negative, else a harmless 1/2
    shifted: Array
    product: Array
    slope: Array  # the product's first derivative in z
    curvature: Array  # and its second


def _reduce(x: Array) -> _Reduced:
    x = jnp.where(x < _ALL_POLES, _ALL_POLES, x)
    negative = x < 0
    fraction = jnp.where(negative, x - lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN), 0.5)
    z = jnp.where(negative, 1.0 - x, x)
    small = z < _SERIES_START
    low = jnp.where(small, z, 1.0)
    # Pairing factors from both ends, z (z + 1) ... (z + 7) = u (u + 6) (u + 10) (u + 12).
    u, du = low * (low + 7.0), 2.0 * low + 7.0
    product = u * polynomial((720.0, 252.0, 28.0, 1.0), u)
    first = polynomial((720.0, 504.0, 84.0, 4.0), u)
    second = polynomial((504.0, 168.0, 12.0), u)
    return _Reduced(
        negative,
        fraction,
        jnp.where(small, z + _SERIES_START, z),
        jnp.where(small, product, 1.0),
        jnp.where(small, first * du, 0.0),
        jnp.where(small, second * du * du + 2.0 * first, 0.0),
    )


@jax.custom_jvp
@jax.jit
def lgamma(x: ArrayLike) -> Array:
    """log |Gamma(x)|."""
    x = jnp.asarray(x, jnp.float64)
    at = _reduce(x)
    inverse = 1.0 / at.shifted
    series = inverse * polynomial(_STIRLING_SERIES, inverse * inverse) + (HALF_LOG_TWO_PI - 0.5)
    stirling = (at.shifted - 0.5) * (jnp.log(at.shifted) - 1.0) + series
    # The reflection's sine goes into the logarithm that the recurrence needs anyway.
    divisor = jnp.where(at.negative, _sine(jnp.abs(at.fraction)) * (1.0 / at.product), at.product)
    value = jnp.where(at.negative, -stirling, stirling) - jnp.log(divisor)
    return jnp.where((x == 1) | (x == 2), 0.0, value)


@jax.custom_jvp
@jax.jit
def digamma(x: ArrayLike) -> Array:
    """The first derivative of `lgamma`; NaN at the negative integers."""
    x = jnp.asarray(x, jnp.float64)
    at = _reduce(x)
    inverse = 1.0 / at.shifted
    series = inverse * (0.5 + inverse * polynomial(_DIGAMMA_SERIES, inverse * inverse))
    value = jnp.log(at.shifted) - series - at.slope * (1.0 / at.product)
    cotangent = math.pi * _sine(0.5 - jnp.abs(at.fraction)) * (1.0 / _sine(at.fraction))
    value = jnp.where(at.negative, value - cotangent, value)
    return jnp.where(at.fraction == 0, jnp.nan, value)


@jax.jit
def trigamma(x: ArrayLike) -> Array:
    """The second derivative of `lgamma`. Higher ones come from differentiating this formula."""
    at = _reduce(jnp.asarray(x, jnp.float64))
    inverse, reciprocal = 1.0 / at.shifted, 1.0 / at.product
    square = inverse * inverse
    series = inverse + square * (0.5 + inverse * polynomial(_BERNOULLI, square))
    value = series + (at.slope * (at.slope * reciprocal) - at.curvature) * reciprocal
    cosecant = 1.0 / _sine(at.fraction)
    return jnp.where(at.negative, cosecant * cosecant - value, value)


lgamma.defjvps(lambda tangent, _, x: tangent * digamma(x))
digamma.defjvps(lambda tangent, _, x: tangent * trigamma(x))


def _stirling_tail(x: Array) -> Array:
    """`stirling_error` for x >= _LARGE."""
    inverse = 1.0 / x
    return inverse * polynomial(_STIRLING_SERIES[:4], inverse * inverse)


def stirling_error(x: Array) -> Array:
    """lgamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2) for x > 0, without the cancellation."""
    large = x >= _LARGE
    low = jnp.where(large, 1.0, x)
    difference = lgamma(low) - ((low - 0.5) * jnp.log(low) - low + HALF_LOG_TWO_PI)
    return jnp.where(large, _stirling_tail(jnp.where(large, x, _LARGE)), difference)


@jax.jit
def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """log |B(a, b)|, accurate for large arguments and smooth across a == b."""
    a, b = jnp.asarray(a, jnp.float64), jnp.asarray(b, jnp.float64)
    of_a, of_b, total = lgamma(a), lgamma(b), a + b
    # One comparison orders the pair: at a tie, `minimum` and `maximum` would each average the two.
    ordered = a <= b
    low, high = jnp.where(ordered, a, b), jnp.where(ordered, b, a)
    large = (high >= _LARGE) & (total >= _LARGE)
    high = jnp.where(large, high, _LARGE)
    step = jnp.where(large, low, 0.0)
    # lgamma(high + step) - lgamma(high), with the large parts cancelled by hand.
    rise = (high + step - 0.5) * jnp.log1p(step / high) + step * (jnp.log(high) - 1.0)
    rise += _stirling_tail(high + step) - _stirling_tail(high)
    rise = jnp.where(high == jnp.inf, jnp.where(step > 0, jnp.inf, -jnp.inf), rise)
    of_low = jnp.where(ordered, of_a, of_b)
    return jnp.where(large, of_low - rise, of_a + of_b - lgamma(total))
