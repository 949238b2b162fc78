"""New datasets from one fit, and the refits to them: by reweighting its rows, or by simulating."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.columns import conform
from jaxest.engine.compiling import compiled, is_tracing, kept
from jaxest.engine.likelihood import row_scores, total, weighted
from jaxest.engine.plans import require_memory
from jaxest.errors import DataError, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.problem import Outcome, Problem
from jaxest.fitting.solver import BatchFitter, Fitter
from jaxest.inference.fitted import Fitted, restart
from jaxest.information.drawing import draw_dataset, require_drawable
from jaxest.models import Array, Design, Layout, Model, Params, Sample, make_design
from jaxest.models.counts import whole_number
from jaxest.models.mistakes import with_short_errors
from jaxest.tables import list_names

# With a larger share of failed resamples, the tails that an interval needs may be missing.
MANY_FAILURES = 0.01
# The weights, or the covariances, of one block of resamples take about this many numbers.
_BLOCK_NUMBERS = 2**22
_FEWEST_IN_A_BLOCK = 16


class Refits(NamedTuple):
    """What is kept of the refits: these fields of their `Outcome`, along a leading axis."""

    values: np.ndarray
    loglik: np.ndarray
    status: np.ndarray
    causes: np.ndarray


def read_request(fit: Fit, replicates: Any, seed: Any) -> tuple[int, int]:
    """The replicates and the seed as integers, if this fit can be resampled."""
    if is_tracing():
        raise ModelError("resampling cannot run inside jit, vmap or a study's function.")
    if fit.is_batch:
        raise ModelError("resampling takes one fit. Choose it from the batch as fits[i].")
    if fit.sample is None:
        raise DataError(fit.message)
    return whole_number(replicates, "replicates", 2), whole_number(seed, "seed", 0)


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Resamples of a fit's rows or clusters, as weights on the rows, so that none is copied."""

    fit: Fit
    sample: Sample
    seed: int

    @classmethod
    def of(cls, fit: Fit, seed: int) -> Reweighting:
        """Check that the rows, or the clusters, can be drawn independently."""
        sample = jax.tree.map(np.asarray, fit.sample)
        if sample.clusters is None and fit.model.per == "dataset":
            raise ModelError(
                'the rows of a per="dataset" model depend on each other, so resampling them would '
                'destroy the series. Use kind="parametric".'
            )
        if sample.clusters is None:
            _frequencies(
                sample, "To resample rows with their weights, fit with cluster=np.arange(n)."
            )
        return cls(fit, sample, seed)

    def refits(self, fit: Fit, replicates: int) -> Refits:
        """The fits to the resamples."""
        rng, sample = np.random.default_rng(self.seed), self.sample
        fitter = _reweighted(Fitted.of(fit).fitter(starts=fit.method.starts))
        shared = jax.device_put((sample.columns, _start(fit)))
        sizes = _blocks(replicates, max(sample.rows, len(fit.layout.names) ** 2))
        return _gathered(fitter(self._weights(rng, len(block)), *shared) for block in sizes)

    def scores(self, replicates: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores [units, m] of the units that are drawn, and how many of each there are."""
        sample, fit = self.sample, self.fit
        scores = np.asarray(_row_scores(fit.model, fit.layout)(fit.outcome.values, sample))
        weights = np.ones(sample.rows) if sample.weights is None else sample.weights
        if sample.clusters is None:
            return scores / np.where(weights > 0, weights, 1.0)[:, None], weights
        sums = np.zeros((sample.clusters.max() + 1, scores.shape[1]))
        np.add.at(sums, sample.clusters, scores)
        return sums, np.ones(len(sums))

    def _weights(self, rng: np.random.Generator, count: int) -> np.ndarray:
        weights, clusters = self.sample.weights, self.sample.clusters
        if clusters is None and weights is not None:
            return rng.multinomial(round(weights.sum()), weights / weights.sum(), count).astype(
                float
            )
        if clusters is None:
            return _counts(rng, count, self.sample.rows)
        weights = np.ones(len(clusters)) if weights is None else weights
        # A cluster with no weight is not in the data, so it is not drawn.
        present = np.bincount(clusters, weights) > 0
        return (
            _counts(rng, count, int(present.sum()))[:, (np.cumsum(present) - 1)[clusters]] * weights
        )


@dataclass(frozen=True, eq=False)
class Simulation:
    """Datasets drawn from a fit at its own covariates, with frequency weights expanded to rows."""

    fit: Fit
    design: Design
    rows: np.ndarray
    seed: int

    @classmethod
    def of(cls, fit: Fit, seed: int, design: Any, settings: Any) -> Simulation:
        """`design` holds covariates that only the simulator reads, with or without dropped rows."""
        sample = jax.tree.map(np.asarray, fit.sample)
        if sample.clusters is not None:
            raise ModelError(
                "the model's simulator knows nothing of the fit's clusters. "
                'Use kind="rows", which resamples whole clusters.'
            )
        if sample.weights is not None and fit.model.per == "dataset":
            raise ModelError('the weights of a per="dataset" model cannot be expanded to rows.')
        counts = _frequencies(sample, "Leave the weights out, or round them.")
        row_bytes = sum(column[0].nbytes for column in jax.tree.leaves(sample.columns))
        require_memory(row_bytes * counts.sum(), "the expanded data", 'Use kind="rows".')
        rows = np.repeat(np.arange(sample.rows), counts)
        extra = make_design(sample.rows if design is None else None, design, settings)
        places = getattr(getattr(fit.source, "describe_row", None), "positions", None)
        if extra.n not in (sample.rows, sample.rows + fit.dropped):
            raise DataError(f"the design has {extra.n} rows, but the fit has {sample.rows}.")
        chosen = rows if extra.n == sample.rows or places is None else places[rows]
        columns = {name: column[chosen] for name, column in extra.columns.items()}
        own = sample.columns if isinstance(sample.columns, Mapping) else {}
        columns |= {name: column[rows] for name, column in own.items()}
        whole = replace(extra, n=len(rows), columns=columns)
        require_drawable(fit.model, fit.params, whole)
        return cls(fit, whole, rows, seed)

    @with_short_errors
    def refits(self, fit: Fit, replicates: int) -> Refits:
        """The fits of this or another model to the draws."""
        fitter = _simulated(Fitted.of(fit).fitter(starts=fit.method.starts), self.fit.model)
        shared = (*self._shared(fit), _start(fit))
        blocks = _blocks(replicates, len(fit.layout.names) ** 2)
        return _gathered(fitter(block, *shared) for block in blocks)

    def scores(self, replicates: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores [replicates, m] of the draws, and a count for each, which add up to one."""
        fit, items = self.fit, np.arange(replicates, dtype=np.uint32)
        scores = _dataset_scores(fit.model, fit.layout)(items, *self._shared(fit))
        return scores, np.full(replicates, 1 / replicates)

    def _shared(self, fit: Fit) -> tuple[Any, ...]:
        assert fit.sample is not None
        columns = jax.tree.map(lambda column: np.asarray(column)[self.rows], fit.sample.columns)
        params = jax.tree.map(np.asarray, self.fit.params)
        return jax.random.key(self.seed), params, self.design, columns


def _frequencies(sample: Sample, remedy: str) -> np.ndarray:
    weights = np.ones(sample.rows) if sample.weights is None else sample.weights
    if (broken := weights != np.round(weights)).any():
        raise DataError(
            f"the weights are frequencies, so resampling needs whole numbers, not "
            f"{weights[broken][0]:g}. {remedy}"
        )
    return weights.astype(int)


def _counts(rng: np.random.Generator, count: int, units: int) -> np.ndarray:
    """How often each unit is drawn in each resample, [count, units]."""
    drawn = rng.integers(units, size=(count, units)) + units * np.arange(count)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _blocks(replicates: int, numbers_each: int) -> list[np.ndarray]:
    size = max(_BLOCK_NUMBERS // numbers_each, _FEWEST_IN_A_BLOCK)
    return np.split(np.arange(replicates, dtype=np.uint32), np.arange(size, replicates, size))


def _start(fit: Fit) -> np.ndarray:
    return restart(fit.layout, Fitted.of(fit).outcome)[0]


def _gathered(outcomes: Iterator[Outcome]) -> Refits:
    parts = [[getattr(outcome, name) for name in Refits._fields] for outcome in outcomes]
    return Refits(*map(np.concatenate, zip(*parts, strict=True)))


def _draw(
    source: Model, model: Model, i: Array, key: Array, params: Params, design: Design, columns: Any
) -> Sample:
    """Replicate i from `source`, laid over the columns that `model` was fitted to."""
    drawn = draw_dataset(source, jax.random.fold_in(key, i), params, design)
    keyed = isinstance(columns, Mapping)
    if keyed != isinstance(drawn, Mapping) or (keyed and not drawn.keys() & columns.keys()):
        raise ModelError(
            f"the simulator must draw what the likelihood reads, which is "
            f"{list_names(columns) if keyed else 'one array'}, but it draws "
            f"{list_names(drawn) if isinstance(drawn, Mapping) else 'one array'}."
        )

    def with_gaps(new: Array, old: Array) -> Array:
        # What was missing, and kept, is missing in every draw.
        gaps = old.dtype.kind == "f" and old.shape == new.shape
        return jnp.where(jnp.isnan(old), jnp.nan, new) if gaps else new

    if not keyed:
        return Sample(conform(model, with_gaps(drawn, columns)))
    fresh = {name: with_gaps(drawn[name], old) for name, old in columns.items() if name in drawn}
    return Sample(conform(model, columns | fresh))


@kept
def _reweighted(fitter: Fitter) -> BatchFitter:
    return BatchFitter(fitter, lambda weights, data, start: Problem(Sample(data, weights), start))


@kept
def _simulated(fitter: Fitter, source: Model) -> BatchFitter:
    draw = partial(_draw, source, fitter.setup.model)
    return BatchFitter(fitter, lambda *given: Problem(draw(*given[:-1]), given[-1]))


@kept
def _row_scores(model: Model, layout: Layout) -> Callable[[Array, Sample], Array]:
    def scores(values: Array, sample: Sample) -> Array:
        return weighted(row_scores(model, layout.unflatten, values, sample.columns), sample)

    return compiled(scores)


@kept
def _dataset_scores(model: Model, layout: Layout) -> Batched:
    def score(i: Array, key: Array, params: Params, *rest: Any) -> Array:
        sample = _draw(model, model, i, key, params, *rest)
        loglik = partial(total, model, sample=sample, guard=True)
        return jax.jacfwd(lambda values: loglik(layout.unflatten(values)))(layout.flatten(params))

    return Batched(score)
