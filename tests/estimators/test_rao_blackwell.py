"""Rao-Blackwell for Poisson samples, where the improved estimator is known."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats

import jaxest as je
from tests.estimators.textbook import GAMMA, POISSON
from tests.studies.models import assert_near, row

pytestmark = pytest.mark.slow

COUNTS = np.array([2, 0, 1, 3, 0])
ZERO = {"zero": lambda p: jnp.exp(-p["rate"])}


def first_is_zero(y):
    return {"zero": y[0] == 0}


def scatter(key, y):
    """Each of up to 64 events falls into a row at random."""
    rows = jax.random.randint(key, (64,), 0, len(y))
    return jnp.bincount(rows, 1 * (jnp.arange(64) < y.sum()), length=len(y))


def test_the_first_value_being_zero_becomes_a_power_of_the_sum():
    estimator = je.RaoBlackwell(first_is_zero, scatter, draws=40_000)
    for counts in (COUNTS, 0 * COUNTS):
        exact = (1 - 1 / 5) ** counts.sum()
        found = je.estimate(POISSON, counts, estimator, targets=ZERO).params["zero"]
        assert abs(found - exact) <= 4 * np.sqrt(exact * (1 - exact) / 40_000)


def test_it_stays_unbiased_and_its_variance_falls_but_not_to_the_bound():
    n, draws, chance = 3, 200, np.exp(-2.0)
    estimators = {"crude": first_is_zero, "better": je.RaoBlackwell(first_is_zero, draws=draws)}
    study = je.study(
        POISSON, {"rate": 2.0}, n=n, replicates=6000, estimators=estimators, targets=ZERO
    )
    crude, better = (row(study.table(), estimator=name) for name in estimators)
    exact = chance**2 * np.expm1(2 / n)
    assert better["used"] == 6000
    assert_near(better, "bias", 0.0)
    assert_near(crude, "variance", chance * (1 - chance))
    assert_near(better, "variance", exact)
    assert better["crb"] == pytest.approx(chance**2 * 2 / n, rel=0.02)
    assert better["variance"] > better["crb"] + 4 * better["variance_mcse"]


def test_a_given_statistic_is_matched_with_the_covariates_fixed():
    model = je.Model(
        lambda p, obs: stats.poisson.logpmf(obs["y"], p["rate"] * obs["time"]),
        {"rate": je.positive(1.0)},
        simulate=lambda key, p, d: {"y": je.random.poisson(key, p["rate"] * d["time"])},
    )
    frame = pd.DataFrame({"y": COUNTS, "time": [2.0, 1.0, 0.5, 4.0, 0.5]})
    estimator = je.RaoBlackwell(
        lambda d: {"rate": d["y"][0] / d["time"][0]}, statistic=lambda d: d["y"].sum(), draws=10_000
    )
    error = np.sqrt(6 * 0.25 * 0.75 / 10_000) / 2
    assert je.estimate(model, frame, estimator).params["rate"] == pytest.approx(
        6 / 8, abs=4 * error
    )


def test_a_statistic_that_is_not_sufficient_or_not_discrete_is_flagged():
    wrong = je.RaoBlackwell(first_is_zero, lambda key, y: y + 1, draws=10)
    with pytest.warns(je.FitWarning, match="failed"):
        assert np.isnan(je.estimate(POISSON, COUNTS, wrong, targets=ZERO).params["zero"])
    with pytest.warns(je.FitWarning, match="not_converged"):
        je.estimate(GAMMA, COUNTS + 0.5, je.RaoBlackwell(lambda y: {"shape": y[0]}))
    with pytest.raises(je.ModelError, match="dataset like the data"):
        je.estimate(
            POISSON, COUNTS, je.RaoBlackwell(first_is_zero, lambda key, y: y[1:]), targets=ZERO
        )
