"""Both paths through a likelihood against plain JAX: value, score and Hessian."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special, stats
from numpy.testing import assert_allclose

import jaxest as je
from jaxest.engine import likelihood
from jaxest.engine.kernels import GeneralKernel, kernel_for
from jaxest.engine.symbolic.kernel import SymbolicKernel
from jaxest.models import Sample, layout_of

PARAMS = {"a": 0.0, "s": je.positive(1.0), "b": np.zeros(4)}
ROWS = 7
AWKWARD = [0.0, -0.0, -1.5, -2.0, 1.0, np.inf, -np.inf, np.nan, 1e-300, 1e3]


@jax.custom_jvp
def steep(x):
    return jnp.sin(x)


# Deliberately not the derivative, so that dropping the rule shows.
steep.defjvps(lambda tangent, _, x: 3 * x**2 * tangent)


@jax.custom_vjp
def reversed_only(x):
    return jnp.cos(x)


reversed_only.defvjp(lambda x: (jnp.cos(x), x), lambda x, back: (5 * x**2 * back,))


def recursion(a, s, y):
    return lax.scan(lambda v, t: (jnp.log1p(s * v**2) + a * t * y, None), s, jnp.arange(3.0))[0]


# Each takes a real a, a positive s, the linear predictor, the coefficients and one row.
FORMULAS = {
    "log of a product": lambda a, s, eta, b, o: jnp.log(s * o["y"]) + jnp.log(a * o["y"] / s),
    "log of exp": lambda a, s, eta, b, o: jnp.log(jnp.exp(eta) / (s + o["y"])) * o["y"],
    "log of a branch": lambda a, s, eta, b, o: jnp.log(jnp.where(o["y"] > 1, s * o["y"], 0.5)),
    "power of data": lambda a, s, eta, b, o: (o["y"] / s) ** s + o["y"] ** a,
    "power of parameters": lambda a, s, eta, b, o: (a + o["y"]) ** s + s ** o["y"],
    "whole powers": lambda a, s, eta, b, o: (o["y"] - a) ** 3.0 + (s * o["y"]) ** -2 + eta**0,
    "quotients": lambda a, s, eta, b, o: o["y"] / (a * s) + 1 / (1 / (eta + o["y"])),
    "xlogy": lambda a, s, eta, b, o: special.xlogy(o["y"], s) + special.xlog1py(a, o["y"] * s),
    "gamma functions": lambda a, s, eta, b, o: special.gammaln(o["y"] + s) + special.digamma(s),
    "logit": lambda a, s, eta, b, o: o["y"] * eta - jnp.logaddexp(0.0, eta),
    "mixture": lambda a, s, eta, b, o: special.logsumexp(stats.norm.logpdf(o["y"], b[:2], s)),
    "student": lambda a, s, eta, b, o: stats.t.logpdf(o["y"], 4.5, eta, s),
    "probit": lambda a, s, eta, b, o: stats.norm.logcdf(o["y"] * a - eta),
    "kinks": lambda a, s, eta, b, o: jnp.abs(o["y"] - a) / s + jnp.maximum(eta, o["y"]) ** 2,
    "moving branch": lambda a, s, eta, b, o: jnp.where(o["y"] > a, s * eta**2, a * s),
    "look-up": lambda a, s, eta, b, o: jnp.cumsum(b)[o["k"]] ** 2 * o["y"] + b[::-1][o["k"]] * s,
    "softmax": lambda a, s, eta, b, o: jax.nn.log_softmax(b[:3] * o["y"])[o["k"]],
    "custom_jvp": lambda a, s, eta, b, o: steep(a * o["y"] * s),
    "custom_vjp": lambda a, s, eta, b, o: reversed_only(a * o["y"] * s),
    "scan": lambda a, s, eta, b, o: recursion(a, s, o["y"]),
    "cond": lambda a, s, eta, b, o: lax.cond(o["y"] > 1, lambda: s**a, lambda: jnp.sin(a * s)),
}


def cases():
    """Coordinates and columns: ordinary ones first, then each with one awkward value."""
    rng = np.random.default_rng(0)
    for odd in [None] * 3 + AWKWARD * 2:
        y, u = rng.uniform(0.3, 2.5, ROWS), rng.uniform(0.2, 0.9, 6)
        if odd is not None:
            y[3], u[0] = odd, u[0] * rng.choice([-1, 1])
        x = rng.normal(size=(ROWS, 4))
        yield odd, u, {"k": rng.integers(0, 3, ROWS), "x": x, "y": y}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_kernel_gives_what_jax_gives_or_else_nothing_finite(name):
    def loglik(p, obs):
        return FORMULAS[name](p["a"], p["s"], obs["x"] @ p["b"], p["b"], obs)

    def total(u, columns):
        p = {"a": u[0], "s": jnp.exp(u[1]), "b": u[2:]}
        return jax.vmap(loglik, (None, 0))(p, columns).sum()

    model = je.Model(loglik, PARAMS)
    layout, (leaves, structure) = layout_of(model), jax.tree.flatten(next(cases())[2])
    row = tuple(jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves)
    fast, general = kernel_for(model, layout, structure, row), GeneralKernel(model, layout)
    assert isinstance(fast, SymbolicKernel)

    @jax.jit
    def run(u, columns):
        plain = (
            total(u, columns),
            jax.grad(total)(u, columns),
            jax.jacrev(jax.grad(total))(u, columns),
        )
        prepared = [k.prepare(Sample(columns), jnp.ones(6)) for k in (fast, general)]
        repaired = likelihood.derivatives(lambda u: general.value(u, prepared[1]), u)
        return plain, fast.derivatives(u, prepared[0]), repaired

    for odd, u, columns in cases():
        plain, symbolic, repaired = jax.device_get(run(u, columns))
        assert_allclose(repaired[0], plain[0], rtol=1e-11, err_msg=f"at {odd}")
        for found in (symbolic, repaired):
            finite = all(np.isfinite(part).all() for part in found)
            assert finite or odd is not None
            if finite:
                assert_allclose(found[0], plain[0], rtol=1e-11, err_msg=f"at {odd}")
            # Where JAX's own derivative is NaN, ours may be the limit.
            for ours, theirs in zip(found[1:], plain[1:], strict=True):
                if finite and np.isfinite(theirs).all():
                    floor = 1e-10 * (np.abs(theirs).max() + 1e-3)
                    assert_allclose(ours, theirs, rtol=1e-9, atol=floor, err_msg=f"at {odd}")
