"""What the solver is given, and what it gives back."""

import math
import numbers
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxest.engine.compiling import kept
from jaxest.errors import ModelError
from jaxest.fitting.status import STATUS_OF, Cause, Status
from jaxest.models import Array, Layout, Model, Sample
from jaxest.tables import suggest

COVARIANCES = ("observed", "expected", "opg", "sandwich")
# In standard errors. The last step is taken too, so estimates are good to about its square, and
# standard errors to about this.
TOLERANCE = 1e-7
# Beyond this, a likelihood that only levels off could pass for one with a maximum.
LOOSEST_TOLERANCE = 1e-3
NEWTON_STEPS = 5_000
OPTIMISER_STEPS = 20_000


class Problem(NamedTuple):
    """One dataset, and the entries [m] to start from or hold."""

    sample: Sample
    values: Array


@dataclass(frozen=True)
class Method:
    """How to fit. The attributes are `fit`'s options of the same names."""

    optimizer: Any = None
    cov: str = "observed"
    starts: int = 1
    max_steps: int | None = None
    tol: float = TOLERANCE
    missing: str = "raise"

    def __post_init__(self) -> None:
        optimizer = self.optimizer
        if optimizer is not None and not (
            hasattr(optimizer, "init") and hasattr(optimizer, "update")
        ):
            raise ModelError(
                "optimizer must be an optax transformation such as optax.adam(0.05), or None for "
                f"Newton's method, not {optimizer!r}."
            )
        if not isinstance(self.cov, str) or self.cov not in COVARIANCES:
            raise ModelError(f"there is no cov={self.cov!r}. {suggest(self.cov, COVARIANCES)}")
        for name, count, least in (("starts", self.starts, 1), ("max_steps", self.step_limit, 0)):
            if not isinstance(count, numbers.Integral) or isinstance(count, bool) or count < least:
                raise ModelError(f"{name} must be a whole number, at least {least}, not {count!r}.")
        if not (isinstance(self.tol, numbers.Real) and 0 < self.tol <= LOOSEST_TOLERANCE):
            raise ModelError(
                f"tol is a distance from the maximum in standard errors, above 0 and at most "
                f"{LOOSEST_TOLERANCE}, not {self.tol!r}."
            )

    @property
    def step_limit(self) -> int:
        """`max_steps`, or the default for this kind of step."""
        default = NEWTON_STEPS if self.optimizer is None else OPTIMISER_STEPS
        return default if self.max_steps is None else self.max_steps


@dataclass(frozen=True)
class Setup:
    """All that compiled code is specific to. `given` marks the entries whose start was given."""

    model: Model
    layout: Layout
    given: tuple[bool, ...]
    method: Method


class Stage(IntEnum):
    """The pass that a fit needs next. Each is compiled only when some dataset needs it."""

    DONE = 0
    RESCUE = 1
    CAREFUL = 2
    SEARCH = 3


class Outcome(NamedTuple):
    """The result of one fit, or of many along leading axes.

    Attributes:
        values: The estimates [m], held entries included.
        cov: Their covariance [m, m]: zero for held entries, NaN for those with no standard error.
        causes: A `Cause` for each entry, int8[m].
        u: The unconstrained coordinates [k] that were reached.
        origin: Those that the search started from.
        pending: The `Stage` to run next.
        searched: Whether the derivative-free search has run.
        rivals: How many of the other starts ended at a different height.
    """

    values: Array
    cov: Array
    loglik: Array
    steps: Array
    status: Array
    causes: Array
    u: Array
    origin: Array
    pending: Array
    searched: Array
    rivals: Array

    @classmethod
    def blank(cls, layout: Layout, leading: tuple[int, ...] = ()) -> Outcome:
        """Outcomes in NumPy for datasets that could not be read."""
        fills = {"status": Status.INVALID, "causes": Cause.MISSING}
        return cls(
            *(
                np.full(leading + shape, fills.get(name, np.nan if dtype is float else 0), dtype)
                for name, (shape, dtype, _) in zip(cls._fields, _forms(layout), strict=True)
            )
        )

    def packed(self) -> Array:
        """One fit's fields as a single vector, which is quicker to compile and to hand back."""
        return jnp.concatenate([jnp.ravel(field).astype(float) for field in self])

    @classmethod
    def unpacked(cls, layout: Layout, vectors: Array) -> Outcome:
        """The outcomes that were `packed` into [..., size]."""
        leading = vectors.shape[:-1]
        return cls(
            *(
                vectors[..., place].reshape(leading + shape).astype(dtype, copy=False)
                for shape, dtype, place in _forms(layout)
            )
        )

    def updated(self, **changes: Any) -> Outcome:
        """A copy whose fields keep their shapes and types, as a loop's state must."""
        fields = self._asdict()
        return self._replace(
            **{
                name: jnp.broadcast_to(jnp.asarray(value, fields[name].dtype), fields[name].shape)
                for name, value in changes.items()
            }
        )

    def judged(self, layout: Layout, causes: Any) -> Outcome:
        """A copy with these causes, the status that follows, and no errors where there is one."""
        causes = jnp.broadcast_to(causes, self.causes.shape)
        worst = causes.max()
        causes = jnp.where(layout.held & (worst < Cause.OUTSIDE), 0, causes)
        lost = causes != 0
        invalid = worst >= Cause.OUTSIDE
        return self.updated(
            causes=causes,
            status=jnp.asarray(STATUS_OF)[worst],
            cov=jnp.where(lost | lost[:, None], jnp.nan, self.cov),
            values=jnp.where(invalid, jnp.nan, self.values),
            loglik=jnp.where(invalid, jnp.nan, self.loglik),
        )


@kept
def _forms(layout: Layout) -> list[tuple[tuple[int, ...], Any, slice]]:
    """Each field's shape, type and place in a packed outcome."""
    m, k = len(layout.names), len(layout.free_names)
    forms = Outcome(
        values=((m,), float),
        cov=((m, m), float),
        loglik=((), float),
        steps=((), np.int32),
        status=((), np.int8),
        causes=((m,), np.int8),
        u=((k,), float),
        origin=((k,), float),
        pending=((), np.int8),
        searched=((), bool),
        rivals=((), np.int32),
    )
    stops = np.cumsum([0, *(math.prod(shape) for shape, _ in forms)]).tolist()
    places = starmap(slice, pairwise(stops))
    return [(shape, dtype, place) for (shape, dtype), place in zip(forms, places, strict=True)]
