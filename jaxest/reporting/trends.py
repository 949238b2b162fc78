"""Plots of a study's figures against n, a true value or a setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import PercentFormatter

from jaxest.errors import ModelError
from jaxest.reporting import choices
from jaxest.reporting.canvas import axes_for, finish, ink
from jaxest.reporting.lines import (
    DECADES_RATIO,
    Chart,
    draw_bounds,
    draw_lines,
    lay_out,
    plain_log_ticks,
)
from jaxest.studies import Study
from jaxest.studies.measures import Figure, mean_of
from jaxest.studies.outcomes import CellResult, choose

type Estimators = str | Sequence[str] | None

# More lines than this seldom leave a corner free.
_MOST_BESIDE_LEGEND = 2


def mse(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """Each estimator's mean squared error, with its Monte Carlo band and the Cramér-Rao bound.

    Args:
        estimator: A name or a list of them. By default all that estimate the target.
        against: "n", a setting, a true value that varies, or "truth". By default n if it varies,
            and otherwise the one thing that does. Whatever else varies gets a line for each value.
    """
    return _with_bound(
        "mse", "mean squared error", *_chart(study, target, estimator, against, which), ax
    )


def variance(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """Each estimator's variance, with the Cramér-Rao bound. The arguments are those of `mse`."""
    return _with_bound(
        "variance", "variance", *_chart(study, target, estimator, against, which), ax
    )


def bias(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """Each estimator's mean error. The arguments are those of `mse`."""
    chart, target = _chart(study, target, estimator, against, which)
    ax = _draw(ax, chart, target, "bias")
    _reference(ax, 0.0, "no bias")
    return _finish(ax, chart, target, "bias", _failed(chart, target))


def efficiency(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The Cramér-Rao bound over each estimator's variance. The arguments are those of `mse`."""
    chart, target = _chart(study, target, estimator, against, which)
    ax = _draw(ax, chart, target, "efficiency", within=(0, np.inf))
    _reference(ax, 1.0, "at the bound")
    exact = sum(_figure(c, e, target, "variance")[0] == 0 for c in chart.cells for e in chart.names)
    notes = [
        choices.no_bound(chart.cells, target),
        _failed(chart, target),
        "Points where the estimates do not vary are left out." if exact else "",
    ]
    return _finish(ax, chart, target, "efficiency (bound / variance)", *notes)


def coverage(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The share of each estimator's intervals that hold the truth. Arguments are as in `mse`."""
    chart, target = _chart(study, target, estimator, against, which)

    def lacking(result: CellResult, name: str) -> tuple[int, int]:
        at = result.measures.get((name, target))
        return result.replicates - (at.with_interval if at else 0), result.replicates

    silent = [e for e in chart.names if all(lacking(c, e)[0] == c.replicates for c in chart.cells)]
    giving = [name for name in chart.names if name not in silent]
    chart = lay_out(study, chart.cells, chart.against, giving or silent)
    ax = _draw(ax, chart, target, "coverage", within=(0, 1))
    _reference(ax, study.protocol.level, f"nominal {100 * study.protocol.level:g}%")
    notes = [
        f"No intervals from {', '.join(silent)}." if silent else "",
        chart.left_out(lacking, "have no interval and are left out") if giving else "",
    ]
    _in_percent(ax)
    return _finish(ax, chart, target, "coverage", *notes)


def failures(
    study: Study,
    target: str | None = None,
    estimator: Estimators = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The share of replicates that gave no estimate of a target. Arguments are as in `mse`."""
    chart, target = _chart(study, target, estimator, against, which)
    ax = axes_for(ax)
    draw_lines(ax, chart, lambda c, name: mean_of(~c.draws(target, name).used), within=(0, 1))
    _in_percent(ax)
    return _finish(ax, chart, "failures", f"replicates with no estimate of {target}")


def statistic(
    study: Study,
    name: str | None = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
    **which: Any,
) -> Axes:
    """The mean of one of the study's statistics. For a rejection, that is the power curve."""
    cells = choices.chosen_cells(study, which)
    known = dict.fromkeys(name for result in cells for name in result.statistics)
    if not known:
        raise ModelError("this study has no statistics. Give je.study some with statistics=.")
    name = choose(name, known, "statistic")

    def given(result: CellResult) -> np.ndarray:
        values = result.statistics.get(name, np.empty(0))
        return values[~np.isnan(values)]

    chart, ax = lay_out(study, cells, against, [""]), axes_for(ax)
    draw_lines(ax, chart, lambda result, _: mean_of(given(result)))
    note = chart.left_out(
        lambda c, _: (c.replicates - len(given(c)), c.replicates), "are NaN and are left out"
    )
    return _finish(ax, chart, name, f"mean of {name}", note)


def _chart(
    study: Study, target: str | None, estimator: Estimators, against: str | None, which: Any
) -> tuple[Chart, str]:
    cells = choices.chosen_cells(study, which)
    target, names = choices.chosen_estimators(cells, target, estimator)
    return lay_out(study, cells, against, names), target


def _figure(result: CellResult, estimator: str, target: str, measure: str) -> Figure:
    return getattr(result.measures.get((estimator, target)), measure, Figure())


def _draw(ax: Axes | None, chart: Chart, target: str, measure: str, **scale: Any) -> Axes:
    ax = axes_for(ax)
    draw_lines(ax, chart, lambda result, name: _figure(result, name, target, measure), **scale)
    return ax


def _with_bound(measure: str, words: str, chart: Chart, target: str, ax: Axes | None) -> Axes:
    ax = _draw(ax, chart, target, measure, within=(0, np.inf), log=True)
    draw_bounds(ax, chart, target)
    notes = choices.no_bound(chart.cells, target), _failed(chart, target)
    low, high = _finish(ax, chart, target, words, *notes).get_ylim()
    if ax.get_yscale() == "log" and high / low < DECADES_RATIO:
        plain_log_ticks(ax.yaxis, high / low)
    return ax


def _reference(ax: Axes, height: float, label: str) -> None:
    if label not in ax.get_legend_handles_labels()[1]:
        ax.axhline(height, color=ink(), linestyle="--", linewidth=1.1, label=label)


def _in_percent(ax: Axes) -> None:
    symbol = PercentFormatter().symbol  # Escaped if the user's ticks go through TeX.

    def label(share: float, _: Any) -> str:
        # Margins and the room for notes reach past 0% and 100%, where a tick makes no sense.
        percent = round(100 * share, 9)
        return f"{percent:zg}{symbol}" if 0 <= percent <= 100 else ""

    ax.yaxis.set_major_formatter(label)


def _failed(chart: Chart, target: str) -> str:
    def count(result: CellResult, name: str) -> tuple[int, int]:
        at = result.measures.get((name, target))
        return result.replicates - (at.used if at else 0), result.replicates

    return chart.left_out(count, "failed and are left out")


def _finish(ax: Axes, chart: Chart, subject: str, words: str, *notes: str) -> Axes:
    subject = f"{subject} by {chart.names[0]}" if chart.shares_estimator else subject
    title = choices.heading(chart.study, chart.cells, subject, skip=[chart.against])
    crowded = len(chart.series) * len(chart.names) > _MOST_BESIDE_LEGEND or not chart.joined
    return finish(ax, title, chart.axis_label, words, notes, legend_above=crowded)
