"""A study's datasets outside a study: `je.simulate` and `je.replicate`."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.plans import require_memory
from jaxest.engine.staleness import up_to_date
from jaxest.errors import ModelError, require_float64
from jaxest.estimators.host import OnHost, call_each
from jaxest.estimators.protocol import call_on
from jaxest.estimators.task import Task, kept_if_hashable, make_task
from jaxest.information.assessment import labels_for
from jaxest.models import (
    Data,
    Model,
    layout_of,
    make_design,
    overlay,
)
from jaxest.models.mistakes import with_short_errors
from jaxest.studies.cells import Setup, make_setup, read_count, read_truth
from jaxest.studies.trials import Trials, numbers


@with_short_errors
def simulate(
    model: Model,
    params: Any,
    *,
    n: int | None = None,
    design: Any = None,
    settings: Mapping[str, Any] | None = None,
    seed: Any = 0,
    replicates: int | None = None,
) -> Data:
    """One dataset drawn from the model, or `replicates` of them along a leading axis.

    Dataset i is the one that `je.replicate` and `je.study` see as replicate i, given the same
    parameters, size, settings and seed. A dict of columns includes the design's.
    """
    trials, setup = _prepare(model, params, n, design, settings, seed)
    if replicates is None:
        return dataset(trials, setup, 0)
    count = read_count(replicates)
    first = _drawer(trials)(numbers(0, 1), *setup.shared())
    require_memory(
        count * sum(column.nbytes for column in jax.tree.leaves(first)),
        f"keeping {count:,} datasets",
        "je.replicate and je.study work through any number without keeping them.",
    )
    fixed = {
        name: np.broadcast_to(column, (count, *column.shape))
        for name, column in setup.design.columns.items()
    }
    return overlay(_drawer(trials)(numbers(0, count), *setup.shared()), fixed)


def dataset(trials: Trials, setup: Setup, index: int) -> Data:
    """One replicate's whole dataset, as NumPy arrays."""
    drawn = _drawer(trials)(numbers(index, index + 1), *setup.shared())
    fixed = {name: np.array(column) for name, column in setup.design.columns.items()}
    return overlay(jax.tree.map(lambda column: column[0], drawn), fixed)


@with_short_errors
def replicate(
    model: Model,
    function: Callable[..., Any],
    params: Any,
    *,
    n: int | None = None,
    design: Any = None,
    settings: Mapping[str, Any] | None = None,
    replicates: int = 10_000,
    seed: Any = 0,
    level: float = 0.95,
) -> Any:
    """`function(data)` on each of many simulated datasets, stacked along a leading axis.

    The function is JAX code that returns any pytree, or comes from `je.on_host`, and then gives NaN
    where it raises. It may declare the keywords `key`, `level`, `design` and `truth`. The datasets
    are never in memory together.
    """
    if not callable(function):
        raise ModelError(
            f"function must be a function of the data, not {function!r}. "
            "The order is je.replicate(model, function, params)."
        )
    trials, setup = _prepare(model, params, n, design, settings, seed, function)
    task = make_task(trials.model, trials.layout, None, level)
    items = numbers(0, read_count(replicates))
    if not isinstance(function, OnHost):
        return _applier(function, task, trials)(items, *setup.shared())
    calls = call_each(function.function, task, trials, items, *setup.shared())
    if calls.first is None:
        raise ModelError(f"the function gave no answer for any dataset. {calls.error}")
    return calls.blanked(calls.stacked(lambda answer: answer))


def _prepare(
    model: Model, params: Any, n: Any, design: Any, settings: Any, seed: Any, function: Any = None
) -> tuple[Trials, Setup]:
    require_float64()
    layout, design = layout_of(model), make_design(n, design, settings)
    model = up_to_date(model, [params, function, *design.settings.values()])
    trials = Trials(model, layout, prior=params if callable(params) else None)
    values = read_truth(model, params, "params", labels_for(model, design, None))
    return trials, trials.checked(make_setup(0, values, design, seed))


@kept_if_hashable
def _drawer(trials: Trials) -> Batched:
    return Batched(lambda *arguments: trials.draw(*arguments)[0])


@kept_if_hashable
def _applier(function: Callable[..., Any], task: Task, trials: Trials) -> Batched:
    return Batched(lambda *arguments: call_on(function, task, trials(*arguments), "the function"))
