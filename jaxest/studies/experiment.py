"""Computing one block of replicates: simulate, estimate, record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.errors import ModelError
from jaxest.estimators.host import OnHost, call_each
from jaxest.estimators.protocol import Estimator, Runner, apply, call_on, has_nan
from jaxest.estimators.readings import Readings
from jaxest.estimators.task import Task, scalar_names
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.studies.cells import Setup
from jaxest.studies.records import Block, Key
from jaxest.studies.trials import Trials, numbers


@dataclass(frozen=True)
class Experiment:
    """All of a study's code, which is the same for every cell, seed and number of replicates.

    It holds the compiled programs. Estimators that are plain JAX share one with the statistics,
    so that each dataset is drawn once for them all.
    """

    task: Task
    trials: Trials
    estimators: tuple[tuple[str, Estimator], ...]
    statistics: tuple[tuple[str, Callable[..., Any]], ...]

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled code cannot travel to another process.
        return Experiment, (self.task, self.trials, self.estimators, self.statistics)

    @cached_property
    def pace(self) -> dict[int, float]:
        """Seconds a replicate for each sample size, as last measured."""
        return {}

    @property
    def uses_host(self) -> bool:
        """Whether any of it runs one dataset at a time."""
        return any(isinstance(f, OnHost) for _, f in (*self.estimators, *self.statistics))

    @cached_property
    def programs(self) -> list[Callable[..., Block]]:
        """Functions of (items, *shared) that each give some of a block's columns."""
        runners = {name: one.runner(self.task, self.trials) for name, one in self.estimators}
        programs = [partial(self._alone, name, run) for name, run in runners.items() if run]
        programs += [
            partial(self._on_host, *s) for s in self.statistics if isinstance(s[1], OnHost)
        ]
        estimators = {name: one for name, one in self.estimators if not runners[name]}
        statistics = {name: f for name, f in self.statistics if not isinstance(f, OnHost)}
        if estimators or statistics or self.trials.prior:
            traced = Batched(partial(self._one_replicate, estimators, statistics))
            programs.append(partial(self._together, traced))
        return list(programs)

    def run(self, setup: Setup, start: int, stop: int) -> Block:
        """The records of these replicates of a cell."""
        block = Block(start, stop)
        for program in self.programs:
            part = program(numbers(start, stop), *setup.shared())
            block.columns.update(part.columns)
            block.errors.update(part.errors)
        return block

    def _one_replicate(self, estimators: Any, statistics: Any, *arguments: Any) -> Any:
        trial, readings, found = self.trials(*arguments), {}, dict[str, Array]()
        for name, estimator in estimators.items():
            try:
                readings[name] = apply(estimator, self.task, trial)
            except ModelError as error:
                raise ModelError(f"in estimators[{name!r}], {error}") from None
        for name, function in statistics.items():
            arrays = _named_arrays(name, call_on(function, self.task, trial, f"statistic {name!r}"))
            found |= jax.tree.map(partial(jnp.where, has_nan(trial.data), jnp.nan), arrays)
        return readings, found, self.task.scalars(trial.truth) if self.trials.prior else None

    def _together(self, traced: Batched, items: np.ndarray, *shared: Any) -> Block:
        readings, found, true = traced(items, *shared)
        columns = _statistic_columns(found)
        for name, own in readings.items():
            columns |= self._columns(name, own)
        if true is not None:
            columns |= {Key("true", name): true[:, i] for i, name in enumerate(self.task.names)}
        return Block(0, len(items), columns)

    def _alone(self, name: str, runner: Runner, items: np.ndarray, *shared: Any) -> Block:
        try:
            readings = runner(items, *shared)
        except ModelError as error:
            if len(self.estimators) == 1:
                raise
            raise ModelError(f"in estimators[{name!r}], {error}") from None
        errors = {name: readings.error} if readings.error else {}
        return Block(0, len(items), self._columns(name, readings), errors)

    def _on_host(self, name: str, statistic: Any, items: np.ndarray, *shared: Any) -> Block:
        calls = call_each(statistic.function, self.task, self.trials, items, *shared)
        errors = {name: calls.error} if calls.error else {}
        if calls.first is None:
            return Block(0, len(items), errors=errors)
        found = calls.blanked(calls.stacked(partial(_named_arrays, name)))
        return Block(0, len(items), _statistic_columns(found), errors)

    def _columns(self, estimator: str, readings: Readings) -> dict[Key, np.ndarray]:
        columns = {Key("status", "", estimator): readings.status}
        for i, position in enumerate(readings.positions):
            key = partial(Key, name=self.task.names[position], estimator=estimator)
            columns[key("estimate")] = readings.value[:, i]
            if readings.se is not None:
                columns[key("se")] = readings.se[:, i]
            if readings.interval is not None:
                columns[key("low")], columns[key("high")] = readings.interval[:, i].T
        return columns


def _named_arrays(name: str, answer: Any) -> dict[str, Array]:
    """A statistic's number, array or dict of them, as float arrays with names."""
    if isinstance(answer, Mapping):
        parts = (_named_arrays(f"{name}.{key}", value) for key, value in answer.items())
        return {label: array for part in parts for label, array in part.items()}
    try:
        array = namespace(*jax.tree.leaves(answer)).asarray(answer)
    except TypeError, ValueError:
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise ModelError(
            f"statistic {name!r} must return a real number, a boolean, an array or a dict of "
            f"them, not {type(answer).__name__}."
        )
    return {name: array.astype(float)}


def _statistic_columns(found: Mapping[str, np.ndarray]) -> dict[Key, np.ndarray]:
    return {
        Key("statistic", label): array[(slice(None), *index)]
        for name, array in found.items()
        for label, index in zip(
            scalar_names(name, array.shape[1:]), np.ndindex(array.shape[1:]), strict=True
        )
    }
