"""Expected sums, and the arithmetic that turns groups of them into estimates with errors.

It runs on NumPy in a plain call, which compiles nothing, and on JAX inside a transformation.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxest.engine.compiling import compiled, is_tracing
from jaxest.information.response import ACCURACY
from jaxest.information.sums import Sums
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.numerics.linalg import Conjugate, conjugate

# A pivot below this share of its diagonal is rounding. A quadratic in calendar years gives 1e-10.
_FLAT = 1e-12
# A Monte Carlo figure is never claimed to be better than its rounding.
ROUNDING = 1e-13
# With this many groups for each regressor, a regression understates the noise by 6% at most.
_GROUPS_PER_CONTROL = 8

_conjugate = compiled(lambda matrix: conjugate(matrix, _FLAT))


class Expected(NamedTuple):
    """Sums for groups of draws [groups, ...], or as one group, exact integrals over all rows.

    Attributes:
        factor: What the mean of the groups is multiplied by to stand for the whole sample.
        rows: How many were drawn in all; infinite if exact.
        probability: If exact, the total probability that is furthest from 1 among the rows.
        error: If exact, the largest estimated relative error.
    """

    sums: Sums
    factor: Array
    rows: Array
    probability: Array = None
    error: Array = None

    @property
    def exact(self) -> bool:
        """Whether it comes from quadrature or summation."""
        return self.error is not None

    @property
    def inaccurate(self) -> Array:
        """Whether it was meant to be exact and is not."""
        return ~(self.error <= ACCURACY) if self.exact else np.False_

    @property
    def unnormalised(self) -> Array:
        """Whether the probabilities are known not to add up to 1."""
        if not self.exact:
            return np.False_
        return ~(abs(self.probability - 1) <= ACCURACY + self.error)


def on_host_or_traced[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """A function of arrays, run quietly by NumPy, or as one compiled piece when traced."""
    on_host, traced = np.errstate(all="ignore")(function), jax.jit(function)
    return wraps(function)(lambda *given: (traced if is_tracing() else on_host)(*given))


def held_still(arrays: Any) -> Any:
    """The same values, with no derivative."""
    return jax.lax.stop_gradient(arrays) if is_tracing() else arrays


def eliminated(matrix: Array) -> Conjugate:
    """The elimination of an information matrix, in the kind of array that it came in."""
    found = _conjugate(matrix)
    return found if isinstance(matrix, jax.Array) else jax.tree.map(np.asarray, found)


def root_of(flat: Conjugate) -> Array:
    """R with R R' the inverse on the kept coordinates."""
    xp = namespace(flat.pivots)
    return xp.where(
        flat.kept, flat.directions / xp.sqrt(xp.where(flat.kept, flat.pivots, 1.0)), 0.0
    )


def mean_and_error(groups: Array, exact: bool) -> tuple[Array, Array]:
    """The mean of [groups, ...] and its Monte Carlo standard error."""
    xp, mean = namespace(groups), groups.mean(axis=0)
    if exact:
        return mean, xp.zeros_like(mean)
    still = held_still(groups)
    error = still.std(axis=0, ddof=1) / np.sqrt(len(groups))
    return mean, xp.maximum(error, ROUNDING * xp.abs(still.mean(axis=0)))


def controlled(groups: Array, scores: Array) -> Array:
    """Groups [groups, k, k], less their regression on scores [groups, k] whose mean is zero.

    In a full exponential family the curvature is linear in the score, so no noise is left.
    """
    count, k = scores.shape
    if count < _GROUPS_PER_CONTROL * k:
        return groups
    still = held_still((groups, scores))
    values, controls = ((a - a.mean(axis=0)).reshape(count, -1) for a in still)
    root = root_of(eliminated(controls.T @ controls))
    slopes = root @ ((controls @ root).T @ values)
    return groups - (scores @ slopes).reshape(groups.shape)
