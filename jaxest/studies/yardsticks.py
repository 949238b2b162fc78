"""A cell's true values, and its Cramér-Rao bound where there is one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxest.engine.compiling import compiled, kept
from jaxest.engine.fingerprints import fingerprint
from jaxest.errors import DataError, ModelError
from jaxest.estimators.task import Task, kept_if_hashable
from jaxest.information.bounds import Bound, bound_for
from jaxest.information.dependence import BLOCK_ROWS, dependence_of
from jaxest.models import Design, Layout, Model
from jaxest.studies.cells import Setup
from jaxest.studies.experiment import Experiment
from jaxest.studies.outcomes import Yardstick
from jaxest.tables import Matrix


def yardstick_for(experiment: Experiment, setup: Setup) -> Yardstick:
    """What the cell's estimates are measured against. It does not depend on the seed."""
    task, size = experiment.task, len(experiment.task.layout.names)
    if setup.cell.values is None:
        true, slopes = np.full(len(task.names), np.nan), np.zeros((len(task.names), size))
    else:
        values = np.array(setup.cell.values)
        true, slopes = _linearised(task)(values) if task.targets else (values, np.eye(size))
    bound, n = _bound(experiment, setup)
    # A known parameter may sit where a target's slope is infinite, and counts for nothing.
    slopes = np.where(task.layout.held, 0.0, slopes)[task.wanted]
    cov, mcse = np.array(bound.of(slopes)) * (n / setup.cell.n)
    names, reason = task.names.take(np.flatnonzero(task.wanted)), bound.reason
    if not reason and not np.isfinite(cov).all():
        reason = "a target has no finite derivative at the truth."
    named = dict(zip(names, np.asarray(true)[task.wanted].tolist(), strict=True))
    return Yardstick(named, Matrix(cov, names, mcse), reason)


@dataclass(frozen=True)
class _Point:
    """What a bound depends on. Designs that give the same bound for a row have the same `key`."""

    model: Model
    layout: Layout
    values: tuple[float, ...]
    key: Hashable
    design: Design = field(compare=False)


def _bound(experiment: Experiment, setup: Setup) -> tuple[Bound, int]:
    """The bound, and the sample size that it is for. It scales to the cell's as 1/n."""
    task, values, design = experiment.task, setup.cell.values, setup.design
    if values is None:
        reason = "the truth is drawn anew for each replicate."
    elif experiment.trials.simulator is not None:
        reason = "the data do not come from the model."
    elif not experiment.estimators:
        reason = "nothing is estimated."
    else:
        alike = _has_identical_rows(task.model, design)
        leaves, structure = jax.tree.flatten(Design(0, {}, design.settings) if alike else design)
        key = structure, fingerprint(leaves)
        return _bound_at(_Point(task.model, task.layout, values, key, design))
    return Bound(None, len(task.layout.names), reason), design.n


def _has_identical_rows(model: Model, design: Design) -> bool:
    try:
        return dependence_of(model, design, BLOCK_ROWS).identical
    except DataError, ModelError:
        return False


@kept
def _bound_at(point: _Point) -> tuple[Bound, int]:
    # Kept, because a bound takes a million rows, which is as much as thousands of replicates.
    return bound_for(
        point.model, point.layout, np.array(point.values), point.design
    ), point.design.n


@kept_if_hashable
def _linearised(task: Task) -> Callable[..., Any]:
    return compiled(lambda values: (task.scalars(values), jax.jacfwd(task.scalars)(values)))
