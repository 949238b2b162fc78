"""Compiling a function to serve both plain calls and calls inside JAX's transformations."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend.core import get_opaque_trace_state

# XLA stops at 256 bits unless told. Where a processor has 512, they halve the time of exp and log.
OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# Compiled code is kept for this many models, or forms of one, for each kind of job.
_KEPT = 64

_UNTRACED = get_opaque_trace_state()

kept = functools.lru_cache(maxsize=_KEPT)


def is_tracing() -> bool:
    """Whether this call is inside `jit`, `vmap`, `grad` or another of JAX's transformations."""
    return bool(get_opaque_trace_state() != _UNTRACED)


def compiled[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """`jax.jit` with our compiler options, which JAX accepts only at the outermost level."""
    outermost, nested = jax.jit(function, compiler_options=OPTIONS), jax.jit(function)
    return lambda *arguments: (nested if is_tracing() else outermost)(*arguments)


def rarely[Result](
    needed: Array, function: Callable[..., Result], value: Result, *rest: Any
) -> Result:
    """`function(value, *rest)` if needed, else `value`.

    Under `vmap`, `lax.cond` would run the function always; this runs it only for the items that
    need it. `function` must not close over traced values.
    """

    @custom_vmap
    def choose(needed: Array, value: Result, rest: Any) -> Result:
        return lax.cond(needed, function, lambda value, *_: value, value, *rest)

    @choose.def_vmap
    def choose_each(size: int, batched: Any, *arguments: Any) -> Any:
        needed, value, rest = jax.tree.map(
            lambda has_axis, a: a if has_axis else jnp.broadcast_to(a, (size, *jnp.shape(a))),
            tuple(batched),
            arguments,
        )

        def one_by_one(value: Result, needed: Array, rest: Any) -> Result:
            return lax.map(lambda item: choose(*item), (needed, value, rest))

        result = rarely(needed.any(), one_by_one, value, needed, rest)
        return result, jax.tree.map(lambda _: True, result)

    return choose(needed, value, rest)


def once(value: Array) -> Array:
    """The same floats, computed once.

    XLA would rather repeat a long formula in every loop that uses its result, and compiling those
    copies takes seconds.
    """
    return lax.optimization_barrier(value)
