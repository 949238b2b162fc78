"""How time, memory and compilations grow with the job."""

import dataclasses
import warnings
from functools import partial

import numpy as np

import jaxest as je
from benchmarks.harness import (
    BY_NAME,
    compilations,
    draw,
    fit_many,
    in_new_process,
    peak_memory,
    race,
    take,
)
from benchmarks.report import Table, Target
from benchmarks.throughput import run_study

# Peak memory counts as flat within this ratio, which is the allocator's own play.
_FLAT = 1.1
_LENGTHS = np.arange(100, 600)
_DATASETS_PER_LENGTH = 4
_HANDFUL, _HOPELESS = 8, 16


def _race_sizes(workload, options):
    count = options.scaled(workload.replicates / 2)
    sizes = {
        "base": (count, workload.n),
        "10x replicates": (10 * count, workload.n),
        "10x rows": (count, 10 * workload.n),
    }
    calls = {
        name: partial(fit_many, workload, draw(workload, *size)) for name, size in sizes.items()
    }
    times = race(calls, options.repeats)
    base = times.pop("base")
    row = {"Workload": workload.name, "Datasets": count, "Rows": workload.n, "Seconds": base}
    return row | {name: time / base for name, time in times.items()}


def sizes(options):
    """Ten times the job"""
    rows = [_race_sizes(workload, options) for workload in options.workloads]
    table = Table("A warm `fit_many`, and how many times longer a larger one takes.", rows)
    yield table
    for name in ("10x replicates", "10x rows"):
        yield Target(f"Time for {name}: worst", table.column(name).max(), most=11)


def study_memory(name, count):
    """Bytes at the peak of a warm study, and in its results; to be run in a new process."""
    workload = BY_NAME[name]
    run_study(workload, min(count, workload.replicates))
    study, peak = peak_memory(partial(run_study, workload, count, seed=1))
    return peak, int(study.estimates().select_dtypes("number").memory_usage(index=False).sum())


def memory(options):
    """Peak memory"""
    rows = []
    for workload in options.workloads:
        count = options.scaled(2 * workload.replicates)
        peak, results = in_new_process(study_memory, workload.name, count)
        larger_peak, larger_results = in_new_process(study_memory, workload.name, 10 * count)
        rows.append(
            {
                "Workload": workload.name,
                "Replicates": count,
                "Peak": peak / 2**20,
                "Peak at 10x": larger_peak / 2**20,
                "Results at 10x": larger_results / 2**20,
                "Ratio without results": (larger_peak - larger_results) / (peak - results),
            }
        )
    table = Table("MiB that a process holds during a warm `study`.", rows)
    yield table
    worst = table.column("Ratio without results").max()
    yield Target("Peak memory for 10x replicates, without results: worst", worst, most=_FLAT)


def _compilations_in_loop(workload, datasets):
    """Those of a loop over `fit`. It stops once there are far too many, to stay affordable."""
    with compilations() as made, warnings.catch_warnings(action="ignore", category=je.FitWarning):
        for data in datasets:
            je.fit(workload.model, data)
            if len(made) >= _HOPELESS:
                break
    return len(made)


def _race_lengths(workload, options):
    lengths = np.random.default_rng(0).permutation(_LENGTHS)
    count = options.scaled(len(lengths) * _DATASETS_PER_LENGTH)
    longest = draw(workload, count, lengths.max())
    ragged = [take(longest, np.s_[i, :n]) for i, n in enumerate(np.resize(lengths, count))]
    equal = draw(workload, count, round(lengths.mean()))
    listed = [take(equal, i) for i in range(count)]
    # A copy has a model of its own, for which nothing has been compiled.
    fresh = dataclasses.replace(workload)
    with compilations() as made:
        fit_many(fresh, ragged)
    forms = {"Different lengths": ragged, "Equal, in a list": listed, "Equal, stacked": equal}
    times = race({k: partial(fit_many, fresh, data) for k, data in forms.items()}, options.repeats)
    in_loop = _compilations_in_loop(dataclasses.replace(workload), ragged[: len(lengths)])
    return {
        "Workload": workload.name,
        "Compilations": len(made),
        "Compilations in a loop of `fit`": in_loop,
        **{name: count / time for name, time in times.items()},
        "Different / list": times["Equal, in a list"] / times["Different lengths"],
        "Different / stacked": times["Equal, stacked"] / times["Different lengths"],
    }


def lengths(options):
    """Datasets of different lengths"""
    table = Table(
        f"`fit_many` on {_LENGTHS.min()} to {_LENGTHS.max()} rows, beside as many rows in equal "
        f"lengths; speeds are fits a second. The loop of `fit` stops at {_HOPELESS} compilations.",
        [_race_lengths(workload, options) for workload in options.workloads],
    )
    yield table
    what = f"{len(_LENGTHS)} lengths"
    for name in ("Compilations", "Compilations in a loop of `fit`"):
        yield Target(f"{name}, {what}: worst", table.column(name).max(), most=_HANDFUL, unit="")
    for form in ("list", "stacked"):
        worst = table.column(f"Different / {form}").min()
        yield Target(f"Speed of {what} to that of equal ones ({form}): worst", worst, least=0.5)
