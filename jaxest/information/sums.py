"""Weighted sums of scores and curvatures, and finite differences to test them against."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.likelihood import derivatives
from jaxest.models import Array, Layout
from jaxest.models.arrays import namespace

# Steps, in units that change a typical term by about 1. The long ones look for an edge of the
# support. Of the short ones, two measure curvature and all measure slope, so that one of them is
# clear of both rounding and truncation.
LONG_STEPS, SHORT_STEPS = (0.5, 0.125), (2e-2, 1e-3, 5e-5)
_STEPS = np.array([*SHORT_STEPS, *LONG_STEPS])
# A density that falls to zero like a power loses a row only once its tangent has fallen by 1.
_CLIFF_DROP = 0.5
# The length of a step, relative to the parameter, where the score gives no scale.
_BLIND_SCALE = 0.05
# A term that changes by less than this share of itself has not changed.
_ROUNDING = 1e-13


class Differences(NamedTuple):
    """What small steps along each coordinate did to the terms; [k], and zero where none was taken.

    Attributes:
        taken: Positive where steps were taken.
        slope_error: The weighted distance of the slopes from the scores.
        slope_size: The weighted size of both.
        curvature: [2, k], minus the second difference at two steps. It feels kinks.
        cliff: The weight of the rows that fell out of the support without warning.
        lost: [2, k], the weight of continuous rows that fell out of it at each long step.
    """

    taken: Array
    slope_error: Array
    slope_size: Array
    curvature: Array
    cliff: Array
    lost: Array


class Sums(NamedTuple):
    """Sums over weighted terms of the log-likelihood, in the k free coordinates.

    Attributes:
        count: Of the weights.
        impossible: Of the weights of the terms that are not finite.
        varied: Positive if the draws were not all the same.
        score: [k].
        outer: [k, k], of each score times itself.
        curvature: [k, k], of minus the Hessians.
    """

    count: Array
    impossible: Array
    varied: Array
    score: Array
    outer: Array
    curvature: Array
    differences: Differences


def sums_of(
    terms: Callable[[Array], Array],
    free: Array,
    weights: Array,
    room: Array,
    continuous: Array,
    varied: Array,
    coordinate: Array | None = None,
) -> Sums:
    """The sums of `terms(free)`, with differences along one coordinate or along all of them."""
    terms = jax.jit(terms)
    counted = weights != 0
    values, scores = jax.vmap(lambda d: jax.jvp(terms, (free,), (d,)), out_axes=(None, 0))(
        jnp.eye(len(free))
    )
    scores = jnp.where(counted, scores, 0.0)
    hessian = derivatives(lambda x: jnp.where(counted, weights * terms(x), 0.0).sum(), free)[2]
    outer = (weights * scores) @ scores.T
    scales = jnp.abs(weights * scores).sum(1) / jnp.fmax(
        jnp.diag(outer), jnp.abs(jnp.diag(hessian))
    )
    scales = jnp.where(scales > 0, scales, _BLIND_SCALE * jnp.maximum(jnp.abs(free), 1.0))
    still = lax.stop_gradient((free, jnp.minimum(scales, room), values, scores, weights))

    def along(j: Array) -> Differences:
        found = _differences(terms, j, *still)
        return found._replace(lost=jnp.where(continuous, found.lost, 0.0))

    index = jnp.arange(len(free))
    if coordinate is None:
        differences = jax.tree.map(jnp.transpose, lax.map(along, index))
    else:
        place = index == coordinate
        differences = jax.tree.map(lambda a: jnp.where(place, a[..., None], 0.0), along(coordinate))
    return Sums(
        weights.sum(),
        jnp.where(jnp.isfinite(values), 0.0, jnp.abs(weights)).sum(),
        varied.astype(float),
        scores @ weights,
        (outer + outer.T) / 2,
        -hessian,
        differences,
    )


def _differences(
    terms: Callable[[Array], Array],
    j: Array,
    free: Array,
    scales: Array,
    values: Array,
    scores: Array,
    weights: Array,
) -> Differences:
    steps, scores = scales[j] * _STEPS[:, None], scores[j]
    unit = jnp.arange(len(free)) == j
    # One at a time, because a batch would reach the user's LAPACK calls, which can deadlock.
    moved = lax.map(lambda step: terms(free + step * unit), jnp.concatenate([steps, -steps]))
    moved = lax.stop_gradient(moved).reshape(2, len(_STEPS), -1)
    up, down = moved[:, :3] - values
    slopes = (up - down) / (2 * steps[:3])
    error = jnp.maximum(jnp.abs(slopes - scores) - _ROUNDING * jnp.abs(values) / steps[:3], 0.0)
    error = jnp.fmin(jnp.fmin(error[0], error[1]), error[2])
    size = jnp.abs(slopes[1]) + jnp.abs(scores)
    bends = -(up + down)[:2] / steps[:2] ** 2

    gone = ~jnp.isfinite(moved)
    # Where every row is lost, the step left the parameter's range, which was not declared.
    gone &= (~gone & (weights != 0)).any(axis=-1, keepdims=True)
    sudden = (gone & (moved < 0) & (jnp.abs(steps * scores) < _CLIFF_DROP))[:, :3]
    rows = jnp.stack([error, size, *bends, sudden.any(axis=(0, 1)), *gone.any(axis=0)[3:]])
    totals = jnp.where(jnp.isfinite(rows), rows, 0.0) @ weights
    return Differences(jnp.ones(()), totals[0], totals[1], totals[2:4], totals[4], totals[5:])


def needs_guard(sums: Sums) -> bool:
    """Whether finite terms gave derivatives that are not."""
    finite = np.isfinite(sums.outer).all() and np.isfinite(sums.curvature).all()
    return not finite and not np.any(sums.impossible)


def free_jacobian(layout: Layout) -> np.ndarray:
    """[m, k]: how the entries move with the free coordinates, which is the same everywhere."""
    k, held = len(layout.free_index), np.zeros(len(layout.held))
    return np.asarray(layout.from_free(np.eye(k), held) - layout.from_free(np.zeros(k), held)).T


def room_of(layout: Layout, values: Array) -> Array:
    """[k]: how far each free coordinate can move before an entry leaves its own range."""
    xp = namespace(values)
    distance = xp.minimum(values - layout.low, layout.high - values)
    return xp.where(free_jacobian(layout) != 0, distance[:, None], np.inf).min(axis=0)
