"""Fit a gamma law to real data, then see whether its estimator is normal and reaches the bound.

The data are the lengths in days of 62 strikes in US manufacturing (Kennan, 1985).
"""

from jax.scipy import stats
from statsmodels.datasets import strikes

import jaxest as je

model = je.Model(
    loglik=lambda p, y: stats.gamma.logpdf(y, p["shape"], scale=p["scale"]),  # of one observation
    params={"shape": je.positive(1.0), "scale": je.positive(1.0)},
    simulate=lambda key, p, design: p["scale"] * je.random.gamma(key, p["shape"], (design.n,)),
)
fit = je.fit(model, strikes.load().data["duration"])
print(fit.summary(), end="\n\n")
truth = {name: round(value, 2) for name, value in fit.params.items()}
study = je.study(model, truth, n=[10, 50, 200, 1000], replicates=10_000, seed=0)
print(study.summary())
