"""The six workloads that the engine is tuned on, typed as a user would type them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from jax.scipy.special import gammaln

import jaxest as je
from benchmarks import peers

_DECLARATIONS = {
    "real": je.real,
    "positive": je.positive,
    "unit": lambda start: je.interval(start, 0.0, 1.0),
}


@dataclass(frozen=True, eq=False)
class Workload:
    """A model, and datasets to fit it to. The baselines read these fields and never `model`.

    Attributes:
        start: Plain starting values, in the order of the parameters.
        ranges: "positive" or "unit" for each parameter that is not free.
        simulate: The model's simulator, which also draws each dataset's own covariates.
        sample: The same law in NumPy: `sample(rng, truth, (replicates, n))`.
        replicates: As many datasets as keep the baseline busy for about half a second.
        peer: The same fit in another library.
    """

    name: str
    loglik: Callable
    start: dict
    simulate: Callable
    sample: Callable
    truth: dict
    n: int
    replicates: int
    ranges: dict = field(default_factory=dict)
    per: str = "observation"
    peer: peers.Peer | None = None

    @cached_property
    def model(self):
        """The `je.Model`, made once so that its compiled code is kept."""
        params = {
            name: _DECLARATIONS[self.ranges.get(name, "real")](start)
            for name, start in self.start.items()
        }
        return je.Model(self.loglik, params, simulate=self.simulate, per=self.per)

    def draw(self, rng, replicates=None, n=None):
        """An array or a dict of arrays, each [replicates, n, ...]."""
        return self.sample(rng, self.truth, (replicates or self.replicates, n or self.n))


def simulate_covariates(key, n, columns):
    """An intercept and standard normal covariates, [n, columns]."""
    return jnp.column_stack([jnp.ones(n), je.random.normal(key, (n, columns - 1))])


def sample_covariates(rng, size, columns):
    """The same in NumPy, [*size, columns]."""
    x = np.ones((*size, columns))
    x[..., 1:] = rng.standard_normal((*size, columns - 1))
    return x


def _gamma():
    def loglik(p, y):
        return stats.gamma.logpdf(y, p["shape"], scale=p["scale"])

    def simulate(key, p, design):
        return p["scale"] * je.random.gamma(key, p["shape"], (design.n,))

    def sample(rng, p, size):
        return rng.gamma(p["shape"], p["scale"], size)

    return Workload(
        "gamma",
        loglik,
        {"shape": 1.0, "scale": 1.0},
        simulate,
        sample,
        truth={"shape": 2.0, "scale": 1.5},
        n=200,
        replicates=24_000,
        ranges={"shape": "positive", "scale": "positive"},
        peer=peers.GAMMA,
    )


def _weibull():
    follow_up = 6.0  # Censoring times are uniform up to this, which censors three rows in ten.

    def loglik(p, obs):
        k, z = p["shape"], obs["time"] / p["scale"]
        return obs["event"] * (jnp.log(k / p["scale"]) + (k - 1) * jnp.log(z)) - z**k

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        life = p["scale"] * je.random.exponential(first, (design.n,)) ** (1 / p["shape"])
        end = follow_up * je.random.uniform(second, (design.n,))
        return {"time": jnp.minimum(life, end), "event": (life <= end).astype(float)}

    def sample(rng, p, size):
        life = p["scale"] * rng.standard_exponential(size) ** (1 / p["shape"])
        end = follow_up * rng.random(size)
        return {"time": np.minimum(life, end), "event": (life <= end).astype(float)}

    return Workload(
        "weibull",
        loglik,
        {"shape": 1.0, "scale": 1.0},
        simulate,
        sample,
        truth={"shape": 1.5, "scale": 2.0},
        n=200,
        replicates=12_000,
        ranges={"shape": "positive", "scale": "positive"},
        peer=peers.WEIBULL,
    )


def _student():
    def loglik(p, y):
        return stats.t.logpdf(y, p["df"], loc=p["loc"], scale=p["scale"])

    def simulate(key, p, design):
        return p["loc"] + p["scale"] * je.random.t(key, p["df"], (design.n,))

    def sample(rng, p, size):
        return p["loc"] + p["scale"] * rng.standard_t(p["df"], size)

    return Workload(
        "student",
        loglik,
        {"loc": 0.0, "scale": 1.0, "df": 1.0},
        simulate,
        sample,
        truth={"loc": 0.5, "scale": 1.5, "df": 4.0},
        n=500,
        replicates=3_000,
        ranges={"scale": "positive", "df": "positive"},
        peer=peers.STUDENT,
    )


def _logit():
    def loglik(p, obs):
        eta = obs["x"] @ p["beta"]
        return obs["y"] * eta - jnp.logaddexp(0.0, eta)

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        x = simulate_covariates(first, design.n, len(p["beta"]))
        y = je.random.bernoulli(second, jax.nn.sigmoid(x @ p["beta"]))
        return {"x": x, "y": y.astype(float)}

    def sample(rng, p, size):
        x = sample_covariates(rng, size, len(p["beta"]))
        return {"x": x, "y": (rng.random(size) < 1 / (1 + np.exp(-x @ p["beta"]))).astype(float)}

    return Workload(
        "logit",
        loglik,
        {"beta": np.zeros(10)},
        simulate,
        sample,
        truth={"beta": np.linspace(-0.5, 0.5, 10)},
        n=1000,
        replicates=2_000,
        peer=peers.LOGIT,
    )


def _negative_binomial():
    # Not `stats.nbinom`: that goes through `betaln`, which slows the baselines tenfold.
    def loglik(p, obs):
        y, size, mean = obs["y"], p["size"], jnp.exp(obs["x"] @ p["beta"])
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        return ways + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        x = simulate_covariates(first, design.n, len(p["beta"]))
        chance = p["size"] / (p["size"] + jnp.exp(x @ p["beta"]))
        return {"x": x, "y": je.random.negative_binomial(second, p["size"], chance)}

    def sample(rng, p, size):
        x = sample_covariates(rng, size, len(p["beta"]))
        chance = p["size"] / (p["size"] + np.exp(x @ p["beta"]))
        return {"x": x, "y": rng.negative_binomial(p["size"], chance)}

    return Workload(
        "negbin",
        loglik,
        {"beta": np.zeros(5), "size": 1.0},
        simulate,
        sample,
        truth={"beta": np.array([1.0, 0.3, -0.2, 0.1, 0.4]), "size": 2.0},
        n=500,
        replicates=2_000,
        ranges={"size": "positive"},
        peer=peers.NEGATIVE_BINOMIAL,
    )


def _mixture():
    def loglik(p, y):
        return jnp.logaddexp(
            jnp.log(p["weight"]) + stats.norm.logpdf(y, p["mean1"], p["sd1"]),
            jnp.log1p(-p["weight"]) + stats.norm.logpdf(y, p["mean2"], p["sd2"]),
        )

    def mixed(where, first, z, p):
        return where(first, p["mean1"] + p["sd1"] * z, p["mean2"] + p["sd2"] * z)

    def simulate(key, p, design):
        first, second = jax.random.split(key)
        chosen = je.random.bernoulli(first, p["weight"], (design.n,))
        return mixed(jnp.where, chosen, je.random.normal(second, (design.n,)), p)

    def sample(rng, p, size):
        return mixed(np.where, rng.random(size) < p["weight"], rng.standard_normal(size), p)

    return Workload(
        "mixture",
        loglik,
        {"weight": 0.5, "mean1": -1.0, "mean2": 1.0, "sd1": 1.0, "sd2": 1.0},
        simulate,
        sample,
        truth={"weight": 0.4, "mean1": -1.5, "mean2": 2.0, "sd1": 0.8, "sd2": 1.2},
        n=500,
        replicates=1_600,
        ranges={"weight": "unit", "sd1": "positive", "sd2": "positive"},
        peer=peers.MIXTURE,
    )


WORKLOADS = (_gamma(), _weibull(), _student(), _logit(), _negative_binomial(), _mixture())
