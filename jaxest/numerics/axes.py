"""A coordinate z that brings a density's centre, tails and ends all within reach of a rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Squares of values this large or small, and of their reciprocals, are still finite.
_FARTHEST, _NEAREST = 1e140, 1e-140
_LARGEST_WHOLE = 2.0**52
_EPSILON = float(np.finfo(float).eps)
_SEARCH_POINTS = 33
# Each round narrows the search 16-fold, so these reach the resolution of a float.
_SEARCH_ROUNDS = 15
# A peak is resolved once its neighbours in the search are no further below it than this.
_RESOLVED_DROP = 0.25
# Those neighbours are then between 0.1 and 1.4 standard deviations apart.
_WIDTHS = 3.0


class Axis(NamedTuple):
    """y = centre + scale sinh(z), bent so as to approach a finite end exponentially."""

    low: Array
    high: Array
    centre: Array
    scale: Array

    def _side(self, upward: Array) -> tuple[Array, Array, Array]:
        end = jnp.where(upward, self.high, self.low)
        return jnp.where(upward, 1.0, -1.0), end, jnp.abs(end - self.centre)

    def point(self, z: Array) -> Array:
        """y, measured from the centre or from the end, whichever loses fewer digits."""
        sign, end, room = self._side(z > 0)
        reach = self.scale * jnp.sinh(jnp.abs(z))
        bent = jnp.where(jnp.isinf(room), reach, -room * jnp.expm1(-reach / room))
        from_end = end - sign * room * jnp.exp(-reach / room)
        return jnp.where(reach < room, self.centre + sign * bent, from_end)

    def slope(self, z: Array) -> Array:
        """dy / dz."""
        room = self._side(z > 0)[2]
        return self.scale * jnp.cosh(z) * jnp.exp(-self.scale * jnp.sinh(jnp.abs(z)) / room)

    def place(self, y: Array) -> Array:
        """z, the inverse of `point`."""
        sign, end, room = self._side(y > self.centre)
        gone = jnp.abs(y - self.centre)
        left = jnp.where(gone < room / 2, jnp.log1p(-gone / room), jnp.log(jnp.abs(end - y) / room))
        return sign * jnp.arcsinh(jnp.where(jnp.isinf(room), gone, -room * left) / self.scale)

    def extremes(self, whole: bool) -> Array:
        """[2]: the lowest and highest y at which a density can be evaluated."""
        ends, inward = jnp.stack([self.low, self.high]), np.array([1.0, -1.0])
        gap = 0.25 if whole else jnp.maximum(_EPSILON * jnp.abs(ends), _NEAREST)
        far = _LARGEST_WHOLE if whole else _FARTHEST
        return jnp.where(jnp.isinf(ends), -inward * far, ends + inward * gap)


def axis_for(log_density: Callable[[Array], Array], low: Array, high: Array, whole: bool) -> Axis:
    """The axis whose centre and scale are those of the density's highest peak.

    The search compares logarithms, which still slope towards the peak where the density is zero.
    """
    if whole:
        low, high = low - 0.5, high + 0.5
    below, above = jnp.isfinite(low), jnp.isfinite(high)
    scale = jnp.maximum(jnp.abs(jnp.where(below, low, jnp.where(above, high, 0.0))), 1.0)
    scale = jnp.where(below & above, (high - low) / 2, scale)
    first = Axis(
        low, high, jnp.where(below, low + scale, jnp.where(above, high - scale, 0.0)), scale
    )
    even = np.linspace(-1.0, 1.0, _SEARCH_POINTS)

    def narrow(state: Any) -> Any:
        rounds, grid, *_ = state
        y = first.point(grid)
        heights = log_density(jnp.round(y) if whole else y) + jnp.log(first.slope(grid))
        best = jnp.argmax(heights)
        around = jnp.clip(best + np.array([-1, 1]), 0, _SEARCH_POINTS - 1)
        width = jnp.diff(y[around])[0]
        resolved = (heights[best] - heights[around].min() < _RESOLVED_DROP) | (whole & (width < 2))
        # The best point stays in the grid, so that no round loses ground.
        grid = grid[best] + jnp.abs(even) * (grid[around] - grid[best])[(even > 0).astype(int)]
        return rounds + 1, grid, y[best], width, resolved

    limits = jnp.abs(first.place(first.extremes(whole)))[(even > 0).astype(int)]
    start = (
        jnp.array(0),
        jnp.sinh(even * jnp.arcsinh(limits)),
        first.centre,
        scale,
        jnp.array(False),
    )
    _, _, centre, width, _ = lax.while_loop(
        lambda s: (s[0] < _SEARCH_ROUNDS) & ~s[-1], narrow, start
    )
    least = 1.0 if whole else _EPSILON * jnp.abs(centre) + _NEAREST
    return Axis(low, high, centre, jnp.maximum(_WIDTHS * width, least))
