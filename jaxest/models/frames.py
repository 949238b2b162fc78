"""Getting numeric arrays out of the containers that users keep data in."""

import numbers
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from os import PathLike
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy import narwhals
lazy import pandas as pd

from jaxest.errors import DataError
from jaxest.models.arrays import Array, is_traced
from jaxest.tables.names import list_names


@dataclass(frozen=True)
class RowNames:
    """How messages name a row: by its position in the user's data, and its label if it has one.

    `positions` maps rows to the user's numbering, when some were dropped or picked out.
    """

    index: Any = None
    positions: np.ndarray | None = None

    def __call__(self, row: int | np.integer) -> str:
        """Such as "row 17" or "row 17 (label 'Oslo')"."""
        position = int(row if self.positions is None else self.positions[row])
        if self.index is None:
            return f"row {position}"
        label = self.index[position : position + 1].tolist()[0]
        if isinstance(label, int) and label == position:
            return f"row {position}"
        return f"row {position} (label {repr(label) if isinstance(label, str) else label})"


def title_of(name: Any) -> str:
    """What messages call a column; a bare array's name is None."""
    return "the data" if name is None else f"column {name!r}"


def is_frame(data: Any) -> bool:
    """Whether this is a data frame or table, from any library."""
    # __class__ sees through proxies, such as the model matrices of formulaic.
    return not isinstance(data, Mapping) and hasattr(data.__class__, "columns")


def split_columns(data: Any) -> Mapping[Any, Any] | None:
    """The unconverted columns of a dict, frame or record array; None for a bare array."""
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    if isinstance(data, Mapping):
        return data
    if isinstance(data, str | PathLike):
        raise DataError(
            f"data must be an array, a dict of columns or a data frame, not {data!r}. "
            "Read a file first, for example with pandas.read_csv."
        )
    if isinstance(data, tuple) and data and all(getattr(part, "ndim", 0) for part in data):
        raise DataError(
            "the data is a tuple of arrays, which could be columns or rows. Name the columns, as "
            'in {"x": x, "y": y}, or stack the rows in one array.'
        )
    return _Frame(data) if is_frame(data) else None


def split_covariates(design: Any) -> Mapping[Any, Any]:
    """The unconverted columns of `design=`."""
    columns = split_columns(design)
    if columns is None:
        raise DataError(
            f"design must be a dict or frame of covariates, not {type(design).__name__}. "
            'Name the array: design={"x": x}.'
        )
    return columns


class _Frame(Mapping[Any, Any]):
    """A data frame's columns, each fetched only when it is asked for."""

    def __init__(self, native: Any) -> None:
        try:
            self._frame = narwhals.from_native(native, eager_only=True)
        except narwhals.exceptions.DuplicateError as error:
            raise DataError(f"the frame's columns need different names. {error}") from None
        except TypeError:
            raise DataError(
                f"a {type(native).__name__} cannot be read as a table in memory. "
                "If it is lazy, call its .collect() or .compute() first."
            ) from None
        self._names = dict.fromkeys(self._frame.columns)

    def __getitem__(self, name: Any) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._frame.get_column(name).to_native()

    def __contains__(self, name: Any) -> bool:
        return name in self._names

    def __iter__(self) -> Any:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def index_of(column: Any) -> Any:
    """The row labels of a pandas series or frame, or None."""
    pandas = sys.modules.get("pandas")
    return column.index if pandas and isinstance(column, pandas.Series | pandas.DataFrame) else None


def common_index(columns: Mapping[str, Any]) -> Any:
    """The row labels shared by the pandas objects among columns, which are keyed by title."""
    found = [(title, i) for title, column in columns.items() if (i := index_of(column)) is not None]
    for title, index in found[1:]:
        first_title, first = found[0]
        if len(index) == len(first) and not index.equals(first):
            pairs = zip(first.tolist(), index.tolist(), strict=True)
            row, (a, b) = next(
                ((i, p) for i, p in enumerate(pairs) if str(p[0]) != str(p[1])),
                (0, (first[0], index[0])),
            )
            raise DataError(
                f"{first_title} and {title} have different indexes: row {row} is labelled {a!r} in "
                f"one and {b!r} in the other. Join them in one frame to match rows by label, or "
                "pass .to_numpy() to match them by position."
            )
    return found[0][1] if found else None


def common_length(lengths: Mapping[str, int]) -> int:
    """The row count that all columns share, keyed by what messages call them."""
    (first_title, first), *others = lengths.items()
    for title, length in others:
        if length != first:
            raise DataError(
                f"{first_title} has {first} rows but {title} has {length}. "
                "Every column needs the same length, with rows on its first axis."
            )
    return first


def labels_of(column: Any) -> tuple[str, ...] | None:
    """The column names of a frame that stands as a matrix, unless they only count from zero."""
    if not is_frame(column):
        # patsy's matrices are arrays that carry their names.
        patsy_names = getattr(getattr(column, "design_info", None), "column_names", None)
        return tuple(patsy_names) if patsy_names else None
    names = list(_Frame(column))
    return None if names == list(range(len(names))) else tuple(map(str, names))


def to_numbers(column: Any, title: str) -> Array:
    """A column as a numeric array with NaN for missing values. It may share the user's memory."""
    if type(column) is np.ndarray and column.dtype.kind in "biufc":
        return column
    if isinstance(column, jax.Array):
        return column
    if is_frame(column):
        parts = [to_numbers(v, f"{name!r} in {title}") for name, v in _Frame(column).items()]
        if not parts:
            raise DataError(f"{title} is a frame with no columns.")
        return np.stack(parts, axis=1)
    if isinstance(column, np.ma.MaskedArray):
        hidden = np.ma.getmaskarray(column)
        seen = to_numbers(column.filled(0), title)
        return np.where(hidden, np.nan, seen) if hidden.any() else seen
    try:
        array = np.asarray(column)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(column)
    except ValueError:
        return _stack_rows(column, title)
    if array.dtype.kind in "biufc":
        return array
    if array.ndim == 0:
        raise DataError(f"{title} must be an array or a list of numbers, not {column!r:.60}.")
    if array.dtype.kind in "mM":
        raise DataError(
            f"{title} holds dates or durations, from {RowNames(index_of(column))(0)} on. Turn them "
            'into numbers in a unit of your choice: (t - t.min()) / np.timedelta64(1, "D").'
        )
    return _from_objects(np.asarray(column, dtype=object), title, RowNames(index_of(column)))


def is_missing(cells: np.ndarray) -> np.ndarray:
    """Which cells of any type are NaN, None, NA or NaT."""
    if cells.dtype.kind in "biuUS":
        return np.zeros(cells.shape, bool)
    if cells.dtype.kind in "fcmM":
        return np.isnan(cells)
    return pd.isna(cells)


def _from_objects(cells: np.ndarray, title: str, rows: RowNames) -> np.ndarray:
    absent = is_missing(cells)
    present = cells[~absent]
    types = set(map(type, present))
    if any(issubclass(kind, np.ndarray | list | tuple) for kind in types):
        return _stack_rows(
            [None if gone.all() else c for c, gone in zip(cells, absent, strict=True)], title
        )
    numeric = (numbers.Number, np.bool_, Decimal)
    if not all(issubclass(kind, numeric) for kind in types):
        odd = [i for i in np.argwhere(~absent) if not isinstance(cells[tuple(i)], numeric)]
        # The cell that made a reader take the column for text says most.
        at = next((i for i in odd if not _parses(cells[tuple(i)])), odd[0])
        raise DataError(_not_a_number(cells[tuple(at)], title, rows(at[0])))
    known = np.array(present.tolist())
    known = known.astype(float) if known.dtype == object else known
    if not absent.any():
        return known.reshape(cells.shape)
    array = np.full(cells.shape, np.nan, np.result_type(known, float))
    array[~absent] = known
    return array


def _parses(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def _not_a_number(cell: Any, title: str, row: str) -> str:
    if isinstance(cell, Mapping):
        return (
            f"{title} holds a dict ({list_names(cell)}) in {row}. "
            "Pass a flat dict of columns, or pandas.DataFrame(records)."
        )
    if not isinstance(cell, str | bytes):
        return f"{title} holds {cell!r:.60} in {row}, which is not a number. Convert it to one."
    text = str(cell)
    if _parses(text):
        remedy = "Convert it, for example with pandas.to_numeric."
    elif _parses(text.replace(".", "").replace(",", ".")):
        remedy = (
            'If the comma is a decimal mark, read the file with decimal=","; '
            'if it parts thousands, with thousands=",".'
        )
    else:
        remedy = "Code categories as numbers (pandas.get_dummies), and missing values as NaN."
    return f"{title} holds text, not numbers: {text!r:.60} in {row}. {remedy}"


def _stack_rows(cells: Any, title: str) -> Array:
    """A list with a vector for each row as a matrix; a row that is None is missing."""
    if is_traced(cells):
        return jnp.asarray(cells)
    rows = {
        i: to_numbers(cell, f"row {i} of {title}")
        for i, cell in enumerate(cells)
        if cell is not None
    }
    first, shape = next((i, row.shape) for i, row in rows.items())
    for i, row in rows.items():
        if row.shape != shape:
            raise DataError(
                f"{title} has shape {shape} in row {first} but {row.shape} in row {i}. "
                "Every row needs the same shape."
            )
    return np.stack([rows[i] if i in rows else np.full(shape, np.nan) for i in range(len(cells))])


def widen(array: Array) -> Array:
    """Numbers in 64 bits, so that arithmetic neither overflows nor rounds early."""
    wide = {"b": bool, "i": np.int64, "u": np.int64, "c": complex}.get(array.dtype.kind, float)
    return array if array.dtype == wide else array.astype(wide)


def missing_rows(array: np.ndarray) -> np.ndarray:
    """bool[rows]: which rows hold a NaN."""
    return np.isnan(array).any(axis=tuple(range(1, array.ndim)))


def describe_missing(
    array: np.ndarray, title: str, rows: RowNames, labels: Any = None
) -> str | None:
    """How many values a column lacks and where the first is, or None if it is complete."""
    holes = np.isnan(array)
    count = int(np.count_nonzero(holes))
    if not count:
        return None
    at = np.unravel_index(holes.argmax(), holes.shape)
    where = rows(int(at[0])) + (f", under {labels[at[1]]!r}" if labels else "")
    if count == 1:
        return f"{title} has a missing value in {where}."
    return f"{title} has {count} missing values, first in {where}."
