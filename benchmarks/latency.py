"""The wait for one answer: the first call in a process, a small fit, and very large fits."""

import dataclasses
from functools import partial

import jax
import numpy as np

import jaxest as je
from benchmarks.baselines import flat, newton
from benchmarks.harness import (
    BY_NAME,
    draw,
    fit_many,
    in_new_process,
    peak_memory,
    race,
    read,
    seconds,
    take,
)
from benchmarks.maxima import SAME_MAXIMUM
from benchmarks.report import Table, Target

# So few that the first call is nearly all tracing and compiling.
_FIRST_DATASETS = 32
_FIRST_REPEATS = 2
_SINGLE_ROWS, _SINGLE_DATASETS = 200, 100
_MANY_ROWS = 10_000_000
_MANY_PARAMETERS, _ROWS_PER_PARAMETER = 300, 30


def _fit(workload, data):
    return read(je.fit(workload.model, data))


def first_seconds(name, contender):
    """The time of the first call, to be run in a new process."""
    workload = BY_NAME[name]
    data = draw(workload, _FIRST_DATASETS)
    on_device = jax.block_until_ready(jax.device_put(data))  # Starts the backend for all alike.
    calls = {
        "Newton": lambda: newton(workload)(on_device),
        "`fit`": lambda: _fit(workload, take(data, 0)),
        "`fit_many`": lambda: fit_many(workload, data),
    }
    return seconds(calls[contender])


def first(options):
    """First call in a new process"""
    rows, ours = [], ("`fit`", "`fit_many`")
    for workload in options.workloads:
        times = dict.fromkeys(("Newton", *ours), np.inf)
        for contender in list(times) * min(options.repeats, _FIRST_REPEATS):
            taken = in_new_process(first_seconds, workload.name, contender)
            times[contender] = min(times[contender], taken)
        ratios = {f"{name} / Newton": times[name] / times["Newton"] for name in ours}
        rows.append({"Workload": workload.name} | times | ratios)
    table = Table("Seconds, with tracing and compiling and without the persistent cache.", rows)
    yield table
    for name in ours:
        worst = table.column(f"{name} / Newton").max()
        yield Target(f"Time of the first {name} to the baseline's: worst", worst, most=3)


def _race_single(workload, options):
    count = options.scaled(_SINGLE_DATASETS)
    data = draw(workload, count, _SINGLE_ROWS)
    datasets = [take(data, i) for i in range(count)]
    contenders = {
        "jaxest": lambda: [_fit(workload, one) for one in datasets],
        "iminuit": lambda: [workload.peer.fit(workload, one) for one in datasets],
    }
    times = race(contenders, options.repeats)
    return (
        {"Workload": workload.name}
        | {name: 1e6 * time / count for name, time in times.items()}
        | {"jaxest / iminuit": times["jaxest"] / times["iminuit"]}
    )


def single(options):
    """Warm single fit"""
    workloads = [w for w in options.workloads if w.peer and w.peer.library == "iminuit"]
    if workloads:
        rows = [_race_single(workload, options) for workload in workloads]
        table = Table(f"Microseconds a fit of {_SINGLE_ROWS} rows, with standard errors.", rows)
        yield table
        worst = table.column("jaxest / iminuit").max()
        yield Target("Time of a warm `fit` to migrad plus hesse: worst", worst, most=1)


def large_fit(name, rows, coefficients, repeats):
    """A row of figures on one large fit, to be run in a new process."""
    workload = BY_NAME[name]
    if coefficients:
        truth = {"beta": np.linspace(-2, 2, coefficients) / np.sqrt(coefficients)}
        workload = dataclasses.replace(workload, start={"beta": 0 * truth["beta"]}, truth=truth)
    data = draw(workload, 1, rows)
    ours = partial(_fit, workload, take(data, 0))
    first_time, peak = peak_memory(partial(seconds, ours))
    theirs = partial(newton(workload), jax.device_put(data))
    times = race({"jaxest": ours, "Newton": theirs}, repeats)
    ((params, _), converged), reference = ours(), theirs()
    gap = np.abs((flat(workload, params) - reference.estimate) / reference.se).max()
    return {
        "Workload": name,
        "Rows": rows,
        "Parameters": reference.estimate.size,
        "jaxest, first": first_time,
        **times,
        "Over Newton": times["Newton"] / times["jaxest"],
        "Peak MiB": peak / 2**20,
        "Gap in standard errors": float(gap) if converged else np.inf,
    }


def large(options):
    """One large fit"""
    cases = [
        ("weibull", options.scaled(_MANY_ROWS), None),
        ("logit", _MANY_PARAMETERS * _ROWS_PER_PARAMETER, _MANY_PARAMETERS),
    ]
    wanted = {workload.name for workload in options.workloads}
    rows = [in_new_process(large_fit, *case, 1) for case in cases if case[0] in wanted]
    if rows:
        table = Table("Seconds a fit, and the memory of the process during jaxest's first.", rows)
        yield table
        gap, unit = table.column("Gap in standard errors").max(), " standard errors"
        yield Target("Gap in one large fit", gap, most=SAME_MAXIMUM, unit=unit, required=True)
