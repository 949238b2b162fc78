"""Maps between constrained entries and unconstrained coordinates, with some entries held.

A transform covers one stretch of a parameter's entries. `constrain(u, values)` gives all of the
stretch's entries, reading the held ones from `values`; `unconstrain(values)` gives `u`; `edges`
says for each coordinate whether -inf and +inf approach a finite edge. Arrays are [..., entries].
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import jax
import numpy as np

from jaxest.models.arrays import Array, join, namespace, part, runs

# A value on an edge is taken to be this far inside, so that its coordinate is finite.
NEAREST_TO_EDGE = 1e-300
# Up to this length a running sum is spelt out, which differentiates into plain scalar arithmetic.
LONGEST_UNROLLED = 8

type Edges = list[tuple[bool, bool]]


class Transform(Protocol):
    """The map for one stretch of entries."""

    @property
    def edges(self) -> Edges:
        """For each coordinate, whether -inf and +inf approach a finite edge."""

    def constrain(self, u: Array, values: Array) -> Array:
        """All entries, from the coordinates and the held entries of `values`."""

    def unconstrain(self, values: Array) -> Array:
        """The coordinates of `values`, or of a feasible point if they conflict with held ones."""


def logistic(u: Array) -> Array:
    """1 / (1 + exp(-u)), on NumPy or JAX."""
    return jax.lax.logistic(u) if isinstance(u, jax.Array) else np.exp(-np.logaddexp(0.0, -u))


def wrapped(angles: Array, period: Array) -> Array:
    """Angles brought into (-period/2, period/2]. Where the period is 0 they are left alone."""
    if not np.any(period):
        return angles
    xp, length = namespace(angles), np.where(period > 0, period, 1.0)
    return angles - length * xp.where(period > 0, xp.ceil(angles / length - 0.5), 0.0)


def log_gap(gap: Array) -> Array:
    """The logarithm of a distance from an edge, finite even on the edge."""
    xp = namespace(gap)
    return xp.log(xp.where(gap < NEAREST_TO_EDGE, NEAREST_TO_EDGE, gap))


def _running(x: Array, *, product: bool = False) -> Array:
    if x.shape[-1] > LONGEST_UNROLLED:
        xp = namespace(x)
        return (xp.cumprod if product else xp.cumsum)(x, axis=-1)
    entries = (part(x, j, j + 1) for j in range(x.shape[-1]))
    return join(list(accumulate(entries, lambda a, b: a * b if product else a + b)))


def _break_stick(u: Array) -> Array:
    """Shares that sum to one, one more than `u` has.

    Unlike with a softmax, each face of the simplex is reached by a single coordinate.
    """
    count = u.shape[-1]
    taken, left = logistic(u), _running(logistic(-u), product=True)
    middle = [part(taken, 1, count) * part(left, 0, count - 1)] if count > 1 else []
    return join([part(taken, 0, 1), *middle, part(left, count - 1, count)])


def _mend_stick(shares: Array) -> Array:
    """The inverse of `_break_stick`, for shares with any total."""
    later = _running(shares[..., :0:-1])[..., ::-1]
    return log_gap(shares[..., :-1]) - log_gap(later)


@dataclass(frozen=True)
class Bounded:
    """Free entries with ranges of their own, all finite at the same ends."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def edges(self) -> Edges:
        """The finite ends."""
        return [(self.low[0] > -np.inf, self.high[0] < np.inf)] * len(self.low)

    def _limits(self) -> tuple[Array, Array]:
        low, high = (
            end[0] if len(set(end)) == 1 else np.array(end) for end in (self.low, self.high)
        )
        return low, high

    def constrain(self, u: Array, values: Array) -> Array:
        """The identity, an exponential or a logistic curve."""
        (below, above), (low, high), xp = self.edges[0], self._limits(), namespace(u)
        if not below:
            return high - xp.exp(-u) if above else u
        gap = logistic(u) if above else xp.exp(u)
        if above and np.any(high - low != 1):
            gap = gap * (high - low)
        entries = low + gap if np.any(low) else gap
        # Rounding can carry low + (high - low) past high.
        return xp.minimum(entries, high) if above and np.any(low + (high - low) > high) else entries

    def unconstrain(self, values: Array) -> Array:
        """The identity, a logarithm or a logit."""
        (below, above), (low, high) = self.edges[0], self._limits()
        if not (below or above):
            return values
        return (log_gap(values - low) if below else 0) - (log_gap(high - values) if above else 0)


class Held:
    """Entries that are all held."""

    @property
    def edges(self) -> Edges:
        """There are no coordinates."""
        return []

    def constrain(self, u: Array, values: Array) -> Array:
        """The held values."""
        return values

    def unconstrain(self, values: Array) -> Array:
        """No coordinates."""
        return part(values, 0, 0)


@dataclass(frozen=True)
class Simplex:
    """Probabilities: the entries that are not held share what the held ones leave."""

    held: tuple[bool, ...]

    @property
    def edges(self) -> Edges:
        """At -inf an entry vanishes; at +inf all later ones do."""
        return [(True, True)] * (self.held.count(False) - 1)

    def _gather(self, values: Array, held: bool) -> Array:
        return join([part(values, a, b) for key, a, b in runs(self.held) if key == held])

    def constrain(self, u: Array, values: Array) -> Array:
        """Break a stick as long as the mass that is left."""
        if not any(self.held):
            return _break_stick(u)
        left = 1.0 - self._gather(values, True).sum(axis=-1, keepdims=True)
        left = namespace(left).maximum(left, 0.0)
        shares = left * _break_stick(u) if self.edges else left
        pieces, used = [], 0
        for held, a, b in runs(self.held):
            pieces.append(part(values, a, b) if held else part(shares, used, used + b - a))
            used += 0 if held else b - a
        return join(pieces)

    def unconstrain(self, values: Array) -> Array:
        """Only the ratios of the free entries count, so no start conflicts with held ones."""
        return _mend_stick(self._gather(values, False)) if self.edges else part(values, 0, 0)


@dataclass(frozen=True)
class Ordered:
    """An increasing vector: each run of free entries stays between its held neighbours."""

    held: tuple[bool, ...]

    @property
    def edges(self) -> Edges:
        """An edge is a tie with a neighbour."""
        size = len(self.held)
        return [
            (a > 0 or (b == size and j > 0), b < size)
            for held, a, b in runs(self.held)
            if not held
            for j in range(a, b)
        ]

    def constrain(self, u: Array, values: Array) -> Array:
        """Add up positive gaps from a held neighbour, or from the first entry."""
        size, xp = len(self.held), namespace(u)
        pieces, used = [], 0
        for held, a, b in runs(self.held):
            if held:
                pieces.append(part(values, a, b))
                continue
            own = part(u, used, used + b - a)
            used += b - a
            if a > 0 and b < size:
                low, high = part(values, a - 1, a), part(values, b, b + 1)
                inside = low + (high - low) * _running(part(_break_stick(own), 0, b - a))
                pieces.append(xp.minimum(inside, high))
            elif a > 0:
                pieces.append(part(values, a - 1, a) + _running(xp.exp(own)))
            elif b < size:
                pieces.append(part(values, b, b + 1) - _running(xp.exp(-own)[..., ::-1])[..., ::-1])
            else:
                pieces.append(_running(join([part(own, 0, 1), xp.exp(part(own, 1, size))])))
        return join(pieces)

    def unconstrain(self, values: Array) -> Array:
        """A run that is not strictly between its held neighbours is spaced evenly instead."""
        size, xp = len(self.held), namespace(values)
        if not any(self.held):
            return join([part(values, 0, 1), log_gap(xp.diff(values, axis=-1))])
        pieces = []
        for held, a, b in runs(self.held):
            if held:
                continue
            gaps = xp.diff(part(values, max(a - 1, 0), min(b + 1, size)), axis=-1)
            spacing = xp.abs(gaps).mean(axis=-1, keepdims=True)
            feasible = (gaps > 0).all(axis=-1, keepdims=True)
            gaps = xp.where(feasible, gaps, xp.where(spacing > 0, spacing, 1.0))
            if a > 0 and b < size:
                pieces.append(_mend_stick(gaps))
            else:
                pieces.append(log_gap(gaps) if a > 0 else -log_gap(gaps))
        return join(pieces)
