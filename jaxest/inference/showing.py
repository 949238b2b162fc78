"""What the results of inference share: tidy frames, and printing as their summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxest.engine.compiling import is_tracing
from jaxest.fitting import Fit
from jaxest.tables import Summary, Table

# A printed table stops here; the frame has all rows.
_MOST_ROWS = 30


class Shown:
    """A result that shows as its summary, in a terminal and in a notebook."""

    def summary(self) -> Summary:
        """The result as text that also shows well in a notebook."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)" if is_tracing() else str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def keys_of(fit: Fit) -> dict[str, np.ndarray]:
    """The columns that name the datasets of a batch; none for a single fit."""
    if not fit.is_batch:
        return {}
    return getattr(fit.source, "key_columns", None) or {"dataset": np.arange(len(fit))}


def tidy(
    fit: Fit, columns: Mapping[str, Any], names: Sequence[str] | None, title: str = "quantity"
) -> Any:
    """A frame from columns that broadcast to [datasets, names], keyed as the fit's own frame is."""
    count, size = len(fit) if fit.is_batch else 1, 1 if names is None else len(names)
    table = {name: np.broadcast_to(a, (count, size)).flatten() for name, a in columns.items()}
    if names is not None and not fit.is_batch:
        return pd.DataFrame(table, index=pd.Index(list(names), name=title))
    if names is not None:
        table = {title: np.tile(np.array(names, object), count)} | table
    keys = {f"{n}_key" if n in table else n: np.repeat(k, size) for n, k in keys_of(fit).items()}
    return pd.DataFrame(keys | table)


def summary_of(title: str, facts: Mapping[str, Any], frame: Any, notes: Sequence[str]) -> Summary:
    """A summary that shows the head of a frame. Reasons go in the notes, once each."""
    shown = frame.head(_MOST_ROWS).drop(columns="message", errors="ignore")
    shown = shown.reset_index() if shown.index.name else shown
    table = Table(list(map(str, shown.columns)), list(shown.itertuples(index=False)))
    cut = f"The first {_MOST_ROWS} of {len(frame):,} rows." if len(frame) > _MOST_ROWS else ""
    return Summary(title, facts, table, [*list(dict.fromkeys(notes))[:_MOST_ROWS], cut])
