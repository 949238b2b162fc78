"""Users' `jax.scipy` calls through `repaired`: against mpmath where JAX is wrong, else JAX."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.special
from jax.scipy import special, stats

import jaxest as je
from jaxest.engine import repairs
from jaxest.engine.jaxprs import equations
from jaxest.engine.rewrite import repaired
from tests.numerics.derivatives import assert_matches, by_jax


def replacements(function, *arguments):
    return [repairs.recognise(eqn) for eqn in equations(jax.make_jaxpr(function)(*arguments))]


def t_density(y, df):
    return (1 + y * y / df) ** (-(df + 1) / 2) / (mpmath.sqrt(df) * mpmath.beta(df / 2, 0.5))


# Each likelihood: as a user writes it, in mpmath, and the parameters to compare at.
LIKELIHOODS = {
    "censored gamma": (
        lambda a, s: (
            stats.gamma.logpdf(1.5, a, scale=s)
            + stats.gamma.logsf(jnp.array([-1.0, 0.0, 4.0]), a, scale=s).sum()
        ),
        lambda a, s: mpmath.log(
            1.5 ** (a - 1) * mpmath.exp(-1.5 / s) / (s**a * mpmath.gamma(a))
            * mpmath.gammainc(a, 4 / s, regularized=True)
        ),
        [(2, 1.5), (0.5, 9), (1, 1e-3)],
    ),
    "censored beta": (
        lambda a, b: stats.beta.logpdf(0.3, a, b) + stats.beta.logsf(0.75, a, b),
        lambda a, b: mpmath.log(
            0.3 ** (a - 1) * (1 - mpmath.mpf(0.3)) ** (b - 1) / mpmath.beta(a, b)
            * mpmath.betainc(b, a, 0, 0.25, regularized=True)
        ),
        [(2, 2), (1, 1), (8, 8), (7.5, 12), (3, 900), (1500, 1500)],
    ),
    "censored t": (
        lambda df, s: stats.t.logpdf(1.0, df, scale=s) + je.special.t_logsf(3.0, df, scale=s),
        lambda df, s: mpmath.log(
            t_density(1 / s, df) / s
            * mpmath.betainc(df / 2, 0.5, 0, df / (df + 9 / s**2), regularized=True) / 2
        ),
        [(1, 1), (4, 2.5), (60, 0.1)],
    ),
    "beta-binomial": (
        lambda a, b: stats.betabinom.logpmf(2, 4, a, b),
        lambda a, b: mpmath.log(6 * mpmath.beta(a + 2, b + 2) / mpmath.beta(a, b)),
        [(2, 2), (9, 20)],
    ),
    "normal tail": (
        lambda x: stats.norm.logsf(x) + jnp.log(special.erfc(x)),
        lambda x: mpmath.log(mpmath.ncdf(-x) * mpmath.erfc(x)),
        [(1e4,), (-2,)],
    ),
    "von Mises": (
        lambda concentration: stats.vonmises.logpdf(1.0, concentration),
        lambda k: k * mpmath.cos(1) - mpmath.log(2 * mpmath.pi * mpmath.besseli(0, k)),
        [(0,), (1e-9,), (3,), (1e4,)],
    ),
    "zero count at zero rate": (
        lambda rate: stats.poisson.logpmf(0, rate) + stats.binom.logpmf(0, 5, rate),
        lambda rate: -rate + 5 * mpmath.log1p(-rate),
        [(0,), (0.5,)],
    ),
    "zero dose": (
        lambda scale, slope: jnp.sum((jnp.array([0.0, 3.0]) / scale) ** slope) + scale**2.0,
        lambda scale, slope: (3 / scale) ** slope + scale**2,
        [(2, 0.5), (2, 1), (2, 1.5)],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_likelihoods_and_their_hessians_match_mpmath(name):
    function, exact, points = LIKELIHOODS[name]
    assert_matches(by_jax(repaired(function), points)[:, 0], exact, points, rtol=1e-9, atol=1e-13)


EDGES = [0.0, 0.25, 1.0, 2.0, 3.5, -1.0, -2.5, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(
    "name", ["gammainc", "gammaincc", "betainc", "xlogy", "xlog1py", "gammaln", "log_ndtr", "i1"]
)
def test_values_agree_with_jax_on_the_whole_line(name):
    function = getattr(special, name)
    count = {"betainc": 3, "gammaln": 1, "log_ndtr": 1, "i1": 1}.get(name, 2)
    arguments = np.array(list(itertools.product(EDGES, repeat=count))).T
    expected = np.asarray(jax.jit(function)(*arguments))
    found = np.asarray(jax.jit(repaired(function))(*arguments))
    if name.startswith("gammainc"):
        # At a zero or infinite shape the value is a convention, and SciPy's decides.
        limit = np.isin(arguments[0], [0, np.inf])
        expected = np.where(limit, getattr(scipy.special, name)(*arguments), expected)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_binomial_values_are_unchanged_at_certain_outcomes():
    grid = np.array(list(itertools.product([0, 1, 0.5, 7, 8], [0, 7], [0, 0.3, 1]))).T
    found = jax.jit(repaired(stats.binom.logpmf))(*grid)
    np.testing.assert_allclose(found, jax.jit(stats.binom.logpmf)(*grid), rtol=1e-13)


def test_betaln_agrees_with_jax_for_negative_arguments():
    a, b = np.array([-2.5, -0.5, 3.0, 0.0, np.nan]), np.array([4.0, -0.25, -1.0, 2.0, 1.0])
    np.testing.assert_allclose(repaired(special.betaln)(a, b), special.betaln(a, b), rtol=1e-12)


@pytest.mark.parametrize("axes", [(0, 0), (0, 1), (1, None), (None, 0)])
@pytest.mark.parametrize("ranks", [(1, 1), (1, 2), (2, 2)])
def test_calls_under_a_users_vmap_keep_their_axes(axes, ranks):
    axes = [min(axis, rank - 1) if axis else axis for axis, rank in zip(axes, ranks, strict=True)]
    a, b = (np.arange(1.0, 3**rank + 1).reshape((3,) * rank) / 2 for rank in ranks)
    mapped = jax.vmap(special.xlogy, axes)
    np.testing.assert_allclose(repaired(mapped)(a, b), mapped(a, b), rtol=1e-13)


@pytest.mark.parametrize("name", repairs.FUNCTIONS)
def test_jax_still_has_the_names_that_are_recognised(name):
    found = replacements(
        getattr(jnp if name == "logaddexp" else special, name),
        *[1.0] * (1 if name == "log_ndtr" else 2),
    )
    assert repairs.FUNCTIONS[name] in found


def test_jax_still_has_the_primitives_that_are_recognised():
    def calls(x):
        one = [special.i0e, special.i1e, special.digamma, special.gammaln, special.erfc]
        two = [special.gammainc, special.gammaincc, jnp.power]
        return [f(x) for f in one], [f(x, x) for f in two], special.betainc(x, x, x)

    names = {eqn.primitive.name for eqn in equations(jax.make_jaxpr(calls)(0.5))}
    assert names >= {*repairs.PRIMITIVES, *repairs.LOG_OF}


def test_a_users_functions_of_the_same_names_are_left_alone():
    @jax.jit
    def betaln(a, b):
        return jnp.minimum(a, b) * jnp.maximum(a, b) * jnp.sign(a) * (a < b) * (a > 0)

    @jax.custom_jvp
    def xlogy(x, y):
        return x + y

    xlogy.defjvp(lambda primals, tangents: (sum(primals), sum(tangents)))
    assert not any(replacements(lambda a, b: betaln(a, b) + xlogy(a, b), 1.0, 2.0))
