"""The method of moments, against its closed forms."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats
from scipy import optimize, special

import jaxest as je
from tests.estimators.textbook import BERNOULLI, GAMMA, POISSON, UNIFORM
from tests.studies.models import assert_near, row

pytestmark = pytest.mark.slow

RAIN = np.random.default_rng(0).gamma(2.0, 1.5, 200)
COUNTS = np.random.default_rng(0).poisson(3.0, 200)


def first(y):
    return y


def two(y):
    return [y, y**2]


def gamma_moments(p):
    mean = p["shape"] * p["scale"]
    return [mean, mean * (mean + p["scale"])]


def by_formula(y):
    return {"shape": y.mean() ** 2 / y.var(), "scale": y.var() / y.mean()}


def shape_error(y):
    mean, variance = y.mean(), y.var()
    influence = 2 * mean / variance * y - (mean / variance) ** 2 * (y - mean) ** 2
    return influence.std() / np.sqrt(len(y))


def test_gamma_estimates_and_errors_in_any_units():
    for y in (RAIN, 1e6 * RAIN, 1e-6 * (RAIN + 30)):
        found = je.estimate(GAMMA, y, je.Moments(two))
        assert found.params == pytest.approx(by_formula(y), rel=1e-6)
        assert found.se["shape"] == pytest.approx(shape_error(y), rel=1e-5)


def test_moments_are_less_efficient_than_the_mle_for_the_gamma_shape():
    estimators = {"moments": je.Moments(two, gamma_moments), "mle": je.MLE()}
    truth = {"shape": 2.0, "scale": 1.5}
    table = je.study(GAMMA, truth, n=1000, replicates=3000, estimators=estimators).table()
    factor = 1 / (2 * (2 + 1) * (2 * special.polygamma(1, 2) - 1))
    moments = row(table, estimator="moments", target="shape")
    assert moments["used"] == 3000
    assert_near(moments, "efficiency", factor)
    assert_near(moments, "coverage", 0.95)
    assert_near(row(table, estimator="mle", target="shape"), "efficiency", 1.0)


def test_spare_moments_get_the_efficient_weights():
    moments = np.column_stack([COUNTS, COUNTS**2])
    weights = np.linalg.inv(np.cov(moments.T, ddof=0))

    def slope(rate):
        return np.array([1, 1 + 2 * rate]) @ weights @ (moments.mean(0) - [rate, rate + rate**2])

    rate = optimize.brentq(slope, 2, 4, xtol=1e-13)
    error = (200 * np.array([1, 1 + 2 * rate]) @ weights @ [1, 1 + 2 * rate]) ** -0.5
    exact = je.Moments(two, lambda p: [p["rate"], p["rate"] + p["rate"] ** 2])
    found = je.estimate(POISSON, COUNTS, exact)
    assert [found.params["rate"], found.se["rate"]] == pytest.approx([rate, error], rel=1e-6)

    # Counts do not move smoothly with the rate, so this also tests the reweighting of draws.
    found = je.estimate(POISSON, COUNTS, je.Moments(two, draws=1000))
    assert found.params["rate"] == pytest.approx(rate, abs=4 * error / np.sqrt(1000))
    assert found.se["rate"] == pytest.approx(error, rel=0.02)


def test_a_moving_support_is_simulated_and_its_noise_is_in_the_errors():
    estimators = {"moments": je.Moments(first, draws=4)}
    study = je.study(UNIFORM, {"top": 7.0}, n=100, replicates=4000, estimators=estimators)
    found, variance = row(study.table()), (1 + 1 / 4) * 7**2 / (3 * 100)
    assert found["used"] == 4000
    assert_near(found, "variance", variance)
    assert found["model_se"] ** 2 == pytest.approx(variance, rel=0.03)


def test_a_logit_on_a_frame_solves_its_score_equations():
    model = je.Model(
        lambda p, obs: stats.bernoulli.logpmf(
            obs["y"], 1 / (1 + jnp.exp(-p["a"] - p["b"] * obs["x"]))
        ),
        {"a": 0.0, "b": 0.0},
        support={"y": je.Integers(0, 1)},
    )
    frame = pd.DataFrame({"x": RAIN, "z": np.sqrt(RAIN), "y": RAIN > COUNTS, "site": "north"})
    found = je.estimate(model, frame, je.Moments(lambda obs: [obs["y"], obs["y"] * obs["z"]]))
    fitted = special.expit(found.params["a"] + found.params["b"] * RAIN)
    x, z = (np.column_stack([np.ones(200), frame[name]]) for name in "xz")
    scores = z * (frame["y"].to_numpy() - fitted)[:, None]
    assert scores.mean(axis=0) == pytest.approx([0, 0], abs=1e-9)
    bread = np.linalg.inv(z.T * fitted * (1 - fitted) @ x)
    errors = np.sqrt(np.diag(bread @ scores.T @ scores @ bread.T))
    assert list(found.se.values()) == pytest.approx(errors, rel=1e-6)


def test_a_series_gets_errors_that_allow_for_its_autocorrelation():
    def simulate(key, p, design):
        noise = je.random.normal(key, (design.n + 1,))
        return p["mu"] + noise[1:] + noise[:-1]

    model = je.Model(
        lambda p, y: -((y - p["mu"]) ** 2) / 4, {"mu": 0.0}, simulate=simulate, per="dataset"
    )
    data = je.simulate(model, {"mu": 3.0}, n=20_000)
    found = je.estimate(model, data, je.Moments(first, lambda p: p["mu"]))
    assert found.params["mu"] == pytest.approx(data.mean())
    assert found.se["mu"] == pytest.approx(2 / np.sqrt(20_000), rel=0.1)


def test_edges_redundant_moments_and_equations_with_no_solution():
    found = je.estimate(BERNOULLI, np.arange(20) < 7, je.Moments(two))
    assert [found.params["p"], found.se["p"]] == pytest.approx([0.35, np.sqrt(0.35 * 0.65 / 20)])
    with pytest.warns(je.FitWarning, match="boundary"):
        assert je.estimate(BERNOULLI, np.zeros(20), je.Moments(two)).params["p"] == 0

    # Negative binomial moments, on counts whose variance is below their mean.
    overdispersed = je.Moments(
        two, lambda p: [p["scale"], p["scale"] + p["scale"] ** 2 * (1 + 1 / p["shape"])]
    )
    with pytest.warns(je.FitWarning, match="no_maximum"):
        assert np.isnan(je.estimate(GAMMA, 3.0 + COUNTS % 2, overdispersed).se["shape"])


def test_mistakes_are_named():
    with pytest.raises(je.ModelError, match="cannot determine 2"):
        je.estimate(GAMMA, RAIN, je.Moments(first))
    with pytest.raises(je.ModelError, match="expected returns 1"):
        je.estimate(GAMMA, RAIN, je.Moments(two, lambda p: p["shape"]))
    with pytest.raises(je.ModelError, match="expected="):
        je.estimate(replace(GAMMA, simulate=None, support=None), RAIN, je.Moments(two))
