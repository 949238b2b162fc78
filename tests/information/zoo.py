"""Models that several test files share, so that each is compiled once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from scipy.special import expit, polygamma

import jaxest as je

POSITIVE, CHANCE = je.positive(1.0), je.interval(0.5, 0, 1)


def assert_within_error(matrix, exact, precision=0.01):
    """Within 4.5 Monte Carlo errors of the closed form, errors that are themselves small."""
    exact = np.atleast_2d(exact)
    scale = np.sqrt(np.outer(np.diag(exact), np.diag(exact)))
    np.testing.assert_array_less(np.abs(matrix.values - exact), 4.5 * matrix.mcse + 1e-10 * scale)
    np.testing.assert_array_less(matrix.mcse, precision * scale)


def normal_loglik(p, y):
    return stats.norm.logpdf(y, p["mu"], p["sigma"])


def normal_draws(key, p, design):
    return p["mu"] + p["sigma"] * je.random.normal(key, (design.n,))


def gamma_loglik(p, y):
    return stats.gamma.logpdf(y, p["shape"], scale=p["scale"])


def gamma_information(shape, scale):
    return np.array([[polygamma(1, shape), 1 / scale], [1 / scale, shape / scale**2]])


def beta_information(a, b):
    return np.diag(polygamma(1, [a, b])) - polygamma(1, a + b)


def logit_loglik(p, obs):
    eta = obs["x"] @ p["beta"]
    return obs["y"] * eta - jax.nn.softplus(eta)


def logit_draws(key, p, design):
    return {"y": je.random.bernoulli(key, jax.nn.sigmoid(design["x"] @ p["beta"]))}


def logit_information(x, beta):
    chance = expit(x @ beta)
    return x.T * chance * (1 - chance) @ x


LOCATION_SCALE = {"mu": 0.0, "sigma": POSITIVE}
NORMAL = je.Model(normal_loglik, LOCATION_SCALE, simulate=normal_draws)
GAMMA = je.Model(
    gamma_loglik,
    {"shape": POSITIVE, "scale": POSITIVE},
    simulate=lambda key, p, design: p["scale"] * je.random.gamma(key, p["shape"], (design.n,)),
)
BERNOULLI = je.Model(
    lambda p, y: stats.bernoulli.logpmf(y, p["p"]),
    {"p": CHANCE},
    simulate=lambda key, p, design: jax.random.bernoulli(key, p["p"], (design.n,)),
)
POISSON = je.Model(
    lambda p, y: stats.poisson.logpmf(y, p["rate"]),
    {"rate": POSITIVE},
    simulate=lambda key, p, design: jax.random.poisson(key, p["rate"], (design.n,)),
)
LOGIT = je.Model(logit_loglik, {"beta": np.zeros(2)}, simulate=logit_draws)
CAUCHY = je.Model(
    lambda p, y: -jnp.log(jnp.pi * (1 + (y - p["mu"]) ** 2)),
    {"mu": 0.0},
    simulate=lambda key, p, design: p["mu"] + jax.random.cauchy(key, (design.n,)),
)
UNIFORM = je.Model(
    lambda p, y: stats.uniform.logpdf(y, 0.0, p["theta"]),
    {"theta": POSITIVE},
    simulate=lambda key, p, design: p["theta"] * je.random.uniform(key, (design.n,)),
)
X = np.column_stack([np.ones(25), np.linspace(-2, 3, 25)])
BETA = np.array([-0.4, 0.9])
