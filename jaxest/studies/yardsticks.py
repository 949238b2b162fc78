"""A cell's true values, and its Cramér-Rao bound where there is one."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxest.engine.compiling import compiled, kept
from jaxest.estimators.task import Task
from jaxest.information.bounds import Bound, bound_for
from jaxest.studies.cells import Setup
from jaxest.studies.experiment import Experiment
from jaxest.studies.outcomes import Yardstick
from jaxest.tables import Matrix


def yardstick_for(experiment: Experiment, setup: Setup) -> Yardstick:
    """What the cell's estimates are measured against. It does not depend on the seed."""
    task, size = experiment.task, len(experiment.task.layout.names)
    if setup.cell.values is None:
        true, slopes = np.full(len(task.names), np.nan), np.zeros((len(task.names), size))
        bound = Bound(None, size, "the truth is drawn anew for each replicate.")
    else:
        values = np.array(setup.cell.values)
        true, slopes = _linearised(task)(values) if task.targets else (values, np.eye(size))
        bound = _bound(experiment, values, setup)
    # A known parameter may sit where a target's slope is infinite, and counts for nothing.
    cov, mcse = bound.of(np.where(task.layout.held, 0.0, slopes)[task.wanted])
    names, reason = task.names.take(np.flatnonzero(task.wanted)), bound.reason
    if not reason and not np.isfinite(cov).all():
        reason = "a target has no finite derivative at the truth."
    true = dict(zip(names, np.asarray(true)[task.wanted].tolist(), strict=True))
    return Yardstick(true, Matrix(np.asarray(cov), names, np.asarray(mcse)), reason)


def _bound(experiment: Experiment, values: np.ndarray, setup: Setup) -> Bound:
    if not experiment.estimators:
        return Bound(None, len(values), "nothing is estimated.")
    if experiment.trials.simulator is not None:
        return Bound(None, len(values), "the data do not come from the model.")
    return bound_for(experiment.task.model, experiment.task.layout, values, setup.design)


@kept
def _linearised(task: Task) -> Callable[..., Any]:
    return compiled(lambda values: (task.scalars(values), jax.jacfwd(task.scalars)(values)))
