"""Expectations by quadrature or summation over a declared support, row by row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import is_tracing, kept
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.information.averages import Expected
from jaxest.information.response import ACCURACY, Response, Row, response_of
from jaxest.information.sums import Sums, needs_guard, room_of, sums_of
from jaxest.models import Array, Data, Design, Layout, Model, Params
from jaxest.models.arrays import namespace

# Panels that serve a smooth density, and panels for several kinks or far-flung peaks.
_FEW_PANELS, _MANY_PANELS = 64, 320


def exact_sums(
    response: Response, layout: Layout, values: Array, design: Design, weights: Array | None
) -> Expected:
    """The expected sums of scores and curvatures over all rows."""
    rows, factor = response.rows(design), 1.0
    if not rows:
        factor, weights = design.n if weights is None else weights.sum(), np.ones(1)
    elif weights is None:
        weights = np.ones(design.n)

    def run(guard: bool, capacity: int) -> Expected:
        each = _program(response, layout, guard, capacity)((rows, weights), values)
        sums, sizes, errors = jax.tree.map(lambda a: a.sum(axis=0, keepdims=True), each[:3])
        worst = each[3][namespace(each[3]).abs(each[3] - 1).argmax()]
        return Expected(sums, factor, np.inf, worst, _relative(errors, sizes).max())

    if is_tracing():
        return run(True, _MANY_PANELS)
    guard, found = False, run(False, _FEW_PANELS)
    if needs_guard(found.sums) or np.isnan(found.error):
        guard, found = True, run(True, _FEW_PANELS)
    return run(guard, _MANY_PANELS) if found.inaccurate or found.unnormalised else found


@np.errstate(all="ignore")
def _relative(errors: Array, sizes: Array) -> Array:
    return namespace(errors).where(errors == 0, 0.0, errors / sizes)


@kept
def _program(response: Response, layout: Layout, guard: bool, capacity: int) -> Batched:
    return Batched(partial(_row_sums, response, layout, guard, capacity))


def _row_sums(
    response: Response,
    layout: Layout,
    guard: bool,
    capacity: int,
    item: tuple[Row, Array],
    values: Array,
) -> tuple[Sums, Array, Array, Array]:
    """One row's weighted sums, the sizes and errors of its integrals, and its total probability."""
    row, weight = item

    def log_density(values: Array, row: Row, y: Array, free: Array) -> Array:
        return response.log_density(layout.unflatten(layout.from_free(free, values)), row, y, guard)

    def integrands(y: Array) -> Array:
        at = partial(log_density, *lax.stop_gradient((values, row)), y)

        def along(direction: Array) -> tuple[Array, Array]:
            def slope(x: Array) -> Array:
                return jax.jvp(at, (x,), (direction,))[1]

            return jax.jvp(slope, (lax.stop_gradient(free),), (direction,))

        scores, bends = jax.vmap(along)(jnp.eye(len(free)))
        # The curvature is judged beside the squared score, since alone it may be mere rounding.
        bends = jnp.where(jnp.isfinite(bends), bends, 0.0)
        return jnp.concatenate([scores, scores**2, scores**2 + bends / 2]).T

    free = values[layout.free_index]
    rule = response.rule(layout.unflatten(values), row, integrands, capacity)
    yes = jnp.array(True)
    terms = partial(log_density, values, row, rule.nodes)
    sums = sums_of(terms, free, rule.weights, room_of(layout, values), yes, yes)
    sums, sizes, errors = jax.tree.map(
        lambda a: jnp.where(weight != 0, weight * a, 0.0), (sums, rule.sizes, rule.errors)
    )
    return sums, sizes, errors, jnp.where(weight != 0, rule.sizes[0], 1.0)


def expectation(
    model: Model, function: Callable[[Data], Any], params: Params, design: Design
) -> Array:
    """E[function(obs)] for each row [n, ...], or [1, ...] if there are no covariates.

    The model needs a support; `response_of` tells. The result can be traced and differentiated. It
    is NaN where it is not accurate to 1e-8, as for a moment that does not exist.
    """
    response = response_of(model, design)
    if response is None:
        raise ModelError("exact expectations need a support, such as support=je.Reals(0, None).")

    def one(row: Row) -> Array:
        def statistics(row: Row, y: Array) -> Array:
            each = repaired(lambda obs: jnp.asarray(function(obs), float))
            return jax.vmap(lambda y: each(response.observation(y, row)))(y)

        def integrands(y: Array) -> Array:
            return lax.stop_gradient(statistics(lax.stop_gradient(row), y)).reshape(len(y), -1)

        rule = response.rule(params, row, integrands, _MANY_PANELS // 2)
        error = jnp.maximum(_relative(rule.errors, rule.sizes).max(), jnp.abs(rule.sizes[0] - 1))
        mean = jnp.tensordot(rule.weights, statistics(row, rule.nodes), 1)
        return mean * jnp.where(error <= ACCURACY, 1.0, jnp.nan)

    params, rows = jax.tree.map(jnp.asarray, (params, design.columns))
    return lax.map(one, rows) if rows and response.name is not None else one({})[None]
