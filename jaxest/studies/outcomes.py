"""What a study found in one cell, as plain values that need none of the user's code."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxest.errors import ModelError
from jaxest.estimators.readings import STATUSES
from jaxest.studies.cells import Cell
from jaxest.studies.joint import Joint, measure_jointly
from jaxest.studies.measures import Draws, Figure, Measures, measure
from jaxest.studies.records import Block, Key
from jaxest.tables import Matrix, suggest


@dataclass(frozen=True)
class Protocol:
    """What is the same for every cell of a study.

    Attributes:
        model: The model, in words.
        seed: The seed, or the words of the key that was given as one.
        level: The coverage that intervals should have.
        parameters: The names of the model's m entries.
        known: Those of them that were held at the truth.
        free: Those that can vary freely, on which joint figures are taken.
        targets: The names of the scalars to estimate: parameters, and then functions of them.
        periods: The period of each target that is an angle.
        estimators: Each estimator's name, and the estimator in words.
        statistics: The names of the statistics.
        data_from: The other simulator in words, or None.
        versions: The versions of Python and of the libraries that computed it.
    """

    model: str
    seed: Any
    level: float
    parameters: tuple[str, ...]
    known: tuple[str, ...]
    free: tuple[str, ...]
    targets: tuple[str, ...]
    periods: Mapping[str, float]
    estimators: Mapping[str, str]
    statistics: tuple[str, ...]
    data_from: str | None
    versions: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Yardstick:
    """What a cell's estimates are measured against.

    Attributes:
        true: Each target's true value; NaN if the truth is drawn anew for each replicate.
        bound: The Cramér-Rao bound of all the targets together; NaN where there is none.
        reason: Why a bound is lacking, or "".
    """

    true: Mapping[str, float]
    bound: Matrix
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class CellResult:
    """One cell's replicates. `study.cell(n=50).draws("shape").estimate` is an array of them."""

    protocol: Protocol
    cell: Cell
    yardstick: Yardstick
    records: Block

    def __repr__(self) -> str:
        return f"CellResult({self.cell}, replicates={self.replicates})"

    @property
    def replicates(self) -> int:
        """How many datasets were simulated."""
        return self.records.stop

    @property
    def bound(self) -> Matrix:
        """The Cramér-Rao bound of all the targets together."""
        return self.yardstick.bound

    def targets(self, estimator: str) -> list[str]:
        """The targets that an estimator gives values for; all of them if it never answered."""
        names, columns = self.protocol.targets, self.records.columns
        return [name for name in names if Key("estimate", name, estimator) in columns] or [*names]

    def status(self, estimator: str | None = None) -> np.ndarray:
        """Each replicate's status, as its position in `STATUSES`."""
        name = choose(estimator, self.protocol.estimators, "estimator")
        return self.records.columns[Key("status", "", name)]

    def counts(self, estimator: str | None = None) -> dict[str, int]:
        """The number of replicates with each status."""
        status = self.status(estimator)
        return {name: int(np.count_nonzero(status == i)) for i, name in enumerate(STATUSES)}

    def draws(self, target: str | None = None, estimator: str | None = None) -> Draws:
        """The replicates of one target. A name may be left out where there is only one."""
        estimator = choose(estimator, self.protocol.estimators, "estimator")
        target, columns = choose(target, self.targets(estimator), "target"), self.records.columns
        value, se, low, high = (
            columns.get(Key(field, target, estimator))
            for field in ("estimate", "se", "low", "high")
        )
        value = np.full(self.replicates, np.nan) if value is None else value
        true = columns.get(Key("true", target), self.yardstick.true[target])
        period = self.protocol.periods.get(target, 0.0)
        return Draws(value, se, low, high, self.status(estimator), true, period)

    @cached_property
    def statistics(self) -> dict[str, np.ndarray]:
        """Each statistic's value in each replicate, NaN where it failed."""
        own = {key.name: c for key, c in self.records.columns.items() if key.field == "statistic"}
        found: dict[str, np.ndarray] = {}
        for name in self.protocol.statistics:
            parts = {k: c for k, c in own.items() if k.startswith((f"{name}[", f"{name}."))}
            found |= {name: own[name]} if name in own else parts
            if name not in own and not parts:
                found[name] = np.full(self.replicates, np.nan)
        return found

    @cached_property
    def measures(self) -> dict[tuple[str, str], Measures]:
        """The figures for each (estimator, target)."""
        bounds = zip(np.diagonal(self.bound.values), np.diagonal(self.bound.mcse), strict=True)
        bound = {name: Figure(*b) for name, b in zip(self.bound.names, bounds, strict=True)}
        return {
            (estimator, target): measure(self.draws(target, estimator), bound[target])
            for estimator in self.protocol.estimators
            for target in self.targets(estimator)
        }

    def jointly(self, estimator: str | None = None) -> Joint:
        """The figures for the free parameters that an estimator covers, taken together."""
        estimator = choose(estimator, self.protocol.estimators, "estimator")
        names = [name for name in self.targets(estimator) if name in self.protocol.free]
        if not names:
            return Joint(0, (), math.nan)
        square = np.ix_(*[[self.bound.names.index(name) for name in names]] * 2)
        draws = [self.draws(name, estimator) for name in names]
        return measure_jointly(draws, self.bound.values[square], self.bound.mcse[square])


def choose(name: str | None, options: Any, what: str) -> str:
    """The name, which must be one of the options, and may be left out if there is only one."""
    if name is None and len(options) == 1:
        return str(next(iter(options)))
    if name is None or name not in options:
        problem = f"say which {what}" if name is None else f"there is no {what} {name!r}"
        raise ModelError(f"{problem}. {suggest(name, options)}")
    return name
