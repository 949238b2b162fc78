"""log(e^a + e^b), with one exponential for the value and both derivatives."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxest.numerics.gamma import polynomial

# log(1 + x) = 2 atanh(s) with s = x / (2 + x). For x <= 1, sixteen terms reach 2e-17.
_ATANH_SERIES = [2.0 / (2 * j + 1) for j in range(16)]


@jax.custom_jvp
@jax.jit
def _shares(gap: Array) -> tuple[Array, Array]:
    """e^a and e^b as shares of their sum, for a - b = gap. Neither is found by subtraction."""
    smaller = jnp.exp(-jnp.abs(gap))
    larger = 1.0 / (1.0 + smaller)
    return jnp.where(gap >= 0, 1.0, smaller) * larger, jnp.where(gap >= 0, smaller, 1.0) * larger


@_shares.defjvp
def _shares_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    first, second = _shares(*primals)
    change = first * second * tangents[0]
    return (first, second), (change, -change)


@jax.custom_jvp
@jax.jit
def logaddexp(a: ArrayLike, b: ArrayLike) -> Array:
    """log(e^a + e^b)."""
    gap = jnp.subtract(a, b)
    smaller = jnp.exp(-jnp.abs(gap))
    s = smaller / (2.0 + smaller)
    # The gap is NaN for equal infinities.
    rest = jnp.where(jnp.isnan(gap), 0.0, s * polynomial(_ATANH_SERIES, s * s))
    return jnp.maximum(a, b) + rest


logaddexp.defjvps(
    lambda tangent, _, a, b: tangent * _shares(jnp.subtract(a, b))[0],
    lambda tangent, _, a, b: tangent * _shares(jnp.subtract(a, b))[1],
)
