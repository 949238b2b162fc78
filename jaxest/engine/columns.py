"""The columns that a model reads, and the types in which they are handed to it."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from jaxest.engine.probing import Reader, Trace, is_usable, probe, trace_readers
from jaxest.engine.totals import ends_in_mean, sizes_built_in
from jaxest.engine.uses import Uses, uses_of
from jaxest.errors import DataError, ModelError
from jaxest.models import frames
from jaxest.models.arrays import Array, Data, Params, is_traced
from jaxest.models.design import Design
from jaxest.models.layout import layout_of
from jaxest.models.model import Model
from jaxest.models.source import Source, as_data
from jaxest.models.supports import Support, support_at
from jaxest.tables.names import list_names

# Readings are kept for this many forms of data for each model.
MOST_KEPT = 256
# Beyond this, floats skip whole numbers.
LARGEST_WHOLE = 2.0**53

type Extra = Sequence[Callable[[Data], Any]]


@dataclass(frozen=True)
class Reading:
    """How a model reads data of one form.

    Attributes:
        types: The columns that are read, each with `float`, `complex`, `int` or `bool`.
        summed: Whether the likelihood returns only a total, with no term for each row.
        uses: What the likelihood does with the columns.
        sizes: The sample sizes for which a likelihood of one row looks like a dataset's total.
        supports: For the response, as much of its declared support as holds for every row.
    """

    types: dict[Any, type]
    summed: bool
    uses: Uses
    sizes: frozenset[float]
    supports: dict[Any, Support]

    def is_checked(self, name: Any) -> bool:
        """Whether a column can have `misfits`."""
        return self.types[name] in (int, bool) or name in self.supports

    def misfits(self, name: Any, array: np.ndarray) -> np.ndarray | None:
        """Which values are outside the support or unfit for their type; None if none can be."""
        unfit = self._unfit(name, array)
        if name not in self.supports:
            return unfit
        outside = ~(self.supports[name].contains(array) | np.isnan(array))
        return outside if unfit is None else outside | unfit

    def _unfit(self, name: Any, array: np.ndarray) -> np.ndarray | None:
        dtype = self.types[name]
        if dtype is bool:
            return (array != 0) & (array != 1)
        if dtype is not int:
            return None
        limit = self.uses.limits.get(name)
        # JAX would silently read the last entry for an index past the end, and for -1, which
        # is pandas' code for a missing category.
        inside = (array >= 0) & (array < limit) if limit else np.abs(array) <= LARGEST_WHOLE
        return ~inside | (array != np.floor(array)) if array.dtype.kind == "f" else ~inside

    def convert(self, name: Any, array: Array, rows: frames.RowNames, *, copy: bool) -> Array:
        """One dataset's column in its type, after checking that no value would change."""
        dtype = self.types[name]
        if isinstance(array, jax.core.Tracer):
            return array.astype(dtype)
        array = np.asarray(array)
        wrong = self.misfits(name, array)
        if wrong is None or not wrong.any():
            return array.astype(dtype, order="C", copy=copy)
        at = tuple(np.argwhere(wrong)[0])
        found = f"{frames.title_of(name)} holds {float(array[at]):.15g} in {rows(at[0])}"
        if name in self.supports and not self.supports[name].contains(array[at]):
            raise DataError(
                f"{found}, outside the model's support, je.{self.supports[name]!r}. "
                "Correct or remove that row, or declare another support."
            )
        need = "as true or false, so it must hold only 0 and 1"
        if limit := self.uses.limits.get(name):
            need = f"as an index into {limit} entries, so code it in whole numbers 0 to {limit - 1}"
        elif dtype is int:
            need = "as an index or integer, so it must hold whole numbers"
        raise DataError(f"{found}. The model uses it {need}.")

    def labels(self, model: Model, column_labels: Mapping[Any, tuple[str, ...]]) -> dict[str, Any]:
        """The labels that vector parameters take from the matrix columns that they multiply."""
        offered: dict[str, set[tuple[str, ...]]] = {}
        for name, column in sorted(self.uses.products, key=str):
            parameter, labels = model.params[name], column_labels.get(column)
            if labels is None or parameter.shape != (len(labels),):
                continue
            if parameter.labels is None:
                offered.setdefault(name, set()).add(labels)
            elif (own := parameter.labels[0]) != labels and set(own) == set(labels):
                raise DataError(
                    f"{name!r} is labelled {list_names(own)}, but multiplies column {column!r}, "
                    f"whose order is {list_names(labels)}. Put them in the same order."
                )
        return {name: labels.pop() for name, labels in offered.items() if len(labels) == 1}


_readings: WeakKeyDictionary[Model, deque[tuple[Any, Any, Reading]]] = WeakKeyDictionary()


def reading_of(model: Model, source: Source, extra: Extra = ()) -> Reading:
    """How the likelihood, `model.start` and the `extra` functions of the data read this source.

    They are traced once for each form of data. A likely mistake raises a short error.
    """
    if not isinstance(model, Model):
        layout_of(model)
    key = (source.names, tuple(extra))
    known = _readings.get(model)
    if known is None:
        known = _readings[model] = deque(maxlen=MOST_KEPT)
    # A snapshot, because another thread may be adding to it.
    for its_key, form, reading in tuple(known):
        if its_key == key and form == _form(model, source, reading):
            return reading
    reading = _read(model, source, extra)
    known.appendleft((key, _form(model, source, reading), reading))
    return reading


def conform(model: Model, columns: Any, extra: Extra = (), *, design: Design | None = None) -> Data:
    """One dataset's columns that the model reads, each in its type. They may be traced.

    With `design`, a dict of columns is laid over its covariates, and reading one that holds text
    or missing values gives the error that says so.
    """
    source = Source(columns, design if isinstance(columns, Mapping) else None)
    reading, rows = reading_of(model, source, extra), frames.RowNames()
    row_count(source, reading)
    return as_data(
        {
            name: reading.convert(name, source.array(name), rows, copy=False)
            for name in reading.types
        }
    )


def row_count(source: Source, reading: Reading) -> int:
    """The length that the columns which are read have in common."""
    return frames.common_length({frames.title_of(n): source.shape(n)[0] for n in reading.types})


def _form(model: Model, source: Source, reading: Reading) -> list[Any]:
    skip = model.per == "observation"
    return [(source.shape(n)[skip:], source.array(n).dtype.kind == "c") for n in reading.types]


def _read(model: Model, source: Source, extra: Extra) -> Reading:
    params = {name: jax.ShapeDtypeStruct(p.shape, float) for name, p in model.params.items()}
    one_row = model.per == "observation"
    likelihood = Reader(model.loglik, "the log-likelihood", "loglik(p, obs)", one_row)
    readers = [likelihood]
    if model.start is not None:
        readers.append(_of_data(model.start, "the start function", "start(data)"))
    readers += [_of_data(f, getattr(f, "__name__", "the function"), "f(data)") for f in extra]
    try:
        trace = probe(readers, params, source)
    except ModelError as error:
        if one_row and _needs_all_rows(likelihood, params, source):
            raise ModelError(
                f"{error}\nIt is called on one row at a time. If it takes all rows, pass "
                'per="dataset" to je.Model.'
            ) from None
        raise
    if not trace.read:
        # Something has to carry the number of rows.
        trace.note(next((n for n in source.names if is_usable(source, n)), source.names[0]))
    types = {name: trace.dtype(name) for name in trace.read}
    shapes = {name: source.shape(name)[one_row:] for name in types}
    summed = _check_result(trace, shapes, one_row)
    data = as_data({name: jax.ShapeDtypeStruct(shapes[name], types[name]) for name in types})
    jaxpr = jax.make_jaxpr(lambda *given: model.loglik(*given))(params, data)
    if summed and ends_in_mean(jaxpr):
        raise ModelError(
            "the log-likelihood returns the mean of its terms, which would make every standard "
            "error too large by the root of their number. Return the terms, or their sum."
        )
    sizes = sizes_built_in(jaxpr, len(params)) if one_row else frozenset()
    return Reading(
        types, summed, uses_of(jaxpr, params, data), sizes, _supports(model, params, data)
    )


def _supports(model: Model, params: Params, row: Data) -> dict[Any, Support]:
    """The response's support, less the ends that move with the parameters or the row."""
    found: dict[Any, Support] = {}
    columns = row if isinstance(row, dict) else {None: row}

    def read(params: Params, covariates: Any) -> None:
        name, support = support_at(model.support, params, covariates)
        if support and name in columns and columns[name].dtype != complex:
            ends = (None if is_traced(end) else end for end in (support.low, support.high))
            found[name] = type(support)(*ends)

    if model.support is not None and model.per == "observation":
        # A support may read covariates that a fit has no need of.
        with suppress(ModelError):
            jax.eval_shape(read, params, row if isinstance(row, dict) else {})
    return found


def _of_data(function: Callable[[Data], Any], what: str, signature: str) -> Reader:
    return Reader(lambda _, data: function(data), what, signature, one_row=False)


def _needs_all_rows(likelihood: Reader, params: Params, source: Source) -> bool:
    on_one, on_all = (
        trace_readers([likelihood._replace(one_row=one_row)], params, source, {})
        for one_row in (True, False)
    )
    return on_one.error is not None and on_all.error is None


def _check_result(trace: Trace, shapes: Mapping[Any, tuple[int, ...]], one_row: bool) -> bool:
    """Refuse a likelihood of the wrong type or shape, and say whether it returns only a sum."""
    result = trace.result
    if not isinstance(result, jax.ShapeDtypeStruct | np.ndarray | np.number | int | float):
        raise ModelError(
            f"the log-likelihood returned {'None' if result is None else type(result).__name__}. "
            "It must return one number for each row."
        )
    shape, dtype = getattr(result, "shape", ()), np.dtype(getattr(result, "dtype", float))
    if dtype.kind in "cb":
        raise ModelError(
            f"the log-likelihood returned {dtype} values, but must be real. "
            "For a complex residual r, write jnp.real(r * jnp.conj(r))."
        )
    given = ", ".join(f"{frames.title_of(name)} {own}" for name, own in shapes.items())
    if one_row:
        if np.prod(shape) != 1:
            raise ModelError(
                f"the log-likelihood returned shape {shape} for one row, but must return a scalar. "
                f"A row has the shapes: {given}. Sum the terms that belong to one row, and read "
                "covariates from the data, not from an array outside the function."
            )
        return False
    rows = next(iter(shapes.values()))[0]
    if shape not in ((), (rows,)):
        remedy = "Return their sum, or pad them with zeros to one for each row."
        if len(shape) > 1:
            remedy = f"A column of shape ({rows}, 1) broadcasts against ({rows},): flatten it."
        raise ModelError(
            f"the log-likelihood returned shape {shape}, but must return ({rows},), a term for "
            f"each row, or their sum. It was given: {given}. {remedy}"
        )
    return shape == ()
