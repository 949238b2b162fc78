"""Where a separately written null model lies within a larger one.

The larger model is fitted, by least squares, to the null's log-likelihood row by row. A nested null
is matched exactly. If it is on a boundary, as Poisson is within the negative binomial, the match is
reached only in a limit, where some parameter has no effect on any row.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.likelihood import terms
from jaxest.fitting.newton import climb
from jaxest.inference.fitted import Fitted, restart
from jaxest.inference.hypotheses import Remark
from jaxest.models import Array, Layout, Model, Sample
from jaxest.models.arrays import namespace
from jaxest.numerics.linalg import inverse_root

_MOST_STEPS = 100
# Root sums of squared differences over the rows: where to stop, and what counts as a match. Near
# a limit rounding prevents an exact one.
_TOLERANCE, _EXACT, _CLOSE = 1e-10, 1e-6, 1e-3
# A search that ends this far away has not merely run into rounding or a slow limit.
_APART = 0.1
# A standard error that is this many times larger at the null than at the estimate has no bound.
_BLOWN_UP = 1e3
_WELL_CONDITIONED = 1e-11


def nesting_remark(null: Fitted, fit: Fitted) -> Array:
    """A `Remark` for each dataset on whether the null is a regular special case of the fit."""
    bounded = [fitted.layout.bounded.sum() for fitted in (null, fit)]
    unknown = Remark.MAY_BE_BOUNDARY if bounded[1] > bounded[0] else Remark.NESTING_ASSUMED
    xp = namespace(fit.outcome.values)
    remarks = xp.full(fit.count, int(unknown))
    # Parameters of the same name start at the null's values, and new unbounded ones at zero.
    own = restart(fit.layout, fit.outcome)
    places = np.array(
        [-1 if (i := null.layout.names.find(n)) is None else i for n in fit.layout.names]
    )
    real = np.isinf(fit.layout.low) & np.isinf(fit.layout.high)
    guess = xp.where(places >= 0, null.outcome.values[:, places], xp.where(real, 0.0, own))
    guess = xp.where(fit.layout.held, own, guess)
    static = (null.model, null.layout), (fit.model, fit.layout)
    found = fit.paired(null).map(_locate, static, (null.outcome.values, own, guess))
    # The search can miss, so finding no match only casts doubt.
    doubt = xp.where(found[1] == int(Remark.NO_MATCH), xp.maximum(found[1], remarks), found[1])
    return xp.where(found[0], doubt, remarks)


def _locate(
    static: tuple[tuple[Model, Layout], ...], samples: tuple[Sample, Sample], own: tuple[Array, ...]
) -> tuple[Array, Array]:
    """Whether the search settled the question, and if so the remark."""
    (null_model, null_layout), (model, layout) = static
    (sample, null_sample), (null_values, estimate, guess) = samples, own
    target = terms(null_model, null_layout.unflatten(null_values), null_sample.columns)
    shape = jax.eval_shape(lambda: terms(model, layout.unflatten(estimate), sample.columns)).shape
    if shape != target.shape or shape[0] <= len(layout.free_names):
        return jnp.bool(False), jnp.zeros((), int)
    weights = jnp.ones(shape) if sample.weights is None else sample.weights

    def residuals(u: Array) -> tuple[Array, Array]:
        found = terms(model, layout.constrain(u, estimate), sample.columns, guard=True)
        return (jnp.where(weights > 0, jnp.sqrt(weights) * (found - target), 0.0),) * 2

    def gauss_newton(u: Array) -> tuple[Array, Array, Array]:
        slopes, misses = jax.jacfwd(residuals, has_aux=True)(u)
        return -misses @ misses / 2, -misses @ slopes, -slopes.T @ slopes

    def match(start: tuple[Array, Array]) -> tuple[Array, Array]:
        u, limit = layout.unconstrain(start[0]), start[1]
        bounded = layout.bounded
        point, _ = climb(gauss_newton, u, bounded, tolerance=_TOLERANCE, limit=limit)
        root, pivots = inverse_root(point.information)
        errors = jnp.where(
            (pivots > _WELL_CONDITIONED).all(), jnp.linalg.norm(root, axis=1), jnp.inf
        )
        return jnp.nan_to_num(jnp.sqrt(-2 * point.value), nan=jnp.inf), errors

    # The first takes no step, and gives the errors at the estimate to compare with.
    starts = jnp.stack([estimate, estimate, guess]), np.array([0, _MOST_STEPS, _MOST_STEPS])
    misses, errors = lax.map(match, starts)
    best = 1 + jnp.argmin(misses[1:])
    degenerate = ~(errors[best] < _BLOWN_UP * errors[0]).all()
    matched = misses[best] < jnp.where(degenerate, _CLOSE, _EXACT)
    settled = jnp.isfinite(errors[0]).all() & (matched | (misses[best] > _APART))
    remark = jnp.where(degenerate, int(Remark.BOUNDARY), int(Remark.NONE))
    return settled, jnp.where(matched, remark, int(Remark.NO_MATCH))
