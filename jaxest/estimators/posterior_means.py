"""The posterior mean, with credible intervals and a check on its own accuracy."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.batches import Batched
from jaxest.estimators.lattices import MOST_FOR_QUADRATURE
from jaxest.estimators.posteriors import Posterior, weighted_points
from jaxest.estimators.priors import LogPrior, require_prior
from jaxest.estimators.protocol import Estimator, MakeTrial, Runner, has_nan, unless_invalid
from jaxest.estimators.readings import Estimate, Readings, read
from jaxest.estimators.scouting import likelihood_of
from jaxest.estimators.task import Task, Trial
from jaxest.models import Array
from jaxest.numerics.axes import axis_for
from jaxest.numerics.quadrature import rule_for
from jaxest.numerics.quantiles import quantiles

# Points in the first rule and in the fine one, for 2, 3 and more free parameters.
_POINTS = {2: (2**12, 2**17), 3: (2**15, 2**18), 4: (2**12, 2**16)}
# Enough for a peak and two jumps.
_PANELS = 64
# Errors are measured in the posterior's mean absolute deviations. Above the first of a pair a
# study takes the fine rule, and above the second the answer is flagged. Quadrature's estimate is
# the error of a rule half its size, so it is cautious; sampling's is a standard error.
_QUADRATURE_ERRORS, _SAMPLING_ERRORS = (3e-4, 1e-2), (0.04, 0.05)
# Points with less weight than this are the far tail. An integral that takes more than this share
# from them, or from remote points, is taken to diverge.
_FAINT, _TAIL_SHARE = 1e-14, 1e-3
_BISECTIONS = 28


class _Cloud(NamedTuple):
    """Points [count, k], the scalars there [t, count], and weights [count] that add up to 1."""

    points: Array
    scalars: Array
    weights: Array

    @classmethod
    def of(cls, task: Task, posterior: Posterior, points: Array, weights: Array) -> "_Cloud":
        points = jnp.where(weights[:, None] > 0, points, points[jnp.argmax(weights)])
        scalars = jax.vmap(lambda u: task.scalars(posterior.entries(u)), out_axes=1)(points)
        # Where there is next to no mass, a value that is not finite has only overflowed.
        overflowed = ~jnp.isfinite(scalars) & (weights < _FAINT**2)
        return cls(points, jnp.where(overflowed, 0.0, scalars), weights)

    def centred(self) -> tuple[Array, Array, Array]:
        """The means [t], the deviations from them [t, count], and the mean absolute ones [t]."""
        # Measured from one of its values, a constant has no deviation at all.
        base = self.scalars[:, jnp.argmax(self.weights)]
        mean = base + (self.scalars - base[:, None]) @ self.weights
        deviations = self.scalars - mean[:, None]
        return mean, deviations, jnp.abs(deviations) @ self.weights

    def quantiles(self, levels: np.ndarray) -> Array:
        """[t, 2], by bisection between Markov's bounds, which is quicker than sorting."""
        mean, _, spread = self.centred()
        reach = (spread / levels[0])[:, None] * np.ones(2)

        def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            below = jnp.where(self.scalars[:, None] <= middle[..., None], self.weights, 0.0)
            enough = below.sum(axis=-1) >= levels
            return jnp.where(enough, ends[0], middle), jnp.where(enough, middle, ends[1])

        high = lax.fori_loop(0, _BISECTIONS, halve, (mean[:, None] - reach, mean[:, None] + reach))
        taken = self.scalars[:, None]
        return jnp.where(taken <= high[1][..., None], taken, -jnp.inf).max(axis=-1)


@dataclass(frozen=True)
class PosteriorMean(Estimator):
    """The posterior mean, which has the least mean squared error over the prior.

    `log_prior(p)` is a log-density on the parameters' natural scale, up to a constant. A target g
    is estimated by E[g(θ) | data]. Errors are posterior standard deviations, and intervals are
    equal-tailed credible ones. Up to three free parameters are integrated by adaptive quadrature,
    and more by importance sampling. Where that is not accurate, or the mean does not exist, the
    status is "not_converged"; if only a target's is at fault, it is NaN and the status "failed".
    """

    log_prior: LogPrior

    def __post_init__(self) -> None:
        require_prior(self.log_prior)

    def estimate(self, task: Task, trial: Trial) -> Estimate:
        """Integrate with the fine rule."""
        return self._integrate(task, trial, fine=True)[0]

    def runner(self, task: Task, make_trial: MakeTrial) -> Runner | None:
        """Integrate many, compiling the fine rule only if some dataset needs it."""
        if len(task.layout.free_names) == 1:
            return None

        def one(fine: bool, *given: Any) -> tuple[Readings, Array]:
            trial = make_trial(*given)
            # One real dataset can afford the fine rule.
            fine, invalid = fine or trial.truth is None, has_nan(trial.data)
            answer, rough = self._integrate(task, trial, fine)
            readings = unless_invalid(read(task, answer, trial.values), invalid)
            return readings, rough & ~invalid & (not fine)

        first, second = Batched(partial(one, False)), Batched(partial(one, True))

        def run(items: Any, *shared: Any) -> Readings:
            readings, rough = first(items, *shared)
            if rough.any():
                again, _ = second(jax.tree.map(lambda a: a[rough], items), *shared)
                for whole, part in zip(*map(jax.tree.leaves, (readings, again)), strict=True):
                    whole[rough] = part
            return readings

        return run

    def _integrate(self, task: Task, trial: Trial, fine: bool) -> tuple[Estimate, Array]:
        """The answer, and whether a finer rule is called for."""
        posterior = Posterior(task.layout, likelihood_of(task, trial), self.log_prior)
        modes, size = posterior.modes(), len(task.layout.free_names)
        levels = np.array([1 - task.level, 1 + task.level]) / 2
        rough, poor = _QUADRATURE_ERRORS if size <= MOST_FOR_QUADRATURE else _SAMPLING_ERRORS
        if size == 1:
            cloud, errors, interval = _on_a_line(task, posterior, modes.u[0], levels)
            missed = np.False_
        else:
            count = _POINTS[min(size, MOST_FOR_QUADRATURE + 1)][fine]
            points, weights, missed = weighted_points(posterior, modes, count)
            cloud = _Cloud.of(task, posterior, points, weights)
            errors, interval = _errors(cloud), cloud.quantiles(levels)

        mean, deviations, spread = cloud.centred()
        remote = jax.vmap(posterior.is_remote, (0, None))(cloud.points, modes.u[0])
        tail = jnp.where(remote | (cloud.weights < _FAINT), cloud.weights, 0.0)
        variance = deviations**2 @ cloud.weights
        se = jnp.where(deviations**2 @ tail <= _TAIL_SHARE * variance, jnp.sqrt(variance), jnp.nan)
        exists = jnp.abs(deviations) @ tail <= _TAIL_SHARE * spread
        good = exists & (errors <= poor * spread)
        is_entry = np.arange(len(mean)) < len(task.layout.names)
        # One point with all the weight has no spread, and so no error either.
        sound = jnp.all(good | ~is_entry) & ~missed & (cloud.weights.max() < 0.5)
        mean, se = jnp.where(good | is_entry, mean, jnp.nan), jnp.where(good & sound, se, jnp.nan)
        interval = jnp.where(sound, interval, jnp.nan)
        parts = (dict(zip(task.names, part, strict=True)) for part in (mean, se, interval))
        again = (jnp.any(errors > rough * spread) | ~sound) & ~missed
        return Estimate(*parts, status=sound), again


def _errors(cloud: _Cloud) -> Array:
    """Estimates of the means' errors [t]."""
    _, deviations, spread = cloud.centred()
    if cloud.points.shape[1] > MOST_FOR_QUADRATURE:
        return jnp.sqrt(deviations**2 @ cloud.weights**2)
    contrast = cloud.weights * (1 - 2 * (np.arange(len(cloud.weights)) % 2))
    return jnp.abs(deviations @ contrast) + jnp.abs(contrast.sum()) * spread


def _on_a_line(
    task: Task, posterior: Posterior, mode: Array, levels: np.ndarray
) -> tuple[_Cloud, Array, Array]:
    """For one coordinate: a rule that resolves jumps and far peaks, its errors, and intervals."""

    def scalars(steps: Array) -> Array:
        return jax.vmap(lambda u: task.scalars(posterior.entries(u)))(mode + steps[:, None])

    low, high = (end[0] - mode[0] for end in posterior.window(mode))
    heights = jax.jit(lambda steps: posterior.heights(mode + steps[:, None], mode))
    axis = axis_for(heights, low, high, False)
    # The total is kept far below 1, so that the rule never stops looking for more mass.
    top, base = (
        heights(axis.centre[None])[0] + jnp.log(1e6 * axis.scale),
        scalars(axis.centre[None]),
    )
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
    cloud = _Cloud.of(task, posterior, mode + rule.nodes[:, None], masses / total)
    errors = (rule.errors[1:] + rule.errors[0] * rule.sizes[1:] / total) / total

    def normalised(steps: Array) -> Array:
        return heights(steps) - top - jnp.log(total)

    steps = quantiles(normalised, low, high, False, jnp.asarray(levels))[0]
    ends = jnp.sort(scalars(steps).T, axis=1)
    if not task.targets:
        return cloud, errors, ends
    # The coordinate's quantiles give those of any scalar that orders the points as it does.
    inner = (rule.nodes > steps[0]) & (rule.nodes < steps[1])
    under, over = cloud.scalars < ends[:, :1], cloud.scalars > ends[:, 1:]
    first, last = rule.nodes <= steps[0], rule.nodes >= steps[1]
    rising = (inner & ~under & ~over) | (first & under) | (last & over)
    falling = (inner & ~under & ~over) | (first & over) | (last & under)
    disorder = jnp.minimum(~rising @ cloud.weights, ~falling @ cloud.weights)
    return cloud, errors, jnp.where(disorder[:, None] < 1e-6, ends, cloud.quantiles(levels))
