"""How many datasets go into one `vmap`, and which cores or devices share the work."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
lazy import psutil

from jaxest.engine.jaxprs import equations
from jaxest.errors import ModelError

# A CPU is fastest when the several arrays that one pass works on stay in its second-level cache.
_CPU_ARRAY_BYTES = 2**16
_CPU_CHUNK_LIMIT = 256
_LONG_AXIS = 48
# One call should take a few milliseconds, so that Python's share is small, on data still in cache.
_CPU_BLOCK_BYTES = 2**22
_CPU_BLOCK_LIMIT = 4096
_UNEVEN_BLOCK = 8
# An upper estimate of how many arrays as large as the largest are alive at once.
_ARRAYS_ALIVE = 24
_SURELY_FITS = 2**30
_DEVICE_CHUNK_LIMIT = 2**17
# Device chunks grow by this factor, so that few batch sizes compile anything new.
_DEVICE_CHUNK_RATIO = 4
# A chunk whose arrays are smaller than this takes a device no less time.
_DEVICE_ARRAY_BYTES = 2**21
_DEVICE_LEAST_CHUNK = 1024
# While one thread waits for a loop's condition or copies results, the others keep the device busy.
_DEVICE_THREADS = 4


@dataclass(frozen=True)
class Footprint:
    """What one item costs.

    Attributes:
        widest: Bytes in the largest array on the way to its result.
        carried: Bytes in the item and its result.
        loops: Whether it loops over a long array, as over time, or sums long arrays in a loop.
    """

    widest: int
    carried: int
    loops: bool


@dataclass(frozen=True)
class Hardware:
    """Where work runs.

    Attributes:
        workers: A device for each thread that feeds one.
        memory: Bytes that each device may fill with wide chunks, as a GPU likes it. None asks for
            small chunks that stay in a CPU's cache.
    """

    workers: tuple[Any, ...]
    memory: int | None = None

    @property
    def wide(self) -> bool:
        """Whether chunks are as wide as memory allows."""
        return self.memory is not None


@dataclass(frozen=True)
class Plan:
    """Items are `vmap`ped a chunk at a time; one compiled call loops over a block of chunks.

    Attributes:
        transposed: Whether results are laid out in memory with the items changing fastest.
    """

    chunk: int
    block: int
    hardware: Hardware
    transposed: bool = False

    def blocks(self, count: int) -> list[slice]:
        """Stretches of at most one block, which give every worker a like share."""
        chunks, workers = -(-count // self.chunk), len(self.hardware.workers)
        calls = workers * -(-count // (self.block * workers))
        size = self.chunk * -(-chunks // calls)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]


_chosen: ContextVar[tuple[Hardware | None, int | None]] = ContextVar("plan", default=(None, None))


@contextmanager
def using(hardware: Hardware | None = None, *, chunk: int | None = None) -> Iterator[None]:
    """Run batches on this hardware, or with this many datasets in a chunk."""
    token = _chosen.set((hardware, chunk))
    try:
        yield
    finally:
        _chosen.reset(token)


def default_hardware() -> Hardware:
    """Every device of JAX's default kind, or the one that `jax.default_device` names."""
    named = jax.default_device.value
    if named is None or isinstance(named, str):
        devices = jax.local_devices(backend=named)
    else:
        devices = [named]
    if devices[0].platform != "cpu":
        memory = devices[0].memory_stats()["bytes_limit"] // 2
        return Hardware(tuple(devices) * _DEVICE_THREADS, memory)
    cores = os.process_cpu_count() or 1
    return Hardware(tuple(devices) if len(devices) > 1 else (devices[0],) * cores)


def footprint_of(jaxpr: Any, item: Any) -> Footprint:
    """The footprint of a function of `item`, from its jaxpr."""
    steps = list(equations(jaxpr))
    inputs = [_bytes(leaf) for leaf in jax.tree.leaves(item)]
    sizes = [_bytes(variable.aval) for step in steps for variable in step.outvars]
    carried = sum(inputs) + sum(_bytes(atom.aval) for atom in jaxpr.outvars)
    loops = any(_is_long_scan(step) or _is_summing_loop(step) for step in steps)
    return Footprint(max([8, *inputs, *sizes]), carried, loops)


def _is_long_scan(step: Any) -> bool:
    length = step.params["length"] if step.primitive.name == "scan" else 0
    return length >= _LONG_AXIS and any(v.aval.shape[:1] == (length,) for v in step.invars)


def _is_summing_loop(step: Any) -> bool:
    return step.primitive.name == "while" and any(
        inner.primitive.name == "reduce_sum"
        and _bytes(inner.invars[0].aval) >= _LONG_AXIS * _bytes(inner.outvars[0].aval)
        for inner in equations(step.params["body_jaxpr"])
    )


def _bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def make_plan(
    footprint: Footprint, count: int, uneven: bool = False, by_column: bool = False
) -> Plan:
    """A plan for `count` items. On a CPU it does not depend on the count, so nothing recompiles."""
    hardware, chunk = _chosen.get()
    hardware = hardware or default_hardware()
    if hardware.memory is not None:
        chunk = chunk or _device_chunk(footprint, count, hardware.workers, hardware.memory)
        return Plan(chunk, chunk, hardware, by_column)
    if uneven:
        return Plan(1, min(_UNEVEN_BLOCK, max(_CPU_BLOCK_BYTES // footprint.carried, 1)), hardware)
    chunk = chunk or _cpu_chunk(footprint)
    items = min(_CPU_BLOCK_BYTES // max(footprint.carried, footprint.widest), _CPU_BLOCK_LIMIT)
    return Plan(chunk, chunk * max(items // chunk, 1), hardware)


def _device_chunk(footprint: Footprint, count: int, workers: tuple[Any, ...], memory: int) -> int:
    each = (footprint.widest * _ARRAYS_ALIVE + footprint.carried) * workers.count(workers[0])
    share = min(_power_of_two(_DEVICE_ARRAY_BYTES // footprint.widest), _DEVICE_LEAST_CHUNK)
    while share * len(workers) < count:
        share *= _DEVICE_CHUNK_RATIO
    return min(share, _power_of_two(memory // each), _DEVICE_CHUNK_LIMIT)


def _cpu_chunk(footprint: Footprint) -> int:
    # XLA compiles a loop of small steps whole, and then one dataset at a time is fastest.
    if footprint.loops:
        return 1
    return min(_power_of_two(_CPU_ARRAY_BYTES // footprint.widest), _CPU_CHUNK_LIMIT)


def _power_of_two(limit: int) -> int:
    """The largest one within the limit, or 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse a job at once if it needs more bytes than the device or the machine has."""
    if needed < _SURELY_FITS:
        return
    hardware = _chosen.get()[0] or default_hardware()
    limit = hardware.memory * 2 if hardware.memory else psutil.virtual_memory().total
    if needed > limit:
        raise ModelError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"and the limit here is {limit / 2**30:,.1f} GiB. {remedy}"
        )
