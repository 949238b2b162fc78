"""Information and bounds inside jit, vmap and grad."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import jaxest as je
from tests.information import zoo


def mean_over_seeds(function, seeds=16):
    """A Monte Carlo gradient has no error of its own, so take the spread between seeds."""
    function = jax.jit(function)
    found = np.array([function(seed) for seed in range(seeds)])
    return found.mean(axis=0), found.std(axis=0, ddof=1) / np.sqrt(seeds)


def assert_close(mean, error, exact):
    np.testing.assert_array_less(np.abs(mean - exact), 5 * error + 1e-9)
    np.testing.assert_array_less(error, 0.02 * np.abs(exact).max())


@pytest.mark.slow
def test_discrete_draws_are_weighted_rather_than_moved():
    def information(rate, seed):
        options = {"n": 1, "form": "score", "draws": 50_000, "seed": seed}
        return je.expected_information(zoo.POISSON, {"rate": rate}, **options)[0, 0]

    assert_close(*mean_over_seeds(lambda seed: jax.grad(information)(2.0, seed)), -0.25)


@pytest.mark.slow
def test_the_gradient_in_a_design_with_discrete_data():
    model = je.Model(
        lambda p, obs: obs["y"] * p["b"] * obs["x"] - jnp.exp(p["b"] * obs["x"]),
        {"b": 0.0},
        simulate=lambda key, p, design: {
            "x": design["x"],
            "y": je.random.poisson(key, jnp.exp(p["b"] * design["x"])),
        },
    )

    def information(x, seed):
        options = {"design": {"x": x}, "form": "score", "draws": 20_000, "seed": seed}
        return je.expected_information(model, {"b": 0.5}, **options)[0, 0]

    x = np.array([-1.0, 0.5, 2.0])
    exact = (2 * x + 0.5 * x**2) * np.exp(0.5 * x)
    assert_close(*mean_over_seeds(lambda seed: jax.grad(information)(x, seed)), exact)


@pytest.mark.slow
def test_the_gradient_of_a_bound_in_the_design_and_the_parameters():
    def curve(rate, t):
        return jnp.exp(-rate * t)

    model = je.Model(
        lambda p, obs: stats.norm.logpdf(obs["y"], curve(p["rate"], obs["t"]), 0.001),
        {"rate": zoo.POSITIVE},
        simulate=lambda key, p, design: {
            "y": curve(p["rate"], design["t"]) + 0.001 * je.random.normal(key, (design.n,))
        },
    )

    def bound(x, seed):
        return je.crb(model, {"rate": x[0]}, design={"t": x[1:]}, draws=4000, seed=seed)[0, 0]

    x = np.array([0.7, 0.5, 1.0, 3.0])
    exact = jax.grad(lambda x: 1 / ((x[1:] * curve(x[0], x[1:])) ** 2).sum())(x)
    assert_close(*mean_over_seeds(lambda seed: 1e6 * jax.grad(bound)(x, seed)), exact)


@pytest.mark.slow
def test_an_exact_gradient_follows_a_support_that_the_design_moves():
    model = je.Model(
        lambda p, obs: p["b"] * obs["y"] - jnp.log(jnp.expm1(p["b"] * obs["end"]) / p["b"]),
        {"b": 1.0},
        support=lambda p, obs: {"y": je.Reals(0, obs["end"])},
    )

    def bound(x):
        return je.crb(model, {"b": x[0]}, design={"end": x[1:]})[0, 0]

    def exact(x):
        return 1 / (1 / x[0] ** 2 - (x[1:] / 2 / jnp.sinh(x[0] * x[1:] / 2)) ** 2).sum()

    x = np.array([0.8, 1.0, 3.0])
    np.testing.assert_allclose(jax.jit(jax.grad(bound))(x), jax.grad(exact)(x), rtol=1e-8)


@pytest.mark.slow
def test_a_traced_bound_that_does_not_exist_is_nan():
    def bound(x):
        return je.crb(zoo.LOGIT, {"beta": zoo.BETA}, design={"x": x}, draws=1000).values

    good, flat = jax.jit(jax.vmap(bound))(np.stack([zoo.X, np.ones((25, 2))]))
    np.testing.assert_allclose(good, np.linalg.inv(zoo.logit_information(zoo.X, zoo.BETA)))
    assert np.isnan(flat).all()


def test_a_gradient_that_the_likelihood_cannot_see_is_refused():
    def simulate(key, p, design):
        time, end = je.random.exponential(key, (design.n,)) / p["rate"], design.settings["end"]
        return {"time": jnp.minimum(time, end), "event": time < end}

    model = je.Model(
        lambda p, obs: obs["event"] * jnp.log(p["rate"]) - p["rate"] * obs["time"],
        {"rate": zoo.POSITIVE},
        simulate=simulate,
    )

    def bound(end):
        return je.crb(model, {"rate": 1.0}, n=1, settings={"end": end})

    zoo.assert_within_error(bound(0.5), 1 / -np.expm1(-0.5))
    with pytest.raises(je.ModelError, match="with respect to 'end'"):
        jax.grad(lambda end: bound(end)[0, 0])(0.5)
