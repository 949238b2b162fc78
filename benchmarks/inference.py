"""The bootstrap beside a loop over another library, and profile intervals beside MINOS."""

from functools import partial

import jax.numpy as jnp
import numpy as np
lazy from iminuit import Minuit

import jaxest as je
from benchmarks.harness import draw, race, take
from benchmarks.report import Table, Target, geometric_mean
from benchmarks.workloads import WORKLOADS, sample_covariates

_RESAMPLES = 2000
# A loop's time is proportional to its length, so this many of its refits are timed.
_LOOPED = 100
_ROWS, _COEFFICIENTS = 500, 6
# MINOS stops within 0.01 of its cutoff, which is this share of a 95% interval's width.
_MINOS_ACCURACY = 0.002


def _loop(workload, data, count):
    rng = np.random.default_rng(0)
    for rows in rng.integers(workload.n, size=(count, workload.n)):
        workload.peer.fit(workload, take(data, rows))


def _bootstrap(fit, count):
    result = je.bootstrap(fit, count)
    return result.se, result.conf_int()


def bootstraps(options):
    """The bootstrap"""
    count, looped, rows = options.scaled(_RESAMPLES), options.scaled(_LOOPED), []
    for workload in options.among(WORKLOADS):
        data = take(draw(workload, 1), 0)
        calls = {
            "jaxest": partial(_bootstrap, je.fit(workload.model, data), count),
            "loop": partial(_loop, workload, data, looped),
        }
        times = race(calls, options.repeats)
        loop = times["loop"] * count / looped
        row = {"Workload": workload.name, "Peer": workload.peer.library}
        rows.append(
            row | {"jaxest": times["jaxest"], "Loop": loop, "Ratio": loop / times["jaxest"]}
        )
    if rows:
        table = Table(
            f"Warm seconds for {count:,} refits to resampled rows. The loop, on one core and from "
            f"the peer's usual start, is scaled up from {looped} refits.",
            rows,
        )
        yield table
        ratio = geometric_mean(table.column("Ratio"))
        yield Target("Bootstrap over a loop, geometric mean", ratio, least=20)


def _weibull(xp, beta, shape, data):
    z = shape * (xp.log(data["time"]) - data["x"] @ beta)
    return data["event"] * (xp.log(shape / data["time"]) + z) - xp.exp(z)


def _minos(minuit):
    # MINOS keeps nothing between calls, so each does all the work again.
    minuit.minos(cl=0.95)
    ends = [[error.lower, error.upper] for error in minuit.merrors.values()]
    return np.array(minuit.values)[:, None] + ends


def profiles(options):
    """Profile intervals"""
    rng = np.random.default_rng(0)
    x = sample_covariates(rng, (_ROWS,), _COEFFICIENTS)
    life = np.exp(x @ np.linspace(0.5, -0.3, _COEFFICIENTS)) * rng.weibull(1.5, _ROWS)
    end = rng.uniform(0, 6, _ROWS)
    data = {"x": x, "time": np.minimum(life, end), "event": (life <= end).astype(float)}
    params = {"beta": np.zeros(_COEFFICIENTS), "shape": je.positive(1.0)}
    fit = je.fit(je.Model(lambda p, obs: _weibull(jnp, p["beta"], p["shape"], obs), params), data)
    minuit = Minuit(
        lambda p: -2 * _weibull(np, p[:-1], p[-1], data).sum(), np.append(params["beta"], 1.0)
    )
    minuit.migrad()

    calls = {
        "jaxest": lambda: je.profile(fit, ["beta", "shape"]).interval,
        "MINOS": partial(_minos, minuit),
    }
    times = race(calls, options.repeats)
    ours, theirs = (call() for call in calls.values())
    yield Table(
        f"Warm milliseconds for all 7 intervals of a censored Weibull regression on {_ROWS} rows, "
        "after the fit.",
        [{name: 1e3 * time for name, time in times.items()}],
    )
    yield Target("Profile intervals over MINOS", times["MINOS"] / times["jaxest"], least=2)
    gap = float(np.max(np.abs(ours - theirs) / np.diff(ours)))
    yield Target(
        "Profile ends from MINOS's", gap, most=_MINOS_ACCURACY, unit=" widths", required=True
    )
