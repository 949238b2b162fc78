"""Profile-likelihood intervals."""

import operator
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxest.engine.compiling import is_tracing
from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.results import normal_quantile
from jaxest.fitting.status import NAMES
from jaxest.inference.bracketing import End
from jaxest.inference.curves import Curve, trace_curve
from jaxest.inference.derived import linearise
from jaxest.inference.ends import Ends, interval_ends, intervals_of, units_of
from jaxest.inference.fitted import Fitted, has_height, refitted
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.inference.showing import Shown, summary_of, tidy
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.tables import Names, Summary, list_names

END_NAMES = np.array([end.name.lower() for end in End])

_MESSAGES = {
    End.BETTER_MAXIMUM: (
        "Profiling {names} found a higher log-likelihood than the fit's, so the fit is not the "
        "maximum and nothing is built on it. The higher fit is .better; start again from that."
    ),
    End.FAILED: (
        "The limit for {names} could not be found: the refits near it did not converge, or the "
        "sandwich has no standard error to adjust it by."
    ),
    End.OPEN: "The profile of {names} levels off above the cutoff, so the data set no limit there.",
    End.BOUNDARY: "The profile of {names} reaches the end of its range within the cutoff.",
}
_CAVEATS = {
    "boundary": "The fit is on the edge of a range, where the level is only approximate.",
    "nonregular": (
        "The maximum is not regular, so the chi-square cutoff may not give the stated level. "
        'Measure it in a study with je.MLE(interval="profile").'
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Shown):
    """What `je.profile` returns. For a batch of fits, each result has a leading axis of datasets.

    `profile[i]` is the profile of one dataset, and `profile["beta[age]"]` that of one scalar.
    """

    fit: Fit
    quantity: Quantity
    level: float
    estimates: Array  # [count, q]
    units: Array  # [count, q]
    found: Ends  # [count, q, 2, ...]

    @property
    def names(self) -> Names:
        """The names of the profiled scalars."""
        return self.quantity.names

    @property
    def value(self) -> Any:
        """The estimate, or NaN where the fit failed."""
        return self.quantity.shaped(self._own(self.estimates))

    @property
    def interval(self) -> Any:
        """The ends, on a last axis of (low, high): infinite if open, NaN if there is none."""
        return self.quantity.shaped_pairs(self._own(intervals_of(self.found)))

    @property
    def ends(self) -> Any:
        """For each end "closed", "boundary", "open", "better_maximum" or "failed"."""
        return self.quantity.shaped_pairs(self._own(END_NAMES[self.found.status]))

    @property
    def cutoff(self) -> float:
        """The deviance at a closed end: the chi-square quantile of the level."""
        return normal_quantile(self.level) ** 2

    @property
    def adjustment(self) -> Any:
        """What the deviance was divided by: the sandwich's variance over the plain one, or 1."""
        return self.quantity.shaped(self._own(self.found.inflation[..., 0]))

    @cached_property
    def better(self) -> Any:
        """The higher fit that profiling came upon, or None; for a batch, a dict by position."""
        if not self.fit.is_batch:
            return better_fit(self.fit, self.found)
        beaten = (self.found.status == End.BETTER_MAXIMUM).any(axis=(1, 2))
        return {i: self[i].better for i in np.flatnonzero(beaten).tolist()}

    @cached_property
    def message(self) -> Any:
        """What to know about the intervals, or an empty string; one for each fit."""
        fit, status = self.fit, self.found.status
        if not fit.is_batch:
            return explain_ends(fit, self.names, status[0])
        messages = np.full(len(fit), "", object)
        for i in np.flatnonzero(status.any(axis=(1, 2)) | ~fit.converged).tolist():
            messages[i] = explain_ends(fit, self.names, status[i], i)
        return messages

    @cached_property
    def curve(self) -> Curve:
        """The profile itself, for one scalar of one fit. It is computed when first asked for."""
        if not self._is_one:
            raise ModelError(
                "a curve belongs to one scalar of one fit. Choose it first: profile[i] for a "
                f"dataset, profile[{self.names[0]!r}] for a scalar."
            )
        interval, inflation = intervals_of(self.found)[0, 0], self.found.inflation[0, 0, 0]
        z = normal_quantile(self.level)
        return trace_curve(
            Fitted.of(self.fit), self.quantity, self.units[0, 0], interval, inflation, z
        )

    def table(self) -> Any:
        """A pandas frame with a row for each interval."""
        interval, ends = intervals_of(self.found), END_NAMES[self.found.status]
        columns = {"estimate": self.estimates, "low": interval[..., 0], "high": interval[..., 1]}
        columns |= {"low_end": ends[..., 0], "high_end": ends[..., 1]}
        if self.fit.is_batch:
            columns |= {"status": self.fit.status[:, None], "message": self.message[:, None]}
        return tidy(self.fit, columns, self.names)

    def to_frame(self) -> Any:
        """A pandas frame: the curve of one scalar of one fit, or else the table of intervals."""
        return pd.DataFrame(self.curve._asdict()) if self._is_one else self.table()

    def summary(self) -> Summary:
        """The intervals as a table."""
        facts = {"Level": f"{self.level:g}"}
        if self.fit.method.cov == "sandwich":
            facts["Adjusted"] = "to the sandwich"
        notes = [] if self.fit.is_batch else [self.message]
        return summary_of("Profile-likelihood intervals", facts, self.table(), notes)

    def __getitem__(self, key: int | str) -> Profile:
        fit, quantity = self.fit, self.quantity
        if isinstance(key, str):
            j = quantity.position(key)
            quantity, where = quantity.only(j), (slice(None), slice(j, j + 1))
        else:
            i = range(len(fit))[operator.index(key)]
            fit, where = fit[i], (slice(i, i + 1), slice(None))
        found = Ends(*(array[where] for array in self.found))
        return Profile(fit, quantity, self.level, self.estimates[where], self.units[where], found)

    @property
    def _is_one(self) -> bool:
        return not self.fit.is_batch and len(self.names) == 1

    def _own(self, array: Array) -> Array:
        return array if self.fit.is_batch else array[0]


def profile(fit: Fit, of: Of = None, level: float = 0.95) -> Profile:
    """Profile-likelihood intervals: the values that a likelihood-ratio test would not reject.

    If the fit's covariance is a sandwich, the deviance is scaled to agree with it.

    Args:
        fit: One fit, or a batch.
        of: A name, a list of names, or a JAX function `of(p)`. Each scalar is profiled on its own.
            By default all parameters are.

    Warns:
        FitWarning: For a single fit, if an end was not found or a better maximum was.
    """
    fitted, z = Fitted.of(fit), normal_quantile(level)
    quantity = read_quantity(fitted.layout, of)
    linear = linearise(fitted, quantity)
    found = interval_ends(fitted, quantity, linear, z)
    estimates = namespace(linear.value).where(fitted.has_height[:, None], linear.value, np.nan)
    result = Profile(fit, quantity, level, estimates, units_of(linear), found)
    if not is_tracing() and not fit.is_batch and (found.status >= End.BETTER_MAXIMUM).any():
        warnings.warn(result.message, FitWarning, stacklevel=2)
    return result


def better_fit(fit: Fit, ends: Ends) -> Fit | None:
    """The best of the fits from the points that were higher than a single fit, if any were."""
    points = ends.values[ends.status == End.BETTER_MAXIMUM]
    return max((refitted(fit, point) for point in points), key=lambda f: f.loglik, default=None)


def explain_ends(fit: Fit, names: Any, status: np.ndarray, i: Any = ()) -> str:
    """The message for the ends [q, any] of a fit, or of number `i` in a batch."""
    own = NAMES[int(fit.outcome.status[i])]
    if not has_height(fit.outcome.causes[i]):
        return f"The fit is {own}: {np.asarray(fit.message, object)[i]}"
    sentences = [
        text.format(names=list_names(np.array(names)[(status == end).any(axis=1)].tolist()))
        for end, text in _MESSAGES.items()
        if (status == end).any()
    ]
    return " ".join([*sentences, _CAVEATS.get(own, "")]).strip()
