"""The transform of a covariance matrix, through its Cholesky factor L.

Entries are the lower triangle, row by row. A free variance has log L[i, i] as its coordinate and a
free covariance has L[i, j]. A held covariance fixes its L[i, j]. Where a variance is held, the
row's free coordinates are the inverse tanh of partial correlations, so they cannot overspend it.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from jaxest.models.arrays import Array, join, namespace, part
from jaxest.models.transforms import Edges, log_gap

# A start that conflicts with held entries has its free deviations doubled up to this many times.
MOST_DOUBLINGS = 60

type Factor = dict[tuple[int, int], Array]


@dataclass(frozen=True)
class Covariance:
    """A positive definite matrix, some of whose entries may be held."""

    held: tuple[bool, ...]

    @property
    def _cells(self) -> list[tuple[int, int, bool, bool]]:
        """For each entry: row, column, whether it is held, and whether its row's variance is."""
        return [
            (i, j, self.held[_place(i, j)], self.held[_place(i, i)])
            for i in range(isqrt(2 * len(self.held)))
            for j in range(i + 1)
        ]

    @property
    def edges(self) -> Edges:
        """An edge is a singular matrix."""
        return [(i == j or capped, capped) for i, j, held, capped in self._cells if not held]

    def matrix(self, u: Array) -> Array:
        """The whole matrix [..., d, d] when nothing is held."""
        size, xp = isqrt(2 * len(self.held)), namespace(u)
        pieces = []
        for i in range(size):
            diagonal = _place(i, i)
            pieces += [part(u, diagonal - i, diagonal), xp.exp(part(u, diagonal, diagonal + 1))]
            pieces.append(np.zeros((*u.shape[:-1], size - 1 - i)))
        factor = join(pieces).reshape(*u.shape[:-1], size, size)
        return xp.einsum("...ik,...jk->...ij", factor, factor)

    def constrain(self, u: Array, values: Array) -> Array:
        """The lower triangle. It is NaN where no matrix has these held entries and coordinates."""
        xp = namespace(u, values)
        coordinates = (part(u, j, j + 1) for j in range(u.shape[-1]))
        factor: Factor = {}
        entries = []
        for i, j, held, capped in self._cells:
            value = _entry(values, i, j)
            if capped and j == 0:
                left = _root(_entry(values, i, i))
            if held:
                factor[i, j] = left if i == j else _solve(factor, i, j, value)
                if capped and i != j:
                    left = _root(left**2 - factor[i, j] ** 2)
            elif capped:
                coordinate = next(coordinates)
                factor[i, j], left = left * xp.tanh(coordinate), left / xp.cosh(coordinate)
            else:
                factor[i, j] = xp.exp(next(coordinates)) if i == j else next(coordinates)
            if not held:
                value = _overlap(factor, i, j) + factor[i, j] * factor[j, j]
            elif i == j:
                value = xp.where(xp.isnan(left), xp.nan, value)
            entries.append(value)
        return join(entries)

    def unconstrain(self, values: Array) -> Array:
        """The coordinates of `values`, or else of a matrix with uncorrelated free entries."""
        xp = namespace(values)
        with np.errstate(invalid="ignore", divide="ignore"):
            own, feasible = self._coordinates(values)
            if not any(self.held):
                return own
            widths = 2.0 ** np.arange(MOST_DOUBLINGS)[:, None]
            free = np.array([not held and i == j for i, j, held, _ in self._cells])
            plain, fits = self._coordinates(
                values[..., None, :] * np.where(free, widths**2, 1.0), uncorrelated=True
            )
        first = xp.argmax(fits, axis=-2, keepdims=True)
        return xp.where(feasible, own, xp.take_along_axis(plain, first, axis=-2)[..., 0, :])

    def _coordinates(self, values: Array, uncorrelated: bool = False) -> tuple[Array, Array]:
        """The coordinates, and whether they give a positive definite matrix ([..., 1])."""
        xp = namespace(values)
        factor: Factor = {}
        coordinates, feasible = [], True
        for i, j, held, capped in self._cells:
            value, variance = _entry(values, i, j), _entry(values, i, i)
            left = variance - sum(factor[i, k] ** 2 for k in range(j))
            if i == j:
                left = variance if uncorrelated and not held else left
                feasible = feasible & ((left > 0) | (held & (variance == 0)))
                factor[i, i] = _root(xp.maximum(left, 0.0))
                coordinate = log_gap(left) / 2
            elif uncorrelated and not held:
                factor[i, j] = coordinate = xp.zeros_like(value)
            else:
                factor[i, j] = coordinate = _solve(factor, i, j, value)
                if capped:
                    coordinate = xp.arctanh(_divide(coordinate, _root(left)))
            if not held:
                coordinates.append(coordinate)
        return join(coordinates), feasible


def _place(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j


def _entry(values: Array, i: int, j: int) -> Array:
    return part(values, _place(i, j), _place(i, j) + 1)


def _overlap(factor: Factor, i: int, j: int) -> Array:
    return sum(factor[i, k] * factor[j, k] for k in range(j))


def _solve(factor: Factor, i: int, j: int, value: Array) -> Array:
    """The L[i, j] that makes entry (i, j) equal `value`."""
    return _divide(value - _overlap(factor, i, j), factor[j, j])


def _divide(top: Array, bottom: Array) -> Array:
    # A variance held at zero leaves 0 / 0, where any value would do.
    return top / namespace(bottom).where(bottom == 0, 1.0, bottom)


def _root(x: Array) -> Array:
    # At zero the derivative of sqrt is infinite, and would turn a zero tangent into NaN.
    xp = namespace(x)
    return xp.where(x == 0, 0.0, xp.sqrt(xp.where(x == 0, 1.0, x)))
