"""Logarithms that XLA can vectorise on a CPU.

Before JAX 0.12, XLA calls the C library for a float64 logarithm, one value at a time, and that call
keeps the whole fused loop around it scalar. These are plain arithmetic, good to about one unit in
the last place.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# log 2 in two parts; the first has few enough bits that its product with an exponent is exact.
_LOG_TWO_HIGH = 0.693147180369123816490
_LOG_TWO_LOW = 1.90821492927058770002e-10
# log((1 + s) / (1 - s)) = 2s + s * sum(2 s^2j / (2j + 1)); for |s| < 0.172 ten terms reach 1e-18.
_SERIES = [2.0 / (2 * j + 1) for j in range(10, 0, -1)]


def _power_of_two(exponent: Array) -> Array:
    return lax.bitcast_convert_type((exponent + _EXPONENT_BIAS) << _MANTISSA_BITS, jnp.float64)


def _log(x: Array, correction: Array | float) -> Array:
    """log(x) + correction, by writing x as 2^exponent (1 + f) with 1 + f near one."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    # Multiplied out, not taken from the bits, so that it has the right derivative even where JAX
    # 0.10 drops a custom rule (under `hessian` in a `scan`). One factor alone could overflow.
    half = exponent >> 1
    f = (x * _power_of_two(-half)) * _power_of_two(half - exponent) - 1.0
    s = f / (2.0 + f)
    square = s * s
    series = square * _SERIES[0]
    for coefficient in _SERIES[1:]:
        series = square * (series + coefficient)
    power = exponent.astype(jnp.float64)
    value = power * _LOG_TWO_HIGH + (f - (s * (f - series) - (power * _LOG_TWO_LOW + correction)))
    special = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, jnp.inf, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), value, special)


@jax.custom_jvp
@jax.jit
def _own_log(x: ArrayLike) -> Array:
    """The natural logarithm in float64."""
    return _log(jnp.asarray(x, jnp.float64), 0.0)


@jax.custom_jvp
@jax.jit
def _own_log1p(x: ArrayLike) -> Array:
    """log(1 + x) in float64, accurate for small x."""
    x = jnp.asarray(x, jnp.float64)
    whole = 1.0 + x
    # What rounding took from 1 + x. The maximum stops XLA from simplifying (1 + x) - 1 to x.
    lost = x - (jnp.maximum(whole, 0.0) - 1.0)
    return _log(whole, lost / whole)


_own_log.defjvps(lambda tangent, _, x: tangent / x)
_own_log1p.defjvps(lambda tangent, _, x: tangent / (1.0 + x))

# XLA's own are as fast once they are vectorised, and far quicker to compile.
_VECTORISED = jax.__version_info__ >= (0, 12)
log: Callable[[ArrayLike], Array] = jnp.log if _VECTORISED else _own_log
log1p: Callable[[ArrayLike], Array] = jnp.log1p if _VECTORISED else _own_log1p
