"""The tests that need only one fit: Wald's at the estimate, and the score test at the null."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import compiled, is_tracing, rarely
from jaxest.engine.likelihood import derivatives, row_scores, score_products, terms, total, weighted
from jaxest.errors import ModelError
from jaxest.fitting import Fit
from jaxest.fitting.status import Status
from jaxest.inference.derived import linearise
from jaxest.inference.fitted import Fitted
from jaxest.inference.hypotheses import HypothesisTest, Remark, conclude, worst
from jaxest.inference.nulls import on_edge
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.information.expected import information_at
from jaxest.information.sums import free_jacobian
from jaxest.models import Array, Layout, Model, Params, Sample
from jaxest.models.arrays import is_traced, join, namespace
from jaxest.numerics.linalg import conjugate
from jaxest.tables import list_names

# A variance matrix with a relative pivot below this is singular, but for rounding.
_SINGULAR = 1e-11
# Where the rows' curvatures cancel to less than this share of their sizes, the observed information
# is about to turn indefinite and the statistic explodes. At a true null the share is 0.6 or more.
_CANCELLED = 1 / 3


def wald_test(fit: Fit, of: Of | Mapping[str, Any], value: Any = None) -> HypothesisTest:
    """Test that `of` equals `value`, by the fit's covariance: robust or clustered if that is.

    Args:
        fit: One fit, or a batch.
        of: A name, a list of names, a JAX function `of(p)`, or a dict of names and null values.
            All of its scalars are tested jointly.
        value: The null, zero by default. For a batch it may have a leading axis of datasets.
    """
    fitted = Fitted.of(fit)
    layout, outcome = fitted.layout, fitted.outcome
    quantity, null = _without_remainders(layout, *_hypothesis(fit, of, value))
    linear = linearise(fitted, quantity)
    xp, miss = namespace(linear.value, null), linear.value - null
    if quantity.named and layout.period.any():
        index = np.array(quantity.index)
        miss = layout.wrap(miss @ np.eye(len(layout.names))[index])[:, index]
    solved = _solve_each(linear.cov, miss)
    # Where the constraint is linear, this is the nearest point that satisfies it.
    nearest = outcome.values - (solved[..., None] * linear.lever).sum(axis=-2)
    estimable = (outcome.status == int(Status.CONVERGED)) | (
        outcome.status == int(Status.NOT_IDENTIFIED)
    )
    remark = worst(
        (on_edge(layout, nearest, xp.abs(nearest - outcome.values)), Remark.BOUNDARY),
        (~estimable, Remark.FIT_IRREGULAR),
        (~fitted.has_height | (linear.cause > 0).any(axis=1), Remark.FIT_FAILED),
    )
    return conclude("Wald test", (solved * miss).sum(axis=1), miss.shape[1], remark, fit, fit)


def score_test(null_fit: Fit, of: str | list[str] | None = None) -> HypothesisTest:
    """Test the values that a fit holds with `fixed=`, by the slope of the likelihood in them.

    The information is of the kind that the fit's `cov` names, so a sandwich gives the robust test.

    Args:
        null_fit: One fit, or a batch.
        of: Names of the fixed values to test, if not all of them. The others stay fixed.
    """
    fitted = Fitted.of(null_fit)
    layout, outcome = fitted.layout, fitted.outcome
    if not isinstance(of, str | list | tuple | None):
        raise ModelError(
            "the score test takes the null fit and, if not all are to be tested, names of its "
            f"fixed parameters; not a {type(of).__name__}."
        )
    tested = layout.held if of is None else layout.holding(of).held
    if (tested & ~layout.held).any():
        names = list_names(layout.names.take(np.flatnonzero(tested & ~layout.held)))
        raise ModelError(f"the null fit does not fix {names}. Fit it with fixed={{...}}.")
    full = layout.holding(layout.held & ~tested)
    df = len(full.free_names) - len(layout.free_names)
    if not df:
        raise ModelError(
            "the score test needs the fit under the null, with the values to test held: "
            'je.fit(model, data, fixed={"beta[age]": 0.0}).'
        )
    static = fitted.model, layout, full, fitted.method.cov
    statistic, substituted = fitted.map(_score_statistic, static, outcome.values)
    remark = worst(
        (substituted, Remark.OUTER_PRODUCTS),
        (substituted & namespace(statistic).isnan(statistic), Remark.INDEFINITE),
        (on_edge(full, outcome.values), Remark.BOUNDARY),
        (outcome.status != int(Status.CONVERGED), Remark.NULL_FAILED),
    )
    return conclude("Score test", statistic, df, remark, null_fit, null_fit)


def _hypothesis(fit: Fit, of: Any, value: Any) -> tuple[Quantity, Array]:
    """What is tested, and its null values [count, q]."""
    layout, leading = fit.layout, (len(fit),) if fit.is_batch else ()
    if of is None:
        raise ModelError('say what to test, such as "beta[age]" or lambda p: p["a"] - p["b"].')
    if isinstance(of, Mapping):
        if value is not None:
            raise ModelError("of is a dict that holds the null values already. Leave value out.")
        quantity = read_quantity(layout, list(of))
        null = join([read_quantity(layout, name).flat(of[name], leading) for name in of])
    else:
        quantity = read_quantity(layout, of)
        null = quantity.flat(0.0 if value is None else value, leading)
    null = null.reshape(-1, len(quantity.index))
    if not is_traced(null):
        low, high = np.full((2, null.shape[1]), [[-np.inf], [np.inf]])
        if quantity.named:
            low, high = (end[np.array(quantity.index)] for end in (layout.low, layout.high))
        for row, j in np.argwhere(~(np.isfinite(null) & (null >= low) & (null <= high)))[:1]:
            raise ModelError(
                f"the null value of {quantity.names[j]} is {null[row, j]:g}, outside its range "
                f"({low[j]:g}, {high[j]:g}). Pass another as value=."
            )
    return quantity, null


def _without_remainders(layout: Layout, quantity: Quantity, null: Array) -> tuple[Quantity, Array]:
    """Leave out the last entry of each simplex that is tested whole, since the others give it."""
    index = np.array(quantity.index)
    keep = np.ones(len(index), bool)
    for block in layout.blocks:
        if block.kind != "simplex" or not quantity.named:
            continue
        for row in np.arange(block.offset, block.stop).reshape(-1, block.shape[-1]):
            places = np.flatnonzero(np.isin(index, row))
            if len(places) < len(row):
                continue
            if not is_traced(null) and not np.allclose(null[:, places].sum(axis=1), 1.0):
                raise ModelError(f"the null values of {block.name} must sum to 1. Pass value=.")
            keep[places[-1]] = False
    kept = np.flatnonzero(keep)
    return replace(quantity, index=tuple(index[kept].tolist())), null[:, kept]


def _solve(matrix: Array, vector: Array) -> Array:
    """matrix⁻¹ vector, or NaN unless the matrix is positive definite."""
    factors = conjugate(matrix, _SINGULAR)
    return jnp.where(factors.kept.all(), factors.root @ (factors.root.T @ vector), jnp.nan)


_solve_one, _solve_many = compiled(_solve), Batched(lambda pair: _solve(*pair))


def _solve_each(matrices: Array, vectors: Array) -> Array:
    if len(vectors) > 1:
        return _solve_many((matrices, vectors))
    return (jnp if is_tracing() else np).asarray(_solve_one(matrices[0], vectors[0]))[None]


def _score_statistic(
    static: tuple[Model, Layout, Layout, str], sample: Sample, values: Array
) -> tuple[Array, Array]:
    """The statistic, and whether the observed information could not serve."""
    model, null, full, kind = static
    # Natural coordinates: first the null's free ones, then those that the test sets free.
    freed = ~np.isin(full.free_index, null.free_index)
    basis = np.hstack([free_jacobian(null), free_jacobian(full)[:, freed]])
    tested = np.arange(basis.shape[1]) >= len(null.free_index)
    origin: Array = np.zeros(len(tested))

    def parameters(values: Array, x: Array) -> Params:
        return full.unflatten(values + basis @ x)

    def products(values: Array, sample: Sample) -> Array:
        if sample.clusters is None:
            return score_products(model, partial(parameters, values), origin, sample)
        scores = row_scores(model, partial(parameters, values), origin, sample.columns)
        sums = jax.ops.segment_sum(weighted(scores, sample), sample.clusters, sample.rows)
        return sums.T @ sums

    def step(score: Array, bread: Array, meat: Array) -> Array:
        """The step whose product with the score is the statistic."""
        # The tested directions, with the nuisance parameters following to stay at their maximum.
        factors = conjugate(bread, _SINGULAR, tested)
        directions = factors.directions[:, tested]
        found = directions @ _solve(directions.T @ meat @ directions, score @ directions)
        return jnp.where(jnp.all(factors.kept | tested), found, jnp.nan)

    def by_products(_: Array, score: Array, values: Array, sample: Sample) -> Array:
        return score @ step(score, *(products(values, sample),) * 2)

    _, score, hessian = derivatives(
        lambda x: total(model, parameters(values, x), sample, guard=True), origin
    )
    if kind == "opg":
        return by_products(origin, score, values, sample), jnp.bool(False)
    information = -hessian
    if kind == "expected":
        free = basis[full.free_index]
        information = free.T @ information_at(model, full, values, sample) @ free
    meat = products(values, sample) if kind == "sandwich" else information
    direction = step(score, information, meat)
    found = score @ direction
    if kind != "observed":
        return found, jnp.bool(False)

    def along(distance: Array) -> Array:
        params = parameters(values, distance * direction)
        return weighted(terms(model, params, sample.columns, guard=True), sample)

    bends = jax.jacfwd(jax.jacfwd(along))(0.0)
    unfit = ~(found >= _CANCELLED * jnp.abs(bends).sum()) & jnp.isfinite(score).all()
    if len(bends) == 1:
        return found, unfit & jnp.isnan(found)
    return rarely(unfit, by_products, found, score, values, sample), unfit
