"""One fit or many in a single form, and running things again on their datasets."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import compiled, is_tracing, kept
from jaxest.engine.intake import Batch
from jaxest.errors import ModelError, require_float64
from jaxest.fitting import Fit
from jaxest.fitting.problem import Method, Outcome, Problem
from jaxest.fitting.solver import BatchFitter, Fitter, fitter_for
from jaxest.fitting.status import Cause, Status
from jaxest.models import Array, Layout, Model, Sample, overlay
from jaxest.models.arrays import namespace

# With these statuses the values are estimates; with the others, only where a search stopped.
ESTIMATED = (Status.CONVERGED, Status.BOUNDARY, Status.NONREGULAR)
# Log-likelihoods closer than this are equal. Out at a limit, such as a negative binomial's size of
# 1e8, rounding is far larger.
_SAME_HEIGHT, _SAME_HEIGHT_AT_A_LIMIT = 1e-4, 5e-3


class Part(NamedTuple):
    """Datasets of one shape: number `indices[i]` is `read(items[i], shared)`.

    Compiled code is found again by `read`, so it must not be made anew for each call.
    """

    indices: np.ndarray
    items: Any
    shared: Any
    read: Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Fitted:
    """Fits along a leading axis, which has length 1 for a single fit.

    Attributes:
        data: A single fit's sample, or else the parts of a batch.
    """

    model: Model
    layout: Layout
    method: Method
    outcome: Outcome
    data: tuple[Any, ...] | list[Part] | None

    @classmethod
    def of(cls, fit: Fit) -> Fitted:
        """From a user's argument. Arrays are JAX's inside a transformation, and else NumPy's."""
        require_float64()
        if not isinstance(fit, Fit):
            raise ModelError(f"expected the result of je.fit, not {type(fit).__name__}.")
        xp: Any = jnp if is_tracing() else np
        outcome = Outcome(*map(xp.asarray, fit.outcome))
        data: Any = fit.sample
        if outcome.loglik.ndim > 1:
            raise ModelError("the fits have several leading axes. Work on them inside jax.vmap.")
        if not fit.is_batch:
            outcome = Outcome(*(array[None] for array in outcome))
        elif isinstance(fit.source, Batch):
            shared = fit.source.shared
            data = [Part(g.indices, g.sample, shared, _overlaid) for g in fit.source.groups]
        else:
            data = [Part(np.arange(len(fit)), fit.sample, {}, _overlaid)]
        return cls(fit.model, fit.layout, fit.method, outcome, data)

    @property
    def count(self) -> int:
        """The number of fits."""
        return len(self.outcome.loglik)

    @property
    def has_height(self) -> Array:
        """bool[count]: whether the log-likelihood reached its supremum, be it only in a limit."""
        return has_height(self.outcome.causes)

    def fitter(self, layout: Layout | None = None, *, starts: int = 1) -> Fitter:
        """The fitter for refits: by Newton's method, from the start that it is given."""
        layout = self.layout if layout is None else layout
        method = Method(starts=starts, missing=self.method.missing)
        return fitter_for(self.model, layout, (True,) * len(layout.names), method)

    def paired(self, other: Fitted) -> Fitted:
        """These fits, with each sample replaced by the pair of it and the other fit's."""
        if not isinstance(self.data, list) or not isinstance(other.data, list):
            return replace(self, data=(self.data, other.data))
        parts = []
        for a, b in itertools.product(self.data, other.data):
            indices, *places = np.intersect1d(a.indices, b.indices, return_indices=True)
            if len(indices):
                items = _take(a.items, places[0]), _take(b.items, places[1])
                parts.append(Part(indices, items, (a.shared, b.shared), _both_overlaid))
        return replace(self, data=parts)

    def map(self, function: Callable[..., Any], static: Hashable, own: Any, *shared: Any) -> Any:
        """`function(static, sample, own[i], *shared)` for each dataset; zeros for an unread one."""
        if isinstance(self.data, list) and self.data:
            return self._over_parts(
                partial(_mapper, function, static), np.arange(self.count), own, shared
            )
        if not self.data:
            raise ModelError("no dataset behind the fit could be read; see its .message.")
        xp = jnp if is_tracing() else np
        found = _compiled(function, static)(self.data, jax.tree.map(lambda a: a[0], own), *shared)
        return jax.tree.map(lambda array: xp.array(array)[None], found)

    def refit(
        self,
        fitter: Fitter,
        pose: Callable[..., Problem],
        which: np.ndarray,
        own: Any,
        *shared: Any,
    ) -> Outcome:
        """Fit `pose(sample, own[i], *shared)` for dataset `which[i]`, which may come repeatedly."""
        if isinstance(self.data, list):
            return self._over_parts(partial(_refitter, fitter, pose), which, own, shared)
        rows = (jax.tree.map(lambda a, i=i: a[i], own) for i in range(len(which)))
        each = [fitter.solve(pose(self.data, row, *shared)) for row in rows]
        return Outcome(*map(np.stack, zip(*each, strict=True)))

    def _over_parts(self, runner: Any, which: np.ndarray, own: Any, shared: Any) -> Any:
        assert isinstance(self.data, list)
        whole = None
        for part in self.data:
            if np.array_equal(part.indices, which):
                return runner(part.read)((part.items, own), part.shared, *shared)
            place = np.full(self.count, -1)
            place[part.indices] = np.arange(len(part.indices))
            here = np.flatnonzero(place[which] >= 0)
            if not len(here):
                continue
            items = _take(part.items, place[which[here]]), _take(own, here)
            found = runner(part.read)(items, part.shared, *shared)
            if whole is None:
                whole = jax.tree.map(lambda a: np.zeros((len(which), *a.shape[1:]), a.dtype), found)
            whole = jax.tree.map(partial(placed, where=here), whole, found)
        return whole


def placed(whole: Array, part: Array, where: np.ndarray) -> Array:
    """`whole` with `part` at these rows; in place, for NumPy."""
    if namespace(whole, part) is jnp:
        return jnp.asarray(whole).at[where].set(part)
    whole[where] = part
    return whole


def has_height(causes: Array) -> Array:
    """Whether fits with these causes [..., m] are at their supremum, be it only in a limit."""
    return causes.max(axis=-1) <= int(Cause.RISING)


def height_tolerance(loglik: Array, causes: Array) -> Array:
    """How far the log-likelihoods of fits with these causes [..., m] may be from the supremum."""
    at_limit = causes.max(axis=-1) == int(Cause.RISING)
    own = namespace(causes).where(at_limit, _SAME_HEIGHT_AT_A_LIMIT, _SAME_HEIGHT)
    return own + 1e-13 * abs(loglik)


def restart(layout: Layout, outcome: Outcome) -> Array:
    """Entries [..., m] to start a refit from.

    They are the estimates, except that a coordinate which ran to an edge or a limit goes back to
    where it started, since the likelihood is flat out there.
    """
    xp, causes = namespace(outcome.values), outcome.causes
    gone = (causes == int(Cause.EDGE)) | (causes >= int(Cause.RISING))
    if not layout.free_names or (xp is np and not gone.any()):
        return outcome.values
    with np.errstate(all="ignore"):
        u = xp.where(gone[..., layout.free_index], outcome.origin, outcome.u)
        inside = layout.flatten(layout.constrain(u, outcome.values))
    return xp.where(gone.any(axis=-1, keepdims=True), inside, outcome.values)


def refitted(fit: Fit, start: Array) -> Fit:
    """A single fit done again, with its own covariance, from these entries [m]."""
    assert fit.sample is not None
    method = replace(fit.method, optimizer=None, starts=1, max_steps=None)
    fitter = fitter_for(fit.model, fit.layout, (True,) * len(start), method)
    return replace(
        fit, outcome=fitter.solve(Problem(fit.sample, start)), given=start, method=method
    )


def _take(tree: Any, rows: np.ndarray) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


def _overlaid(sample: Sample, shared: dict[Any, Array]) -> Sample:
    return sample._replace(columns=overlay(sample.columns, shared))


def _both_overlaid(samples: tuple[Sample, ...], shared: tuple[Any, ...]) -> tuple[Sample, ...]:
    return tuple(map(_overlaid, samples, shared, strict=True))


@kept
def _compiled(function: Callable[..., Any], static: Hashable) -> Callable[..., Any]:
    return compiled(partial(function, static))


def _on_item(function: Any, read: Any, item: Any, common: Any, *shared: Any) -> Any:
    return function(read(item[0], common), item[1], *shared)


@kept
def _mapper(function: Callable[..., Any], static: Hashable, read: Any) -> Batched:
    return Batched(partial(_on_item, partial(function, static), read))


@kept
def _refitter(fitter: Fitter, pose: Callable[..., Problem], read: Any) -> BatchFitter:
    return BatchFitter(fitter, partial(_on_item, pose, read))
