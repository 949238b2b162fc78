"""Information and bounds by Monte Carlo, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats

import jaxest as je
from jaxest.information import bound_for, information_at
from jaxest.models import Sample, layout_of, make_design
from tests.information import zoo
from tests.information.zoo import BETA, GAMMA, LOGIT, NORMAL, POSITIVE, X, assert_within_error

AT = {"mu": 3.0, "sigma": 2.0}
EXPONENTIAL = je.Model(
    lambda p, y: jnp.log(p["rate"]) - p["rate"] * y,
    {"rate": POSITIVE},
    simulate=lambda key, p, design: jax.random.exponential(key, (design.n,)) / p["rate"],
)
BETA_MODEL = je.Model(
    lambda p, y: stats.beta.logpdf(y, p["a"], p["b"]),
    {"a": POSITIVE, "b": POSITIVE},
    simulate=lambda key, p, design: je.random.beta(key, p["a"], p["b"], (design.n,)),
)


@pytest.mark.parametrize(
    ("model", "params", "exact"),
    [
        (NORMAL, AT, np.diag([1 / 4, 2 / 4])),
        (NORMAL, {"mu": 1e6, "sigma": 1e-3}, np.diag([1e6, 2e6])),
        (zoo.BERNOULLI, {"p": 0.3}, [[1 / 0.21]]),
        (zoo.POISSON, {"rate": 2.0}, [[0.5]]),
        (zoo.POISSON, {"rate": 1e8}, [[1e-8]]),
        (EXPONENTIAL, {"rate": 4.0}, [[1 / 16]]),
        (GAMMA, {"shape": 2.0, "scale": 1.5}, zoo.gamma_information(2.0, 1.5)),
        (BETA_MODEL, {"a": 2.0, "b": 2.0}, zoo.beta_information(2.0, 2.0)),
        (zoo.CAUCHY, {"mu": 1.0}, [[0.5]]),
    ],
)
def test_closed_forms(model, params, exact):
    exact = 30 * np.array(exact)
    for form in ("score", "hessian", None):
        assert_within_error(je.expected_information(model, params, n=30, form=form), exact, 0.005)
    assert_within_error(je.crb(model, params, n=30), np.linalg.inv(exact), 0.003)


def test_n_rows_carry_n_times_the_information_of_one():
    at = {"shape": 2.0, "scale": 1.5}
    one, many = (je.expected_information(GAMMA, at, n=n, form="score") for n in (1, 10**7))
    np.testing.assert_allclose(many, 10**7 * one.values, rtol=1e-13)


@pytest.mark.slow
def test_the_monte_carlo_error_is_the_spread_between_seeds():
    bounds = [je.crb(zoo.CAUCHY, {"mu": 0.0}, n=1, draws=20_000, seed=s) for s in range(200)]
    z = np.array([(bound.values - 2) / bound.mcse for bound in bounds])
    assert abs(z.mean()) < 4 / np.sqrt(200)
    assert abs(z.std() - 1) < 4 / np.sqrt(400)


def test_logit_with_a_fixed_design_takes_its_labels():
    bound = je.crb(LOGIT, {"beta": BETA}, design={"x": pd.DataFrame(X, columns=["one", "dose"])})
    assert bound.names == ("beta[one]", "beta[dose]")
    assert_within_error(bound, np.linalg.inv(zoo.logit_information(X, BETA)))


def test_the_error_covers_the_rounding_of_nearly_collinear_covariates():
    x = np.column_stack([np.ones(25), 1e5 + X[:, 1]])
    beta = np.array([BETA[0] - 1e5 * BETA[1], BETA[1]])
    bound = je.crb(LOGIT, {"beta": beta}, design={"x": x})
    exact = np.linalg.inv(zoo.logit_information(X, BETA))[1, 1]
    assert abs(bound[1, 1] - exact) < 4.5 * bound.mcse[1, 1] < 1e-3 * exact


def test_a_sinusoid_s_frequency_in_complex_noise():
    def signal(p, t):
        return jnp.exp(1j * (p["frequency"] * t + p["phase"]))

    def loglik(p, obs):
        residual = obs["y"] - signal(p, obs["t"])
        return -jnp.real(residual * jnp.conj(residual)) / 0.5

    def simulate(key, p, design):
        t, noise = jnp.arange(design.n), 0.5 * je.random.normal(key, (2, design.n))
        return {"t": t, "y": signal(p, t) + noise[0] + 1j * noise[1]}

    model = je.Model(loglik, {"frequency": 0.0, "phase": je.periodic(0.0)}, simulate=simulate)
    bound, n = je.crb(model, {"frequency": 0.7, "phase": 0.2}, n=32), 32
    # Rife and Boorstyn's bound: 6 / (SNR n (n² - 1)).
    exact = 6 * 0.5 / (n * (n**2 - 1))
    assert abs(bound["frequency", "frequency"] - exact) < 4.5 * bound.mcse[0, 0] < 0.01 * exact


def test_a_dependent_series_that_returns_only_its_sum():
    def loglik(p, y):
        return stats.norm.logpdf(y - p["phi"] * jnp.append(0.0, y[:-1])).sum()

    def simulate(key, p, design):
        noise = je.random.normal(key, (design.n,))
        return jax.lax.scan(lambda y, e: (p["phi"] * y + e,) * 2, 0.0, noise)[1]

    model = je.Model(loglik, {"phi": je.interval(0.0, -1, 1)}, simulate=simulate, per="dataset")
    exact = ((1 - 0.8 ** (2 * np.arange(20))) / (1 - 0.8**2)).sum()
    assert_within_error(je.crb(model, {"phi": 0.8}, n=20), 1 / exact, 0.003)


def test_functions_and_known_parameters():
    ratio = je.crb(NORMAL, AT, n=10, of=lambda p: p["sigma"] / p["mu"])
    assert_within_error(ratio, (2 / 3) ** 2 * (0.5 + (2 / 3) ** 2) / 10)
    both = je.crb(NORMAL, AT, n=10, of=lambda p: {"mean": p["mu"], "variance": p["sigma"] ** 2})
    assert both.names == ("mean", "variance")
    assert_within_error(both, np.diag([0.4, 3.2]))
    known = je.crb(GAMMA, {"shape": 2.0, "scale": 1.5}, n=10, known="shape")
    np.testing.assert_allclose(known, np.diag([0, 1.5**2 / 20]), rtol=1e-9)


def test_a_simplex_s_bound_covers_every_entry():
    model = je.Model(
        lambda p, y: jnp.log(p["w"][y]),
        {"w": je.simplex([0.3, 0.3, 0.4])},
        simulate=lambda key, p, design: jax.random.choice(key, 3, (design.n,), p=p["w"]),
    )
    w = np.array([0.2, 0.3, 0.5])
    assert_within_error(je.crb(model, {"w": w}, n=4), (np.diag(w) - np.outer(w, w)) / 4)


def test_an_estimable_function_has_a_bound_where_the_parameters_have_none():
    design, at = {"x": np.tile([1.0, 2.0], (25, 1))}, {"beta": BETA}
    with pytest.raises(je.ModelError, match=r"'beta\[0\]' by -2 and 'beta\[1\]' by \+1\."):
        je.crb(LOGIT, at, design=design)
    with pytest.raises(je.ModelError, match="singular"):
        je.crb(LOGIT, at, design=design, of=lambda p: p["beta"].sum())
    bound = je.crb(LOGIT, at, design=design, of=lambda p: p["beta"][0] + 2 * p["beta"][1])
    assert_within_error(bound, 1 / zoo.logit_information(design["x"], BETA)[0, 0])


def test_a_study_gets_a_reason_in_place_of_an_error():
    none = bound_for(zoo.UNIFORM, layout_of(zoo.UNIFORM), np.array([2.0]), make_design(5))
    assert np.isnan(none.cov).all()
    assert "support depends on the parameter 'theta'" in none.reason
    bound = bound_for(NORMAL, layout_of(NORMAL), np.array([3.0, 2.0]), make_design(5))
    assert bound.reason == ""
    assert bound.of(np.array([[1.0, 1.0]]))[0] == pytest.approx(4 / 5 + 2 / 5)


def test_information_at_a_fit_redraws_the_response_and_counts_weights():
    weights = np.arange(25.0) % 3
    sample = Sample({"x": X, "y": np.ones(25)}, weights)
    found = jax.jit(lambda beta: information_at(LOGIT, layout_of(LOGIT), beta, sample))(BETA)
    exact = zoo.logit_information(np.repeat(X, weights.astype(int), axis=0), BETA)
    np.testing.assert_allclose(found, exact, rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"params": {"mu": 0.0}}, "no value for 'sigma'"),
        ({"params": {"mu": 0.0, "sigma": 0.0}}, "'sigma' lies on the edge"),
        ({"known": "sigam"}, "Did you mean 'sigma'"),
        ({"known": ["mu", "sigma"]}, "every parameter is known"),
        ({"n": None}, "sample size is not known"),
        ({"draws": 3}, "draws must be"),
        ({"seed": 0.5}, "seed must be"),
        ({"of": lambda p: p["nu"]}, "'nu', which is not a parameter"),
        ({"model": je.Model(zoo.normal_loglik, zoo.LOCATION_SCALE)}, "simulate=.*support"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(je.ModelError, match=words):
        je.crb(**{"model": NORMAL, "params": AT, "n": 5} | options)
