"""The careful pass: finish the climb, and survey every direction from where it ends.

It works in rounds. Newton's method climbs in the regular directions; each direction is then probed,
and one that is not a parabola is searched by its values and held in the next climb. That gets off
saddles and plateaus and onto kinks and cliffs. The rounds end when one changes nothing.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxest.fitting.diagnosis import COMPENSATED, Survey, diagnose
from jaxest.fitting.lines import Scan, Shape, is_quadratic, least_gain, scan
from jaxest.fitting.newton import Point, climb
from jaxest.fitting.problem import NEWTON_STEPS, TOLERANCE, Outcome, Problem, Setup, Stage
from jaxest.fitting.quick import WELL_CONDITIONED
from jaxest.fitting.status import Cause, Status
from jaxest.fitting.surface import Level, Surface
from jaxest.numerics.linalg import conjugate

_MOST_ROUNDS = 12
# Newton's method creeps along a cliff, so the first climb is short, and each is thrice the last.
_FIRST_CLIMB = 40
# With kinks in several coordinates, rounds only zigzag. After this many, the search takes over.
_ROUNDS_BEFORE_SEARCH = 3
# A relative pivot below this is rounding: the coordinate depends on the ones before it.
_DEPENDENT = 1e-14
# Rounding a flat direction gives it this share of its axis's curvature, which a probe may confirm.
_ROUNDED_DIRECTION = 1e-25
# A logarithm or logit with less curvature than this is by its edge, and moves no other coordinate.
_NEAR_EDGE = 1e-6
# A squared distance from the maximum, in standard errors, that is as good as none.
_STATIONARY = 1e-10
# Directions that still gain this much after being held for so many rounds are let go.
_CREEPING, _ROUNDS_HELD = 1e-6, 4
# A climb that gains nothing, and multiplies the rounding noise by this, is taken back.
_STRAYED = 10.0


class _Round(NamedTuple):
    survey: Survey
    frame: Array  # the directions that the next climb differentiates along
    refined: Array  # whether they are conjugate directions, not the axes
    steps: Array
    rounds: Array
    settled: Array


def careful_pass(setup: Setup, outcome: Outcome, problem: Problem) -> Outcome:
    """Take a doubtful fit to its verdict, or hand it to the derivative-free search."""
    surface, method, size = Surface(setup, problem), setup.method, len(outcome.u)
    newton = method.optimizer is None
    limit = method.step_limit if newton else outcome.steps + NEWTON_STEPS

    def needs_search(state: _Round) -> Array:
        shapes = state.survey.shapes[:-1]
        rough = shapes == Shape.ROUGH
        walled = rough | ((shapes == Shape.CLOSED) & (state.survey.diagonal == 0))
        return rough.any() & (walled.sum() > 1) & ~outcome.searched

    def unfinished(state: _Round) -> Array:
        most = jnp.where(needs_search(state), _ROUNDS_BEFORE_SEARCH, _MOST_ROUNDS)
        may_step = (state.steps < limit) | (state.rounds == 0)
        return ~state.settled & (state.rounds < most) & may_step

    zeros, axes, no = jnp.zeros(size), jnp.eye(size), jnp.bool(False)
    shapes = jnp.zeros(size + 1, int)
    survey = Survey(
        outcome.u, Level(outcome.loglik, zeros[0]), shapes, axes, axes, zeros, zeros, zeros
    )
    state = _Round(survey, axes, no, outcome.steps, jnp.int32(0), no)
    state = lax.while_loop(unfinished, lambda s: _round(surface, s, outcome.origin, limit), state)

    unsettled = jnp.where(state.steps < limit, Cause.STUCK, Cause.STEPS)
    result = diagnose(surface, outcome, state.survey, jnp.where(state.settled, 0, unsettled))
    pending = jnp.where(needs_search(state) & (state.steps < limit), Stage.SEARCH, Stage.DONE)
    result = result.updated(steps=state.steps, pending=pending)
    if newton:
        return result
    # Newton's method does not pass its work off as that of an optimiser that ran out of steps.
    spent = (outcome.causes == Cause.STEPS).any() & (result.status == Status.CONVERGED)
    unchanged = outcome.updated(pending=Stage.DONE)
    return jax.tree.map(lambda old, new: jnp.where(spent, old, new), unchanged, result)


def _round(surface: Surface, state: _Round, origin: Array, limit: Array | int) -> _Round:
    before, bounded = state.survey, surface.setup.layout.bounded
    held = before.shapes[:-1] != Shape.REGULAR
    start = surface.level(before.u)
    point, steps = climb(
        lambda u: surface.derivatives(u, state.frame),
        before.u,
        bounded,
        tolerance=min(surface.setup.method.tol, TOLERANCE),
        limit=jnp.minimum(limit - state.steps, _FIRST_CLIMB * 3**state.rounds),
        frame=state.frame,
        held=held,
        noise=start.noise,
    )
    steps += state.steps
    diagonal = jnp.where(state.refined, before.diagonal, jnp.diagonal(point.information))
    factors = conjugate(point.information, _DEPENDENT, held)
    information = jnp.where(jnp.isfinite(point.information), point.information, 0.0)

    def curvatures_along(directions: Array) -> Array:
        # Not the pivots: a held direction's was taken before later coordinates were projected out.
        return jnp.sum(directions * (information @ directions), axis=0)

    ridge = jnp.abs(curvatures_along(factors.directions)) < COMPENSATED * diagonal
    alone = held & bounded & (jnp.abs(diagonal) < _NEAR_EDGE) & ~ridge
    factors = factors._replace(directions=jnp.where(alone, jnp.eye(len(held)), factors.directions))
    directions, curvatures = state.frame @ factors.directions, curvatures_along(factors.directions)
    score = jnp.where(jnp.isfinite(point.score), point.score, 0.0)
    slopes = jnp.where(jnp.isfinite(point.score), score @ factors.directions, jnp.nan)

    level = surface.level(point.u)
    stationary = slopes**2 < jnp.maximum(_STATIONARY, least_gain(level)) * curvatures
    stuck = (point.value - start.value < least_gain(level)) & ~held & (state.rounds > 0)
    doubtful = (stuck & ~stationary) | (curvatures < _ROUNDED_DIRECTION * diagonal)
    survey = Survey(
        point.u,
        level,
        before.shapes,
        directions,
        state.frame @ factors.root,
        diagonal,
        curvatures,
        slopes,
    )
    survey, gain = _examine(surface, survey, point, origin, doubtful, steps < limit)

    regular = survey.shapes[:-1] == Shape.REGULAR
    same = jnp.all(regular != held) & (gain < jnp.maximum(_STATIONARY, 10 * least_gain(level)))
    # Where the Hessian is nearly singular, only differentiating again along the directions that
    # it gave can tell a narrow valley from a flat one.
    narrow = (diagonal > 0) & (curvatures < WELL_CONDITIONED * diagonal)
    refine = narrow.any() & ~state.refined
    same &= level.value > -jnp.inf
    settled = same & ~refine & jnp.all(~regular | (stationary & factors.kept))
    unheld = refine & (gain < _STATIONARY) & jnp.all((regular != held) | narrow)
    shapes = survey.shapes.at[:-1].set(jnp.where(unheld & ~held, Shape.REGULAR, survey.shapes[:-1]))
    # A coordinate that proves irregular must be taken out of the others' directions again.
    refined = unheld | (state.refined & same)
    frame = jnp.where(refined, directions, jnp.eye(len(held)))
    # On a slope any line looks rough, and holding it would only zigzag up a smooth valley.
    creeping = (state.rounds % _ROUNDS_HELD == _ROUNDS_HELD - 1) & (gain > _CREEPING)
    shapes = jnp.where(creeping, Shape.REGULAR, shapes)
    after = _Round(survey._replace(shapes=shapes), frame, refined, steps, state.rounds + 1, settled)

    # Along a level valley the slope is all rounding, and can carry the climb absurdly far.
    strayed = state.refined & (level.noise > _STRAYED * start.noise)
    strayed &= point.value - start.value < least_gain(level)
    valley = before.curvatures < WELL_CONDITIONED * before.diagonal
    shapes = jnp.where(jnp.append(valley, False), Shape.FLAT, before.shapes)
    back = state._replace(survey=before._replace(shapes=shapes), rounds=state.rounds + 1)
    return jax.tree.map(partial(jnp.where, strayed), back, after)


def _examine(
    surface: Surface,
    survey: Survey,
    point: Point,
    origin: Array,
    doubtful: Array,
    may_move: Array,
) -> tuple[Survey, Array]:
    """Find the shape along each direction and along the way travelled, moving up where one can."""
    size, level = len(origin), survey.level

    def probe(j: Array) -> Array:
        direction, slope, curvature = (
            survey.directions[:, j],
            survey.slopes[j],
            survey.curvatures[j],
        )
        return is_quadratic(surface, point.u, level, direction, slope, curvature)

    irregular = ~lax.map(probe, jnp.arange(size)) | doubtful
    travel = point.u - origin
    # A conditional standard error is the unit, unless a plateau has made it absurdly long.
    units = jnp.fmin(
        lax.rsqrt(jnp.abs(survey.diagonal)),
        jnp.maximum(jnp.maximum(jnp.abs(point.u), jnp.abs(travel)), 1.0),
    )
    units = jnp.where(units > 0, units, 1.0)
    ray = survey.directions @ jnp.where(irregular, travel, 0.0)
    lines = jnp.column_stack([survey.directions * units, ray * 2.0**-16])
    waiting = jnp.append(irregular, irregular.sum() > 1) & may_move
    straight = jnp.append(survey.diagonal == 0, False)
    # From zeros, a * b is flat along each axis. Moving along one, which is free, tilts the other.
    nudges = jnp.where(straight & jnp.append(travel == 0, False), lines, 0.0)

    def visit(state: Any) -> Any:
        u, nudged, shapes, gain, waiting = state
        j = jnp.argmax(waiting)
        found: Scan = scan(surface, u, surface.level(u), lines[:, j], straight[j])
        nudge = jnp.where(found.shape == Shape.FLAT, nudges[:, j], 0.0)
        u += jnp.where(found.distance != 0, found.distance * lines[:, j], 0.0) + nudge
        shapes, waiting = shapes.at[j].set(found.shape), waiting.at[j].set(False)
        return u, nudged + nudge, shapes, gain + found.gain, waiting

    shapes = jnp.where(jnp.append(irregular, False), Shape.CLOSED, Shape.REGULAR).astype(int)
    state = (point.u, jnp.zeros(size), shapes, jnp.zeros(()), waiting)
    u, nudged, shapes, gain, _ = lax.while_loop(lambda s: s[-1].any(), visit, state)
    u, level = jnp.where(gain > 0, u, u - nudged), level._replace(value=level.value + gain)
    return survey._replace(u=u, level=level, shapes=shapes), gain
