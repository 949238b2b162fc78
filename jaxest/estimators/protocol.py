"""The estimator protocol, which a plain function of the data satisfies too."""

import functools
import inspect
import warnings
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.errors import ModelError
from jaxest.estimators.readings import Estimate, Readings, read
from jaxest.estimators.task import Task, Trial, kept_if_hashable
from jaxest.fitting.status import Status
from jaxest.models import Array, Data
from jaxest.models.mistakes import explained

# `make_trial(item, *shared)`, in JAX: it simulates replicate `item`, say. It is hashable.
type MakeTrial = Callable[..., Trial]

_USUAL_LEVEL = 0.95
# What a sampler gives in place of a count that it cannot draw.
_NO_INTEGER = np.iinfo(np.int64).min


class Runner(Protocol):
    """An estimator made ready for many datasets. With no items it only compiles."""

    def __call__(self, items: Any, *shared: Any) -> Readings:
        """`Readings` of NumPy arrays, with a leading axis for the items."""


class Estimator:
    """An estimator that needs more than the data: the model, the known values, the targets.

    Subclass it as a frozen dataclass, since compiled code is found again by equality, and write
    `estimate`. Write `runner` as well if a batch needs more than one compiled pass.
    """

    def estimate(self, task: Task, trial: Trial) -> Estimate | Mapping[str, Any]:
        """The answer for one dataset, in JAX."""
        raise NotImplementedError

    def runner(self, task: Task, make_trial: MakeTrial) -> Runner | None:
        """A runner of its own, or None to have `estimate` compiled in with the simulator.

        It must give the status `invalid` wherever `has_nan(trial.data)`.
        """
        return None

    def __call__(self, data: Data) -> Any:
        """Refuse, since the data alone is not enough."""
        name = type(self).__name__
        raise ModelError(f"{name} needs the model too. Call je.estimate(model, data, estimator).")


@dataclass(frozen=True)
class Plain(Estimator):
    """A JAX function `data -> dict`, which may declare the keywords that `keywords_of` lists."""

    function: Callable[..., Any]

    def estimate(self, task: Task, trial: Trial) -> Any:
        """Call the function."""
        return call_on(self.function, task, trial, "the estimator")


def as_estimator(given: Any) -> Estimator:
    """An estimator from a user's argument."""
    if isinstance(given, type) and issubclass(given, Estimator):
        raise ModelError(f"{given.__name__} is a class. Make an estimator: je.{given.__name__}().")
    if not callable(given):
        raise ModelError(f"an estimator must be a function of the data, not {given!r:.60}.")
    return given if isinstance(given, Estimator) else Plain(given)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """What a function declares. Its annotations may name things that only a type checker has."""
    return list(inspect.signature(function, annotation_format=Format.STRING).parameters.values())


def keywords_of(function: Callable[..., Any], level: float) -> list[str]:
    """Which of `key`, `level`, `design` and `truth` a function declares after the data.

    `design` and `truth` count only without a default, since `truth=truth` is how a lambda in a
    loop keeps a value. An unusual default of `level` may be that too, or the size of a test.
    """
    try:
        declared = parameters_of(function)[1:]
    except TypeError, ValueError:
        return []
    bound = function.keywords if isinstance(function, functools.partial) else {}
    defaults = {p.name: p.default for p in declared if p.name not in bound}
    own = defaults.get("level")
    if isinstance(own, float) and own not in (level, _USUAL_LEVEL):
        warnings.warn(
            f"{getattr(function, '__name__', 'the function')} declares level={own}, but is given "
            f"the intervals' level, {level}. To keep {own}, rename the argument.",
            stacklevel=2,
        )
    return [
        name
        for name, default in defaults.items()
        if name in ("key", "level")
        or (name in ("design", "truth") and default is inspect.Parameter.empty)
    ]


def keyword_values(names: list[str], task: Task, trial: Trial) -> dict[str, Any]:
    """The values of these keywords for one trial."""
    if "truth" in names and trial.truth is None:
        raise ModelError("the function asks for the truth, which real data does not come with.")
    values = {"key": trial.key, "level": task.level, "design": trial.design}
    return {n: task.layout.unflatten(trial.truth) if n == "truth" else values[n] for n in names}


def call_on(function: Callable[..., Any], task: Task, trial: Trial, what: str) -> Any:
    """A user's JAX function of the data, with the keywords that it declares."""
    keywords = keyword_values(keywords_of(function, task.level), task, trial)
    try:
        with explained(what, "function(data)", data=trial.data):
            return function(trial.data, **keywords)
    except ModelError as error:
        if "jax.numpy" in str(error) or "JAX value" in str(error):
            hint = "To keep NumPy or SciPy code as it is, wrap it: je.on_host(function)."
            raise ModelError(f"{error}\n{hint}") from None
        raise


def has_nan(data: Data) -> Array:
    """Whether any value in a dataset is NaN, or the integer that stands for it."""
    columns = jax.tree.leaves(data)
    holes = [jnp.isnan(c) for c in columns if jnp.issubdtype(c.dtype, jnp.inexact)]
    holes += [c == _NO_INTEGER for c in columns if c.dtype == np.int64]
    return jnp.array([column.any() for column in holes], bool).any()


def unless_invalid(readings: Readings, invalid: Array) -> Readings:
    """One trial's readings, or NaN and the status `invalid`."""
    status = jnp.where(invalid, np.int8(Status.INVALID), readings.status)
    blanked = jax.tree.map(lambda a: jnp.where(invalid, jnp.nan, a), readings)
    return replace(blanked, status=status)


def apply(estimator: Estimator, task: Task, trial: Trial) -> Readings:
    """An estimator's readings for one trial, in JAX."""
    readings = read(task, estimator.estimate(task, trial), trial.values)
    return unless_invalid(readings, has_nan(trial.data))


@kept_if_hashable
def runner_for(estimator: Estimator, task: Task, make_trial: MakeTrial) -> Runner:
    """The estimator's own runner, or else one that compiles `estimate`."""
    return estimator.runner(task, make_trial) or Batched(
        lambda item, *shared: apply(estimator, task, make_trial(item, *shared))
    )
