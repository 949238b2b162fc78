"""The values whose distribution a plot shows: scaled estimates, a statistic, or plain numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxest.errors import DataError, ModelError
from jaxest.reporting import choices
from jaxest.studies import Study
from jaxest.studies.outcomes import CellResult, choose

type By = str | Callable[[np.ndarray, Any, int], Any] | None

_SCALES = {
    "bound": "error / √(Cramér-Rao bound)",
    "sd": "(estimate − mean) / sd",
    "se": "error / reported standard error",
    "estimate": "estimate",
}


@dataclass(frozen=True)
class Samples:
    """The finite values to draw under each label, and the words around them."""

    values: dict[str, np.ndarray]
    title: str
    scale: str
    notes: list[str]


def of_estimates(study: Study, target: Any, estimator: Any, by: By, which: Any) -> Samples:
    """One estimator's finite estimates at each size, on the scale `by`."""
    cells = choices.chosen_sizes(study, which)
    target, estimator = choices.chosen_pair(cells, target, estimator)
    unbounded = choices.no_bound(cells, target)
    if not all(result.bound[target, target] > 0 for result in cells):
        unbounded = unbounded or "The Cramér-Rao bound is zero."
    if by == "bound" and unbounded:
        raise ModelError(f'by="bound" needs one. {unbounded} Pass by="sd" or by="se".')
    notes = [unbounded] if by is None else []
    by = ("sd" if unbounded else "bound") if by is None else by
    if not callable(by):
        choose(by, _SCALES, "scale")
    values, failed, unscaled = {}, [], []
    for result in cells:
        label, used = _size(result), result.draws(target, estimator).used
        scaled = _scaled(result, target, estimator, by)[used]
        values[label] = scaled[np.isfinite(scaled)]
        failed.append((label, len(used) - len(scaled), len(used)))
        unscaled.append((label, len(scaled) - len(values[label]), len(scaled)))
    why = {"se": "have no standard error", "sd": "have no spread to divide by"}
    notes += [
        choices.left_out(failed, "failed and are left out"),
        choices.left_out(unscaled, why.get(str(by), "are not finite on this scale"), "estimates"),
    ]
    scale = _SCALES.get(str(by)) or getattr(by, "__name__", "<lambda>")
    title = choices.heading(study, cells, f"{target} by {estimator}", skip=["n"])
    return Samples(values, title, scale.replace("<lambda>", "rescaled estimate"), notes)


@np.errstate(all="ignore")
def _scaled(result: CellResult, target: str, estimator: str, by: By) -> np.ndarray:
    draws = result.draws(target, estimator)
    if callable(by):
        scaled = np.asarray(by(draws.estimate.copy(), np.copy(draws.true), result.cell.n), float)
        if scaled.shape != draws.estimate.shape:
            raise ModelError(f"by must give a value for each estimate, not shape {scaled.shape}.")
        return scaled
    if by == "se":
        if draws.se is None:
            raise ModelError(f'{estimator!r} gives no standard errors. Pass by="sd".')
        return draws.error / draws.se
    if by == "sd":
        at = result.measures.get((estimator, target))
        return (draws.error - at.bias.value) / np.sqrt(at.variance.value) if at else draws.error
    return draws.error / np.sqrt(result.bound[target, target]) if by == "bound" else draws.estimate


def of_statistic(study: Study, name: str, which: Any) -> Samples:
    """A statistic's finite values at each size."""
    cells = choices.chosen_sizes(study, which)
    name = choose(name, cells[0].statistics, "statistic")
    values = [(_size(result), result.statistics[name]) for result in cells]
    return _finite(values, choices.heading(study, cells, name, skip=["n"]), name)


def of_values(values: Any, with_choices: bool) -> Samples:
    """The finite entries of a vector."""
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "biuf" or not len(array):
        raise DataError(
            f"qq takes a study or a vector of numbers, not a {type(values).__name__} of shape "
            f"{array.shape}."
        )
    if with_choices:
        raise ModelError("plain values have no targets, statistics or cells. Pass only law=.")
    return _finite([(f"{len(array):,} values", array)], "", "quantile of the values")


def _finite(values: Sequence[tuple[str, np.ndarray]], title: str, scale: str) -> Samples:
    kept = {label: own[np.isfinite(own)].astype(float) for label, own in values}
    counts = [(label, len(own) - len(kept[label]), len(own)) for label, own in values]
    note = choices.left_out(counts, "are not finite and are left out", "values")
    return Samples(kept, title, scale, [note])


def _size(result: CellResult) -> str:
    return f"n = {result.cell.n:,}"
