"""Plots of how estimates are distributed, against the law that they should follow."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from scipy.special import betaincinv, expit, logit, ndtri

from jaxest.errors import ModelError
from jaxest.reporting import choices
from jaxest.reporting.canvas import (
    COLOURS,
    MARKERS,
    axes_for,
    finish,
    ink,
    literal,
    padded,
    view,
)
from jaxest.reporting.samples import By, of_estimates, of_statistic, of_values
from jaxest.studies import Study

# The normal curve is drawn at least this far out.
_NORMAL_REACH = 4.0
# A density is too low to see in its last few per cent, which the QQ plot shows.
_FAINT_SHARE = 0.02
_FEWEST_BINS, _MOST_BINS = 12, 160
# A QQ plot shows about this many ranks, evenly spaced on the logit scale so as to keep the tails.
_QQ_POINTS = 120
_QQ_BAND = 0.95
# A QQ plot's view ends this many times the law's own range beyond that range.
_QQ_REACH = 1.5
_DASHES = ((1, 1), (4, 1, 1, 1), (3, 1))


def standardised(
    study: Study,
    target: str | None = None,
    estimator: str | None = None,
    *,
    by: By = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The density of the standardised estimates at each sample size, against the normal curve.

    Args:
        by: "bound" divides the errors by the root of the Cramér-Rao bound, so that bias and
            inefficiency show too. "sd" uses the estimates' own mean and spread, which leaves only
            their shape. "se" divides by each replicate's standard error. A function
            `by(estimate, true, n)` of arrays gives any other scale. The default is "bound" where
            there is one, and otherwise "sd".
    """
    samples = of_estimates(study, target, estimator, by, which)
    ax = axes_for(ax)
    reach, alone = (-_NORMAL_REACH, _NORMAL_REACH), len(samples.values) == 1
    views = [view(values, *reach, wild=_FAINT_SHARE) for values in samples.values.values()]
    low, high, outside = np.min(views), np.max(views), []
    for i, (label, values) in enumerate(samples.values.items()):
        if not len(values):
            continue
        edges = _edges(values, low, high, stepped=alone)
        counts = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]
        # Over all values, those out of view too, so that heights compare with the curve's.
        density = counts / (len(values) * np.diff(edges))
        outside.append((label, np.count_nonzero((values < low) | (values > high)), len(values)))
        style: dict[str, Any] = {"color": COLOURS[i], "label": literal(label)}
        if alone:
            ax.stairs(density, edges, fill=True, alpha=0.55, **style)
            continue
        last = i == len(samples.values) - 1
        middles = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
        dashes = (None, None) if last else _DASHES[i % len(_DASHES)]
        ax.plot(middles, np.pad(density, 1), linewidth=1.6, dashes=dashes, **style)
    z = np.r_[low, np.linspace(*reach, 161), high]
    ax.plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), color=ink(), lw=1, label="standard normal")
    ax.set_xlim(low, high)
    ax.set_ylim(bottom=0, auto=None)
    notes = [*samples.notes, choices.left_out(outside, "are out of view", "estimates")]
    return finish(ax, samples.title, samples.scale, "density", notes)


def _edges(values: np.ndarray, low: float, high: float, *, stepped: bool) -> np.ndarray:
    """Even bins over the part of the view that has values, so that a cliff stays one."""
    low, high = max(low, values.min()), min(high, values.max())
    first, third = np.quantile(values, [0.25, 0.75])
    # Scott's widths for a histogram and for a frequency polygon, in interquartile ranges.
    factor, rate = (2.6, 1 / 3) if stepped else (1.6, 1 / 5)
    width = factor * (third - first) / len(values) ** rate
    if low >= high:
        return low + np.array([-0.05, 0.05])
    count = int(np.clip((high - low) / width if width else np.inf, _FEWEST_BINS, _MOST_BINS))
    steps = np.diff(np.unique(values[(low <= values) & (values <= high)]))
    # Bins that hold now two and now three points of a lattice would draw a false comb.
    if len(steps) and len(steps) < len(values) / 4:
        step = np.median(steps)
        if np.allclose(steps / step, np.round(steps / step), atol=1e-6):
            width = step * np.ceil((high - low) / count / step)
            start = values[values >= low].min() - step / 2
            return start + width * np.arange(np.ceil((high - start) / width) + 1)
    return np.linspace(low, high, count + 1)


def qq(
    study: Any,
    target: str | None = None,
    estimator: str | None = None,
    *,
    law: Any = None,
    by: By = None,
    statistic: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The quantiles of the standardised estimates at each sample size, against those of a law.

    Args:
        study: A study; or an array of values, such as `je.replicate` returns.
        law: Any SciPy law, such as `scipy.stats.t(9)`. The default is the standard normal.
        by: As in `standardised`; or "estimate", for the estimates as they are.
        statistic: The name of one of the study's statistics, to show in place of an estimate.
    """
    quantile, name = _read_law(law)
    about_estimates = any(option is not None for option in (target, estimator, by))
    if not isinstance(study, Study):
        samples = of_values(study, about_estimates or statistic is not None or bool(which))
    elif statistic is None:
        samples = of_estimates(study, target, estimator, by, which)
    elif about_estimates:
        raise ModelError("a statistic has no target, estimator or by=. Leave those out.")
    else:
        samples = of_statistic(study, statistic, which)
    ax, points = axes_for(ax), {}
    for label, values in samples.values.items():
        if count := len(values):
            shares = expit(np.linspace(-1, 1, _QQ_POINTS) * logit(1 - 0.5 / count))
            ranks = np.unique(np.round(shares * count - 0.5).astype(int))
            ranks = np.arange(count) if count <= _QQ_POINTS else ranks
            points[label] = count, ranks, quantile((ranks + 0.5) / count), np.sort(values)[ranks]
    notes = samples.notes
    if points:
        # The k-th of n uniform values is Beta(k, n + 1 - k). The fewest values set the band.
        count, ranks, x, _ = min(points.values(), key=lambda own: own[0])
        tails = (1 - _QQ_BAND) / 2, (1 + _QQ_BAND) / 2
        band = [quantile(betaincinv(ranks + 1, count - ranks, tail)) for tail in tails]
        reach = _QQ_REACH * np.ptp(x) or np.inf
        middles = [np.quantile(samples.values[label], [0.05, 0.95]) for label in points]
        low, high = min(x[0] - reach, np.min(middles)), max(x[-1] + reach, np.max(middles))
        outside = []
        for i, (label, (total, _, own, y)) in enumerate(points.items()):
            seen, values = (low <= y) & (y <= high), samples.values[label]
            style: dict[str, Any] = {"color": COLOURS[i], "markersize": 3, "markeredgewidth": 0}
            ax.plot(own[seen], y[seen], MARKERS[i], label=literal(label), **style)
            outside.append((label, np.count_nonzero((values < low) | (values > high)), total))
        words = f"the law, with its {_QQ_BAND:.0%} pointwise band"
        ax.fill_between(x, *np.clip(band, low, high), color="0.5", alpha=0.25, lw=0)
        ax.plot(x[[0, -1]], x[[0, -1]], color=ink(), linewidth=1, label=words, zorder=1.5)
        ax.set_xlim(*padded(*view(np.empty(0), *(e for p in points.values() for e in p[2]))))
        notes = [*notes, choices.left_out(outside, "are out of view", "values")]
    return finish(ax, samples.title, f"quantile of {name}", samples.scale, notes)


def _read_law(law: Any) -> tuple[Callable[[np.ndarray], np.ndarray], str]:
    """A law's quantile function and its name."""
    if law is None:
        return ndtri, "the standard normal law"
    quantile = getattr(law, "ppf", None) or getattr(law, "icdf", None)
    try:
        usable = quantile is not None and np.isfinite(float(quantile(0.5)))
    except TypeError:
        usable = False
    if quantile is None or not usable:
        raise ModelError(
            "law must be one SciPy law with valid values for its parameters, such as "
            f"scipy.stats.chi2(2), not {getattr(law, 'name', law)!r}."
        )
    if not hasattr(law, "dist"):
        return quantile, getattr(law, "name", None) or str(law)
    given = [*map(choices.show, law.args), *(f"{k}={choices.show(v)}" for k, v in law.kwds.items())]
    return quantile, f"{law.dist.name}({', '.join(given)})"
