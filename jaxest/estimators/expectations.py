"""Moments of the data, and what a model expects them to be at each parameter value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxest.engine.columns import conform
from jaxest.engine.intake import take_one
from jaxest.engine.likelihood import terms
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.estimators.protocol import parameters_of
from jaxest.estimators.task import Task, Trial
from jaxest.information import draw_dataset, expectation, response_of
from jaxest.information.origins import ROUGH, origins
from jaxest.models import Array, Data, Params, overlay
from jaxest.models.mistakes import explained

# Enough for a smooth density, and for a jump in it or in a moment.
_PANELS = 96
# A rule can be stepped on while it holds all but the first of these shares of the probability, and
# can be stopped on within the second, which is far below any sampling error.
_COVERED, _ACCURACY = 1e-4, 1e-6
# Reweighted points serve while the mean square of their weights is below this.
_UNEVEN = 1.5
# Draws are refused if their mean score strays from 0 by more than this many standard errors.
_STRAY = 8.0


class Expected(NamedTuple):
    """Expected moments near some anchor, as functions of the coordinates u [k].

    Attributes:
        means: To the expectations [rows, q], or [1, q] if they are alike for all rows.
        serves: To whether `means` can be relied on there.
    """

    means: Callable[[Array], Array]
    serves: Callable[[Array], Array] = lambda _: jnp.bool(True)


@dataclass(frozen=True)
class Statistics:
    """A user's moments, laid end to end: [q] for a row, or [terms, q] for a whole series."""

    function: Callable[[Data], Any]
    series: bool

    def row(self, obs: Data) -> Array:
        """For what the likelihood takes."""
        with explained("the statistics", "statistics(obs)", data=obs):
            return side_by_side(self.function(obs), self.series)

    def __call__(self, data: Data) -> Array:
        """[rows, q], for a dataset."""
        return (repaired(self.row) if self.series else jax.vmap(repaired(self.row)))(data)


def side_by_side(moments: Any, series: bool = False) -> Array:
    """A number, an array, or a list or dict of them as one array, with the moments last."""
    parts = [jnp.asarray(part) for part in jax.tree.leaves(moments)]
    if not parts or any(jnp.iscomplexobj(part) for part in parts):
        raise ModelError("moments must be real numbers, such as [y, y**2].")
    if series and (not parts[0].ndim or len({part.shape[:1] for part in parts}) > 1):
        raise ModelError(
            'for a per="dataset" model, statistics(data) must return columns of one length, with '
            "a term for each time, such as [y[1:] ** 2, y[1:] * y[:-1]]."
        )
    flat = [part.reshape(*part.shape[:series], -1).astype(float) for part in parts]
    return jnp.concatenate(flat, axis=-1)


def columns_for(task: Task, trial: Trial, statistics: Statistics) -> Data:
    """The columns that the likelihood or the statistics read."""
    return take_one(task.model, trial.data, extra=(statistics,)).sample.columns


def given_by(function: Callable[..., Any], task: Task, trial: Trial, count: int) -> Expected:
    """From the user's `expected(p)` or `expected(p, obs)`."""
    declared = parameters_of(function)
    reads_rows = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in declared) > 1
    by_row = reads_rows and task.model.per != "dataset"

    def call(params: Params, *obs: Data) -> Array:
        with explained("expected", "expected(p) or expected(p, obs)", params):
            return side_by_side(function(params, *obs), reads_rows and not by_row)

    def means(u: Array) -> Array:
        given = (task.layout.constrain(u, trial.values), *[trial.data] * reads_rows)
        found = (jax.vmap(repaired(call), (None, 0)) if by_row else repaired(call))(*given)
        if found.shape[-1] != count:
            raise ModelError(
                f"expected returns {found.shape[-1]} moment(s), but statistics returns {count}."
            )
        return found.reshape(-1, count)

    return Expected(means)


def integrated(
    task: Task, trial: Trial, statistics: Statistics
) -> Callable[[Array], Expected] | None:
    """The expectations near an anchor, by quadrature or summation if the model's support allows."""
    model, columns = task.model, columns_for(task, trial, statistics)
    response = response_of(model, trial.design)
    if response is None:
        return None
    names = columns if isinstance(columns, Mapping) else ()
    wanted = {*names, *response.covariates} - {response.name}
    if not wanted <= set(trial.design.columns):
        return None
    design = replace(trial.design, columns={name: trial.design[name] for name in sorted(wanted)})
    parameters = partial(task.layout.constrain, values=trial.values)
    if wanted or any(map(callable, jax.tree.leaves(model.support))):
        return lambda _: Expected(
            lambda u: expectation(model, statistics.row, parameters(u), design)
        )

    def values(y: Array) -> Array:
        return statistics(response.observation(y, {}))

    # With one fixed support, the rule that is built at the anchor serves for all the steps nearby.
    def near(anchor: Array) -> Expected:
        rule = response.rule(parameters(anchor), {}, values, _PANELS)
        accurate = jnp.all(rule.errors <= _ACCURACY * rule.sizes)
        base, at_nodes = (
            response.log_density(parameters(anchor), {}, rule.nodes),
            values(rule.nodes),
        )

        def weights(u: Array) -> Array:
            return rule.weights * jnp.exp(
                response.log_density(parameters(u), {}, rule.nodes) - base
            )

        def means(u: Array) -> Array:
            mass = weights(u)
            covered = accurate & (jnp.abs(mass.sum() - 1) < _COVERED)
            return (mass @ at_nodes / jnp.where(covered, mass.sum(), jnp.nan))[None]

        def serves(u: Array) -> Array:
            mass = weights(u)
            squares = jnp.where(rule.weights > 0, mass**2 / rule.weights, 0.0).sum()
            return (jnp.abs(mass.sum() - 1) < _ACCURACY) & (squares < _UNEVEN)

        return Expected(means, serves)

    return near


def simulated(
    task: Task, trial: Trial, statistics: Statistics, draws: int
) -> Callable[[Array], Expected]:
    """The expectations near an anchor, from `draws` simulated datasets.

    Moments that are smooth in the parameters, at fixed noise, are differentiated as they are. That
    would be wrong for counts and rejection samplers, whose draws stay at the anchor and are
    weighted by likelihood ratios instead.
    """
    model, layout, keys = task.model, task.layout, jax.random.split(trial.key, draws)

    def dataset(key: Array, params: Params) -> Data:
        drawn = draw_dataset(model, key, params, trial.design)
        data = overlay(drawn, trial.data if isinstance(trial.data, Mapping) else None)
        return columns_for(task, trial._replace(data=data), statistics)

    def datasets(u: Array) -> Data:
        return jax.vmap(dataset, (0, None))(keys, layout.constrain(u, trial.values))

    def moments(key: Array, params: Params) -> list[Array]:
        return [statistics(dataset(key, params))]

    def logliks(u: Array, data: Data) -> Array:
        params = layout.constrain(u, trial.values)
        each = jax.vmap(lambda columns: terms(model, params, conform(model, columns)))(data)
        return each.sum(axis=1, keepdims=True) if model.per == "dataset" else each

    def reweighted(anchor: Array) -> Expected:
        data = lax.stop_gradient(datasets(anchor))
        values, base = jax.vmap(statistics)(data), logliks(anchor, data)
        centre = values.mean(axis=0)
        # The moments lie first, so that each is a plain sum over draws and rows.
        offsets = jnp.moveaxis(values - centre, -1, 0)

        def means(u: Array) -> Array:
            ratios = jnp.exp(logliks(u, data) - base)
            return centre + (offsets * ratios).sum(axis=1).T / (draws - 1)

        def serves(u: Array) -> Array:
            ratios = jnp.exp(logliks(u, data) - base)
            # A moving support, or a simulator unlike the likelihood, gives a score of mean not 0.
            scores = jax.jacfwd(logliks)(anchor, data).reshape(-1, len(u))
            honest = scores.sum(axis=0) ** 2 <= _STRAY**2 * scores.var(axis=0) * len(scores)
            return (jnp.mean(ratios**2) < _UNEVEN * ratios.mean() ** 2) & honest.all()

        return Expected(means, serves)

    (origin,) = origins(moments, trial.key, layout.unflatten(trial.values), rows=-1)
    if ROUGH in origin.marks:
        return reweighted
    return lambda _: Expected(lambda u: jax.vmap(statistics)(datasets(u)).mean(axis=0))
