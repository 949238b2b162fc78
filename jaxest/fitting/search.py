"""A search by values alone, for kinks and cliffs that run across the axes.

It is an evolution strategy that learns the shape of the region it is in (matrix adaptation, with
cumulative control of the step length). Its draws are fixed, so a fit is reproducible.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.fitting.lines import RUNGS
from jaxest.fitting.problem import Outcome, Problem, Setup, Stage
from jaxest.fitting.surface import Surface
from jaxest.random import normal

_GENERATIONS_PER_COORDINATE = 600
# The search ends when the better half of a generation is level to this share of the value.
_LEVEL = 1e-14


class _State(NamedTuple):
    mean: Array
    spread: Array  # [k, k], step length included
    path: Array
    best: Array
    top: Array
    generation: Array
    level: Array


def search_pass(setup: Setup, outcome: Outcome, problem: Problem) -> Outcome:
    """Move to the best point found, for the careful pass to judge."""
    surface, size = Surface(setup, problem), len(outcome.u)
    offspring = 16 + 4 * size
    weights = math.log((offspring + 1) / 2) - np.log(np.arange(1, offspring // 2 + 1))
    weights /= weights.sum()
    effective = 1 / np.sum(weights**2)
    # The customary learning rates: of the path, and of the spread from the path and the parents.
    path_rate = (effective + 2) / (effective + size + 5)
    line_rate = 2 / ((size + 1.3) ** 2 + effective)
    parent_rate = min(
        1 - line_rate, 2 * (effective - 2 + 1 / effective) / ((size + 2) ** 2 + effective)
    )
    identity = jnp.eye(size)

    def height(u: Array) -> Array:
        value = surface.value(u)
        return jnp.where(jnp.isfinite(value), value, -jnp.inf)

    def breed(state: _State) -> _State:
        draws = normal(jax.random.key(state.generation), (offspring, size))
        points = state.mean + draws @ state.spread.T
        values = lax.map(height, points)
        order = jnp.argsort(-values)[: len(weights)]
        parents, top = draws[order], values[order[0]]
        shift = weights @ parents
        path = (1 - path_rate) * state.path + math.sqrt(
            effective * path_rate * (2 - path_rate)
        ) * shift
        learnt = line_rate * (jnp.outer(path, path) - identity) + parent_rate * (
            parents.T * weights @ parents - identity
        )
        length = jnp.exp(path_rate / 4 * (path @ path / size - 1))
        # With no possible point among them, the generation only teaches that it went too far.
        lost = top == -jnp.inf
        return _State(
            mean=jnp.where(lost, state.best, state.mean + state.spread @ shift),
            spread=jnp.where(
                lost, state.spread / 2, length * state.spread @ (identity + learnt / 2)
            ),
            path=jnp.where(lost, 0.0, path),
            best=jnp.where(top > state.top, points[order[0]], state.best),
            top=jnp.maximum(top, state.top),
            generation=state.generation + 1,
            level=top - values[order[-1]] <= _LEVEL * (1 + jnp.abs(state.top)),
        )

    u, top = outcome.u, height(outcome.u)

    def reach(axis: Array) -> Array:
        """How far this coordinate can go, one way or the other, before losing a unit."""
        distances = np.stack([-RUNGS, RUNGS]).ravel() * jnp.maximum(jnp.abs(u @ axis), 1.0)
        near = lax.map(lambda distance: height(u + distance * axis), distances) > top - 1
        reached = jnp.where(near, jnp.abs(distances), 0.0).max()
        return jnp.clip(reached, 1e-12, 10 * jnp.maximum(jnp.abs(u @ axis), 1.0))

    spread = jnp.diag(lax.map(reach, identity))
    state = _State(u, spread, jnp.zeros(size), u, top, jnp.int32(0), jnp.bool(False))
    most = _GENERATIONS_PER_COORDINATE * size
    state = lax.while_loop(lambda s: ~s.level & (s.generation < most), breed, state)
    return outcome.updated(u=state.best, searched=True, pending=Stage.CAREFUL)
