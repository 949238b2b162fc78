"""Each sampler against SciPy's law, over its whole range, with scalar and per-row parameters."""

import functools

import jax
import numpy as np
import pytest
from scipy import special, stats

import jaxest as je

KEYS = jax.random.split(jax.random.key(2024), 100)
ROWS = 1000
# With about 250 seeded tests, a right sampler fails one of them for 1 seed in 400.
LEVEL = 1e-5

SHAPES = [1e-2, 0.1, 0.5, 0.999, 1.0, 1.5, 4.0, 100.0, 1e4, 1e8]
CASES = {
    "loggamma": (stats.loggamma, [(a,) for a in [1e-4, *SHAPES[:-1]]]),
    "gamma": (stats.gamma, [(a,) for a in [*SHAPES, 1e14]]),
    "chisquare": (stats.chi2, [(2 * a,) for a in SHAPES]),
    "t": (stats.t, [(df,) for df in [0.05, *SHAPES[1:]]]),
    "beta": (
        stats.beta,
        [(0.01, 1), (0.01, 1e8), (0.5, 0.5), (1, 1), (2, 3), (300, 0.7), (1e8, 1e8), (3, 1e8)],
    ),
    "poisson": (
        stats.poisson,
        [(rate,) for rate in [1e-3, 0.3, 2, 9.999, 10, 14.05, 31.5, 1e3, 1e5, 1e8 + 0.5, 1e12]],
    ),
    "binomial": (
        stats.binom,
        [
            *[(1, 0.3), (5, 0.999), (19, 0.5), (20, 0.5), (45, 0.77), (1000, 0.3), (1e6, 1e-3)],
            *[(1e12, 1e-15), (1e12, 9e-12), (1e12, 2e-11), (1e12, 0.5), (1e12, 1 - 1e-9)],
        ],
    ),
    "negative_binomial": (
        stats.nbinom,
        [(0.01, 0.5), (0.01, 1e-6), (1, 0.999), (2.5, 0.2), (3, 1e-11), (50, 0.5), (1e8, 0.3)],
    ),
}
COUNTS = {"poisson", "binomial", "negative_binomial"}


@functools.cache
def simulator(name):
    sampler = getattr(je.random, name)
    return jax.jit(jax.vmap(lambda key, params: sampler(key, *params, (ROWS,)), (0, None)))


def uniformised(name, draws, params):
    """The probability integral transform, spread at random over each atom."""
    law = CASES[name][0](*params)
    if name in COUNTS:
        low, high = law.cdf(draws - 1), law.cdf(draws)
    elif name in {"gamma", "chisquare", "beta"}:
        # Draws below the smallest normal float round to zero.
        high = law.cdf(np.maximum(draws, 4 * np.finfo(float).tiny))
        low = np.where(draws == 0, 0, high)
    else:
        low = high = law.cdf(draws)
    return low + (high - low) * np.random.default_rng(0).random(draws.shape)


def assert_uniform(values):
    """Kolmogorov-Smirnov for the bulk, and chi-square on bins that reach into the tails."""
    assert stats.kstest(values.ravel(), "uniform").pvalue > LEVEL
    edges = special.ndtr([-np.inf, *np.linspace(-3.3, 3.3, 23), np.inf])
    observed = np.histogram(values, edges)[0]
    assert stats.chisquare(observed, np.diff(edges) * values.size).pvalue > LEVEL


@pytest.mark.parametrize(
    ("name", "params"), [(name, params) for name in CASES for params in CASES[name][1]], ids=str
)
def test_scalar_parameters(name, params):
    draws = np.asarray(simulator(name)(KEYS, tuple(map(float, params)))).ravel()
    if max(params) >= 1e8 and name in {"gamma", "chisquare", "poisson"}:
        # SciPy's incomplete gamma is slow here, and the cube root is normal to 1e-8 or better.
        a = params[0] / (2 if name == "chisquare" else 1)
        if name == "poisson":
            draws = draws + np.random.default_rng(0).uniform(-0.5, 0.5, draws.shape)
        root = np.cbrt(draws / params[0])
        assert_uniform(special.ndtr((root - 1 + 1 / (9 * a)) * 3 * np.sqrt(a)))
    else:
        # The incomplete beta function is slow for large arguments.
        assert_uniform(uniformised(name, draws[: 20_000 if max(params) >= 1e8 else None], params))


@pytest.mark.parametrize("name", CASES)
def test_rows_of_different_regimes(name):
    cases = [params for params in CASES[name][1] if max(params) < 1e8]
    params = np.array(cases, float)[np.arange(ROWS) % len(cases)].T
    values = uniformised(name, np.asarray(simulator(name)(KEYS, tuple(params))), params)
    assert_uniform(values)
    for first in range(len(cases)):
        assert stats.kstest(values[:, first :: len(cases)].ravel(), "uniform").pvalue > LEVEL
    scores = special.ndtri(values)
    for products in scores[1:] * scores[:-1], scores[:, 1:] * scores[:, :-1]:
        assert abs(products.mean()) < 4.5 / np.sqrt(products.size)


@pytest.mark.parametrize(
    ("name", "law"),
    [("normal", stats.norm), ("uniform", stats.uniform), ("exponential", stats.expon)],
)
def test_plain_laws_with_consecutive_seeds(name, law):
    keys = jax.vmap(jax.random.key)(np.arange(500))
    assert_uniform(law.cdf(jax.vmap(lambda key: getattr(je.random, name)(key, (1000,)))(keys)))


def test_bernoulli():
    p = np.array([0, 1e-3, 0.3, 1])
    draws = np.asarray(je.random.bernoulli(KEYS[0], p, (100_000, 4)))
    assert np.all(abs(draws.mean(0) - p) <= 4.5 * np.sqrt(p * (1 - p) / 100_000))


@pytest.mark.parametrize("a", [1e-2, 1e-4])
def test_beta_when_both_gammas_underflow(a):
    draws = np.asarray(simulator("beta")(KEYS, (a, 2 * a))).ravel()
    edges = np.array([0, 1e-300, 1e-100, 1e-10, 0.5, 1 - 1e-10, 1])
    expected = np.diff(stats.beta.cdf(edges, a, 2 * a)) * draws.size
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > LEVEL
