"""Nulls at which there is no chi-square p-value, and what a study makes of such tests."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from scipy.stats import chi2

import jaxest as je
from tests.inference.zoo import NORMAL

TIMES = np.arange(40.0)
WAVE = je.Model(
    lambda p, obs: stats.norm.logpdf(obs["y"], p["height"] * jnp.sin(p["speed"] * obs["t"])),
    {"height": 1.0, "speed": je.positive(0.3)},
)


def test_a_value_that_has_no_effect_under_the_null_gives_no_p_value():
    data = {"t": TIMES, "y": np.sin(0.3 * TIMES) + np.random.default_rng(0).normal(size=40)}
    fit = je.fit(WAVE, data)
    with pytest.warns(je.FitWarning, match="unidentified.*replicates="):
        idle = je.lr_test(je.fit(WAVE, data, fixed={"height": 0.0, "speed": 0.3}), fit)
    assert np.isnan(idle.pvalue)
    assert np.isnan(idle.rejects())
    regular = je.lr_test(je.fit(WAVE, data, fixed={"height": 0.001, "speed": 0.3}), fit)
    assert regular.pvalue == pytest.approx(chi2.sf(regular.statistic, 2))
    assert (regular.rejects(2 * regular.pvalue), regular.rejects(regular.pvalue / 2)) == (1, 0)


@pytest.mark.slow
def test_a_test_that_fails_does_not_count_against_its_power():
    def rejects(y):
        spoiled = jnp.where(y[0] > 5, jnp.nan, y)
        return je.wald_test(je.fit(NORMAL, spoiled), "mu").rejects()

    truth, options = {"mu": 5.0, "sigma": 1.0}, {"n": 20, "replicates": 200}
    study = je.study(NORMAL, truth, estimators={}, statistics={"rejects": rejects}, **options)
    whole = np.sum(je.simulate(NORMAL, truth, **options)[:, 0] <= 5)
    assert study.statistics()[["used", "mean"]].values.tolist() == [[whole, 1.0]]
