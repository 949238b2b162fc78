"""Symmetric matrices, by elimination in plain array arithmetic.

LAPACK is slow on a batch of tiny matrices.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

# Up to this order the elimination is spelt out in scalars, which XLA fuses across a batch.
_LARGEST_UNROLLED = 6


def diagonal(matrix: Array) -> Array:
    """`jnp.diagonal` as a slice, which XLA fuses with its neighbours."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def fold(combine: Callable[[Array, Array], Array], array: Array) -> Array:
    """Reduce the last axis by a ufunc such as `jnp.add`, spelt out if it is short."""
    if array.shape[-1] > _LARGEST_UNROLLED:
        return combine.reduce(array, axis=-1)  # type: ignore[attr-defined]
    entries = (lax.index_in_dim(array, j, -1, keepdims=False) for j in range(array.shape[-1]))
    return functools.reduce(combine, entries)


def dot(a: Array, vector: ArrayLike) -> Array:
    """`a @ vector`, in a form that XLA fuses with its neighbours when the arrays are tiny."""
    return fold(jnp.add, a * vector)


class Conjugate(NamedTuple):
    """Directions that make a symmetric matrix M diagonal.

    Attributes:
        directions: [k, k]. Column j is unit vector j, less its M-projection on the earlier kept
            coordinates; if j is not kept, on all the kept ones, so that it spans M's null space.
        pivots: [k]. The quadratic form of each column, when its turn came.
        kept: bool[k]. Whether the pivot was positive beyond rounding.
    """

    directions: Array
    pivots: Array
    kept: Array

    @property
    def root(self) -> Array:
        """R with R R' the inverse of M on the kept coordinates, and zero on the others."""
        scale = lax.rsqrt(jnp.where(self.kept, self.pivots, 1.0))
        return jnp.where(self.kept, self.directions * scale, 0.0)


def conjugate(matrix: Array, threshold: float = 0.0, skip: ArrayLike = False) -> Conjugate:
    """Eliminate coordinates in order, passing over those in `skip` and those that depend on others.

    A coordinate is kept if its pivot exceeds `threshold` times its own diagonal entry, so nothing
    depends on the units of any coordinate.
    """
    order = matrix.shape[0]
    index = np.arange(order)
    floors = jnp.where(skip, jnp.inf, threshold * jnp.abs(diagonal(matrix)))

    def eliminate(j: Array, state: tuple[Array, Conjugate]) -> tuple[Array, Conjugate]:
        rest, (directions, pivots, kept) = state
        row = rest[j]
        good = (row[j] > floors[j]) & (row[j] < jnp.inf)
        multiples = row / row[j]
        multiples = jnp.where(good & ~kept & (index != j) & jnp.isfinite(multiples), multiples, 0.0)
        rest -= jnp.where(multiples != 0, row[:, None] * multiples, 0.0)
        directions -= directions[:, j, None] * multiples
        here = index == j
        return rest, Conjugate(directions, jnp.where(here, row[j], pivots), kept | (here & good))

    start = Conjugate(jnp.eye(order), jnp.zeros(order), jnp.zeros(order, bool))
    return lax.fori_loop(0, order, eliminate, (matrix, start))[1]


def inverse_root(matrix: Array) -> tuple[Array, Array]:
    """R with R R' the inverse of a positive definite matrix, and each pivot over its diagonal.

    A pivot that is not positive counts as its absolute value, so R R' is always positive definite
    and gives a direction of ascent.
    """
    order = matrix.shape[0]
    if order <= _LARGEST_UNROLLED:
        return _unrolled_inverse_root(matrix)
    index = np.arange(order)

    def eliminate(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Later columns hold the directions above row j and what is left of the matrix below it.
        work, pivots = state
        column = work[:, j]
        multiples = jnp.where(index > j, column / _positive(column[j]), 0.0)
        work = jnp.where((index[:, None] == j) & (index > j), 0.0, work)
        work -= jnp.where(index == j, 1.0, column)[:, None] * multiples
        return work, jnp.where(index == j, column[j], pivots)

    work, pivots = lax.fori_loop(0, order, eliminate, (matrix, jnp.zeros(order)))
    directions = jnp.triu(work, 1) + jnp.eye(order)
    return directions * lax.rsqrt(_positive(pivots)), pivots / jnp.abs(diagonal(matrix))


def _positive(pivot: Array) -> Array:
    return jnp.where(pivot == 0, 1.0, jnp.abs(pivot))


def _unrolled_inverse_root(matrix: Array) -> tuple[Array, Array]:
    order = matrix.shape[0]
    work = [[matrix[i, j] for j in range(order)] for i in range(order)]
    original = [work[j][j] for j in range(order)]
    for j in range(order):
        reciprocal = 1.0 / _positive(work[j][j])
        for later in range(j + 1, order):
            multiple = work[later][j] * reciprocal
            work[j][later] = -multiple
            for i in (*range(j), *range(later, order)):
                work[i][later] -= work[i][j] * multiple
    scales = [lax.rsqrt(_positive(work[j][j])) for j in range(order)]
    zero = jnp.zeros(())
    entries = [
        work[i][j] * scales[j] if i < j else scales[j] if i == j else zero
        for i in range(order)
        for j in range(order)
    ]
    pivots = [work[j][j] / jnp.abs(original[j]) for j in range(order)]
    return jnp.stack(entries).reshape(order, order), jnp.stack(pivots)
