"""Finding a start at which every row is possible, when the support moves with the parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.fitting.problem import Outcome, Problem, Setup, Stage
from jaxest.fitting.status import Cause
from jaxest.fitting.surface import Surface
from jaxest.models import Sample

# Moves to try along each axis, nearest first: absolute ones, since the start has no unit to offer.
_LOGARITHMIC = np.concatenate([2.0 ** np.arange(-4, 2), np.arange(3.0, 47.0, 0.75)])
_LINEAR = 2.0 ** np.arange(-24, 41)
_MOST_SWEEPS = 60
# A narrow window can lie between the moves, so a few sweeps with shifted moves may gain nothing.
_PATIENCE = 6
_GOLDEN = (5**0.5 - 1) / 2


class _State(NamedTuple):
    u: Array
    impossible: Array
    sweeps: Array
    patience: Array


def rescue_pass(setup: Setup, outcome: Outcome, problem: Problem) -> Outcome:
    """Move one coordinate at a time to where the fewest rows are impossible."""
    surface, layout, size = Surface(setup, problem), setup.layout, len(outcome.u)
    logarithms = layout.bounded
    lengths = np.where(logarithms[:, None], _LOGARITHMIC, _LINEAR)
    moves = np.concatenate([np.zeros((size, 1)), lengths, -lengths], axis=1).ravel()
    axes, widenings = np.repeat(np.arange(size), len(moves) // size), np.zeros(len(moves))
    if logarithms.any():
        # A window may have to move and to widen at once, so locations also move with the scales.
        located = ~logarithms[axes]
        widenings = np.append(widenings, np.log1p(4 * np.abs(moves[located])))
        axes, moves = np.append(axes, axes[located]), np.append(moves, moves[located])

    def moved(u: Array, factor: Any, move: Array) -> Array:
        axis, length, widening = (jnp.asarray(a)[move] for a in (axes, moves, widenings))
        return u.at[axis].add(factor * length) + widening * logarithms

    def around(function: Callable[[Array], Array], u: Array, factor: Any) -> Array:
        return lax.map(lambda move: function(moved(u, factor, move)), jnp.arange(len(moves)))

    def tally(u: Array) -> Array:
        def of_part(part: Sample) -> Array:
            terms = surface.terms(u, part)
            possible = jnp.isfinite(terms)
            return jnp.stack([jnp.sum(~possible), jnp.sum(jnp.where(possible, terms, 0.0))])

        return surface.stretches.sum(of_part)

    def hopeless(u: Array) -> Array:
        """Whether no move helps the first impossible row. This is quick however long the data."""
        if setup.model.per == "dataset":
            return jnp.bool(False)
        first = jnp.argmin(jnp.isfinite(surface.terms(u, problem.sample)))
        row = jax.tree.map(lambda column: column[first][None], problem.sample)
        return ~jnp.isfinite(around(lambda u: surface.terms(u, row), u, 1.0)).any()

    def sweep(state: _State) -> _State:
        factor = 2.0 ** (state.sweeps * _GOLDEN % 1)
        impossible, value = around(tally, state.u, factor).T
        best = jnp.argmax(jnp.where(impossible == impossible.min(), value, -jnp.inf))
        u = moved(state.u, factor, best)
        patience = jnp.where(impossible[best] < state.impossible, _PATIENCE, state.patience - 1)
        return _State(u, impossible[best], state.sweeps + 1, jnp.where(hopeless(u), 0, patience))

    def unfinished(state: _State) -> Array:
        return (state.impossible > 0) & (state.patience > 0) & (state.sweeps < _MOST_SWEEPS)

    # If no row is possible the start is at fault, and must move before a bad row can be told.
    somewhere = jnp.isfinite(surface.terms(outcome.u, problem.sample)).any()
    patience = jnp.where(somewhere & hopeless(outcome.u), 0, _PATIENCE)
    state = lax.while_loop(
        unfinished, sweep, _State(outcome.u, jnp.asarray(jnp.inf), jnp.zeros(()), patience)
    )
    found = state.impossible == 0
    pending = jnp.where(found, Stage.CAREFUL, Stage.DONE)
    outcome = outcome.updated(u=state.u, origin=state.u, pending=pending)
    return outcome.judged(layout, jnp.where(found, Cause.STUCK, Cause.OUTSIDE))
