"""Drawing any Monte Carlo figure against n, a true value or a setting, with its band."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator

from jaxest.errors import ModelError
from jaxest.reporting import choices
from jaxest.reporting.canvas import COLOURS, MARKERS, MOST_LINES, ink, literal
from jaxest.studies import Study
from jaxest.studies.measures import Figure
from jaxest.studies.outcomes import CellResult, choose
from jaxest.studies.verdicts import MARGIN
from jaxest.tables import list_names

# With more values than this, an axis has ordinary ticks and a line marks only some of its points.
_MOST_TICKS, _MOST_MARKERS = 8, 25
# Values that span this ratio may be spaced more evenly on a logarithmic axis.
_WIDE_RATIO = 8.0
# Values that span this ratio have enough powers of ten for ticks.
DECADES_RATIO = 300.0
# Words along an axis are slanted when together they have more letters than this.
_LEVEL_LETTERS = 45


@dataclass(frozen=True, eq=False)
class Chart:
    """Cells laid out along one of their labels.

    Attributes:
        against: That label.
        places: Where each of its values lies on the axis.
        series: The cells that are joined into a line, in order, by what sets them apart in words.
        names: The estimators, each of which has a line in each series.
    """

    study: Study
    against: str
    places: Mapping[Any, float]
    series: Mapping[str, Sequence[CellResult]]
    names: Sequence[str]

    @property
    def cells(self) -> list[CellResult]:
        """All that are shown."""
        return [result for members in self.series.values() for result in members]

    @property
    def axis_label(self) -> str:
        """What the horizontal axis shows."""
        if self.against in self.study.labels.values:
            return f"true {self.study.protocol.parameters[self.study.labels.values[self.against]]}"
        return {"n": "sample size n", "truth": "truth, by position"}.get(self.against, self.against)

    @property
    def joined(self) -> bool:
        """Whether the axis is one of numbers, with something between its values."""
        return len(self.places) > 1 and _is_numeric(self.against, self.places)

    @property
    def shares_estimator(self) -> bool:
        """Whether several lines are of one estimator, which the title then names for them all."""
        return len(self.series) > 1 and len(self.names) == 1 and bool(self.names[0])

    def along(self, members: Iterable[CellResult]) -> np.ndarray:
        """The cells' places."""
        return np.array([self.places[self.study.labels(c.cell)[self.against]] for c in members])

    def left_out(self, count: Callable[[CellResult, str], tuple[int, int]], *words: str) -> str:
        """A note on the replicates that are lacking, given how many of how many at each point."""
        apart = self.study.labels.varying(self.cells)
        counts = (
            (
                _joined(name * (len(self.names) > 1), choices.describe(labels, apart)),
                *count(result, name),
            )
            for result in self.cells
            for labels in [self.study.labels(result.cell)]
            for name in self.names
        )
        return choices.left_out(counts, *words)


def lay_out(
    study: Study, cells: Sequence[CellResult], against: str | None, names: Sequence[str]
) -> Chart:
    """Set the cells along `against`, with a series for each value of whatever else varies."""
    apart, rows = study.labels.varying(cells), [study.labels(result.cell) for result in cells]
    if against is None and "n" not in apart and len(apart) > 1:
        raise ModelError(f"say what to plot against: pass against= one of {list_names(apart)}.")
    if against is None:
        against = "n" if "n" in apart else next(iter(apart), "n")
    against = choose(against, rows[0], "label")
    values, of_truth = list(dict.fromkeys(row[against] for row in rows)), study.labels.values
    others = [name for name in apart if name != against]
    # True values that move along with the one on the axis do not split its line.
    if against in ("truth", *of_truth) and len(values) == len({row["truth"] for row in rows}):
        others = [name for name in others if name not in ("truth", *of_truth)]
    numeric = _is_numeric(against, values)
    places = {value: value if numeric else i for i, value in enumerate(values)}
    series: dict[tuple[Any, ...], list[CellResult]] = {}
    for row, result in sorted(zip(rows, cells, strict=True), key=lambda p: places[p[0][against]]):
        series.setdefault(tuple(row[name] for name in others), []).append(result)
    if len(series) * len(names) > MOST_LINES:
        ways = [f"{name}= (from {list_names(apart[name])})" for name in others]
        ways += [f"estimator= (from {list_names(names)})"] * (len(names) > 1)
        raise ModelError(
            f"that would be {len(series) * len(names)} lines, and at most {MOST_LINES} can be told "
            f"apart. Choose with {' or '.join(ways)}."
        )
    named: dict[str, list[CellResult]] = {}
    for key, members in series.items():
        words = choices.describe(dict(zip(others, key, strict=True)), others)
        named[words if words not in named else f"{words} ({len(named)})"] = members
    return Chart(study, against, places, named, names)


def _is_numeric(label: str, values: Iterable[Any]) -> bool:
    return label != "truth" and all(
        isinstance(v, numbers.Real) and not isinstance(v, bool) and math.isfinite(v) for v in values
    )


def _joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def draw_lines(
    ax: Axes,
    chart: Chart,
    figure: Callable[[CellResult, str], Figure],
    *,
    within: tuple[float, float] = (-np.inf, np.inf),
    log: bool = False,
) -> None:
    """A line and a band for each series and estimator. A figure that is not finite is a gap."""
    lines = [
        (
            words if chart.shares_estimator else _joined(name, words),
            name,
            members,
            np.array([figure(c, name) for c in members], float),
        )
        for words, members in chart.series.items()
        for name in chart.names
    ]
    heights = np.concatenate([line[-1][:, 0] for line in lines])
    heights = heights[np.isfinite(heights)]
    log = log and len(heights) > 0 and heights.min() > 0
    everyone, banded = list(chart.study.protocol.estimators), False
    # An estimator keeps its colour from plot to plot, where there are enough to go round.
    steady = len(chart.series) == 1 and len(everyone) <= MOST_LINES
    for i, (label, name, members, figures) in enumerate(lines):
        x, (y, mcse) = chart.along(members), np.where(np.isfinite(figures), figures, np.nan).T
        k = everyone.index(name) if steady and name in everyone else i
        low, high = np.clip([y - MARGIN * mcse, y + MARGIN * mcse], *within)
        # A band that reaches zero would have no end on a logarithmic axis.
        low = np.maximum(low, np.minimum(y / 10, heights.min())) if log else low
        if not chart.joined:
            x = x + (i - (len(lines) - 1) / 2) * 0.5 / len(lines)
        lone = ~(np.isfinite(np.r_[y[1:], np.nan]) | np.isfinite(np.r_[np.nan, y[:-1]]))
        bars = lone | (not chart.joined)
        ax.vlines(x[bars], low[bars], high[bars], color=COLOURS[k], alpha=0.3, linewidth=4)
        if chart.joined:
            ax.fill_between(x, low, high, color=COLOURS[k], alpha=0.2, linewidth=0)
        marked = bars | (np.arange(len(x)) % -(-len(x) // _MOST_MARKERS) == 0)
        style = {"marker": MARKERS[k], "markersize": 4, "markevery": marked.tolist()}
        dashes = "-" if chart.joined else ""
        ax.plot(x, y, color=COLOURS[k], linestyle=dashes, label=literal(label), **style)
        banded |= bool(np.any(high > low))
    if banded and (words := f"±{MARGIN:g} Monte Carlo errors") not in _labels(ax):
        ax.fill_between([], [], color="0.5", alpha=0.3, linewidth=0, label=words)
    if log:
        ax.set_yscale("log")
    _mark_axis(ax, chart)


def draw_bounds(ax: Axes, chart: Chart, target: str) -> None:
    """The Cramér-Rao bound of each series, in the colour of its line if it has only one."""
    for i, members in enumerate(chart.series.values()):
        x, y = chart.along(members), np.array([result.bound[target, target] for result in members])
        y = np.where(y > 0, y, np.nan) if ax.get_yscale() == "log" else y
        if not np.isfinite(y).any():
            continue
        colour = COLOURS[i] if chart.shares_estimator else ink()
        style: dict[str, Any] = {"color": colour, "linestyle": "--", "linewidth": 1.1, "zorder": 3}
        if chart.joined:
            ax.plot(x, y, **style, marker="_" if np.isnan(y).any() else "", gid="bound")
        else:
            ax.hlines(y, x - 0.35, x + 0.35, **style, gid="bound")
        if "Cramér-Rao bound" not in _labels(ax):
            ax.plot([], [], **style | {"color": ink()}, label="Cramér-Rao bound")


def _labels(ax: Axes) -> list[str]:
    return ax.get_legend_handles_labels()[1]


def _mark_axis(ax: Axes, chart: Chart) -> None:
    """Ticks at the values that were studied, on the scale that spaces them most evenly."""
    x = np.array(list(chart.places.values()), float)
    words = [literal(choices.show(value)) for value in chart.places]
    if not chart.joined:
        step, slanted = -(-len(x) // _MOST_MARKERS), len("".join(words)) > _LEVEL_LETTERS
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
        ax.set_xticks(x[::step], words[::step], usetex=False, **slant)
        ax.set_xlim(x.min() - 0.5, x.max() + 0.5)
        return
    # The axis spans the values studied, whether or not they have a figure.
    ax.update_datalim(np.column_stack([x, x]), updatey=False)
    spaced = np.sort(x)
    wide = spaced[0] > 0 and spaced[-1] >= _WIDE_RATIO * spaced[0]
    # Against n it is always logarithmic, where a bound is a straight line.
    if chart.against == "n" or (wide and _least_gap(np.log(spaced)) > _least_gap(spaced)):
        ax.set_xscale("log")
        spaced = np.log(spaced)
    if _least_gap(spaced) > 1 / (_MOST_TICKS + 2) and len("".join(words)) <= _LEVEL_LETTERS:
        ax.set_xticks(x, words)
        ax.xaxis.set_minor_locator(NullLocator())
    elif ax.get_xscale() == "log":
        plain_log_ticks(ax.xaxis, x.max() / x.min())


def plain_log_ticks(axis: Any, ratio: float) -> None:
    """Ticks such as 0.2, 0.5, 1 on a logarithmic axis whose ends have this ratio."""
    steps = LogLocator(subs=(1,) if ratio > DECADES_RATIO else (1, 2, 5))
    axis.set_major_locator(steps if ratio > _WIDE_RATIO else MaxNLocator(5))
    axis.set_major_formatter("{x:,.7g}")
    axis.set_minor_formatter(NullFormatter())


def _least_gap(rising: np.ndarray) -> float:
    return float(np.diff(rising).min() / np.ptp(rising))
