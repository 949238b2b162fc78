"""The look that all plots share: colours, labels, the legend, and notes on what is missing."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy import matplotlib
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.font_manager import FontProperties

from jaxest.errors import ModelError

# Okabe and Ito's palette, with wine and grey for its yellow and black. Lines differ in their
# markers or dashes too, so that they survive printing in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#777777")
MARKERS = "os^DvPX*"
MOST_LINES = len(COLOURS)
SIZE = (5.2, 3.9)
# A view leaves out this share at each end, so that a few wild replicates do not flatten the rest.
_WILD_SHARE = 0.002
# ...and reaches no more than this many interquartile ranges past the quartiles, for heavy tails.
_FENCE = 6.0
_NOTE_POINTS, _NOTE_LINES = 8.0, 3
# The mean width of a letter and the height of a line, in font sizes.
_LETTER, _LEADING = 0.58, 1.35
# The same for a legend's row, and the width of the handles and gaps of two columns.
_LEGEND_LEADING, _LEGEND_MARGINS = 1.5, 7.0
# The data keep at least half of the height.
_MOST_ROOM = 0.5
_NOTE = "jaxest-note"
_UNBROKEN = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"


def axes_for(ax: Axes | None) -> Axes:
    """The axes given, or those of a new figure."""
    if ax is None:
        return plt.subplots(figsize=SIZE, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ModelError(
            f"ax must be one matplotlib Axes, such as axes[0], not a {type(ax).__name__}."
        )
    return ax


def ink() -> Any:
    """The colour of what theory says: that of the text, so that it shows on any background."""
    return matplotlib.rcParams["text.color"]


def literal(text: str) -> str:
    """Text that matplotlib shows as it is, and leaves in a legend."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", text)
    # Escaped, where parse_math=False would also stop the maths in a label that the user sets later.
    text = text.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else text
    return f" {text}" if text.startswith("_") else text


def view(values: np.ndarray, *include: float, wild: float = _WILD_SHARE) -> tuple[float, float]:
    """A range that holds the bulk of the values, and the finite ones of `include`."""
    values, ends = values[np.isfinite(values)], [end for end in include if np.isfinite(end)]
    if len(values):
        shares = [0, wild, 0.25, 0.75, 1 - wild, 1]
        least, low, first, third, high, most = np.quantile(values, shares)
        if reach := _FENCE * (third - first):
            low, high = max(low, first - reach), min(high, third + reach)
        room = (high - low) / 4
        ends += [max(least, low - room), min(most, high + room)]
    low, high = min(ends, default=0.0), max(ends, default=0.0)
    return (low, high) if low < high else (low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2)


def padded(low: float, high: float) -> tuple[float, float]:
    """The range with a margin, so that nothing sits on the frame."""
    return low - (high - low) / 20, high + (high - low) / 20


def finish(
    ax: Axes,
    title: str,
    x: str,
    y: str,
    notes: Iterable[str] = (),
    *,
    legend_above: bool = False,
) -> Axes:
    """Label the axes, and write the notes in room that is made for them above the data.

    Where the data leave no corner free, `legend_above` makes room there for the legend too.
    """

    def fitted(text: str, length: float, size: float | str, lines: int = 2) -> str:
        letters = int(length / (_LETTER * _points(size)))
        text = text.replace(" = ", _UNBROKEN)
        text = textwrap.fill(text, max(letters, 24), max_lines=lines, placeholder=" …")
        return literal(text.replace(_UNBROKEN, " = "))

    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    # A label may be a little longer than its axis.
    ax.set_title(fitted(title, 1.1 * width, "medium"), fontsize="medium", usetex=False)
    ax.set_xlabel(fitted(x, 1.1 * width, "medium"), usetex=False)
    ax.set_ylabel(fitted(y, 1.2 * height, "medium"), usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    lines = [fitted(note, width, _NOTE_POINTS, _NOTE_LINES) for note in notes if note]
    taken = min(_write_notes(ax, lines) / height, _MOST_ROOM)
    taken += _write_legend(ax, 1.15 * width, 1 - taken, legend_above) / height
    _make_room(ax, min(taken, _MOST_ROOM))
    return ax


def _write_notes(ax: Axes, notes: list[str]) -> float:
    """Add to the notes that the axes have, and return their height in points."""
    earlier = [text for text in ax.texts if text.get_gid() == _NOTE]
    notes = [text.get_text() for text in earlier] + notes
    for text in earlier:
        text.remove()
    if not notes:
        return 0.0
    block = "\n".join(dict.fromkeys(notes))
    style: dict[str, Any] = {"fontsize": _NOTE_POINTS, "style": "italic", "usetex": False}
    ax.text(0.015, 0.995, block, transform=ax.transAxes, va="top", gid=_NOTE, **style)
    return (block.count("\n") + 1.3) * _LEADING * _NOTE_POINTS


def _write_legend(ax: Axes, width: float, top: float, above: bool) -> float:
    """Put a legend under the share `top` of the height, and return the points that it needs."""
    labels, size = ax.get_legend_handles_labels()[1], _points("small")
    if not labels:
        return 0.0
    half = -(-len(labels) // 2)
    letters = sum(max(map(len, column), default=0) for column in (labels[:half], labels[half:]))
    columns = 2 if above and (_LETTER * letters + _LEGEND_MARGINS) * size < width else 1
    box = ax.legend(
        loc="upper left" if above else "best",
        bbox_to_anchor=(0, 0, 1, top),
        ncols=columns,
        columnspacing=1,
        fontsize=size,
        edgecolor="none",
        framealpha=0.75,
    )
    box.set_in_layout(False)
    for text in box.get_texts():
        text.set_usetex(False)
    return (len(labels) if columns == 1 else half) * _LEGEND_LEADING * size + size if above else 0.0


def _points(size: float | str) -> float:
    return FontProperties(size=size).get_size_in_points()


def _make_room(ax: Axes, share: float) -> None:
    """Raise the top of the axes, to leave that share of their height empty."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    top = scale.inverted().transform(np.array([low + (high - low) / (1 - share)]))[0]
    ax.set_ylim(top=top, auto=None)
