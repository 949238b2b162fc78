"""Admitting NumPy and SciPy functions, which run one dataset at a time outside JAX."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.errors import ModelError
from jaxest.estimators.protocol import (
    Estimator,
    MakeTrial,
    Runner,
    has_nan,
    keyword_values,
    keywords_of,
)
from jaxest.estimators.readings import FAILED, Readings, as_estimate, read
from jaxest.estimators.task import Task, Trial, kept_if_hashable
from jaxest.fitting.status import Status
from jaxest.models import Data
from jaxest.models.mistakes import users_line

# Datasets come to the host this many bytes at a time, so memory does not grow with their number.
_BYTES_AT_ONCE = 2**24


@dataclass(frozen=True)
class OnHost(Estimator):
    """What `je.on_host` returns."""

    function: Callable[..., Any]
    on_host: ClassVar[bool] = True

    def __call__(self, data: Data, **keywords: Any) -> Any:
        """Call the function itself."""
        return self.function(data, **keywords)

    def estimate(self, task: Task, trial: Trial) -> Any:
        """Refuse, since compiled code cannot call the function."""
        raise ModelError("an on_host estimator cannot run inside another. Write it in JAX.")

    def runner(self, task: Task, make_trial: MakeTrial) -> Runner:
        """Simulate in JAX, call the function in a loop, and read the answers in JAX."""

        def run(items: Any, *shared: Any) -> Readings:
            calls = call_each(self.function, task, make_trial, items, *shared)
            if calls.first is None:
                nothing = np.empty((len(calls.status), 0))
                return Readings(nothing, None, None, calls.status, (), calls.error)
            readings = _reader(task)((calls.stacked(as_estimate), calls.values))
            status = np.where(calls.answered, readings.status, calls.status)
            return replace(calls.blanked(readings), status=status, error=calls.error)

        return run


def on_host(function: Callable[..., Any]) -> OnHost:
    """Admit a NumPy or SciPy function of the data as an estimator or a statistic.

    It gets a copy of each dataset as NumPy arrays. An exception counts as a failed replicate. If
    it declares `key`, that is two integers, which seed `np.random.default_rng(key)`.
    """
    if not callable(function):
        raise ModelError(f"on_host takes a function of the data, not {function!r}.")
    return function if isinstance(function, OnHost) else OnHost(function)


@dataclass(frozen=True)
class Calls:
    """What a function on the host gave for each of many datasets.

    Attributes:
        answers: Its answers, with None where it raised or the data held NaN.
        status: `converged`, `failed` or `invalid` for each, as codes.
        values: Each trial's `values` [items, m].
        error: The first exception, in words.
    """

    answers: list[Any]
    status: np.ndarray
    values: np.ndarray
    error: str

    @property
    def first(self) -> Any:
        """The first answer, or None if there is none."""
        return next((answer for answer in self.answers if answer is not None), None)

    @property
    def answered(self) -> np.ndarray:
        """Which calls gave an answer."""
        return self.status == int(Status.CONVERGED)

    def blanked(self, stacked: Any) -> Any:
        """A pytree with a leading axis for the calls, made NaN where there was no answer."""
        if self.answered.all():
            return stacked
        return jax.tree.map(lambda a: np.where(self.answered, a.T, np.nan).T, stacked)

    def stacked(self, convert: Callable[[Any], Any]) -> Any:
        """The converted answers as one pytree with a leading axis. The first fills the gaps."""
        first, structure = jax.tree.flatten(convert(self.first))
        shapes = [np.shape(leaf) for leaf in first]
        rows = []
        for answer in self.answers:
            leaves, own = (
                (first, structure) if answer is None else jax.tree.flatten(convert(answer))
            )
            if (own, [np.shape(leaf) for leaf in leaves]) != (structure, shapes):
                raise ModelError(
                    f"an on_host function returned {self.first!r} for one dataset and {answer!r} "
                    "for another. Return the same names and shapes each time, or raise to fail."
                )
            rows.append(leaves)
        return jax.tree.unflatten(structure, map(np.array, zip(*rows, strict=True)))


def call_each(
    function: Callable[..., Any], task: Task, make_trial: MakeTrial, items: Any, *shared: Any
) -> Calls:
    """Call a function on the dataset of each item."""
    names = keywords_of(function, task.level)
    answers, status, values, error = [], [], [], ""
    for trial, invalid in _trials(make_trial, "design" in names, items, shared):
        answer, keywords = None, keyword_values(names, task, trial)
        try:
            answer = None if invalid else function(trial.data, **keywords)
        except Exception as raised:
            error = error or f"{type(raised).__name__}: {raised}{users_line(raised)}"
        answers.append(answer)
        status.append(Status.INVALID if invalid else FAILED if answer is None else Status.CONVERGED)
        values.append(trial.values)
    return Calls(answers, np.array(status, np.int8), np.array(values), error)


def _trials(
    make_trial: MakeTrial, with_design: bool, items: Any, shared: Any
) -> Iterator[tuple[Trial, bool]]:
    """Each item's trial as NumPy arrays of its own, and whether its data holds NaN."""
    draw, start, size = _drawer(make_trial, with_design), 0, 1
    count = len(jax.tree.leaves(items)[0])
    while start < count:
        drawn = draw(
            jax.tree.map(lambda a, rows=slice(start, start + size): a[rows], items), *shared
        )
        leaves, structure = jax.tree.flatten(drawn)
        for row in zip(*leaves, strict=True):
            yield jax.tree.unflatten(structure, row)
        start, size = start + size, max(_BYTES_AT_ONCE // sum(a[0].nbytes for a in leaves), 1)


@kept_if_hashable
def _drawer(make_trial: MakeTrial, with_design: bool) -> Batched:
    def draw(item: Any, *shared: Any) -> Any:
        trial = make_trial(item, *shared)
        design: Any = trial.design if with_design else None
        return trial._replace(key=jax.random.key_data(trial.key), design=design), has_nan(
            trial.data
        )

    return Batched(draw)


@kept_if_hashable
def _reader(task: Task) -> Batched:
    return Batched(lambda item: read(task, *item))
