"""What the log-likelihood does along one line, found from its values alone."""

from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.fitting.quick import PROBE, PROBE_TOLERANCE
from jaxest.fitting.surface import Level, Surface

# Distances at which a line is sampled, in its own unit: from the float spacing to so far that
# rounding in the direction itself would begin to show.
RUNGS = 4.0 ** np.arange(-26, 15)
# A curved valley is quadratic only close in, so the probe is shortened this many times, tenfold.
_SHORTER_PROBES = 4
# A drop this large is no plateau. It is a third of a standard error.
_FALL = 0.05
# The noise is an estimate; a change counts if it is this many times as large.
_SAFETY = 20.0
_LEAST_GAIN = 1e-13
# A rung is four times as far as the last. The drop there is 4 times as large on a slope, 16 times
# on a parabola, and more on anything flatter.
_SLOPE_RATIO = 7.0
_PARABOLA_RATIOS = (13.0, 20.0)
_GOLDEN_SHARE = (3 - 5**0.5) / 2
_GOLDEN_STEPS = 90


class Shape(IntEnum):
    """The shape of the log-likelihood along a line."""

    REGULAR = 0  # the parabola that the derivatives predict
    PARABOLA = 1  # another parabola
    ROUGH = 2  # a kink or a cliff
    CLOSED = 3  # flatter than a parabola, but falling on both sides
    OPEN_BELOW = 4
    OPEN_ABOVE = 5
    FLAT = 6
    UNBOUNDED = 7


class Scan(NamedTuple):
    """A line's shape, the distance to its best point, and how much higher that is."""

    shape: Array
    distance: Array
    gain: Array


def least_gain(level: Level) -> Array:
    """The smallest change in the log-likelihood that is not rounding."""
    return _SAFETY * level.noise + _LEAST_GAIN


def is_quadratic(
    surface: Surface, u: Array, level: Level, direction: Array, slope: Array, curvature: Array
) -> Array:
    """Whether, at some distance, the values on both sides follow this slope and curvature."""
    signs, shortest = jnp.array([-1.0, 1.0]), jnp.sqrt(50 * level.noise)

    def probe(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        length, tries, _ = state
        distances, drop = signs * length * lax.rsqrt(curvature), length**2 / 2
        values = lax.map(lambda distance: surface.value(u + distance * direction), distances)
        miss = jnp.abs(values - (level.value + slope * distances - drop))
        fits = jnp.all(miss < PROBE_TOLERANCE * drop + 2 * level.noise)
        return length / 10, jnp.where(length / 10 > shortest, tries + 1, _SHORTER_PROBES), fits

    tries = jnp.where((curvature > 0) & (level.noise < 1), 0, _SHORTER_PROBES)
    state = (jnp.maximum(PROBE, shortest), tries, jnp.bool(False))
    return lax.while_loop(lambda s: ~s[2] & (s[1] < _SHORTER_PROBES), probe, state)[2]


def scan(surface: Surface, u: Array, level: Level, direction: Array, centre: Array) -> Scan:
    """Sample the line both ways, and find its best point. With `centre`, a flat top's middle."""
    distances = np.stack([-RUNGS, RUNGS])
    # Rounding can leave u just over a cliff. Any possible point is then a gain.
    level = level._replace(value=jnp.where(jnp.isnan(level.value), -jnp.inf, level.value))
    levels = lax.map(lambda distance: surface.level(u + distance * direction), distances.ravel())
    values, noise = (array.reshape(distances.shape) for array in levels)
    drops, least, index = level.value - values, least_gain(level), np.arange(len(RUNGS))

    # Each side ends at its first rung that has fallen, or that is too noisy to tell.
    fallen = (drops > _FALL + _SAFETY * noise) | (values == -jnp.inf)
    blurred = ~fallen & ~(_SAFETY * noise < jnp.maximum(_FALL, 4 * least))
    end, blur = _first(fallen | blurred), _first(blurred & jnp.isfinite(values))
    closed = _at(fallen, end)
    gains = jnp.where(jnp.isfinite(values) & (index < blur[:, None]), -drops - _SAFETY * noise, 0.0)
    side = jnp.argmax(gains.max(axis=1))
    # The nearest rung that is as good as the best, so as not to run far out along a plateau.
    rung = jnp.argmax(gains[side] >= gains.max() - least)
    rises = gains.max() > least

    # Bracket the best rung, or else the top that u is on.
    edges = jnp.where(closed, jnp.asarray(RUNGS)[jnp.minimum(end, len(RUNGS) - 1)], 0.0)
    best = jnp.where(rises, jnp.asarray(distances)[side, rung], 0.0)
    bracket = jnp.where(rises, jnp.sort(best * jnp.array([0.25, 4.0])), edges * np.array([-1, 1]))
    bracket = jnp.where(rises & (rung + 1 >= blur[side]), best, bracket)
    start = jnp.where(rises, values[side, rung], level.value)
    distance, top = _summit(surface, u, direction, bracket, best, start, least, closed.all())
    gain = top - level.value
    moved = (gain > least) | (centre & closed.all())

    # How the drop grows up to where it is well above rounding tells the top's shape.
    onset = _first(~(drops < 1e4 * least + _SAFETY * noise))
    before = _at(drops, jnp.maximum(onset - 1, 0))
    ratios = jnp.where((onset <= end) & (before > 0), _at(drops, onset) / before, jnp.inf)
    rough = jnp.any((ratios < _SLOPE_RATIO) & (onset < blur) & (onset < len(RUNGS)))
    parabola = jnp.all((ratios > _PARABOLA_RATIOS[0]) & (ratios < _PARABOLA_RATIOS[1]))
    endless = rises & (rung == len(RUNGS) - 1) & (gain > 1 / _FALL)
    shape = jnp.select(
        [endless, rough, closed.all() & parabola, closed.all(), closed[1], closed[0]],
        [
            Shape.UNBOUNDED,
            Shape.ROUGH,
            Shape.PARABOLA,
            Shape.CLOSED,
            Shape.OPEN_BELOW,
            Shape.OPEN_ABOVE,
        ],
        Shape.FLAT,
    )
    return Scan(shape, jnp.where(moved, distance, 0.0), jnp.where(gain > least, gain, 0.0))


def _first(flags: Array) -> Array:
    """The first true rung on each side, or the number of rungs."""
    return jnp.min(jnp.where(flags, np.arange(len(RUNGS)), len(RUNGS)), axis=1)


def _at(array: Array, rungs: Array) -> Array:
    """Each side's entry at its rung, or at the last."""
    return array[np.arange(2), jnp.minimum(rungs, len(RUNGS) - 1)]


def _summit(
    surface: Surface,
    u: Array,
    direction: Array,
    bracket: Array,
    best: Array,
    value: Array,
    least: Array,
    closed: Array,
) -> tuple[Array, Array]:
    """The best distance in a bracket, and the value there, by golden sections.

    One search settles ties to the left and one to the right. They cross any plateau, and end at the
    two edges of the top, whose middle is the answer if the line is closed on both sides.
    """

    def search(lean: Array) -> tuple[Array, Array]:
        def section(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            low, middle, high, top = state
            side = jnp.where(high - middle > middle - low, 1.0, -1.0)
            trial = middle + _GOLDEN_SHARE * (jnp.where(side > 0, high, low) - middle)
            found = surface.value(u + trial * direction)
            better = (found < jnp.inf) & (found > jnp.where(side == lean, top - least, top + least))
            low, high = (
                jnp.where(better == (side > 0), jnp.where(better, middle, trial), low),
                jnp.where(better == (side < 0), jnp.where(better, middle, trial), high),
            )
            return (
                low,
                jnp.where(better, trial, middle),
                high,
                jnp.where(better, jnp.maximum(found, top), top),
            )

        _, middle, _, top = lax.fori_loop(
            0, _GOLDEN_STEPS, section, (bracket[0], best, bracket[1], value)
        )
        return middle, top

    ends, tops = jax.vmap(search)(jnp.array([-1.0, 1.0]))
    middle = ends.mean()
    # Each search may give up `least` twice. The middle also keeps clear of a cliff's very edge.
    one_top = closed & (surface.value(u + middle * direction) >= tops.max() - 2 * least)
    return jnp.where(one_top, middle, ends[jnp.argmax(tops)]), tops.max()
