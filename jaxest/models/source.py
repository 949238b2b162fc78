"""A user's data as named columns, each converted only when something reads it."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from jaxest.errors import DataError
from jaxest.models import frames
from jaxest.models.arrays import Array, Data
from jaxest.models.design import Design
from jaxest.tables.names import suggest


class Source:
    """One dataset, or with `stacked` a leading axis of them, over optional `shared` covariates.

    A bare array is one column whose name is None.
    """

    def __init__(self, data: Any, shared: Any = None, *, stacked: bool = False) -> None:
        own = frames.split_columns(data)
        self.bare = own is None
        self.own: Mapping[Any, Any] = {None: data} if own is None else own
        self.stacked = stacked
        self._rows: int | None = None
        self._design = shared if isinstance(shared, Design) else None
        self._shared: Mapping[Any, Any] = {} if shared is None else _covariates(shared)
        self.names = (*self.own, *(name for name in self._shared if name not in self.own))
        self._raw: dict[Any, Any] = {}
        self._arrays: dict[Any, Array] = {}
        if not self.own:
            raise DataError("the data has no columns.")
        if self.bare and self._shared:
            raise DataError(
                "with design=, the data needs a name to stand beside the covariates. "
                'Pass a dict such as {"y": y}.'
            )

    def raw(self, name: Any) -> Any:
        """A column as the user holds it."""
        if name not in self._raw:
            if self._design and name in self._design.unusable and name not in self.own:
                raise DataError(self._design.unusable[name])
            self._raw[name] = (self.own if name in self.own else self._shared)[name]
        return self._raw[name]

    def array(self, name: Any) -> Array:
        """A column as numbers, with NaN for missing values. It may share the user's memory."""
        if name not in self._arrays:
            title = frames.title_of(name)
            array = frames.to_numbers(self.raw(name), title)
            if self.stacked and name in self.own:
                if array.ndim < 2:
                    raise DataError(
                        f"{title} has shape {array.shape}, but many datasets need the shape "
                        "(datasets, rows, ...). Pass shared covariates as design=, and the "
                        "groups of a long table as by=."
                    )
            elif array.ndim == 0:
                raise DataError(f"{title} is a single number, but needs a value for each row.")
            if 0 in array.shape:
                raise DataError(f"{title} is empty: it has no rows, and shape {array.shape}.")
            self._arrays[name] = array
        return self._arrays[name]

    def shape(self, name: Any) -> tuple[int, ...]:
        """A column's shape in one dataset: [rows, ...]."""
        shape = self.array(name).shape[self.stacked and name in self.own :]
        return shape if self._rows is None else (self._rows, *shape[1:])

    def with_rows(self, rows: int) -> Source:
        """A view whose shapes are those of one dataset of this length within a long table."""
        view = copy(self)
        view._rows = rows
        return view

    def labels(self, name: Any) -> tuple[str, ...] | None:
        """The names of a matrix column's own columns, if it has any."""
        if self._design and name not in self.own:
            return self._design.column_labels.get(name)
        return None if self.stacked and name in self.own else frames.labels_of(self.raw(name))

    def option(self, value: Any, what: str) -> tuple[Any, str]:
        """An option that is a column's name or its values: the values, and their title."""
        if not isinstance(value, str):
            return value, what
        if self.bare:
            raise DataError(
                f"{what}={value!r} names a column, but the data is a bare array. Pass the values."
            )
        if value not in self.names:
            raise DataError(f"{what}={value!r} is not a column. {suggest(value, self.names)}")
        return self.raw(value), f"{what} column {value!r}"


def _covariates(design: Any) -> Mapping[Any, Any]:
    if isinstance(design, Design):
        return {**design.columns, **design.unusable}
    return frames.split_covariates(design)


def as_data(columns: dict[Any, Array]) -> Data:
    """Named columns in the form that a likelihood takes: a bare array stands for itself."""
    return columns.get(None, columns)
