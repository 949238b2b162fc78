"""Applying any estimator to one real dataset."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
lazy import pandas as pd

from jaxest.engine.intake import take_one
from jaxest.engine.probing import is_usable
from jaxest.engine.staleness import up_to_date
from jaxest.errors import FitWarning, ModelError, require_float64
from jaxest.estimators.protocol import as_estimator, runner_for
from jaxest.estimators.readings import STATUSES, Readings
from jaxest.estimators.task import Task, Trial, make_task, read_targets
from jaxest.inference.showing import Shown
from jaxest.models import Data, Design, Model, frames, layout_of, make_design, read_values
from jaxest.models.mistakes import with_short_errors
from jaxest.models.source import Source, as_data
from jaxest.tables import Summary, Table, list_names


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Shown):
    """What `je.estimate` returns. Errors and intervals that the estimator lacks are NaN."""

    task: Task
    readings: Readings
    values: np.ndarray
    nobs: int
    read_again: Callable[[Task], Readings]

    @property
    def params(self) -> dict[str, Any]:
        """The estimates of the parameters and targets that the estimator covers."""
        return self._named(self.readings.value, self.values)

    @property
    def se(self) -> dict[str, Any]:
        """Their standard errors."""
        return self._named(self.readings.se, 0.0 * self.values)

    @property
    def status(self) -> str:
        """How the estimator ended: "converged" if nothing went wrong."""
        return STATUSES[int(self.readings.status)]

    @property
    def converged(self) -> bool:
        """Whether nothing went wrong."""
        return self.status == "converged"

    def conf_int(self, level: float | None = None) -> dict[str, Any]:
        """The intervals, each with a last axis of 2. A new level runs the estimator again."""
        task, readings = self.task, self.readings
        if level not in (None, task.level):
            readings = self.read_again(
                make_task(task.model, task.layout, dict(task.targets), level)
            )
        ends = (None, None) if readings.interval is None else readings.interval.T
        low, high = (self._named(end, self.values) for end in ends)
        return {name: np.stack([low[name], high[name]], axis=-1) for name in low}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each scalar."""
        names = list(self.task.names.take(self.readings.positions))
        return pd.DataFrame(self._columns(), names, ["estimate", "se", "low", "high"])

    def summary(self) -> Summary:
        """The estimates as a table."""
        names = self.task.names.take(self.readings.positions)
        rows = [
            [name, *(None if np.isnan(value) else value for value in row)]
            for name, row in zip(names, self._columns(), strict=True)
        ]
        facts = {"Rows": self.nobs, "Status": self.status, "Level": f"{100 * self.task.level:g}%"}
        return Summary("Estimates", facts, Table(["", "estimate", "se", "low", "high"], rows))

    def _columns(self) -> np.ndarray:
        readings, table = self.readings, np.full((len(self.readings.value), 4), np.nan)
        for where, own in ((0, readings.value), (1, readings.se), ([2, 3], readings.interval)):
            table[:, where] = np.nan if own is None else own
        return table

    def _named(self, own: np.ndarray | None, known: np.ndarray) -> dict[str, Any]:
        """Whole parameters and targets where all of their scalars are there, else the scalars."""
        task, positions = self.task, list(self.readings.positions)
        whole = np.pad(known, (0, len(task.names) - len(known)))
        whole[positions] = np.nan if own is None else own
        covered = np.isin(range(len(whole)), positions)
        params, found = task.layout.unflatten(whole[: len(known)]), dict[str, Any]()
        for name in (*params, *task.shapes):
            where = task.positions(name)
            if not (covered | ~task.wanted)[where].all():
                found |= {task.names[i]: whole[i] for i in where if covered[i]}
            elif name in params:
                found[name] = params[name]
            else:
                found[name] = whole[where].reshape(task.shapes[name])[()]
        return found


@with_short_errors
def estimate(
    model: Model,
    data: Any,
    estimator: Any,
    *,
    targets: Mapping[str, Callable[..., Any]] | None = None,
    known: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    level: float = 0.95,
    missing: str = "raise",
    seed: int = 0,
) -> Estimates:
    """Apply an estimator to real data, just as a study applies it to simulated data.

    Args:
        model: The model, which names the parameters.
        data: An array, a dict of columns or a data frame.
        estimator: A JAX function of the data, `je.on_host(function)`, or a built-in estimator.
        targets: Name to function of the parameters, to be estimated too.
        known: Values of parameters that are not to be estimated.
        settings: Knobs of the simulator, for an estimator that simulates.
        level: The coverage of the intervals.
        missing: "raise", or "drop" to leave out rows in which the model reads a missing value.
        seed: Gives the key of an estimator that declares one.
    """
    require_float64()
    estimator = as_estimator(estimator)
    if missing not in ("raise", "drop"):
        raise ModelError(f'missing must be "raise" or "drop", not {missing!r}.')
    model = up_to_date(model, [estimator, *read_targets(targets).values()])
    intake = take_one(model, data, missing=missing)
    source = Source(data)
    columns, left_out = _all_columns(source, intake.sample.columns, intake.describe_row.positions)
    values, held = read_values(
        model, known, what="known", complete=False, allow_edge=True, labels=intake.labels
    )
    task = make_task(model, layout_of(model, held, intake.labels), targets, level)
    shared = columns if isinstance(columns, Mapping) else {}
    design = make_design(None, Design(intake.sample.rows, dict(shared)), settings)
    trial = Trial(columns, jax.random.key(seed), values, design, None)

    def read(task: Task) -> Readings:
        try:
            return read_on(task, trial)
        except ModelError as error:
            # Like a likelihood, an estimator gets floats unless it needs a mask or an index.
            with suppress(ModelError):
                return read_on(task, trial._replace(data=_in_own_kinds(source, columns)))
            raise error from None

    def read_on(task: Task, trial: Trial) -> Readings:
        try:
            readings = runner_for(estimator, task, _given)(np.zeros(1, np.uint32), trial)
        except ValueError as error:
            if lost := [name for name in left_out if repr(name) in str(error)]:
                hint = f"{list_names(lost)} was left out, because it holds text or missing values."
                raise type(error)(f"{error}\nColumn {hint}") from None
            raise
        if readings.error:
            raise ModelError(f"the estimator raised {readings.error}")
        return replace(jax.tree.map(lambda a: a[0], readings), error="")

    result = Estimates(task, read(task), values, intake.sample.rows, read)
    if not result.converged:
        message = (
            f"the estimator ended with the status {result.status!r}, not 'converged'. If the data "
            "or the likelihood is the cause, je.fit(model, data) names the row or the parameters."
        )
        warnings.warn(message, FitWarning, stacklevel=3)
    return result


def _given(_: Any, trial: Trial) -> Trial:
    return trial


def _in_own_kinds(source: Source, columns: Data) -> Data:
    """The columns as integers or booleans wherever the user's were."""
    named = columns if isinstance(columns, Mapping) else {None: columns}
    kinds = {name: frames.widen(source.array(name)).dtype for name in named}
    return as_data({name: column.astype(kinds[name]) for name, column in named.items()})


def _all_columns(source: Source, read: Data, rows: np.ndarray | None) -> tuple[Data, list[Any]]:
    """The model's columns with all other complete, numeric ones; and the names of the rest."""
    if not isinstance(read, Mapping):
        return read, []
    count = len(next(iter(read.values())))
    others = {
        name: frames.widen(np.asarray(source.array(name)))
        for name in source.names
        if name not in read and is_usable(source, name)
    }
    length = len(source.array(next(iter(read))))
    columns = {
        name: kept
        for name, column in others.items()
        if len(column) == length
        and not np.isnan(kept := column[slice(count) if rows is None else rows]).any()
    } | dict(read)
    return columns, [name for name in source.names if name not in columns]
