"""Whether a null's values are a point at which the chi-square law fails."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.likelihood import terms, weighted
from jaxest.inference.fitted import Fitted
from jaxest.models import Array, Layout, Model, Sample
from jaxest.models.arrays import namespace

# A null this many standard errors from an edge is on it, but for rounding.
_ON_EDGE = 1e-9
# A row's log-likelihood that changes by less than this share has not changed, but for rounding.
_UNCHANGED = 1e-12


def on_edge(layout: Layout, values: Array, errors: Array | float = 0.0) -> Array:
    """bool[...]: whether entries [..., m] lie on an edge that the layout's free ones could reach.

    `errors` [..., m] give the scale of rounding, for entries that were computed.
    """
    xp, free = namespace(values, errors), ~layout.held
    slack = _ON_EDGE * xp.broadcast_to(xp.nan_to_num(errors), values.shape)
    gaps = xp.minimum(xp.abs(values - layout.low), xp.abs(layout.high - values))
    found = ((gaps <= slack) & free).any(axis=-1)
    for block in layout.blocks:
        own, leading = slice(block.offset, block.stop), values.shape[:-1]
        if not free[own].any():
            continue
        if block.kind == "ordered":
            movable = block.unflatten(free[own])
            ties = xp.abs(xp.diff(block.unflatten(values[..., own]), axis=-1))
            ties = ties <= block.unflatten(slack[..., own])[..., 1:]
            found |= (ties & (movable[..., 1:] | movable[..., :-1])).reshape(*leading, -1).any(-1)
        elif block.kind == "covariance":
            found |= _is_singular(block.unflatten(values[..., own]))
    return found


@np.errstate(all="ignore")
def _is_singular(matrix: Array) -> Array:
    xp = namespace(matrix)
    scales = xp.sqrt(xp.diagonal(matrix, axis1=-2, axis2=-1))
    correlation = matrix / scales[..., None] / scales[..., None, :]
    # A variance of zero is judged by its own range.
    correlation = xp.where(xp.isfinite(correlation), correlation, np.eye(matrix.shape[-1]))
    return xp.abs(xp.linalg.eigvalsh(correlation)[..., 0]) < _ON_EDGE


def has_idle_value(null: Fitted, full: Fitted) -> Array:
    """bool[count]: whether a value that only the null fixes makes no difference under it.

    A frequency is such a value once the amplitude is zero. Searching over it gains more than a
    degree of freedom's worth.
    """
    # One value can be idle only because of another.
    if len(full.layout.free_names) - len(null.layout.free_names) < 2:
        return np.zeros(1, bool)
    static = null.model, null.layout, full.layout
    return null.map(_has_idle_value, static, (null.outcome.values, full.outcome.u))


def _has_idle_value(
    static: tuple[Model, Layout, Layout], sample: Sample, own: tuple[Array, Array]
) -> Array:
    (model, null, full), (values, estimate) = static, own
    origin = full.unconstrain(values)
    # The way to the estimate gives the unit of a coordinate that has one.
    steps = 1 + jnp.where(full.bounded, 0.0, jnp.abs(estimate - origin))
    moves = jnp.diag(steps)[~np.isin(full.free_index, null.free_index)]

    def rows(move: Array) -> Array:
        return weighted(terms(model, full.constrain(origin + move, values), sample.columns), sample)

    base = rows(jnp.zeros_like(origin))

    def is_idle(move: Array) -> Array:
        return jnp.all(jnp.abs(rows(move) - base) <= _UNCHANGED * (1 + jnp.abs(base)))

    return lax.map(is_idle, moves).any()
