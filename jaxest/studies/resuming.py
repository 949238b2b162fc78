"""Taking a study up from its store, once it is sure that the store holds this study."""

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from jaxest.engine.fingerprints import Fingerprint, fingerprint
from jaxest.errors import ModelError
from jaxest.estimators.readings import USABLE
from jaxest.studies.cells import Cell
from jaxest.studies.manifests import Manifest
from jaxest.studies.planning import Plan
from jaxest.studies.records import Block, Key
from jaxest.studies.stores import Store
from jaxest.tables import list_names

# When fingerprints cannot tell, this many replicates of each stored cell are computed again.
_REPEATED = 32
# As a share of a column's spread: above what a solver's tolerance leaves, below any real change.
_ROUNDING = 1e-5
# Two true values are meant to be one if they differ by less than this share, as fits on two
# machines do, or if one is zero and the other is what a sum such as 0.1 + 0.2 - 0.3 leaves.
_SAME_VALUE, _SAME_AS_ZERO = 1e-9, 1e-15


def resume(
    plan: Plan, store: Store, records: dict[str, Block]
) -> tuple[Manifest, dict[str, list[tuple[int, int]]]]:
    """The store's manifest and each cell's missing stretches. Stored ones go into `records`."""
    prints, stored = _fingerprints(plan), store.manifest()
    doubts = _require_same_study(stored, plan, prints) if stored else []
    missing = store.fill(records)
    if doubts:
        have = {name: own[0][0] if own else records[name].stop for name, own in missing.items()}
        _require_same_records(plan, records, have, doubts)
    if stored is None:
        return Manifest(plan.protocol, prints, {}), missing
    return Manifest(stored.protocol, prints | stored.fingerprints, stored.entries), missing


def _fingerprints(plan: Plan) -> dict[str, Fingerprint]:
    """The fingerprint of each part of a study that decides its records, by its name in messages."""
    experiment = plan.experiment
    model = experiment.task.model
    parts = {
        "the log-likelihood": (model.loglik, model.per),
        "the declaration of the parameters": (model.params, model.start, model.support),
        "the simulator": (model.simulate, experiment.trials.simulator),
        "the prior": experiment.trials.prior,
        "the design": plan.design,
        **{f"estimator {name!r}": one for name, one in experiment.estimators},
        **{f"target {name!r}": one for name, one in experiment.task.targets},
        **{f"statistic {name!r}": one for name, one in experiment.statistics},
    }
    for setup in plan.setups:
        # The same function of n may give other covariates, if it draws them without a seed.
        if callable(plan.design):
            parts[f"the design at n = {setup.cell.n}"] = setup.design.columns
        for name, value in setup.design.settings.items():
            if callable(value):
                parts[f"setting {name}={setup.cell.settings[name]}"] = value
    return {name: fingerprint(part) for name, part in parts.items()}


def _require_same_study(stored: Manifest, plan: Plan, prints: dict[str, Fingerprint]) -> list[str]:
    """Refuse a call that surely differs from the stored study. Returns what else may differ."""
    if changes := list(_changes(stored, plan, prints)):
        raise _refusal("; ".join(changes))
    versions = stored.protocol.versions
    doubts = [name for name, own in prints.items() if stored.fingerprints.get(name, own) != own]
    return doubts + [
        f"the version of {name} ({versions.get(name)} then, {version} now)"
        for name, version in plan.protocol.versions.items()
        if versions.get(name) != version
    ]


def _changes(stored: Manifest, plan: Plan, prints: dict[str, Fingerprint]) -> Iterator[str]:
    old, new = stored.protocol, plan.protocol
    for name in ("seed", "level", "parameters", "known", "estimators", "targets", "statistics"):
        before, now = getattr(old, name), getattr(new, name)
        if name in ("estimators", "targets", "statistics"):
            before, now = sorted(before), sorted(now)
        if before != now:
            yield f"it has {name}={before!r}, and this call {now!r}"
    knobs = sorted(next(iter(stored.entries.values())).cell.settings)
    if knobs != sorted(plan.setups[0].cell.settings):
        yield f"it has the settings {knobs}, and this call {sorted(plan.setups[0].cell.settings)}"
    yield from islice(_near_misses(stored, plan), 1)
    # Bytecode changes between releases of Python, and libraries' closures between theirs.
    if old.versions == new.versions:
        for name, own in prints.items():
            if stored.fingerprints.get(name, own).code != own.code:
                yield f"{name} has changed"


def _near_misses(stored: Manifest, plan: Plan) -> Iterator[str]:
    """The new cells that are stored ones but for rounding, which would all be computed again."""
    asked = {setup.cell.id: setup.cell for setup in plan.setups}
    left = [entry.cell for name, entry in stored.entries.items() if name not in asked]

    def described(cell: Cell) -> dict[str, Any]:
        values = zip(plan.protocol.parameters, cell.values or (), strict=False)
        return {f"true {k}": v for k, v in values} | dict(cell.settings)

    olds = [described(cell) for cell in left]
    news = (described(cell) for name, cell in asked.items() if name not in stored.entries)
    for new, old in product(news, olds):
        apart = [name for name in new if new[name] != old.get(name)]
        if apart and all(_is_rounding(new[name], old.get(name)) for name in apart):
            name = apart[0]
            yield f"it has {name} = {old[name]!r}, and this call the nearby {new[name]!r}"


def _is_rounding(a: Any, b: Any) -> bool:
    if not (isinstance(a, float) and isinstance(b, float)):
        return False
    return math.isclose(a, b, rel_tol=_SAME_VALUE, abs_tol=0.0 if a and b else _SAME_AS_ZERO)


def _require_same_records(
    plan: Plan, records: dict[str, Block], have: dict[str, int], doubts: list[str]
) -> None:
    """Settle doubts by computing again the first of the `have` stored replicates of each cell."""
    doubted = f"{', '.join(doubts)} may have changed"
    setups = {setup.cell.id: setup for setup in plan.setups if have[setup.cell.id]}
    if not setups:
        raise _refusal(f"{doubted}, and the call has no stored cell on which to check. Add one")
    for name, setup in setups.items():
        count = min(have[name], _REPEATED)
        fresh, old = plan.experiment.run(setup, 0, count), records[name]
        differing = {
            key.estimator or key.name
            for key in fresh.columns.keys() | old.columns.keys()
            if not _agree(_head(fresh, key, count), _head(old, key, count))
        }
        if differing:
            raise _refusal(
                f"{doubted}, and {list_names(sorted(differing))} now gives other results"
            )


def _head(block: Block, key: Key, count: int) -> np.ndarray:
    """A column's first values. Where a search failed, its end is chance, and does not count."""
    values = block.columns.get(key, np.full(count, np.nan))[:count]
    if not (key.estimator and key.name):
        return values
    status = block.columns[Key("status", "", key.estimator)][:count]
    return np.where(USABLE[status], values, np.nan)


def _agree(fresh: np.ndarray, old: np.ndarray) -> bool:
    finite = old[np.isfinite(old)].astype(float)
    spread = np.median(np.abs(finite - np.median(finite))) if len(finite) else 0.0
    return np.allclose(
        fresh,
        old,
        rtol=_ROUNDING**2 if spread else _ROUNDING,
        atol=_ROUNDING * spread,
        equal_nan=True,
    )


def _refusal(reason: str) -> ModelError:
    return ModelError(
        f"the store holds a different study: {reason}. Results are never mixed, so name another "
        "folder as store=, or undo the change."
    )
