"""The profile log-likelihood of one scalar, as a curve to look at."""

from typing import NamedTuple

import numpy as np

from jaxest.inference.constrained import WIDTHS_IN_A_STEP, Constrained
from jaxest.inference.ends import quick_ends
from jaxest.inference.fitted import Fitted
from jaxest.inference.quantities import Quantity

# Points on each side, as shares of the way to the interval's end.
_SHARES = np.arange(1, 21) / 16
# Towards an end that is open or was not found, the curve goes this many standard errors.
_UNENDED = 8.0


class Curve(NamedTuple):
    """Points of a profile in increasing order, the estimate among them.

    Attributes:
        value: The profiled quantity [points].
        loglik: The highest log-likelihood with that value.
        deviance: Twice its drop from the fit's, adjusted if the covariance is a sandwich, so that
            it meets `Profile.cutoff` at the interval's ends.
    """

    value: np.ndarray
    loglik: np.ndarray
    deviance: np.ndarray


@np.errstate(all="ignore")
def trace_curve(
    fitted: Fitted,
    quantity: Quantity,
    unit: float,
    interval: np.ndarray,
    inflation: float,
    z: float,
) -> Curve:
    """The curve of a single fit, to somewhat beyond the interval's ends."""
    top, estimate = fitted.outcome.loglik[0], quantity.at(fitted.outcome.values)[0, 0]
    if not fitted.has_height[0]:
        return Curve(*np.zeros((3, 0)))
    if interval[0] == interval[1]:
        return Curve(np.array([estimate]), np.array([top]), np.zeros(1))
    ends = [quick_ends(fitted, quantity, np.full((1, 1), unit), z * share) for share in _SHARES]
    if np.isfinite(interval).all() and all(end.sure.all() for end in ends):
        value = np.array([end.scalars.ravel() for end in ends])
        loglik = np.repeat(top - inflation * (z * _SHARES[:, None]) ** 2 / 2, 2, axis=1)
    else:
        reach = np.where(
            np.isfinite(interval), interval - estimate, _UNENDED * unit * np.array([-1, 1])
        )
        value, loglik = _by_refits(fitted, quantity, estimate, reach)
    value, loglik = np.append(estimate, value), np.append(top, loglik)
    value, first = np.unique(value[np.isfinite(loglik)], return_index=True)
    loglik = loglik[np.isfinite(loglik)][first]
    return Curve(value, loglik, 2 * (top - loglik) / inflation)


def _by_refits(
    fitted: Fitted, quantity: Quantity, estimate: float, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values and log-likelihoods on the sides that have any reach, each refit from the last."""
    index, reach = np.array(quantity.index), reach[reach != 0, None]
    refit, which = Constrained(fitted, quantity.formula, index), np.zeros(len(reach), int)
    low, high = (
        (fitted.layout.low[index], fitted.layout.high[index]) if quantity.named else (None, None)
    )
    start, width = refit.summits(which).start, np.abs(reach) / WIDTHS_IN_A_STEP
    values, logliks = [], []
    for share in _SHARES:
        spots = refit(which, np.clip(estimate + share * reach, low, high), width, start)
        start = np.where(spots.sure[:, None], spots.start, start)
        values.append(spots.scalars[:, 0])
        logliks.append(np.where(spots.sure, spots.loglik, np.nan))
    return np.array(values), np.array(logliks)
