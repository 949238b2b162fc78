"""lgamma and its derivatives against mpmath, and against JAX and SciPy at the special values."""

import jax
import mpmath
import numpy as np
import pytest
from jax import lax
from scipy import special

from jaxest.numerics.gamma import digamma, lgamma, trigamma

POINTS = np.concatenate(
    [
        np.geomspace(1e-60, 1e60, 25),
        np.random.default_rng(0).uniform(-20, 20, 120),
        [1.0, 2.0, 8.0, np.nextafter(8, 0), -0.5, -7.5, -1e-60, -1e-9, -3 + 1e-12, -1000.25],
    ]
)
SPECIAL = np.array([0.0, -0.0, -1, -2, -1e300, 1e300, 1e-300, np.inf, -np.inf, np.nan, 1.7e308])


def exact(order, x):
    with mpmath.workdps(40):
        return float(mpmath.psi(order - 1, x) if order else mpmath.loggamma(x).real)


@pytest.mark.parametrize(("order", "tolerance"), [(0, 2e-14), (1, 2e-14), (2, 2e-14), (3, 1e-12)])
def test_derivatives_match_mpmath(order, tolerance):
    function = lgamma
    for _ in range(order):
        function = jax.grad(function)
    expected = [exact(order, x) for x in POINTS]
    found = jax.jit(jax.vmap(function))(POINTS)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def test_trigamma_keeps_relative_accuracy_on_the_positive_line():
    positive = POINTS[POINTS > 0]
    np.testing.assert_allclose(trigamma(positive), [exact(2, x) for x in positive], rtol=1e-14)


def test_lgamma_is_exactly_zero_at_one_and_two():
    assert lgamma(np.array([1, 2])).tolist() == [0, 0]


def test_special_values_match_jax_and_scipy():
    np.testing.assert_allclose(lgamma(SPECIAL), lax.lgamma(SPECIAL), rtol=1e-14)
    np.testing.assert_allclose(digamma(SPECIAL), special.digamma(SPECIAL), rtol=1e-14)


def test_trigamma_at_special_values():
    inf = np.inf
    expected = [inf, inf, inf, inf, inf, 1e-300, inf, 0, inf, np.nan]
    np.testing.assert_allclose(trigamma(SPECIAL[:-1]), expected, rtol=1e-14)
