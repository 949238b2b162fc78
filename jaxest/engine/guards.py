"""Two careful readings of a function: derivatives that survive infinities, and rounding noise."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from jaxest.engine.jaxprs import bind, grouped, interpreted, is_inexact, walk

# Elementwise primitives whose derivative depends on their operands.
NONLINEAR = frozenset(
    "acos acosh asin asinh atan atan2 atanh cbrt cos cosh div erf erf_inv erfc exp exp2 expm1 "
    "integer_pow log log1p logistic mul pow rsqrt sin sinh sqrt square tan tanh".split()
)
_ROUNDING = NONLINEAR | {"add", "sub", "custom_jvp_call", "dot_general", "reduce_sum", "scan"}
_GOLDEN = (5**0.5 - 1) / 2


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, where a value that is infinite or NaN carries no derivative.

    The chain rule makes NaN of 0 x inf. That spoils the derivative of a finite result which passed
    through an infinity (a dose of 0, an open interval) or left one in an unused `where` branch.
    Do not use it on the edge of a parameter's range, where log(0) is meant to move.
    """
    return interpreted(function, lambda: _guard)


def _guard(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    if (inner := grouped(equation)) is not None:
        return walk(inner, operands, _guard)
    name, results = equation.primitive.name, bind(equation, operands)
    custom = name == "custom_jvp_call" and len(results) == 1
    if not (name in NONLINEAR or custom) or not is_inexact(results[0]):
        return results
    if any(jnp.shape(operand) not in ((), results[0].shape) for operand in operands):
        return results
    moving = [
        i
        for i, atom in enumerate(equation.invars)
        if not isinstance(atom, Literal) and is_inexact(operands[i])
    ]
    lost = ~jnp.isfinite(results[0])
    own = {i: ~jnp.isfinite(operands[i]) for i in moving}
    # logaddexp(-inf, x) still moves with x; inf * x and x / inf do not.
    if not custom or len(operands) == 1:
        for flag in own.values():
            lost |= flag
    for i in moving:
        flag = lost | own[i]
        operands[i] = _frozen(
            flag if jnp.ndim(operands[i]) or not custom else flag.all(), operands[i]
        )
    return [_frozen(lost, bind(equation, operands)[0])]


def _frozen(where: Array, value: Any) -> Array:
    return jnp.where(where, lax.stop_gradient(value), value)


def with_noise(function: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    """A function of (x, ...) that also returns how far rounding may move each of its results.

    That is the derivative with respect to a relative error of one part in 2^52 in x and in every
    step that depends on x, each with a size and sign of its own so that they do not cancel.
    """

    def run(x: Array, *rest: Any) -> tuple[Array, Array]:
        jaxpr = jax.make_jaxpr(function)(x, *rest)

        def disturbed(error: Array) -> Array:
            sizes = map(_size, itertools.count(1))
            first = _disturb(x, error * np.fromiter(sizes, float, x.size).reshape(x.shape))
            moving = {id(first): first}

            def operation(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
                if (inner := grouped(equation)) is not None:
                    return walk(inner, operands, operation)
                results = bind(equation, operands)
                if any(id(operand) in moving for operand in operands):
                    if equation.primitive.name in _ROUNDING:
                        results = [_disturb(result, error * next(sizes)) for result in results]
                    moving.update((id(result), result) for result in results)
                return results

            return jnp.asarray(walk(jaxpr, [first, *jax.tree.leaves(rest)], operation)[0])

        value, noise = jax.jvp(disturbed, (jnp.zeros(()),), (jnp.asarray(np.finfo(float).eps),))
        return value, jnp.where(jnp.isfinite(noise), noise, 0.0)

    return run


def _size(index: int) -> float:
    """Irregular factors between 1/4 and 3/4, of either sign."""
    fraction = index * _GOLDEN % 1.0
    return fraction + 0.25 if fraction < 0.5 else 0.25 - fraction


def _disturb(value: Any, error: Any) -> Any:
    if jax.typeof(value).dtype != jnp.float64:
        return value
    return value + error * lax.stop_gradient(jnp.where(jnp.isfinite(value), value, 0.0))
