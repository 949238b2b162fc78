"""x ** y, x log y and x log(1 + y), vectorisable and with finite derivatives at zero."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike


def _times_log(logarithm: Callable[[Array], Array], pole: float, x: Any, y: Any) -> Array:
    x, y = jnp.asarray(x, jnp.float64), jnp.asarray(y, jnp.float64)
    # The logarithm's argument does not depend on x, so that it is taken once if y is a scalar.
    regular = (y > pole) & (y < jnp.inf)
    edge = jnp.where(y == pole, -jnp.inf, jnp.where(y > pole, jnp.inf, jnp.nan))
    edge = jnp.where(regular | ((x == 0) & ~jnp.isnan(y)), 0.0, edge)
    return x * (logarithm(jnp.where(regular, y, pole + 1.0)) + edge)


@jax.jit
def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """x log y, and zero where x is zero. At (0, 0) all derivatives are zero."""
    return _times_log(jnp.log, 0.0, x, y)


@jax.jit
def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """x log(1 + y), and zero where x is zero. At (0, -1) all derivatives are zero."""
    return _times_log(jnp.log1p, -1.0, x, y)


def power(x: ArrayLike, y: ArrayLike) -> Array:
    """x ** y as exp(y log |x|), so the relative error is |y log x| times the rounding unit.

    At x = 0 a derivative that would be infinite is zero. That makes the chain rule right for
    (dose / scale) ** slope at a dose of zero, where the base does not move with the parameters.
    """
    return _power(jnp.asarray(x, jnp.float64), jnp.asarray(y, jnp.float64))


def _regular(x: Array) -> tuple[Array, Array]:
    """Where log |x| is finite, and x with ones elsewhere."""
    regular = (x != 0) & (jnp.abs(x) < jnp.inf)
    return regular, jnp.where(regular, x, 1.0)


@jax.custom_jvp
@jax.jit
def _power(x: Array, y: Array) -> Array:
    regular, base = _regular(x)
    edge = jnp.where(x == 0, -jnp.inf, jnp.abs(x))
    exponent = y * jnp.where(regular, jnp.log(jnp.abs(base)), edge)
    size = jnp.where((y == 0) | (x == 1) | ((x == -1) & jnp.isinf(y)), 1.0, jnp.exp(exponent))
    whole = y == jnp.floor(y)
    # 10.0 ** 2.0 must be 100, since it may be compared or floored.
    size = jnp.where(whole & (y > 0) & (x == jnp.floor(x)), jnp.floor(size + 0.5), size)
    odd = whole & (0.5 * y != jnp.floor(0.5 * y))
    negative = lax.bitcast_convert_type(x, jnp.int64) < 0
    return jnp.where(negative & regular & ~whole, jnp.nan, jnp.where(negative & odd, -size, size))


@partial(_power.defjvp, symbolic_zeros=True)
def _power_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    x, y = primals
    value = _power(x, y)
    regular, base = _regular(x)
    changes = []
    if not isinstance(tangents[0], SymbolicZero):
        zero = jnp.where(x == 0, x, 0.0)
        at_zero = (y == 1) + zero * (2.0 * (y == 2) + zero * (3.0 * (y == 3)))
        changes.append(tangents[0] * jnp.where(regular, y * value * (1.0 / base), at_zero))
    if not isinstance(tangents[1], SymbolicZero):
        changes.append(
            tangents[1] * (value * (jnp.log(jnp.abs(base)) + jnp.where(x < 0, jnp.nan, 0)))
        )
    return value, sum(changes[1:], changes[0])
