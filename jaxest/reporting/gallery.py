"""Choosing the plots that a report shows, and turning them into images."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy import matplotlib.style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from jaxest.reporting import choices, plot
from jaxest.reporting.canvas import MOST_LINES, SIZE
from jaxest.studies import Study
from jaxest.studies.outcomes import CellResult
from jaxest.studies.verdicts import NO, UNDECIDED

# With these, a report has a few dozen plots however large the study.
MOST_PLOTS, _MOST_TARGETS, _MOST_ESTIMATORS, _MOST_SIZES, _MOST_AXES = 48, 6, 3, 4, 3
# For the clouds of points, which alone are not vector graphics.
_DPI = 130

type Drawing = tuple[str, Callable[..., Axes]]


class Image(NamedTuple):
    """A plot as a data address, with what it shows in words."""

    address: str
    caption: str
    description: str


class Gallery(NamedTuple):
    """Images under their headings, and notes on what was chosen."""

    sections: list[tuple[str, list[Image]]]
    notes: list[str]


def gallery(study: Study) -> Gallery:
    """The plots of a study. Of a grid, they go through the case with the worst verdicts."""
    focus, notes = _focus(study), []
    apart = [name for name in study.labels.varying(study.cells) if name != "n"]
    if apart:
        where = choices.describe(study.labels(focus.cell), apart)
        why = ", the case with the worst verdicts" * bool(study.findings)
        notes.append(f"The plots go through {where}{why}. Each title says what is held fixed.")
    gives = {name: choices.targets_of(study.cells, name) for name in study.protocol.estimators}
    givers = {
        target: names
        for target in study.protocol.targets
        if (names := [name for name, own in gives.items() if target in own])
    }
    axes = list(_axes(study, focus))
    planned = [
        (target, list(_of_target(study, focus, axes[:_MOST_AXES], target, names)))
        for target, names in list(givers.items())[:_MOST_TARGETS]
    ]
    planned.append(("Parameters together", list(_of_pairs(study, focus, gives))))
    planned.append(("Failed replicates", list(_of_failures(study, axes[:_MOST_AXES], givers))))
    planned.append(("Statistics", list(_of_statistics(study, focus, axes[:_MOST_AXES]))))
    planned = [(heading, drawings) for heading, drawings in planned if drawings]
    # The longest sections give way first.
    lengths = np.array([len(drawings) for _, drawings in planned], int)
    each = max(k for k in range(MOST_PLOTS + 1) if np.minimum(lengths, k).sum() <= MOST_PLOTS)
    crowded = any(len(names) > _MOST_ESTIMATORS for names in givers.values())
    if crowded or len(givers) > _MOST_TARGETS or len(axes) > _MOST_AXES or any(lengths > each):
        notes.append("Not every target, estimator and setting is plotted. je.plot draws the rest.")
    sections = [(heading, [_image(*one) for one in own[:each]]) for heading, own in planned]
    return Gallery(sections, notes)


def _focus(study: Study) -> CellResult:
    """The largest cell of the series with the most verdicts of no, and then of undecided."""
    scores: dict[str, Counter[str]] = {}
    for finding in study.findings:
        answers = (verdict.answer for verdict in finding.verdicts.values())
        scores.setdefault(finding.cell.id, Counter()).update(answers)

    def badness(result: CellResult) -> tuple[int, ...]:
        score = scores.get(result.cell.id, Counter())
        return bool(score), score[NO], score[UNDECIDED], result.cell.n

    return max(study.cells, key=badness)


def _held(study: Study, focus: CellResult, *free: str) -> dict[str, Any]:
    """The choice of the cells that differ from the focus only in some labels."""
    labels = study.labels(focus.cell)
    # As settings, since a label may have the name of one of a plot's own arguments.
    return {"settings": {name: value for name, value in labels.items() if name not in free}}


def _axes(study: Study, focus: CellResult) -> Iterator[dict[str, Any]]:
    """For each direction in which the grid runs through the focus, the arguments to follow it."""
    along_truths = False
    for name in ["n", *study.labels.settings, *study.labels.values]:
        which = _held(study, focus, name, *["truth"] * (name in study.labels.values))
        if name in study.labels.varying(study.select(**which)):
            along_truths |= name in study.labels.values
            yield {"against": name, **which}
    which = _held(study, focus, "truth", *study.labels.values)
    if not along_truths and len(study.select(**which)) > 1:
        yield {"against": "truth", **which}


def _sizes(study: Study, focus: CellResult) -> dict[str, Any]:
    which = _held(study, focus, "n")
    sizes = sorted({result.cell.n for result in study.select(**which)})
    spread = np.linspace(0, len(sizes) - 1, min(len(sizes), _MOST_SIZES)).round().astype(int)
    return {"n": [sizes[i] for i in spread], **which}


def _of_target(
    study: Study, focus: CellResult, axes: Sequence[Any], target: str, names: list[str]
) -> Iterator[Drawing]:
    names = names[:MOST_LINES]
    later: list[Drawing] = []
    for i, which in enumerate(axes or [_held(study, focus)] * (len(names) > 1)):
        cells = study.select(settings=which["settings"])
        found = [at for c in cells for e in names if (at := c.measures.get((e, target)))]
        bounded = any(np.isfinite(at.crb) for at in found)
        trends = {
            plot.mse: (True, "Mean squared error" + ", with the bound" * bounded + "."),
            plot.efficiency: (bounded, "Efficiency: 1 means that the variance is at the bound."),
            plot.coverage: (
                any(at.with_interval for at in found),
                "The share of intervals that hold the truth.",
            ),
        }
        own = [
            (caption, partial(draw, study, target, names, **which))
            for draw, (wanted, caption) in trends.items()
            if wanted
        ]
        yield from own[: 1 if i else None]
        later += own[1:] if i else []
    sizes = _sizes(study, focus)
    for name in names[:_MOST_ESTIMATORS]:
        caption = "Standardised estimates. Normal ones approach the curve as n grows"
        caption += ", if they are efficient too." if focus.bound[target, target] > 0 else "."
        yield caption, partial(plot.standardised, study, target, name, **sizes)
        caption = "Normal estimates lie along the line, whatever their bias and spread."
        yield caption, partial(plot.qq, study, target, name, by="sd", **sizes)
        if focus.measures[name, target].with_interval:
            caption = "Intervals, with the worst on top. Misses should begin at the dashed line."
            yield caption, partial(plot.intervals, study, target, name, **_held(study, focus))
    yield from later


def _of_pairs(study: Study, focus: CellResult, gives: dict[str, set[str]]) -> Iterator[Drawing]:
    sizes = _sizes(study, focus)
    caption = "Two estimates together. An efficient estimator's ellipse is the bound's."
    for name, targets in list(gives.items())[:_MOST_ESTIMATORS]:
        pair = [target for target in study.protocol.free if target in targets][:2]
        if len(pair) == 2:
            for n in dict.fromkeys([sizes["n"][0], sizes["n"][-1]]):
                yield caption, partial(plot.scatter, study, pair, name, **sizes | {"n": n})


def _of_failures(
    study: Study, axes: Sequence[Any], givers: dict[str, list[str]]
) -> Iterator[Drawing]:
    """A fit that fails loses all its targets at once, and those share a plot."""
    for which in axes:
        cells = study.select(settings=which["settings"])
        alike: dict[tuple[Any, ...], list[str]] = {}
        for target, names in list(givers.items())[:_MOST_TARGETS]:
            lost = [
                (name, i, count)
                for name in names[:MOST_LINES]
                for i, result in enumerate(cells)
                if (count := result.replicates - result.measures[name, target].used)
            ]
            if lost:
                alike.setdefault(tuple(lost), []).append(target)
        for first, *others in alike.values():
            caption = "The share of replicates that gave no estimate."
            caption += f" It is the same for {', '.join(others)}." * bool(others)
            yield caption, partial(plot.failures, study, first, givers[first][:MOST_LINES], **which)


def _of_statistics(study: Study, focus: CellResult, axes: Sequence[Any]) -> Iterator[Drawing]:
    for name in focus.statistics:
        for which in axes:
            yield f"The mean of {name}.", partial(plot.statistic, study, name, **which)


def _image(caption: str, draw: Callable[..., Axes]) -> Image:
    """Draw with no display, and in the same style whatever the user's own."""
    # Text stays text, which is small, and which the browser has a font for in any script.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "jaxest"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, file = Figure(figsize=SIZE, layout="constrained"), io.BytesIO()
        ax = draw(ax=figure.add_subplot())
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=_DPI, metadata=blank)
    words = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    address = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
    return Image(address, caption, words.replace(r"\$", "$").replace("\n", " "))
