"""The Cramér-Rao bound, for the parameters and for functions of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.compiling import is_tracing
from jaxest.engine.rewrite import repaired
from jaxest.errors import DataError, ModelError
from jaxest.information.assessment import Assessment, assess, read_point
from jaxest.information.averages import (
    Expected,
    eliminated,
    held_still,
    mean_and_error,
    on_host_or_traced,
    root_of,
)
from jaxest.information.evidence import Evidence
from jaxest.information.findings import first_fault, rank_finding, simulator_finding
from jaxest.information.sums import free_jacobian, room_of
from jaxest.models import Array, Design, Layout, Model, Params
from jaxest.models.arrays import namespace
from jaxest.models.mistakes import explained, with_short_errors
from jaxest.tables import Matrix

# A gradient counts as square to a flat direction if their cosine is below this.
_ORTHOGONAL = 1e-6
# Stands for the scale of a coordinate with no information, so that any slope in it counts.
_NO_SCALE = 1e-100
# The relative rounding error of a long sum.
_SUM_ROUNDING = 4e-15


@dataclass(frozen=True, eq=False)
class Bound:
    """The bound at one point. Entries that have none are NaN, and `reason` says why."""

    assessment: Assessment | None
    size: int
    reason: str = ""

    @cached_property
    def _own(self) -> tuple[Array, Array]:
        return self.of(np.eye(self.size))

    @property
    def cov(self) -> Array:
        """[m, m], for all entries; zero for those that are held."""
        return self._own[0]

    @property
    def mcse(self) -> Array:
        """[m, m], the Monte Carlo standard error of `cov`."""
        return self._own[1]

    def of(self, jacobian: Array) -> tuple[Array, Array]:
        """The bound [q, q] and its error, for a function whose Jacobian is [q, m]."""
        if self.assessment is None:
            return (np.full((len(jacobian),) * 2, np.nan),) * 2
        return _bound(self.assessment, np.asarray(jacobian) @ free_jacobian(self.assessment.layout))


def bound_for(
    model: Model,
    layout: Layout,
    values: Array,
    design: Design,
    *,
    seed: int = 0,
    draws: int | None = None,
) -> Bound:
    """The bound at the entries `values` [m], with a reason in place of an error if it has none."""
    values = np.asarray(values)
    if not len(layout.free_index):
        return Bound(None, len(values), "every parameter is known.")
    if (room_of(layout, values) <= 0).any():
        return Bound(None, len(values), "the truth lies on the edge of a parameter's range.")
    try:
        assessment = assess(model, layout, values, design, draws=draws, seed=seed)
        fault = first_fault(assessment)
        if not fault and assessment.expected.exact and model.simulate is not None:
            # The data of a study comes from the simulator, which exact integrals never call.
            sampled = assess(model, layout, values, design, seed=seed, sampled=True)
            fault = simulator_finding(sampled).message
    except (DataError, ModelError) as error:
        return Bound(None, len(values), str(error))
    if fault:
        return Bound(None, len(values), fault)
    return Bound(assessment, len(values), rank_finding(assessment).message)


@with_short_errors
def crb(
    model: Model,
    params: Params,
    n: int | None = None,
    design: Any = None,
    *,
    of: Callable[[Params], Any] | None = None,
    known: Any = (),
    settings: Mapping[str, Any] | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Matrix:
    """The least covariance that an unbiased estimator can have at `params`.

    Args:
        n: With `design` and `settings`, the experiment, as in `je.simulate`.
        of: A function `of(p)` giving a number, an array or a dict of them, to bound in place of
            the parameters. It may be estimable even where the information is singular.
        known: Names of parameters that are not estimated. Their rows of the bound are zero.
        draws: With `seed`, as in `je.expected_information`.

    Raises:
        ModelError: If the bound does not exist, naming the condition that failed. Inside `jit`,
            `vmap` or `grad` the result is NaN instead.
    """
    model, layout, values, design = read_point(model, params, n, design, settings, known)
    names, jacobian = (
        (layout.names, free_jacobian(layout)) if of is None else _slopes(of, layout, values)
    )
    assessment = assess(model, layout, values, design, draws=draws, seed=seed)
    bound, mcse = _bound(assessment, jacobian)
    if not is_tracing() and np.isnan(bound).any():
        reason = first_fault(assessment) or rank_finding(assessment).message
        if not reason:
            reason = "the derivative of the function given as of= is not finite here."
        raise ModelError(f"there is no Cramér-Rao bound: {reason}")
    return Matrix(bound, names, mcse)


def _bound(assessment: Assessment, jacobian: Array) -> tuple[Array, Array]:
    """J I⁻¹ J' for a Jacobian [q, k], and its Monte Carlo error. NaN where it does not exist."""
    return _sandwiched(assessment.groups(), assessment.expected, assessment.evidence, jacobian)


@on_host_or_traced
def _sandwiched(
    groups: Array, expected: Expected, evidence: Evidence, jacobian: Array
) -> tuple[Array, Array]:
    xp, information, flat = namespace(groups), groups.mean(axis=0), evidence.flat
    lever = jacobian @ (_inverse if xp is np else _differentiable_inverse)(information)
    bound = lever @ jacobian.T
    mcse = mean_and_error(lever @ groups @ lever.T, expected.exact)[1]
    if not expected.exact:
        # Nearly collinear parameters magnify the rounding of sums that have no other noise.
        magnified = xp.where(flat.kept, xp.diagonal(expected.sums.outer.sum(0)) / flat.pivots, 0.0)
        mcse = xp.maximum(mcse, held_still(_SUM_ROUNDING * magnified.max() * xp.abs(bound)))

    scale = xp.maximum(xp.sqrt(xp.abs(xp.diagonal(information))), _NO_SCALE)
    lengths = xp.linalg.norm(jacobian / scale, axis=1)[:, None]
    lengths = lengths * xp.linalg.norm(flat.directions * scale[:, None], axis=0)
    leaks = ~flat.kept & (xp.abs(jacobian @ flat.directions) > _ORTHOGONAL * lengths)
    exists = ~leaks.any(axis=1) & ~evidence.faulty
    # A product, so that the gradient of a bound that does not exist is NaN too.
    mask = xp.where(exists[:, None] & exists, 1.0, np.nan)
    return (bound + bound.T) / 2 * mask, mcse * mask


def _inverse(information: Array) -> Array:
    """The inverse on the coordinates that are identified, which serves any estimable function."""
    root = root_of(eliminated(information))
    return root @ root.T


_differentiable_inverse = jax.custom_jvp(_inverse)


@_differentiable_inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = _differentiable_inverse(*primals)
    return inverse, -inverse @ tangents[0] @ inverse


def _slopes(of: Callable[[Params], Any], layout: Layout, values: Array) -> tuple[Any, Array]:
    """The names of the scalars that `of` returns, and their Jacobian [q, k]."""
    if not callable(of):
        raise ModelError(f'of must be a function such as lambda p: p["a"] / p["b"], not {of!r}.')
    title = of.__name__ if getattr(of, "__name__", "<").isidentifier() else "of"
    names: list[str] = []

    def flat(values: Array) -> Array:
        params = layout.unflatten(values)
        with explained("the function given as of=", "of(p)", params):
            result = of(params)
            named = result if isinstance(result, Mapping) else {title: result}
            arrays = {str(name): jnp.asarray(value) for name, value in named.items()}
        if not arrays or any(map(jnp.iscomplexobj, arrays.values())):
            raise ModelError("of must return real numbers; return a complex one as its two parts.")
        names.extend(
            f"{name}[{','.join(map(str, index))}]" if index else name
            for name, array in arrays.items()
            for index in np.ndindex(array.shape)
        )
        return jnp.concatenate([array.astype(float).reshape(-1) for array in arrays.values()])

    jacobian = jax.jacfwd(repaired(flat))(jnp.asarray(values))
    xp = jnp if is_tracing() else np
    # A known parameter may sit where the slope is infinite, and counts for nothing.
    return names, xp.where(layout.held, 0.0, xp.asarray(jacobian)) @ free_jacobian(layout)
