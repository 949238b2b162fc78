"""The log-likelihood as the careful passes see it: by the general path, with its rounding noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxest.engine.guards import with_noise
from jaxest.engine.likelihood import derivatives, terms, total, weighted
from jaxest.engine.stretches import Stretches
from jaxest.fitting.newton import EPSILON
from jaxest.fitting.problem import Problem, Setup
from jaxest.models import Params, Sample


class Level(NamedTuple):
    """The log-likelihood at a point, and how far rounding may have moved it."""

    value: Array
    noise: Array


@dataclass(frozen=True)
class Surface:
    """Functions of the unconstrained coordinates u [k]. Each is traced once, however often used."""

    setup: Setup
    problem: Problem

    def parameters(self, u: Array) -> Params:
        """The parameters at u."""
        return self.setup.layout.constrain(u, self.problem.values)

    def terms(self, u: Array, sample: Sample) -> Array:
        """Each row's weighted log-likelihood."""
        return weighted(terms(self.setup.model, self.parameters(u), sample.columns), sample)

    @cached_property
    def stretches(self) -> Stretches:
        """The sample, cut up if it is long."""
        return Stretches.of(self.setup.model, self.problem.sample)

    def __post_init__(self) -> None:
        # Made now, so that it is not first made inside a loop and then used outside it.
        _ = self.stretches

    @cached_property
    def value(self) -> Any:
        """`value(u)`, the log-likelihood."""
        return jax.jit(lambda u: self.stretches.sum(lambda part: self.terms(u, part).sum()))

    @cached_property
    def level(self) -> Any:
        """`level(u)`, the log-likelihood with its noise."""

        def of_part(u: Array, part: Sample) -> Array:
            values, errors = with_noise(self.terms)(u, part)
            size = jnp.where(jnp.isfinite(values), jnp.abs(values), 0.0).sum()
            return jnp.stack([values.sum(), errors.sum(), errors @ errors, size])

        def level(u: Array) -> Level:
            value, shared, squares, size = self.stretches.sum(lambda part: of_part(u, part))
            # Errors that all rows share add up; their own add in quadrature; the sum has its own.
            return Level(value, jnp.abs(shared) + jnp.sqrt(squares) + EPSILON * size)

        return jax.jit(level)

    def derivatives(self, u: Array, frame: Array) -> tuple[Array, Array, Array]:
        """The value, and the gradient and Hessian along the columns of `frame` [k, k].

        Differentiating along nearly conjugate directions keeps the digits that transforming an
        ill-conditioned Hessian afterwards would lose.
        """

        def of_part(part: Sample) -> tuple[Array, Array, Array]:
            def moved(step: Array) -> Array:
                return total(self.setup.model, self.parameters(u + frame @ step), part, guard=True)

            return derivatives(moved, jnp.zeros(len(u)))

        return self.stretches.sum(of_part)
