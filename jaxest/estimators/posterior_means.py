"""The posterior mean, with credible intervals and a check on its own accuracy."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.estimators.clouds import FAINT, on_a_lattice, on_panels
from jaxest.estimators.posteriors import Posterior, weighted_points
from jaxest.estimators.priors import LogPrior, require_prior
from jaxest.estimators.protocol import Estimator, MakeTrial, Runner, has_nan, unless_invalid
from jaxest.estimators.readings import Estimate, Readings, read
from jaxest.estimators.scouting import likelihood_of
from jaxest.estimators.task import Task, Trial
from jaxest.models import Array


class _Plan(NamedTuple):
    """How to integrate. Errors are measured in the posterior's mean absolute deviations.

    A lattice's estimate is the error of a rule half its size, so it is cautious; sampling's is a
    standard error.

    Attributes:
        first: The number of points that a study tries first.
        fine: The number for real data, and where the first were not enough; None for panels.
        rough: The error above which they are not enough.
        poor: The error above which the answer is flagged.
    """

    first: int
    fine: int | None
    rough: float
    poor: float


# By the number of free parameters.
_PLANS = {
    1: _Plan(2**10, None, 1e-6, 1e-3),
    2: _Plan(2**12, 2**17, 3e-4, 1e-2),
    3: _Plan(2**15, 2**18, 3e-4, 1e-2),
}
_SAMPLING = _Plan(2**12, 2**16, 0.04, 0.05)
# An integral that takes more than its share from faint or remote points is taken to diverge.
# A variance only gives an error, so it can be rougher than a mean.
_MEAN_TAIL, _VARIANCE_TAIL = 1e-3, 0.05
# One real dataset of up to this many rows can afford the fine rule at once.
_SHORT = 10_000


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

    def runner(self, task: Task, make_trial: MakeTrial) -> Runner:
        """Integrate many, compiling the fine rule only if some dataset needs it."""

        def one(fine: bool, *given: Any) -> tuple[Readings, Array]:
            trial = make_trial(*given)
            fine |= trial.truth is None and trial.design.n <= _SHORT
            invalid = has_nan(trial.data)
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
        size = len(task.layout.free_names)
        plan = _PLANS.get(size, _SAMPLING)
        count = plan.fine if fine else plan.first
        modes = posterior.modes(scatter=count is not None)
        if count is None:
            (cloud, errors, interval), missed = on_panels(task, posterior, modes.u[0]), np.False_
        else:
            points, weights, missed = weighted_points(posterior, modes, count)
            cloud, errors, interval = on_a_lattice(task, posterior, points, weights)

        mean, deviations, spread = cloud.centred()
        remote = jax.vmap(posterior.is_remote, (0, None))(cloud.points, modes.u[0])
        tail = jnp.where(remote | (cloud.weights < FAINT), cloud.weights, 0.0)
        variance = deviations**2 @ cloud.weights
        se = jnp.where(
            deviations**2 @ tail <= _VARIANCE_TAIL * variance, jnp.sqrt(variance), jnp.nan
        )
        exists = jnp.abs(deviations) @ tail <= _MEAN_TAIL * spread
        good = exists & (errors <= plan.poor * spread)
        is_entry = np.arange(len(mean)) < len(task.layout.names)
        # One point with all the weight has no spread, and so no error either.
        sound = jnp.all(good | ~is_entry) & ~missed & (cloud.weights.max() < 0.5)
        mean, se = jnp.where(good | is_entry, mean, jnp.nan), jnp.where(good & sound, se, jnp.nan)
        interval = jnp.where(sound, interval, jnp.nan)
        means, sds, ends = (dict(zip(task.names, a, strict=True)) for a in (mean, se, interval))
        again = (~jnp.all(good & (errors <= plan.rough * spread)) | ~sound) & ~(missed & (size > 1))
        return Estimate(means, sds, ends, sound), again
