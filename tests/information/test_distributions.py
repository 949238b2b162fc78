"""Models made from NumPyro's distributions."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import jaxest as je
from tests.information import zoo


def test_a_scalar_distribution_gives_an_exact_bound():
    model = je.Model.from_distribution(
        lambda p, obs: dist.Gamma(p["shape"], 1 / p["scale"]), zoo.GAMMA.params
    )
    at, y = {"shape": 2.0, "scale": 1.5}, np.array([0.5, 4.0])
    assert je.loglik(model, at, y) == pytest.approx(stats.gamma.logpdf(y, 2, scale=1.5).sum())
    with pytest.raises(je.DataError, match="outside the model's support"):
        je.loglik(model, at, -y)
    exact = np.linalg.inv(5 * zoo.gamma_information(2.0, 1.5))
    np.testing.assert_allclose(je.crb(model, at, n=5), exact, rtol=1e-8)


def test_a_regression_s_simulator_matches_its_likelihood():
    model = je.Model.from_distribution(
        lambda p, obs: dist.Bernoulli(logits=obs["x"] @ p["beta"]), zoo.LOGIT.params, response="y"
    )
    at, design = {"beta": zoo.BETA}, {"x": zoo.X}
    exact = zoo.logit_information(zoo.X, zoo.BETA)
    np.testing.assert_allclose(je.expected_information(model, at, design=design), exact, rtol=1e-8)
    findings = je.check(model, at, design=design).findings
    assert ("simulator matches the likelihood", "passed", "") in findings


def test_a_vector_response_is_simulated():
    model = je.Model.from_distribution(
        lambda p, obs: dist.Normal(p["mu"], 2.0).to_event(1), {"mu": np.zeros(2)}
    )
    zoo.assert_within_error(je.crb(model, {"mu": np.ones(2)}, n=8), np.eye(2) / 2)


def test_ends_that_move_are_read_from_the_distribution():
    model = je.Model.from_distribution(lambda p, _: dist.Uniform(0, p["theta"]), zoo.UNIFORM.params)
    support = model.support({"theta": 2.0}, {})
    assert (support.low, support.high, support.whole) == (0, 2, False)
    assert je.loglik(model, {"theta": 2.0}, [2.5]) == -np.inf


def test_mistakes_are_named():
    with pytest.raises(je.ModelError, match="must be a function"):
        je.Model.from_distribution(dist.Normal(0, 1), {"mu": 0.0})
    unnamed = je.Model.from_distribution(lambda p, obs: dist.Normal(p["mu"]), {"mu": 0.0})
    with pytest.raises(je.ModelError, match='response="y"'):
        je.loglik(unnamed, {"mu": 0.0}, {"y": [1.0]})
    number = je.Model.from_distribution(lambda p, obs: jax.nn.sigmoid(p["mu"]), {"mu": 0.0})
    with pytest.raises(je.ModelError, match="not a NumPyro distribution"):
        je.loglik(number, {"mu": 0.0}, [1.0])
