"""Information, expectations and draws from a likelihood and its support alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.scipy import stats
from scipy.special import zeta

import jaxest as je
from jaxest.information import draw_dataset, expectation, require_drawable
from jaxest.models import make_design
from tests.information import zoo
from tests.information.zoo import LOCATION_SCALE, POSITIVE


def located(law):
    return je.Model(lambda p, y: law(y, p["mu"], p["sigma"]), LOCATION_SCALE, support=je.Reals())


CAUCHY, LAPLACE = located(stats.cauchy.logpdf), located(stats.laplace.logpdf)
GAMMA = je.Model(zoo.gamma_loglik, zoo.GAMMA.params, support=je.Reals(0))
POISSON = je.Model(zoo.POISSON.loglik, zoo.POISSON.params, support=je.Integers(0))
LOGIT = je.Model(zoo.logit_loglik, zoo.LOGIT.params, support={"y": je.Integers(0, 1)})
BETA = je.Model(
    lambda p, y: stats.beta.logpdf(y, p["a"], p["b"]),
    {"a": POSITIVE, "b": POSITIVE},
    support=je.Reals(0, 1),
)
COUNTS = je.Model(
    lambda p, obs: stats.poisson.logpmf(obs["y"], jnp.exp(obs["x"] @ p["beta"])),
    {"beta": np.zeros(2)},
    support={"y": je.Integers(0)},
)


def assert_exact(matrix, exact):
    scale = np.sqrt(np.diag(exact))
    np.testing.assert_allclose((matrix.values - exact) / np.outer(scale, scale), 0, atol=1e-8)
    assert not matrix.mcse.any()


@pytest.mark.parametrize(
    ("model", "values", "exact"),
    [
        (CAUCHY, (0.0, 1.0), np.eye(2) / 2),
        (CAUCHY, (1e6, 1e-3), np.eye(2) / 2e-6),
        (CAUCHY, (-3e8, 1e9), np.eye(2) / 2e18),
        (CAUCHY, (0.0, 1e-12), np.eye(2) / 2e-24),
        (LAPLACE, (0.3, 2.0), np.eye(2) / 4),
        (GAMMA, (2.0, 1.5), zoo.gamma_information(2.0, 1.5)),
        (GAMMA, (0.1, 1e-8), zoo.gamma_information(0.1, 1e-8)),
        (GAMMA, (1e4, 1e9), zoo.gamma_information(1e4, 1e9)),
        (BETA, (2.0, 2.0), zoo.beta_information(2.0, 2.0)),
        (BETA, (0.5, 3.0), zoo.beta_information(0.5, 3.0)),
        *((POISSON, (rate,), np.eye(1) / rate) for rate in (1e-9, 2.0, 300.0, 1e6)),
    ],
)
def test_closed_forms_at_any_location_and_scale(model, values, exact):
    params = dict(zip(model.params, values, strict=True))
    assert_exact(je.expected_information(model, params, n=7), 7 * exact)
    check = je.check(model, params, n=7)
    assert check.passed
    assert check.total_probability == pytest.approx(1, abs=1e-8)
    assert check.kinked == (model is LAPLACE)


@pytest.mark.slow
def test_a_fixed_design_row_by_row():
    at, design = {"beta": zoo.BETA}, {"x": zoo.X}
    exact = np.linalg.inv(zoo.logit_information(zoo.X, zoo.BETA))
    assert_exact(je.crb(LOGIT, at, design=design), exact)
    exact = zoo.X.T * np.exp(zoo.X @ [3.0, 2.5]) @ zoo.X
    assert_exact(je.expected_information(COUNTS, {"beta": [3.0, 2.5]}, design=design), exact)


@pytest.mark.slow
def test_a_second_peak_far_away_is_found():
    def loglik(p, y):
        return jnp.logaddexp(stats.norm.logpdf(y), stats.norm.logpdf(y, p["mu"])) - jnp.log(2)

    model = je.Model(loglik, {"mu": 0.0}, support=je.Reals())
    assert_exact(je.crb(model, {"mu": 1e4}, n=1), np.array([[2.0]]))


@pytest.mark.slow
def test_accuracy_that_is_not_reached_is_said():
    # The log-probabilities are differences of numbers near 2e11, and too noisy.
    with pytest.raises(je.ModelError, match="did not reach an accuracy"):
        je.expected_information(POISSON, {"rate": 1e10}, n=1)


def test_a_missing_constant_is_measured():
    model = je.Model(lambda p, y: p["b"] * y, {"b": 0.0}, support=je.Integers(0, 2))
    check = je.check(model, {"b": 0.0}, n=1)
    assert (check.passed, check.total_probability) == (False, pytest.approx(3))
    assert "normalising constant" in check.summary()
    with pytest.raises(je.ModelError, match="total probability over the support is 3"):
        require_drawable(model, {"b": 0.0}, make_design(1))


def test_a_support_that_moves_gives_no_bound():
    model = je.Model(
        lambda p, y: -jnp.log(p["theta"]),
        {"theta": POSITIVE},
        support=lambda p, obs: je.Reals(0, p["theta"]),
    )
    with pytest.raises(je.ModelError, match="support depends on the parameter 'theta'"):
        je.crb(model, {"theta": 3.0}, n=5)


@pytest.mark.parametrize(
    ("model", "laws"),
    [
        (GAMMA, {(a, 3.0): scipy.stats.gamma(a, scale=3.0) for a in (0.2, 2.0, 1e4)}),
        (POISSON, {(rate,): scipy.stats.poisson(rate) for rate in (0.1, 40.0, 1e6)}),
    ],
)
def test_draws_are_the_quantiles_of_uniforms(model, laws):
    key, design = jax.random.key(1), make_design(5000)
    draw = jax.jit(lambda params: draw_dataset(model, key, params, design))
    levels = np.asarray(je.random.uniform(key, (5000,)))
    for values, law in laws.items():
        drawn = np.asarray(draw(dict(zip(model.params, values, strict=True))))
        if model is POISSON:
            np.testing.assert_array_equal(drawn, law.ppf(levels))
        else:
            np.testing.assert_allclose(law.cdf(drawn), levels, atol=1e-8)


def test_draws_follow_each_row_s_covariates():
    key, design = jax.random.key(2), make_design(design={"x": zoo.X})
    drawn = jax.jit(lambda beta: draw_dataset(COUNTS, key, {"beta": beta}, design))(3 * zoo.BETA)
    law = scipy.stats.poisson(np.exp(zoo.X @ (3 * zoo.BETA)))
    np.testing.assert_array_equal(drawn["y"], law.ppf(je.random.uniform(key, (25,))))


def test_a_moment_of_a_power_law_and_one_that_does_not_exist():
    @jax.jit
    def mean(power, constant):
        model = je.Model(
            lambda p, y: -p["power"] * jnp.log(y * 1.0) - jnp.log(constant),
            {"power": POSITIVE},
            support=je.Integers(1),
        )
        return expectation(model, lambda y: y, {"power": power}, make_design(1))[0]

    assert mean(3.0, zeta(3.0)) == pytest.approx(zeta(2.0) / zeta(3.0), rel=1e-8)
    assert np.isnan(mean(2.0, zeta(2.0)))


def test_expectations_can_be_differentiated():
    def moments(x):
        params = {"shape": x[0], "scale": x[1]}
        return expectation(GAMMA, lambda y: jnp.stack([y, y**2]), params, make_design(1))[0]

    slopes = jax.jit(jax.jacfwd(moments))(np.array([2.0, 3.0]))
    np.testing.assert_allclose(slopes, [[3, 2], [45, 36]], rtol=1e-8)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: je.Reals(2, 1), "empty"),
        (lambda: je.Integers(0.5), "whole number"),
        (lambda: je.Reals([0, 1]), "one number"),
        (lambda: je.Model(zoo.normal_loglik, LOCATION_SCALE, support=(0, 1)), "support must be"),
        (lambda: je.Model(zoo.normal_loglik, LOCATION_SCALE, support=je.Reals), "support must be"),
    ],
)
def test_a_bad_support_is_named(make, words):
    with pytest.raises(je.ModelError, match=words):
        make()


def test_a_response_among_columns_needs_a_name():
    model = je.Model(zoo.logit_loglik, zoo.LOGIT.params, support=je.Integers(0, 1))
    with pytest.raises(je.ModelError, match="name the response"):
        je.crb(model, {"beta": zoo.BETA}, design={"x": zoo.X})
