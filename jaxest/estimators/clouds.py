"""Means, their errors and quantiles of a posterior, from weighted points."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.estimators.lattices import MOST_FOR_QUADRATURE
from jaxest.estimators.posteriors import Posterior
from jaxest.estimators.task import Task
from jaxest.models import Array
from jaxest.numerics.axes import axis_for
from jaxest.numerics.quadrature import rule_for
from jaxest.numerics.quantiles import quantiles

# Points with less weight than this are the far tail.
FAINT = 1e-14
# Enough for a peak and two jumps.
_PANELS = 64
# These find a quantile to within 1e-5 of the spread.
_BISECTIONS = 24
# Averaging over levels within this share of the tail moves a normal quantile by under 0.001 sd.
_BAND = 0.1
# A scalar is monotone if no more mass than this says otherwise.
_DISORDER = 1e-6


class Cloud(NamedTuple):
    """Points [count, k], the scalars there [t, count], and weights [count] that add up to 1."""

    points: Array
    scalars: Array
    weights: Array

    @classmethod
    def of(cls, task: Task, posterior: Posterior, points: Array, weights: Array) -> Cloud:
        """Evaluate the scalars."""
        points = jnp.where(weights[:, None] > 0, points, points[jnp.argmax(weights)])
        scalars = jax.vmap(lambda u: task.scalars(posterior.entries(u)), out_axes=1)(points)
        # Where there is next to no mass, a value that is not finite has only overflowed.
        overflowed = ~jnp.isfinite(scalars) & (weights < FAINT**2)
        return cls(points, jnp.where(overflowed, 0.0, scalars), weights)

    def centred(self) -> tuple[Array, Array, Array]:
        """The means [t], the deviations from them [t, count], and the mean absolute ones [t]."""
        # Measured from one of its values, a constant has no deviation at all.
        base = self.scalars[:, jnp.argmax(self.weights)]
        mean = base + (self.scalars - base[:, None]) @ self.weights
        deviations = self.scalars - mean[:, None]
        return mean, deviations, jnp.abs(deviations) @ self.weights

    def quantiles(self, levels: np.ndarray) -> Array:
        """[t, 2], each averaged over a narrow band of levels to smooth the points' graininess."""
        mean, _, spread = self.centred()
        half = _BAND * levels[0]
        ends = (levels[:, None] + half * np.array([-1.0, 1.0])).ravel()
        values, reach = self.scalars[:, None], spread[:, None] / ends[0] * np.ones(4)

        # Bisection between Markov's bounds is quicker than sorting.
        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            enough = jnp.where(values <= middle[..., None], self.weights, 0.0).sum(axis=-1) >= ends
            return jnp.where(enough, low, middle), jnp.where(enough, middle, high)

        bracket = mean[:, None] - reach, mean[:, None] + reach
        high = lax.fori_loop(0, _BISECTIONS, halve, bracket)[1]
        found = jnp.where(values <= high[..., None], values, -jnp.inf).max(axis=-1)
        first, last = found[:, ::2], found[:, 1::2]
        rises = jnp.clip(values, first[..., None], last[..., None]) - first[..., None]
        inside = rises @ self.weights - (1 - ends[1::2]) * (last - first)
        return jnp.clip(first + inside / (2 * half), first, last)


class Integrals(NamedTuple):
    """A cloud, with the errors [t] of its means and the credible intervals [t, 2]."""

    cloud: Cloud
    errors: Array
    intervals: Array


def on_a_lattice(task: Task, posterior: Posterior, points: Array, weights: Array) -> Integrals:
    """From points [count, k] of which the even ones and the odd ones are each a coarser rule."""
    cloud, (count, size) = Cloud.of(task, posterior, points, weights), points.shape
    _, deviations, spread = cloud.centred()
    contrast = weights * (1 - 2 * (np.arange(count) % 2))
    if size > MOST_FOR_QUADRATURE:
        errors = jnp.sqrt(deviations**2 @ weights**2)
    else:
        errors = jnp.abs(deviations @ contrast) + jnp.abs(contrast.sum()) * spread
    if size > 1:
        return Integrals(cloud, errors, cloud.quantiles(task.tails))
    ends = jnp.interp(task.tails, jnp.cumsum(weights) - weights / 2, points[:, 0])
    return Integrals(cloud, errors, _carried(task, posterior, cloud, ends))


def on_panels(task: Task, posterior: Posterior, mode: Array) -> Integrals:
    """For one coordinate, by a rule that resolves jumps and finds far peaks."""

    def scalars(steps: Array) -> Array:
        return jax.vmap(lambda u: task.scalars(posterior.entries(u)))(mode + steps[:, None])

    low, high = (end[0] - mode[0] for end in posterior.window(mode))
    heights = jax.jit(lambda steps: posterior.heights(mode + steps[:, None], mode))
    axis = axis_for(heights, low, high, False)
    # The total is kept far below 1, so that the rule never stops looking for more mass.
    top = heights(axis.centre[None])[0] + jnp.log(1e6 * axis.scale)
    base = scalars(axis.centre[None])
    rule = rule_for(
        lambda steps: heights(steps) - top,
        lambda steps: jnp.nan_to_num(scalars(steps) - base, nan=0.0),
        low,
        high,
        False,
        _PANELS,
    )
    masses = jnp.where(rule.weights > 0, rule.weights * jnp.exp(heights(rule.nodes) - top), 0.0)
    total = masses.sum()
    cloud = Cloud.of(task, posterior, mode + rule.nodes[:, None], masses / total)
    errors = (rule.errors[1:] + rule.errors[0] * rule.sizes[1:] / total) / total

    def normalised(steps: Array) -> Array:
        return heights(steps) - top - jnp.log(total)

    ends = mode + quantiles(normalised, low, high, False, jnp.asarray(task.tails))[0]
    return Integrals(cloud, errors, _carried(task, posterior, cloud, ends))


def _carried(task: Task, posterior: Posterior, cloud: Cloud, ends: Array) -> Array:
    """Intervals [t, 2] from the one coordinate's own [2], which a monotone scalar carries over."""
    own = jnp.sort(jax.vmap(lambda u: task.scalars(posterior.entries(u)))(ends[:, None]).T, axis=1)
    if not task.targets:
        return own
    side = 1 * (cloud.points[:, 0] > ends[1]) - (cloud.points[:, 0] < ends[0])
    seen = 1 * (cloud.scalars > own[:, 1:]) - (cloud.scalars < own[:, :1])
    disorder = jnp.minimum((seen != side) @ cloud.weights, (seen != -side) @ cloud.weights)
    return jnp.where(disorder[:, None] < _DISORDER, own, cloud.quantiles(task.tails))
