"""Whether a model is an exponential family, found from its likelihood alone.

In a family of dimension d, loglik(θ, data) = η(θ)·T(data) - A(θ) + h(data). So a table of
log-likelihoods, datasets by parameter points, has rank d once a row and a column are taken off.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import lax
lazy from scipy.linalg import qr

from jaxest.engine.batches import Batched
from jaxest.engine.columns import conform
from jaxest.engine.compiling import compiled, is_tracing, kept
from jaxest.engine.intake import take_one
from jaxest.engine.likelihood import total
from jaxest.errors import ModelError
from jaxest.information.assessment import Assessment, assess, read_point
from jaxest.information.averages import root_of
from jaxest.information.dependence import dependence_of
from jaxest.information.drawing import draw_dataset
from jaxest.information.findings import first_fault
from jaxest.information.sampling import read_seed
from jaxest.models import Array, Design, Model, Params, Sample, layout_of, overlay
from jaxest.models.mistakes import with_short_errors
from jaxest.tables import Summary

# Points in the table: at least this many, and this many for each parameter.
_FEWEST_POINTS, _POINTS_PER_PARAMETER = 64, 6
# Rows that are alike show the same family in a short dataset as in a long one.
_MOST_ROWS = 200
# Points lie this many of one row's standard deviations away; the nearer ones are for a likelihood
# that is not finite at the wider. Nearer still, any smooth model would look like a family.
_SPREADS = (1.0, 1 / 4, 1 / 16)
# On a log or logit scale, points stay this close, so that nothing overflows.
_FARTHEST = 1.5
# Singular values are rounding below this share of the table's largest entries. A family's fall to
# that by at least the gap at once; those of any other smooth model fall by degrees.
_ROUNDING, _GAP = 1e-13, 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class ExponentialFamily:
    """The outcome of `je.exponential_family`.

    Attributes:
        dimension: The length of the minimal sufficient statistic, or None if it is no family.
        full: Whether the natural parameters fill an open set. If not, a family is curved.
        identified: The rank of the information.
        reason: Why it is no family.
        points: [1 + dimension, m], the parameter values whose log-likelihoods give the statistic.
    """

    model: Model
    design: Design
    dimension: int | None
    identified: int
    reason: str = ""
    points: Array = None

    @property
    def full(self) -> bool:
        """Whether it is a full family, whose sufficient statistic is complete."""
        return self.dimension == self.identified

    def statistic(self, data: Any) -> Array:
        """A minimal sufficient statistic [dimension]: an affine function of the textbook one.

        Covariates that a dict of columns lacks are taken from the design. It can be traced.
        """
        if self.dimension is None:
            raise ModelError(f"the model is not an exponential family: {self.reason}")
        sample = take_one(self.model, overlay(data, self.design.columns)).sample
        logliks = _at_points(self.model)(sample, self.points)
        return logliks[1:] - logliks[0]

    def summary(self) -> Summary:
        """What was found, and what follows from it."""
        if self.dimension is None:
            return Summary(
                "Not an exponential family",
                notes=f"{self.reason[0].upper()}{self.reason[1:]} No statistic of a fixed length "
                "need be sufficient, and an estimator can be expected to reach the Cramér-Rao "
                "bound, if there is one, only in the limit.",
            )
        notes = [
            "The statistic is minimal sufficient. Averaging an estimator over the datasets that "
            "share its value never raises the mean squared error (Rao-Blackwell)."
        ]
        if self.full:
            notes += [
                "It is also complete, so an unbiased estimator that depends on the data only "
                "through it is the one of least variance (Lehmann-Scheffé).",
                "Only the affine functions of its expectation have unbiased estimators that attain "
                "the Cramér-Rao bound at every parameter value.",
            ]
        else:
            notes.append(
                f"The parameters fill only {self.identified} of the {self.dimension} "
                "natural dimensions. The statistic need not be complete, so "
                "Lehmann-Scheffé does not apply, and in general the bound is reached only in the "
                "limit."
            )
        kind = "full" if self.full else "curved"
        return Summary(f"A {kind} exponential family of dimension {self.dimension}", notes=notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@with_short_errors
def exponential_family(
    model: Model,
    params: Params,
    n: int | None = None,
    design: Any = None,
    *,
    known: Any = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> ExponentialFamily:
    """Whether the model is an exponential family around `params`; arguments as in `je.crb`."""
    if is_tracing():
        raise ModelError("call je.exponential_family outside jit, vmap and grad.")
    model, layout, values, design = read_point(model, params, n, design, settings, known)
    assessment = assess(model, layout, values, design, seed=seed)
    identified = int(assessment.evidence.flat.kept.sum())
    if assessment.evidence.moving.any():
        return ExponentialFamily(
            model, design, None, identified, "its support moves with a parameter."
        )
    if fault := first_fault(assessment):
        raise ModelError(f"the model's structure cannot be found: {fault}")

    tried = design
    if design.n > _MOST_ROWS and dependence_of(model, design, _MOST_ROWS).identical:
        tried = Design(_MOST_ROWS, {}, design.settings)
    for spread in _SPREADS:
        points = _points(assessment, design.n, spread, seed)
        items = (np.arange(2 * len(points)), np.repeat(points, 2, axis=0))
        table = _table(model)(items, points, tried, read_seed(seed))
        if np.isfinite(table).all():
            break
    else:
        reason = "data that is possible at some parameter values is impossible at others nearby."
        return ExponentialFamily(model, design, None, identified, reason)

    dimension, columns = _rank(table)
    if dimension is None or dimension != _rank(table[: len(table) // 2, : len(points) // 2])[0]:
        reason = (
            "the rank of its table of log-likelihoods, datasets by parameters, does not settle."
        )
        return ExponentialFamily(model, design, None, identified, reason)
    if dimension < identified:
        raise ModelError(
            "the simulated datasets are too much alike to show the model's structure. "
            "Use a larger n, or parameters at which the outcomes are less rare."
        )
    return ExponentialFamily(model, design, dimension, identified, "", points[[0, *columns]])


def _points(assessment: Assessment, n: int, spread: float, seed: int) -> np.ndarray:
    """[points, m]: the given values, then others around them, spread whatever their units."""
    layout, values = assessment.layout, assessment.values
    centre = layout.unconstrain(values)
    k = len(centre)

    def entries(u: np.ndarray) -> np.ndarray:
        return np.asarray(layout.flatten(layout.constrain(u, values)))

    nudges = 1e-6 * np.maximum(np.abs(centre), 1.0)
    slopes = (entries(centre + np.diag(nudges)) - entries(centre))[:, layout.free_index] / nudges[
        :, None
    ]
    root = root_of(assessment.evidence.flat) * np.sqrt(
        n * len(assessment.expected.sums.outer) / assessment.expected.factor
    )
    count = max(_FEWEST_POINTS, _POINTS_PER_PARAMETER * k)
    normal = np.random.default_rng(read_seed(seed)).standard_normal((count, k))
    steps = spread * normal @ np.linalg.solve(slopes.T, root).T / np.sqrt(k)
    steps[0] = 0.0
    bounded = layout.bounded
    return entries(centre + np.where(bounded, _FARTHEST * np.tanh(steps / _FARTHEST), steps))


def _rank(table: np.ndarray) -> tuple[int | None, np.ndarray]:
    """The rank less the first row and column, if it is clear, and columns that span it."""
    centred = table - table[:1] - table[:, :1] + table[0, 0]
    # Rounding is in proportion to the entries, so even those out before comparing with it.
    sizes = np.abs(table) + np.abs(table[:1]) + np.abs(table[:, :1]) + abs(table[0, 0]) + 1.0
    rows = sizes.max(axis=1, keepdims=True)
    scaled = centred / rows / (sizes / rows).max(axis=0)
    singular = np.append(np.linalg.svd(scaled, compute_uv=False), 0.0)
    noise = _ROUNDING * np.sqrt(table.size)
    # The first fall by the gap must land on rounding, or on the larger rounding of a long formula.
    falls = (singular[1:] < _GAP * singular[:-1]) & (singular[1:] < noise / _GAP**0.5)
    rank = int(falls.argmax()) + 1 if singular[0] > noise else 0
    if rank and (not falls.any() or rank >= table.shape[1] - 1):
        return None, np.zeros(0, int)
    return rank, qr(scaled, mode="r", pivoting=True)[1][:rank]


@kept
def _at_points(model: Model) -> Callable[[Sample, Array], Array]:
    layout = layout_of(model)
    return compiled(
        lambda sample, points: lax.map(lambda v: total(model, layout.unflatten(v), sample), points)
    )


@kept
def _table(model: Model) -> Batched:
    """For a dataset drawn at one point, its log-likelihood at every point."""

    def row(item: tuple[Array, Array], points: Array, design: Design, seed: Array) -> Array:
        key, params = (
            jax.random.fold_in(jax.random.key(seed), item[0]),
            layout_of(model).unflatten(item[1]),
        )
        columns = conform(model, overlay(draw_dataset(model, key, params, design), design.columns))
        return _at_points(model)(Sample(columns), points)

    return Batched(row)
