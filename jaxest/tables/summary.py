"""Laying tables out as aligned text, and as HTML in a notebook."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import numpy as np

# Lines of facts and notes wrap here, so that they fit a terminal.
TEXT_WIDTH = 96
# Outside this range, fixed notation is mostly zeros or too long to read.
FIXED_NOTATION = (1e-4, 1e7)


def format_number(value: Any, digits: int = 4) -> str:
    """A number to `digits` significant digits. Integers and whole parts are never rounded."""
    value = np.asarray(value).item()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, complex):
        return f"{value:.{digits}g}"
    if value == 0:
        return "0"
    if not math.isfinite(value):
        return str(value)
    scientific = f"{value:.{digits - 1}e}"
    if not FIXED_NOTATION[0] <= abs(value) < FIXED_NOTATION[1]:
        return scientific
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"


def format_cell(cell: Any) -> str:
    """Text as it is, None as a blank, and a number by `format_number`."""
    if cell is None:
        return ""
    if isinstance(cell, str) or np.ndim(cell) or np.asarray(cell).dtype.kind not in "biufc":
        return str(cell)
    return format_number(cell)


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. The first `stub` columns name the row and are set left."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    stub: int = 1

    def text(self) -> str:
        """The table as aligned text."""
        lines = [[format_cell(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        head, *body = (
            "  ".join(
                cell.ljust(width) if column < self.stub else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )
        rule = "-" * (sum(widths) + 2 * (len(widths) - 1))
        return "\n".join([self.title] * bool(self.title) + [head, rule, *body])

    def html(self) -> str:
        """The table as HTML, with every cell escaped."""

        def line(row: Sequence[Any], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if column < self.stub else "right"}">'
                f"{escape(format_cell(cell))}</{tag}>"
                for column, cell in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        body = "".join(line(row, "td") for row in self.rows)
        head = line(self.header, "th")
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"


class Summary(str):
    """A title, facts, tables and notes. It is its own text, and shows as HTML in a notebook."""

    title_text: str
    facts: tuple[tuple[str, Any], ...]
    tables: tuple[Table, ...]
    notes: tuple[str, ...]

    def __new__(
        cls,
        title: str = "",
        facts: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        tables: Table | Iterable[Table] = (),
        notes: str | Iterable[str] = (),
    ) -> Self:
        """Lay the parts out. Facts and cells may be text, numbers or None."""
        facts = tuple(dict(facts).items())
        tables = (tables,) if isinstance(tables, Table) else tuple(tables)
        notes = tuple(filter(None, [notes] if isinstance(notes, str) else notes))
        head = [title, *_fill((f"{name}: {format_cell(value)}" for name, value in facts), "   ")]
        wrapped = [
            line for note in notes for part in note.splitlines() for line in _fill(part.split(" "))
        ]
        parts = ["\n".join(filter(None, head)), *(t.text() for t in tables), "\n".join(wrapped)]
        self = super().__new__(cls, "\n\n".join(filter(None, parts)))
        vars(self).update(title_text=title, facts=facts, tables=tables, notes=notes)
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.title_text, self.facts, self.tables, self.notes

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Summary cannot be changed")

    def __contains__(self, text: Any) -> bool:
        # A phrase in a note is found even where the layout broke the line.
        return super().__contains__(text) or any(text in note for note in self.notes)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        title = f"<p><strong>{escape(self.title_text)}</strong></p>" if self.title_text else ""
        facts = " &emsp; ".join(
            f"{escape(name)}: {escape(format_cell(value))}" for name, value in self.facts
        )
        tables = "".join(table.html() for table in self.tables)
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<div>{title}{f'<p>{facts}</p>' if facts else ''}{tables}{notes}</div>"


def _fill(pieces: Iterable[str], gap: str = " ") -> list[str]:
    """Join pieces into lines that fit the text width, never breaking a piece."""
    lines: list[str] = []
    for piece in pieces:
        if lines and len(lines[-1]) + len(gap) + len(piece) <= TEXT_WIDTH:
            lines[-1] += gap + piece
        else:
            lines.append(piece)
    return lines
