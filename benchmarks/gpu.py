"""Check jaxest's results on a GPU against the CPU's, and time it beside hand-written JAX there.

Missed speed targets are only reported. The exit status is 1 if results disagree.
"""

import argparse
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import jaxest as je
from benchmarks.baselines import flat, newton
from benchmarks.harness import BY_NAME, Options, fit_many, race, take
from benchmarks.maxima import SAME_ERROR, SAME_MAXIMUM, agreement_targets, compare, flat_fits
from benchmarks.report import Table, Target, geometric_mean, publish
from benchmarks.throughput import run_study
from jaxest.engine.plans import Hardware, default_hardware, using

# No workload begins after this many seconds, so that the whole run stays under eight minutes.
_LAST_START = 380
# Shares of a device's memory: the data is held twice, whole and in the baseline's chunks.
_DATA_SHARE, _BASELINE_SHARE = 1 / 6, 1 / 3
# How many arrays of [rows, parameters + 1] the baseline may hold for each dataset.
_BASELINE_ARRAYS = 12
# Between the fewest and the most replicates, a workload gets about this many numbers of data.
_NUMBERS = 200_000_000
_SAME_DRAW = 1e-9


@dataclass(frozen=True)
class Sizes:
    """The fewest and most replicates to time, how many to check, and the device's bytes."""

    fewest: int
    most: int
    checked: int
    memory: int


@contextmanager
def _on_cpu():
    with using(None), jax.default_device(jax.devices("cpu")[0]):
        yield


def _chunks(workload, sizes):
    """Datasets made on the device, in equal chunks that the baseline has room for."""
    numbers = sum(column.size for column in jax.tree.leaves(_one_dataset(workload)))
    count = min(max(_NUMBERS // numbers, sizes.fewest), sizes.most)
    count = min(count, int(sizes.memory * _DATA_SHARE) // (8 * numbers))
    needed = 8 * workload.n * (flat(workload, workload.start).size + 1) * _BASELINE_ARRAYS
    chunks = int(np.ceil(count * needed / (sizes.memory * _BASELINE_SHARE)))
    design = SimpleNamespace(n=workload.n)
    simulate = jax.jit(jax.vmap(lambda key: workload.simulate(key, workload.truth, design)))
    keys = jax.random.split(jax.random.key(0), (chunks, -(-count // chunks)))
    return [simulate(row) for row in keys]


def _one_dataset(workload):
    return workload.draw(np.random.default_rng(0), 1)


def _simulated(workload, count):
    return je.simulate(workload.model, workload.truth, n=workload.n, seed=0, replicates=count)


def _against_cpu(workload, data, fits):
    """How the device's fits of these datasets, and its draws, differ from the CPU's."""
    estimate, se, converged = fits
    draws = jax.device_get(_simulated(workload, len(estimate)))
    with _on_cpu():
        cpu_estimate, cpu_se, cpu_converged = flat_fits(workload, data)
        cpu_draws = jax.device_get(_simulated(workload, len(estimate)))
    same = partial(np.isclose, rtol=_SAME_DRAW, atol=_SAME_DRAW)
    columns = jax.tree.leaves(jax.tree.map(same, draws, cpu_draws))
    gap = np.abs((estimate - cpu_estimate) / cpu_se).max(axis=1)
    close = (gap <= SAME_MAXIMUM) & (np.abs(se / cpu_se - 1).max(axis=1) <= SAME_ERROR)
    return {
        "Datasets": len(estimate),
        "Draws that differ": sum((~column).sum() for column in columns),
        "Fits that differ": ((converged != cpu_converged) | (converged & ~close)).sum(),
        "Largest gap": gap[converged & cpu_converged].max(initial=0),
    }


def _measure(workload, sizes, repeats):
    """Rows for the tables of speed, of agreement with the CPU, and with the baseline."""
    chunks = _chunks(workload, sizes)
    data = jax.tree.map(lambda *parts: jnp.concatenate(parts), *chunks)
    count = len(jax.tree.leaves(data)[0])
    contenders = {
        "jaxest": partial(fit_many, workload, data),
        # Both bring their results to the host.
        "Newton": lambda: jax.device_get([newton(workload)(chunk) for chunk in chunks]),
    }
    times = race(contenders, repeats)
    speed = {"Rows": workload.n, "Datasets": count}
    speed |= {name: count / time for name, time in times.items()}
    speed["Over baseline"] = times["Newton"] / times["jaxest"]
    fits = flat_fits(workload, data)
    first_chunk, checked = slice(count // len(chunks)), slice(sizes.checked)
    rows = (
        speed,
        _against_cpu(workload, jax.device_get(take(data, checked)), take(fits, checked)),
        compare(workload, chunks[0], *take(fits, first_chunk)),
    )
    return [{"Workload": workload.name} | row for row in rows]


def _fits(options, sizes, deadline):
    measured = []
    for workload in options.workloads:
        if measured and time.monotonic() > deadline:
            yield f"Out of time for {workload.name}: run it with `--only {workload.name}`."
            continue
        measured.append(_measure(workload, sizes, options.repeats))
        print(f"measured {workload.name}", file=sys.stderr, flush=True)
    captions = (
        "Fits a second, with covariances; the data is on the device, and the baseline uses one.",
        "Beside jaxest on the CPU; gaps are in standard errors.",
        "Beside the baseline on the device.",
    )
    speed, cpu, baseline = map(Table, captions, map(list, zip(*measured, strict=True)), strict=True)
    yield from (speed, cpu, baseline)
    ratio = geometric_mean(speed.column("Over baseline"))
    yield Target("Warm `fit_many` over the baseline: geometric mean", ratio, least=2)
    for name in ("Draws that differ", "Fits that differ"):
        yield Target(
            f"{name} from the CPU's", cpu.column(name).sum(), most=0, unit="", required=True
        )
    yield from agreement_targets(baseline)


def _gamma_study(options, sizes):
    workload, seeds = BY_NAME["gamma"], iter(range(options.repeats + 1))
    taken = race({"study": lambda: run_study(workload, sizes.most, next(seeds))}, options.repeats)
    what = f"Warm `study` of {sizes.most:,} gamma replicates of {workload.n} rows"
    yield f"{what}: {taken['study']:.3f} s."
    yield Target(what, taken["study"], most=1, unit=" s")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, on the CPU")
    parser.add_argument(
        "--only",
        nargs="+",
        default=(),
        choices=BY_NAME,
        metavar="WORKLOAD",
        help="any of %(choices)s",
    )
    given = parser.parse_args(arguments)
    options, deadline = Options(tuple(given.only), repeats=2), time.monotonic() + _LAST_START
    if given.rehearse:
        print("A rehearsal on the CPU under the GPU's plan: its times say nothing about a GPU.")
        sizes = Sizes(fewest=32, most=256, checked=16, memory=2**25)
        hardware = Hardware(tuple(jax.devices("cpu")), memory=sizes.memory // 2)
    elif jax.default_backend() == "gpu":
        hardware = default_hardware()
        memory = jax.devices()[0].memory_stats()["bytes_limit"]
        sizes = Sizes(fewest=100_000, most=1_000_000, checked=1000, memory=memory)
    else:
        parser.error(
            f"JAX found no GPU, only {jax.default_backend()!r}. Install jaxest[cuda] on a machine "
            "that has one, or pass --rehearse to run the same code at tiny sizes on the CPU."
        )
    sections = {"Study": _gamma_study(options, sizes), "Fits": _fits(options, sizes, deadline)}
    with using(hardware), jax.default_device(hardware.workers[0]):
        return publish(sections.items())


if __name__ == "__main__":
    sys.exit(main())
