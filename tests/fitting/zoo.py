"""Models and data that the fitting tests share, since compiling is what takes the time."""

import warnings

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import jaxest as je

ROWS = 120


def logistic(p, obs):
    eta = obs["x"] @ p["beta"]
    return obs["y"] * eta - jnp.logaddexp(0.0, eta)


def gamma(p, y):
    return stats.gamma.logpdf(y, p["shape"], scale=p["scale"])


def simulate_gamma(key, p, design):
    return p["scale"] * je.random.gamma(key, p["shape"], (design.n,))


LOGIT = je.Model(logistic, {"beta": je.real(np.zeros(4), labels=["const", "age", "dose", "rare"])})
GAMMA = je.Model(
    gamma, {"shape": je.positive(1.0), "scale": je.positive(1.0)}, simulate=simulate_gamma
)


def logit_data(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2)), np.arange(rows) % 4 == 0])
    y = rng.random(rows) < 1 / (1 + np.exp(-x @ [0.2, 0.8, -0.5, 0.3]))
    return {"x": x, "y": y.astype(float)}


def stack(datasets):
    return {name: np.stack([data[name] for data in datasets]) for name in datasets[0]}


def quiet_fit(model, data, **options):
    with warnings.catch_warnings(action="ignore", category=je.FitWarning):
        return je.fit(model, data, **options)
