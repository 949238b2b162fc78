"""The fastest way that a model allows to its log-likelihood, score and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxest.engine.compiling import kept
from jaxest.engine.likelihood import derivatives, total
from jaxest.engine.symbolic.kernel import SymbolicKernel
from jaxest.engine.symbolic.lowering import Unsupported
from jaxest.models.layout import Layout
from jaxest.models.model import Model
from jaxest.models.sample import Sample

# A longer dataset is summed in stretches of about this many rows, which stay in cache and keep
# the memory for derivatives from growing with the rows.
_STRETCH_ROWS = 8192


class Kernel(Protocol):
    """Functions of the unconstrained coordinates u [k], on data that is prepared once."""

    def prepare(self, sample: Sample, values: Array) -> Any:
        """All that does not depend on u. `values` [m] gives the held entries."""

    def value(self, u: Array, prepared: Any) -> Array:
        """The log-likelihood."""

    def derivatives(self, u: Array, prepared: Any) -> tuple[Array, Array, Array]:
        """The log-likelihood, its gradient [k] and its Hessian [k, k]."""


class Objective(NamedTuple):
    """A kernel's `value(u)` and `derivatives(u)` on one dataset."""

    value: Callable[[Array], Array]
    derivatives: Callable[[Array], tuple[Array, Array, Array]]


@dataclass(frozen=True)
class GeneralKernel:
    """The kernel for any likelihood, by JAX's own differentiation."""

    model: Model
    layout: Layout

    def prepare(self, sample: Sample, values: Array) -> Any:
        return sample, values

    def value(self, u: Array, prepared: Any) -> Array:
        sample, values = prepared
        return total(self.model, self.layout.constrain(u, values), sample)

    def derivatives(self, u: Array, prepared: Any) -> tuple[Array, Array, Array]:
        return derivatives(lambda u: self.value(u, prepared), u)


def fast_objective(model: Model, layout: Layout, sample: Sample, values: Array) -> Objective:
    """The log-likelihood of a sample. It may be NaN where `likelihood.total` is not."""
    leaves, structure = jax.tree.flatten(sample.columns)
    row = tuple(jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves)
    kernel = kernel_for(model, layout, structure, row)
    stretches = Stretches.of(model, sample).map(lambda part: kernel.prepare(part, values))
    return Objective(
        jax.jit(lambda u: stretches.sum(lambda part: kernel.value(u, part))),
        jax.jit(lambda u: stretches.sum(lambda part: kernel.derivatives(u, part))),
    )


@kept
def kernel_for(model: Model, layout: Layout, structure: Any, row: tuple[Any, ...]) -> Kernel:
    """The symbolic kernel for rows of this form, or else the general one."""

    def row_loglik(u: Array, values: Array, leaves: Any) -> Array:
        observation = jax.tree.unflatten(structure, leaves)
        return jnp.asarray(model.loglik(layout.constrain(u, values), observation), float)

    if model.per == "dataset":
        return GeneralKernel(model, layout)
    u, values = (jax.ShapeDtypeStruct((len(n),), float) for n in (layout.free_names, layout.names))
    try:
        return SymbolicKernel(row_loglik, u, values, row)
    except (Unsupported, RecursionError):
        return GeneralKernel(model, layout)


@dataclass(frozen=True)
class Stretches:
    """A sample, or something made from it, whole or cut along a new leading axis."""

    parts: Any
    cut: bool

    @classmethod
    def of(cls, model: Model, sample: Sample) -> "Stretches":
        """Cut a long sample of independent rows. Copies of the last row, of weight 0, fill it up."""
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

    def map(self, function: Callable[[Any], Any]) -> "Stretches":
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
