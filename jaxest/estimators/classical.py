"""The textbook intervals for normal samples and proportions, as estimators.

Each function takes the name of the parameter or target that it estimates, and for data with
several columns the `column` to read:

    je.estimate(model, data, je.classical.t_interval("mu")).conf_int()
"""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
lazy from scipy.special import chdtri, fdtri, stdtrit

from jaxest.errors import DataError, ModelError
from jaxest.estimators.protocol import Estimator
from jaxest.estimators.readings import Estimate
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.status import Status, StatusCode
from jaxest.models import Array
from jaxest.numerics.special import betainc
from jaxest.tables import list_names, suggest

__all__ = [
    "chi_square_interval",
    "conservative_interval",
    "f_interval",
    "plug_in_interval",
    "t_interval",
    "wilson_interval",
    "z_interval",
]

# Halving a range of 200 in log F this many times reaches rounding.
_BISECTIONS = 56


@dataclass(frozen=True)
class _Interval(Estimator):
    """`formula(self, task, trial)`, which may read one more `option`."""

    formula: Callable[[_Interval, Task, Trial], Estimate]
    name: str
    column: Any
    option: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ModelError(
                'a classical interval takes the name of what it estimates, such as "mu", not '
                f"{type(self.name).__name__}. Apply it with je.estimate(model, data, interval)."
            )

    def estimate(self, task: Task, trial: Trial) -> Estimate:
        return self.formula(self, task, trial)

    def answer(self, value: Array, se: Array, ends: Array, valid: Any = True) -> Estimate:
        value, se, ends = ({self.name: jnp.where(valid, a, jnp.nan)} for a in (value, se, ends))
        return Estimate(value, se, ends, StatusCode(jnp.where(valid, 0, int(Status.INVALID))))


def z_interval(name: str, sigma: float | str | None = None, *, column: Any = None) -> Estimator:
    """A mean ± z σ/√n. σ is a number, a known parameter's name, or by default the sample's S."""
    number = isinstance(sigma, numbers.Real) and 0 < float(sigma) < math.inf
    if not (number or sigma is None or isinstance(sigma, str)):
        raise ModelError(f"sigma must be a positive number or a parameter's name, not {sigma!r}.")
    return _Interval(_z, name, column, sigma)


def t_interval(name: str, *, column: Any = None) -> Estimator:
    """A mean ± t S/√n, with n - 1 degrees of freedom. It is exact for normal samples."""
    return _Interval(_t, name, column)


def chi_square_interval(name: str, *, sd: bool = False, column: Any = None) -> Estimator:
    """S² and its exact interval for a normal variance or, with `sd`, their square roots."""
    return _Interval(_chi_square, name, column, sd)


def f_interval(name: str, *columns: Any, by: Any = None) -> Estimator:
    """S₁²/S₂² and its exact interval for the ratio of two normal variances.

    Name the two samples' columns. For samples of different sizes, name one column and a column
    `by` of zeros and ones: the rows marked 1 are the numerator's.
    """
    if len(columns) != (2 if by is None else 1):
        raise ModelError(
            'f_interval needs two samples: f_interval(name, "a", "b") for two columns, or '
            'f_interval(name, "y", by="group") for one column in two groups.'
        )
    return _Interval(_f, name, columns, by)


def plug_in_interval(name: str, *, column: Any = None) -> Estimator:
    """A proportion p ± z √(p(1 - p)/n), which undercovers near 0 and 1."""
    return _Interval(_proportion, name, column, "plug_in")


def conservative_interval(name: str, *, column: Any = None) -> Estimator:
    """A proportion p ± z/(2√n), from the largest variance that a proportion can have."""
    return _Interval(_proportion, name, column, "conservative")


def wilson_interval(name: str, *, column: Any = None) -> Estimator:
    """The proportions that a score test does not reject."""
    return _Interval(_proportion, name, column, "wilson")


def _values(trial: Trial, column: Any, least: int) -> Array:
    """One column [n], with at least this many rows."""
    data = trial.data
    if isinstance(data, Mapping):
        if column is None and len(data) > 1:
            raise ModelError(f"the data has columns {list_names(data)}. Choose one with column=.")
        if column is not None and column not in data:
            raise DataError(f"the data has no column {column!r}. {suggest(column, data)}")
        data = next(iter(data.values())) if column is None else data[column]
    elif column is not None:
        if data.ndim != 2 or column not in range(data.shape[1]):
            raise DataError(
                f"the data is an array of shape {data.shape}, with no column {column!r}."
            )
        data = data[:, column]
    if data.shape[1:] not in ((), (1,)) or jnp.iscomplexobj(data):
        raise DataError(
            f"a classical interval needs one real number a row, not {data.dtype} values of shape "
            f"{data.shape}. Choose a column with column=."
        )
    if len(data) < least:
        raise DataError(f"a sample variance needs at least {least} rows, not {len(data)}.")
    return jnp.asarray(data, float).reshape(-1)


def _around(centre: Array, half: Array) -> Array:
    return centre + half * np.array([-1.0, 1.0])


def _z(own: _Interval, task: Task, trial: Trial) -> Estimate:
    sigma = own.option
    y = _values(trial, own.column, 2 if sigma is None else 1)
    if isinstance(sigma, str):
        where = task.layout.positions(sigma)
        if len(where) > 1 or not task.layout.held[where[0]]:
            raise ModelError(f"sigma={sigma!r} must name one known number. Add it to known=.")
        sigma = trial.values[where[0]]
    se = (y.std(ddof=1) if sigma is None else sigma) / math.sqrt(len(y))
    return own.answer(y.mean(), se, _around(y.mean(), task.z * se))


def _t(own: _Interval, task: Task, trial: Trial) -> Estimate:
    y = _values(trial, own.column, 2)
    se = y.std(ddof=1) / math.sqrt(len(y))
    return own.answer(y.mean(), se, _around(y.mean(), stdtrit(len(y) - 1, task.tails[1]) * se))


def _chi_square(own: _Interval, task: Task, trial: Trial) -> Estimate:
    y = _values(trial, own.column, 2)
    degrees, power = len(y) - 1, 0.5 if own.option else 1.0
    value = y.var(ddof=1) ** power
    ends = value * (degrees / chdtri(degrees, task.tails)) ** power
    return own.answer(value, power * value * math.sqrt(2 / degrees), ends)


def _f(own: _Interval, task: Task, trial: Trial) -> Estimate:
    samples = jnp.stack([_values(trial, column, 2) for column in own.column])
    if own.option is None:
        variances, valid = samples.var(axis=1, ddof=1), np.True_
        degrees = np.full(2, samples.shape[1] - 1.0)
        points = fdtri(*degrees, task.tails)
    else:
        groups = _values(trial, own.option, 2) == np.array([[1], [0]])
        variances = jnp.var(jnp.broadcast_to(samples, groups.shape), 1, ddof=1, where=groups)
        degrees = groups.sum(axis=1) - 1.0
        valid = groups.any(axis=0).all() & (degrees.min() > 0)
        points = _f_quantiles(degrees, task.tails)
    ratio = variances[0] / variances[1]
    return own.answer(ratio, ratio * jnp.sqrt((2 / degrees).sum()), ratio / points[::-1], valid)


def _f_quantiles(degrees: Array, levels: np.ndarray) -> Array:
    """For degrees of freedom [2] that are traced, which SciPy cannot take."""

    def halve(i: Array, log_odds: Array) -> Array:
        below = betainc(degrees[0] / 2, degrees[1] / 2, lax.logistic(log_odds)) < levels
        return log_odds + jnp.where(below, 50.0, -50.0) * 0.5**i

    return jnp.exp(lax.fori_loop(0, _BISECTIONS, halve, jnp.zeros(2))) * degrees[1] / degrees[0]


def _proportion(own: _Interval, task: Task, trial: Trial) -> Estimate:
    y = _values(trial, own.column, 1)
    n, share, z = len(y), y.mean(), task.z
    se = jnp.sqrt((0.25 if own.option == "conservative" else share * (1 - share)) / n)
    ends = _around(share, z * se)
    if own.option == "wilson":
        # As quotients, the ends are exactly 0 with no success and exactly 1 with no failure.
        shares = jnp.stack([share, 1 - share])
        gaps = shares**2 / (shares + z**2 / (2 * n) + z * jnp.sqrt(se**2 + (z / (2 * n)) ** 2))
        ends = jnp.stack([gaps[0], 1 - gaps[1]])
    return own.answer(share, se, ends, jnp.all((y == 0) | (y == 1)))
