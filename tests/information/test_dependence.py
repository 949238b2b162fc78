"""Rows are called alike, or independent, only where they are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxest as je
from jaxest.information.dependence import BLOCK_ROWS, dependence_of
from jaxest.models import make_design


def noise(key, n):
    return jax.random.normal(key, (n,))


ALIKE = {
    "plain": noise,
    "rejection": lambda key, n: jax.random.gamma(key, 2.0, (n,)) + je.random.t(key, 3.0, (n,)),
    "a key a row": lambda key, n: jax.vmap(jax.random.normal)(jax.random.split(key, n)),
    "a mixture": lambda key, n: jnp.arange(3.0)[
        jax.random.categorical(key, jnp.ones(3), shape=(n,))
    ],
    "within a row": lambda key, n: jax.random.normal(key, (4, n)).cumsum(axis=0).max(axis=0),
    "a constant column": lambda key, n: noise(key, n) + np.ones(n),
}
INDEPENDENT = {
    "a trend": lambda key, n: noise(key, n) + jnp.arange(n),
    "a NumPy trend": lambda key, n: noise(key, n) + np.linspace(0, 1, n),
    "two groups": lambda key, n: (
        noise(key, n) + jnp.append(jnp.ones(n // 2), jnp.zeros(n - n // 2))
    ),
    "n as a number": lambda key, n: noise(key, n) / n,
    "n counted": lambda key, n: noise(key, n) / jnp.ones(n).sum(),
    "a branch on n": lambda key, n: noise(key, n) * (2.0 if n < 100 else 1.0),
}
DEPENDENT = {
    "a walk": lambda key, n: noise(key, n).cumsum(),
    "a shared effect": lambda key, n: noise(key, n) + jax.random.normal(key),
    "centred": lambda key, n: noise(key, n) - noise(key, n).mean(),
    "a lag": lambda key, n: noise(key, n) + jnp.roll(noise(key, n), 1),
    "sorted": lambda key, n: jnp.sort(noise(key, n)),
    "reversed": lambda key, n: noise(key, n) + noise(key, n)[::-1],
    "a filter": lambda key, n: jnp.convolve(noise(key, n), jnp.ones(3), "same"),
    "a recursion": lambda key, n: jax.lax.scan(lambda y, e: (y + e, y), 0.0, noise(key, n))[1],
    "an urn": lambda key, n: jax.random.permutation(key, n),
    "resampled": lambda key, n: noise(key, n)[jax.random.randint(key, (n,), 0, 5)],
    "a fixed size": lambda key, n: noise(key, 10),
}


def dependence(draw, n=10):
    model = je.Model(
        lambda p, y: -((y - p["mu"]) ** 2) / 2,
        {"mu": 0.0},
        simulate=lambda key, p, design: p["mu"] + draw(key, design.n),
    )
    found = dependence_of(model, make_design(n), BLOCK_ROWS)
    return found.identical, found.independent


@pytest.mark.parametrize("name", ALIKE)
def test_alike(name):
    assert dependence(ALIKE[name]) == dependence(ALIKE[name], n=1) == (True, True)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_but_not_alike(name):
    assert dependence(INDEPENDENT[name]) == (False, True)


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent(name):
    assert dependence(DEPENDENT[name]) == (False, False)
