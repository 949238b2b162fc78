"""The bootstrap, against its exact law where that is known, and against SciPy."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.scipy import stats
from numpy.testing import assert_allclose

import jaxest as je
from benchmarks.harness import compilations
from tests.inference import zoo
from tests.inference.zoo import COUNTS, EXCESS, NORMAL, POISSON, ROWS, Y, quietly

MANY = 20_000


def assert_near(row, name, expected):
    assert abs(row[name] - expected) <= 4 * row[f"{name}_mcse"] < 0.25 * abs(expected)


def assert_like_rows(result, y):
    """The exact moments of resampled means and variances."""
    assert_near(result.to_frame().loc["mu"], "se", y.std() / np.sqrt(len(y)))
    assert_near(result.of(lambda p: p["sigma"] ** 2).to_frame().iloc[0], "bias", -y.var() / len(y))


def test_rows_give_the_exact_moments():
    assert_like_rows(je.bootstrap(je.fit(NORMAL, Y), MANY), Y)


@pytest.mark.parametrize("kind", ["rows", "parametric"])
def test_frequency_weights_act_as_repeated_rows(kind):
    weights = np.arange(ROWS) % 3
    result = je.bootstrap(je.fit(NORMAL, Y, weights=weights), MANY, kind=kind)
    assert_like_rows(result, np.repeat(Y, weights))


def test_clusters_are_drawn_whole():
    halves = np.tile(Y[:10], 2)
    result = je.bootstrap(je.fit(NORMAL, halves, cluster=np.arange(ROWS) % 10), MANY)
    assert result.kind == "clusters"
    assert_like_rows(result, Y[:10])


def test_bca_agrees_with_scipy():
    y = np.exp(Y / 2)
    result = je.bootstrap(je.fit(NORMAL, y), MANY).of("mu")
    for method in ("percentile", "BCa"):
        expected = scipy.stats.bootstrap((y,), np.mean, n_resamples=10 * MANY, method=method, rng=0)
        # Compared by their places in the bootstrap law, whose Monte Carlo errors are binomial.
        ours, theirs = (
            np.mean(result.draws[:, None] < ends, axis=0)
            for ends in (result.conf_int(method=method), np.array(expected.confidence_interval))
        )
        assert np.all(np.abs(ours - theirs) < 6 * np.sqrt(theirs * (1 - theirs) / MANY))
    assert ours[0] > 0.035


def test_parametric_bca_is_nearly_exact_for_a_scale():
    result = je.bootstrap(je.fit(NORMAL, Y, fixed={"mu": 0.0}), MANY, kind="parametric")
    assert result.se["mu"] == 0
    tails = scipy.stats.chi2.sf(np.sum(Y**2) / result.conf_int(0.9, "bca")["sigma"] ** 2, ROWS)
    assert_allclose(tails, [0.05, 0.95], atol=0.012)


@pytest.mark.slow
def test_parametric_draws_keep_the_covariates_and_labels():
    fit = je.fit(POISSON, COUNTS)
    table = je.bootstrap(fit, 1000, kind="parametric").to_frame()
    assert_near(table.loc["beta[age]"], "se", fit.se["beta"][1])


def test_a_seed_fixes_the_draws_and_a_new_one_compiles_nothing():
    first = je.bootstrap(je.fit(NORMAL, Y), 50, seed=1).draws["mu"]
    with compilations() as made:
        longer = je.bootstrap(je.fit(NORMAL, Y), 500, seed=1).draws["mu"]
        other = je.bootstrap(je.fit(NORMAL, Y + 1), 50, seed=2).draws["mu"]
    assert not made
    assert_allclose(longer[:50], first)
    assert np.abs(other - 1 - first).max() > 0.1


def test_failed_resamples_are_counted_and_shown():
    # A resample of nothing but zeros has an unbounded likelihood.
    y = np.append(np.zeros(ROWS - 2), [1.0, 2.0])
    with pytest.warns(je.FitWarning, match="resamples failed"):
        result = je.bootstrap(je.fit(NORMAL, y), 300)
    share = (1 - 2 / ROWS) ** ROWS
    assert abs(result.failed / 300 - share) < 4 * np.sqrt(share * (1 - share) / 300)
    assert result.statuses["converged"] == len(result.draws["mu"]) == 300 - result.failed
    assert f"Failed: {result.failed}" in result.summary()


@pytest.mark.slow
def test_refits_leave_the_edge_that_the_fit_is_on():
    fit = quietly(je.fit, EXCESS, zoo.with_mean_square(0.9))
    with pytest.warns(je.FitWarning, match="not consistent"):
        result = je.bootstrap(fit, 2000, kind="parametric")
    share = scipy.stats.chi2.sf(ROWS, ROWS)
    assert abs(np.mean(result.draws["tau"] > 0) - share) < 4 * np.sqrt(0.25 / 2000)


@pytest.mark.slow
def test_resampling_rows_warns_at_the_edge_of_the_data_and_not_at_a_kink():
    def loglik(p, y):
        return jnp.where(y > p["least"], p["least"] - y, -jnp.inf)

    with pytest.warns(je.FitWarning, match="edge of the data"):
        je.bootstrap(quietly(je.fit, je.Model(loglik, {"least": -10.0}), Y), 200)
    median = je.Model(lambda p, y: -jnp.abs(y - p["middle"]), {"middle": 0.0})
    assert je.bootstrap(quietly(je.fit, median, Y[1:]), 200).se["middle"] > 0


def test_rows_of_a_series_are_refused():
    def loglik(p, y):
        return stats.norm.logpdf(y, p["phi"] * jnp.append(0.0, y[:-1]))

    with pytest.raises(je.ModelError, match='kind="parametric"'):
        je.bootstrap(je.fit(je.Model(loglik, {"phi": 0.0}, per="dataset"), Y))


@pytest.mark.parametrize(
    ("options", "asked", "words"),
    [
        ({}, {"kind": "wild"}, "kind must be"),
        ({}, {"replicates": 0}, "at least 2"),
        ({}, {"settings": {"a": 1}}, "for the simulator"),
        ({"weights": np.full(ROWS, 0.5)}, {}, "whole numbers"),
        ({"cluster": np.arange(ROWS) % 10}, {"kind": "parametric"}, "clusters"),
        ({"max_steps": 1}, {}, "not_converged"),
    ],
)
def test_bad_requests_are_explained(options, asked, words):
    with pytest.raises(ValueError, match=words):
        je.bootstrap(quietly(je.fit, NORMAL, Y, **options), **asked)
