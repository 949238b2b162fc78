"""The delta method: standard errors of functions of the estimates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxest.errors import ModelError
from jaxest.fitting import Fit
from jaxest.fitting.results import normal_quantile
from jaxest.fitting.status import Cause
from jaxest.inference.fitted import Fitted, restart
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.inference.showing import Shown, summary_of, tidy
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.models.transforms import logistic
from jaxest.tables import Matrix, Names, Summary


@dataclass(frozen=True, eq=False)
class Linear:
    """A quantity to first order about each of `count` fits.

    Attributes:
        value: [count, q].
        slopes: The Jacobian [count, q, m], zero in entries that are held or have no error.
        lever: Its product with the covariance of the entries, [count, q, m].
        cause: [count, q], the worst `Cause` among the entries that each scalar depends on.
        lacking: bool[count, q], whether one of those entries has no standard error.
    """

    value: Array
    slopes: Array
    lever: Array
    cause: Array
    lacking: Array

    @property
    def se(self) -> Array:
        """[count, q]."""
        xp = namespace(self.lever)
        variance = xp.maximum((self.lever * self.slopes).sum(axis=-1), 0.0)
        return xp.where(self.lacking, np.nan, xp.sqrt(variance))

    @property
    def cov(self) -> Array:
        """[count, q, q]."""
        xp = namespace(self.lever)
        lacking = self.lacking[..., None] | self.lacking[..., None, :]
        return xp.where(lacking, np.nan, self.lever @ xp.swapaxes(self.slopes, -1, -2))


@np.errstate(all="ignore")
def linearise(fitted: Fitted, quantity: Quantity) -> Linear:
    """The quantity about the estimates. An entry with no error spoils only what depends on it."""
    outcome, held = fitted.outcome, fitted.layout.held
    xp = namespace(outcome.values)
    value, slopes = quantity.linearised(outcome.values)
    depends = slopes != 0
    if xp is not np or outcome.causes.any():
        # On an edge or far out, a slope can vanish although the function depends on the entry.
        depends |= quantity.linearised(restart(fitted.layout, outcome))[1] != 0
    unknown = xp.isnan(xp.diagonal(outcome.cov, axis1=-2, axis2=-1))[:, None]
    slopes = xp.where(held | unknown, 0.0, slopes)
    lever = slopes @ xp.where(xp.isnan(outcome.cov), 0.0, outcome.cov)
    cause = xp.where(depends, outcome.causes[:, None], 0).max(axis=-1)
    lacking = (depends & unknown).any(axis=-1) | ~xp.isfinite(value + slopes.sum(axis=-1))
    return Linear(value, slopes, lever, cause, lacking)


@dataclass(frozen=True, eq=False, repr=False)
class Delta(Shown):
    """What `je.delta` returns. For a batch of fits, each result has a leading axis of datasets."""

    fit: Fit
    quantity: Quantity
    linear: Linear

    @property
    def names(self) -> Names:
        """The names of the scalars."""
        return self.quantity.names

    @property
    def value(self) -> Any:
        """The function at the estimates; NaN if it depends on one that the data do not give."""
        return self.quantity.shaped(self._own(self._values))

    @property
    def se(self) -> Any:
        """Its standard error; NaN if it depends on an estimate that has none."""
        return self.quantity.shaped(self._own(self.linear.se))

    @property
    def cov(self) -> Matrix:
        """The covariance of the scalars."""
        return Matrix(self._own(self.linear.cov), self.names)

    @cached_property
    def message(self) -> Any:
        """Why an error is missing or conditional, or an empty string; one for each fit."""
        fit, lacking = self.fit, np.asarray(self.linear.lacking).any(axis=-1).reshape(-1)
        messages = np.full(len(lacking), "", object)
        converged = np.reshape(fit.converged, -1)
        complete = ~np.isnan(fit.outcome.cov).any(axis=(-1, -2)).reshape(-1)
        if not (converged & complete).all():
            messages = np.where(converged & complete, messages, np.array(fit.message, object))
        messages[lacking & complete] = "The function or its slope is not finite at the estimates."
        return messages if fit.is_batch else messages[0]

    def conf_int(self, level: float = 0.95, scale: str | None = None) -> Any:
        """Wald intervals, with a last axis of (low, high).

        Args:
            scale: "log" for a positive quantity or "logit" for a probability builds the interval on
                that scale, so that it stays in range. A parameter's own range is always kept to.
        """
        return self.quantity.shaped_pairs(self._own(self._ends(level, scale)))

    def to_frame(self, level: float = 0.95, scale: str | None = None) -> Any:
        """A pandas frame with a row for each scalar, or for each dataset and scalar."""
        ends = self._ends(level, scale)
        columns = {"estimate": self._values, "se": self.linear.se}
        columns |= {"low": ends[..., 0], "high": ends[..., 1]}
        if self.fit.is_batch:
            columns |= {"status": self.fit.status[:, None], "message": self.message[:, None]}
        return tidy(self.fit, columns, self.names)

    def summary(self, level: float = 0.95) -> Summary:
        """The estimates, errors and intervals as a table."""
        notes = [] if self.fit.is_batch else [self.message]
        return summary_of("Delta method", {"Level": f"{level:g}"}, self.to_frame(level), notes)

    @property
    def _values(self) -> Array:
        linear = self.linear
        return namespace(linear.value).where(linear.cause < int(Cause.RIDGE), linear.value, np.nan)

    def _own(self, array: Array) -> Array:
        return array if self.fit.is_batch else array[0]

    @np.errstate(all="ignore")
    def _ends(self, level: float, scale: str | None) -> Array:
        z, xp = normal_quantile(level), namespace(self.linear.value)
        value, step = self._values[..., None], self.linear.se[..., None] * np.array([-z, z])
        if scale == "log":
            return xp.exp(xp.log(value) + step / value)
        if scale == "logit":
            return logistic(xp.log(value / (1 - value)) + step / (value * (1 - value)))
        if scale is not None:
            raise ModelError(f'scale must be None, "log" or "logit", not {scale!r}.')
        if not self.quantity.named:
            return value + step
        fit = self.fit
        ends = fit.layout.interval(fit.outcome.values, fit.errors, z)
        return ends[..., np.array(self.quantity.index), :].reshape(step.shape)


def delta(fit: Fit, of: Of) -> Delta:
    """The estimate and standard error of a function of the parameters, by the delta method.

    It uses the fit's covariance, so it is robust or clustered if the fit is.

    Args:
        fit: One fit, or a batch.
        of: A JAX function `of(p)` that gives a number, an array or a dict of them; or names.
    """
    fitted = Fitted.of(fit)
    quantity = read_quantity(fitted.layout, of)
    return Delta(fit, quantity, linearise(fitted, quantity))
