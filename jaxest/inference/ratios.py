"""The likelihood-ratio test, by the chi-square law or by simulating the null."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.problem import Outcome
from jaxest.fitting.status import Status
from jaxest.inference.fitted import Fitted, has_height, height_tolerance
from jaxest.inference.hypotheses import HypothesisTest, Remark, conclude, worst
from jaxest.inference.nesting import nesting_remark
from jaxest.inference.nulls import has_idle_value, on_edge
from jaxest.inference.resampling import MANY_FAILURES, Refits, Simulation, read_request
from jaxest.inference.sameness import differing
from jaxest.models import Array
from jaxest.models.arrays import is_traced
from jaxest.tables import list_names


def lr_test(
    null_fit: Fit,
    fit: Fit,
    *,
    boundary: bool | None = None,
    replicates: int | None = None,
    seed: int = 0,
    design: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> HypothesisTest:
    """Test a null against a larger model that contains it, by twice the gain in log-likelihood.

    Args:
        null_fit: The same model with `fixed=`, or a smaller one. One fit, or a batch.
        fit: The larger model, fitted to the same data.
        boundary: Whether a separately written null lies on the edge of the larger model's range.
            By default this is found out.
        replicates: Calibrate the test by this many datasets drawn from the null fit, which also
            serves where the chi-square law does not.
        seed: Of those draws, which also take `design` and `settings`, as in `je.bootstrap`.

    Raises:
        DataError: If the fits are to different data.
        ModelError: If they are not nested, or have a sandwich covariance.

    Warns:
        FitWarning: For a single fit, if there is no p-value.
    """
    null, full = Fitted.of(null_fit), Fitted.of(fit)
    if "sandwich" in (null.method.cov, full.method.cov):
        raise ModelError(
            "with clusters or a sandwich covariance the likelihood is not taken to be the data's "
            "law, so its ratio is not chi-square. Use je.wald_test(fit, ...), which is robust."
        )
    if replicates is None and (design is not None or settings is not None):
        raise ModelError("design= and settings= are for simulating the null. Pass replicates= too.")
    differ = differing(null_fit, fit)
    df = fit.df - null_fit.df
    if df < 1:
        raise ModelError(
            f"the null fit has {null_fit.df} free parameters and the other has {fit.df}. Pass the "
            "smaller model first; compare models that are not nested with je.compare."
        )
    if null.model is full.model:
        _require_nested(null, full)
        singular = on_edge(full.layout, null.outcome.values) | has_idle_value(null, full)
        location = worst((singular, Remark.BOUNDARY))
    elif boundary is None and replicates is None:
        location = nesting_remark(null, full)
    else:
        location = np.zeros(1, int)
    statistic = 2 * (full.outcome.loglik - null.outcome.loglik)
    regular = [fitted.outcome.status == int(Status.CONVERGED) for fitted in (null, full)]
    remark = worst(
        *((location == int(remark), remark) for remark in Remark),
        (bool(boundary), Remark.BOUNDARY),
        (~regular[0], Remark.NULL_IRREGULAR),
        (~regular[1] & (location != int(Remark.BOUNDARY)), Remark.FIT_IRREGULAR),
        (statistic < -_slack(null.outcome, full.outcome), Remark.LOWER),
        (~null.has_height, Remark.NULL_FAILED),
        (~full.has_height, Remark.FIT_FAILED),
        (differ, Remark.DIFFERENT_DATA),
    )
    if replicates is not None:
        replicates, seed = read_request(null_fit, replicates, seed)
    calibrate = replicates is not None and remark[0] < Remark.SINGULAR
    test = conclude(
        "Likelihood-ratio test", statistic, df, remark, null_fit, fit, warn=not calibrate
    )
    if replicates is None or not calibrate:
        return test
    return _calibrated(test, Simulation.of(null_fit, seed, design, settings), replicates)


def _slack(*fits: Outcome | Refits) -> Array:
    """By how much a statistic can be off."""
    return sum(height_tolerance(fit.loglik, fit.causes) for fit in fits)


def _require_nested(null: Fitted, full: Fitted) -> None:
    held, ours, theirs = full.layout.held, null.outcome.values, full.outcome.values
    loose = held & ~null.layout.held
    if not is_traced((ours, theirs)):
        loose = loose | (held & (np.abs(ours - theirs) > 0).any(axis=0))
    if loose.any():
        raise ModelError(
            f"the models are not nested: the larger one fixes "
            f"{list_names(full.layout.names.take(np.flatnonzero(loose)))}, and the null must fix "
            "that at the same value."
        )


def _calibrated(test: HypothesisTest, simulation: Simulation, replicates: int) -> HypothesisTest:
    null, full = (simulation.refits(fit, replicates) for fit in (simulation.fit, test.fit))
    drawn, slack = 2 * (full.loglik - null.loglik), _slack(null, full)
    usable = has_height(null.causes) & has_height(full.causes) & (drawn > -slack)
    observed = test.statistic - _slack(simulation.fit.outcome, test.fit.outcome)
    used, failed = int(usable.sum()), int((~usable).sum())
    # The data counts as one more draw from the null, so that the test never exceeds its level.
    pvalue = (
        (1 + np.sum(usable & (np.maximum(drawn, 0) >= observed - slack))) / (1 + used)
        if used
        else np.nan
    )
    if failed > MANY_FAILURES * replicates:
        warnings.warn(
            f"{failed:,} of {replicates:,} simulated datasets gave no likelihood ratio, so the "
            "p-value describes only the others. Fits with starts=10 may do better.",
            FitWarning,
            stacklevel=3,
        )
    mcse = np.sqrt(pvalue * (1 - pvalue) / max(used, 1))
    return replace(
        test, pvalue=pvalue, remark=0, pvalue_mcse=mcse, replicates=replicates, failed=failed
    )
