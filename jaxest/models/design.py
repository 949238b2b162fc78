"""What a simulator is given: a number of rows, covariates and settings."""

import numbers
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxest.errors import DataError, ModelError
from jaxest.models import frames
from jaxest.models.arrays import Array, Data, is_traced
from jaxest.models.counts import whole_number
from jaxest.tables.names import suggest


@jax.tree_util.register_pytree_node_class
class Settings(dict[str, Any]):
    """The knobs of a simulation, which name the way out when one is absent."""

    def __missing__(self, name: str) -> Any:
        hint = f" {suggest(name, self)}" if self else ""
        raise ModelError(f"there is no setting {name!r}. Pass settings={{{name!r}: ...}}.{hint}")

    def tree_flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        """Flatten as a dict does."""
        return list(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: list[Any]) -> Settings:
        """Rebuild from names and values."""
        return cls(zip(names, values, strict=True))


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class Design:
    """The fixed part of an experiment: `design.n`, `design["x"]` and `design.settings["knob"]`.

    It is a pytree. Columns and numeric settings are leaves, so new values compile nothing; `n` and
    other settings (text, booleans, functions) are static.

    Attributes:
        n: The number of rows.
        columns: Covariates, each [n, ...].
        settings: Knobs that are not parameters.
        column_labels: The column names of each covariate that came as a frame.
        unusable: For each covariate that holds text or missing values, the error for reading it.
    """

    n: int
    columns: dict[str, Array] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=Settings)
    column_labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unusable: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        if name in self.columns:
            return self.columns[name]
        if name in self.unusable:
            raise DataError(self.unusable[name])
        hint = suggest(name, self.columns) if self.columns else f"Pass design={{{name!r}: ...}}."
        if name == "n" or name in self.settings:
            hint = "Write design.n." if name == "n" else f"Write design.settings[{name!r}]."
        raise ModelError(f"the design has no column {name!r}. {hint}")

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def tree_flatten(self) -> tuple[tuple[Any, ...], Hashable]:
        """Split into columns and numeric settings, and the static rest."""
        static = vars(self).get("_static_settings")
        if static is None:
            static = tuple(item for item in self.settings.items() if not _is_numeric(item[1]))
        fixed = dict(static)
        numeric = {name: value for name, value in self.settings.items() if name not in fixed}
        notes = tuple(self.column_labels.items()), tuple(self.unusable.items())
        return (self.columns, numeric), (self.n, static, *notes)

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: tuple[Any, ...]) -> Design:
        """Rebuild, remembering the split because JAX may pass placeholders as leaves."""
        n, fixed, labels, unusable = static
        settings = Settings({**leaves[1], **dict(fixed)})
        design = cls(n, leaves[0], settings, dict(labels), dict(unusable))
        vars(design)["_static_settings"] = fixed
        return design


def make_design(n: Any = None, design: Any = None, settings: Any = None) -> Design:
    """A `Design` from a row count, covariates (a dict, a frame or a function of n) and settings."""
    n = None if n is None else whole_number(n, "n")
    if callable(design):
        if n is None:
            raise ModelError("design is a function of n, so n is needed too. Pass n=...")
        design = design(n)
    if not isinstance(design, Design):
        design = _read_covariates(n, {} if design is None else design)
    if n is not None and n != design.n:
        raise ModelError(
            f"n is {n} but the design has {design.n} rows. "
            "Leave n out, or pass design as a function of n."
        )
    knobs = design.settings if settings is None else _read_settings(settings)
    return Design(design.n, design.columns, knobs, design.column_labels, design.unusable)


def _read_covariates(n: int | None, design: Any) -> Design:
    raw = frames.split_covariates(design)
    titled = {f"design column {name!r}": (name, column) for name, column in raw.items()}
    columns, labels, unusable, lengths = {}, {}, {}, {}
    rows = frames.RowNames(frames.common_index({t: column for t, (_, column) in titled.items()}))
    for title, (name, column) in titled.items():
        try:
            array = frames.widen(frames.to_numbers(column, title))
        except DataError as error:
            # A column may hold anything until something reads it.
            unusable[name] = str(error)
            if hasattr(column, "__len__") and not isinstance(column, str):
                lengths[title] = len(column)
            continue
        if array.ndim == 0:
            raise DataError(f"{title} is a single number. Pass it as settings={{{name!r}: ...}}.")
        lengths[title] = len(array)
        if not is_traced(array):
            array = np.array(array)
            if hole := frames.describe_missing(array, title, rows):
                unusable[name] = f"{hole} Fill in or remove those rows."
                continue
        columns[name] = array
        if names := frames.labels_of(column):
            labels[name] = names
    length = frames.common_length(lengths) if lengths else n
    if length is None:
        raise ModelError("the sample size is not known. Pass n=..., or covariates as design=...")
    if length == 0:
        raise DataError("the design has no rows.")
    return Design(length, columns, Settings(), labels, unusable)


def _is_numeric(value: Any) -> bool:
    arrays = isinstance(value, np.ndarray | jax.Array)
    return arrays or (isinstance(value, numbers.Number) and not isinstance(value, bool))


def _read_settings(settings: Any) -> Settings:
    if not isinstance(settings, Mapping):
        raise ModelError(f"settings must be a dict of names and values, not {settings!r}.")
    knobs = Settings()
    for name, value in settings.items():
        if _is_numeric(value) or isinstance(value, list):
            array = frames.widen(frames.to_numbers(value, f"setting {name!r}"))
            value = array if is_traced(array) else np.array(array)[()]
        elif not isinstance(value, Hashable):
            raise ModelError(
                f"setting {name!r} is a {type(value).__name__}. "
                "Use a number, an array, text, a tuple or a function."
            )
        knobs[name] = value
    return knobs


def overlay(random_part: Data, shared_columns: Mapping[str, Array] | None) -> Data:
    """A whole dataset: the random columns laid over the shared ones. A bare array stands alone."""
    if shared_columns and isinstance(random_part, Mapping):
        return {**shared_columns, **random_part}
    return random_part
