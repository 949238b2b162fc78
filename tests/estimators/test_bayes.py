"""Posterior modes and means, against conjugate priors."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as laws
from scipy import stats

import jaxest as je
from tests.estimators.textbook import BERNOULLI, UNIFORM
from tests.studies.models import NORMAL, assert_near, row

pytestmark = pytest.mark.slow

Y = np.array([0.3, 1.9, -0.8, 2.4, 1.1, 0.2, 3.5, 0.9])
TAILS = [0.025, 0.975]
SCALE_FREE = je.PosteriorMean(lambda p: -jnp.log(p["var"]))
TARGETS = {
    "odds": lambda p: p["p"] / (1 - p["p"]),
    "spread": lambda p: p["p"] * (1 - p["p"]),
    "likely": lambda p: p["p"] > 0.3,
}


def beta_prior(p):
    return laws.beta.logpdf(p["p"], 2.0, 3.0)


def jeffreys(p):
    return laws.beta.logpdf(p["p"], 0.5, 0.5)


def flat(p):
    return 0.0


def test_the_mle_of_a_function_is_that_function_of_the_mle():
    by_log_odds = je.Model(lambda p, y: y * p["t"] - jnp.logaddexp(0, p["t"]), {"t": 0.0})
    data = np.arange(20) < 7
    found = je.estimate(
        by_log_odds, data, je.MLE(), targets={"p": lambda p: 1 / (1 + jnp.exp(-p["t"]))}
    )
    assert found.params == pytest.approx({"t": np.log(7 / 13), "p": 7 / 20})
    assert found.se["p"] == pytest.approx(np.sqrt(0.35 * 0.65 / 20))


def test_map_with_a_flat_prior_is_the_mle_so_there_is_no_jacobian():
    found = je.estimate(NORMAL, Y, je.MAP(flat))
    assert found.params == pytest.approx({"mu": Y.mean(), "var": Y.var()}, rel=1e-9)
    assert found.se["var"] == pytest.approx(Y.var() * np.sqrt(2 / 8), rel=1e-6)
    assert je.MAP(flat) == je.MAP(flat) != je.MAP(beta_prior)


def test_map_is_the_beta_mode_and_the_prior_counts_once_whatever_the_weights():
    found = je.estimate(BERNOULLI, [1, 0], je.MAP(beta_prior, weights=[7, 13]))
    assert found.params["p"] == pytest.approx(8 / 23, rel=1e-9)
    summed = je.Model(lambda p, y: BERNOULLI.loglik(p, y).sum(), BERNOULLI.params, per="dataset")
    assert je.estimate(summed, np.zeros(20), je.MAP(beta_prior)).params["p"] == pytest.approx(
        1 / 23
    )


def test_beta_bernoulli_means_intervals_and_targets():
    found = je.estimate(BERNOULLI, np.arange(20) < 7, je.PosteriorMean(beta_prior), targets=TARGETS)
    law = stats.beta(9, 16)
    exact = {"p": 9 / 25, "odds": 9 / 15, "spread": 9 * 16 / (25 * 26), "likely": law.sf(0.3)}
    assert found.params == pytest.approx(exact, rel=1e-7)
    assert found.se["p"] == pytest.approx(law.std(), rel=1e-7)
    low, high = ends = law.ppf(TAILS)
    assert found.conf_int()["p"] == pytest.approx(ends, rel=1e-7)
    assert found.conf_int()["odds"] == pytest.approx(ends / (1 - ends), rel=1e-7)
    grid = law.ppf((np.arange(20_000) + 0.5) / 20_000)
    turning = np.quantile(grid * (1 - grid), TAILS)
    assert found.conf_int()["spread"] == pytest.approx(turning, abs=2e-3)
    assert turning[1] > max(low * (1 - low), high * (1 - high)) + 2e-4


def test_the_mean_is_right_when_the_mle_is_on_the_boundary_and_a_missing_one_is_flagged():
    estimator, odds = je.PosteriorMean(jeffreys), {"odds": TARGETS["odds"]}
    found = je.estimate(BERNOULLI, np.zeros(20), estimator, targets=odds)
    assert found.params == pytest.approx({"p": 0.5 / 21, "odds": 0.5 / 19.5}, rel=1e-6)
    assert found.conf_int()["p"] == pytest.approx(stats.beta.ppf(TAILS, 0.5, 20.5), rel=1e-6)
    with pytest.warns(je.FitWarning, match="failed"):
        found = je.estimate(BERNOULLI, np.ones(20), estimator, targets=odds)
    assert found.params["p"] == pytest.approx(20.5 / 21, rel=1e-6)
    assert np.isnan(found.params["odds"])


def test_two_parameters_on_real_data_and_an_improper_posterior():
    found = je.estimate(NORMAL, Y, SCALE_FREE)
    assert found.params == pytest.approx({"mu": Y.mean(), "var": Y.var(ddof=3)}, rel=1e-8)
    with pytest.warns(je.FitWarning, match="not_converged"):
        je.estimate(NORMAL, np.zeros(8), SCALE_FREE)


def test_normal_normal_at_any_location_and_scale():
    estimator = je.PosteriorMean(lambda p: laws.norm.logpdf(p["mu"], 2.0, 3.0))
    for shift, variance in ((0.0, 4.0), (1e4, 1e-6), (-300.0, 1e8)):
        precision = 1 / 9 + 8 / variance
        law = stats.norm((2 / 9 + (Y + shift).sum() / variance) / precision, precision**-0.5)
        found = je.estimate(NORMAL, Y + shift, estimator, known={"var": variance})
        assert found.params["mu"] == pytest.approx(law.mean(), abs=1e-6 * law.std())
        assert found.conf_int()["mu"] == pytest.approx(law.ppf(TAILS), abs=1e-5 * law.std())


def test_a_posterior_with_a_cliff_and_an_impossible_start():
    found = je.estimate(UNIFORM, np.abs(Y), je.PosteriorMean(lambda p: -2 * jnp.log(p["top"])))
    law = stats.pareto(9, scale=3.5)
    assert found.params["top"] == pytest.approx(law.mean(), rel=1e-6)
    assert found.conf_int()["top"] == pytest.approx(law.ppf(TAILS), rel=1e-6)


def test_the_posterior_mean_has_the_lowest_bayes_risk():
    def truth(key):
        return {"p": je.random.beta(key, 2.0, 3.0)}

    estimators = {"mean": je.PosteriorMean(beta_prior), "map": je.MAP(beta_prior)}
    estimators["share"] = lambda y: {"p": y.mean()}
    study = je.study(BERNOULLI, truth, n=5, replicates=4000, estimators=estimators)
    mean = row(study.table(), estimator="mean")
    assert mean["used"] == 4000
    assert_near(mean, "mse", 2 * 3 / (5 * 6 * (5 + 5)))
    assert_near(mean, "coverage", 0.95)
    draws = {name: study.cell().draws("p", name) for name in estimators}
    successes = 5 * draws["share"].estimate
    assert draws["mean"].estimate == pytest.approx((2 + successes) / 10, rel=1e-8)
    assert draws["mean"].low == pytest.approx(
        stats.beta.ppf(0.025, 2 + successes, 8 - successes), abs=5e-5
    )
    gaps = study.compare("mean")
    assert (gaps["mse_difference"] > 4 * gaps["mse_difference_mcse"]).tolist() == [True, True]


def test_two_parameters_in_a_study_match_the_normal_inverse_gamma():
    estimators = {
        "bayes": SCALE_FREE,
        "t": je.classical.t_interval("mu"),
        "s": je.classical.chi_square_interval("var"),
    }
    cell = je.study(
        NORMAL, {"mu": 50, "var": 4}, n=12, replicates=100, estimators=estimators
    ).cell()
    for target, name, factor in (("mu", "t", 1.0), ("var", "s", 11 / 9)):
        found, exact = cell.draws(target, "bayes"), cell.draws(target, name)
        assert found.used.all()
        assert np.abs((found.estimate - factor * exact.estimate) / found.se).max() < 1e-4
        assert (
            np.abs(np.array([found.low - exact.low, found.high - exact.high]) / found.se).max()
            < 0.03
        )


def test_a_simplex_matches_the_dirichlet():
    model = je.Model(lambda p, y: jnp.log(p["w"][y]), {"w": je.simplex(np.full(3, 1 / 3))})
    found = je.estimate(model, [0, 0, 0, 2, 2], je.PosteriorMean(flat))
    counts = np.array([4, 1, 3])
    assert found.params["w"] == pytest.approx(counts / 8, rel=1e-6)
    exact = stats.beta.ppf(TAILS, counts[:, None], 8 - counts[:, None])
    assert found.conf_int()["w"] == pytest.approx(exact, abs=5e-4)


def test_importance_sampling_matches_ridge_regression_on_a_frame():
    random = np.random.default_rng(1)
    x = random.normal(size=(30, 6)) * 10.0 ** np.arange(-1, 5) + 1
    y = x @ 10.0 ** -np.arange(6.0) + random.normal(size=30)
    model = je.Model(lambda p, obs: -((obs["y"] - obs["x"] @ p["b"]) ** 2) / 2, {"b": np.zeros(6)})
    data = {"x": pd.DataFrame(x, columns=list("abcdef")), "y": y}
    found = je.estimate(model, data, je.PosteriorMean(lambda p: -p["b"] @ p["b"] / 2))
    cov = np.linalg.inv(x.T @ x + np.eye(6))
    mean, sd = cov @ x.T @ y, np.sqrt(np.diag(cov))
    assert np.abs((found.params["b"] - mean) / sd).max() < 4 / np.sqrt(2**16)
    assert found.se["b"] == pytest.approx(sd, rel=0.01)
    assert np.abs((found.conf_int()["b"][:, 1] - mean) / sd - 1.96).max() < 0.04


def test_far_modes_are_integrated_or_flagged():
    model = je.Model(
        lambda p, y: laws.norm.logpdf(y, p["root"] ** 2, p["sd"]),
        {"root": 1.0, "sd": je.positive(1.0)},
    )
    estimator = je.PosteriorMean(lambda p: jnp.where(p["root"] > 0, jnp.log(3.0), 0.0) - p["sd"])
    found = je.estimate(model, 100 + Y - Y.mean(), estimator, known={"sd": 1.0})
    assert found.params["root"] == pytest.approx(10 * (3 - 1) / 4, rel=1e-4)
    with pytest.warns(je.FitWarning, match="not_converged"):
        je.estimate(model, 100 + Y - Y.mean(), estimator)


def test_mistakes_in_a_prior_are_named():
    with pytest.raises(je.ModelError, match="function of the parameters"):
        je.PosteriorMean(0.0)
    with pytest.raises(je.ModelError, match="cov="):
        je.MAP(flat, cov="sandwich")
    with pytest.raises(je.ModelError, match="interval="):
        je.MAP(flat, interval="profile")
    with pytest.raises(je.ModelError, match="the prior reads 'm'"):
        je.estimate(NORMAL, Y, je.MAP(lambda p: p["m"]))
    with pytest.raises(je.ModelError, match="one number"):
        je.estimate(NORMAL, Y, je.PosteriorMean(lambda p: p["mu"] * jnp.ones(2)))
