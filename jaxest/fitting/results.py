"""`Fit`: the result of fitting one dataset or many."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, SupportsIndex

import jax
import numpy as np

from jaxest.engine.intake import Batch, Intake
from jaxest.errors import ModelError
from jaxest.fitting import printing
from jaxest.fitting.impossible import describe_impossible
from jaxest.fitting.messages import describe
from jaxest.fitting.problem import Method, Outcome
from jaxest.fitting.status import Cause, Status, named
from jaxest.models import Array, Layout, Model, Params, Sample
from jaxest.models.arrays import namespace
from jaxest.tables import Matrix, Summary

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A maximum-likelihood fit. From `fit_many`, every result has a leading axis of datasets.

    Attributes:
        nobs: The number of rows, or the sum of their weights.
        given: The entries [..., m] that the fit was asked to start from or hold.
        sample: The rows of a single fit, as the likelihood saw them.
        source: How the data was taken in, with its row names or group keys.
    """

    outcome: Outcome
    nobs: Any
    given: Array
    sample: Sample | None
    model: Model = field(metadata=_STATIC)
    layout: Layout = field(metadata=_STATIC)
    method: Method = field(metadata=_STATIC)
    source: Intake | Batch = field(metadata=_STATIC)

    @property
    def params(self) -> Params:
        """The estimates, with the fixed values."""
        return self._as_dict(self.outcome.values)

    @property
    def errors(self) -> Array:
        """The standard errors of all entries, [..., m]."""
        cov = self.outcome.cov
        xp = namespace(cov)
        return xp.sqrt(xp.maximum(xp.diagonal(cov, axis1=-2, axis2=-1), 0.0))

    @property
    def se(self) -> Params:
        """The standard errors: zero for a fixed value, NaN where Wald theory does not hold."""
        return self._as_dict(self.errors)

    @property
    def cov(self) -> Matrix:
        """The covariance of the estimates."""
        return Matrix(self.outcome.cov, self.layout.names)

    @property
    def loglik(self) -> Any:
        """The log-likelihood at the estimates."""
        return self.outcome.loglik[()]

    @property
    def df(self) -> int:
        """The number of free parameters."""
        return len(self.layout.free_names)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, 2 df - 2 loglik."""
        return 2 * self.df - 2 * self.loglik

    @property
    def bic(self) -> Any:
        """Schwarz's criterion, df log(nobs) - 2 loglik."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.df * namespace(self.nobs).log(self.nobs) - 2 * self.loglik

    @property
    def steps(self) -> Any:
        """The steps that were tried."""
        return _plain(self.outcome.steps)

    @property
    def status(self) -> Any:
        """The verdict, such as "converged" or "boundary"."""
        return named(self.outcome.status)

    @property
    def converged(self) -> Any:
        """Whether the fit is at a regular local maximum."""
        return _plain(self.outcome.status == int(Status.CONVERGED))

    @property
    def dropped(self) -> Any:
        """How many rows `missing="drop"` left out."""
        return self.source.dropped

    @property
    def keys(self) -> np.ndarray | None:
        """The group labels of a fit with `by=`."""
        return self.source.keys if isinstance(self.source, Batch) else None

    @property
    def is_batch(self) -> bool:
        """Whether the results have a leading axis of datasets."""
        return np.ndim(self.outcome.loglik) > 0

    @cached_property
    def message(self) -> Any:
        """What the status means for which parameters, and what to do."""
        if not self.is_batch:
            return self._message()
        messages = np.full(len(self), None, object)
        outcome = self.outcome
        plain = self.converged & (outcome.rivals == 0) & ~np.isnan(outcome.cov).any(axis=(1, 2))
        if plain.any():
            messages[plain] = describe(self.layout, self.method, self._outcome_of(plain.argmax()))
        for i in np.flatnonzero(~plain).tolist():
            valid = outcome.status[i] != int(Status.INVALID)
            messages[i] = (
                describe(self.layout, self.method, self._outcome_of(i))
                if valid
                else self[i].message
            )
        return messages

    def _message(self) -> str:
        if self.outcome.status != int(Status.INVALID):
            return describe(self.layout, self.method, self.outcome)
        if isinstance(self.source, _Unread):
            return self.source.problem
        if (
            not isinstance(self.source, Intake)
            or self.sample is None
            or self.outcome.causes.max() != Cause.OUTSIDE
        ):
            return "The data or the start has a missing value, or a row outside the support."
        params = self.layout.constrain(self.outcome.u, self.given)
        return describe_impossible(
            self.model, self.layout, params, replace(self.source, sample=self.sample)
        )

    def conf_int(self, level: float = 0.95) -> Params:
        """Wald intervals, like `params` with a last axis of (low, high), inside each range."""
        ends = self.layout.interval(self.outcome.values, self.errors, normal_quantile(level))
        low, high = (self.layout.unflatten(ends[..., side]) for side in (0, 1))
        return {name: namespace(ends).stack([low[name], high[name]], axis=-1) for name in low}

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas frame with a row for each parameter, or for each dataset and parameter."""
        return printing.frame(self, level)

    def summary(self, level: float = 0.95) -> Summary:
        """The table of estimates with the verdict, as text that also shows well in a notebook."""
        return printing.summary(self, level)

    def __repr__(self) -> str:
        concrete = all(isinstance(a, np.ndarray | np.generic) for a in self.outcome)
        return str(self.summary()) if concrete else f"Fit({self.model!r})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.is_batch:
            raise TypeError("a single fit has no length; fit_many gives a batch.")
        return len(self.outcome.loglik)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: int | str) -> Fit:
        """The fit to one dataset of a batch, by its position or by its group's name."""
        if isinstance(index, str) and self.keys is not None:
            labels = self.keys.tolist()
            if index not in labels:
                raise KeyError(f"there is no group {index!r}; fits.keys lists the groups.")
            index = labels.index(index)
        if not isinstance(index, SupportsIndex):
            raise TypeError(
                f"choose one fit by its position, as fits[0], not by {index!r}. "
                "The estimates of all are in fits.params."
            )
        i = range(len(self))[index]
        if not isinstance(self.source, Batch):
            return jax.tree.map(lambda array: array[i], self)
        problem = self.source.explain(i)
        source = _Unread(Sample(()), 0, problem=problem) if problem else self.source.intake(i)
        given = self.given[i] if self.given.ndim > 1 else self.given
        return replace(
            self,
            outcome=self._outcome_of(i),
            nobs=_plain(self.nobs[i]),
            given=given,
            sample=None if problem else source.sample,
            source=source,
        )

    def _outcome_of(self, i: Any) -> Outcome:
        return Outcome(*(np.asarray(array[i]) for array in self.outcome))

    def _as_dict(self, entries: Array) -> Params:
        # A copy, so that changing what is handed out cannot change the fit.
        entries = entries.copy(order="K") if isinstance(entries, np.ndarray) else entries
        return {name: array[()] for name, array in self.layout.unflatten(entries).items()}


@dataclass(frozen=True, eq=False)
class _Unread(Intake):
    """A dataset of a batch that could not be taken in."""

    problem: str = ""


def normal_quantile(level: float) -> float:
    """The z of a two-sided interval at this level."""
    if not 0 < level < 1:
        raise ModelError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def _plain(value: Any) -> Any:
    """A Python number for a NumPy scalar; anything else as it is."""
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
