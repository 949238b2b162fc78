"""Reading the options that `fit`, `fit_many` and `MLE` share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from jaxest.engine.intake import Batch, Intake
from jaxest.errors import ModelError
from jaxest.fitting.problem import Method
from jaxest.models import Array, Layout, Model, layout_of, read_values
from jaxest.models.arrays import namespace

type Values = Mapping[str, Any] | None


def covariance_kind(cov: str | None, cluster: Any) -> str:
    """The form of covariance that `cov=` and `cluster=` ask for."""
    if cluster is None:
        return "observed" if cov is None else cov
    if cov not in (None, "sandwich"):
        raise ModelError(f"cluster= needs the sandwich, not cov={cov!r}. Leave cov out.")
    return "sandwich"


def require_row_scores(method: Method, source: Intake | Batch) -> None:
    """Refuse a covariance that needs the rows' scores if the likelihood hides them."""
    if source.summed and method.cov in ("opg", "sandwich"):
        raise ModelError(
            f'cov="{method.cov}" needs a score for each row, but the log-likelihood returns only '
            "the sum of the rows. Return the terms instead."
        )


def read_start(
    model: Model, start: Values, fixed: Values, labels: Any, count: int | None
) -> tuple[Layout, Array, tuple[bool, ...]]:
    """The layout, the entries to start from or hold, and which starts were given."""
    read = partial(read_values, model, complete=False, batch=count, labels=labels)
    values, given = read(start, what="start", allow_edge=False)
    if fixed is None:
        return layout_of(model, labels=labels), values, tuple(given.tolist())
    held_values, held = read(fixed, what="fixed", allow_edge=True)
    values = namespace(values, held_values).where(given & ~held, values, held_values)
    return layout_of(model, held, labels), values, tuple(given.tolist())
