"""The exact laws of normal samples, and why dividing by n beats n - 1 in mean squared error."""

import jax.numpy as jnp
import numpy as np
import scipy.stats
from jax.scipy import stats

import jaxest as je

model = je.Model(
    lambda p, y: stats.norm.logpdf(y, p["mean"], jnp.sqrt(p["variance"])),
    {"mean": 0.0, "variance": je.positive(1.0)},
    simulate=lambda key, p, d: p["mean"] + jnp.sqrt(p["variance"]) * je.random.normal(key, (d.n,)),
)
truth, n = {"mean": 1.0, "variance": 4.0}, 8


def summaries(y):
    return y.mean(), y.var(ddof=1), y[:3].var(ddof=1) / y[3:].var(ddof=1)


mean, variance, ratio = je.replicate(model, summaries, truth, n=n, replicates=100_000)
laws = {
    "(n-1)S²/σ² is chi-square": ((n - 1) * variance / truth["variance"], scipy.stats.chi2(n - 1)),
    "the studentised mean is t": ((mean - 1.0) / np.sqrt(variance / n), scipy.stats.t(n - 1)),
    "a ratio of variances is F": (ratio, scipy.stats.f(2, 4)),
}
for claim, (values, law) in laws.items():
    print(f"{claim}: Kolmogorov distance {scipy.stats.kstest(values, law.cdf).statistic:.4f}")
dependence = scipy.stats.spearmanr(np.abs(mean - 1.0), variance).statistic
print(f"the mean's error and the variance are independent: rank correlation {dependence:.4f}\n")

estimators = {
    "n - 1": lambda y: {"variance": y.var(ddof=1)},
    "n": lambda y: {"variance": y.var()},
}
study = je.study(model, truth, n=n, replicates=100_000, estimators=estimators)
table = study.table()
table["bias² + variance"] = table["bias"] ** 2 + table["variance"]
table["exact mse"] = [4.0**2 * 2 / (n - 1), 4.0**2 * (2 * n - 1) / n**2]
print(table[["estimator", "bias", "variance", "bias² + variance", "mse", "exact mse"]], "\n")
print(study.compare()[["estimator", "against", "mse_difference", "mse_difference_mcse"]])
