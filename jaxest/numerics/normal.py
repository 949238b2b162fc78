"""The logarithm of the normal cdf, with derivatives that stay accurate far in the tail.

With hazard h = pdf / cdf, the derivatives are h and -h (h + x). In the lower tail h + x cancels, so
that sum is what is approximated, and everything else is built from it. No step calls the C library.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxest.numerics.gamma import HALF_LOG_TWO_PI, polynomial

# (t + 4) (h(-t) - t) for t >= 0, in powers of (t - 4) / (t + 4), good to 5e-16: mpmath's
# chebyfit on [-1, 1] with 26 terms.
_EXCESS_SERIES = (
    1.804857155915768, -1.1822045015192792, 0.40195670380644866,
    0.06751792792265662, -0.13822449149106505, 0.03370366766085787,
    0.031656527751079556, -0.020800454483315568, -0.004488592869381738,
    0.007961413170404778, -0.00037356575928000895, -0.002485806198287187,
    0.0005947679786218075, 0.0006655572509822367, -0.0002890349979157957,
    -0.0001505119796174784, 0.0001043747773562374, 2.5961055667509984e-05,
    -3.10058340101023e-05, -1.9553370535132873e-06, 7.464075733573773e-06,
    -6.640976331250119e-07, -1.3026750419347125e-06, 2.840160156567987e-07,
    1.2092741813969258e-07, -3.906712967328505e-08,
)  # fmt: skip
# The density is zero long before this; stopping here keeps 0 * inf out of the derivatives.
_FAR_ABOVE = 1e10


def _tail(x: Array) -> tuple[Array, Array, Array]:
    """h(-|x|) - |x|, the log-density at x, and cdf(-|x|)."""
    t = jnp.abs(x)
    inverse = 1.0 / (t + 4.0)
    excess = inverse * polynomial(_EXCESS_SERIES, 1.0 - 8.0 * inverse)
    log_density = -0.5 * t * t - HALF_LOG_TWO_PI
    return excess, log_density, jnp.exp(log_density) / (t + excess)


@jax.custom_jvp
@jax.jit
def _hazard(x: Array) -> tuple[Array, Array]:
    """h and h + x."""
    excess, log_density, tail = _tail(x)
    hazard = jnp.where(x > 0, jnp.exp(log_density) / (1.0 - tail), excess - x)
    return hazard, jnp.where(x > 0, hazard + jnp.minimum(x, _FAR_ABOVE), excess)


@_hazard.defjvp
def _hazard_jvp(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    hazard, excess = _hazard(*primals)
    slope = -hazard * excess
    return (hazard, excess), (slope * tangents[0], (1.0 + slope) * tangents[0])


@jax.custom_jvp
@jax.jit
def log_ndtr(x: ArrayLike) -> Array:
    """The logarithm of the standard normal cdf."""
    x = jnp.asarray(x, jnp.float64)
    excess, log_density, tail = _tail(x)
    logarithm = jnp.log1p(jnp.where(x > 0, -tail, excess - x - 1.0))
    return jnp.where(x > 0, logarithm, log_density - logarithm)


log_ndtr.defjvps(lambda tangent, _, x: tangent * _hazard(jnp.asarray(x, jnp.float64))[0])
