"""The careful way to where a profile falls to its cutoff: walk out by refits, then close in.

Many rays are followed in step, so that each round of refits is one batch.
"""

from enum import IntEnum

import numpy as np

from jaxest.fitting.status import Cause
from jaxest.inference.constrained import WIDTHS_IN_A_STEP, Constrained, Spot
from jaxest.inference.fitted import height_tolerance


class End(IntEnum):
    """How a ray ended. Users see the lower-case names."""

    CLOSED = 0
    BOUNDARY = 1
    OPEN = 2
    BETTER_MAXIMUM = 3
    FAILED = 4


_WALKING = -1
_MOST_ROUNDS = 200
# On the root of the deviance over that of the cutoff.
_TOLERANCE = 1e-9
# A bracket narrower than this share of its place cannot be split to any purpose.
_NARROW = 1e-10
# Across such a bracket, a change in the root above this is a jump and not rounding.
_JUMP = 1e-4
# Steps grow slowly for this many standard errors, so as not to stride over another maximum.
_NEAR, _SLOW_GROWTH, _FAST_GROWTH = 10.0, 1.4, 4.0
# A profile has levelled off when a fourfold step adds less than these shares of the deviance so
# far and of what the cutoff still lacks. It is open if that happens twice, this far out.
_OF_DEVIANCE, _OF_REMAINDER, _FAR = 1e-2, 1e-3, 1e3
# How far a profile with no drop at all is followed, where the fit ran off and where it is a ridge.
_FAR_AT_A_LIMIT, _FAR_ON_A_RIDGE = 1e2, 1e5
# A penalty that has not led to the end in this many rounds is too wide for the profile's shape.
_ROUNDS_A_WIDTH = 12


class Search:
    """Rays from the fits to datasets `which` [n], and how far each has got.

    Attributes:
        status: An `End` for each ray, once `run` has returned.
        inner: The last point inside the cutoff. In the end it is the end, or the better point.
    """

    def __init__(
        self,
        refit: Constrained,
        which: np.ndarray,
        direction: np.ndarray,
        units: np.ndarray,
        cutoff: np.ndarray,
        cause: np.ndarray,
    ) -> None:
        """`direction` [n, q] is about a standard error long, and `units` [n, q] are such errors.

        `cutoff` [n] is the deviance at the end; `cause` [n] is why the scalars have no error.
        """
        self.refit, self.which, self.direction, self.units = refit, which, direction, units
        self.cutoff, self.cause = cutoff, cause
        self.inner, self.outer = refit.summits(which), refit.summits(which)
        self.top, self.origin = self.inner.loglik.copy(), self.inner.scalars.copy()
        self.low, self.high = self._limits()
        count = len(which)
        self.status = np.full(count, _WALKING)
        self.step = np.sqrt(cutoff) / 2
        self.bracketed, self.retrying = np.zeros((2, count), bool)
        self.levelled, self.splits, self.moved_last = np.zeros((3, count), int)
        self.misses = np.zeros((count, 2))  # of the inner and outer roots, as Illinois scales them
        self.gain = height_tolerance(self.top, refit.fitted.outcome.causes[which])

    @np.errstate(all="ignore")
    def run(self) -> Search:
        """Follow every ray to its end."""
        self.status[self._room(self.origin, slice(None)) <= 0] = End.BOUNDARY
        for _ in range(_MOST_ROUNDS):
            rows = np.flatnonzero(self.status == _WALKING)
            if not len(rows):
                break
            centre, width = self._propose(rows)
            self._absorb(rows, self.refit(self.which[rows], centre, width, self.inner.start[rows]))
        self.status[self.status == _WALKING] = End.FAILED
        return self

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The range [n, q] that the scalars are known to lie in. An angle's is one turn."""
        layout, index = self.refit.fitted.layout, self.refit.index
        if self.refit.formula.steps is not None:
            return np.full_like(self.origin, -np.inf), np.full_like(self.origin, np.inf)
        half = np.where(layout.period > 0, layout.period / 2, np.inf)[index]
        low, high = layout.low[index], layout.high[index]
        return np.maximum(low, self.origin - half), np.minimum(high, self.origin + half)

    def _room(self, scalars: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """How far each ray can go on before it leaves the range."""
        direction = self.direction[rows]
        gaps = np.where(direction > 0, self.high[rows], self.low[rows]) - scalars
        return np.where(direction == 0, np.inf, gaps / direction).min(axis=1)

    def _along(self, change: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The distance along each ray that a change [n, q] in the scalars makes."""
        heading = self.direction[rows] / self.units[rows]
        return (change / self.units[rows] * heading).sum(axis=1) / (heading**2).sum(axis=1)

    def _root(self, spots: Spot, rows: np.ndarray) -> np.ndarray:
        """The root of the deviance, on a scale where the cutoff is 1."""
        return np.sqrt(np.maximum(2 * (self.top[rows] - spots.loglik), 0) / self.cutoff[rows])

    def _propose(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres [n, q] to try next, and the widths of their penalties."""
        inner, outer, step = self.inner.take(rows), self.outer.take(rows), self.step[rows]
        width = self.units[rows] * (step / WIDTHS_IN_A_STEP)[:, None]
        width /= 10.0 ** (self.splits[rows, None] // _ROUNDS_A_WIDTH)
        # Overshooting the edge and clipping lands on it exactly.
        step = np.minimum(step, self._room(inner.scalars, rows) * (1 + _NARROW))
        ahead = inner.scalars + step[:, None] * self.direction[rows]
        ahead = np.clip(ahead, self.low[rows], self.high[rows])

        below, above = self.misses[rows].T
        share = np.where(
            above > 2, np.maximum(below / (below - above), 0.1), below / (below - above)
        )
        at_edge = self._room(outer.scalars, rows) <= 0
        share = np.where(np.isinf(above), np.where(at_edge, 0.9, 0.5), share)
        share = np.where(self.retrying[rows], 1.0, share)[:, None]
        near, far = (spot.scalars - spot.slope * width**2 for spot in (inner, outer))
        return np.where(self.bracketed[rows, None], (1 - share) * near + share * far, ahead), width

    def _absorb(self, rows: np.ndarray, spots: Spot) -> None:
        root, before = self._root(spots, rows), self._root(self.inner.take(rows), rows)
        inside, bracketed, retried = root < 1, self.bracketed[rows], self.retrying[rows]
        progress = self._along(spots.scalars - self.inner.scalars[rows], rows)
        to_edge = bracketed & (self._room(self.outer.scalars[rows], rows) <= 0)
        to_edge &= np.isinf(self.outer.loglik[rows])
        better = spots.loglik > self.top[rows] + self.gain[rows]
        found = (np.abs(root - 1) < _TOLERANCE) & spots.sure
        self.inner.put(rows[inside | found], spots.take(inside | found))
        self.outer.put(rows[~inside], spots.take(~inside))
        self._rescale_misses(rows, root, before)

        # Only a penalty can fall short of its centre: the function is near the end of its range.
        walked = inside & ~bracketed
        short = walked & (progress < self.step[rows] / 2) & (not self.refit.holds)
        far = self._along(self.inner.scalars[rows] - self.origin[rows], rows)
        growth = np.where(short, 0.1, np.where(far < _NEAR, _SLOW_GROWTH, _FAST_GROWTH))
        self.step[rows] *= np.where(walked, growth, 1.0)
        added = np.abs(root**2 - before**2)
        level = (added < _OF_DEVIANCE * root**2) & (added < _OF_REMAINDER * (1 - root**2))
        counted = (walked & ~short) | (inside & to_edge)
        self.levelled[rows[counted]] = np.where(level, self.levelled[rows] + 1, 0)[counted]
        levelled, cause = self.levelled[rows], self.cause[rows]
        root_in, root_out = (self._root(s.take(rows), rows) for s in (self.inner, self.outer))
        flat = (cause >= Cause.RIDGE) & (root_in**2 * self.cutoff[rows] < 2 * self.gain[rows])
        flat_far = far > np.where(cause == Cause.RISING, _FAR_AT_A_LIMIT, _FAR_ON_A_RIDGE)

        # A refit from afar can miss the top, so a jump is believed only when seen from close by.
        self.bracketed[rows] = (bracketed | ~inside) & ~(retried & inside)
        self.splits[rows] = np.where(self.bracketed[rows], self.splits[rows] + 1, 0)
        place = np.abs(self.inner.scalars[rows]) + _NARROW * self.units[rows]
        gap = np.abs(self.outer.scalars[rows] - self.inner.scalars[rows])
        narrow = self.bracketed[rows] & (gap <= _NARROW * place).all(axis=1)
        self.retrying[rows] = narrow
        sure, cliff = self.outer.sure[rows], retried & ~inside

        rules = [
            (better, End.BETTER_MAXIMUM),
            (found | (narrow & sure & (root_out - root_in < _JUMP)), End.CLOSED),
            (inside & (self._room(spots.scalars, rows) <= 0), End.BOUNDARY),
            (short & (progress < _TOLERANCE), End.BOUNDARY),
            (to_edge & ((levelled >= 2) | narrow), End.BOUNDARY),
            (walked & (((levelled >= 2) & (far > _FAR)) | (flat & flat_far)), End.OPEN),
            # Far out on a plateau, a cliff is overflow.
            (cliff & (far > _NEAR) & ((levelled > 0) | flat), End.OPEN),
            (cliff & (sure | np.isinf(root)), End.BOUNDARY),
            (cliff, End.FAILED),
        ]
        self.status[rows] = np.select([r[0] for r in rules], [r[1] for r in rules], _WALKING)
        limit = rows[to_edge & (self.status[rows] == End.BOUNDARY)]
        self.inner.scalars[limit] = self.outer.scalars[limit]

    def _rescale_misses(self, rows: np.ndarray, root: np.ndarray, before: np.ndarray) -> None:
        """The Illinois rule: an end of the bracket that stays twice counts for half."""
        side, bracketed = (root >= 1).astype(int), self.bracketed[rows]
        self.misses[rows[~bracketed], 0] = before[~bracketed] - 1
        again = bracketed & (self.moved_last[rows] == side)
        self.misses[rows[again], 1 - side[again]] /= 2
        self.misses[rows, side], self.moved_last[rows] = root - 1, side
