"""The model check names what is wrong, and leaves right models alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import jaxest as je
from tests.information import zoo
from tests.information.zoo import LOCATION_SCALE, POSITIVE, normal_draws


def located(loglik, noise):
    """A model for mu plus noise."""
    return je.Model(
        lambda p, y: loglik(y - p["mu"]),
        {"mu": 0.0},
        simulate=lambda key, p, design: p["mu"] + noise(key, (design.n,)),
    )


def two_exponentials(key, shape):
    return je.random.exponential(key, (2, *shape)).sum(axis=0)


@jax.custom_jvp
def half_square(z):
    return z**2 / 2


half_square.defjvp(lambda z, dz: (z[0] ** 2 / 2, 1.01 * z[0] * dz[0]))

NO_CONSTANT = je.Model(
    lambda p, y: -(((y - p["mu"]) / p["sigma"]) ** 2) / 2, LOCATION_SCALE, simulate=normal_draws
)
WRONG = {
    "uniform": (zoo.UNIFORM, "support depends on the parameter 'theta'"),
    "shifted exponential": (located(stats.expon.logpdf, je.random.exponential), "support depends"),
    "shifted uniform": (located(stats.uniform.logpdf, je.random.uniform), "support depends"),
    "infinite information": (
        located(lambda z: jnp.log(z) - z, two_exponentials),
        "support depends",
    ),
    "no constant": (NO_CONSTANT, "'sigma' does not have mean zero.*normalising constant"),
    "wrong spread": (
        located(lambda z: -(z**2) / 2.1, je.random.normal),
        "simulator does not match",
    ),
    "wrong law": (located(stats.laplace.logpdf, je.random.normal), "simulator does not match"),
    "no variance": (located(stats.norm.logpdf, jax.random.cauchy), "simulator does not match"),
    "impossible": (located(stats.expon.logpdf, je.random.normal), r"not finite for (50|49)\.\d+%"),
    "wrong rule": (located(lambda z: -half_square(z), je.random.normal), "finite differences"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_model_fails_in_words_and_gets_no_bound(name):
    model, words = WRONG[name]
    params = dict.fromkeys(model.params, 1.5)
    check = je.check(model, params, n=10)
    assert not check.passed
    assert len([finding for finding in check.findings if finding.message]) == 1
    with pytest.raises(je.ModelError, match=words):
        je.crb(model, params, n=10)
    with pytest.warns(UserWarning, match=words):
        je.expected_information(model, params, n=10)


def test_laplace_has_a_bound_although_its_hessian_is_zero():
    model = located(stats.laplace.logpdf, jax.random.laplace)
    check = je.check(model, {"mu": 0.3}, n=10)
    assert check.passed
    assert "kink" in check.summary()
    zoo.assert_within_error(je.crb(model, {"mu": 0.3}, n=10), 0.1)
    with pytest.warns(UserWarning, match="kink"):
        assert je.expected_information(model, {"mu": 0.3}, n=10, form="hessian")[0, 0] == 0


def test_an_edge_where_the_density_dies_fast_does_no_harm():
    model = located(lambda z: 7 * jnp.log(z) - z, lambda key, n: je.random.gamma(key, 8.0, n))
    zoo.assert_within_error(je.crb(model, {"mu": 0.0}, n=1), 8 - 2)


def test_a_flat_combination_is_named():
    check = je.check(zoo.LOGIT, {"beta": zoo.BETA}, design={"x": np.tile([1.0, 0.0], (25, 1))})
    assert not check.passed
    assert "flat on changing 'beta[1]'" in check.summary()


def test_rows_that_share_an_effect_which_the_likelihood_ignores():
    def simulate(key, p, design):
        own, shared = jax.random.split(key)
        noise = je.random.normal(own, (design.n,)) + je.random.normal(shared)
        return p["mu"] + noise / np.sqrt(2)

    model = je.Model(lambda p, y: stats.norm.logpdf(y, p["mu"]), {"mu": 0.0}, simulate=simulate)
    with pytest.raises(je.ModelError, match="rows are not independent"):
        je.crb(model, {"mu": 0.0}, n=10)


def test_events_too_rare_to_draw_are_no_failure_and_give_no_bound():
    assert je.check(zoo.BERNOULLI, {"p": 1e-12}, n=10).passed
    with pytest.raises(je.ModelError, match=r"too rare.*support="):
        je.crb(zoo.BERNOULLI, {"p": 1e-12}, n=10)


def test_a_simulator_is_tested_against_an_exact_likelihood():
    def simulate(key, p, design):
        return je.random.bernoulli(key, 1 - p["p"], (design.n,))

    model = je.Model(
        zoo.BERNOULLI.loglik, zoo.BERNOULLI.params, simulate=simulate, support=je.Integers(0, 1)
    )
    assert je.check(model, {"p": 0.5}, n=3).passed
    assert "simulator does not match" in je.check(model, {"p": 0.3}, n=3).summary()


LOGNORMAL_SCORE = je.Model(
    lambda p, y: stats.norm.logpdf(y[1], p["b"] * jnp.exp(p["tail"] * y[0])),
    {"b": 0.0, "tail": POSITIVE},
    simulate=lambda key, p, design: (
        lambda x, noise: jnp.column_stack([x, p["b"] * jnp.exp(p["tail"] * x) + noise])
    )(*je.random.normal(key, (2, design.n))),
)


@pytest.mark.parametrize(
    ("model", "params", "known"),
    [
        (zoo.BERNOULLI, {"p": 2e-4}, ()),
        (zoo.BERNOULLI, {"p": 2e-3}, ()),
        (LOGNORMAL_SCORE, {"b": 1.0, "tail": 1.5}, "tail"),
    ],
)
def test_rare_and_heavy_tailed_scores_raise_no_false_alarm(model, params, known):
    checks = (je.check(model, params, n=1, known=known, draws=8192, seed=s) for s in range(150))
    assert all(checks)
