"""Running the same array code on NumPy values and on JAX tracers."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# A NumPy array, a JAX array or a tracer.
type Array = Any
# One array, or a dict of them; the first axis counts rows.
type Data = Any
type Params = dict[str, Array]


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any array is JAX's, else NumPy, which costs no dispatch and no compilation."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def is_traced(tree: Any) -> bool:
    """Whether any leaf is a tracer, whose value cannot be looked at."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def part(array: Array, start: int, stop: int) -> Array:
    """`array[..., start:stop]`, leaving nothing in a jaxpr when that is all of it."""
    if start == 0 and stop == array.shape[-1]:
        return array
    if isinstance(array, jax.Array):
        return jax.lax.slice_in_dim(array, start, stop, axis=array.ndim - 1)
    return array[..., start:stop]


def join(pieces: Sequence[Array]) -> Array:
    """Concatenate along the last axis, leaving nothing in a jaxpr for a single piece."""
    filled = [piece for piece in pieces if piece.shape[-1]] or pieces[:1]
    return filled[0] if len(filled) == 1 else namespace(*filled).concatenate(filled, axis=-1)


def runs(keys: Sequence[Any]) -> Iterator[tuple[Any, int, int]]:
    """(key, start, stop) for each stretch of equal keys."""
    start = 0
    for key, members in groupby(keys):
        stop = start + sum(1 for _ in members)
        yield key, start, stop
        start = stop
