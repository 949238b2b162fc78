"""Which models are exponential families? The likelihood alone tells."""

import jax
import numpy as np
from jax.scipy import stats

import jaxest as je


def normal_model(mean, spread, params):
    return je.Model(
        lambda p, y: stats.norm.logpdf(y, mean(p), spread(p)),
        params,
        simulate=lambda key, p, design: mean(p) + spread(p) * je.random.normal(key, (design.n,)),
    )


normal = normal_model(lambda p: p["mu"], lambda p: p["sigma"], {"mu": 0, "sigma": je.positive(1)})
tied = normal_model(lambda p: p["theta"], lambda p: p["theta"], {"theta": je.positive(1)})
cauchy = je.Model(
    lambda p, y: stats.cauchy.logpdf(y, p["mu"]),
    {"mu": 0.0},
    simulate=lambda key, p, design: p["mu"] + jax.random.cauchy(key, (design.n,)),
)

family = je.exponential_family(normal, {"mu": 1.0, "sigma": 2.0}, n=3)
print("N(mu, sigma²):", family, end="\n\n")
print("Two samples with the same sum and the same sum of squares have the same statistic:")
for sample in ([0.0, 3.0, 3.0], [1.0, 1.0, 4.0]):
    print(sample, np.asarray(family.statistic(sample)))

print("\nN(theta, theta²):", je.exponential_family(tied, {"theta": 2.0}, n=20))
print("\nCauchy:", je.exponential_family(cauchy, {"mu": 0.0}, n=20))
