"""`fit` and `fit_many`: from a user's arguments to the solver and back."""

import operator
import warnings
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import is_tracing, kept
from jaxest.engine.intake import Batch, Group, take_many, take_one
from jaxest.engine.intake.padding import padded
from jaxest.engine.staleness import up_to_date
from jaxest.errors import DataError, FitWarning, require_float64
from jaxest.fitting.arguments import Values, covariance_kind, read_start, require_row_scores
from jaxest.fitting.problem import TOLERANCE, Method, Outcome, Problem, Setup
from jaxest.fitting.results import Fit
from jaxest.fitting.solver import BatchFitter, Fitter, fitter_for
from jaxest.fitting.starts import starting_values
from jaxest.fitting.status import Status
from jaxest.models import Array, Model, Sample, overlay
from jaxest.models.mistakes import with_short_errors


@with_short_errors
def fit(
    model: Model,
    data: Any,
    *,
    start: Values = None,
    fixed: Values = None,
    optimizer: Any = None,
    weights: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    starts: int = 1,
    missing: str = "raise",
    max_steps: int | None = None,
    tol: float = TOLERANCE,
) -> Fit:
    """Maximise the likelihood of one dataset, and judge what was found.

    Args:
        data: An array, a list, a series, a dict of columns or a data frame, rows first.
        start: Starts for whole parameters or scalars such as "beta[age]". They override
            `model.start` and the declared ones.
        fixed: Values to hold, named likewise. They may be on the edge of a range.
        optimizer: An optax transformation. The default is a safeguarded Newton method.
        weights: Frequencies, as a column name or an array.
        cov: "observed" (the default), "expected", "opg" or "sandwich".
        cluster: Labels of rows that depend on each other, as a column name or an array. It implies
            the sandwich, with no small-sample factor.
        starts: How many starts to try. The best is kept.
        missing: "raise", "drop" or "keep" rows with missing values.
        max_steps: By default 5,000 Newton steps, or 20,000 of an optimiser.
        tol: The distance from the maximum, in standard errors, at which to stop.

    Raises:
        DataError, ModelError: If the input cannot be used.

    Warns:
        FitWarning: Once, if the status is not "converged".
    """
    require_float64()
    method = Method(optimizer, covariance_kind(cov, cluster), starts, max_steps, tol, missing)
    model = up_to_date(model, draws=method.cov == "expected")
    intake = take_one(model, data, weights=weights, cluster=cluster, missing=missing)
    require_row_scores(method, intake)
    clusters = intake.sample.clusters
    if isinstance(clusters, np.ndarray) and not clusters.any():
        raise DataError("cluster= puts every row in one cluster. The sandwich needs many.")
    layout, values, given = read_start(model, start, fixed, intake.labels, None)
    sample, source = intake.sample, intake
    if is_tracing():
        # The fit's static part must hold no traced value.
        source = replace(intake, sample=Sample(()), nobs=None)
    elif model.per == "observation" and model.start is None and method.cov != "expected":
        sample = padded(sample)
    outcome = fitter_for(model, layout, given, method).solve(Problem(sample, values))
    result = Fit(outcome, intake.nobs, values, intake.sample, model, layout, method, source)
    if is_tracing():
        return result
    if outcome.status == int(Status.INVALID):
        raise DataError(result.message)
    if not result.converged:
        warnings.warn(f"{result.status}: {result.message}", FitWarning, stacklevel=3)
    return result


@with_short_errors
def fit_many(
    model: Model,
    data: Any,
    *,
    by: Any = None,
    design: Any = None,
    start: Values = None,
    fixed: Values = None,
    optimizer: Any = None,
    weights: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    starts: int = 1,
    missing: str = "raise",
    max_steps: int | None = None,
    tol: float = TOLERANCE,
) -> Fit:
    """Fit many datasets. A bad one gets the status "invalid", and does not affect the others.

    The other arguments are those of `fit`; `start` and `fixed` may hold a value for each dataset.

    Args:
        data: Arrays with a leading axis of datasets, a list of datasets, or with `by` a long frame.
        by: The column, or columns, whose values name the groups of a long frame.
        design: Covariates that all datasets share, as a dict or frame.
    """
    require_float64()
    method = Method(optimizer, covariance_kind(cov, cluster), starts, max_steps, tol, missing)
    model = up_to_date(model, draws=method.cov == "expected")
    batch = take_many(
        model,
        data,
        by=by,
        design=design,
        weights=weights,
        cluster=cluster,
        missing=missing,
        # A simulator may use the number of rows.
        pad=method.cov != "expected",
    )
    require_row_scores(method, batch)
    layout, values, given = read_start(model, start, fixed, batch.labels, batch.count)
    outcomes = fit_batch(fitter_for(model, layout, given, method), batch, values)
    return Fit(outcomes, batch.nobs, values, None, model, layout, method, batch)


def fit_batch(fitter: Fitter, batch: Batch, values: Array) -> Outcome:
    """The outcome for each dataset, from its entries to start from or hold, [count, m]."""
    groups, setup = batch.groups, fitter.setup
    if len(groups) == 1 and len(groups[0].indices) == batch.count and not batch.problems:
        return _fit_group(fitter, groups[0], values, batch.shared)
    outcomes, good = Outcome.blank(setup.layout, (batch.count,)), np.ones(batch.count, bool)
    good[list(batch.problems)] = False
    for group in groups:
        found = _fit_group(fitter, group, values[group.indices], batch.shared)
        wanted = good[group.indices]
        for whole, part in zip(outcomes, found, strict=True):
            whole[group.indices[wanted]] = part[wanted]
    return outcomes


def _fit_group(fitter: Fitter, group: Group, values: Array, shared: dict[Any, Array]) -> Outcome:
    setup, width = fitter.setup, jax.tree.leaves(group.sample)[0].shape[1]
    if setup.model.start is not None and np.any(group.lengths != width):
        # The start function must not see padding, so it runs on its own, once for each length.
        values = np.array(values)
        for length in np.unique(group.lengths):
            which = np.flatnonzero(group.lengths == length)
            columns = jax.tree.map(
                operator.itemgetter((which, slice(length))), group.sample.columns
            )
            values[which] = _starter(setup)((columns, values[which]), shared)
        fitter = fitter_for(setup.model, setup.layout, (True,) * len(setup.given), setup.method)
    return _batch_fitter(fitter)((group.sample, values), shared)


@kept
def _starter(setup: Setup) -> Batched:
    return Batched(lambda item, shared: starting_values(setup, item[1], overlay(item[0], shared)))


@kept
def _batch_fitter(fitter: Fitter) -> BatchFitter:
    def problem(item: tuple[Sample, Array], shared: dict[Any, Array]) -> Problem:
        sample, values = item
        return Problem(sample._replace(columns=overlay(sample.columns, shared)), values)

    return BatchFitter(fitter, problem)
