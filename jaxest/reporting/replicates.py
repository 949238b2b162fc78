"""Plots of one cell's replicates: two estimates together, and the zip of intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from jaxest.errors import ModelError
from jaxest.reporting import choices
from jaxest.reporting.canvas import COLOURS, axes_for, finish, ink, padded, view
from jaxest.studies import Study
from jaxest.studies.measures import Draws
from jaxest.studies.outcomes import choose
from jaxest.tables import list_names

# More points than this hide one another, and are counted in a grid instead.
_MOST_POINTS, _GRID = 5000, (50, 140)
# As many intervals as can be told apart in print.
_MOST_INTERVALS = 200
# Past this correlation an ellipse is a line, and has no inside.
_COLLINEAR = 1 - 1e-9
# The view leaves out this share of the drawn intervals' ends, on each side.
_LONG_SHARE = 0.01


def scatter(
    study: Study,
    targets: Sequence[str] | None = None,
    estimator: str | None = None,
    *,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The estimates of two targets, with the ellipse that the Cramér-Rao bound gives.

    An efficient estimator puts the study's `level` of its estimates inside that ellipse.

    Args:
        targets: Two names. They may be left out where there are only two, or two free parameters.
    """
    result = choices.chosen_cell(study, which)
    names, estimator = _two_targets(study, targets, estimator)
    draws = [result.draws(name, estimator) for name in names]
    used = draws[0].used & draws[1].used
    errors = np.array([one.error[used] for one in draws])  # [2, used]
    centre = np.array([_origin(one) for one in draws])
    points, level = centre[:, None] + errors, study.protocol.level
    radius = np.sqrt(-2 * np.log1p(-level))
    bound = np.array([[result.bound[a, b] for b in names] for a in names])
    with np.errstate(invalid="ignore"):
        reach = radius * np.sqrt(np.diagonal(bound))
    views = [
        padded(*view(p, c, c - r, c + r)) for p, c, r in zip(points, centre, reach, strict=True)
    ]
    ax = axes_for(ax)
    seen = _draw_cloud(ax, points, views)
    if np.isfinite(bound).all():
        words = f"the bound's {100 * level:g}% ellipse"
        if used.any() and abs(_correlation(bound)) < _COLLINEAR:
            x, y = errors / (reach / radius)[:, None]
            rho = _correlation(bound)
            inside = np.mean(x * x - 2 * rho * x * y + y * y <= (1 - rho * rho) * radius**2)
            words += f" (holds {choices.percent(inside)})"
        ax.plot(*_ellipse(centre, bound, radius), color=ink(), lw=1.3, label=words)
    if len(seen[0]) > 2:
        outline = _ellipse(points.mean(axis=1), np.cov(points), radius)
        outline = np.where(outline[1] <= views[1][1], outline, np.nan)
        words = f"the estimates' {100 * level:g}% ellipse"
        ax.plot(*outline, "--", color=COLOURS[1], linewidth=1.3, label=words)
    ax.plot(*centre, "+", color=ink(), markersize=10, markeredgewidth=1.5, label="truth")
    ax.set(xlim=views[0], ylim=views[1])
    count = errors.shape[1]
    notes = [
        choices.no_bound([result], *names),
        choices.left_out([("", len(used) - count, len(used))], "failed and are left out"),
        choices.left_out([("", count - len(seen[0]), count)], "are out of view", "estimates"),
    ]
    across, up = (
        f"{'error in' if np.ndim(one.true) else 'estimate of'} {name}"
        for one, name in zip(draws, names, strict=True)
    )
    title = choices.heading(study, [result], estimator)
    return finish(ax, title, across, up, notes, legend_above=True)


def _two_targets(study: Study, targets: Any, estimator: Any) -> tuple[list[str], str]:
    names = choices.named_estimators(study.cells, estimator)
    gives = {name: choices.targets_of(study.cells, name) for name in names}
    known = [t for t in study.protocol.targets if any(t in own for own in gives.values())]
    if targets is None:
        targets = known if len(known) == 2 else [t for t in known if t in study.protocol.free]
    if isinstance(targets, str) or len(set(targets)) != 2 or len(targets) != 2:
        raise ModelError(f"say which two targets, in a list. Choose from {list_names(known)}.")
    targets = [choose(name, known, "target") for name in targets]
    able = [name for name in names if set(targets) <= gives[name]]
    if not able:
        raise ModelError(f"no estimator gives both {targets[0]!r} and {targets[1]!r}.")
    return targets, choose(None, able, "estimator")


def _origin(draws: Draws) -> float:
    """Where the truth is drawn: at its value, or at zero if each replicate has its own."""
    return 0.0 if np.ndim(draws.true) else float(draws.true)


def _draw_cloud(ax: Axes, points: np.ndarray, views: Any) -> np.ndarray:
    """Draw the points [2, count] that are in view, and return them."""
    low, high = np.array(views).T[:, :, None]
    seen = points[:, ((low <= points) & (points <= high)).all(axis=0)]
    count = seen.shape[1]
    if count <= _MOST_POINTS:
        alpha = float(np.clip(15 / np.sqrt(count + 1), 0.25, 0.9))
        ax.scatter(
            seen[0], seen[1], 7, color=COLOURS[0], alpha=alpha, linewidths=0, rasterized=True
        )
        return seen
    bins = int(np.clip(np.sqrt(count) / 2, *_GRID))
    across, up = np.minimum(((seen - low) / (high - low) * bins).astype(int), bins - 1)
    counts = np.bincount(up * bins + across, minlength=bins * bins).reshape(bins, bins)
    shades = LinearSegmentedColormap.from_list("", ["#E3F0F9", COLOURS[5], COLOURS[0]])
    edges = [np.linspace(start, stop, bins + 1) for start, stop in views]
    style: dict[str, Any] = {"cmap": shades, "norm": PowerNorm(0.5, 0), "rasterized": True}
    ax.pcolormesh(*edges, np.ma.masked_equal(counts, 0), **style)
    words = f"{points.shape[1]:,} estimates, by density"
    ax.fill_between([], [], color=COLOURS[5], linewidth=0, label=words)
    return seen


@np.errstate(all="ignore")
def _correlation(cov: np.ndarray) -> float:
    spread = np.sqrt(np.diagonal(cov))
    return float(np.clip(np.nan_to_num(cov[0, 1] / spread[0] / spread[1], nan=1.0), -1, 1))


def _ellipse(centre: np.ndarray, cov: np.ndarray, radius: float) -> np.ndarray:
    """The outline [2, points] at a Mahalanobis distance, in a form that a singular matrix has."""
    angles = np.linspace(0, 2 * np.pi, 181)
    circle = np.cos([angles, angles - np.arccos(_correlation(cov))])
    return centre[:, None] + radius * np.sqrt(np.diagonal(cov))[:, None] * circle


def intervals(
    study: Study,
    target: str | None = None,
    estimator: str | None = None,
    *,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """A zip plot: the intervals, stacked from those that hold the truth best to those that miss.

    At the right coverage the misses begin at the dashed line, and lie evenly on both sides. Of many
    intervals, 200 are drawn, with misses on each side in proportion; the legend counts all.
    """
    result = choices.chosen_cell(study, which)
    target, estimator = choices.chosen_pair([result], target, estimator)
    draws = result.draws(target, estimator)
    if draws.low is None:
        raise ModelError(
            f"{estimator!r} gives no intervals for {target!r}. "
            "Have it return je.Estimate(params, se=...) or je.Estimate(params, interval=...)."
        )
    low, high, covered = _ranked(draws)
    count, origin, level = len(low), _origin(draws), study.protocol.level
    shown = min(count, _MOST_INTERVALS)
    shares = (np.arange(shown) + 0.5) / max(shown, 1)
    # Taken kind by kind, so that the misses drawn lie on each side as often as all misses do.
    by_kind = np.argsort(~covered * (1 + (high < 0)), kind="stable")
    ranks = np.sort(by_kind[(shares * count).astype(int)])
    ends, heights = origin + np.array([low[ranks], high[ranks]]), 100 * shares
    left, right = padded(*view(ends.ravel(), origin, wild=_LONG_SHARE))
    ax = axes_for(ax)
    below, above = (
        choices.percent(np.count_nonzero(~covered & side) / max(count, 1))
        for side in (high < 0, high >= 0)
    )
    held = f"cover: {choices.percent(np.count_nonzero(covered) / max(count, 1))}"
    for own, colour, words in (
        (~covered[ranks], COLOURS[1], f"miss: {below} below, {above} above"),
        (covered[ranks], COLOURS[5], held),
    ):
        drawn, label = np.clip(ends[:, own], left, right), words if count else ""
        ax.hlines(heights[own], *drawn, color=colour, linewidth=0.9, label=label)
    ax.vlines(origin, 0, 100, color=ink(), linewidth=1, label="truth")
    ax.axhline(100 * level, color=ink(), ls="--", lw=1, label=f"nominal {100 * level:g}%")
    ax.set(xlim=(left, right), ylim=(0, 102), yticks=range(0, 101, 20))
    beyond = np.count_nonzero((origin + low < left) | (origin + high > right))
    lacking = [("", result.replicates - count, result.replicates)]
    notes = [
        choices.left_out(lacking, "have no interval and are left out"),
        choices.left_out([("", beyond, count)], "run out of view", "intervals")
        if (ends < left).any() or (ends > right).any()
        else "",
    ]
    title = choices.heading(study, [result], f"{target} by {estimator}")
    across = f"interval for {target}" + ", less the truth" * np.ndim(draws.true)
    up = "rank by distance from the truth (%)"
    return finish(ax, title, across, up, notes, legend_above=True)


@np.errstate(all="ignore")
def _ranked(draws: Draws) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The intervals' ends less the truth, and whether they cover, with the worst misses last."""
    assert draws.low is not None
    assert draws.high is not None
    error, low, high = draws.error, draws.low - draws.true, draws.high - draws.true
    if draws.period:
        low = np.where(np.isfinite(low), error - (draws.estimate - draws.low) % draws.period, low)
        high = np.where(np.isfinite(low), low + draws.width, high)
    has = draws.has_interval
    error, low, high, covered = error[has], low[has], high[has], draws.covered[has]
    # How far the truth lies towards the end on its side: for Wald, |z| over its quantile.
    distance = np.nan_to_num(np.abs(error / (error - np.where(error > 0, low, high))))
    order = np.argsort(np.where(covered, np.minimum(distance, 1), 2 + distance))
    return low[order], high[order], covered[order]
