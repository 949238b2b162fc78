"""Both log-tails of the gamma, beta and Student t laws, differentiable in every argument.

The tail on the far side of the mode is a kernel over a continued fraction; the other is its
complement. Points on or beyond the edge of the domain are replaced by harmless ones first, so that
no NaN leaks into a derivative through a branch that was not taken.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxest.numerics.fraction import fraction
from jaxest.numerics.gamma import HALF_LOG_TWO_PI, betaln, stirling_error

# A beta law with a shape this large is a gamma law, for gaps up to _WIDEST_GAP. Beyond that gap the
# fraction's logarithm is lost in the rounding of the kernel's.
_ENDLESS_SHAPE = 1e150
_WIDEST_GAP = 1e100
# With this many degrees of freedom Student's t is the normal law to rounding.
_NORMAL_DEGREES = 1e30
# A complement has an absolute error near 1e-14, so a smaller one has under eight right digits.
# Only a shape below about 1e-5 gives one.
_SMALLEST_COMPLEMENT = 1e-6


class LogTails(NamedTuple):
    """log P(X <= x) and log P(X > x)."""

    lower: Array
    upper: Array


def _floats(*arguments: ArrayLike) -> Sequence[Array]:
    return jnp.broadcast_arrays(*(jnp.asarray(argument, jnp.float64) for argument in arguments))


def _both(direct: Array, is_upper: Array, bottom: Array, top: Array, valid: Array) -> LogTails:
    """Both tails from the logarithm of one; `bottom` and `top` mark where the cdf is 0 and 1."""
    reliable = direct < -_SMALLEST_COMPLEMENT
    complement = jnp.log1p(-jnp.exp(jnp.where(reliable, direct, -1.0)))
    complement = complement + jnp.where(reliable, 0.0, jnp.nan)

    def tail(is_direct: Array, empty: Array) -> Array:
        inside = jnp.where(is_direct, direct, complement)
        value = jnp.where(bottom | top, jnp.where(empty, -jnp.inf, 0.0), inside)
        # A factor, so that forward derivatives are NaN wherever the value is.
        return value * jnp.where(valid & ~jnp.isnan(value), 1.0, jnp.nan)

    return LogTails(tail(~is_upper, bottom), tail(is_upper, top))


def _log_ratio(x: Array, shape: Array, excess: Array) -> Array:
    """log(x / shape), given excess = x - shape, to full relative accuracy."""
    near = jnp.abs(excess) < 0.5 * shape
    close = jnp.log1p(jnp.where(near, excess, 0.0) / shape)
    return jnp.where(near, close, jnp.log(x) - jnp.log(shape))


def _log_peak(shape: Array) -> Array:
    """log(shape^shape exp(-shape) / Gamma(shape))."""
    return 0.5 * jnp.log(shape) - HALF_LOG_TWO_PI - stirling_error(shape)


@jax.jit
def gamma_tails(a: ArrayLike, x: ArrayLike) -> LogTails:
    """The log-tails at x >= 0 of the gamma law with shape a >= 0 and scale one."""
    a, x = _floats(a, x)
    bottom, top = (x == 0) | (a == jnp.inf), (x == jnp.inf) | (a == 0)
    valid = (a >= 0) & (x >= 0) & ~(bottom & top)
    inside = valid & ~bottom & ~top
    a, x = jnp.where(inside, a, 1.0), jnp.where(inside, x, 1e-3)
    excess = x - a
    is_upper = excess > 1
    gap = jnp.where(is_upper, jnp.minimum(excess, _WIDEST_GAP), -excess)
    kernel = a * _log_ratio(x, a, excess) - excess + _log_peak(a)
    direct = kernel - jnp.log(fraction(gap, a, _ENDLESS_SHAPE, is_upper))
    return _both(direct, is_upper, bottom, top, valid)


@jax.jit
def beta_tails(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> LogTails:
    """The log-tails at 0 <= x <= 1 of the beta law with shapes a, b >= 0."""
    a, b, x = _floats(a, b, x)
    # A zero or infinite shape puts all the mass on one end.
    at_zero, at_one = (a == 0) | (b == jnp.inf), (b == 0) | (a == jnp.inf)
    bottom, top = (x == 0) | (at_one & (x < 1)), (x == 1) | (at_zero & (x > 0))
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(at_zero & at_one)
    inside = valid & ~bottom & ~top
    a, b, x = jnp.where(inside, a, 1.0), jnp.where(inside, b, 1.0), jnp.where(inside, x, 1e-3)
    y, total = 1.0 - x, a + b
    gap = a * y - b * x
    is_upper = gap < x - y
    kernel = a * _log_ratio(total * x, a, -gap) + b * _log_ratio(total * y, b, gap)
    kernel += _log_peak(a) + _log_peak(b) - _log_peak(total)
    direct = kernel - jnp.log(fraction(jnp.where(is_upper, -gap, gap), a, b, is_upper))
    return _both(direct, is_upper, bottom, top, valid)


@jax.jit
def t_tails(t: ArrayLike, df: ArrayLike) -> LogTails:
    """The log-tails at t of Student's law with df > 0 degrees of freedom."""
    df = jnp.asarray(df, jnp.float64)
    half = 0.5 * jnp.where(df > 0, jnp.minimum(df, _NORMAL_DEGREES), 1.0)
    constant = betaln(half, 0.5)
    t, df, half = _floats(t, df, half)
    bottom, top, valid = t == -jnp.inf, t == jnp.inf, (df > 0) & ~jnp.isnan(t)
    positive = t > 0
    r = jnp.where(jnp.isfinite(t), jnp.where(positive, t, -t), 0.0) * jax.lax.rsqrt(2 * half)
    # The tail beyond |t| is I_x(df / 2, 1 / 2) / 2 with x = 1 / (1 + r^2); r^2 may overflow.
    large = r > 1
    big = jnp.where(large, r, 1.0)
    square = jnp.where(large, 1.0 / big, r) ** 2
    share = 1.0 / (1.0 + square)
    x, y = jnp.where(large, square, 1.0) * share, jnp.where(large, 1.0, square) * share
    gap = half * y - 0.5 * x
    central = gap < x - y
    # All of the kernel but its factor r, which stays out of the logarithm to be smooth at t = 0.
    kernel = -(half + 0.5) * (jnp.log1p(square) + 2 * jnp.log(big)) - constant
    kernel -= jnp.log(fraction(jnp.where(central, -gap, gap), half, 0.5, central))
    near = jnp.log1p(-r * jnp.exp(jnp.where(central, kernel, -jnp.inf)))
    far = kernel + jnp.log(jnp.where(central, 1.0, r))
    return _both(jnp.where(central, near, far) - math.log(2), positive, bottom, top, valid)
