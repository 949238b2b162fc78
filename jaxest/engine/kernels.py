"""The fastest way that a model allows to its log-likelihood, score and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxest.engine import jets
from jaxest.engine.compiling import kept, once
from jaxest.engine.likelihood import derivatives, total
from jaxest.engine.stretches import Stretches
from jaxest.engine.symbolic.kernel import SymbolicKernel
from jaxest.engine.symbolic.lowering import Unsupported
from jaxest.models.layout import Layout
from jaxest.models.model import Model
from jaxest.models.sample import Sample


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
        function = jax.jit(lambda u: self.value(u, prepared))
        jaxpr = jax.make_jaxpr(function)(u)
        return jets.derivatives(jaxpr, u) if jets.suits(jaxpr, len(u)) else derivatives(function, u)


def fast_objective(model: Model, layout: Layout, sample: Sample, values: Array) -> Objective:
    """The log-likelihood of a sample. It may be NaN where `likelihood.total` is not."""
    leaves, structure = jax.tree.flatten(sample.columns)
    row = tuple(jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves)
    kernel = kernel_for(model, layout, structure, row)
    stretches = Stretches.of(model, sample).map(lambda part: kernel.prepare(part, values))

    def value(u: Array) -> Array:
        return once(stretches.sum(lambda part: kernel.value(u, part)))

    def all_derivatives(u: Array) -> tuple[Array, Array, Array]:
        return jax.tree.map(once, stretches.sum(lambda part: kernel.derivatives(u, part)))

    return Objective(jax.jit(value), jax.jit(all_derivatives))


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
    except Unsupported, RecursionError:
        return GeneralKernel(model, layout)
