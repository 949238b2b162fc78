"""Points of a profile, each by a full refit with its own verdict.

A parameter is simply held. A function is drawn towards a centre by a quadratic penalty: whatever
value it then takes, the refit is the highest point with that value, so it lies on the profile.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxest.engine.compiling import kept
from jaxest.engine.likelihood import terms, weighted
from jaxest.fitting.problem import Method, Outcome, Problem
from jaxest.fitting.solver import fitter_for
from jaxest.inference.fitted import Fitted, has_height, restart
from jaxest.inference.formulas import Formula
from jaxest.models import Array, Layout, Model, Params, Sample
from jaxest.models.blocks import COUPLED

# A step is this many widths of its penalty: enough to overcome a profile that is not concave, and
# too few to make the problem ill-conditioned.
WIDTHS_IN_A_STEP = 30.0


class Spot(NamedTuple):
    """Points on profiles, along a leading axis.

    Attributes:
        scalars: The profiled scalars [n, q].
        slope: The profile's slope in them [n, q], where a penalty reveals it, else zero.
        loglik: [n], minus infinity where the likelihood vanishes or is undefined.
        values: The entries [n, m].
        start: The entries [n, m] to start a neighbouring refit from.
        sure: bool[n], whether the refit reached its top. Otherwise the profile may be higher.
    """

    scalars: np.ndarray
    slope: np.ndarray
    loglik: np.ndarray
    values: np.ndarray
    start: np.ndarray
    sure: np.ndarray

    def take(self, rows: Any) -> Spot:
        """A copy of these rows."""
        return Spot(*(array[rows] for array in self))

    def put(self, rows: Any, spots: Spot) -> None:
        """Overwrite these rows."""
        for whole, part in zip(self, spots, strict=True):
            whole[rows] = part


@dataclass(frozen=True, eq=False)
class Constrained:
    """Refits of the datasets, given the formula's scalars at `index` [q]."""

    fitted: Fitted
    formula: Formula
    index: np.ndarray

    @cached_property
    def holds(self) -> bool:
        """Whether the scalars can be held: they are entries, and no other held one limits them."""
        layout = self.fitted.layout
        if self.formula.steps is not None:
            return False
        held = layout.held | np.isin(range(len(layout.held)), self.index)
        return not any(
            block.kind in COUPLED
            and held[block.offset : block.stop].sum() > 1
            and ((self.index >= block.offset) & (self.index < block.stop)).any()
            for block in layout.blocks
        )

    def summits(self, which: np.ndarray) -> Spot:
        """The fits themselves."""
        outcome = Outcome(*(array[which] for array in self.fitted.outcome))
        scalars = self.formula.each(outcome.values)[:, self.index]
        start, sure = np.array(restart(self.fitted.layout, outcome)), np.ones(len(which), bool)
        return Spot(scalars, np.zeros_like(scalars), outcome.loglik, outcome.values, start, sure)

    def __call__(self, which: np.ndarray, centre: Array, width: Array, start: Array) -> Spot:
        """Refit datasets `which` [n] at the centres [n, q], or near them by penalties this wide."""
        if self.holds:
            layout, outcome = self._held(which, centre, start)
            scalars, slope, loglik = centre, np.zeros_like(centre), outcome.loglik
            values = outcome.values
        else:
            layout, outcome = self.fitted.layout, self._penalised(which, centre, width, start)
            values = start + layout.difference(outcome.values, start) * (layout.period > 0)
            values = np.where(layout.period > 0, values, outcome.values)
            scalars = self.formula.each(values)[:, self.index]
            scalars = np.where(np.isfinite(scalars), scalars, centre)
            pull = (scalars - centre) / width
            slope, loglik = pull / width, outcome.loglik + (pull**2).sum(axis=1) / 2
        loglik = np.where(np.isnan(loglik), -np.inf, loglik)
        start = np.where(layout.period > 0, values, restart(layout, outcome))
        return Spot(scalars, slope, loglik, values, start, has_height(outcome.causes))

    def _held(self, which: np.ndarray, centre: Array, start: Array) -> tuple[Layout, Outcome]:
        fitted, start = self.fitted, start.copy()
        held = fitted.layout.held | np.isin(range(start.shape[1]), self.index)
        layout = fitted.layout.holding(held)
        start[:, self.index] = centre
        if any(block.kind in COUPLED for block in layout.blocks):
            # The neighbours in a simplex, an ordered vector or a covariance must make room.
            start = layout.flatten(layout.constrain(layout.unconstrain(start), start))
        return layout, fitted.refit(fitted.fitter(layout), Problem, which, start)

    def _penalised(self, which: np.ndarray, centre: Array, width: Array, start: Array) -> Outcome:
        fitted = self.fitted
        model, given = _with_penalty(fitted.model, fitted.layout), (True,) * start.shape[1]
        fitter = fitter_for(model, fitted.layout, given, Method(missing="keep"))
        return fitted.refit(fitter, _pose, which, (start, centre, width), self.formula, self.index)


def _pose(sample: Sample, own: tuple[Array, ...], formula: Formula, index: Array) -> Problem:
    start, centre, width = own
    return Problem(Sample((sample, formula, index, centre, width)), start)


@kept
def _with_penalty(model: Model, layout: Layout) -> Model:
    def loglik(params: Params, data: tuple[Any, ...]) -> Array:
        sample, formula, index, centre, width = data
        pull = (formula(layout.flatten(params))[index] - centre) / width
        rows = weighted(terms(model, params, sample.columns), sample)
        # A summed likelihood must stay one term, or its scores would be judged as those of rows.
        return rows - pull @ pull / 2 if len(rows) == 1 else jnp.append(rows, -(pull**2) / 2)

    return Model(loglik, model.params, per="dataset")
