"""One dataset, as compiled code takes it."""

from typing import NamedTuple

import jax

from jaxest.models.arrays import Array, Data


class Sample(NamedTuple):
    """Columns with rows on axis 0, and what each row counts for.

    Attributes:
        columns: An array, or a dict of arrays.
        weights: Frequencies [rows], or None for ones. A zero marks a row that does not count.
        clusters: Integer codes [rows] in 0..rows-1, or None.
    """

    columns: Data
    weights: Array | None = None
    clusters: Array | None = None

    @property
    def rows(self) -> int:
        """The length of axis 0, padding included."""
        return jax.tree.leaves(self.columns)[0].shape[0]

    @property
    def nobs(self) -> Array:
        """The number of rows that count, or the sum of their weights."""
        return self.rows if self.weights is None else self.weights.sum()
