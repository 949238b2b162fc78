"""Declaring a parameter: its range, its shape, its default start and its labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxest.errors import ModelError

# One tuple of labels for each axis of a parameter.
type Labels = tuple[tuple[str, ...], ...]

# Slack for a sum of one and for symmetry: values that passed through float32 are this far off.
ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Parameter:
    """What `je.real`, `je.positive` and the other declarations return.

    `low` and `high` have the shape of `start` and give each entry's own range.
    """

    kind: str
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    period: float = 0.0
    labels: Labels | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The parameter's shape, which is that of its start."""
        return self.start.shape

    def __repr__(self) -> str:
        limits = {"interval": (self.low, self.high), "periodic": (self.period,)}.get(self.kind, ())
        arguments = [str(np.asarray(value).tolist()) for value in (self.start, *limits)]
        if self.labels:
            arguments.append(f"labels={self.labels[0] if len(self.labels) == 1 else self.labels}")
        return f"{self.kind}({', '.join(arguments)})"


def real(start: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """An unconstrained number or array. `labels` name a vector's entries, as in `beta[age]`."""
    return _declare("real", start, labels)


def positive(start: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """A number or array above zero."""
    return _declare("positive", start, labels, low=0.0)


def interval(start: Any, low: Any, high: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """A number or array between `low` and `high`, which may be infinite or differ by entry."""
    return _declare("interval", start, labels, low=low, high=high)


def simplex(start: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """Probabilities that sum to one; for a matrix, each row does."""
    return _declare("simplex", start, labels, low=0.0, high=1.0)


def ordered(start: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """An increasing vector, such as cut points; for a matrix, each row increases."""
    return _declare("ordered", start, labels)


def covariance(start: Any, *, labels: Iterable[Any] | None = None) -> Parameter:
    """A symmetric positive definite matrix. `labels` name its variables."""
    shape = _numbers(start, "the start of je.covariance").shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ModelError(f"je.covariance needs a square matrix, such as np.eye(2), not {shape}.")
    return _declare("covariance", start, labels, low=np.where(np.eye(shape[0]), 0.0, -np.inf))


def periodic(
    start: Any, period: float = 2 * np.pi, *, labels: Iterable[Any] | None = None
) -> Parameter:
    """An angle: estimates are reported in (-period/2, period/2], and errors wrap."""
    length = _numbers(period, "the period of je.periodic")
    if length.ndim or not 0 < length < np.inf:
        raise ModelError(f"the period of je.periodic must be one positive number, not {period}.")
    return _declare("periodic", start, labels, period=float(length))


def violation(parameter: Parameter, value: np.ndarray, *, allow_edge: bool) -> str | None:
    """What keeps `value` ([..., *shape]) out of the parameter's range, as a phrase, or None."""
    if not np.isfinite(value).all():
        return f"must be finite, but {_culprit(value, np.isfinite(value))}"
    if parameter.kind in ("real", "periodic"):
        return None
    above = np.greater_equal if allow_edge else np.greater
    inside = above(value, parameter.low) & above(parameter.high, value)
    if not inside.all():
        low, high = (
            np.broadcast_to(end, value.shape)[~inside][0] for end in (parameter.low, parameter.high)
        )
        if np.isinf(high):
            rule = f"be {'at least' if allow_edge else 'above'} {low:g}"
        elif np.isinf(low):
            rule = f"be {'at most' if allow_edge else 'below'} {high:g}"
        else:
            rule = f"lie {'' if allow_edge else 'strictly '}between {low:g} and {high:g}"
        return f"must {rule}, but {_culprit(value, inside)}"
    if parameter.kind == "simplex":
        total = value.sum(axis=-1)
        if np.any(off := np.abs(total - 1) > ROUNDING):
            return f"must sum to 1, but sums to {total[off][0]:.8g}"
    if parameter.kind == "ordered":
        rising = above(np.diff(value), 0).all(axis=-1)
        if not rising.all():
            return f"must increase, but is {value[~rising][0].tolist()}"
    return _not_a_covariance(value, allow_edge) if parameter.kind == "covariance" else None


def _not_a_covariance(value: np.ndarray, allow_edge: bool) -> str | None:
    # Judged as a correlation matrix, so that the variables' units do not matter.
    spread = np.sqrt(np.diagonal(value, axis1=-2, axis2=-1))
    spread = np.where(spread > 0, spread, 1.0)
    correlation = value / spread[..., :, None] / spread[..., None, :]
    if np.any(np.abs(correlation - correlation.mT) > ROUNDING):
        return "must be symmetric, but is not"
    least = np.linalg.eigvalsh(correlation).min(initial=np.inf)
    if least <= (-ROUNDING if allow_edge else value.shape[-1] * np.finfo(float).eps):
        return f"must be positive definite, but as a correlation matrix has eigenvalue {least:.3g}"
    return None


def _culprit(value: np.ndarray, good: np.ndarray) -> str:
    index = np.argwhere(~good)[0].tolist()
    return f"{f'entry {index} ' if index else ''}is {value[tuple(index)]:g}"


def _numbers(value: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO":
            return array.astype(float)
    except TypeError, ValueError:
        pass
    raise ModelError(
        f"{what} must be a real number or an array of them, not {value!r}. "
        "Declare nested parameters, and the two parts of a complex one, under names of their own."
    )


def _declare(
    kind: str, given: Any, labels: Any, low: Any = -np.inf, high: Any = np.inf, period: float = 0.0
) -> Parameter:
    what = f"the start of je.{kind}"
    start = _numbers(given, what)
    least = {"simplex": 2, "ordered": 1}.get(kind, 0)
    if start.size == 0 or (least and (start.ndim == 0 or start.shape[-1] < least)):
        raise ModelError(f"{what} has too few entries: its shape is {start.shape}.")
    ends = [_numbers(end, f"a limit of je.{kind}") for end in (low, high)]
    try:
        low, high = (np.broadcast_to(end, start.shape) for end in ends)
    except ValueError:
        raise ModelError(
            f"the limits of je.{kind} have shapes {ends[0].shape} and {ends[1].shape}, "
            f"which do not fit its start of shape {start.shape}."
        ) from None
    if not np.all(low < high):
        raise ModelError(f"je.{kind} needs low < high, but low is {ends[0]} and high {ends[1]}.")
    labels = read_labels(_own_labels(given) if labels is None else labels, start.shape, kind)
    parameter = Parameter(kind, start, low, high, period, labels)
    if problem := violation(parameter, start, allow_edge=False):
        raise ModelError(
            f"{what} {problem}. Start inside the range; to hold a value on its edge, use fixed=."
        )
    start.flags.writeable = False
    return parameter


def _own_labels(start: Any) -> Any:
    """The labels that a pandas series or frame carries, unless they only count from zero."""
    axes = [list(axis) for axis in getattr(start, "axes", ())]
    if all(axis == list(range(len(axis))) for axis in axes):
        return None
    return axes[0] if len(axes) == 1 else axes


def read_labels(labels: Any, shape: tuple[int, ...], kind: str) -> Labels | None:
    """Labels as one tuple for each axis. A flat list serves every axis of a square matrix."""
    if labels is None:
        return None
    if isinstance(labels, str) or not isinstance(labels, Iterable) or not shape:
        raise ModelError(
            f"labels of je.{kind} must be a list with a label for each entry of a vector, "
            f"but the start has shape {shape} and the labels are {labels!r}."
        )
    labels = list(labels)
    nested = len(shape) > 1 and all(np.ndim(axis) == 1 for axis in labels)
    axes = tuple(tuple(map(str, axis)) for axis in (labels if nested else [labels] * len(shape)))
    counts = tuple(map(len, axes))
    if counts != shape:
        given = " by ".join(map(str, counts))
        raise ModelError(
            f"je.{kind} got {given} labels for a start of shape {shape}. "
            "Give one for each entry; a matrix takes labels=(rows, columns)."
        )
    for axis in axes:
        if len(set(axis)) < len(axis):
            repeated = next(label for label in axis if axis.count(label) > 1)
            raise ModelError(f"the labels of je.{kind} must differ, but {repeated!r} is repeated.")
    return axes
