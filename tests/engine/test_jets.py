"""Jets against JAX's own value, gradient and Hessian."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import stats
from numpy.testing import assert_allclose

from jaxest.engine import jets
from tests.engine.test_kernels import AWKWARD, steep


def late_state(x, y):
    """The third coordinate reaches the first state only at the third step."""

    def step(state, value):
        count, first, second, third = state
        return (count + 1, first * x[0] + second, jnp.tanh(third + value), x[2]), first * count

    (_, last, *_), series = lax.scan(step, (0, 1.0, x[1], 0.0), y)
    return last**2 + jnp.sum(series * y)


def filter_backwards(x, y):
    def step(chances, densities):
        chances = chances @ jax.nn.softmax(x[2] * jnp.eye(2)) * densities
        return chances / chances.sum(), jnp.log(chances.sum())

    densities = stats.norm.pdf(y[:, None], x[:2])
    return lax.scan(step, jnp.array([0.3, 0.7]), densities, reverse=True)[1] @ jnp.arange(6.0)


def nested(x, y):
    def step(total, value):
        return lax.fori_loop(0, 3, lambda i, t: jnp.sin(t * x[i]) + value, total), None

    return lax.scan(step, x[0], y)[0]


FORMULAS = {
    "late state": late_state,
    "backwards": filter_backwards,
    "nested": nested,
    "lags": lambda x, y: stats.norm.logpdf(y[1:], x[0] * y[:-1], jnp.exp(x[2])).sum(),
    "complex": lambda x, y: (jnp.abs(y - x[0] * jnp.exp(1j * (x[1] * y + x[2]))) ** 2).sum(),
    "custom rules": lambda x, y: steep(x[0] * x[1] * y).sum() * lax.stop_gradient(x[2]),
    "branches": lambda x, y: jnp.sort(jnp.where(y > x[0], x[1] * y, x[2] ** 3)).cumsum()[3] ** 2,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_jets_give_what_jax_gives(name):
    formula, rng = FORMULAS[name], np.random.default_rng(0)

    @jax.jit
    def run(x, y):
        jaxpr = jax.make_jaxpr(lambda x: formula(x, y))(x)
        assert jets.suits(jaxpr, len(x))
        gradient = jax.jacfwd(formula)
        plain = formula(x, y), gradient(x, y), jax.jacfwd(gradient)(x, y)
        return jets.derivatives(jaxpr, x), plain

    for odd in [0.5, 2.0, *AWKWARD]:
        ours, plain = run(rng.normal(size=3), np.insert(rng.normal(size=5), 2, odd))
        assert_allclose(ours[0], plain[0], rtol=1e-11, err_msg=f"at {odd}")
        for found, expected in zip(ours[1:], plain[1:], strict=True):
            # JAX multiplies its zeros by infinities, where jets leave them out.
            known = np.isfinite(expected)
            assert known.all() or odd not in (0.5, 2.0)
            assert_allclose(found[known], expected[known], rtol=1e-9, atol=1e-12)


def test_what_xla_would_repeat_for_each_pair_takes_the_usual_way():
    jaxpr = jax.make_jaxpr(lambda x: jnp.linalg.slogdet(jnp.eye(4) + x[0])[1])(np.ones(2))
    assert not jets.suits(jaxpr, 2)
