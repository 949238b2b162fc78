"""Six workloads of other shapes. Never tune on these: they stand for what users bring."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import stats

import jaxest as je
from benchmarks.workloads import Workload, sample_covariates, simulate_covariates


def _small_n():
    def loglik(p, y):
        return stats.beta.logpdf(y, p["a"], p["b"])

    def simulate(key, p, design):
        return je.random.beta(key, p["a"], p["b"], (design.n,))

    def sample(rng, p, size):
        return rng.beta(p["a"], p["b"], size)

    return Workload(
        "small-n",
        loglik,
        {"a": 1.0, "b": 1.0},
        simulate,
        sample,
        truth={"a": 2.0, "b": 5.0},
        n=20,
        replicates=60_000,
        ranges={"a": "positive", "b": "positive"},
    )


def _large_n():
    def loglik(p, obs):
        mean = obs["x"] @ p["beta"]
        censored = stats.norm.logcdf(-mean / p["sigma"])
        return jnp.where(obs["y"] > 0, stats.norm.logpdf(obs["y"], mean, p["sigma"]), censored)

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        x = simulate_covariates(first, design.n, len(p["beta"]))
        latent = x @ p["beta"] + p["sigma"] * je.random.normal(second, (design.n,))
        return {"x": x, "y": jnp.maximum(latent, 0.0)}

    def sample(rng, p, size):
        x = sample_covariates(rng, size, len(p["beta"]))
        return {"x": x, "y": np.maximum(rng.normal(x @ p["beta"], p["sigma"]), 0.0)}

    return Workload(
        "large-n",
        loglik,
        {"beta": np.zeros(3), "sigma": 1.0},
        simulate,
        sample,
        truth={"beta": np.array([0.5, 1.0, -0.5]), "sigma": 1.5},
        n=20_000,
        replicates=32,
        ranges={"sigma": "positive"},
    )


def _discrete():
    def loglik(p, y):
        counted = jnp.log1p(-p["zero"]) + stats.poisson.logpmf(y, p["rate"])
        return jnp.where(y == 0, jnp.logaddexp(jnp.log(p["zero"]), counted), counted)

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        counts = je.random.poisson(first, p["rate"], (design.n,))
        return jnp.where(je.random.bernoulli(second, p["zero"], (design.n,)), 0, counts)

    def sample(rng, p, size):
        return np.where(rng.random(size) < p["zero"], 0, rng.poisson(p["rate"], size))

    return Workload(
        "discrete",
        loglik,
        {"zero": 0.5, "rate": 1.0},
        simulate,
        sample,
        truth={"zero": 0.3, "rate": 3.0},
        n=300,
        replicates=8_000,
        ranges={"zero": "unit", "rate": "positive"},
    )


def _nonlinear():
    def response(p, dose):
        return p["base"] + p["effect"] / (1 + (p["half"] / dose) ** p["slope"])

    def loglik(p, obs):
        return stats.norm.logpdf(obs["y"], response(p, obs["dose"]), p["sigma"])

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        dose = jnp.exp(je.random.uniform(first, (design.n,), minval=-2.5, maxval=3.5))
        noise = p["sigma"] * je.random.normal(second, (design.n,))
        return {"dose": dose, "y": response(p, dose) + noise}

    def sample(rng, p, size):
        dose = np.exp(rng.uniform(-2.5, 3.5, size))
        return {"dose": dose, "y": rng.normal(response(p, dose), p["sigma"])}

    return Workload(
        "nonlinear",
        loglik,
        {"base": 0.0, "effect": 1.0, "half": 1.0, "slope": 1.0, "sigma": 1.0},
        simulate,
        sample,
        truth={"base": 0.5, "effect": 3.0, "half": 2.0, "slope": 1.5, "sigma": 0.4},
        n=100,
        replicates=4_000,
        ranges={"half": "positive", "slope": "positive", "sigma": "positive"},
    )


def _time_series():
    def following(p, variance, y):
        return p["omega"] + p["alpha"] * y**2 + p["beta"] * variance

    def loglik(p, y):
        _, variance = lax.scan(lambda v, value: (following(p, v, value), v), 1.0, y)
        return stats.norm.logpdf(y, 0.0, jnp.sqrt(variance))

    def simulate(key, p, design):
        def step(variance, shock):
            y = jnp.sqrt(variance) * shock
            return following(p, variance, y), y

        return lax.scan(step, 1.0, je.random.normal(key, (design.n,)))[1]

    def sample(rng, p, size):
        y, variance = rng.standard_normal(size), 1.0
        for moment in y.T:
            moment *= np.sqrt(variance)
            variance = following(p, variance, moment)
        return y

    return Workload(
        "time-series",
        loglik,
        {"omega": 1.0, "alpha": 0.5, "beta": 0.5},
        simulate,
        sample,
        truth={"omega": 0.15, "alpha": 0.25, "beta": 0.6},
        n=1000,
        replicates=1_600,
        ranges={"omega": "positive", "alpha": "unit", "beta": "unit"},
        per="dataset",
    )


def _many_parameters():
    def loglik(p, obs):
        return jax.nn.log_softmax(jnp.append(0.0, obs["x"] @ p["beta"]))[obs["y"]]

    def chosen(xp, x, beta, exponentials):
        """The Gumbel-max trick, with the first class as the reference."""
        utilities = xp.concatenate([xp.zeros((*x.shape[:-1], 1)), x @ beta], axis=-1)
        return xp.argmax(utilities - xp.log(exponentials), axis=-1)

    def simulate(key, p, design):
        (first, second), (columns, others) = jax.random.split(key), p["beta"].shape
        x = simulate_covariates(first, design.n, columns)
        exponentials = je.random.exponential(second, (design.n, others + 1))
        return {"x": x, "y": chosen(jnp, x, p["beta"], exponentials)}

    def sample(rng, p, size):
        columns, others = p["beta"].shape
        x = sample_covariates(rng, size, columns)
        return {"x": x, "y": chosen(np, x, p["beta"], rng.exponential(size=(*size, others + 1)))}

    return Workload(
        "50-parameters",
        loglik,
        {"beta": np.zeros((10, 5))},
        simulate,
        sample,
        truth={"beta": np.sin(np.arange(50.0)).reshape(10, 5) / 2},
        n=1000,
        replicates=96,
    )


UNTUNED = (_small_n(), _large_n(), _discrete(), _nonlinear(), _time_series(), _many_parameters())
