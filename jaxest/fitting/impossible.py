"""Naming the row that no value of the parameters could be found to explain."""

import jax
import numpy as np

from jaxest.engine.intake import Intake
from jaxest.engine.likelihood import terms, weighted
from jaxest.models import Layout, Model, Params
from jaxest.models.frames import title_of
from jaxest.tables import format_number


def describe_impossible(model: Model, layout: Layout, params: Params, intake: Intake) -> str:
    """Why the log-likelihood is not finite at `params`, the best point that the search found."""
    sample = intake.sample
    values = np.asarray(weighted(terms(model, params, sample.columns), sample))
    rows = np.flatnonzero(~np.isfinite(values))
    tried = "at the start and wherever else the search looked"
    if not layout.free_names:
        tried = "at the fixed values"
    elif layout.held.any():
        tried += ", with the fixed values held"
    if intake.summed or not len(rows):
        return (
            f"the log-likelihood is {values.sum()} {tried}. Check that the data is inside the "
            "model's support, or give a start= at which it is finite. Return a term for each row "
            "to have the row named."
        )
    row = int(rows[0])
    columns = sample.columns if isinstance(sample.columns, dict) else {None: sample.columns}
    cells = ", ".join(
        f"{title_of(name)} holds {_shown(column[row])}" for name, column in columns.items()
    )
    count = f" So it is for {len(rows) - 1:,} more of the {len(values):,} rows." * (len(rows) > 1)
    return (
        f"{intake.describe_row(row)} is outside the model's support: its log-likelihood is "
        f"{values[row]} {tried} ({cells}).{count} Correct or remove the data, or give a start= at "
        "which every row is possible."
    )


def _shown(cell: jax.Array | np.ndarray) -> str:
    numbers = [format_number(number) for number in np.ravel(cell)[:6]]
    return (
        numbers[0]
        if np.ndim(cell) == 0
        else f"[{', '.join(numbers)}{', ...' * (np.size(cell) > 6)}]"
    )
