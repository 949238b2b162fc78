"""Expectations of the score and the curvature by Monte Carlo."""

import numbers
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.batches import Batched
from jaxest.engine.columns import conform
from jaxest.engine.compiling import is_tracing, kept
from jaxest.engine.likelihood import terms
from jaxest.errors import ModelError
from jaxest.information.averages import Expected
from jaxest.information.dependence import BLOCK_ROWS, Dependence, dependence_of
from jaxest.information.drawing import draw_dataset
from jaxest.information.sums import Sums, needs_guard, room_of, sums_of
from jaxest.models import Array, Data, Design, Layout, Model, overlay

# Standard errors come from the spread between this many groups of draws, and are good to 6%.
_GROUPS = 128
_FEWEST_DRAWS = 32
# A squared score has a relative spread of about 3, so a million rows give 0.3%.
_ROWS = _GROUPS * BLOCK_ROWS
# Dependent rows give one score for a whole dataset, so they need more, and enough for full rank.
_ROWS_IF_DEPENDENT = 4 * _ROWS
_DATASETS_PER_PARAMETER = 128
# The work on a row grows as k^2. Beyond this many parameters, fewer rows are drawn.
_CHEAP_PARAMETERS = 64
# Keeps these draws apart from those of a study with the same seed.
_STREAM = 0x1F15E


@dataclass(frozen=True)
class _Recipe:
    """Everything static about one group of draws."""

    model: Model
    layout: Layout
    dependence: Dependence
    datasets: int
    guard: bool
    differentiable: bool


def sampled_sums(
    model: Model,
    layout: Layout,
    values: Array,
    design: Design,
    weights: Array | None,
    draws: int | None,
    seed: Any,
) -> Expected:
    """Sums for independent groups of draws."""
    k, groups = len(layout.free_index), _GROUPS if draws is None else min(_checked(draws), _GROUPS)
    budget = _ROWS // max(1, (k // _CHEAP_PARAMETERS) ** 2)
    block = -(-(draws or budget) // groups)
    dependence = dependence_of(model, design, block)
    if dependence.identical:
        size = design.n if weights is None else weights.sum()
        design, weights, datasets, factor = (
            Design(block, {}, design.settings),
            None,
            1,
            size / block,
        )
    else:
        if draws is None and model.per == "dataset" and not dependence.independent:
            draws = max(_ROWS_IF_DEPENDENT // design.n, _DATASETS_PER_PARAMETER * k)
        draws = int(draws or max(budget // design.n, _FEWEST_DRAWS))
        groups = min(draws, _GROUPS)
        datasets = -(-draws // groups)
        factor = 1 / datasets
    traced = is_tracing()
    if traced and not dependence.smooth:
        design = _refusing_gradients(design, dependence.hidden)

    def run(guard: bool) -> Sums:
        program = _program(_Recipe(model, layout, dependence, datasets, guard, traced))
        return program(np.arange(groups), values, design, weights, read_seed(seed))

    sums = run(guard=traced)
    if not traced and needs_guard(sums):
        sums = run(guard=True)
    return Expected(sums, factor, groups * datasets * design.n)


def read_seed(seed: Any) -> Array:
    """A seed as a 64-bit integer, so that a new one compiles nothing."""
    if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jnp.integer) and not seed.ndim:
        return seed.astype(np.int64)
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise ModelError(f"seed must be a whole number, not {seed!r}.")
    return np.int64(int(seed) % 2**63)


def _checked(draws: Any) -> int:
    if not isinstance(draws, numbers.Integral) or int(draws) < _FEWEST_DRAWS:
        raise ModelError(f"draws must be a whole number, at least {_FEWEST_DRAWS}, not {draws!r}.")
    return int(draws)


@kept
def _program(recipe: _Recipe) -> Batched:
    group = partial(_group, recipe)
    # Reverse mode would otherwise store every draw of every group.
    return Batched(jax.checkpoint(group) if recipe.differentiable else group)


def _group(
    recipe: _Recipe, index: Array, values: Array, design: Design, weights: Array | None, seed: Array
) -> Sums:
    model, layout, dependence = recipe.model, recipe.layout, recipe.dependence
    key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), _STREAM), index)
    reweighted = recipe.differentiable and not dependence.smooth
    columns = _draw(recipe, key, values, design, frozen=reweighted)
    by_row = model.per == "observation" or dependence.independent or weights is not None

    def units(free: Array) -> Array:
        """The terms whose scores are uncorrelated: rows, or else whole datasets."""
        params = layout.unflatten(layout.from_free(free, values))
        if model.per == "observation":
            return terms(model, params, jax.tree.map(_merged, columns), guard=recipe.guard)
        found = jax.vmap(partial(terms, model, params, guard=recipe.guard))(columns)
        return found.reshape(-1) if by_row else found.sum(axis=1)

    free = values[layout.free_index]
    shape = (recipe.datasets, design.n if by_row else 1)
    counts = jnp.broadcast_to(1.0 if weights is None else weights, shape)
    if reweighted:
        found = jnp.where(counts != 0, units(free).reshape(shape), 0.0)
        counts *= _likelihood_ratios(found, dependence)
    floats = [a for a in jax.tree.leaves(columns) if jnp.issubdtype(a.dtype, jnp.inexact)]
    continuous = jnp.array([(a.real != jnp.floor(a.real)).any() for a in floats], bool).any()
    drawn = compress(jax.tree.leaves(columns), dependence.random)
    varied = jnp.array([(a != a[:1, :1]).any() for a in drawn], bool).any()
    room = room_of(layout, values)
    return sums_of(
        units, free, counts.reshape(-1), room, continuous, varied | continuous, index % len(free)
    )


def _merged(column: Array) -> Array:
    return column.reshape(-1, *column.shape[2:])


def _draw(recipe: _Recipe, key: Array, values: Array, design: Design, frozen: bool) -> Data:
    """The columns [datasets, rows, ...]; if `frozen`, the random ones carry no derivative."""

    def draw(values: Array, design: Design) -> Data:
        def one(key: Array) -> Data:
            drawn = draw_dataset(recipe.model, key, recipe.layout.unflatten(values), design)
            return conform(recipe.model, overlay(drawn, design.columns))

        if recipe.datasets == 1:
            return jax.tree.map(lambda column: column[None], one(key))
        return jax.vmap(one)(jax.random.split(key, recipe.datasets))

    if not frozen:
        return draw(values, design)
    still, structure = jax.tree.flatten(draw(*lax.stop_gradient((values, design))))
    random = recipe.dependence.random
    moving = still if all(random) else jax.tree.leaves(draw(values, design))
    chosen = [a if drawn else b for drawn, a, b in zip(random, still, moving, strict=True)]
    return jax.tree.unflatten(structure, chosen)


def _likelihood_ratios(logliks: Array, dependence: Dependence) -> Array:
    """Weights [datasets, rows] that equal 1, and whose derivatives are those of the density.

    A discrete draw does not move with the parameters; its probability does. Taking off the ratio
    of an independent neighbour adds no bias and cancels the part of the noise that both share.
    """
    if not dependence.independent:
        logliks = logliks.sum(axis=1, keepdims=True)
    ratios = jnp.exp(logliks - lax.stop_gradient(logliks))
    axis = 1 if dependence.identical else 0
    return ratios if ratios.shape[axis] == 1 else 1 + ratios - jnp.roll(ratios, 1, axis)


def _refusing_gradients(design: Design, hidden: frozenset[int]) -> Design:
    """The design, where a derivative that the likelihood ratio would miss is an error."""
    leaves, structure = jax.tree.flatten_with_path(design)
    return jax.tree.unflatten(
        structure,
        [
            _refusing(path[-1].key, leaf) if i in hidden else leaf
            for i, (path, leaf) in enumerate(leaves)
        ],
    )


def _refusing(name: str, value: Array) -> Array:
    def refuse(*_: Any) -> Any:
        raise ModelError(
            f"the information cannot be differentiated with respect to {name!r}: the draws do not "
            "move smoothly with it, and the likelihood does not read it. Make it a column of the "
            "design that the likelihood reads, or compare values of it with a common seed."
        )

    same = jax.custom_jvp(lambda value: value)
    same.defjvp(refuse)
    return same(value)
