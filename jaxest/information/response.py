"""A scalar response with a declared support: its density in one row, and rules to integrate by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxest.engine.columns import conform
from jaxest.engine.compiling import kept
from jaxest.engine.likelihood import terms
from jaxest.errors import DataError, ModelError
from jaxest.information.origins import origins
from jaxest.models import Array, Data, Design, Model, Params
from jaxest.models.supports import Support, support_at
from jaxest.numerics.quadrature import Rule, rule_for

# The relative error within which an exact expectation, and a total probability of 1, must lie.
ACCURACY = 1e-8

type Row = dict[str, Array]


@dataclass(frozen=True)
class Response:
    """A model's response: its name (None for bare data), and the covariates that bear on it."""

    model: Model
    name: str | None
    covariates: tuple[str, ...]

    def rows(self, design: Design) -> Row:
        """The covariates [n, ...]. If there are none, all rows are alike."""
        return {name: design.columns[name] for name in self.covariates}

    def support(self, params: Params, row: Row) -> Support:
        """The support in one row."""
        found = support_at(self.model.support, params, row)[1]
        if found is None:
            raise ModelError("the model's support function returned None, so it has no support.")
        return found

    def observation(self, y: Array, row: Row) -> Data:
        """One row of data."""
        return y if self.name is None else {**row, self.name: y}

    def log_density(self, params: Params, row: Row, y: Array, guard: bool = False) -> Array:
        """At responses [p], and -inf outside the support."""

        def one(y: Array) -> Array:
            columns = jax.tree.map(lambda a: a[None], self.observation(y, row))
            return terms(self.model, params, conform(self.model, columns), guard=guard)[0]

        support = self.support(params, row)
        return jnp.where((y >= support.low) & (y <= support.high), jax.vmap(one)(y), -jnp.inf)

    def rule(
        self, params: Params, row: Row, integrands: Callable[[Array], Array], capacity: int
    ) -> Rule:
        """A rule for one row, whose weights are probabilities that can be differentiated.

        `integrands` takes responses [p] to [p, d], and must carry no derivative.
        """
        still = lax.stop_gradient((params, row))
        fixed, support = self.support(*still), self.support(params, row)
        rule = rule_for(
            lambda y: self.log_density(*still, y),
            integrands,
            fixed.low,
            fixed.high,
            fixed.whole,
            capacity,
        )
        nodes, weights = rule.nodes, rule.weights
        if not support.whole:
            nodes, weights = _carried(nodes, weights, support)
        density = jnp.exp(self.log_density(params, row, nodes))
        return rule._replace(nodes=nodes, weights=jnp.where(weights != 0, weights * density, 0.0))


def _carried(nodes: Array, weights: Array, support: Support) -> tuple[Array, Array]:
    """The same nodes and weights, with the derivatives that carry them along with the ends."""
    ends = jnp.array([support.low, support.high])
    (low, high), bounded = lax.stop_gradient(ends), jnp.isfinite(ends)
    ends = jnp.where(bounded, ends, 0.0)
    moves = ends - lax.stop_gradient(ends)
    stretch = (moves[1] - moves[0]) / (high - low)
    shift = jnp.where(bounded[0], moves[0], moves[1])
    return nodes + shift + stretch * jnp.where(bounded.all(), nodes - low, 0.0), weights * (
        1 + stretch
    )


def response_of(model: Model, design: Design) -> Response | None:
    """The response, if the model's support gives expectations at this design.

    A support that cannot is an error only for a model with no simulator to use instead.
    """
    if model.support is None:
        return None
    outlines = tuple((name, a.shape[1:], a.dtype) for name, a in design.columns.items())
    try:
        return _response(model, outlines)
    except DataError, ModelError:
        if model.simulate is None:
            raise
        return None


@kept
def _response(model: Model, outlines: tuple[Any, ...]) -> Response:
    if model.per == "dataset":
        raise ModelError(
            'a support describes one row, so it cannot serve a per="dataset" likelihood. '
            "Give je.Model a simulate=simulate(key, p, design)."
        )
    found: list[Response] = []

    def run(_: Array, inputs: tuple[Row, Params]) -> list[Array]:
        row, params = inputs
        response = Response(model, support_at(model.support, params, row)[0], ())
        found.append(response)
        try:
            return [response.log_density(params, row, jnp.zeros(1))]
        except (DataError, ModelError) as error:
            if response.name is None and row:
                raise ModelError(
                    f'{error}\nIf the data has columns, name the response: support={{"y": ...}}.'
                ) from None
            raise

    row = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in outlines}
    params = {name: jax.ShapeDtypeStruct(p.shape, float) for name, p in model.params.items()}
    (origin,) = origins(run, jax.eval_shape(jax.random.key, 0), (row, params), rows=-1)
    return Response(
        model, found[0].name, tuple(c for i, c in enumerate(sorted(row)) if i in origin.marks)
    )
