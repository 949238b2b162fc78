"""For a gamma shape, the method of moments is less efficient than maximum likelihood."""

from jax.scipy import stats
from scipy.special import polygamma

import jaxest as je

model = je.Model(
    lambda p, y: stats.gamma.logpdf(y, p["shape"], scale=p["scale"]),
    {"shape": je.positive(1.0), "scale": je.positive(1.0)},
    simulate=lambda key, p, d: p["scale"] * je.random.gamma(key, p["shape"], (d.n,)),
    support=je.Reals(0),
)
estimators = {"moments": je.Moments(lambda y: [y, y**2]), "mle": je.MLE()}
truths = [{"shape": shape, "scale": 1.5} for shape in (2.0, 8.0)]
study = je.study(model, truths, n=500, replicates=2000, estimators=estimators)

table = study.table().query("target == 'shape'")
shape = table["true"]
factor = 1 / (2 * (shape + 1) * (shape * polygamma(1, shape) - 1))
table = table.assign(theory=factor.where(table["estimator"] == "moments", 1.0))
print(table[["true", "estimator", "efficiency", "efficiency_mcse", "theory"]])
