"""Improving an estimator by averaging it over the datasets that share a sufficient statistic."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.intake import take_one
from jaxest.engine.likelihood import total
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.estimators.protocol import Estimator, apply, as_estimator
from jaxest.estimators.readings import FAILED, USABLE, Estimate, Readings
from jaxest.estimators.scouting import likelihood_of, scout
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.status import Status, StatusCode
from jaxest.information.drawing import draw_dataset
from jaxest.models import Array, Data, Params, overlay
from jaxest.models.counts import whole_number
from jaxest.models.mistakes import explained
from jaxest.models.transforms import wrapped

# Datasets are drawn in batches of about this many rows in all, which stay in cache.
_BATCH_ROWS = 4096
# Matching gives up once it has taken this many tries for each match, with a few matches' grace.
_TRIES_PER_MATCH, _GRACE = 2000, 10
# The likelihood is compared at this many parameter values, beside the one that is drawn from.
_PROBES = 3
# Numbers are equal when they differ by less than this share of their size. A sampler may round.
_MATCHED, _SAMPLED = 1e-11, 1e-8


class _Tally(NamedTuple):
    sums: Array
    count: Array
    batches: Array
    status: Array
    example: Data  # one of the datasets that counted


@dataclass(frozen=True)
class RaoBlackwell(Estimator):
    """E[estimator(data) | T] for a sufficient statistic T: the same bias, and no more variance.

    The expectation is an average over `draws` datasets with the data's own T, which leaves 1/draws
    of the variance that is removed. Without a sampler they are found by matching: simulating from
    the model and keeping those with the same T, which must then be discrete. The status is "failed"
    if the likelihood shows that T is not sufficient, and "not_converged" if matches are too rare.

    Attributes:
        estimator: Any estimator that is written in JAX.
        sampler: `sampler(key, data)`, a dataset drawn from the conditional law given T.
        statistic: `statistic(data)`, the T to match. By default it is the minimal sufficient one:
            datasets match when their likelihoods are proportional.
        draws: The number of datasets to average over, at least.
    """

    estimator: Any
    sampler: Callable[[Array, Data], Data] | None = None
    _: KW_ONLY
    statistic: Callable[[Data], Any] | None = None
    draws: int = 1000

    def __post_init__(self) -> None:
        as_estimator(self.estimator)
        for name, form in (("sampler", "sampler(key, data)"), ("statistic", "statistic(data)")):
            if not ((given := getattr(self, name)) is None or callable(given)):
                raise ModelError(f"{name} must be a function {form}, not {given!r}.")
        if self.sampler is not None and self.statistic is not None:
            raise ModelError("give a sampler or a statistic to match, not both.")
        object.__setattr__(self, "draws", whole_number(self.draws, "draws"))

    def estimate(self, task: Task, trial: Trial) -> Estimate:
        """Average the estimator over datasets like this one."""
        inner, data = as_estimator(self.estimator), jax.tree.map(jnp.asarray, trial.data)
        params, is_like, conclusive = _likeness(task, trial, _SAMPLED if self.sampler else _MATCHED)
        batch = max(1, _BATCH_ROWS // trial.design.n)
        if self.sampler is not None:
            batch = -(-self.draws // -(-self.draws // batch))
        own = apply(inner, task, trial)
        period = task.period[list(own.positions)]

        def one(key: Array) -> tuple[Readings, Array, Data]:
            first, second = jax.random.split(key)
            other = self._draw(task, trial, params, first, data)
            readings = apply(inner, task, trial._replace(data=other, key=second))
            if self.statistic is not None:
                return readings, _equal(self._statistic(other), self._statistic(data)), other
            return readings, np.True_ if self.sampler else is_like(other), other

        def add(tally: _Tally) -> _Tally:
            keys = jax.random.split(jax.random.fold_in(trial.key, tally.batches), batch)
            readings, counts, others = jax.vmap(one)(keys)
            values = readings.value
            if period.any():
                centre = jnp.where(period > 0, jnp.nan_to_num(own.value), 0.0)
                values = centre + wrapped(values - centre, period)
            # Leaving out the datasets on which the estimator fails would bias the average.
            failures = jnp.where(counts & ~jnp.asarray(USABLE)[readings.status], readings.status, 0)
            return _Tally(
                tally.sums + jnp.where(counts[:, None], values, 0.0).sum(axis=0),
                tally.count + counts.sum(),
                tally.batches + 1,
                jnp.maximum(tally.status, failures.max()),
                jax.tree.map(
                    lambda new, old: jnp.where(counts.any(), new[jnp.argmax(counts)], old),
                    others,
                    tally.example,
                ),
            )

        def unfinished(tally: _Tally) -> Array:
            hopeful = tally.batches * batch < _TRIES_PER_MATCH * (tally.count + _GRACE)
            return (tally.count < self.draws) & hopeful

        start = _Tally(jnp.zeros(len(period)), jnp.int64(0), jnp.int64(0), jnp.int8(0), data)
        tally = lax.while_loop(unfinished, add, start)
        status = jnp.where(tally.count < self.draws, int(Status.NOT_CONVERGED), tally.status)
        declared = self.sampler is not None or self.statistic is not None
        sufficient = is_like(tally.example) if declared else conclusive
        values = jnp.where(sufficient, tally.sums / tally.count, jnp.nan)
        return Estimate(
            dict(zip(task.names.take(own.positions), values, strict=True)),
            status=StatusCode(jnp.where(sufficient, status, FAILED)),
        )

    def _draw(self, task: Task, trial: Trial, params: Params, key: Array, data: Data) -> Data:
        """Another dataset of the same form."""
        if self.sampler is None:
            drawn = draw_dataset(task.model, key, params, trial.design)
        else:
            with explained("the sampler", "sampler(key, data)", data=data):
                drawn = repaired(partial(self.sampler))(key, data)
        other = overlay(drawn, data) if isinstance(data, Mapping) else drawn
        if isinstance(data, Mapping) and isinstance(other, Mapping):
            other = {name: other[name] for name in (data if self.sampler is None else other)}
        got, wanted = (jax.tree.map(jnp.shape, columns) for columns in (other, data))
        if got != wanted:
            raise ModelError(
                f"the {'sampler' if self.sampler else 'simulator'} must return a dataset like the "
                f"data, of shape {wanted}, not {got}."
            )
        return jax.tree.map(lambda new, old: new.astype(old.dtype), other, data)

    def _statistic(self, data: Data) -> Array:
        assert self.statistic is not None
        with explained("the statistic", "statistic(data)", data=data):
            parts = jax.tree.leaves(repaired(partial(self.statistic))(data))
        return jnp.concatenate([jnp.ravel(part).astype(float) for part in parts])


def _equal(a: Array, b: Array) -> Array:
    return jnp.all(jnp.abs(a - b) <= _MATCHED * (1 + jnp.abs(b)))


def _likeness(
    task: Task, trial: Trial, tolerance: float
) -> tuple[Params, Callable[[Data], Array], Array]:
    """The parameters to draw from, a test for a likelihood like the data's, and if it is enough.

    Where the support moves, a few parameter values can refute a match but cannot confirm one.
    """
    model, layout = task.model, task.layout
    _, objective, origin = likelihood_of(task, trial)
    point = scout(layout, objective, origin)
    errors = lax.rsqrt(jnp.abs(jnp.diagonal(point.information)))
    steps = jnp.fmin(errors, jnp.where(layout.bounded, 1.0, 1 + jnp.abs(point.u)))
    offsets = np.random.default_rng(0).standard_normal((1 + _PROBES, len(origin)))
    offsets[0], offsets[2] = 0.0, -offsets[1]
    probes = jax.vmap(layout.constrain, (0, None))(point.u + steps * offsets, trial.values)

    def logliks(data: Data) -> Array:
        sample = take_one(model, data).sample
        return jax.vmap(lambda params: total(model, params, sample))(probes)

    own = logliks(trial.data)
    possible = jnp.isfinite(own)

    def is_like(data: Data) -> Array:
        other = logliks(data)
        gaps = (other - own) - (other - own)[jnp.argmax(possible)]
        sizes = 1 + jnp.abs(own) + jnp.abs(other)
        return jnp.where(possible, jnp.abs(gaps) < tolerance * sizes, ~jnp.isfinite(other)).all()

    return layout.constrain(point.u, trial.values), is_like, possible.all()
