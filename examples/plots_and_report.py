"""Draw the quick start's study, and write its report.

It writes efficiency.png, the README's figure, and report.html into the current folder.
"""

import matplotlib.pyplot as plt
from jax.scipy import stats
from statsmodels.datasets import strikes

import jaxest as je


def loglik(p, y):
    return stats.gamma.logpdf(y, p["shape"], scale=p["scale"])


def simulate(key, p, design):
    return p["scale"] * je.random.gamma(key, p["shape"], (design.n,))


model = je.Model(loglik, {"shape": je.positive(1.0), "scale": je.positive(1.0)}, simulate=simulate)
fit = je.fit(model, strikes.load().data["duration"])
truth = {name: round(value, 2) for name, value in fit.params.items()}
study = je.study(model, truth, n=[10, 50, 200, 1000], replicates=10_000, seed=0)

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 3.6), layout="constrained")
je.plot.standardised(study, "shape", ax=left).set_title("The shape's estimates become normal")
je.plot.variance(study, "shape", ax=right).set_title("Their variance falls to the bound")
figure.savefig("efficiency.png", dpi=130)

print("Wrote efficiency.png and", je.report(study, "report.html", title="Gamma law of strikes"))
