"""Measuring an estimator from its replicates, each figure with its Monte Carlo standard error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from jaxest.estimators.readings import USABLE
from jaxest.models.transforms import wrapped

NAN = math.nan
# Long columns are worked through in pieces that stay in cache and need no large temporaries.
_PIECE = 2**15
# The typical error caps this share of the largest, so that it exists for heavy tails too.
_CAPPED_SHARE = 0.05


class Figure(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: float = NAN
    mcse: float = NAN


@dataclass(frozen=True, eq=False)
class Draws:
    """One estimator's replicates for one target in one cell. Arrays have shape [replicates].

    Attributes:
        estimate: The estimates, failed ones included.
        se: Their standard errors, or None if the estimator gives none.
        low: The lower ends of their intervals, or None.
        high: The upper ends, or None.
        status: Positions in `STATUSES`.
        true: The true value; an array if it is drawn anew for each replicate.
        period: An angle's period, or 0.
    """

    estimate: np.ndarray
    se: np.ndarray | None
    low: np.ndarray | None
    high: np.ndarray | None
    status: np.ndarray
    true: float | np.ndarray
    period: float

    @cached_property
    def used(self) -> np.ndarray:
        """Which replicates gave an estimate."""
        return USABLE[self.status] & np.isfinite(self.estimate)

    @property
    def error(self) -> np.ndarray:
        """Estimate less truth, the short way round for an angle."""
        return wrapped(self.estimate - self.true, self.period)

    @property
    def has_interval(self) -> np.ndarray:
        """Which replicates gave an estimate and an interval."""
        if self.low is None or self.high is None:
            return np.zeros(len(self.estimate), bool)
        return self.used & ~(np.isnan(self.low) | np.isnan(self.high))

    @property
    def width(self) -> np.ndarray:
        """Each interval's length. An angle's may run from its low end round to its high one."""
        if self.low is None or self.high is None:
            return np.full(len(self.estimate), NAN)
        with np.errstate(invalid="ignore"):
            width = self.high - self.low
        return np.where(width < 0, width + self.period, width) if self.period else width

    @property
    def covered(self) -> np.ndarray:
        """Which replicates' intervals hold the truth."""
        if self.low is None or self.high is None:
            return self.has_interval
        if not self.period:
            return self.has_interval & (self.low <= self.true) & (self.true <= self.high)
        with np.errstate(invalid="ignore"):
            beyond = (self.true - self.low) % self.period > self.width
        return self.has_interval & ~beyond


class Measures(NamedTuple):
    """The figures in a row of `Study.table`."""

    replicates: int
    used: int
    with_interval: int
    crb: float
    bias: Figure
    variance: Figure
    mse: Figure
    efficiency: Figure
    coverage: Figure
    model_se: float
    width: float
    skewness: Figure
    kurtosis: Figure
    ks: float


def measure(draws: Draws, bound: Figure) -> Measures:
    """All figures for one estimator and target. Those that cannot be had are NaN."""
    errors = select(draws.error, draws.used)
    with np.errstate(all="ignore"):
        bias, variance, mse, skewness, kurtosis = _moments(errors)
        ratio = np.float64(bound.value) / variance.value
        relative = np.hypot(np.divide(*variance[::-1]), np.divide(*bound[::-1]) if bound[1] else 0)
        intervals = draws.has_interval
        count = int(np.count_nonzero(intervals))
        share = np.count_nonzero(draws.covered) / count if count else NAN
        se = np.empty(0) if draws.se is None else select(draws.se, draws.used & ~np.isnan(draws.se))
        return Measures(
            replicates=len(draws.estimate),
            used=len(errors),
            with_interval=count,
            crb=bound.value,
            bias=bias,
            variance=variance,
            mse=mse,
            efficiency=Figure(float(ratio), float(ratio * relative)),
            coverage=Figure(share, math.sqrt(share * (1 - share) / count) if count else NAN),
            model_se=math.sqrt(_inner(se, se) / len(se)) if len(se) else NAN,
            width=float(select(draws.width, intervals).mean()) if count else NAN,
            skewness=skewness,
            kurtosis=kurtosis,
            ks=_distance_from_normal(errors, bias.value, math.sqrt(variance.value)),
        )


def select(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`values[mask]`, without the copy when that is all of them."""
    return values if mask.all() else values[mask]


def mean_of(values: np.ndarray) -> Figure:
    """The mean of independent values."""
    if len(values) < 2:
        return Figure(float(values[0]) if len(values) else NAN)
    with np.errstate(all="ignore"):
        return Figure(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))


def pieces(values: np.ndarray) -> Iterator[np.ndarray]:
    """Views of short stretches of the last axis."""
    return (values[..., start : start + _PIECE] for start in range(0, values.shape[-1], _PIECE))


def _inner(a: np.ndarray, b: np.ndarray) -> float:
    # BLAS would start threads, which spin and take the cores from the next block of fits.
    return float(np.einsum("i,i", a, b))


def _moments(errors: np.ndarray) -> tuple[Figure, Figure, Figure, Figure, Figure]:
    """Bias, variance, MSE, skewness and excess kurtosis.

    Each standard error is that of the mean of the figure's influence function, a polynomial in the
    standardised error, so none assumes that the errors are normal.
    """
    count = len(errors)
    if count < 2:
        only = errors[0] if count else NAN
        return Figure(only), Figure(), Figure(only * only), Figure(), Figure()
    if errors.min() == errors.max():
        same = errors[0]
        return Figure(same, 0.0), Figure(0.0, 0.0), Figure(same * same, 0.0), Figure(), Figure()
    mean = errors.mean()
    spread = np.sqrt(sum(_inner(d := piece - mean, d) for piece in pieces(errors)) / count)
    moments = np.array([count, 0, count, 0, 0, 0, 0, 0, 0], float)
    for piece in pieces(errors):
        z = (piece - mean) / spread
        z2 = z * z
        z3, z4 = z2 * z, z2 * z2
        pairs = (z, z2), (z2, z2), (z2, z3), (z3, z3), (z3, z4), (z4, z4)
        moments[3:] += [_inner(a, b) for a, b in pairs]
    moments /= count
    products = moments[np.add.outer(range(5), range(5))]

    def figure(value: float, unit: float, *influence: float) -> Figure:
        terms = np.pad(influence, (0, 5 - len(influence)))
        return Figure(float(value), unit * np.sqrt(max(terms @ products @ terms, 0) / (count - 1)))

    skew, kurt, variance = moments[3], moments[4], spread * spread
    return (
        figure(mean, spread, 0, 1),
        figure(variance * count / (count - 1), variance, -1, 0, 1),
        figure(variance + mean * mean, spread, -spread, 2 * mean, spread),
        figure(skew, 1, skew / 2, -3, -1.5 * skew, 1),
        figure(kurt - 3, 1, kurt, -4 * skew, -2 * kurt, 0, 1),
    )


def _distance_from_normal(errors: np.ndarray, mean: float, spread: float) -> float:
    if not 0 < spread < math.inf:
        return NAN
    return kolmogorov(errors, lambda piece: ndtr((piece - mean) / spread))


def kolmogorov(values: np.ndarray, cdf: Callable[[np.ndarray], np.ndarray]) -> float:
    """The largest distance between the values' empirical distribution function and `cdf`."""
    count, distance, ordered = len(values), 0.0, np.sort(values)
    # Both functions rise, so a coarse grid bounds the distance in between, and the costly cdf is
    # then needed only in the few stretches where the largest may lie.
    grid = np.append(np.arange(0, count - 1, max(math.isqrt(count) // 8, 1)), count - 1)
    coarse = cdf(ordered[grid])
    distance = np.maximum(coarse - grid / count, (grid + 1) / count - coarse).max()
    most = np.maximum(coarse[1:] - grid[:-1] / count, (grid[1:] + 1) / count - coarse[:-1])
    for ranks in pieces(np.flatnonzero(np.repeat(most > distance, np.diff(grid)))):
        gap = cdf(ordered[ranks]) - ranks / count
        distance = max(distance, gap.max(), 1 / count - gap.min())
    return float(distance)


def typical_error(draws: Draws) -> Figure:
    """The mean absolute error, the largest few capped: it falls if errors do in probability."""
    sizes = np.abs(select(draws.error, draws.used))
    count = len(sizes)
    if count < 2:
        return Figure()
    rank = count * (1 - _CAPPED_SHARE)
    reach = math.sqrt(rank * _CAPPED_SHARE)
    ranks = np.clip([rank - reach, rank, rank + reach], 0, count - 1).astype(int)
    # With vector instructions, a sort is faster than a partition at three places.
    sizes.sort()
    below, cap, above = sizes[ranks]
    capped = mean_of(np.minimum(sizes, cap, out=sizes))
    return Figure(capped.value, capped.mcse + _CAPPED_SHARE * (above - below) / 2)


class Difference(NamedTuple):
    """Two estimators' squared errors, compared on the datasets where both gave an estimate."""

    pairs: int
    mse_difference: Figure
    mse_ratio: Figure


def difference(draws: Draws, against: Draws) -> Difference:
    """The first estimator's MSE less, and over, the second's."""
    both = draws.used & against.used
    with np.errstate(all="ignore"):
        own, other = select(draws.error, both) ** 2, select(against.error, both) ** 2
        if not len(own):
            return Difference(0, Figure(), Figure())
        ratio = own.mean() / other.mean()
        spread = mean_of(own - ratio * other).mcse / other.mean()
        return Difference(len(own), mean_of(own - other), Figure(float(ratio), float(spread)))
