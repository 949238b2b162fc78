"""Running a rejection sampler over whole arrays, with the keys of a `vmap` pooled.

A kernel here takes seeds of shape (keys, 1) and parameters that broadcast to (keys, size), and
returns draws of shape (keys, size). Attempt j at draw i of a key reads bits that depend on
(key, i, j) alone, so the order of the work, and the company that a key is in, change no draw.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxest.random.philox import Stream, philox

# A lane's place is one integer: the index of its draw, and above these bits the attempt.
_INDEX_BITS = 44
_ONE_ATTEMPT = np.uint64(1 << _INDEX_BITS)
_INDEX_MASK = np.uint64((1 << _INDEX_BITS) - 1)
# Few lanes mean many turns of the loop; many lanes idle while the unluckiest finishes. The best
# number grows as the root of the work, and a turn costs a GPU far more draws than it costs a CPU.
_LANES_PER_ROOT_ON_CPU = 3
_LANES_PER_ROOT_ELSEWHERE = 400
# A multiple of every vector width, so that no lane runs in a scalar remainder loop.
_LANE_MULTIPLE = 32

_State = tuple[Array, Array, Array, Array]


@dataclasses.dataclass(frozen=True)
class Method:
    """A rejection method: `noise` makes two variates of 128 bits, and `propose` a draw of those.

    `propose(first, second, *params)` returns NaN to reject.
    """

    stream: Stream
    noise: Callable[[Array, Array], tuple[Array, Array]]
    propose: Callable[..., Array]


def first_accepted(method: Method, size: int, seeds: Array, *params: Array) -> Array:
    """For each draw, the first proposal that is accepted. Some proposal must be acceptable.

    Each lane works through its own share of the draws and moves on when it accepts, so a rejection
    costs one more proposal, not one more pass over the array.
    """
    shape = (len(seeds), size)
    total = math.prod(shape)
    if total == 0:
        return jnp.zeros(shape)
    lanes = _lane_count(total)
    # Under `shard_map` the loop's state must vary across devices, as the seeds do.
    zeros = functools.partial(jnp.zeros_like, seeds)

    # The noise and the proposal cross a `cond` and a turn of the loop before they are used. That
    # makes XLA store them; otherwise it computes them again for each use, in loops too long for
    # the processor to overlap.
    def turn(state: _State) -> _State:
        _, place, proposal, draws = state
        index = place & _INDEX_MASK
        draws = draws.at[index].set(proposal, mode="drop", unique_indices=True)
        place = jnp.where(jnp.isnan(proposal), place + _ONE_ATTEMPT, index + np.uint64(lanes))
        unfinished = _index_of(place).min() < total

        def make_noise(place: Array) -> Array:
            counter = place - (_key_of(place, size) * size).astype(jnp.uint64)
            bits = philox(counter, _look_up(seeds, place, shape), method.stream)
            # As one complex array, the two variates share one pass of the generator.
            return lax.complex(*method.noise(*bits))

        noise = lax.cond(unfinished, make_noise, lambda _: zeros(complex, (lanes,)), place)
        values = [_look_up(table, place, shape) for table in params]
        return unfinished, place, method.propose(noise.real, noise.imag, *values), draws

    # Lanes begin as if attempt -1 had been rejected, so that every draw starts at attempt 0.
    place = lax.iota(jnp.uint64, lanes) + (zeros(shape=()) - _ONE_ATTEMPT)
    start = (~zeros(bool, ()), place, zeros(float, (lanes,)) + np.nan, zeros(float, (total,)))
    return lax.while_loop(lambda state: state[0], turn, start)[-1].reshape(shape)


def _lane_count(total: int) -> int:
    on_cpu = jax.default_backend() == "cpu"
    wanted = (_LANES_PER_ROOT_ON_CPU if on_cpu else _LANES_PER_ROOT_ELSEWHERE) * math.sqrt(total)
    return _LANE_MULTIPLE * math.ceil(min(wanted, total) / _LANE_MULTIPLE)


def _index_of(place: Array) -> Array:
    return (place & _INDEX_MASK).astype(jnp.int64)


def _key_of(place: Array, size: int) -> Array:
    # Integer division is not vectorised; the half keeps rounding from crossing an integer.
    return ((_index_of(place) + 0.5) * (1 / size)).astype(jnp.int64)


def _look_up(table: Array, place: Array, shape: tuple[int, int]) -> Array:
    """Each lane's entry of a table that broadcasts to (keys, size)."""
    if table.size == 1:
        return table.reshape(())
    index, key = _index_of(place), _key_of(place, shape[1])
    at = index if table.shape == shape else key if len(table) > 1 else index - key * shape[1]
    return table.ravel().at[at].get(mode="clip", wrap_negative_indices=False)


def draw_pooled(
    kernel: Callable[..., Any], seed: Array, shape: tuple[int, ...], *params: Array
) -> Any:
    """Run `kernel(size, seeds, *params)` for one seed, and for all of them at once under `vmap`.

    Plain `vmap` would give each key a loop of its own length and run both sides of every `cond`.
    """
    size = math.prod(shape)
    rows = [
        x if x.size == 1 else jnp.broadcast_to(x, shape) for x in map(lax.stop_gradient, params)
    ]
    draws = _pooling(kernel, size)(seed.reshape(1, 1), *(x.reshape(1, x.size) for x in rows))
    return jax.tree.map(lambda x: x.reshape(shape), draws)


@functools.lru_cache(maxsize=256)
def _pooling(kernel: Callable[..., Any], size: int) -> Callable[..., Any]:
    """The kernel, with a batching rule that folds a mapped axis into the axis of keys."""
    pooled = custom_vmap(lambda *tables: kernel(size, *tables))

    @pooled.def_vmap
    def fold(batch: int, mapped: Sequence[bool], seeds: Array, *params: Array) -> tuple[Any, Any]:
        keys = seeds.shape[-2]

        def spread(table: Array) -> Array:
            width = table.shape[-1]
            return jnp.broadcast_to(table, (batch, keys, width)).reshape(batch * keys, width)

        tables = [x if x.ndim == 2 and len(x) == 1 else spread(x) for x in params]
        draws = pooled(spread(seeds), *tables)
        draws = jax.tree.map(lambda x: x.reshape(batch, keys, size), draws)
        return draws, jax.tree.map(lambda _: True, draws)

    return pooled
