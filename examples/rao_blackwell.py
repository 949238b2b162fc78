"""Rao-Blackwell turns "the first count is 0" into (1 - 1/n)^sum, which is still above the bound."""

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import jaxest as je

model = je.Model(
    lambda p, y: stats.poisson.logpmf(y, p["rate"]),
    {"rate": je.positive(1.0)},
    simulate=lambda key, p, d: je.random.poisson(key, p["rate"], (d.n,)),
    support=je.Integers(0),
)
n, targets = 3, {"zero": lambda p: jnp.exp(-p["rate"])}


def first_is_zero(y):
    return {"zero": y[0] == 0}


estimators = {
    "first is 0": first_is_zero,
    "Rao-Blackwell": je.RaoBlackwell(first_is_zero),
    "(1 - 1/n)^sum": lambda y: {"zero": (1 - 1 / n) ** y.sum()},
}
study = je.study(model, {"rate": 2.0}, n=n, replicates=3000, estimators=estimators, targets=targets)
print(study.table()[["estimator", "bias", "bias_mcse", "variance", "variance_mcse", "crb"]], "\n")

found, exact = (study.cell().draws("zero", name).estimate for name in list(estimators)[1:])
print("the first replicates, by matching:", np.round(found[:6], 3))
print("and by the formula:               ", np.round(exact[:6], 3))
