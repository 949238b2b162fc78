"""Recognising `jax.random.poisson` in a jaxpr. These fail if a JAX release changes its form."""

import jax
import numpy as np
import pytest

import jaxest as je
from jaxest.engine.rewrite import repaired
from jaxest.random.replacements import replacement

KEY = jax.random.key(3)
KEYS = jax.random.split(KEY, 3)
# None of these rates survives rounding to float32.
RATES = 1e12 / np.arange(1, 10).reshape(3, 3) + 12345.678


@pytest.mark.parametrize(
    ("wrap", "key", "rate"),
    [
        (lambda f: f, KEY, RATES[0]),
        (lambda f: f, jax.random.PRNGKey(3), 10**12 + 12345),
        (lambda f: jax.vmap(f, (0, None)), KEYS, RATES[0]),
        (lambda f: jax.vmap(f, (None, 0)), KEY, RATES),
        (lambda f: jax.vmap(f, (0, 1)), KEYS, RATES),
    ],
)
def test_the_replacement_gives_our_draws(wrap, key, rate):
    theirs = wrap(lambda key, rate: jax.random.poisson(key, rate, (3,)))
    ours = wrap(lambda key, rate: je.random.poisson(key, rate, (3,)))
    np.testing.assert_array_equal(repaired(theirs)(key, rate), ours(key, rate))


def test_an_invalid_rate_is_marked_in_the_type_asked_for():
    draws = repaired(lambda key, rate: jax.random.poisson(key, rate, dtype=np.int32))(KEY, -1.0)
    assert draws == np.iinfo(np.int32).min


def test_other_equations_are_left_alone():
    @jax.jit
    def _poisson(key, lam):
        return jax.lax.select(lam == 0, 0, 1)

    def simulate(key, rate):
        return _poisson(key, rate) + jax.random.gamma(key, rate)

    equations = jax.make_jaxpr(simulate)(KEY, 2.0).eqns
    assert equations[0].params["name"] == "_poisson"
    assert not any(map(replacement, equations))
