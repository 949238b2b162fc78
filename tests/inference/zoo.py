"""Models and data that the tests of inference share, so that each is compiled once."""

import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy import stats
from scipy.stats import chi2

import jaxest as je

CUTOFF = chi2.ppf(0.95, 1)
ROWS = 20

NORMAL = je.Model(
    lambda p, y: stats.norm.logpdf(y, p["mu"], p["sigma"]),
    {"mu": 0.0, "sigma": je.positive(1.0)},
    simulate=lambda key, p, d: p["mu"] + p["sigma"] * je.random.normal(key, (d.n,)),
)
Y = np.random.default_rng(0).normal(0.6, 2.0, ROWS)

# A variance component over a known unit variance. Its estimate is max(mean(y²) - 1, 0).
EXCESS = je.Model(
    lambda p, y: stats.norm.logpdf(y, 0.0, jnp.sqrt(1 + p["tau"])),
    {"tau": je.positive(1.0)},
    simulate=lambda key, p, d: jnp.sqrt(1 + p["tau"]) * je.random.normal(key, (d.n,)),
)


def with_mean_square(square):
    return Y * np.sqrt(square / np.mean(Y**2))


def poisson_loglik(p, obs):
    return stats.poisson.logpmf(obs["y"], jnp.exp(obs["x"] @ p["beta"]))


POISSON = je.Model(
    poisson_loglik,
    {"beta": np.zeros(3)},
    simulate=lambda key, p, d: {"y": je.random.poisson(key, jnp.exp(d["x"] @ p["beta"]))},
)


def counts(seed=1, rows=120):
    """Counts with an effect that 30 clusters share, and the cluster of each row."""
    rng = np.random.default_rng(seed)
    cluster = np.arange(rows) % 30
    x = pd.DataFrame({"one": 1.0, "age": rng.normal(size=rows), "<b>": cluster % 2 * 1.0})
    mean = np.exp(x.to_numpy() @ [0.7, 0.3, 0.2] + rng.normal(0, 0.5, 30)[cluster])
    return {"y": rng.poisson(mean), "x": x}, cluster


COUNTS, CLUSTER = counts()


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", je.FitWarning)
        return function(*arguments, **options)


def normal_loglik(y, mu, sigma):
    return -len(y) * np.log(sigma * np.sqrt(2 * np.pi)) - np.sum((y - mu) ** 2) / (2 * sigma**2)


def mean_interval(y):
    """The exact profile interval of a normal mean."""
    return y.mean() + y.std() * np.sqrt(np.expm1(CUTOFF / len(y))) * np.array([-1, 1])
