"""Drawing one dataset from a model: by its simulator, or by inverting its likelihood."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest import random
from jaxest.engine.compiling import compiled, kept
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.information.response import Response, Row, response_of
from jaxest.models import Array, Data, Design, Model, Params, simulate_dataset
from jaxest.numerics.quantiles import quantiles

# An error this small in a distribution function would take 1e12 draws to show.
_ACCURACY = 1e-6
# An integer cannot be NaN. No count is this.
_NO_INTEGER = np.iinfo(np.int64).min
# Rows with covariates each need a rule; this many at once keep its tables in cache.
_ROWS_AT_ONCE = 16


def draw_dataset(
    model: Model,
    key: Array,
    params: Params,
    design: Design,
    source: Callable[..., Any] | None = None,
) -> Data:
    """The random part of one dataset, from `source` if given and else from the model."""
    simulator = simulator_of(model) if source is None else source
    params, design = jax.tree.map(jnp.asarray, (params, design))
    if source is None and model.simulate is None:
        return simulator(key, params, design)
    return repaired(lambda *given: simulate_dataset(simulator, *given))(key, params, design)


def simulator_of(model: Model) -> Callable[..., Any]:
    """The model's own simulator, or else the one that its support gives."""
    if model.simulate is not None:
        return model.simulate
    if model.support is None:
        raise ModelError(
            "the model cannot draw data or take expectations. Give je.Model a "
            "simulate=simulate(key, p, design), or for a scalar response a support such as "
            "support=je.Reals(0, None)."
        )
    return partial(_by_inversion, model)


def require_drawable(model: Model, params: Params, design: Design) -> None:
    """Stop if the model cannot draw at these values, which compiled code can only mark."""
    simulator_of(model)
    if model.simulate is not None:
        return
    totals, errors = map(np.asarray, _totals(model)(params, design))
    if not errors.max() <= _ACCURACY:
        raise ModelError(
            f"the likelihood cannot be integrated accurately enough to draw from (the error is "
            f"{errors.max():.1g}). Give je.Model a simulate=simulate(key, p, design)."
        )
    worst = totals[np.abs(totals - 1).argmax()]
    if not abs(worst - 1) <= _ACCURACY:
        raise ModelError(f"no data can be drawn: {unnormalised(worst)}")


def unnormalised(total: float) -> str:
    """Words for a total probability that is not 1."""
    return (
        f"the total probability over the support is {total:.9g}, not 1. The likelihood may lack a "
        "normalising constant, the declared support may be wrong, or the density may have an atom "
        "or a peak too narrow to find."
    )


@kept
def _totals(model: Model) -> Callable[[Params, Design], Any]:
    return compiled(lambda params, design: _invert(model, jnp.zeros(design.n), params, design)[2:])


def _by_inversion(model: Model, key: Array, params: Params, design: Design) -> Data:
    name, y, _, _ = _invert(model, random.uniform(key, (design.n,)), params, design)
    return y if name is None else {name: y}


def _invert(
    model: Model, levels: Array, params: Params, design: Design
) -> tuple[str | None, Array, Array, Array]:
    """The response's name, its quantiles [n], and each distinct row's total mass and error."""
    response = response_of(model, design)
    assert response is not None
    params, rows = lax.stop_gradient((params, response.rows(design)))
    if rows:
        # Filled up with the last row, since a shorter batch would be compiled a second time.
        index = np.minimum(np.arange(design.n + -design.n % _ROWS_AT_ONCE), design.n - 1)
        items = jax.tree.map(lambda a: a[index], (rows, levels[:, None]))
        found = lax.map(lambda item: _row(response, params, *item), items, batch_size=_ROWS_AT_ONCE)
    else:
        found = _row(response, params, {}, levels)
    y, totals, errors = (a.reshape(-1)[: design.n] for a in found)
    return response.name, y, totals, errors


def _row(response: Response, params: Params, row: Row, levels: Array) -> tuple[Array, Array, Array]:
    support = response.support(params, row)
    log_density = partial(response.log_density, params, row)
    y, total, error = quantiles(log_density, support.low, support.high, support.whole, levels)
    good = (error <= _ACCURACY) & (jnp.abs(total - 1) <= _ACCURACY)
    y = (
        jnp.where(good, y.astype(int), _NO_INTEGER)
        if support.whole
        else jnp.where(good, y, jnp.nan)
    )
    return y, total, error
