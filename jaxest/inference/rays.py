"""The fast way to where a profile falls to its cutoff: Newton's method on the end itself.

A ray leaves the estimate of q scalars g in the direction d. At its end the log-likelihood is
stationary given g and has fallen by z²/2. Both conditions are solved at once (after Venzon and
Moolgavkar), on the fit's own kernel. Which scalars are meant is data, so all share one program.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.engine.kernels import Objective, fast_objective
from jaxest.fitting.newton import Point, dot
from jaxest.inference.formulas import Formula
from jaxest.models import Layout, Model, Sample
from jaxest.numerics.linalg import inverse_root

_MOST_STEPS = 25
# As a multiple of the distance to the quadratic's end.
_LONGEST_STEP = 1.5
# In standard errors. The last step is taken too, so the end is good to about the square of this.
_TOLERANCE = 1e-5
# Curvature added across the constraints, in the fit's own units. It changes no step, and makes the
# matrix positive definite exactly where the point is a constrained maximum.
_STIFFNESS = 100.0
_WELL_CONDITIONED = 1e-9
# An end this many times nearer or farther than the quadratic's may lie on another hill.
_FARTHEST = 5.0
# The shares of the way to an end at which the log-likelihood must be seen to fall.
_WAYPOINTS = np.array([0.25, 0.5, 0.75])


class Summit(NamedTuple):
    """A fit and a direction to leave it in.

    Attributes:
        u: The coordinates [k].
        values: The entries [m].
        irregular: bool[k], the coordinates that have no standard error.
        direction: [q], one standard error long by the fit's covariance.
    """

    u: Array
    values: Array
    irregular: Array
    direction: Array


class RayEnd(NamedTuple):
    """The end of a ray.

    Attributes:
        scalars: g there, [q].
        values: The entries there, [m].
        sure: Whether it is a regular constrained maximum, with the likelihood falling all the way.
        inflation: The factor on the cutoff: the sandwich's variance over the plain one, or 1.
    """

    scalars: Array
    values: Array
    sure: Array
    inflation: Array


class _State(NamedTuple):
    u: Array
    step: Array
    top: Array
    information: Array  # at the estimate
    root: Array  # of its inverse
    inflation: Array
    steps: Array
    arrived: Array
    stopped: Array


def both_ends(
    static: tuple[Model, Layout, bool],
    sample: Sample,
    summit: Summit,
    formula: Formula,
    index: Array,
    z: Array,
) -> RayEnd:
    """The ends [2, ...] against and along the direction, for the formula's scalars at `index`."""
    model, layout, robust = static
    objective = fast_objective(model, layout, sample, summit.values)

    def entries(u: Array) -> Array:
        return layout.flatten(layout.constrain(u, summit.values))

    scalars = jax.jit(lambda u: formula(entries(u))[index])

    def end(sign: Array) -> RayEnd:
        state = _walk(objective, scalars, summit, sign * summit.direction, z, robust)
        u = state.u + state.step
        travel, radius = u - summit.u, z * jnp.sqrt(state.inflation)
        reach = _length(travel, state.information) / radius
        heights = lax.map(lambda share: objective.value(summit.u + share * travel), _WAYPOINTS)
        falls = jnp.append(jnp.append(0.0, state.top - heights), radius**2 / 2)
        sure = state.arrived & (jnp.diff(falls) > 0).all()
        sure &= (reach < _FARTHEST) & (reach > 1 / _FARTHEST) & ~summit.irregular.any()
        return RayEnd(scalars(u), entries(u), sure, state.inflation)

    return lax.map(end, jnp.array([-1.0, 1.0]))


def _walk(
    objective: Objective,
    scalars: Callable[[Array], Array],
    summit: Summit,
    direction: Array,
    z: Array,
    robust: bool,
) -> _State:
    size, irregular, estimate = len(summit.u), summit.irregular, scalars(summit.u)

    # The estimate is evaluated as a first trial of no length, so that the kernel compiles once.
    def iterate(state: _State) -> _State:
        first, u = state.steps == 0, state.u + state.step
        point = Point.at(u, objective.derivatives)
        score = jnp.where(irregular, 0.0, point.score)
        information = jnp.where(irregular | irregular[:, None], jnp.eye(size), point.information)
        top = jnp.where(first, point.value, state.top)
        metric = jnp.where(first, information, state.information)
        root = jnp.where(first, inverse_root(information)[0], state.root)

        slopes = jnp.where(irregular, 0.0, jax.jacfwd(scalars)(u))
        whitener = inverse_root(_gram(slopes @ root))[0].T
        slopes, heading = whitener @ slopes, dot(whitener, direction)
        multipliers = dot(whitener.T, dot(slopes @ root, dot(root.T, score)))
        bend = jax.jacfwd(jax.jacfwd(lambda u: dot(multipliers, scalars(u))))(u)
        stiffened = information + bend + _STIFFNESS * _gram(slopes.T)
        inverse, pivots = inverse_root(stiffened)
        across = slopes @ inverse
        # Each column moves one whitened scalar by 1, and the nuisance parameters along with it.
        moves = inverse @ across.T @ _gram(inverse_root(_gram(across))[0])
        newton = dot(inverse, dot(inverse.T, score))
        climb = newton - dot(moves, dot(slopes, newton))

        curvature = dot(heading, heading)
        offset = dot(whitener, scalars(u) - estimate)
        distance = dot(offset, heading) / curvature
        correction = dot(moves, distance * heading - offset)
        tangent = dot(moves, heading)
        inflation = jnp.where(first & robust, curvature, state.inflation)
        radius = z * jnp.sqrt(inflation)
        drop = top - point.value - dot(score, climb / 2 + correction)
        # The root of the deviance is nearly linear in the distance.
        signed_root, slope = jnp.sqrt(2 * drop), -dot(score, tangent)
        advance = jnp.where(
            first, radius * lax.rsqrt(curvature), (radius - signed_root) * signed_root / slope
        )
        step = climb + correction + advance * tangent
        length = _length(step, metric)
        good = jnp.isfinite(length) & jnp.all(pivots > _WELL_CONDITIONED)
        good &= first | ((slope > 0) & (distance > 0))
        step *= jnp.minimum(1.0, _LONGEST_STEP * radius / length)
        arrived = good & ~first & (length < _TOLERANCE)
        stopped = arrived | (first & (~good | irregular.any())) | (point.value > top)
        u, step = jnp.where(good, u, state.u), jnp.where(good, step, state.step / 2)
        return _State(u, step, top, metric, root, inflation, state.steps + 1, arrived, stopped)

    zero, square, no = jnp.zeros(()), jnp.zeros((size, size)), jnp.bool(False)
    state = _State(summit.u, jnp.zeros(size), zero, square, square, zero + 1, jnp.int32(0), no, no)
    return lax.while_loop(lambda s: ~s.stopped & (s.steps < _MOST_STEPS), iterate, state)


def _gram(matrix: Array) -> Array:
    return matrix @ matrix.T


def _length(step: Array, information: Array) -> Array:
    return jnp.sqrt(dot(step, dot(information, step)))
