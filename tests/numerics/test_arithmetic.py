"""`logaddexp` and small-matrix algebra, against mpmath and LAPACK."""

import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxest.numerics.linalg import conjugate, inverse_root
from jaxest.numerics.shares import logaddexp

RNG = np.random.default_rng(0)
EDGES = np.array([0.0, -1.0, -2.0, np.inf, -np.inf, np.nan])


def exactly(function, points):
    with mpmath.workdps(60):
        return np.array([float(function(mpmath.mpf(x))) for x in points])


def test_logaddexp_and_its_derivatives_in_both_tails():
    gaps = np.r_[0.0, RNG.uniform(-40, 40, 100), -600.0, 600.0]
    slope = jax.grad(lambda gap: logaddexp(0.0, gap))
    softplus = exactly(lambda x: mpmath.log1p(mpmath.exp(x)), gaps)
    assert_allclose(logaddexp(0.0, gaps), softplus, rtol=1e-15)
    assert_allclose(jax.vmap(slope)(gaps), exactly(mpmath.sigmoid, gaps), rtol=1e-15)
    curvature = exactly(lambda x: mpmath.sigmoid(x) * mpmath.sigmoid(-x), gaps)
    assert_allclose(jax.vmap(jax.grad(slope))(gaps), curvature, rtol=2e-15)
    a, b = np.meshgrid(EDGES, EDGES)
    with np.errstate(all="ignore"):
        assert_allclose(logaddexp(a, b), np.logaddexp(a, b), rtol=1e-15)


@pytest.mark.parametrize("order", [1, 3, 6, 7, 20])
def test_inverse_roots_match_lapack_in_any_units(order):
    x, units = RNG.normal(size=(3 * order, order)), 10 ** RNG.uniform(-9, 9, order)
    matrix, scale = x.T @ x, np.outer(units, units)
    for root in (jax.jit(inverse_root)(matrix * scale)[0], jax.jit(conjugate)(matrix * scale).root):
        assert_allclose(root @ root.T * scale, np.linalg.inv(matrix), rtol=1e-9, atol=1e-13)


def test_a_dependent_coordinate_gives_the_null_direction():
    x = RNG.normal(size=(10, 4))
    x[:, 2] = 3 * x[:, 0] - x[:, 1]
    found = conjugate(jax.numpy.asarray(x.T @ x), 1e-12)
    assert list(found.kept) == [True, True, False, True]
    assert_allclose(found.directions[:, 2], [-3, 1, 1, 0], atol=1e-12)
