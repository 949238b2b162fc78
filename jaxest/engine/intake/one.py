"""Taking one dataset in."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
lazy import pandas as pd

from jaxest.engine.columns import Extra, Reading, reading_of, row_count
from jaxest.errors import DataError, ModelError
from jaxest.models import frames
from jaxest.models.arrays import Array, is_traced
from jaxest.models.model import Model
from jaxest.models.sample import Sample
from jaxest.models.source import Source, as_data

type Labels = dict[Any, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Intake:
    """One clean dataset.

    Attributes:
        sample: The columns that are read, with weights and clusters.
        nobs: The number of rows, or the sum of the weights.
        dropped: How many rows were left out for missing values.
        describe_row: Names a row of the sample in the user's numbering, as in "row 17".
        labels: Labels that vector parameters take from the matrix columns that they multiply.
        column_labels: The column names of each matrix column that came as a frame.
        summed: Whether the likelihood returns only a total.
    """

    sample: Sample
    nobs: Any
    dropped: int = 0
    describe_row: frames.RowNames = field(default_factory=frames.RowNames)
    labels: Labels = field(default_factory=dict)
    column_labels: Labels = field(default_factory=dict)
    summed: bool = False


class Rows(NamedTuple):
    """Numeric columns before their checks. Weights and cluster codes are NaN where missing."""

    columns: dict[Any, Array]
    weights: Array | None
    clusters: Array | None
    names: frames.RowNames


@dataclass(frozen=True, eq=False)
class Rules:
    """What every dataset of one call is held to."""

    reading: Reading
    missing: str
    series: bool
    labels: Labels
    column_labels: Labels
    titles: tuple[str, str]

    def clean(self, rows: Rows) -> Intake:
        """Check and copy one dataset's rows, or raise the `DataError` that says what is wrong."""
        rows, dropped = self._without_missing(rows)
        columns = {
            name: self.reading.convert(name, array, rows.names, copy=True)
            for name, array in rows.columns.items()
        }
        weights, nobs = rows.weights, len(next(iter(columns.values())))
        if weights is not None:
            weights = self._checked_weights(weights, rows.names)
            nobs = weights.sum()
        clusters = None if rows.clusters is None else renumber(rows.clusters)
        sample = Sample(as_data(columns), weights, clusters)
        return Intake(
            sample, nobs, dropped, rows.names, self.labels, self.column_labels, self.reading.summed
        )

    def _without_missing(self, rows: Rows) -> tuple[Rows, int]:
        # "keep" hands NaN to the likelihood, but nothing can use a missing weight or cluster.
        watched = [] if self.missing == "keep" else [(n, a, "") for n, a in rows.columns.items()]
        watched += [
            (None, a, t) for a, t in zip(rows[1:3], self.titles, strict=True) if a is not None
        ]
        gone: Any = False
        for name, array, title in watched:
            if isinstance(array, jax.core.Tracer) or not np.isnan(array).any():
                continue
            if self.missing != "drop":
                labels = None if title else self.column_labels.get(name)
                title = title or frames.title_of(name)
                found = frames.describe_missing(np.asarray(array), title, rows.names, labels)
                raise DataError(f"{found} {self._remedy()}")
            gone = gone | frames.missing_rows(np.asarray(array))
        if gone is False:
            return rows, 0
        kept = np.flatnonzero(~gone)
        if not len(kept):
            raise DataError(f"all {len(gone)} rows have a missing value, so none is left.")
        return pick(rows, kept), len(gone) - len(kept)

    def _remedy(self) -> str:
        if self.series:
            return 'Fill in the gaps, or pass missing="keep" if the likelihood handles NaN.'
        return 'Pass missing="drop" to leave such rows out.'

    def _checked_weights(self, weights: Array, names: frames.RowNames) -> Array:
        if isinstance(weights, jax.core.Tracer):
            return weights.astype(float)
        weights = np.array(weights, float)
        if (wrong := bad_weights(weights)).any():
            row = int(wrong.argmax())
            raise DataError(
                f"{self.titles[0]} holds {weights[row]:g} in {names(row)}. "
                "Weights are frequencies: make them finite and at least 0."
            )
        if not weights.any():
            raise DataError(f"{self.titles[0]} holds only zeros, so no row counts.")
        return weights


def take_one(
    model: Model,
    data: Any,
    *,
    weights: Any = None,
    cluster: Any = None,
    missing: str = "raise",
    extra: Extra = (),
) -> Intake:
    """Check one dataset and copy the columns that the model, or an `extra` function, reads.

    `weights` and `cluster` are column names or arrays. Traced values are not checked.
    """
    source = Source(data)
    rules = rules_for(model, source, weights, cluster, missing, extra)
    return rules.clean(rows_of(source, rules.reading, weights, cluster))


def rules_for(
    model: Model, source: Source, weights: Any, cluster: Any, missing: str, extra: Extra
) -> Rules:
    """Find how the model reads this source, and refuse options that cannot apply."""
    if missing not in ("raise", "drop", "keep"):
        raise DataError(f'missing must be "raise", "drop" or "keep", not {missing!r}.')
    reading, series = reading_of(model, source, extra), model.per == "dataset"
    if series and missing == "drop":
        raise ModelError(
            'missing="drop" would join the two sides of each gap in a per="dataset" series. '
            'Remove the rows yourself if they are independent, or pass missing="keep" and handle '
            "NaN in the likelihood."
        )
    if reading.summed and (weights is not None or cluster is not None):
        raise ModelError(
            f"{'cluster' if weights is None else 'weights'}= needs a term for each row, but the "
            "log-likelihood returns only their sum. Return the terms instead."
        )
    _refuse_a_total(reading, source)
    named = {n: labels for n in reading.types if (labels := source.labels(n))}
    titles = source.option(weights, "weights")[1], source.option(cluster, "cluster")[1]
    return Rules(
        reading, missing, series, reading.labels(model, named) if named else {}, named, titles
    )


def _refuse_a_total(reading: Reading, source: Source) -> None:
    name = next(iter(reading.types))
    rows = source.shape(name)[0]
    # A study tries many sizes, so a match there may be chance, and it checks the model anyway.
    if rows in reading.sizes and not is_traced(source.array(name)):
        raise ModelError(
            f"the log-likelihood is called on one row at a time, but it adds up {rows} terms or "
            f"multiplies by {rows}, the number of rows, so each would count {rows} times. Return "
            'one row\'s term and read covariates from the data, or pass per="dataset" to je.Model.'
        )


def rows_of(source: Source, reading: Reading, weights: Any, cluster: Any) -> Rows:
    """One dataset's columns, weights and cluster codes, checked only to line up."""
    count = row_count(source, reading)
    raw = {frames.title_of(name): source.raw(name) for name in reading.types}
    options = []
    for option, what, read in ((weights, "weights", read_weights), (cluster, "cluster", codes_of)):
        if option is not None:
            values, title = source.option(option, what)
            option, raw[title] = read(values, title), values
            require_shape(option, title, (count,))
        options.append(option)
    columns = {name: source.array(name) for name in reading.types}
    return Rows(columns, options[0], options[1], frames.RowNames(frames.common_index(raw)))


def require_shape(array: Array, title: str, *shapes: tuple[int, ...]) -> None:
    """Stop unless an option has one value for each row."""
    if array.shape not in shapes:
        raise DataError(
            f"{title} has shape {array.shape}, but needs one value for each row: "
            f"shape {' or '.join(map(str, shapes))}."
        )


def read_weights(values: Any, title: str) -> Array:
    """Weights as real numbers."""
    array = frames.to_numbers(values, title)
    if array.dtype.kind == "c":
        raise DataError(f"{title} holds complex numbers, but weights are frequencies.")
    return array


def bad_weights(weights: np.ndarray) -> np.ndarray:
    """Which weights are not finite and at least zero."""
    return ~(np.isfinite(weights) & (weights >= 0))


def codes_of(labels: Any, title: str) -> Array:
    """Labels of any type as float codes in their sorted order, with NaN where one is missing."""
    if isinstance(labels, jax.core.Tracer):
        return labels
    cells = label_cells(labels)
    try:
        codes, distinct = pd.factorize(cells.ravel(), sort=True)
    except TypeError as error:
        raise DataError(f"{title} must hold labels that can be compared: {error}.") from None
    _refuse_padded_twins(distinct, title)
    codes = codes.reshape(cells.shape)
    hidden = np.ma.getmask(labels) if isinstance(labels, np.ndarray) else False
    return np.where((codes < 0) | hidden, np.nan, codes)


def _refuse_padded_twins(labels: np.ndarray, title: str) -> None:
    bare: dict[str, str] = {}
    for label in labels if labels.dtype == object else ():
        if isinstance(label, str) and (twin := bare.setdefault(label.strip(), label)) != label:
            raise DataError(
                f"{title} holds both {twin!r} and {label!r}, which differ only by spaces. "
                "Strip them, as with .str.strip(), or give the two groups different names."
            )


def label_cells(labels: Any) -> np.ndarray:
    """Labels as an array, without turning a list's numbers and NaN into text."""
    cells = np.asarray(labels)
    return np.asarray(labels, object) if cells.dtype.kind in "US" else cells


def renumber(codes: Array) -> Array:
    """One dataset's cluster codes as integers from zero, without gaps."""
    if isinstance(codes, jax.core.Tracer):
        return jnp.unique(codes, return_inverse=True, size=len(codes))[1].astype(int)
    return np.unique(codes, return_inverse=True)[1]


def pick(rows: Rows, which: np.ndarray) -> Rows:
    """Some of the rows, still named by their place in the user's data."""
    weights, clusters = (None if array is None else array[which] for array in rows[1:3])
    positions = which if rows.names.positions is None else rows.names.positions[which]
    columns = {name: array[which] for name, array in rows.columns.items()}
    return Rows(columns, weights, clusters, frames.RowNames(rows.names.index, positions))
