"""The fast pass that every dataset takes. It settles regular maxima and passes the rest on."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.engine.kernels import Objective, fast_objective
from jaxest.engine.likelihood import total
from jaxest.fitting.covariances import covariance, entries
from jaxest.fitting.newton import Point, climb
from jaxest.fitting.optimisers import descend
from jaxest.fitting.problem import Outcome, Problem, Setup, Stage
from jaxest.fitting.starts import scattered, starting_values
from jaxest.fitting.status import Cause
from jaxest.numerics.linalg import dot, inverse_root

# A chunk waits for its slowest dataset, so one that needs more steps goes on alone.
_MOST_STEPS = 60
# With a smaller relative pivot, inverting the Hessian loses over half its digits.
WELL_CONDITIONED = 1e-7
# The length of the probe, in standard errors: far above rounding, and far below skewness.
PROBE = 0.02
# The share by which the probe's drop may miss the quadratic's.
PROBE_TOLERANCE = 0.25


def quick_pass(setup: Setup, problem: Problem, start: Array | None = None) -> Outcome:
    """Fit from the usual start, or from start number `start` of several."""
    model, layout, method, sample = setup.model, setup.layout, setup.method, problem.sample
    blank = jax.tree.map(jnp.asarray, Outcome.blank(layout))
    missing = jnp.isnan(problem.values).any()
    if method.missing != "keep":
        # A dot product is the fastest way through an array, and is NaN only if an entry is.
        for column in jax.tree.leaves(sample.columns):
            if jnp.issubdtype(column.dtype, jnp.inexact):
                missing |= jnp.isnan(jnp.vdot(column, column).real)
    if not layout.free_names:
        value = total(model, layout.unflatten(problem.values), sample)
        cause = jnp.where(missing, Cause.MISSING, jnp.where(jnp.isfinite(value), 0, Cause.OUTSIDE))
        return blank.updated(values=problem.values, cov=0.0, loglik=value).judged(layout, cause)

    objective = fast_objective(model, layout, sample, problem.values)
    origin = layout.unconstrain(starting_values(setup, problem.values, sample.columns))
    if start is not None:
        origin = scattered(layout, objective, problem, origin, start)
    point, steps, spent = _ascend(setup, objective, problem, origin)

    root, pivots = inverse_root(point.information)
    standardised = dot(root.T, point.score)
    decrement = dot(standardised, standardised)
    regular = (
        jnp.all(pivots > WELL_CONDITIONED)
        & (decrement < 2 * (method.tol**2 + point.resolution))
        & _is_quadratic(objective, point, root, standardised)
    )
    u = jnp.where(regular, point.u + dot(root, standardised), point.u)
    # An optimiser that ran out of steps may have been chasing a maximum that is not there.
    final = regular | missing | (spent & (method.optimizer is None))
    unfinished = jnp.where(jnp.isfinite(point.value), Stage.CAREFUL, Stage.RESCUE)
    outcome = blank.updated(
        values=layout.wrap(entries(setup, problem, u)),
        cov=covariance(setup, problem, u, root),
        loglik=point.value + jnp.where(regular, decrement / 2, 0.0),
        steps=steps,
        u=u,
        origin=origin,
        pending=jnp.where(final, Stage.DONE, unfinished),
    )
    cause = jnp.where(regular, Cause.NONE, jnp.where(spent, Cause.STEPS, Cause.STUCK))
    return outcome.judged(layout, jnp.where(missing, Cause.MISSING, cause))


def _ascend(
    setup: Setup, objective: Objective, problem: Problem, u: Array
) -> tuple[Point, Array, Array]:
    """The point reached, the steps taken, and whether they were all that were allowed."""
    method, sample = setup.method, problem.sample
    bounded = setup.layout.bounded
    if method.optimizer is None:
        limit = min(method.step_limit, _MOST_STEPS)
        point, steps = climb(objective.derivatives, u, bounded, tolerance=method.tol, limit=limit)
        return point, steps, (steps >= method.step_limit) & jnp.isfinite(point.value)
    u, steps, stopped = descend(method.optimizer, objective, u, sample.nobs, method.step_limit)
    finish = jnp.where(stopped, _MOST_STEPS, 0)
    point, more = climb(objective.derivatives, u, bounded, tolerance=method.tol, limit=finish)
    return point, steps + more, ~stopped


def _is_quadratic(objective: Objective, point: Point, root: Array, standardised: Array) -> Array:
    """Whether a short step each way lowers the log-likelihood as the derivatives predict.

    One direction with a share of every coordinate is enough. Where the likelihood only levels off,
    a standard error is so vast that any share of it shows, and so does a wrong derivative.
    """
    size = len(point.u)
    shares = np.cos(np.arange(size) * 2.4) / 3 + np.where(np.arange(size) % 3 == 1, -1.0, 1.0)
    shares *= PROBE / np.linalg.norm(shares)
    step, slope, drop = dot(root, shares), dot(standardised, shares), PROBE**2 / 2
    signs = np.array([-1.0, 1.0])
    values = lax.map(lambda sign: objective.value(point.u + sign * step), signs)
    return jnp.all(jnp.abs(values - (point.value + signs * slope - drop)) < PROBE_TOLERANCE * drop)
