"""The gamma, beta and Student t tails against mpmath and SciPy."""

import jax
import mpmath
import numpy as np
import pytest
from scipy import special as scipy_special
from scipy import stats

from jaxest import special
from jaxest.numerics.tails import beta_tails, gamma_tails, t_tails
from tests.numerics.derivatives import assert_matches, by_jax

INF, NAN = np.inf, np.nan
# A derivative that is exactly zero comes out as a difference of trigammas, each this accurate.
LGAMMA_ERROR = 1e-14


def log_tails(tail, is_upper):
    """(lower, upper) from one tail, which must be the smaller to keep the other's digits."""
    pair = mpmath.log(tail), mpmath.log1p(-tail)
    return pair[::-1] if is_upper else pair


def exact_gamma(a, x):
    if x > a + 10 * mpmath.sqrt(a):
        return log_tails(mpmath.gammainc(a, x, regularized=True), True)
    kernel = mpmath.exp(a * mpmath.log(x) - x - mpmath.loggamma(a + 1))
    return log_tails(kernel * mpmath.hyp1f1(1, a + 1, x, maxterms=10**6), False)


def exact_beta(a, b, x):
    is_upper = x > (a + 1) / (a + b + 2)
    a, b, x = (b, a, 1 - x) if is_upper else (a, b, x)
    term = x**a * (1 - x) ** b / (a * mpmath.beta(a, b))
    total, n = term, 0
    while term > total * mpmath.eps:
        term *= (a + b + n) * x / (a + 1 + n)
        total, n = total + term, n + 1
    return log_tails(total, is_upper)


def exact_t(t, df):
    if t * t < 50:
        density = 1 / (mpmath.sqrt(df) * mpmath.beta(df / 2, 0.5))
        return log_tails(0.5 + t * density * mpmath.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df), 0)
    return log_tails(mpmath.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2, t > 0)


# Whole shapes end the fraction early, and the branches meet at x = a + 1 and at t^2 = df.
GAMMA = [(0.01, 1e-30), (0.01, 0.9), (0.01, 1.1), (1, 0.5), (1, 3), (2, 3), (3, 7), (2.5, 1e8)]
GAMMA += [(31.5, 40), (500, 3), (1e6, 1e6), (1e6, 1.002e6), (7e6, 6.987e6)]
BETA = [(2, 2, 0.5), (1, 1, 0.3), (3, 1, 0.9), (0.01, 0.02, 0.4), (0.01, 1e6, 1e-7), (5, 3, 1e-12)]
BETA += [(2, 4000, 0.6), (1e6, 2.5, 1 - 1e-6), (1e4, 3e4, 0.251), (40, 0.5, 0.2)]
STUDENT = [(0, 3), (1e-9, 1), (1, 1), (-2, 4), (1.5, 0.02), (-1e100, 2.5), (30, 300), (-2.5, 1e4)]


@pytest.mark.parametrize(
    ("tails", "exact", "points"),
    [
        (gamma_tails, exact_gamma, GAMMA),
        (beta_tails, exact_beta, BETA),
        (t_tails, exact_t, STUDENT),
    ],
    ids=["gamma", "beta", "t"],
)
def test_both_tails_and_two_derivatives_match_mpmath(tails, exact, points):
    found = by_jax(tails, points)
    for side in (0, 1):
        assert_matches(found[:, side], lambda *x, i=side: exact(*x)[i], points, 1e-9, LGAMMA_ERROR)


def test_third_derivative_in_the_shape():
    third = jax.jit(jax.grad(jax.grad(jax.grad(special.log_gammaincc))))(2.0, 4.0)
    expected = mpmath.diff(lambda a: mpmath.log(mpmath.gammainc(a, 4, regularized=True)), 2, 3)
    assert third == pytest.approx(float(expected), rel=1e-10)


def test_incomplete_functions_match_scipy_over_a_wide_range():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-2, 5, (2, 500))
    level = rng.uniform(size=500) ** 8
    x = np.maximum(scipy_special.gammainccinv(a, level), 1e-300)
    share = np.maximum(scipy_special.betaincinv(a, b, level), 1e-300)
    cases = {"gammainc": (a, x), "gammaincc": (a, x)}
    cases |= {"betainc": (a, b, share), "betaincc": (a, b, share)}
    for name, arguments in cases.items():
        expected = getattr(scipy_special, name)(*arguments)
        np.testing.assert_allclose(getattr(special, name)(*arguments), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "shapes"), [("gamma", [2.5]), ("chi2", [3]), ("beta", [2, 0.7]), ("t", [4])]
)
def test_laws_match_scipy_inside_and_outside_the_support(law, shapes):
    x = np.array([-INF, -3, 1, 1.5, 2.9, 3, 9, INF, NAN, 2, 2])
    scale = np.array([2.0] * 10 + [-1])
    shapes = [np.array([shape] * 9 + [0.0, shape]) for shape in shapes]
    for tail in ("logcdf", "logsf"):
        expected = getattr(getattr(stats, law), tail)(x, *shapes, 1, scale)
        found = getattr(special, f"{law}_{tail}")(x, *shapes, 1, scale)
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_t_reaches_the_normal_and_cauchy_laws():
    x = np.array([-1e200, -30, -2, -1, -1e-3, 0, 0.5, 1.7, 1.8, 8, 1e200])
    np.testing.assert_allclose(special.t_cdf(x, np.full(11, INF)), stats.norm.cdf(x), rtol=1e-12)
    np.testing.assert_allclose(special.t_sf(x, np.ones(11)), np.arctan2(1, x) / np.pi, rtol=1e-12)


def test_an_interval_from_zero_to_infinity_has_zero_derivatives():
    def mass(a, scale):
        ends = jax.numpy.exp(special.gamma_logcdf(np.array([0, INF]), a, scale=scale))
        return ends[1] - ends[0]

    assert jax.jit(jax.value_and_grad(mass, (0, 1)))(0.5, 2.0) == (1, (0, 0))


def test_what_cannot_be_accurate_is_nan_and_leaves_its_neighbours_alone():
    a, x = np.full(11, 2.5), np.linspace(0.1, 9, 11)
    alone = special.gammaincc(a, x)
    a, x = np.r_[1e15, 1e-12, 1e8, a[3:]], np.r_[1e15, 0.5, 1e8, x[3:]]
    mixed = special.gammaincc(a, x)
    assert np.isnan(mixed[:2]).all()
    assert mixed[2] == pytest.approx(0.5 - 1 / (3 * np.sqrt(2 * np.pi * 1e8)), rel=1e-11)
    np.testing.assert_array_equal(mixed[3:], alone[3:])
