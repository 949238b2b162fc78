"""Where a fit starts, and choosing among the fits from several starts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxest.engine.kernels import Objective
from jaxest.engine.rewrite import repaired
from jaxest.fitting.newton import climb
from jaxest.fitting.problem import Outcome, Problem, Setup
from jaxest.fitting.status import Cause, Status
from jaxest.models import Data, Layout, read_values
from jaxest.models.arrays import namespace
from jaxest.models.mistakes import explained
from jaxest.random import normal, uniform

_SCOUTING_STEPS = 30
# Log-likelihoods closer than this are the same maximum, or a mirror image of it.
_SAME_HEIGHT = 1e-4


def starting_values(setup: Setup, values: Array, columns: Data) -> Array:
    """The entries [m], with `model.start` filling in those that were neither given nor held."""
    model, layout = setup.model, setup.layout
    open_to_it = ~(np.array(setup.given) | layout.held)
    if model.start is None or not open_to_it.any():
        return values
    with explained("the start function", "start(data)"):
        # A new function, since JAX would keep its trace of the user's for every copy of the model.
        suggested = repaired(partial(model.start))(columns)
    found, mask = read_values(
        model, suggested, what="start(data)", complete=False, allow_edge=False
    )
    # A moment estimate can fall outside the range; the declared start then stands.
    inside = (found > layout.low) & (found < layout.high)
    merged = jnp.where(mask & open_to_it & inside, found, values)
    return jnp.where(jnp.isfinite(layout.unconstrain(merged)).all(), merged, values)


def scattered(
    layout: Layout, objective: Objective, problem: Problem, u: Array, index: Array
) -> Array:
    """Start number `index`: u itself for 0, else a fixed random point on the data's own scale."""
    bounded, interval = layout.bounded, layout.edge_signs.all(axis=1)
    period = layout.period[layout.free_index]
    scout, _ = climb(objective.derivatives, u, bounded, tolerance=1e-2, limit=_SCOUTING_STEPS)
    # How far one row would let a coordinate move, or how far the scout went.
    spread = jnp.sqrt(problem.sample.nobs / jnp.abs(jnp.diagonal(scout.information)))
    spread = jnp.maximum(jnp.where(jnp.isfinite(spread), spread, 1.0), jnp.abs(scout.u - u) / 8)
    spread = jnp.where(bounded, 1.0, spread * 2.0 ** (index // 3 % 3))
    centre = jnp.where((index % 3 == 0) | (bounded & (jnp.abs(scout.u - u) > 10)), u, scout.u)
    first, second = jax.random.split(jax.random.key(index))
    drawn = jnp.where(interval, 0.0, centre) + spread * normal(first, u.shape)
    drawn = jnp.where(period > 0, period * uniform(second, u.shape), drawn)
    return jnp.where(index == 0, u, drawn)


def best_of(outcomes: Outcome) -> Outcome:
    """The best along the last leading axis, [..., starts] to [...], with its rivals counted."""
    xp = namespace(outcomes.loglik)
    height = xp.where(xp.isnan(outcomes.loglik), -xp.inf, outcomes.loglik)
    # A spike of unbounded height is no estimate, so any other end is better.
    spike = (outcomes.causes == int(Cause.UNBOUNDED)).any(axis=-1)
    rank = xp.where(spike, -np.finfo(float).max, height)
    top = rank >= rank.max(axis=-1, keepdims=True) - _SAME_HEIGHT
    best = xp.argmax(2 * top + (top & (outcomes.status == int(Status.CONVERGED))), axis=-1)

    def take(array: Array) -> Array:
        index = best.reshape(best.shape + (1,) * (array.ndim - best.ndim))
        return xp.take_along_axis(array, index, best.ndim).squeeze(best.ndim)

    rivals = (~top & (height > -xp.inf)).sum(axis=-1).astype(np.int32)
    return Outcome(*map(take, outcomes))._replace(rivals=rivals)
