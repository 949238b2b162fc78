"""A coin with a Beta prior: the posterior mean, and its Bayes risk against its rivals."""

import numpy as np
from jax.scipy import stats

import jaxest as je

coin = je.Model(
    lambda p, y: stats.bernoulli.logpmf(y, p["p"]),
    {"p": je.interval(0.5, 0, 1)},
    simulate=lambda key, p, d: je.random.bernoulli(key, p["p"], (d.n,)),
    support=je.Integers(0, 1),
)
a, b, n = 2.0, 3.0, 10


def log_prior(p):
    return stats.beta.logpdf(p["p"], a, b)


def prior(key):
    return {"p": je.random.beta(key, a, b)}


odds = {"odds": lambda p: p["p"] / (1 - p["p"])}
print(je.estimate(coin, np.zeros(n), je.PosteriorMean(log_prior), targets=odds))
print(f"exact means after no heads: p {a / (a + b + n):.6f}, odds {a / (b + n - 1):.6f}\n")

estimators = {
    "posterior mean": je.PosteriorMean(log_prior),
    "posterior mode": je.MAP(log_prior),
    "mle": lambda y: {"p": y.mean()},
}
study = je.study(coin, prior, n=n, estimators=estimators)
print(study.table()[["estimator", "mse", "mse_mcse"]])
print(f"the least possible Bayes risk: {a * b / ((a + b) * (a + b + 1) * (a + b + n)):.6f}")
