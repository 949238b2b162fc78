"""Running a function over many datasets: in chunks, on every core or device."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import make_single_device_sharding

from jaxest.engine.compiling import OPTIONS, is_tracing
from jaxest.engine.plans import Plan, footprint_of, make_plan, require_memory

# A dataset cannot be worked on without a few copies of its largest array.
_LEAST_COPIES = 3
_ALIGNMENT = 64


class Batched:
    """`function(item, *shared)` for every item along the leading axis of a pytree of arrays.

    Keep the object: it holds the compiled code, which serves any number of items. Items and results
    are plain arrays, so pass a random key as its data, or better as an index to fold into one.

    Args:
        uneven: Items take very different times, so none should wait for another.
        by_column: Results will be read one entry at a time, across the items. A GPU then lays them
            out that way, which spares the host a pass over all of them for each entry.
    """

    def __init__(
        self, function: Callable[..., Any], *, uneven: bool = False, by_column: bool = False
    ) -> None:
        self._function, self._uneven, self._by_column = jax.jit(function), uneven, by_column
        self._measured: dict[Any, Any] = {}
        self._programs: dict[Any, Any] = {}

    def __call__(
        self, items: Any, *shared: Any, progress: Callable[[int], Any] | None = None
    ) -> Any:
        """The results as NumPy arrays with a leading axis; `progress(count)` follows each block.

        Inside `jit`, `vmap` or `grad` the results are JAX arrays instead.
        """
        count = len(jax.tree.leaves(items)[0])
        item = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), items)
        leaves, structure = jax.tree.flatten((item, jax.tree.map(jax.typeof, shared)))
        signature = (structure, *leaves)
        if signature not in self._measured:
            traced = self._function.trace(item, *shared)
            footprint = footprint_of(traced.jaxpr, item)
            require_memory(footprint.widest * _LEAST_COPIES, "one dataset", "Use fewer rows.")
            self._measured[signature] = footprint, traced.out_info
        footprint, shapes = self._measured[signature]
        plan = make_plan(footprint, count, self._uneven, self._by_column)
        if is_tracing():
            return lax.map(lambda one: self._function(one, *shared), items, batch_size=plan.chunk)

        ready, on_host = {}, len(set(plan.hardware.workers)) == 1 and not plan.hardware.wide
        for device in dict.fromkeys(plan.hardware.workers):
            key = (signature, plan.chunk, plan.block, plan.transposed, device)
            # For one call of the program, handing the arrays over is quicker than placing them.
            copy = shared if count <= plan.chunk and on_host else jax.device_put(shared, device)
            if key not in self._programs:
                self._programs[key] = self._compile(plan, item, copy, device)
            ready[device] = self._programs[key], copy
        empty = partial(np.empty, order="F" if plan.transposed else "C")
        results = jax.tree.map(lambda s: empty((count, *s.shape), s.dtype), shapes)
        _run(plan, ready, items, results, count, progress)
        return results

    def _compile(self, plan: Plan, item: Any, shared: Any, device: Any) -> Any:
        array = partial(jax.ShapeDtypeStruct, sharding=make_single_device_sharding(device))
        leading = (plan.block // plan.chunk, plan.chunk)
        block = jax.tree.map(lambda a: array((*leading, *a.shape), a.dtype), item)
        runner = _run_transposed if plan.transposed else _run_block
        run = jax.jit(partial(runner, self._function), compiler_options=OPTIONS)
        return run.lower(array((), np.int32), block, shared).compile()


def _run_block(function: Callable[..., Any], chunks: Array, block: Any, shared: Any) -> Any:
    """Results for the first `chunks` chunks of a block [chunks, chunk, ...]."""
    capacity, width = jax.tree.leaves(block)[0].shape[:2]

    def one(item: Any) -> Any:
        return function(item, *shared)

    @jax.jit
    def run_chunk(chunk: Any) -> Any:
        if width > 1:
            return jax.vmap(one)(chunk)
        # Unbatched, a branch that is not taken costs nothing.
        return jax.tree.map(lambda a: a[None], one(jax.tree.map(lambda a: a[0], chunk)))

    def take(index: Any) -> Any:
        return jax.tree.map(lambda a: lax.dynamic_index_in_dim(a, index, keepdims=False), block)

    if capacity == 1:
        return jax.tree.map(lambda a: a[None], run_chunk(take(0)))

    def step(index: Array, results: Any) -> Any:
        put = partial(lax.dynamic_update_index_in_dim, index=index, axis=0)
        return jax.tree.map(put, results, run_chunk(lax.optimization_barrier(take(index))))

    shapes = run_chunk.eval_shape(take(0))
    empty = jax.tree.map(lambda s: jnp.zeros((capacity, *s.shape), s.dtype), shapes)
    return lax.fori_loop(np.int32(0), chunks, step, empty)


def _run_transposed(*arguments: Any) -> Any:
    return jax.tree.map(jnp.transpose, _run_block(*arguments))


def _fetched(array: Array, plan: Plan) -> np.ndarray:
    """A block's results on the host, [chunks, chunk, ...]."""
    if plan.hardware.wide:
        # A GPU writes straight into pinned memory, and into any other only through a buffer.
        array = jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))
    return np.asarray(array).T if plan.transposed else np.asarray(array)


def _run(
    plan: Plan,
    ready: dict[Any, Any],
    items: Any,
    results: Any,
    count: int,
    progress: Callable[[int], Any] | None,
) -> None:
    """Fill `results` block by block. XLA releases the interpreter, so threads use every core."""
    if not plan.hardware.wide:
        items = jax.tree.map(np.asarray, items)
    idle: SimpleQueue[Any] = SimpleQueue()
    for device in plan.hardware.workers:
        idle.put(device)
    reporting = Lock()

    def work(rows: slice) -> None:
        device, size = idle.get(), rows.stop - rows.start
        try:
            program, shared = ready[device]
            block = jax.tree.map(lambda a: _block_of(a, rows, plan, device), items)
            done = program(np.int32(-(-size // plan.chunk)), block, shared)
            for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(done), strict=True):
                whole[rows] = _fetched(part, plan).reshape(plan.block, *whole.shape[1:])[:size]
        finally:
            idle.put(device)
        if progress:
            with reporting:
                progress(size)

    blocks = plan.blocks(count) if count else []
    if len(blocks) == 1:
        work(blocks[0])
        return
    # On an error or Ctrl-C, `map` cancels the blocks that have not begun.
    list(_threads(len(plan.hardware.workers), os.getpid()).map(work, blocks))


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """Kept, since starting them takes as long as a small batch. A forked process needs its own."""
    return ThreadPoolExecutor(count)


def _block_of(array: Any, rows: slice, plan: Plan, device: Any) -> Any:
    """The block that starts with these items, [chunks, chunk, ...]. Real items fill it up."""
    shape = (plan.block // plan.chunk, plan.chunk, *array.shape[1:])
    if isinstance(array, jax.Array):
        return jax.device_put(_cut(array, rows.start, shape[:2]), device)
    block = array[rows.start : rows.start + plan.block]
    if len(block) < plan.block:
        # Only the last chunk that runs needs filling; the memory after it is never touched.
        size, part = len(block), block
        block = _aligned_zeros(plan.block * part[0].size, array.dtype).reshape(-1, *part.shape[1:])
        block[:size], block[size : size + plan.chunk] = part, part[-1]
    return block.reshape(shape)


@partial(jax.jit, static_argnums=2)
def _cut(array: Array, start: int, shape: tuple[int, int]) -> Array:
    places = start + jnp.arange(shape[0] * shape[1]).reshape(shape)
    return jnp.take(array, places, axis=0, mode="clip")


def _aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """Zeros at an address that JAX can use in place, rather than copy."""
    memory = np.zeros(size * dtype.itemsize + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size * dtype.itemsize].view(dtype)
