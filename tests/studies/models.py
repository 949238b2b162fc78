"""Models that the tests of studies share, so that each is compiled once."""

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import jaxest as je

NORMAL = je.Model(
    lambda p, y: stats.norm.logpdf(y, p["mu"], jnp.sqrt(p["var"])),
    {"mu": 0.0, "var": je.positive(1.0)},
    simulate=lambda key, p, d: p["mu"] + jnp.sqrt(p["var"]) * je.random.normal(key, (d.n,)),
)
TRUTH = {"mu": 1.0, "var": 4.0}


def by_n(data):
    return {"mu": data.mean(), "var": data.var()}


def by_n_less_one(data):
    return {"var": data.var(ddof=1)}


def with_z_interval(data):
    return je.Estimate({"mu": data.mean()}, se={"mu": data.std(ddof=1) / np.sqrt(len(data))})


CLOSED_FORMS = {"n": by_n, "n-1": by_n_less_one, "z": with_z_interval}


def row(frame, **which):
    """The one row of a frame that has these values."""
    for name, value in which.items():
        frame = frame[frame[name] == value]
    assert len(frame) == 1
    return frame.iloc[0]


def assert_near(found, name, expected):
    """Within four Monte Carlo standard errors, which are not so wide as to allow anything."""
    assert abs(found[name] - expected) <= 4 * found[f"{name}_mcse"], (found[name], expected)
    assert found[f"{name}_mcse"] < 0.1 * max(abs(expected), 1)
