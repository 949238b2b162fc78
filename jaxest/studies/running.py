"""Running a Monte Carlo study: plan its cells, find what is missing, compute it, keep it."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

lazy from tqdm import tqdm

from jaxest.engine.plans import require_memory
from jaxest.errors import ModelError, require_float64
from jaxest.models import Data, Model
from jaxest.models.mistakes import with_short_errors
from jaxest.studies.cells import Cell, read_count
from jaxest.studies.datasets import dataset
from jaxest.studies.local import Job, compilations, run_locally, side_by_side
from jaxest.studies.manifests import Entry, Manifest
from jaxest.studies.outcomes import CellResult
from jaxest.studies.planning import Plan, make_plan
from jaxest.studies.records import Block
from jaxest.studies.remote import run_remotely
from jaxest.studies.results import Study
from jaxest.studies.resuming import resume
from jaxest.studies.stores import Store, opened
from jaxest.studies.yardsticks import yardstick_for

# A run that ends sooner than this shows no progress bar unless asked.
_QUIET_SECONDS = 2.0


@with_short_errors
def study(
    model: Model,
    truth: Any,
    *,
    n: Any = None,
    design: Any = None,
    settings: Mapping[str, Any] | None = None,
    known: Any = (),
    replicates: int = 10_000,
    seed: Any = 0,
    estimators: Mapping[str, Any] | None = None,
    targets: Mapping[str, Callable[..., Any]] | None = None,
    statistics: Mapping[str, Callable[..., Any]] | None = None,
    level: float = 0.95,
    data_from: Any = None,
    store: str | os.PathLike[str] | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Study:
    """Simulate many datasets, estimate from each, and measure the estimates against the truth.

    Truths, sizes and settings are crossed into cells. Replicate i of a cell depends only on the
    seed, the cell's values and i. A replicate that fails is counted and never drawn again.

    Args:
        model: The model, which simulates the data and gives the bound.
        truth: A dict of parameters; a list of them; or a function of a key, which draws the truth
            anew for each replicate, so that the MSE is the Bayes risk.
        n: A sample size, or a list of them.
        design: Covariates, which fix n, or a function of n that returns them.
        settings: Knobs of the simulator, each a value or a list of values.
        known: Names of parameters held at the truth, in the fits and in the bound.
        replicates: The number of datasets in each cell.
        seed: A whole number, or a JAX key.
        estimators: Name to estimator; by default {"mle": je.MLE()}. All see the same datasets.
        targets: Name to function of the parameters. Every parameter is a target already.
        statistics: Name to function of the data that has no true value, such as a rejection.
        level: The coverage that intervals should have.
        data_from: A simulator to use in place of the model's. No bound is then quoted.
        store: A folder that keeps finished blocks. The same call resumes from it, and one with
            more replicates or more cells computes only those.
        executor: A `concurrent.futures.Executor` whose workers compute the replicates.
        progress: Whether to show a bar. By default, on long runs in a terminal or notebook.
    """
    require_float64()
    replicates = read_count(replicates)
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise ModelError(f"executor must be a concurrent.futures.Executor, not {executor!r}.")
    plan = make_plan(
        model,
        truth,
        n=n,
        design=design,
        settings=settings,
        known=known,
        seed=seed,
        estimators=estimators,
        targets=targets,
        statistics=statistics,
        level=level,
        data_from=data_from,
    )
    columns = len(plan.protocol.targets) * len(plan.protocol.estimators) + len(statistics or ())
    require_memory(
        8.0 * replicates * len(plan.setups) * columns,
        f"recording {replicates:,} replicates in each of {len(plan.setups):,} cells",
        "Ask for fewer, or study the cells one call at a time.",
    )
    with nullcontext() if store is None else opened(store) as kept:
        results = _complete(plan, replicates, kept, executor, progress)
    return Study(results, partial(_redraw, plan))


def _complete(
    plan: Plan, replicates: int, store: Store | None, executor: Any, progress: bool | None
) -> tuple[CellResult, ...]:
    """Every cell's result, from the store where it has them."""
    experiment, setups = plan.experiment, {setup.cell.id: setup for setup in plan.setups}
    records = {name: Block(0, replicates) for name in setups}
    manifest, missing = Manifest(plan.protocol, {}, {}), {n: [(0, replicates)] for n in setups}
    if store:
        manifest, missing = resume(plan, store, records)
    jobs = [Job(setup, *gap) for name, setup in setups.items() for gap in missing[name]]

    yardsticks = {name: entry.yardstick for name, entry in manifest.entries.items()}
    new = [name for name in setups if name not in yardsticks]
    bounds = ((name, yardstick_for(experiment, setups[name])) for name in new)
    calls = [] if executor else compilations(experiment, jobs)
    side_by_side([partial(yardsticks.update, bounds), *calls])

    blocks = run_remotely(executor, experiment, jobs) if executor else run_locally(experiment, jobs)
    entries = [Entry(setup.cell, yardsticks[name], replicates) for name, setup in setups.items()]
    total = replicates * len(setups)
    done = total - sum(job.stop - job.start for job in jobs)
    with _progress(total, done, progress) as advance, closing(blocks):
        for setup, block in store.keeping(blocks, manifest.extended(entries)) if store else blocks:
            records[setup.cell.id].absorb(block)
            advance(block.stop - block.start)
    return tuple(
        CellResult(plan.protocol, s.cell, yardsticks[s.cell.id], records[s.cell.id])
        for s in plan.setups
    )


def _redraw(plan: Plan, cell: Cell, index: int) -> Data:
    setup = next(setup for setup in plan.setups if setup.cell is cell)
    return dataset(plan.experiment.trials, setup, index)


@contextmanager
def _progress(total: int, done: int, wanted: bool | None) -> Iterator[Callable[[int], Any]]:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield lambda _: None
        return
    delay = 0 if wanted else _QUIET_SECONDS
    options = {"unit": " replicates", "unit_scale": True, "leave": False}
    with tqdm(total=total, initial=done, delay=delay, **options) as bar:
        yield bar.update
