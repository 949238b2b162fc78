"""Random bits from the Philox-4x32-10 generator, and the simplest laws made from them.

Philox (Salmon, Moraes, Dror and Shaw, 2011) scrambles a 128-bit counter. Half of the counter holds
the JAX key and half the position of the draw, so any draw can be computed on its own. It is written
as straight-line arithmetic, which XLA fuses with whatever uses the bits and vectorises.
"""

import enum
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROUNDS = 10
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = np.uint64(32)
_LOW_WORD = np.uint64(0xFFFFFFFF)
_BITS_OF_ONE = np.float64(1.0).view(np.uint64)
# Taylor series of sin(x) / x in x squared; for |x| <= pi / 2 eleven terms reach 1e-18.
_SINE_SERIES = [(-1) ** j / math.factorial(2 * j + 1) for j in range(10, -1, -1)]


class Stream(enum.IntEnum):
    """Philox keys. Each use of one JAX key has its own, which makes the uses independent."""

    PLAIN = 0
    GAMMA = 1
    SMALL_SHAPE = 2
    COUNT = 3
    SEED = 4


def philox(first: Array, second: Array, key: int) -> tuple[Array, Array]:
    """Scramble a counter into 128 bits. Both come as two uint64 arrays, low words first."""
    first, second = jnp.broadcast_arrays(first, second)
    a, b, c, d = first & _LOW_WORD, first >> _WORD, second & _LOW_WORD, second >> _WORD
    for step in range(_ROUNDS):
        left_key = np.uint64((key + step * _KEY_STEPS[0]) % 2**32)
        right_key = np.uint64(((key >> 32) + step * _KEY_STEPS[1]) % 2**32)
        left, right = c * _MULTIPLIERS[1], a * _MULTIPLIERS[0]
        a, c = (left >> _WORD) ^ b ^ left_key, (right >> _WORD) ^ d ^ right_key
        b, d = left & _LOW_WORD, right & _LOW_WORD
    return a | (b << _WORD), c | (d << _WORD)


def seed_of(key: Array) -> Array:
    """One uint64 that stands for a single JAX key, typed or raw."""
    words = jax.random.key_data(key).astype(jnp.uint64)
    if words.ndim != 1:
        raise ValueError(
            f"A sampler takes one key, but got an array of keys of shape {words.shape[:-1]}. "
            "Use jax.vmap to draw for each."
        )
    low, high = words[0::2], words[1::2]
    if words.size <= 2:
        return words[0] | (words[-1] << _WORD)
    first, second = low | (high << _WORD)
    return philox(first, second, Stream.SEED)[0]


def to_uniform(bits: Array) -> Array:
    """The top 52 bits as the midpoint of a cell of (0, 1), so never 0 or 1."""
    from_one_to_two = lax.bitcast_convert_type((bits >> np.uint64(12)) | _BITS_OF_ONE, jnp.float64)
    return from_one_to_two - (1.0 - 2.0**-53)


def to_normal(radius_bits: Array, angle_bits: Array) -> Array:
    """A standard normal by the Box-Muller method. Half a turn gives the sine its whole law."""
    angle = (to_uniform(angle_bits) - 0.5) * math.pi
    square = angle * angle
    series = square * _SINE_SERIES[0] + _SINE_SERIES[1]
    for coefficient in _SINE_SERIES[2:]:
        series = square * series + coefficient
    return jnp.sqrt(-2.0 * jnp.log(to_uniform(radius_bits))) * (angle * series)


def bits_for(seed: Array, shape: tuple[int, ...], stream: Stream) -> tuple[Array, Array]:
    """128 bits for each entry of an array. The seed broadcasts against the shape."""
    return philox(lax.iota(jnp.uint64, math.prod(shape)).reshape(shape), seed, stream)
