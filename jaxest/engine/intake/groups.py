"""Many datasets as a few groups of equal shape."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxest.engine.intake.one import Intake, Labels, Rows, Rules, bad_weights
from jaxest.engine.intake.padding import padded_lengths, padded_rows
from jaxest.errors import DataError
from jaxest.models import frames
from jaxest.models.arrays import Array
from jaxest.models.sample import Sample
from jaxest.models.source import as_data


class Group(NamedTuple):
    """Datasets of one padded length.

    Attributes:
        indices: Which datasets, int[g].
        sample: Their rows, with a leading axis g. Padding comes last and has weight 0.
        lengths: How many rows of each are real, int[g].
    """

    indices: np.ndarray
    sample: Sample
    lengths: np.ndarray


@dataclass(frozen=True, eq=False)
class Batch:
    """Many datasets, ready for compiled code.

    Attributes:
        groups: Every good dataset is in one. A bad one may be in one or in none.
        nobs: Rows, or the sum of the weights, [count].
        dropped: Rows left out for missing values, int[count].
        problems: The message for each dataset known to be bad. Stacked float columns are not
            scanned for NaN: compiled code does that, and `explain` then gives the message.
        shared: Covariates [rows, ...] of all datasets, to lie under a group's own columns.
        key_columns: With `by`, each key's value for each dataset, [count].
    """

    groups: list[Group]
    nobs: Array
    dropped: np.ndarray
    problems: dict[int, str]
    shared: dict[Any, Array]
    rules: Rules
    rows: Callable[[int], Rows]
    key_columns: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """The number of datasets."""
        return len(self.dropped)

    @property
    def keys(self) -> np.ndarray | None:
        """Each dataset's label (a tuple, with several keys) in sorted order; None without `by`."""
        columns = list(self.key_columns.values())
        if len(columns) > 1:
            return np.fromiter(zip(*map(_plain, columns), strict=True), object, self.count)
        return columns[0] if columns else None

    @property
    def labels(self) -> Labels:
        """Labels that vector parameters take from the matrix columns that they multiply."""
        return self.rules.labels

    @property
    def column_labels(self) -> Labels:
        """The column names of each matrix column that came as a frame."""
        return self.rules.column_labels

    @property
    def summed(self) -> bool:
        """Whether the likelihood returns only a total."""
        return self.rules.reading.summed

    def intake(self, i: int) -> Intake:
        """Dataset i, unpadded and with the shared columns. A bad one raises its `DataError`."""
        i = range(self.count)[i]
        if i in self.problems:
            raise DataError(self.problems[i])
        return self.rules.clean(self.rows(i))

    def explain(self, i: int) -> str | None:
        """What is wrong with dataset i, if anything."""
        try:
            self.intake(i)
        except DataError as error:
            return str(error)
        return None

    def flag(self, suspects: np.ndarray) -> Batch:
        """While the batch is being made, record what is wrong with the datasets in this mask."""
        for i in np.flatnonzero(suspects).tolist():
            if message := self.explain(i):
                self.problems[i] = message
        return self


def _plain(column: np.ndarray) -> list[Any]:
    # tolist() would turn nanosecond dates into integers.
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def split_long(
    rules: Rules,
    long: Rows,
    lengths: np.ndarray,
    shared: dict[Any, Array],
    rows: Callable[[int], Rows],
    problems: dict[int, str],
    pad: bool,
) -> Batch:
    """Group datasets whose rows lie one after another in `long`; `rows(i)` gives one of them."""
    count, bounds = len(lengths), np.concatenate([[0], np.cumsum(lengths)])

    def rows_in_each(flags: np.ndarray) -> np.ndarray:
        return np.diff(np.searchsorted(np.flatnonzero(flags), bounds))

    full = len(next(iter(shared.values()))) if shared else 0
    gone, wrong = _faults(rules, long)
    place = None
    if shared:
        place = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
        lacking, unfit = _faults(rules, Rows(shared, None, None, long.names))
        within = np.minimum(place, full - 1)
        gone = gone | lacking[within]
        wrong = wrong | unfit[within] | np.repeat(lengths != full, lengths)
    if rules.missing != "drop":
        gone, wrong = np.zeros_like(gone), wrong | gone
    bad, dropped = rows_in_each(wrong & ~gone) > 0, rows_in_each(gone)
    nobs = sizes = lengths - dropped
    columns, weights, clusters = long[:3]
    if weights is not None or clusters is not None:
        owner = np.repeat(np.arange(count), lengths)
        if weights is not None:
            nobs = np.bincount(owner, np.where(gone | wrong, 0, weights), count).astype(float)
        if clusters is not None:
            clusters = renumber_each(clusters, owner, gone)
    bad |= nobs == 0
    bad[list(problems)] = True
    if dropped.any():
        columns, weights, clusters, place = jax.tree.map(
            lambda array: array[~gone], (columns, weights, clusters, place)
        )

    first = np.cumsum(sizes) - sizes
    # A dataset that lost rows no longer lines up with the shared columns, so it takes copies.
    aligned = bool(shared) & (dropped == 0)
    widths = sizes.copy()
    if pad and not rules.series:
        widths[~bad & ~aligned] = padded_lengths(sizes[~bad & ~aligned])
    with np.errstate(invalid="ignore"):
        typed = {name: a.astype(rules.reading.types[name]) for name, a in shared.items()}
    groups = []
    for width, lined_up in sorted(
        set(zip(widths[~bad].tolist(), aligned[~bad].tolist(), strict=True))
    ):
        indices = np.flatnonzero(~bad & (widths == width) & (aligned == lined_up))
        which = padded_rows(first[indices], sizes[indices], width)
        own = {
            name: array.take(which, axis=0).astype(rules.reading.types[name], copy=False)
            for name, array in columns.items()
        }
        if place is not None and not lined_up:
            own |= {name: array[place[which]] for name, array in typed.items()}
        real, counted = np.arange(width) < sizes[indices, None], None
        if weights is not None or not real.all():
            counted = (real if weights is None else np.where(real, weights[which], 0)).astype(float)
        sample = Sample(as_data(own), counted, None if clusters is None else clusters[which])
        groups.append(Group(indices, sample, sizes[indices]))
    return Batch(groups, nobs, dropped, problems, typed, rules, rows).flag(bad)


def _faults(rules: Rules, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """bool[rows] twice: which rows lack a value, and which hold one that cannot be used."""
    gone = wrong = np.zeros(len(next(iter(rows.columns.values()))), bool)
    for name, array in rows.columns.items():
        if rules.missing != "keep":
            gone = gone | frames.missing_rows(array)
        if (unfit := rules.reading.misfits(name, array)) is not None:
            wrong = wrong | unfit.any(axis=tuple(range(1, unfit.ndim)))
    if rows.weights is not None:
        gone, wrong = gone | np.isnan(rows.weights), wrong | bad_weights(rows.weights)
    if rows.clusters is not None:
        gone = gone | np.isnan(rows.clusters)
    return gone, wrong


def renumber_each(codes: np.ndarray, owner: np.ndarray, gone: Any = False) -> np.ndarray:
    """Cluster codes of consecutive datasets, counted from zero and without gaps in each."""
    last = int(np.nanmax(codes, initial=0)) + 1
    pairs = owner * (last + 1) + np.where(np.isnan(codes) | gone, last, codes).astype(int)
    distinct, numbers = np.unique(pairs, return_inverse=True)
    return numbers - np.searchsorted(distinct, owner * (last + 1))
