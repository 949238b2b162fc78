"""Textbook models that the tests of estimators share, so that each is compiled once."""

import jax.numpy as jnp
from jax.scipy import stats

import jaxest as je

BERNOULLI = je.Model(
    lambda p, y: stats.bernoulli.logpmf(y, p["p"]),
    {"p": je.interval(0.5, 0, 1)},
    simulate=lambda key, p, d: je.random.bernoulli(key, p["p"], (d.n,)).astype(float),
    support=je.Integers(0, 1),
)
POISSON = je.Model(
    lambda p, y: stats.poisson.logpmf(y, p["rate"]),
    {"rate": je.positive(1.0)},
    simulate=lambda key, p, d: je.random.poisson(key, p["rate"], (d.n,)),
)
GAMMA = je.Model(
    lambda p, y: stats.gamma.logpdf(y, p["shape"], scale=p["scale"]),
    {"shape": je.positive(1.0), "scale": je.positive(1.0)},
    simulate=lambda key, p, d: p["scale"] * je.random.gamma(key, p["shape"], (d.n,)),
    support=je.Reals(0),
)
UNIFORM = je.Model(
    lambda p, y: jnp.where(y <= p["top"], -jnp.log(p["top"]), -jnp.inf),
    {"top": je.positive(1.0)},
    simulate=lambda key, p, d: p["top"] * je.random.uniform(key, (d.n,)),
)
