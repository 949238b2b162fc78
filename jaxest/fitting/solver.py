"""Running the passes: on one dataset, inside a trace, or over a batch.

Every dataset takes the fast pass. Those that it leaves pending take later passes, each compiled
when one first needs it. All three ways run the same passes, so they reach the same verdict.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import compiled, is_tracing, kept, rarely
from jaxest.engine.plans import require_memory
from jaxest.fitting.careful import careful_pass
from jaxest.fitting.problem import Method, Outcome, Problem, Setup, Stage
from jaxest.fitting.quick import quick_pass
from jaxest.fitting.rescue import rescue_pass
from jaxest.fitting.search import search_pass
from jaxest.fitting.starts import best_of
from jaxest.models import Array, Layout, Model

_LATER_PASSES = {Stage.RESCUE: rescue_pass, Stage.CAREFUL: careful_pass, Stage.SEARCH: search_pass}
# The solver holds about this many k x k matrices at once.
_MATRICES = 16


class Fitter:
    """Fits one model, with one set of held parameters, by one method."""

    def __init__(self, setup: Setup) -> None:
        size = len(setup.layout.names)
        require_memory(
            8.0 * _MATRICES * size**2, f"the Hessian of {size:,} parameters", "Fit fewer of them."
        )
        self.setup = setup
        self._quick = compiled(self.quick)
        self._later = {stage: compiled(partial(self.later, stage)) for stage in _LATER_PASSES}
        self._each_start = BatchFitter(self, lambda _, problem: problem)
        self._traced = jax.jit(self._solve_traced)

    def quick(self, problem: Problem, start: Array | None = None) -> Array:
        """The fast pass, with its outcome packed."""
        return quick_pass(self.setup, problem, start).packed()

    def later(self, stage: Stage, packed: Array, problem: Problem) -> Array:
        """A later pass, from one packed outcome to the next."""
        return _LATER_PASSES[stage](self.setup, self.unpacked(packed), problem).packed()

    def unpacked(self, packed: Array) -> Outcome:
        """The outcomes in packed vectors [..., size]."""
        return Outcome.unpacked(self.setup.layout, packed)

    def solve(self, problem: Problem) -> Outcome:
        """The outcome in NumPy, or in JAX inside a transformation."""
        if is_tracing():
            return self._traced(problem)
        if self.setup.method.starts > 1:
            return Outcome(*(array[0] for array in self._each_start(np.zeros(1), problem)))
        packed = np.asarray(self._quick(problem))
        while (outcome := self.unpacked(packed)).pending:
            packed = np.asarray(self._later[Stage(int(outcome.pending))](packed, problem))
        return outcome

    def _solve_traced(self, problem: Problem) -> Outcome:
        def next_pass(packed: Array) -> Array:
            for stage in _LATER_PASSES:
                needed = self.unpacked(packed).pending == stage
                packed = rarely(needed, partial(self.later, stage), packed, problem)
            return packed

        def from_start(start: Array | None) -> Outcome:
            packed = self.quick(problem, start)
            if self.setup.layout.free_names:
                packed = lax.while_loop(lambda p: self.unpacked(p).pending > 0, next_pass, packed)
            return self.unpacked(packed)

        starts = self.setup.method.starts
        return from_start(None) if starts == 1 else best_of(lax.map(from_start, jnp.arange(starts)))


_kept_fitter = kept(Fitter)


def fitter_for(model: Model, layout: Layout, given: tuple[bool, ...], method: Method) -> Fitter:
    """The fitter, with whatever it has compiled. `given` marks entries whose start was given."""
    return _kept_fitter(
        Setup(model, layout, given if model.start else (False,) * len(given), method)
    )


class BatchFitter:
    """Fits `make_problem(item, *shared)` for every item. Keep it, as one keeps a `Batched`.

    A later pass makes its problem again from the item, so simulated data is never stored.
    """

    def __init__(self, fitter: Fitter, make_problem: Callable[..., Problem]) -> None:
        def quick(entry: Any, *shared: Any) -> Array:
            item, start = entry
            return fitter.quick(make_problem(item, *shared), start)

        def later(stage: Stage, entry: Any, *shared: Any) -> Array:
            item, packed = entry
            return fitter.later(stage, packed, make_problem(item, *shared))

        self._fitter, self._make_problem = fitter, make_problem
        self._quick = Batched(quick, by_column=True)
        self._later = {
            stage: Batched(partial(later, stage), uneven=True) for stage in _LATER_PASSES
        }

    def __call__(
        self, items: Any, *shared: Any, progress: Callable[[int], Any] | None = None
    ) -> Outcome:
        """The outcomes along a leading axis; `progress(count)` follows the fast pass."""
        if is_tracing():
            return jax.vmap(lambda item: self._fitter.solve(self._make_problem(item, *shared)))(
                items
            )
        starts = self._fitter.setup.method.starts
        if starts == 1:
            return self._finish(
                self._quick((items, None), *shared, progress=progress), items, shared
            )
        count = len(jax.tree.leaves(items)[0])
        # Start by start, so that no dataset is copied, unless there are too few to share out.
        if count < starts:
            repeated = jax.tree.map(lambda a: np.repeat(a, starts, axis=0), items)
            entries = (repeated, np.tile(np.arange(starts), count))
            flat = self._finish(self._quick(entries, *shared), repeated, shared)
            outcomes = Outcome(*(a.reshape(count, starts, *a.shape[1:]) for a in flat))
        else:
            each = [
                self._finish(self._quick((items, np.full(count, start)), *shared), items, shared)
                for start in range(starts)
            ]
            outcomes = Outcome(*(np.stack(arrays, axis=1) for arrays in zip(*each, strict=True)))
        if progress:
            progress(count)
        return best_of(outcomes)

    def _finish(self, packed: np.ndarray, items: Any, shared: tuple[Any, ...]) -> Outcome:
        while (outcomes := self._fitter.unpacked(packed)).pending.any():
            stage = Stage(outcomes.pending[outcomes.pending > 0].min())
            which = np.flatnonzero(outcomes.pending == stage)
            entries = jax.tree.map(operator.itemgetter(which), (items, packed))
            packed[which] = self._later[stage](entries, *shared)
        return outcomes
