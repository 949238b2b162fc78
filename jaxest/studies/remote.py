"""Computing a study's blocks on the workers of any `concurrent.futures.Executor`.

The code travels as bytes that a worker opens only after importing jaxest, so that arrays in it
stay float64. A worker keeps what it has opened, and with it what it has compiled.
"""

import copyreg
import functools
import operator
import os
import threading
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from dataclasses import dataclass, replace
from queue import SimpleQueue
from types import LazyImportType
from typing import Any

import jax
lazy import cloudpickle

from jaxest.engine.fingerprints import imported
from jaxest.errors import ModelError
from jaxest.models.design import Settings
from jaxest.studies.cells import Setup
from jaxest.studies.experiment import Experiment
from jaxest.studies.local import Job, run_locally
from jaxest.studies.records import Block

# An executor does not tell its size, so a study is cut into about this many tasks.
_TASKS = 256
# Within these sizes, a task outweighs its scheduling and its result is a few megabytes.
_SMALLEST_TASK, _SMALLEST_TASK_ON_HOST, _LARGEST_TASK = 512, 32, 2**17
# Each waiting task holds a copy of the code and of the design.
_MOST_WAITING, _MOST_BYTES_WAITING = 1024, 2**28

_opening = threading.Lock()
# A fork inherits this number, and may inherit a JAX that has started, but without its threads.
_IMPORTER = os.getpid()

# A function takes its globals along, and one may be a `lazy import` that is still to run.
copyreg.pickle(LazyImportType, lambda name: (operator.getitem, ([imported(name)], 0)))


def run_remotely(
    executor: Any, experiment: Experiment, jobs: Sequence[Job]
) -> Generator[tuple[Setup, Block]]:
    """The jobs' replicates, in blocks as they arrive. Those that workers lose are computed here."""
    if not jobs:
        return
    code, pack = _pack(experiment), functools.cache(lambda i: _pack_setup(jobs[i].setup))
    smallest = _SMALLEST_TASK_ON_HOST if experiment.uses_host else _SMALLEST_TASK
    size = min(max(sum(job.stop - job.start for job in jobs) // _TASKS, smallest), _LARGEST_TASK)
    waiting = deque(
        (i, Job(job.setup, start, min(start + size, job.stop)))
        for i, job in enumerate(jobs)
        for start in range(job.start, job.stop, size)
    )
    room = min(max(_MOST_BYTES_WAITING // (len(code) + len(pack(0))), 64), _MOST_WAITING)
    running: dict[Future[Block], Job] = {}
    finished: SimpleQueue[Future[Block]] = SimpleQueue()
    lost: list[Job] = []
    try:
        while waiting or running:
            if waiting and len(running) < room:
                i, job = waiting.popleft()
                try:
                    future = executor.submit(compute_block, code, pack(i), job.start, job.stop)
                except BrokenExecutor:
                    lost.append(job)
                    continue
                running[future] = job
                future.add_done_callback(finished.put)
                continue
            job = running.pop(future := finished.get())
            try:
                block = future.result()
            except Exception as error:
                if not _is_a_lost_worker(error):
                    raise
                lost.append(job)
                continue
            yield job.setup, block
    finally:
        for future in running:
            future.cancel()
    if lost:
        count = sum(job.stop - job.start for job in lost)
        message = f"the executor lost its workers, so {count:,} replicates are computed here."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        yield from run_locally(experiment, lost)


def _is_a_lost_worker(error: Exception) -> bool:
    # Dask reruns a dead worker's tasks, and raises KilledWorker when it gives up on one.
    given_up = type(error).__name__ == "KilledWorker"
    return given_up or isinstance(error, BrokenExecutor | CancelledError)


def _pack(value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise ModelError(
            f"the study cannot be sent to the executor's workers: {error}. Make open files, locks "
            "and connections inside the function that uses them, not outside it."
        ) from error


@dataclass(frozen=True)
class _Shared:
    """Arrives as the same object however often it is sent."""

    packed: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.packed,)


def _pack_setup(setup: Setup) -> bytes:
    # Compiled code is specific to a setting that is a function, and would not know a copy of it.
    given = setup.design.settings.items()
    settings = Settings({name: _Shared(_pack(v)) if callable(v) else v for name, v in given})
    return _pack(replace(setup, design=replace(setup.design, settings=settings)))


@functools.lru_cache(maxsize=64)
def _unpack(packed: bytes) -> Any:
    return cloudpickle.loads(packed)


def compute_block(code: bytes, setup: bytes, start: int, stop: int) -> Block:
    """What a worker runs."""
    if os.getpid() != _IMPORTER:
        raise ModelError(
            "the executor's workers were forked from a process that has JAX, and they could "
            'hang. Use ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")).'
        )
    jax.config.update("jax_enable_x64", True)
    with _opening:
        experiment, cell = _unpack(code), _unpack(setup)
        # A worker's other threads wait for the first to compile, rather than each compile too.
        if cell.cell.n not in experiment.pace:
            experiment.run(cell, start, start + 1)
            experiment.pace[cell.cell.n] = float("inf")
    return experiment.run(cell, start, stop)
