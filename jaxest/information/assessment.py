"""A model's information at one point and design, with the evidence on whether to trust it."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxest.engine.columns import reading_of
from jaxest.engine.compiling import is_tracing
from jaxest.engine.staleness import up_to_date
from jaxest.errors import ModelError, require_float64
from jaxest.information.averages import Expected, controlled, on_host_or_traced
from jaxest.information.drawing import draw_dataset, require_drawable
from jaxest.information.evidence import Evidence, evidence_of
from jaxest.information.exact import exact_sums
from jaxest.information.response import response_of
from jaxest.information.sampling import sampled_sums
from jaxest.information.sums import room_of
from jaxest.models import (
    Array,
    Design,
    Layout,
    Model,
    default_values,
    layout_of,
    make_design,
    read_values,
)
from jaxest.models.arrays import is_traced, namespace
from jaxest.models.source import Source
from jaxest.tables import list_names


@dataclass(frozen=True, eq=False)
class Assessment:
    """Expectations at `values` [m], and the tests on them."""

    layout: Layout
    values: Array
    expected: Expected
    evidence: Evidence

    def groups(self, form: str | None = None) -> Array:
        """[groups, k, k]: estimates of the information, by default the least noisy valid ones."""
        if form is None:
            return _least_noisy(self.expected, self.evidence)
        sums = self.expected.sums
        return self.expected.factor * (sums.curvature if form == "hessian" else sums.outer)


@on_host_or_traced
def _least_noisy(expected: Expected, evidence: Evidence) -> Array:
    sums, xp = expected.sums, namespace(expected.sums.outer)
    better = xp.where(evidence.use_hessian, sums.curvature, sums.outer)
    return expected.factor * xp.where(evidence.regular, controlled(better, sums.score), better)


def assess(
    model: Model,
    layout: Layout,
    values: Array,
    design: Design,
    *,
    weights: Array | None = None,
    draws: int | None = None,
    seed: Any = 0,
    sampled: bool = False,
) -> Assessment:
    """Take the expectations and test them: exactly if a support allows, and else by Monte Carlo.

    Monte Carlo can be asked for by `draws` or `sampled`.
    """
    if not len(layout.free_index):
        raise ModelError("every parameter is known, so there is no information to find.")
    response = None if sampled or draws is not None else response_of(model, design)
    expected = exact_sums(response, layout, values, design, weights) if response else None
    if expected is None or (model.simulate and not is_tracing() and expected.inaccurate):
        if not is_tracing():
            require_drawable(model, layout.unflatten(values), design)
        expected = sampled_sums(model, layout, values, design, weights, draws, seed)
    evidence = evidence_of(expected, room_of(layout, values), weights is not None)
    return Assessment(layout, values, expected, evidence)


def read_point(
    model: Model, params: Any, n: Any, design: Any, settings: Any, known: Any = ()
) -> tuple[Model, Layout, Array, Design]:
    """The model, its layout, the entries [m] and the design, from a public function's arguments."""
    require_float64()
    design = make_design(n, design, settings)
    model = up_to_date(model, design.settings.values())
    labels = labels_for(model, design)
    layout = layout_of(model, known, labels)
    values, _ = read_values(
        model, params, what="params", complete=True, allow_edge=True, labels=labels
    )
    if not is_traced(values) and (on_edge := room_of(layout, values) <= 0).any():
        names = list_names(layout.free_names.take(np.flatnonzero(on_edge)))
        raise ModelError(
            f"in params, {names} lies on the edge of its range, where there is no Fisher "
            "information. Give a value inside the range, or name it in known=."
        )
    return model, layout, values, design


def labels_for(model: Model, design: Design, source: Any = None) -> dict[str, Any]:
    """The labels that parameters take from the covariates that they multiply."""
    if not design.column_labels:
        return {}
    params = layout_of(model).unflatten(default_values(model))
    drawn = jax.eval_shape(lambda: draw_dataset(model, jax.random.key(0), params, design, source))
    if not isinstance(drawn, dict):
        return {}
    blank = Source({name: np.zeros(a.shape, a.dtype) for name, a in drawn.items()}, design)
    return reading_of(model, blank).labels(model, design.column_labels)
