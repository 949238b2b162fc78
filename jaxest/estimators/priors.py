"""Priors, and the posterior mode as a penalised maximum likelihood estimate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from jaxest.engine.compiling import kept
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.estimators.maximum_likelihood import MLE
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.problem import Problem
from jaxest.fitting.solver import Fitter, fitter_for
from jaxest.models import Array, Data, Model, Params
from jaxest.models.mistakes import explained

type LogPrior = Callable[[Params], Any]


def require_prior(log_prior: Any) -> None:
    """Stop unless this can be a log-prior."""
    if not callable(log_prior):
        raise ModelError(
            "log_prior must be a function of the parameters, such as "
            f'lambda p: stats.norm.logpdf(p["mu"], 0, 10), not {log_prior!r}.'
        )


def prior_at(log_prior: LogPrior, params: Params) -> Array:
    """The user's log-prior, checked to be one number."""
    with explained("the prior", "log_prior(p)", params):
        value = jnp.asarray(log_prior(params), float)
    if value.size != 1:
        raise ModelError(
            f"the prior must return one number, not an array of shape {value.shape}. "
            "Add up the entries' log-densities with .sum()."
        )
    return value.reshape(())


@dataclass(frozen=True, eq=False, init=False)
class MAP(MLE):
    """The posterior mode, for a prior density on the parameters' natural scale.

    It is the fit of the log-likelihood plus `log_prior(p)`, with that fit's verdict. Errors and
    intervals come from the curvature at the mode. `start`, `fixed`, `optimizer`, `weights`,
    `starts`, `max_steps` and `tol` are as for `je.MLE`.
    """

    log_prior: LogPrior

    def __init__(self, log_prior: LogPrior, **options: Any) -> None:
        require_prior(log_prior)
        for name in ("cov", "cluster", "interval"):
            if name in options:
                raise ModelError(
                    f"je.MAP takes its errors from the posterior's curvature, so {name}= cannot "
                    "apply. Leave it out, or use je.PosteriorMean for credible intervals."
                )
        object.__setattr__(self, "log_prior", log_prior)
        super().__init__(**options)

    def _fitter(self, task: Task) -> Fitter:
        setup = super()._fitter(task).setup
        model = _penalised(task.model, self.log_prior)
        return fitter_for(model, setup.layout, setup.given, setup.method)

    def _problem(self, task: Task, trial: Trial) -> Problem:
        sample, values = super()._problem(task, trial)
        columns = {"data": sample.columns, "share": jnp.full(sample.rows, 1 / sample.nobs)}
        return Problem(sample._replace(columns=columns), values)


@kept
def _penalised(model: Model, log_prior: LogPrior) -> Model:
    """The model in which each row bears a share of the prior, so that fast kernels still apply."""

    def loglik(params: Params, rows: Mapping[str, Data]) -> Array:
        terms = jnp.asarray(model.loglik(params, rows["data"]), float)
        prior = repaired(lambda p: prior_at(log_prior, p))(params)
        share = rows["share"]
        return terms + prior * (share if terms.shape == share.shape else share.sum() / terms.size)

    own = model.start
    start = None if own is None else lambda rows: own(rows["data"])
    return Model(loglik, model.params, start=start, per=model.per)
