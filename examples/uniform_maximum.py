"""Uniform(0, θ): an estimator that is consistent at the rate 1/n, not normal, and has no bound."""

import numpy as np
from jax.scipy import stats

import jaxest as je

model = je.Model(
    lambda p, y: stats.uniform.logpdf(y, 0.0, p["theta"]),
    {"theta": je.positive(1.0)},
    simulate=lambda key, p, design: p["theta"] * je.random.uniform(key, (design.n,)),
    start=lambda y: {"theta": 2 * y.max()},
)
theta = 3.0

study = je.study(model, {"theta": theta}, n=[10, 80], replicates=4000)
print(study.summary(), "\n")

# Every estimate is its sample's maximum.
datasets = je.simulate(model, {"theta": theta}, n=10, replicates=4000)
assert np.allclose(study.cell(n=10).draws().estimate, datasets.max(axis=1))

table = study.table()
table["exact mse"] = 2 * theta**2 / ((table["n"] + 1) * (table["n"] + 2))
print(table[["n", "mse", "mse_mcse", "exact mse"]])
