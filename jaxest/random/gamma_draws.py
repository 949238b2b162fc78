"""Gamma draws, kept in two factors so that none underflows, and their derivative in the shape."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.random.arguments import POSITIVE
from jaxest.random.philox import Stream, bits_for, to_normal, to_uniform
from jaxest.random.rejection import Method, draw_pooled, first_accepted

# Below this log x, the distribution function is x^a / gamma(a + 1) to rounding.
_LOG_TINY_DRAW = -40.0
# Above this shape JAX's series for the derivative takes thousands of terms, and the Cornish-Fisher
# expansion is good to 1e-8.
_LARGE_SHAPE = 1e6


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def gamma_factors(seed: Array, a: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """`(body, power)`, where `body * exp(power)` is Gamma(a). The body is NaN if `a` is invalid."""
    body, power = draw_pooled(_kernel, seed, shape, a)
    return jnp.where(POSITIVE.holds(a), body, jnp.nan), power


def _kernel(size: int, seeds: Array, a: Array) -> tuple[Array, Array]:
    """For a < 1, Gamma(a) is Gamma(a + 1) times a uniform to the power 1 / a."""
    small = a < 1
    body = first_accepted(_METHOD, size, seeds, a)

    def power() -> Array:
        uniform = to_uniform(bits_for(seeds, (size,), Stream.SMALL_SHAPE)[0])
        # Kept finite, since beta takes a difference of two powers.
        return jnp.log(uniform) * jnp.where(small, 1 / jnp.maximum(a, 1e-300), 0.0)

    return body, lax.cond(small.any(), power, lambda: jnp.zeros_like(body))


def _noise(bits: Array, more_bits: Array) -> tuple[Array, Array]:
    """A normal and the logarithm of a uniform, from 52 + 40 and 36 of the 128 bits."""
    normal = to_normal(bits, more_bits & np.uint64(2**64 - 2**24))
    rest = (more_bits << np.uint64(40)) | ((bits << np.uint64(52)) >> np.uint64(24))
    return normal, jnp.log(to_uniform(rest))


def _propose(normal: Array, log_uniform: Array, a: Array) -> Array:
    """Marsaglia and Tsang (2000) for shape d + 1/3 >= 1: d (1 + t)^3 with t normal, or NaN."""
    # An invalid shape gets a stand-in, or it would be rejected for ever.
    d = jnp.where(POSITIVE.holds(a), jnp.where(a < 1, a + 1, a), 1.0) - 1 / 3
    # Not 1 / sqrt, which XLA vectorises only with AVX-512.
    t = normal * (jnp.sqrt(d) / d / 3)
    # The usual d (1 - v + log v) loses digits in proportion to d; this form, to its root.
    log_ratio = 0.5 * normal**2 + d * (3 * (jnp.log1p(t) - t) - t * t * (3 + t))
    return jnp.where(log_uniform < log_ratio, d * (1 + t) ** 3, jnp.nan)


_METHOD = Method(Stream.GAMMA, _noise, _propose)


@gamma_factors.defjvp
def _factors_jvp(
    shape: tuple[int, ...], primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    seed, a = primals
    body, power = gamma_factors(seed, a, shape)
    slope = _log_slope(jnp.broadcast_to(a, shape), body, power)
    return (body, power), (jnp.zeros_like(body), slope * tangents[1])


@jax.custom_jvp
def _log_slope(a: Array, body: Array, power: Array) -> Array:
    """d log x / da with the draw's quantile held fixed (implicit reparameterisation)."""
    x, log_x = body * jnp.exp(power), jnp.log(body) + power
    tiny, large = log_x < _LOG_TINY_DRAW, a > _LARGE_SHAPE
    skip = tiny | large | jnp.isnan(x)
    usual = lax.random_gamma_grad(jnp.where(skip, 1.0, a), jnp.where(skip, 1.0, x))
    excess = x / a - 1
    expansion = 1 + excess / 2 - excess**2 / 6 + 1 / (6 * a)
    return jnp.where(tiny, (lax.digamma(a + 1) - log_x) / a, jnp.where(large, expansion, usual) / x)


@_log_slope.defjvp
def _log_slope_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # JAX has no second derivative of a draw. NaN says so, and unlike an error it lets through the
    # Hessian of a function that stops the gradient of its draws.
    return _log_slope(*primals), jnp.nan * tangents[0]
