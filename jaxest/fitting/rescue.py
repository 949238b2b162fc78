"""Finding a start at which every row is possible, when the support moves with the parameters."""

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
_MOST_SWEEPS = 6


def rescue_pass(setup: Setup, outcome: Outcome, problem: Problem) -> Outcome:
    """Move one coordinate at a time to where the fewest rows are impossible."""
    surface, layout, size = Surface(setup, problem), setup.layout, len(outcome.u)
    lengths = np.where(layout.edge_signs.any(axis=1)[:, None], _LOGARITHMIC, _LINEAR)
    moves = jnp.asarray(np.concatenate([np.zeros((size, 1)), lengths, -lengths], axis=1))

    def tally(u: Array) -> Array:
        def of_part(part: Sample) -> Array:
            terms = surface.terms(u, part)
            possible = jnp.isfinite(terms)
            return jnp.stack([jnp.sum(~possible), jnp.sum(jnp.where(possible, terms, 0.0))])

        return surface.stretches.sum(of_part)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, before, sweeps = state

        def best_move(j: Array) -> tuple[Array, Array]:
            impossible, value = lax.map(lambda move: tally(u.at[j].add(move)), moves[j]).T
            best = jnp.argmax(jnp.where(impossible == impossible.min(), value, -jnp.inf))
            return moves[j, best], jnp.stack([impossible[best], value[best]])

        found, tallies = lax.map(best_move, jnp.arange(size))
        impossible, value = tallies.T
        j = jnp.argmax(jnp.where(impossible == impossible.min(), value, -jnp.inf))
        progress = impossible[j] < before
        return u.at[j].add(found[j]), impossible[j], jnp.where(progress, sweeps + 1, _MOST_SWEEPS)

    state = (outcome.u, jnp.asarray(jnp.inf), jnp.int32(0))
    u, impossible, _ = lax.while_loop(lambda s: (s[1] > 0) & (s[2] < _MOST_SWEEPS), sweep, state)
    found = impossible == 0
    outcome = outcome.updated(u=u, origin=u, pending=jnp.where(found, Stage.CAREFUL, Stage.DONE))
    return outcome.judged(layout, jnp.where(found, Cause.STUCK, Cause.OUTSIDE))
