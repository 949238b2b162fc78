"""Scaled modified Bessel functions whose derivatives are right near zero and for large x.

JAX's derivative rules divide by x and subtract nearly equal values, so the two ends use series. The
scaling exp(-|x|) has a kink at zero; derivatives there are from the right, as `jnp.abs` has them.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxest.numerics.gamma import polynomial

# Ten terms of the power series below _SMALL, and of the asymptotic one above _LARGE, reach 1e-17.
_TERMS = 10
_SMALL = 1.0
_LARGE = 100.0


def _scaled_bessel(order: int, x: Array) -> Array:
    """exp(-|x|) I_order(x), for order 0 or 1."""
    size = jnp.abs(x)
    small, large = size < _SMALL, size > _LARGE
    ascending = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_TERMS)]
    half = 0.5 * jnp.where(small, size, 0.0)
    near = half**order * polynomial(ascending, half * half) * jnp.exp(-2.0 * half)
    descending = [
        math.prod(((2 * j - 1) ** 2 - 4 * order**2) / (8 * j) for j in range(1, k + 1))
        for k in range(_TERMS)
    ]
    big = jnp.where(large, size, _LARGE)
    far = polynomial(descending, 1.0 / big) * lax.rsqrt(big) / math.sqrt(2 * math.pi)
    between = (lax.bessel_i0e, lax.bessel_i1e)[order](jnp.where(small | large, _SMALL, size))
    value = jnp.where(small, near, jnp.where(large, far, between))
    return jnp.where(x < 0, -value, value) if order else value


@jax.jit
def i0e(x: ArrayLike) -> Array:
    """exp(-|x|) I_0(x)."""
    return _scaled_bessel(0, jnp.asarray(x, jnp.float64))


@jax.jit
def i1e(x: ArrayLike) -> Array:
    """exp(-|x|) I_1(x)."""
    return _scaled_bessel(1, jnp.asarray(x, jnp.float64))
