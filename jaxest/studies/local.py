"""Computing a study's blocks in this process."""

import contextvars
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax

from jaxest.engine.plans import default_hardware
from jaxest.studies.cells import Setup
from jaxest.studies.experiment import Experiment
from jaxest.studies.records import Block
from jaxest.studies.trials import numbers

# A block is the step of the progress bar, and the most work that an interruption can lose.
_BLOCK_SECONDS = 1.0
# The first block of a sample size only measures the pace.
_FIRST_BLOCK, _FIRST_BLOCK_ON_HOST = 1024, 64
# At most this many records wait outside the cell's own columns.
_LARGEST_BLOCK = 2**18
# A GPU compiles for each width of batch, so its blocks are all alike.
_DEVICE_BLOCK = 2**20
# Even on two cores, this many compilations at once finish together and leave no core idle. Tracing
# holds the interpreter, so more would only take memory.
_MOST_COMPILING = 6


class Job(NamedTuple):
    """The replicates of a cell from `start` up to `stop`."""

    setup: Setup
    start: int
    stop: int


def run_locally(experiment: Experiment, jobs: Sequence[Job]) -> Generator[tuple[Setup, Block]]:
    """The jobs' replicates, in blocks of about a second."""
    on_device = default_hardware().wide and not experiment.uses_host
    first = _FIRST_BLOCK_ON_HOST if experiment.uses_host else _FIRST_BLOCK
    for setup, start, stop in jobs:
        while start < stop:
            pace = experiment.pace.get(setup.cell.n)
            size = first if pace is None else min(int(_BLOCK_SECONDS / pace) + 1, _LARGEST_BLOCK)
            size = _DEVICE_BLOCK if on_device else size
            # A short last block would cost a call and a file of its own.
            end = stop if stop - start < 1.25 * size else start + size
            began = time.perf_counter()
            block = experiment.run(setup, start, end)
            experiment.pace[setup.cell.n] = (time.perf_counter() - began) / (end - start)
            yield setup, block
            start = end


def compilations(experiment: Experiment, jobs: Sequence[Job]) -> list[Callable[[], Any]]:
    """Calls that compile what the jobs need and run nothing, one for each new sample size."""
    if default_hardware().wide:
        return []
    new = {job.setup.cell.n: job.setup for job in jobs if job.setup.cell.n not in experiment.pace}
    return [
        partial(program, numbers(0, 0), *setup.shared())
        for setup in new.values()
        for program in experiment.programs
    ]


def side_by_side(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """The results of calls that mostly compile. XLA does so on one core, without the GIL."""
    hardware, device = default_hardware(), jax.default_device.value
    if len(calls) < 2 or hardware.wide:
        return [call() for call in calls]

    def run(context: contextvars.Context, call: Callable[[], Any]) -> Any:
        with jax.default_device(device):
            return context.run(call)

    with ThreadPoolExecutor(_MOST_COMPILING) as pool:
        return list(pool.map(run, [contextvars.copy_context() for _ in calls], calls))
