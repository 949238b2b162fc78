"""From sums of scores to the information, and to the tests that a bound must pass.

It runs on NumPy for plain calls, which compiles nothing, and on JAX inside a transformation.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxest.engine.compiling import compiled
from jaxest.information.response import ACCURACY
from jaxest.information.sums import Sums
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.numerics.linalg import Conjugate, conjugate

# A pivot below this share of its diagonal is rounding. A quadratic in calendar years gives 1e-10.
_FLAT = 1e-12
# A sum is too far from zero beyond this many standard errors plus this many of its largest terms.
# The second part (as in Bernstein's inequality) holds false alarms down for rare or wild scores.
_STANDARD_ERRORS = 4.5
_LARGEST_TERMS = 8.0
# Events with this expected count may all have failed to turn up, as far as a test is concerned.
_UNSEEN_EVENTS = 30.0
# Below this, in units of one row's score, a departure is rounding or quadrature error.
_NEGLIGIBLE = 1e-6
# Slopes and curvatures of a smooth function match their finite differences far better than this.
_MISMATCH = 1e-3
# A second difference across a kink is biased by a few times its step.
_KINK_TOLERANCE = 0.1
# The relative spread of one squared score beyond which, beside an edge, its mean may be infinite.
_WILD = 20.0
# A Monte Carlo figure is never claimed to be better than its rounding.
_ROUNDING = 1e-13
# With this many groups for each regressor, a regression understates the noise by 6% at most.
_GROUPS_PER_CONTROL = 8

_conjugate = compiled(lambda matrix: conjugate(matrix, _FLAT))


class Expected(NamedTuple):
    """Sums for groups of draws [groups, ...], or as one group, exact integrals over all rows.

    Attributes:
        factor: What the mean of the groups is multiplied by to stand for the whole sample.
        probability: If exact, the total probability that is furthest from 1 among the rows.
        error: If exact, the largest estimated relative error.
    """

    sums: Sums
    factor: Array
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


class Evidence(NamedTuple):
    """The outcome of each test. Arrays are bool[k] unless stated, and True is a fault.

    Attributes:
        unusable: bool. The likelihood is not finite on its own data, or its integrals failed.
        undefined: The score is not finite.
        off_centre: The score's mean is not zero.
        starved: That cannot be told, because the events that carry the information are too rare.
        moving: The edge of the support moves with this coordinate, and it matters.
        wrong_slope: Autodiff and finite differences disagree.
        kinked: bool. The autodiff Hessian misses some of the curvature. No fault by itself.
        disagree: The two forms of the information differ.
        flat: The elimination of the score form, which shows its rank.
        use_hessian: bool. The Hessian form is valid, and has the smaller Monte Carlo error.
    """

    unusable: Array
    undefined: Array
    off_centre: Array
    starved: Array
    moving: Array
    wrong_slope: Array
    kinked: Array
    disagree: Array
    flat: Conjugate
    use_hessian: Array

    @property
    def faulty(self) -> Array:
        """Whether no bound can be quoted, for any function of the parameters."""
        each = self.undefined | self.off_centre | self.starved | self.moving | self.wrong_slope
        return self.unusable | (each | self.disagree).any()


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
    still = groups if xp is np else jax.lax.stop_gradient(groups)
    error = still.std(axis=0, ddof=1) / np.sqrt(len(groups))
    return mean, xp.maximum(error, _ROUNDING * xp.abs(still.mean(axis=0)))


@np.errstate(all="ignore")
def controlled(groups: Array, scores: Array) -> Array:
    """Groups [groups, k, k], less their regression on scores [groups, k] whose mean is zero.

    In a full exponential family the curvature is linear in the score, so no noise is left.
    """
    count, k = scores.shape
    if count < _GROUPS_PER_CONTROL * k:
        return groups
    xp = namespace(groups)
    still = (groups, scores) if xp is np else jax.lax.stop_gradient((groups, scores))
    values, controls = ((a - a.mean(axis=0)).reshape(count, -1) for a in still)
    root = root_of(eliminated(controls.T @ controls))
    slopes = root @ ((controls @ root).T @ values)
    return groups - (scores @ slopes).reshape(groups.shape)


@np.errstate(all="ignore")
def evidence_of(expected: Expected, room: Array) -> Evidence:
    """Run every test. `room` [k] is each coordinate's distance from the end of its range."""
    sums, xp = expected.sums, namespace(expected.sums.outer)
    if xp is not np:
        sums, room = jax.lax.stop_gradient((sums, room))
    outer, curvature, count = sums.outer.sum(0), sums.curvature.sum(0), sums.count.sum()
    steps, diagonal = sums.differences, xp.diagonal(outer)
    flat = eliminated(outer)
    root = root_of(flat)

    # Along each coordinate, and along directions that separate correlated ones.
    directions = xp.stack([xp.eye(len(room)), root])
    scores = sums.score @ directions
    spread, bend = (((m @ directions) * directions).sum(axis=1) for m in (outer, curvature))
    off = _beyond_noise(xp.moveaxis(scores, 1, 0), _NEGLIGIBLE * xp.sqrt(spread * count))
    # An event too rare to be drawn shows in the curvature, or in the nearness of a range's end.
    unseen = xp.sqrt(_UNSEEN_EVENTS * xp.fmax(bend, 0.0))
    unseen += _UNSEEN_EVENTS * (1 / room) @ xp.abs(directions)
    rare = (xp.abs(scores.sum(axis=1)) <= unseen) & (not expected.exact)
    off_centre = (off & ~rare).any(axis=0)
    starved = off.any(axis=0) & ~off_centre.any()

    own_outer, own_curvature = (
        xp.diagonal(m, axis1=1, axis2=2) * (steps.taken > 0) for m in (sums.outer, sums.curvature)
    )
    missed = xp.abs((steps.curvature - own_curvature[:, None]).sum(axis=0)).min(axis=0)
    size = own_outer.sum(axis=0) + xp.abs(own_curvature).sum(axis=0)
    kinked = ~(missed <= _MISMATCH * size).all() | ~xp.isfinite(curvature).all()

    white_outer, white_curvature = (root.T @ m @ root for m in (sums.outer, sums.curvature))
    # Whitening magnifies rounding by the smallest pivot.
    slack = _NEGLIGIBLE + _ROUNDING * xp.where(flat.kept, diagonal / flat.pivots, 0.0).max()
    smooth_test = _beyond_noise(white_outer - white_curvature, slack).any(axis=0)
    gaps = xp.where(diagonal > 0, (own_outer[:, None] - steps.curvature) / diagonal, 0.0)
    share = xp.where(diagonal > 0, own_outer.sum(axis=0) / diagonal, 0.0).sum()
    kinked_test = _beyond_noise(gaps.sum(axis=-1), _KINK_TOLERANCE * share).all()
    # Quadrature nodes are placed for the kink at the truth, not for one a step away.
    kinked_test &= not expected.exact
    disagree = xp.where(kinked, kinked_test, smooth_test) & ~starved.any()

    noise = xp.diagonal(sums.outer, axis1=1, axis2=2).std(axis=0) * np.sqrt(len(sums.outer))
    wild = noise / diagonal * xp.sqrt(count) > _WILD
    cliff, lost = (part.sum(axis=0) > ACCURACY * count for part in (steps.cliff, steps.lost))
    moving = cliff | (lost & (wild | expected.inaccurate))
    left = [controlled(m, sums.score).var(axis=0).sum() for m in (white_curvature, white_outer)]
    quieter = left[0] < left[1]
    return Evidence(
        (sums.impossible.sum() > 0) | expected.inaccurate | expected.unnormalised,
        ~xp.isfinite(diagonal),
        off_centre,
        starved,
        moving,
        steps.slope_error.sum(axis=0) > _MISMATCH * steps.slope_size.sum(axis=0),
        kinked,
        disagree,
        flat,
        quieter & ~kinked & flat.kept.all() & ~(off.any() | disagree.any() | moving.any()),
    )


def _beyond_noise(groups: Array, tolerance: Array) -> Array:
    """Whether the sum over the first axis is further from 0 than chance and `tolerance` allow."""
    xp, deviations = namespace(groups), groups - groups.mean(axis=0)
    chance = _STANDARD_ERRORS * xp.sqrt((deviations**2).sum(axis=0))
    chance += _LARGEST_TERMS * xp.abs(deviations).max(axis=0)
    return xp.abs(groups.sum(axis=0)) > chance + tolerance
