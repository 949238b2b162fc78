"""Which textbook intervals cover: t against z in a small sample, and proportions near zero."""

import numpy as np
import scipy.stats
from jax.scipy import stats

import jaxest as je

normal = je.Model(
    lambda p, y: stats.norm.logpdf(y, p["mu"], p["sigma"]),
    {"mu": 0.0, "sigma": je.positive(1.0)},
    simulate=lambda key, p, d: p["mu"] + p["sigma"] * je.random.normal(key, (d.n,)),
)
means = {"t": je.classical.t_interval("mu"), "z": je.classical.z_interval("mu")}
study = je.study(normal, {"mu": 0.0, "sigma": 1.0}, n=8, replicates=100_000, estimators=means)
print(study.table()[["estimator", "coverage", "coverage_mcse"]], "\n")

# Eight values with a mean of 0.5747 and a standard error of 0.0182.
data = 0.5747 + 0.0182 * np.sqrt(8) * scipy.stats.zscore(np.arange(8), ddof=1)
print("the t interval:", je.estimate(normal, data, means["t"]).conf_int()["mu"].round(4), "\n")

coin = je.Model(
    lambda p, y: stats.bernoulli.logpmf(y, p["p"]),
    {"p": je.interval(0.5, 0, 1)},
    support=je.Integers(0, 1),
)
proportions = {
    "plug-in": je.classical.plug_in_interval("p"),
    "conservative": je.classical.conservative_interval("p"),
    "Wilson": je.classical.wilson_interval("p"),
}
study = je.study(coin, [{"p": p} for p in (0.01, 0.03, 0.1, 0.4)], n=30, estimators=proportions)
print(study.table().pivot(index="true", columns="estimator", values="coverage"))
