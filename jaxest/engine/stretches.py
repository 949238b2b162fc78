"""Summing over a long dataset one stretch of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxest.models.model import Model
from jaxest.models.sample import Sample

# A longer dataset is summed in stretches of about this many rows, which stay in cache and keep
# the memory for derivatives from growing with the rows.
_STRETCH_ROWS = 8192


@dataclass(frozen=True)
class Stretches:
    """A sample, or something made from it, whole or cut along a new leading axis."""

    parts: Any
    cut: bool

    @classmethod
    def of(cls, model: Model, sample: Sample) -> Stretches:
        """Cut a long sample of independent rows. Weightless copies of the last row fill it up."""
        count = -(-sample.rows // _STRETCH_ROWS)
        if count == 1 or model.per == "dataset":
            return cls(sample, cut=False)
        extra = -sample.rows % count

        def cut(array: Array, mode: str = "edge") -> Array:
            padding = [(0, extra)] + [(0, 0)] * (array.ndim - 1)
            filled = jnp.pad(array, padding, mode) if extra else array
            return filled.reshape(count, -1, *array.shape[1:])

        weights = jnp.ones(sample.rows) if sample.weights is None else sample.weights
        return cls(Sample(jax.tree.map(cut, sample.columns), cut(weights, "constant")), cut=True)

    def map(self, function: Callable[[Any], Any]) -> Stretches:
        """Apply a function to each stretch."""
        parts = lax.map(function, self.parts) if self.cut else function(self.parts)
        return Stretches(parts, self.cut)

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """Add up a function's results over the stretches."""
        if not self.cut:
            return function(self.parts)
        function = jax.jit(function)
        shapes = function.eval_shape(jax.tree.map(lambda a: a[0], self.parts))
        zeros = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)

        def add(totals: Any, part: Any) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, totals, function(part)), None

        return lax.scan(add, zeros, self.parts)[0]
