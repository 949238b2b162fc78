"""Running the passes: on one dataset, inside a trace, or over a batch.

Every dataset takes the fast pass. Those that it leaves pending take later passes, each compiled only
when one first needs it. All three ways run the same passes, so they reach the same verdict.
"""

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
from jaxest.models import Layout, Model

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
        self.later = {stage: partial(run, setup) for stage, run in _LATER_PASSES.items()}
        self._quick = compiled(partial(quick_pass, setup))
        self._later = {stage: compiled(run) for stage, run in self.later.items()}
        self._each_start = BatchFitter(self, lambda _, problem: problem)
        self._traced = jax.jit(self._solve_traced)

    def solve(self, problem: Problem) -> Outcome:
        """The outcome in NumPy, or in JAX inside a transformation."""
        if is_tracing():
            return self._traced(problem)
        if self.setup.method.starts > 1:
            return Outcome(*(array[0] for array in self._each_start(np.zeros(1), problem)))
        outcome = Outcome(*map(np.asarray, self._quick(problem)))
        while outcome.pending:
            run = self._later[Stage(int(outcome.pending))]
            outcome = Outcome(*map(np.asarray, run(outcome, problem)))
        return outcome

    def _solve_traced(self, problem: Problem) -> Outcome:
        def next_pass(outcome: Outcome) -> Outcome:
            for stage, run in self.later.items():
                outcome = rarely(outcome.pending == stage, run, outcome, problem)
            return outcome

        def from_start(start: Any) -> Outcome:
            outcome = quick_pass(self.setup, problem, start)
            if not self.setup.layout.free_names:
                return outcome
            return lax.while_loop(lambda o: o.pending != Stage.DONE, next_pass, outcome)

        starts = self.setup.method.starts
        return from_start(None) if starts == 1 else best_of(lax.map(from_start, jnp.arange(starts)))


@kept
def fitter_for(model: Model, layout: Layout, given: tuple[bool, ...], method: Method) -> Fitter:
    """The fitter, with whatever it has compiled. `given` marks entries whose start was given."""
    return Fitter(Setup(model, layout, given if model.start else (False,) * len(given), method))


class BatchFitter:
    """Fits `make_problem(item, *shared)` for every item. Keep it, as one keeps a `Batched`.

    A later pass makes its problem again from the item, so simulated data is never stored.
    """

    def __init__(self, fitter: Fitter, make_problem: Callable[..., Problem]) -> None:
        self._setup = setup = fitter.setup

        def quick(entry: Any, *shared: Any) -> Outcome:
            item, start = entry
            return quick_pass(setup, make_problem(item, *shared), start)

        def later(run: Callable[..., Outcome], entry: Any, *shared: Any) -> Outcome:
            item, outcome = entry
            return run(outcome, make_problem(item, *shared))

        self._fitter, self._make_problem = fitter, make_problem
        self._quick = Batched(quick)
        self._later = {
            stage: Batched(partial(later, run), uneven=True) for stage, run in fitter.later.items()
        }

    def __call__(
        self, items: Any, *shared: Any, progress: Callable[[int], Any] | None = None
    ) -> Outcome:
        """The outcomes along a leading axis; `progress(count)` follows the fast pass."""
        if is_tracing():
            return jax.vmap(lambda item: self._fitter.solve(self._make_problem(item, *shared)))(
                items
            )
        starts = self._setup.method.starts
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

    def _finish(self, outcomes: Outcome, items: Any, shared: tuple[Any, ...]) -> Outcome:
        while outcomes.pending.any():
            stage = Stage(outcomes.pending[outcomes.pending > 0].min())
            which = np.flatnonzero(outcomes.pending == stage)
            entries = jax.tree.map(lambda array, which=which: array[which], (items, outcomes))
            for whole, part in zip(outcomes, self._later[stage](entries, *shared), strict=True):
                whole[which] = part
        return outcomes
