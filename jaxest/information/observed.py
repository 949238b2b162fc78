"""The log-likelihood of a dataset, its score and its observed information."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.compiling import compiled, is_tracing, kept
from jaxest.engine.intake import take_one
from jaxest.engine.likelihood import derivatives, total
from jaxest.engine.staleness import up_to_date
from jaxest.errors import require_float64
from jaxest.models import Array, Layout, Model, Params, Sample, layout_of, read_values
from jaxest.tables import Matrix


def loglik(
    model: Model, params: Params, data: Any, *, weights: Any = None, missing: str = "raise"
) -> Array:
    """The log-likelihood of `data` at `params`. `weights` and `missing` are as in `je.fit`."""
    return _evaluate(0, model, params, data, weights, missing)[1]


def score(
    model: Model, params: Params, data: Any, *, weights: Any = None, missing: str = "raise"
) -> Params:
    """The gradient of the log-likelihood on the natural scale, as a dict like `params`.

    It is taken in the free coordinates. A simplex's last entry, which follows from the others, has
    score 0; an off-diagonal covariance moves together with its mirror image.
    """
    layout, gradient = _evaluate(1, model, params, data, weights, missing)
    return layout.unflatten(gradient)


def observed_information(
    model: Model, params: Params, data: Any, *, weights: Any = None, missing: str = "raise"
) -> Matrix:
    """Minus the Hessian of the log-likelihood, in the free coordinates on the natural scale."""
    layout, information = _evaluate(2, model, params, data, weights, missing)
    return Matrix(information, layout.free_names)


def _evaluate(
    order: int, model: Model, params: Params, data: Any, weights: Any, missing: str
) -> tuple[Layout, Array]:
    require_float64()
    model = up_to_date(model, draws=False)
    intake = take_one(model, data, weights=weights, missing=missing)
    layout = layout_of(model, labels=intake.labels)
    values, _ = read_values(
        model, params, what="params", complete=True, allow_edge=True, labels=intake.labels
    )
    plain, guarded = (_derivative(model, order, guard) for guard in (False, True))
    result = plain(values, intake.sample)
    # On the edge of a range log(0) is meant to move, and the guard would hold it still.
    inside = ((values > layout.low) & (values < layout.high)).all()
    if not is_tracing():
        if order and inside and not np.isfinite(np.asarray(result)).all():
            result = guarded(values, intake.sample)
        return layout, np.array(result)[()]
    if order:
        spoilt = inside & ~jnp.isfinite(result).all()
        result = lax.cond(spoilt, guarded, plain, values, intake.sample)
    return layout, result


@kept
def _derivative(model: Model, order: int, guard: bool) -> Callable[[Array, Sample], Array]:
    """The value, the gradient laid out as all m entries, or minus the Hessian [k, k]."""
    layout = layout_of(model)

    def run(values: Array, sample: Sample) -> Array:
        def at(free: Array) -> Array:
            params = layout.unflatten(layout.from_free(free, values))
            return total(model, params, sample, guard=guard)

        free = values[layout.free_index]
        if order == 0:
            return at(free)
        _, gradient, hessian = derivatives(at, free)
        return (
            jnp.zeros_like(values).at[layout.free_index].set(gradient) if order == 1 else -hessian
        )

    return compiled(run)
