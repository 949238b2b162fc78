"""A dataset's likelihood and a point near its maximum, for estimators that only need a start."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxest.engine.intake import take_one
from jaxest.engine.kernels import Objective, fast_objective
from jaxest.errors import ModelError
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.newton import Point, climb
from jaxest.fitting.problem import Method, Problem, Setup
from jaxest.fitting.starts import starting_values
from jaxest.models import Array, Layout

_MOST_STEPS = 100
# In standard errors.
_NEAR = 1e-3


class Likelihood(NamedTuple):
    """A dataset, its log-likelihood in unconstrained coordinates, and the usual start [k]."""

    problem: Problem
    objective: Objective
    origin: Array


def likelihood_of(task: Task, trial: Trial) -> Likelihood:
    """The trial's likelihood."""
    model, layout = task.model, task.layout
    if not layout.free_names:
        raise ModelError("every parameter is known, so there is nothing to estimate.")
    sample = take_one(model, trial.data).sample
    setup = Setup(model, layout, (False,) * len(layout.names), Method())
    origin = layout.unconstrain(starting_values(setup, trial.values, sample.columns))
    objective = fast_objective(model, layout, sample, trial.values)
    return Likelihood(Problem(sample, trial.values), objective, jnp.asarray(origin))


def scout(layout: Layout, objective: Objective, u: Array) -> Point:
    """Where Newton's method gets to from u. Nothing says that it is a maximum."""
    bounded = layout.bounded
    return climb(objective.derivatives, u, bounded, tolerance=_NEAR, limit=_MOST_STEPS)[0]


def entries_at(layout: Layout, u: Array, values: Array) -> Array:
    """The entries [m] at coordinates u [k], with the held ones from `values`."""
    return layout.flatten(layout.constrain(u, values))
