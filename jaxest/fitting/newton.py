"""Newton's method, damped in the manner of Levenberg and Marquardt.

Each coordinate is damped by the largest curvature yet seen in it, and every test is on changes in
the log-likelihood, so no step depends on a parameter's units. An iteration evaluates the
derivatives once, at the trial point; there is no separate line search.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.numerics.linalg import diagonal, dot, fold, inverse_root

EPSILON = float(np.finfo(float).eps)
_FIRST_DAMPING = 1e-3
# Rounding makes curvature below this share of the diagonal meaningless.
_LEAST_DAMPING = 1e-15
_MOST_DAMPINGS = 60
# A logarithm or logit has a natural unit. A longer step in one can land on the plateau by its edge.
_LONGEST_BOUNDED_STEP = 1.5
# Gains below this may be rounding, so a step that small is judged by whether the score shrinks.
_UNSURE_GAIN = 1e-3
# Damping can hide a slope. It gets this many negligible steps in which to fade.
_QUIET_STEPS = 3

type Derivatives = Callable[[Array], tuple[Array, Array, Array]]


class Point(NamedTuple):
    """Coordinates u [k], with the log-likelihood, score [k] and information [k, k] there."""

    u: Array
    value: Array
    score: Array
    information: Array

    @classmethod
    def at(cls, u: Array, derivatives: Derivatives) -> Point:
        """Evaluate."""
        value, gradient, hessian = derivatives(u)
        return cls(u, value, gradient, -hessian)

    @property
    def finite(self) -> Array:
        """Whether the value and all derivatives are."""
        return jnp.isfinite(
            self.value + fold(jnp.add, self.score + fold(jnp.add, self.information))
        )

    @property
    def resolution(self) -> Array:
        """The squared distance, in standard errors, to the neighbouring floats."""
        return dot(jnp.abs(diagonal(self.information)), (2 * EPSILON * self.u) ** 2)


class _Proposal(NamedTuple):
    step: Array
    root: Array  # of the inverse of the damped information
    decrement: Array  # score . step, twice the gain that the damped quadratic promises
    damping: Array
    halving: Array  # the further damping that would halve the step
    undamped: Array  # whether damping made little difference


class _State(NamedTuple):
    point: Point
    proposal: _Proposal
    scales: Array
    growth: Array
    quiet: Array
    steps: Array
    done: Array


def climb(
    derivatives: Derivatives,
    u: Array,
    bounded: np.ndarray,
    *,
    tolerance: float,
    limit: Array | int,
    frame: Array | None = None,
    held: Array | None = None,
    noise: Array | float = 0.0,
) -> tuple[Point, Array]:
    """Climb from u until the step is negligible or nothing is gained; give the steps too.

    Args:
        derivatives: The value, gradient and Hessian at u, the last two along the frame's columns.
        bounded: bool[k], the coordinates that are logarithms or logits.
        tolerance: The length of a negligible step, in standard errors.
        limit: The most steps.
        frame: [k, k], the directions to step along, if not the axes.
        held: bool[k], the directions not to step along.
        noise: The rounding error of the value, if it is known.
    """
    size = len(u)
    unsure = jnp.maximum(_UNSURE_GAIN, 10 * noise)

    def in_coordinates(step: Array) -> Array:
        return step if frame is None else frame @ step

    def active(point: Point) -> Point:
        if held is None:
            return point
        information = jnp.where(held | held[:, None], jnp.eye(size), point.information)
        return point._replace(score=jnp.where(held, 0.0, point.score), information=information)

    def stretch(step: Array) -> Array:
        return fold(jnp.maximum, jnp.abs(in_coordinates(step)) * bounded) / _LONGEST_BOUNDED_STEP

    # The start is evaluated as a first trial of no length, so that the derivatives compile once.
    def iterate(state: _State) -> _State:
        first, before, proposal = state.steps < 0, active(state.point), state.proposal
        trial = Point.at(state.point.u + in_coordinates(proposal.step), derivatives)
        after, step, decrement = active(trial), proposal.step, proposal.decrement
        gain = after.value - before.value
        promised = decrement - dot(step, dot(before.information, step)) / 2
        remaining = fold(jnp.add, dot(proposal.root.T, after.score) ** 2)
        trusted = (decrement < unsure) & (gain > -unsure) & (remaining < decrement / 4)
        negligible = (state.quiet > 0) & (gain >= 0)
        accepted = first | (after.finite & ((gain > 0) | trusted | negligible))

        # Nielsen's rule, but faster where the quadratic is accurate, to end quadratically.
        ratio = jnp.where(trusted | negligible, 1.0, gain / promised)
        floor = jnp.where(jnp.abs(ratio - 1) < 0.1, jnp.clip(decrement, 1e-8, 0.1), 0.1)
        damping = jnp.where(
            accepted,
            proposal.damping * jnp.maximum(floor, 1 - (2 * ratio - 1) ** 3),
            2 * proposal.damping + state.growth * proposal.halving,
        )
        stalled = ~accepted & ~(promised > jnp.maximum(noise, 4 * EPSILON * jnp.abs(before.value)))

        point = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), trial, state.point)
        current = active(point)
        scales = jnp.maximum(state.scales, jnp.abs(diagonal(current.information)))
        proposal = _propose(current, scales, jnp.where(first, _FIRST_DAMPING, damping), stretch)
        least = tolerance**2 + (current.resolution if frame is None else 0.0)
        quiet = jnp.where(proposal.decrement < least, state.quiet + 1, 0)
        arrived = ((quiet > 0) & proposal.undamped) | (quiet > _QUIET_STEPS)
        done = arrived | stalled | ~jnp.isfinite(proposal.decrement + current.value)
        growth = jnp.where(accepted, 0.5, 2 * state.growth)
        return _State(point, proposal, scales, growth, quiet, state.steps + 1, done)

    zero, zeros, square, no = (
        jnp.zeros(()),
        jnp.zeros(size),
        jnp.zeros((size, size)),
        jnp.bool(False),
    )
    state = _State(
        Point(u, zero, zeros, square),
        _Proposal(zeros, square, zero, zero, zero, no),
        scales=zeros,
        growth=zero,
        quiet=jnp.int32(0),
        steps=jnp.int32(-1),
        done=no,
    )
    state = lax.while_loop(lambda s: ~s.done & (s.steps < limit), iterate, state)
    return state.point, state.steps


def _propose(
    point: Point, scales: Array, damping: Array, stretch: Callable[[Array], Array]
) -> _Proposal:
    """The step with this damping, or with enough more that it climbs and is not too long."""
    score, own = point.score, diagonal(point.information)
    # With no curvature yet, as in a likelihood made of straight pieces, the slope gives the unit.
    scales = jnp.where(scales > 0, scales, jnp.where(score != 0, score**2, 1.0))

    def attempt(state: tuple[_Proposal, Array, Array]) -> tuple[_Proposal, Array, Array]:
        _, damping, tries = state
        added = jnp.maximum(damping * scales, _LEAST_DAMPING * jnp.abs(own))
        root, pivots = inverse_root(
            point.information + jnp.where(np.eye(len(score), dtype=bool), added, 0.0)
        )
        step = dot(root, dot(root.T, score))
        decrement = dot(score, step)
        halving = decrement / dot(scales, step**2)
        undamped = fold(jnp.logical_and, added < 0.1 * pivots * (own + added))
        definite, excess = fold(jnp.logical_and, pivots > 0), stretch(step) - 1
        # Twice the damping that would level the steepest direction of upward curvature.
        levelling = 2 / fold(jnp.minimum, jnp.where(pivots > 0, jnp.inf, dot((root**2).T, scales)))
        more = 2 * damping + jnp.where(definite, halving * jnp.minimum(excess, 10), levelling)
        good = (definite & (excess <= 0)) | ~jnp.isfinite(more)
        proposal = _Proposal(step, root, decrement, damping, halving, undamped)
        return proposal, more, jnp.where(good, _MOST_DAMPINGS, tries + 1)

    zero = jnp.zeros(())
    blank = _Proposal(score, point.information, zero, zero, zero, jnp.bool(False))
    return lax.while_loop(lambda s: s[2] < _MOST_DAMPINGS, attempt, (blank, damping, jnp.int64(0)))[
        0
    ]
