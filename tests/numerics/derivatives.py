"""Value, gradient and Hessian of a function of scalars, by JAX and by mpmath."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np


def by_jax(function, points):
    """(point, output, derivative): the value, the gradient, then the Hessian's upper triangle."""
    upper = np.triu_indices(len(points[0]))

    def value(point):
        return (jnp.atleast_1d(jnp.asarray(function(*point))),) * 2

    def gradient(point):
        slopes, values = jax.jacrev(value, has_aux=True)(point)
        return slopes, (values, slopes)

    def everything(point):
        hessian, (values, slopes) = jax.jacfwd(gradient, has_aux=True)(point)
        return jnp.column_stack([values, slopes, hessian[:, *upper]])

    return np.asarray(jax.jit(jax.vmap(everything))(np.array(points, float)))


def by_mpmath(function, point):
    """The same for one point and one output, by central differences in 60 digits."""
    with mpmath.workdps(60):
        centre = np.array([mpmath.mpf(float(x)) for x in point])
        steps = [mpmath.mpf("1e-15") * (abs(x) or 1) for x in centre]
        moves = np.diag(steps)
        middle = function(*centre)
        up = [function(*(centre + move)) for move in moves]
        down = [function(*(centre - move)) for move in moves]
        bend = [high + low - 2 * middle for high, low in zip(up, down, strict=True)]
        found = [middle] + [(up[i] - down[i]) / (2 * step) for i, step in enumerate(steps)]
        for i, j in itertools.combinations_with_replacement(range(len(point)), 2):
            change = bend[i]
            if i != j:
                both = moves[i] + moves[j]
                diagonal = function(*(centre + both)) + function(*(centre - both)) - 2 * middle
                change = (diagonal - bend[i] - bend[j]) / 2
            found.append(change / (steps[i] * steps[j]))
        return np.array([float(mpmath.re(x)) for x in found])


def assert_matches(found, function, points, rtol, atol=0.0):
    """Compare (point, derivative) results with mpmath's for `function`."""
    for row, point in zip(found, points, strict=True):
        expected = by_mpmath(function, point)
        np.testing.assert_allclose(row, expected, rtol=rtol, atol=atol, err_msg=f"at {point}")
