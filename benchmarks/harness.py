"""Choosing workloads, and measuring time, memory and compilations."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
lazy import psutil

import jaxest as je
from benchmarks.untuned import UNTUNED
from benchmarks.workloads import WORKLOADS

BY_NAME = {workload.name: workload for workload in WORKLOADS + UNTUNED}
_FEWEST_REPLICATES = 8
_MEMORY_POLL_SECONDS = 0.002
_LONGEST_PAUSE = 0.3


@dataclass(frozen=True)
class Options:
    """What the command line asks of every section.

    Attributes:
        only: Names of workloads, or none for each section's usual ones.
        repeats: Each time is the best of this many.
        scale: Multiplies the number of datasets.
    """

    only: tuple[str, ...] = ()
    repeats: int = 3
    scale: float = 1.0

    def among(self, workloads):
        """Those of these workloads that are wanted."""
        return [w for w in workloads if not self.only or w.name in self.only]

    @property
    def workloads(self):
        """The named workloads, or else the tuned ones."""
        return [BY_NAME[name] for name in self.only] or list(WORKLOADS)

    def scaled(self, count):
        return max(round(count * self.scale), _FEWEST_REPLICATES)


def draw(workload, replicates, n=None, seed=0):
    """The same datasets for every section that asks for them."""
    return workload.draw(np.random.default_rng(seed), replicates, n)


def take(data, index):
    return jax.tree.map(lambda column: column[index], data)


def read(fits):
    """Everything that a user would read from a fit, so that no work is left undone."""
    return jax.device_get((fits.params, fits.se)), fits.converged


def fit_many(workload, data):
    return read(je.fit_many(workload.model, data))


def seconds(call):
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def race(contenders, repeats):
    """The best warm time of each named call. They take turns, because a machine's speed drifts."""

    def turn(call):
        taken = seconds(call)
        # JAX frees a call's memory after it returns, which would be charged to the next in line.
        time.sleep(min(taken / 2, _LONGEST_PAUSE))
        return taken

    rounds = [{name: turn(call) for name, call in contenders.items()} for _ in range(repeats + 1)]
    return {name: min(times[name] for times in rounds[1:]) for name in contenders}


def peak_memory(call):
    """The result of the call, and the most bytes that this process held during it."""
    process = psutil.Process()
    peak = process.memory_info().rss
    # Polled, since the system's own peak cannot be reset and includes that of compiling.
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while not running.done():
            wait([running], _MEMORY_POLL_SECONDS)
            peak = max(peak, process.memory_info().rss)
    return running.result(), peak


@contextmanager
def compilations():
    """A list that gains the seconds of each compilation made inside the block."""
    durations = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/backend_compile_duration":
            durations.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield durations
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def python(*arguments):
    """What a new interpreter prints. It may not use JAX's persistent cache."""
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def in_new_process(function, *arguments):
    """`function(*arguments)`, for a module-level function from plain values to JSON data."""
    program = (
        f"import json; from {function.__module__} import {function.__name__} as function; "
        f"print(json.dumps(function(*{arguments!r})))"
    )
    return json.loads(python("-c", program).splitlines()[-1])
