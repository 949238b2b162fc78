"""Checking a sampler's arguments, and marking the draws of invalid traced parameters."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxest.errors import ModelError, require_float64

type Shape = int | Sequence[int]

# Counts are carried in float64, which holds every whole number up to 9e15.
LARGEST_COUNT = 1e15


@dataclasses.dataclass(frozen=True)
class Range:
    """The legal values of a parameter. `holds` takes NumPy and JAX arrays, and rejects NaN."""

    words: str
    holds: Callable[[Any], Any]


FINITE = Range("finite", lambda x: abs(x) < np.inf)
POSITIVE = Range("positive and finite", lambda x: (x > 0) & (x < np.inf))
PROBABILITY = Range("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
POSITIVE_PROBABILITY = Range("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))
RATE = Range(f"from 0 to {LARGEST_COUNT:g}", lambda x: (x >= 0) & (x <= LARGEST_COUNT))
TRIALS = Range(f"a whole number {RATE.words}", lambda x: RATE.holds(x) & (x.round() == x))


def checked(
    sampler: str, shape: Shape | None, **params: tuple[ArrayLike, Range]
) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of the draws and the parameters in float64. Invalid concrete values raise."""
    require_float64()
    values = [_parameter(sampler, name, *given) for name, given in params.items()]
    shapes = [value.shape for value in values]
    if shape is None:
        return np.broadcast_shapes(*shapes), values
    sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))  # type: ignore[arg-type]
    if min(sizes, default=0) < 0:
        raise ModelError(f"random.{sampler}: shape is {sizes}, but sizes cannot be negative.")
    for name, own in zip(params, shapes, strict=True):
        trailing = zip(reversed(own), reversed(sizes), strict=False)
        if len(own) > len(sizes) or any(have not in (1, want) for have, want in trailing):
            raise ModelError(
                f"random.{sampler}: {name} has shape {own}, which does not broadcast to the "
                f"requested shape {sizes}. Leave shape out to get one draw for each value."
            )
    return sizes, values


def _parameter(sampler: str, name: str, value: ArrayLike, legal: Range) -> Any:
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))
    array = jnp.asarray(value) if traced else np.asarray(value)
    if array.dtype.kind in "cSU":
        raise ModelError(f"random.{sampler}: {name} must be real numbers, not {array.dtype}.")
    array = array.astype(np.float64, copy=False)
    if not traced and not (valid := legal.holds(array)).all():
        at = tuple(np.argwhere(~valid)[0].tolist())
        where = f"{name}{list(at)}" if at else name
        raise ModelError(f"random.{sampler}: {where} is {array[at]}, but must be {legal.words}.")
    return array


def output_type(
    sampler: str, dtype: DTypeLike | None, default: type, *, counts: bool = False
) -> Any:
    """The type of the draws: one that has a value to mark an invalid draw with."""
    chosen = jnp.dtype(default if dtype is None else dtype)
    if jnp.issubdtype(chosen, jnp.floating) or (counts and chosen.kind == "i"):
        return chosen
    kinds = "a signed integer or float type" if counts else "a float type"
    raise ModelError(f"random.{sampler}: dtype is {chosen}, but must be {kinds}.")


def marked(draws: Array, valid: Array, dtype: DTypeLike) -> Array:
    """Draws as `dtype`; NaN or the most negative integer where invalid or too large for it."""
    if jnp.issubdtype(dtype, jnp.floating):
        return jnp.where(valid, draws, jnp.nan).astype(dtype)
    limits = jnp.iinfo(dtype)
    # Only a repaired `jax.random` call can ask for an unsigned type; there zero would be plausible.
    mark = np.array(limits.min or limits.max, dtype)
    return jnp.where(valid & (draws <= float(limits.max)), draws.astype(dtype), mark)
