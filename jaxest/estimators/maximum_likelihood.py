"""Maximum likelihood as an estimator, on the same solver as `je.fit`."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.intake import take_one
from jaxest.errors import ModelError
from jaxest.estimators.protocol import Estimator, MakeTrial, Runner, has_nan
from jaxest.estimators.readings import Estimate, Readings, read
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.arguments import covariance_kind, read_start, require_row_scores
from jaxest.fitting.problem import TOLERANCE, Method, Outcome, Problem
from jaxest.fitting.solver import BatchFitter, Fitter, fitter_for
from jaxest.fitting.status import StatusCode
from jaxest.inference.ends import profile_intervals
from jaxest.inference.fitted import Fitted, Part
from jaxest.models import Array, Sample
from jaxest.tables import Matrix, list_names


@dataclass(frozen=True, eq=False, kw_only=True)
class MLE(Estimator):
    """The maximum likelihood estimator. The options are those of `je.fit`.

    In a study, `start="truth"` starts each fit at the truth, which no real fit can. `interval` is
    "wald", or "profile" for the intervals of `je.profile`.
    """

    start: Mapping[str, Any] | str | None = None
    fixed: Mapping[str, Any] | None = None
    optimizer: Any = None
    weights: Any = None
    cov: str | None = None
    cluster: Any = None
    starts: int = 1
    max_steps: int | None = None
    tol: float = TOLERANCE
    interval: str = "wald"

    def __post_init__(self) -> None:
        if self.interval not in ("wald", "profile"):
            raise ModelError(f'interval must be "wald" or "profile", not {self.interval!r}.')
        if isinstance(self.start, str) and self.start != "truth":
            raise ModelError(f'start must be a dict of values or "truth", not {self.start!r}.')
        # Compiled code holds these values, so a later change to the user's own must not reach them.
        for name in ("start", "fixed", "weights", "cluster"):
            object.__setattr__(self, name, deepcopy(getattr(self, name)))
        hash(self.method)

    @cached_property
    def method(self) -> Method:
        """How the solver is to fit."""
        cov = covariance_kind(self.cov, self.cluster)
        return Method(self.optimizer, cov, self.starts, self.max_steps, self.tol)

    @cached_property
    def _options(self) -> tuple[Any, ...]:
        own = (getattr(self, field.name) for field in fields(self) if field.name != "optimizer")
        return type(self), self.optimizer, *map(_frozen, own)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MLE) and self._options == other._options

    def __hash__(self) -> int:
        return hash(self._options)

    def estimate(self, task: Task, trial: Trial) -> Estimate:
        """Fit one dataset, with every pass of the solver compiled in."""
        fitter = self._fitter(task)
        problem = self._problem(task, trial)
        outcome = fitter.solve(problem)
        intervals = self._intervals(task, jax.tree.map(lambda a: a[None], outcome), problem.sample)
        first = jax.tree.map(lambda ends: ends[0], intervals)
        return _estimate(task, outcome.values, outcome.cov, outcome.status, first)

    def runner(self, task: Task, make_trial: MakeTrial) -> Runner:
        """Fit many, compiling the solver's careful passes only if some dataset needs them."""
        fitter = self._fitter(task)
        fit = BatchFitter(fitter, lambda *given: self._problem(task, make_trial(*given)))
        # Fixed entries are not estimated, so they are not reported as if they were.
        reader = Batched(partial(_read, replace(task, layout=fitter.setup.layout)))

        def sample(item: Any, shared: tuple[Any, ...]) -> Sample:
            return self._problem(task, make_trial(item, *shared)).sample

        def run(items: Any, *shared: Any) -> Readings:
            outcomes = fit(items, *shared)
            parts = [Part(np.arange(len(outcomes.status)), items, shared, sample)]
            intervals = self._intervals(task, outcomes, parts)
            return reader((outcomes.values, outcomes.cov, outcomes.status, intervals))

        return run

    def _intervals(self, task: Task, outcomes: Outcome, data: Any) -> dict[str, Array] | None:
        """The profile intervals of the parameters and targets, if they are asked for."""
        if self.interval == "wald":
            return None
        layout = self._fitter(task).setup.layout
        fitted = Fitted(task.model, layout, self.method, outcomes, data)
        found = profile_intervals(fitted, None, task.z)
        if task.targets:
            found |= profile_intervals(fitted, partial(_targets, task), task.z)
        return found

    def _given(self, task: Task) -> tuple[Array, np.ndarray, np.ndarray]:
        """The entries [m] that the options give, and the masks of the started and the fixed."""
        labels = {b.name: b.labels[0] for b in task.layout.blocks if b.labels and len(b.shape) == 1}
        start = None if isinstance(self.start, str) else self.start
        layout, values, started = read_start(task.model, start, self.fixed, labels, None)
        if (both := layout.held & task.layout.held).any():
            names = list_names(layout.names.take(np.flatnonzero(both)))
            raise ModelError(f"{names} is both known and fixed. Leave it out of one.")
        return values, np.array(started) | isinstance(self.start, str), layout.held

    def _fitter(self, task: Task) -> Fitter:
        _, started, fixed = self._given(task)
        layout = task.layout.holding(task.layout.held | fixed)
        return fitter_for(task.model, layout, tuple(started.tolist()), self.method)

    def _problem(self, task: Task, trial: Trial) -> Problem:
        values, _, fixed = self._given(task)
        if isinstance(self.start, str):
            if trial.truth is None:
                raise ModelError('start="truth" is for studies: real data comes with no truth.')
            values = jnp.where(fixed, values, trial.truth)
        values = jnp.where(task.layout.held, trial.values, values)
        intake = take_one(task.model, trial.data, weights=self.weights, cluster=self.cluster)
        require_row_scores(self.method, intake)
        if isinstance(trial.data, Mapping):
            # The solver finds NaN in the columns that it is given, and takes NaN values likewise.
            unread = [c for name, c in trial.data.items() if name not in intake.sample.columns]
            values = jnp.where(has_nan(unread), jnp.nan, values)
        return Problem(intake.sample, values)


def _targets(task: Task, params: Mapping[str, Array]) -> dict[str, Array]:
    return {n: task.target(n, dict(params)).reshape(shape) for n, shape in task.shapes.items()}


def _estimate(task: Task, values: Array, cov: Array, status: Array, interval: Any) -> Estimate:
    layout = task.layout
    return Estimate(
        layout.unflatten(values),
        interval=interval,
        status=StatusCode(status),
        cov=Matrix(cov, layout.names),
    )


def _read(task: Task, outcome: tuple[Array, Array, Array, Any]) -> Readings:
    return read(task, _estimate(task, *outcome), outcome[0])


def _frozen(value: Any) -> Hashable:
    """An option as nested tuples, which compare by value."""
    if hasattr(value, "items"):
        return tuple((name, _frozen(entry)) for name, entry in value.items())
    array = np.asarray(value)
    return array.shape, *array.ravel().tolist()
