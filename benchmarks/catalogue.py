"""A call of every public function, beside the same job in another library or in plain code.

The models here, a Poisson regression and a Gumbel law, are not ones that anything was tuned on.
"""

import tempfile
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats
from jax.scipy import stats
lazy from iminuit import Minuit
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.figure import Figure
lazy from statsmodels.discrete.discrete_model import Poisson
lazy from statsmodels.tools.numdiff import approx_fprime

import jaxest as je

BETA = np.array([0.5, 0.3, -0.2, 0.1])
TRUTH = {"loc": 1.0, "scale": 2.0}
_DATASETS, _REPLICATES = 100, 200
# As many rows as `je.expected_information` draws.
_DRAWS = 2**20
_ADAM = optax.adam(0.05)
_ADAM_STEPS = 300


def _poisson(p, obs):
    return stats.poisson.logpmf(obs["y"], jnp.exp(obs["x"] @ p["beta"]))


def _gumbel(p, y):
    z = (y - p["loc"]) / p["scale"]
    return -z - jnp.exp(-z) - jnp.log(p["scale"])


def _simulate_gumbel(key, p, design):
    return p["loc"] - p["scale"] * jnp.log(je.random.exponential(key, (design.n,)))


def _gumbel_in_numpy(y, loc, scale):
    z = (y - loc) / scale
    return np.sum(-z - np.exp(-z) - np.log(scale), axis=-1)


POISSON = je.Model(_poisson, {"beta": np.zeros(4)})
_DECLARED = {"loc": 0.0, "scale": je.positive(1.0)}
GUMBEL = je.Model(_gumbel, _DECLARED, simulate=_simulate_gumbel)
EXACT_GUMBEL = je.Model(_gumbel, _DECLARED, support=je.Reals())


class Inputs:
    """Datasets of `n` rows, and the results that other functions start from."""

    def __init__(self, n, seed):
        rng = np.random.default_rng(seed)
        self.n, self.seed, self.rng = n, seed, rng
        self.x = np.column_stack([np.ones(n), rng.normal(size=(n, 3))])
        self.counts = rng.poisson(np.exp(self.x @ BETA), (_DATASETS, n))
        self.data = {"x": self.x, "y": self.counts[0]}
        self.y = rng.gumbel(*TRUTH.values(), n)
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)

    def glm(self, y=None, rows=slice(None), columns=slice(None)):
        y = self.counts[0] if y is None else y
        return Poisson(y[rows], self.x[rows, columns], check_rank=False)

    @cached_property
    def fit(self):
        return je.fit(POISSON, self.data)

    @cached_property
    def null(self):
        return je.fit(POISSON, self.data, fixed={"beta[3]": 0.0})

    @cached_property
    def peer_fit(self):
        return self.glm().fit(disp=False)

    @cached_property
    def peer_null(self):
        return self.glm(columns=slice(3)).fit(disp=False)

    @cached_property
    def minuit(self):
        y = self.counts[0]
        return Minuit(lambda b: 2 * (np.exp(self.x @ b).sum() - y @ self.x @ b), BETA).migrad()

    @cached_property
    def study(self):
        # Of a copy, which leaves the model's own first call to be timed.
        return _study(self, replace(GUMBEL), store=self.folder / "store")


def _ratio(p):
    return p["beta"][1] / p["beta"][2]


def _delta_by_hand(given):
    slopes = approx_fprime(given.peer_fit.params, lambda b: b[1] / b[2], centered=True)
    return np.sqrt(slopes @ given.peer_fit.cov_params() @ slopes)


def _lr_by_hand(given):
    full, null = (fit.model.loglike(fit.params) for fit in (given.peer_fit, given.peer_null))
    return scipy.stats.chi2.sf(2 * (full - null), 1)


def _compare_by_hand(given):
    fits = (given.peer_null, given.peer_fit)
    table = pd.DataFrame([{"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic} for fit in fits])
    weights = np.exp((table["aic"].min() - table["aic"]) / 2)
    return table.assign(weight=weights / weights.sum())


def _bootstrap_by_hand(given):
    resamples = given.rng.integers(given.n, size=(_DATASETS, given.n))
    return np.std([given.glm(rows=rows).fit(disp=False).params for rows in resamples], axis=0)


@jax.jit
def _adam_by_hand(data):
    def loss(beta):
        return -jax.vmap(_poisson, (None, 0))({"beta": beta}, data).mean()

    def step(_, state):
        change, memory = _ADAM.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + change, memory

    start = jnp.zeros(4)
    beta = jax.lax.fori_loop(0, _ADAM_STEPS, step, (start, _ADAM.init(start)))[0]
    return beta, jnp.linalg.inv(len(data["y"]) * jax.hessian(loss)(beta))


@jax.jit
def _information_by_hand(seed):
    """Both forms of a row's information, and the mean score."""
    y = TRUTH["loc"] + TRUTH["scale"] * jax.random.gumbel(jax.random.key(seed), (_DRAWS,))

    def loglik(theta, y):
        return _gumbel(dict(zip(TRUTH, theta, strict=True)), y)

    theta = jnp.array(list(TRUTH.values()))
    scores = jax.vmap(jax.grad(loglik), (None, 0))(theta, y)
    curvature = jax.vmap(jax.hessian(loglik), (None, 0))(theta, y).mean(axis=0)
    return scores.T @ scores / _DRAWS, -curvature, scores.mean(axis=0)


def _information_by_quadrature(_):
    def integrand(z):
        score = np.array([1 - np.exp(-z), z - z * np.exp(-z) - 1]) / TRUTH["scale"]
        return np.outer(score, score) * np.exp(-z - np.exp(-z))

    return np.linalg.inv(scipy.integrate.quad_vec(integrand, -6, np.inf, epsrel=1e-8)[0])


def _draws(given):
    return given.rng.gumbel(*TRUTH.values(), (_REPLICATES, given.n))


def _study(given, model=GUMBEL, **options):
    return je.study(model, TRUTH, n=given.n, replicates=_REPLICATES, seed=given.seed, **options)


def _log_prior(p):
    return -jnp.log(p["scale"])


def _mode_by_hand(given):
    def loss(theta):
        return theta[1] - _gumbel_in_numpy(given.y, theta[0], np.exp(theta[1]))

    return scipy.optimize.minimize(loss, np.zeros(2))


def _posterior_mean_by_hand(given):
    mode, nodes = _mode_by_hand(given), np.linspace(-8, 8, 64)
    locs, logs = mode.x[:, None] + np.sqrt(np.diag(mode.hess_inv))[:, None] * nodes
    heights = np.array([_gumbel_in_numpy(given.y, locs[:, None], np.exp(log)) for log in logs])
    weights = scipy.special.softmax(heights)
    return weights.sum(axis=0) @ locs, weights.sum(axis=1) @ np.exp(logs)


def _first_value(y):
    return {"loc": y[0]}


def _shuffled(key, y):
    return jnp.roll(y, jax.random.randint(key, (), 0, len(y)))


def _rao_blackwell_by_hand(given):
    return np.mean([np.roll(given.y, shift)[0] for shift in given.rng.integers(given.n, size=1000)])


@cache
def _estimators():
    return {
        "Moments": je.Moments(lambda y: [y, y**2]),
        "MAP": je.MAP(_log_prior),
        "PosteriorMean": je.PosteriorMean(_log_prior),
        "RaoBlackwell": je.RaoBlackwell(_first_value, _shuffled),
        "t": je.classical.t_interval("loc"),
    }


def _estimate(name, given):
    return je.estimate(EXACT_GUMBEL, given.y, _estimators()[name]).params


def _drawn(draw):
    figure = Figure()
    draw(ax=figure.subplots())
    FigureCanvasAgg(figure).draw()


def _histogram(given, ax):
    ax.hist(given.y[:_REPLICATES], 30, density=True, label="estimates")
    ax.plot(np.linspace(-4, 4), scipy.stats.norm.pdf(np.linspace(-4, 4)), label="normal")
    ax.set(xlabel="estimate", ylabel="density")
    ax.legend()


_AT = {"beta": BETA}
# Name: (jaxest's call, the peer's name, its call). Each call is a function of the `Inputs`.
CALLS = {
    "loglik": (
        lambda g: je.loglik(POISSON, _AT, g.data),
        "statsmodels",
        lambda g: g.glm().loglike(BETA),
    ),
    "score": (
        lambda g: je.score(POISSON, _AT, g.data),
        "statsmodels",
        lambda g: g.glm().score(BETA),
    ),
    "observed_information": (
        lambda g: je.observed_information(POISSON, _AT, g.data),
        "statsmodels",
        lambda g: g.glm().hessian(BETA),
    ),
    "expected_information": (
        lambda g: je.expected_information(GUMBEL, TRUTH, n=g.n, seed=g.seed),
        "JAX",
        lambda g: _information_by_hand(g.seed),
    ),
    "crb": (
        lambda g: je.crb(GUMBEL, TRUTH, n=g.n, seed=g.seed),
        "JAX",
        lambda g: _information_by_hand(g.seed),
    ),
    "crb, by support": (
        lambda g: je.crb(EXACT_GUMBEL, TRUTH, n=g.n),
        "SciPy",
        _information_by_quadrature,
    ),
    "check": (
        lambda g: je.check(GUMBEL, TRUTH, n=g.n, seed=g.seed),
        "JAX",
        lambda g: _information_by_hand(g.seed),
    ),
    "exponential_family": (lambda g: je.exponential_family(GUMBEL, TRUTH, n=g.n), None, None),
    "simulate": (
        lambda g: je.simulate(GUMBEL, TRUTH, n=g.n, seed=g.seed, replicates=_REPLICATES),
        "NumPy",
        _draws,
    ),
    "replicate": (
        lambda g: je.replicate(GUMBEL, jnp.std, TRUTH, n=g.n, seed=g.seed, replicates=_REPLICATES),
        "NumPy",
        lambda g: _draws(g).std(axis=1),
    ),
    "fit": (
        lambda g: je.fit(POISSON, g.data).se,
        "statsmodels",
        lambda g: g.glm().fit(disp=False).bse,
    ),
    "fit, by Adam": (
        lambda g: je.fit(POISSON, g.data, optimizer=_ADAM).se,
        "optax",
        lambda g: _adam_by_hand(g.data),
    ),
    "fit_many": (
        lambda g: je.fit_many(POISSON, {"y": g.counts}, design={"x": g.x}).se,
        "statsmodels",
        lambda g: [g.glm(y).fit(disp=False).bse for y in g.counts],
    ),
    "Fit.summary": (
        lambda g: str(g.fit.summary()),
        "statsmodels",
        lambda g: str(g.peer_fit.summary()),
    ),
    "delta": (lambda g: je.delta(g.fit, _ratio).se, "statsmodels", _delta_by_hand),
    "profile": (
        lambda g: je.profile(g.fit, "beta").interval,
        "iminuit",
        lambda g: g.minuit.minos(cl=0.95),
    ),
    "region": (
        lambda g: je.region(g.fit, ["beta[1]", "beta[2]"]),
        "iminuit",
        lambda g: g.minuit.mncontour("x1", "x2", cl=0.95, size=64),
    ),
    "lr_test": (lambda g: je.lr_test(g.null, g.fit).pvalue, "statsmodels", _lr_by_hand),
    "wald_test": (
        lambda g: je.wald_test(g.fit, "beta[3]").pvalue,
        "statsmodels",
        lambda g: g.peer_fit.wald_test(np.eye(4)[3:], scalar=True).pvalue,
    ),
    "score_test": (
        lambda g: je.score_test(g.null).pvalue,
        "statsmodels",
        lambda g: g.peer_null.score_test(exog_extra=g.x[:, 3:]),
    ),
    "compare": (lambda g: je.compare([g.null, g.fit]), "pandas", _compare_by_hand),
    "bootstrap": (
        lambda g: je.bootstrap(g.fit, _DATASETS, seed=g.seed).se,
        "statsmodels",
        _bootstrap_by_hand,
    ),
    "estimate, Moments": (
        partial(_estimate, "Moments"),
        "SciPy",
        lambda g: scipy.stats.gumbel_r.fit(g.y, method="MM"),
    ),
    "estimate, MAP": (partial(_estimate, "MAP"), "SciPy", _mode_by_hand),
    "estimate, PosteriorMean": (
        partial(_estimate, "PosteriorMean"),
        "NumPy",
        _posterior_mean_by_hand,
    ),
    "estimate, RaoBlackwell": (partial(_estimate, "RaoBlackwell"), "NumPy", _rao_blackwell_by_hand),
    "estimate, t_interval": (
        partial(_estimate, "t"),
        "SciPy",
        lambda g: scipy.stats.ttest_1samp(g.y, 0.0).confidence_interval(),
    ),
    "study": (
        lambda g: _study(g).table(),
        "SciPy",
        lambda g: np.var([scipy.stats.gumbel_r.fit(y) for y in _draws(g)], axis=0),
    ),
    "load_study": (
        lambda g: je.load_study(g.folder / "store"),
        "pandas",
        lambda g: pd.read_parquet(g.folder / "store" / "blocks"),
    ),
    "plot.standardised": (
        lambda g: _drawn(partial(je.plot.standardised, g.study, "loc")),
        "matplotlib",
        lambda g: _drawn(partial(_histogram, g)),
    ),
    "report": (lambda g: je.report(g.study, g.folder / "report.html"), None, None),
    "special.t_logsf": (
        lambda g: je.special.t_logsf(g.y, 4.5),
        "SciPy",
        lambda g: scipy.stats.t.logsf(g.y, 4.5),
    ),
    "special.gamma_logsf": (
        lambda g: je.special.gamma_logsf(g.y, 2.5, -5.0),
        "SciPy",
        lambda g: scipy.stats.gamma.logsf(g.y, 2.5, -5.0),
    ),
}
