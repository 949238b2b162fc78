"""Inference measured by simulation: the size of tests and the coverage of intervals."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import t

import jaxest as je
from tests.inference import zoo
from tests.inference.zoo import CUTOFF, EXCESS, NORMAL

pytestmark = pytest.mark.slow

RATE = je.Model(
    lambda p, y: stats.poisson.logpmf(y, p["rate"]),
    {"rate": je.positive(1.0)},
    simulate=lambda key, p, d: je.random.poisson(key, p["rate"], (d.n,)),
)
REPLICATES = 4000


def assert_share(found, expected):
    assert abs(found - expected) < 4 * np.sqrt(expected * (1 - expected) / REPLICATES)


def test_the_three_tests_hold_their_size_and_have_power():
    def pvalues(y):
        null, fit = je.fit(RATE, y, fixed={"rate": 3.0}), je.fit(RATE, y)
        tests = je.lr_test(null, fit), je.wald_test(fit, "rate", 3.0), je.score_test(null)
        return jnp.stack([test.pvalue for test in tests])

    null, other = (
        np.asarray(je.replicate(RATE, pvalues, {"rate": rate}, n=300, replicates=REPLICATES))
        for rate in (3.0, 3.5)
    )
    assert np.isfinite(null).all()
    for size in (null < 0.05).mean(axis=0):
        assert_share(size, 0.05)
    assert (other < 0.05).mean(axis=0).min() > 0.98


def test_under_a_wrong_model_only_the_sandwich_covers():
    def overdispersed(key, p, design):
        return 3 * je.random.poisson(key, p["rate"] / 3, (design.n,))

    estimators = {
        "plain": je.MLE(),
        "sandwich": je.MLE(cov="sandwich"),
        "adjusted": je.MLE(cov="sandwich", interval="profile"),
    }
    options = {"replicates": REPLICATES, "estimators": estimators, "data_from": overdispersed}
    table = je.study(RATE, {"rate": 6.0}, n=400, **options).table()
    coverage = table.set_index("estimator")["coverage"]
    assert_share(coverage["sandwich"], 0.95)
    assert_share(coverage["adjusted"], 0.95)
    assert_share(coverage["plain"], 2 * stats.norm.cdf(np.sqrt(CUTOFF / 3)) - 1)


def test_profile_and_wald_coverage_are_the_exact_ones_in_a_small_sample():
    n, estimators = 5, {"wald": je.MLE(), "profile": je.MLE(interval="profile")}
    options = {"estimators": estimators, "targets": {"double": lambda p: 2 * p["mu"]}}
    table = je.study(
        NORMAL, {"mu": 1.0, "sigma": 2.0}, n=n, replicates=REPLICATES, **options
    ).table()
    coverage = table.set_index(["estimator", "target"])["coverage"]
    assert (table["with_interval"] == REPLICATES).all()
    for name, square in (("wald", CUTOFF / n), ("profile", np.expm1(CUTOFF / n))):
        assert_share(coverage[name, "mu"], 2 * t.cdf(np.sqrt((n - 1) * square), n - 1) - 1)
    assert coverage["profile", "double"] == coverage["profile", "mu"]


def test_the_estimator_refits_where_an_end_is_on_the_edge():
    y = zoo.with_mean_square(1.2)
    found = je.estimate(EXCESS, y, je.MLE(interval="profile")).conf_int()["tau"]
    assert_allclose(found, je.profile(je.fit(EXCESS, y), "tau").interval, rtol=1e-7)
    assert found[0] == 0
    with pytest.raises(je.ModelError, match="profile"):
        je.MLE(interval="bootstrap")
