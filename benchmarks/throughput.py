"""Warm speed over many datasets: fits, studies and samplers."""

import itertools
import os
from functools import partial

import jax
import numpy as np

import jaxest as je
from benchmarks.baselines import BASELINES, flat
from benchmarks.harness import draw, fit_many, in_new_process, race, take
from benchmarks.report import Table, Target, geometric_mean
from benchmarks.samplers import CASES, LAYOUTS, compare
from benchmarks.untuned import UNTUNED
from benchmarks.workloads import WORKLOADS

_PEER_DATASETS = 200
# The target is for the samplers that need rejection; `python -m benchmarks.samplers` times all.
_PLAIN_SAMPLERS = ("uniform", "normal", "exponential", "bernoulli")
_NORMAL_QUANTILE = 1.959963984540054


def _rates(workload, count, times):
    """A row of datasets a second. The baseline is the faster of the two."""
    return {
        "Workload": workload.name,
        "Rows": workload.n,
        "Datasets": count,
        **{name: count / times[name] for name in ("jaxest", *BASELINES)},
        "Over Newton": times["Newton"] / times["jaxest"],
        "Over baseline": min(times[name] for name in BASELINES) / times["jaxest"],
    }


def _race_fits(workload, options):
    count = options.scaled(workload.replicates)
    data = draw(workload, count)
    on_device = jax.device_put(data)
    contenders = {name: partial(make(workload), on_device) for name, make in BASELINES.items()}
    contenders["jaxest"] = partial(fit_many, workload, data)
    if workload.peer is None:
        return _rates(workload, count, race(contenders, options.repeats))
    subset = [take(data, i) for i in range(min(count, options.scaled(_PEER_DATASETS)))]
    contenders["peer"] = lambda: [workload.peer.fit(workload, one) for one in subset]
    times = race(contenders, options.repeats)
    row, peer_rate = _rates(workload, count, times), len(subset) / times["peer"]
    return row | {
        "Peer": workload.peer.library,
        "Peer loop": peer_rate,
        "Over peer": row["jaxest"] / peer_rate,
    }


def _fits(workloads, options, label, goal):
    if not workloads:
        return
    table = Table(
        "Fits a second, with covariances. The baseline is the faster of Newton and BFGS.",
        [_race_fits(w, options) for w in workloads],
    )
    ratios = table.column("Over baseline")
    yield table
    over_newton = geometric_mean(table.column("Over Newton"))
    yield f"Geometric means: {geometric_mean(ratios):.3g}x the baseline, {over_newton:.3g}x Newton."
    what = f"Warm `fit_many` over the baseline, {label}"
    yield Target(f"{what}: geometric mean", geometric_mean(ratios), least=goal)
    yield Target(f"{what}: worst", ratios.min(), least=2)
    if workloads[0].peer:
        over_peers = geometric_mean(table.column("Over peer"))
        yield Target("Warm `fit_many` over a peer's loop: geometric mean", over_peers, least=25)


def tuned(options):
    """Warm fits of the tuned workloads"""
    return _fits(options.among(WORKLOADS), options, "tuned", goal=6)


def untuned(options):
    """Warm fits of the untuned workloads"""
    return _fits(options.among(UNTUNED), options, "untuned", goal=5)


def _study_by_hand(workload, baseline, count, seeds):
    fits = jax.device_get(baseline(draw(workload, count, seed=next(seeds))))
    errors = (fits.estimate - flat(workload, workload.truth))[fits.converged]
    covered = np.abs(errors) < _NORMAL_QUANTILE * fits.se[fits.converged]
    return errors.mean(axis=0), errors.var(axis=0), covered.mean(axis=0)


def run_study(workload, count, seed=0):
    model, truth = workload.model, workload.truth
    return je.study(model, truth, n=workload.n, replicates=count, seed=seed, progress=False)


def _race_studies(workload, options):
    count, seeds = options.scaled(workload.replicates), itertools.count()
    contenders = {
        name: partial(_study_by_hand, workload, make(workload), count, seeds)
        for name, make in BASELINES.items()
    }
    contenders["jaxest"] = lambda: run_study(workload, count, next(seeds)).table()
    return _rates(workload, count, race(contenders, options.repeats))


def studies(options):
    """Warm studies"""
    table = Table(
        "Replicates a second: simulated (in NumPy for the baselines), fitted and measured.",
        [_race_studies(workload, options) for workload in options.workloads],
    )
    yield table
    ratio = geometric_mean(table.column("Over baseline"))
    yield Target("Warm `study` over NumPy plus the baseline: geometric mean", ratio, least=5)


def sampler_rows():
    """Ratios to NumPy's time, to be run in a new process, which it confines to one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = []
    for name, params in CASES:
        for per_row in (False, True) if name not in _PLAIN_SAMPLERS else ():
            label = f"{name}({', '.join(f'{x:g}' for x in params)}){' per row' * per_row}"
            rows.append({"Sampler": label})
            for keys, length in LAYOUTS:
                ours, theirs = compare(name, params, per_row, keys, length)
                rows[-1][f"{keys or 1} x {length:,}"] = ours / theirs
    return rows


def samplers(options):
    """Samplers"""
    table = Table(
        "Time of `je.random` to that of NumPy's generator on one core; columns are keys x rows.",
        in_new_process(sampler_rows),
    )
    yield table
    ratios = np.array([table.column(name) for name in table.rows[0] if name != "Sampler"])
    yield Target("Time of a sampler to NumPy's: geometric mean", geometric_mean(ratios), most=1.5)
    yield Target("Time of a sampler to NumPy's: worst", ratios.max(), most=1.5)
