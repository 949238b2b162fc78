"""The tests that a model must pass before its bound is quoted."""

from typing import NamedTuple

import numpy as np

from jaxest.information.averages import (
    ROUNDING,
    Expected,
    controlled,
    eliminated,
    held_still,
    on_host_or_traced,
    root_of,
)
from jaxest.information.response import ACCURACY
from jaxest.information.sums import LONG_STEPS, SHORT_STEPS
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.numerics.linalg import Conjugate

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
_KINK_TOLERANCE = 0.05
# A step h past an edge loses a mass of about h^a, and the information is finite only if a > 2.
_LEAST_POWER = 2.7
# A sum with the relative error of a count this small rests on a few draws.
_FEW_EVENTS = 100
# A right model's curvature is, over groups, about 1 or more times its score form; never this.
_DWARFED = 0.1
# The variance of a sum of scores may exceed the sum of their variances by this many of its errors.
_INFLATED = 10.0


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
        correlated: The scores of different rows are correlated.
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
    correlated: Array
    flat: Conjugate
    use_hessian: Array

    @property
    def faulty(self) -> Array:
        """Whether no bound can be quoted, for any function of the parameters."""
        each = self.undefined | self.off_centre | self.starved | self.moving | self.wrong_slope
        return self.unusable | (each | self.disagree | self.correlated).any()

    @property
    def regular(self) -> Array:
        """Whether every parameter has a bound."""
        return ~self.faulty & self.flat.kept.all()


@on_host_or_traced
def evidence_of(expected: Expected, room: Array, weighted: bool) -> Evidence:
    """Run every test. `room` [k] is each coordinate's distance from the end of its range."""
    xp = namespace(expected.sums.outer)
    expected, room = held_still((expected, room))
    sums, steps = expected.sums, expected.sums.differences
    flat = eliminated(sums.outer.sum(axis=0))
    root, diagonal = root_of(flat), _diagonals(sums.outer).sum(axis=0)
    off_centre, starved = _test_mean(expected, root, room)

    kinked, smooth, disagree_across_kink = _test_kinks(expected)
    forms = [root.T @ form @ root for form in (sums.outer, sums.curvature)]
    # Whitening magnifies rounding by the smallest pivot.
    slack = _NEGLIGIBLE + ROUNDING * xp.where(flat.kept, diagonal / flat.pivots, 0.0).max()
    gaps = forms[0] - forms[1]
    # The draws that were seen may cancel in the gap where a wilder one would not.
    beyond = _beyond_noise(gaps, slack) & (abs(gaps.sum(axis=0)) > _chance(forms[0]))
    disagree = beyond.any(axis=0)
    # Quadrature nodes are placed for the kink at the truth, not for one a step away.
    disagree = xp.where(smooth, disagree, disagree_across_kink & (not expected.exact))
    # Where a few draws carry the score form, one that never came can explain why it is too small.
    carried = _diagonals(forms[0])
    few = (len(carried) * carried.var(axis=0)).max() * _FEW_EVENTS > 1
    excess = xp.diagonal(beyond & (gaps.sum(axis=0) > 0))
    starved |= disagree & few & ~excess.any() & ~off_centre.any()
    disagree |= _swamped(expected)

    groups = len(sums.count)
    inflation = groups * sums.score.var(axis=0) / diagonal
    correlated = (inflation > 1 + _INFLATED * np.sqrt(2 / groups)) & xp.logical_not(weighted)
    evidence = Evidence(
        unusable=(sums.impossible.sum() > 0) | expected.inaccurate | expected.unnormalised,
        undefined=~xp.isfinite(diagonal),
        off_centre=off_centre,
        starved=starved,
        moving=_test_edges(expected),
        wrong_slope=steps.slope_error.sum(axis=0) > _MISMATCH * steps.slope_size.sum(axis=0),
        kinked=kinked,
        disagree=disagree & ~starved.any(),
        correlated=correlated,
        flat=flat,
        use_hessian=np.False_,
    )
    noise = [controlled(form, sums.score).var(axis=0).sum() for form in forms]
    return evidence._replace(use_hessian=evidence.regular & smooth & (noise[1] < noise[0]))


def _test_mean(expected: Expected, root: Array, room: Array) -> tuple[Array, Array]:
    """Where the score's mean is not zero, and where events are too rare to tell."""
    sums, xp = expected.sums, namespace(root)
    # Along each coordinate, and along directions that separate correlated ones.
    directions = xp.stack([xp.eye(len(room)), root])
    scores = xp.moveaxis(sums.score @ directions, 1, 0)
    spread, bend = (
        ((form.sum(axis=0) @ directions) * directions).sum(axis=1)
        for form in (sums.outer, sums.curvature)
    )
    off = _beyond_noise(scores, _NEGLIGIBLE * xp.sqrt(spread * sums.count.sum()))
    # An event too rare to be drawn shows in the curvature, or in the nearness of a range's end.
    unseen = xp.sqrt(_UNSEEN_EVENTS * xp.fmax(bend, 0.0))
    unseen += _UNSEEN_EVENTS * (1 / room) @ xp.abs(directions)
    rare = (xp.abs(scores.sum(axis=0)) <= unseen) | (sums.varied.sum() == 0)
    rare &= not expected.exact
    off_centre, starved = (off & ~rare), off & ~(off & ~rare).any()
    # A coordinate that fails by itself is a better thing to name than a direction that it spoils.
    return xp.where(off_centre[0].any(), *off_centre), starved.any(axis=0)


def _test_edges(expected: Expected) -> Array:
    """Where an edge of the support moves, and the density does not die fast enough to hide it."""
    steps, count = expected.sums.differences, expected.sums.count.sum()
    long, shorter = steps.lost.sum(axis=0)
    if expected.exact:
        steep = (long > ACCURACY * count) & expected.inaccurate
    else:
        allowed = long * (LONG_STEPS[1] / LONG_STEPS[0]) ** _LEAST_POWER + 1
        steep = shorter > allowed + _STANDARD_ERRORS * allowed**0.5
    return steep | (steps.cliff.sum(axis=0) > ACCURACY * count)


def _test_kinks(expected: Expected) -> tuple[Array, Array, Array]:
    """From second differences: is there a kink, is there surely none, and do the forms disagree?"""
    sums, steps, xp = expected.sums, expected.sums.differences, namespace(expected.sums.outer)
    outer, curvature = (_diagonals(m) * (steps.taken > 0) for m in (sums.outer, sums.curvature))
    missed = xp.abs((steps.curvature - curvature[:, None]).sum(axis=0))
    sure = _sure(expected)
    missed = xp.where(sure[1], missed.min(axis=0), missed[0])
    size = (outer + xp.abs(curvature)).sum(axis=0)
    kinked = ((size > 0) & ~(missed <= _MISMATCH * size)).any() | ~xp.isfinite(sums.curvature).all()

    total = _diagonals(sums.outer).sum(axis=0)
    units = xp.where(total > 0, 1 / total, 0.0)
    gaps = (outer[:, None] - steps.curvature) @ units
    coarse, fine = _beyond_noise(gaps, _KINK_TOLERANCE * outer.sum(axis=0) @ units)
    # The finer step is far noisier, so it overrules only where it shows the other to be too long.
    disagree = coarse & (fine | ~_beyond_noise(gaps[:, 0] - gaps[:, 1], 0.0)) & sure[0]
    return kinked, ~kinked & sure[0], disagree


def _swamped(expected: Expected) -> Array:
    """Where the score form dwarfs the curvature, in data so wild that no sum beats its noise."""
    sums, steps, xp = expected.sums, expected.sums.differences, namespace(expected.sums.outer)
    curvature = xp.fmax(abs(_diagonals(sums.curvature)) * steps.taken, abs(steps.curvature[:, 0]))
    ratio = (curvature / _diagonals(sums.outer)).sum(axis=0) / steps.taken.sum(axis=0)
    return (ratio < _DWARFED) & _sure(expected)[0] & (not expected.exact)


def _sure(expected: Expected) -> Array:
    """bool[2]: whether each step for curvature carries enough rows across a kink to show it."""
    sums = expected.sums
    tried = (sums.differences.taken.sum(axis=0) > 0).sum()
    rows = (expected.rows * sums.count.sum()) ** 0.5 / tried
    return rows * np.array(SHORT_STEPS[:2]) > _UNSEEN_EVENTS


def _diagonals(groups: Array) -> Array:
    return namespace(groups).diagonal(groups, axis1=1, axis2=2)


def _beyond_noise(groups: Array, tolerance: Array) -> Array:
    """Whether the sum over the first axis is further from 0 than chance and `tolerance` allow."""
    return abs(groups.sum(axis=0)) > _chance(groups) + tolerance


def _chance(groups: Array) -> Array:
    deviations = abs(groups - groups.mean(axis=0))
    spread = (deviations**2).sum(axis=0) ** 0.5
    return _STANDARD_ERRORS * spread + _LARGEST_TERMS * deviations.max(axis=0)
