"""betaln, log_ndtr, the powers and the Bessel functions, against mpmath and at special values."""

import itertools

import jax
import mpmath
import numpy as np
import pytest
from scipy import special as scipy_special

from jaxest import special
from tests.numerics.derivatives import assert_matches, by_jax

EDGES = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 40.5, 1e-300, 1e300, np.inf, -np.inf, np.nan]
X, Y = np.array(list(itertools.product(EDGES, repeat=2))).T
BESSEL_POINTS = [(x,) for x in (1e-6, -0.3, 0.999, 1.0, 7, -30, 99, 101, 1e8)]

CASES = {
    "betaln": (
        lambda a, b: mpmath.log(abs(mpmath.beta(a, b))),
        [(2, 2), (50, 50), (1e-3, 5), (31.9, 32.1), (0.5, 1e9), (1e12, 3), (1e8, 1e8), (-2.5, 40)],
    ),
    "log_ndtr": (
        lambda x: mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x)),
        [(x,) for x in (-1e8, -1e4, -37, -20, -5, -1, -1e-3, 0, 0.3, 2, 8, 30)],
    ),
    "xlogy": (lambda x, y: x * mpmath.log(y), [(0, 2), (3, 1), (-1.5, 1e-20)]),
    "xlog1py": (lambda x, y: x * mpmath.log1p(y), [(0, 2), (3, 0), (2, -0.999), (1, 1e-9)]),
    "power": (mpmath.power, [(2, 3), (1, 0.5), (0.3, 0), (1e-8, 2.5), (7.5, -1.2)]),
    "i0e": (lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), BESSEL_POINTS),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), BESSEL_POINTS),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_two_derivatives_match_mpmath(name):
    exact, points = CASES[name]
    found = by_jax(getattr(special, name), points)[:, 0]
    assert_matches(found, exact, points, rtol=1e-10, atol=1e-25)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py", "power"])
def test_two_argument_special_values(name):
    with np.errstate(all="ignore"):
        expected = (np.power if name == "power" else getattr(scipy_special, name))(X, Y)
    np.testing.assert_allclose(getattr(special, name)(X, Y), expected, rtol=2e-13)


@pytest.mark.parametrize("name", ["log_ndtr", "i0e", "i1e"])
def test_one_argument_special_values(name):
    x = np.concatenate([EDGES, np.linspace(-25, 25, 301)])
    np.testing.assert_allclose(getattr(special, name)(x), getattr(scipy_special, name)(x), 2e-13)


def test_whole_powers_of_whole_numbers_are_exact():
    assert special.power(np.array([10, 2, -3]), np.array([9, 30, 5])).tolist() == [1e9, 2**30, -243]


def test_derivatives_at_a_base_of_zero():
    # The columns are the value, then the derivatives in x, y, xx, xy and yy.
    found = by_jax(special.power, [(0, 1), (0, 2), (0, 2.5), (0, 0)])[:, 0]
    expected = [[0, 1, 0, 0, 0, 0], [0, 0, 0, 2, 0, 0], [0] * 6, [1, 0, 0, 0, 0, 0]]
    np.testing.assert_array_equal(found, expected)
    hill = by_jax(lambda scale, slope: special.power(0.0 / scale, slope), [(2, 0.5), (2, 1.5)])
    np.testing.assert_array_equal(hill, 0)


def test_zero_times_the_log_of_zero_is_flat():
    both = by_jax(lambda x, y: (special.xlogy(x, y), special.xlog1py(x, y - 1)), [(0, 0)])
    np.testing.assert_array_equal(both, 0)


def test_bessel_derivatives_at_zero_are_from_the_right():
    found = by_jax(lambda x: (special.i0e(x), special.i1e(x)), [(0,)])[0]
    np.testing.assert_allclose(found, [[1, -1, 1.5], [0, 0.5, -1]], rtol=1e-15)


def test_log_ndtr_is_flat_at_infinity():
    assert jax.jit(jax.hessian(special.log_ndtr))(np.inf) == 0
