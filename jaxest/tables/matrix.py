"""A square matrix whose rows and columns are named."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
lazy import pandas as pd

from jaxest.tables.names import Names, suggest
from jaxest.tables.summary import Summary, Table

# A printed matrix stops here; wider ones wrap in a terminal and cannot be read.
MOST_SHOWN = 12


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, repr=False, init=False)
class Matrix:
    """An information, bound or covariance matrix: `m["shape", "scale"]` is one entry.

    `values` and `mcse` (the Monte Carlo standard error of each entry, zero when exact) have shape
    [..., k, k] for k `names`. It is a pytree, so it passes through `jit`, `vmap` and `grad`.
    """

    values: Any
    names: Names
    mcse: Any

    def __init__(self, values: Any, names: Sequence[str], mcse: Any = None) -> None:
        values = values if isinstance(values, jax.Array) else np.asarray(values)
        if values.shape[-2:] != (len(names), len(names)):
            raise ValueError(f"{len(names)} names cannot label a matrix of shape {values.shape}.")
        mcse = np.zeros(values.shape) if mcse is None else mcse
        vars(self).update(values=values, names=Names(names), mcse=mcse)

    def tree_flatten(self) -> tuple[tuple[Any, Any], Names]:
        """The arrays are leaves and the names are static."""
        return (self.values, self.mcse), self.names

    @classmethod
    def tree_unflatten(cls, names: Names, leaves: tuple[Any, Any]) -> Matrix:
        """Rebuild without checks, since JAX passes placeholders as leaves."""
        matrix = object.__new__(cls)
        vars(matrix).update(values=leaves[0], names=names, mcse=leaves[1])
        return matrix

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    def __getitem__(self, key: Any) -> Any:
        """An entry by two names, a row by one, or whatever NumPy indexing gives without names."""
        keys = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, str) for part in keys):
            return self.values[key]
        if len(keys) > 2:
            raise KeyError(f"a matrix takes one or two names, not {key!r}.")
        row, column = (self._position(part) for part in (*keys, slice(None))[:2])
        return self.values[..., row, column][()]

    def _position(self, key: Any) -> Any:
        if not isinstance(key, str):
            return key
        position = self.names.find(key)
        if position is None:
            raise KeyError(f"the matrix has no row {key!r}. {suggest(key, self.names)}")
        return position

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def to_frame(self) -> Any:
        """A pandas frame. Leading batch axes become outer levels of the index."""
        names, batch = list(self.names), self.shape[:-2]
        index = pd.MultiIndex.from_product([*map(range, batch), names]) if batch else names
        values = np.array(self.values).reshape(len(index), len(names))
        return pd.DataFrame(values, index=index, columns=names)

    def _summary(self) -> Summary:
        concrete = all(
            isinstance(leaf, np.ndarray | jax.Array) and not isinstance(leaf, jax.core.Tracer)
            for leaf in (self.values, self.mcse)
        )
        if not concrete or len(self.shape) != 2:
            shape = getattr(self.values, "shape", None)
            return Summary(f"Matrix(names={tuple(self.names)}, shape={shape})")
        names = self.names[:MOST_SHOWN]

        def table(values: Any, title: str = "") -> Table:
            shown = np.asarray(values)[:MOST_SHOWN, :MOST_SHOWN]
            rows = [[name, *row] for name, row in zip(names, shown, strict=True)]
            return Table(["", *names], rows, title)

        tables = [table(self.values)]
        if np.any(np.asarray(self.mcse) > 0):
            tables.append(table(self.mcse, "Monte Carlo standard errors"))
        cut = f"The first {MOST_SHOWN} of {len(self.names)} names; .to_frame() has them all."
        return Summary(tables=tables, notes=cut if len(self.names) > MOST_SHOWN else "")

    def __repr__(self) -> str:
        return str(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()
