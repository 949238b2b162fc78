"""What an estimator returns, and reading that as a value and an interval for each scalar."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.errors import ModelError
from jaxest.estimators.task import Task
from jaxest.fitting.status import NAMES, Status, StatusCode
from jaxest.inference.fitted import ESTIMATED
from jaxest.models import Array, Params
from jaxest.models.arrays import namespace
from jaxest.tables import Matrix, list_names

# An estimator that is not a fit has one more way to end: it raises, or gives no finite number.
STATUSES = (*NAMES, "failed")
FAILED = len(NAMES)
# By status: whether a finite value is an estimate.
USABLE = np.isin(range(len(STATUSES)), [*ESTIMATED, FAILED])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimator's answer for one dataset, when a dict of values is not enough.

    The dicts are keyed by parameters, scalars (`"beta[1]"`) or targets. A target that is left out
    of `params` is computed from the parameters, if those that it reads are there.

    Attributes:
        params: The estimates.
        se: Standard errors. Without an interval, each gives estimate ± z·se.
        interval: Intervals, each a pair (low, high) or an array with a last axis of 2.
        status: A status's name, a fit's status, or a boolean that is true for success.
        cov: The covariance of the parameters' estimates, as a `je.Matrix`. It gives whatever
            errors and intervals are left out as a fit would, the targets' by the delta method.
    """

    params: Mapping[str, Any]
    se: Mapping[str, Any] | None = None
    interval: Mapping[str, Any] | None = None
    status: Any = None
    cov: Matrix | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Readings:
    """An estimator's answers as arrays, for the s scalars that it covers.

    Attributes:
        value: Estimates [..., s].
        se: Standard errors [..., s], NaN where one is lacking, or None if all are.
        interval: Intervals [..., s, 2], likewise.
        status: Positions [...] in `STATUSES`.
        positions: Where the s scalars are among the task's t.
        error: The first exception that an estimator on the host raised.
    """

    value: Array
    se: Array | None
    interval: Array | None
    status: Array
    positions: tuple[int, ...] = field(metadata={"static": True})
    error: str = field(default="", metadata={"static": True})


def as_estimate(answer: Any) -> Estimate:
    """A dict, an `Estimate` or a fit as an `Estimate` of arrays, with a `StatusCode`."""
    if isinstance(answer, Mapping):
        answer = Estimate(answer)
    elif not isinstance(answer, Estimate):
        if not all(hasattr(answer, name) for name in ("params", "cov", "status")):
            kind = "a bare array" if hasattr(answer, "shape") else type(answer).__name__
            raise ModelError(
                'an estimator must return a dict such as {"mu": data.mean()}, a je.Estimate or a '
                f"fit, not {kind}."
            )
        answer = Estimate(answer.params, status=answer.status, cov=answer.cov)
    if not answer.params:
        raise ModelError("an estimator returned no estimates.")
    if answer.cov is not None and not isinstance(answer.cov, Matrix):
        raise ModelError("an estimate's cov must name its rows: pass je.Matrix(values, names).")
    return Estimate(
        _arrays(answer.params, "params"),
        _arrays(answer.se, "se"),
        _arrays(answer.interval, "interval"),
        StatusCode(_status_code(answer.status)),
        answer.cov,
    )


def _arrays(given: Any, what: str) -> dict[str, Array]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ModelError(
            f"an estimate's {what} must be a dict keyed by parameters or targets, "
            f"not {type(given).__name__}."
        )
    arrays = {}
    for name, value in given.items():
        xp = namespace(*jax.tree.leaves(value))
        pair = what == "interval" and isinstance(value, tuple) and len(value) == 2
        array = xp.stack(xp.broadcast_arrays(*value), axis=-1) if pair else xp.asarray(value)
        if what == "interval" and isinstance(value, list) and array.shape == (2, 2):
            raise ModelError(
                f"an estimate's interval[{name!r}] is a list, which could hold the two ends or two "
                "intervals. Give the tuple (low, high), or an array with a last axis of 2."
            )
        if array.dtype.kind not in "biuf":
            raise ModelError(f"an estimate's {what}[{name!r}] must be real, not {array.dtype}.")
        arrays[name] = array.astype(float)
    return arrays


def _status_code(status: Any) -> Array:
    if status is None or isinstance(status, str):
        if status is not None and status not in STATUSES:
            raise ModelError(f"{status!r} is not a status. Choose from {list_names(STATUSES)}.")
        return np.int8(STATUSES.index(status or "converged"))
    code = status.code if isinstance(status, StatusCode) else status
    xp = namespace(code)
    code = xp.asarray(code)
    # A bare integer from the host is some optimiser's own code, which means something else here.
    ours = xp is jnp or isinstance(status, Status | StatusCode)
    if code.shape or code.dtype.kind not in ("biu" if ours else "b"):
        raise ModelError(
            f"an estimate's status must be a name, a fit's status or one boolean, not {status!r}."
        )
    if code.dtype == bool:
        code = xp.where(code, int(Status.CONVERGED), int(Status.NOT_CONVERGED))
    return xp.where((code >= 0) & (code < FAILED), code, FAILED).astype(np.int8)


def read(task: Task, answer: Any, values: Array) -> Readings:
    """One answer as `Readings`, in JAX. `values` [m] holds the known entries."""
    estimate, layout, m = as_estimate(answer), task.layout, len(task.layout.names)
    value, given = _place(task, estimate.params, "params", ())
    se, has_se = _place(task, estimate.se or {}, "se", ())
    interval, has_interval = _place(task, estimate.interval or {}, "interval", (2,))
    finite = jnp.isfinite(value[np.flatnonzero(given & task.wanted)]).all()
    entries = layout.wrap(jnp.where(layout.held, values, value[:m]))
    plugged = _computable(task, given, entries)

    def scalars(entries: Array) -> Array:
        params = _available(task, given, entries)
        pieces = [
            task.target(name, params) if name in plugged else jnp.zeros(len(task.positions(name)))
            for name in task.shapes
        ]
        return jnp.concatenate([entries, *pieces])

    derived = np.isin(range(len(given)), [i for name in plugged for i in task.positions(name)])
    derived &= ~given
    value = jnp.where(derived | (np.arange(len(given)) < m), scalars(entries), value)
    covered = (given | derived) & task.wanted
    if stray := np.flatnonzero((has_se | has_interval) & task.wanted & ~covered).tolist():
        raise ModelError(
            f"an estimate has an error or interval for {list_names(task.names.take(stray))}, "
            "but no value in params."
        )
    if not covered.any():
        raise ModelError("an estimator gave values only for parameters that are known.")

    own_se = has_se.any() or estimate.cov is not None
    if estimate.cov is not None:
        spread = _delta_errors(jax.jacfwd(scalars)(entries), _covariance(task, estimate.cov), m)
        se = jnp.where(has_se | ~(derived | (np.arange(len(given)) < m)), se, spread)
    wald = value[:, None] + task.z * se[:, None] * np.array([-1.0, 1.0])
    if estimate.cov is not None:
        wald = jnp.concatenate([layout.interval(entries, se[:m], task.z), wald[m:]])
    interval = jnp.where(has_interval[:, None], interval, wald)
    code = estimate.status.code
    value = jnp.where(code == FAILED, jnp.nan, value)
    status = jnp.where(finite | (code != int(Status.CONVERGED)), code, FAILED)
    kept = np.flatnonzero(covered)
    return Readings(
        value[kept],
        se[kept] if own_se else None,
        interval[kept] if own_se or has_interval.any() else None,
        status.astype(np.int8),
        tuple(kept.tolist()),
    )


def _place(
    task: Task, arrays: Mapping[str, Array], what: str, last: tuple[int, ...]
) -> tuple[Array, np.ndarray]:
    """Named arrays as one [t, *last], with NaN elsewhere, and the mask bool[t] of those given."""
    blocks = {block.name: block for block in task.layout.blocks}
    shapes = {name: block.shape for name, block in blocks.items()} | task.shapes
    whole, given = jnp.full((len(task.names), *last), jnp.nan), np.zeros(len(task.names), bool)
    for name, array in arrays.items():
        where, shape = task.positions(name), shapes.get(name, ()) + last
        if array.shape != shape:
            raise ModelError(
                f"an estimate's {what}[{name!r}] has shape {array.shape}, but must have shape "
                f"{shape}." + (" Give the pair (low, high)." if last else "")
            )
        if given[where].any():
            raise ModelError(f"an estimate's {what} gives {name!r} twice, under two names.")
        given[where] = True
        ends_first = jnp.moveaxis(array, -1, 0) if last else array
        flat = blocks[name].flatten(ends_first) if name in blocks else ends_first.reshape(*last, -1)
        whole = whole.at[where.start : where.stop].set(flat.T)
    return whole, given


def _available(task: Task, given: np.ndarray, entries: Array) -> Params:
    """The parameters of which every entry is estimated or known."""
    layout, params = task.layout, task.layout.unflatten(entries)
    there = given[: len(layout.held)] | layout.held
    return {b.name: params[b.name] for b in layout.blocks if there[b.offset : b.stop].all()}


def _computable(task: Task, given: np.ndarray, entries: Array) -> set[str]:
    """The targets that were not given, and that read only the parameters that were."""
    params, found = _available(task, given, entries), set()
    for name, function in task.targets:
        try:
            jax.eval_shape(function, params)
        except KeyError:
            continue
        if not given[task.positions(name)].all():
            found.add(name)
    return found


def _covariance(task: Task, cov: Matrix) -> Array:
    """[m, m], with zeros for known entries and NaN for those that `cov` leaves out."""
    layout = task.layout
    where = np.array([layout.positions(name).start for name in cov.names])
    whole = jnp.asarray(cov.values)
    if not np.array_equal(where, np.arange(len(layout.held))):
        whole = jnp.full((len(layout.held),) * 2, jnp.nan).at[np.ix_(where, where)].set(whole)
    return jnp.where(layout.held[:, None] | layout.held, 0.0, whole)


def _delta_errors(jacobian: Array, cov: Array, m: int) -> Array:
    """sqrt(diag(J C J')) [t], in which an entry with no error spoils only what depends on it."""
    slopes = jacobian[m:]
    products = slopes[:, :, None] * slopes[:, None, :]
    variances = jnp.where(products == 0, 0.0, products * cov).sum(axis=(1, 2))
    return jnp.sqrt(jnp.concatenate([jnp.diagonal(cov), variances]))
