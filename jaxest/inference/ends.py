"""The ends of profiles: by the fast solver where it is sure, and else by refits."""

from typing import Any, NamedTuple

import numpy as np

from jaxest.inference.bracketing import End, Search
from jaxest.inference.constrained import Constrained
from jaxest.inference.derived import Linear, linearise
from jaxest.inference.fitted import Fitted, restart
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.inference.rays import RayEnd, Summit, both_ends
from jaxest.models import Array
from jaxest.models.arrays import namespace

# With no standard error to go by, the first steps are this share of a scalar's size.
_GUESSED_ERROR = 0.1


class Ends(NamedTuple):
    """The ends of rays, with leading axes that start with the fits.

    Attributes:
        scalars: The profiled scalars [..., q]: infinite if open, NaN if not found.
        values: The entries [..., m] at the end, or at the better point.
        status: An `End` [...].
        inflation: The factor [...] on the cutoff, 1 unless the fit's covariance is a sandwich.
    """

    scalars: Array
    values: Array
    status: Array
    inflation: Array


def interval_ends(fitted: Fitted, quantity: Quantity, linear: Linear, z: float) -> Ends:
    """The lower and upper end for each fit and scalar, [count, q, 2, ...]."""
    xp, units = namespace(linear.value), units_of(linear)
    # What the free parameters do not move is its own interval.
    constant = ~linear.lacking & (linear.se == 0) & fitted.has_height[:, None]
    if quantity.named:
        constant &= fitted.layout.held[np.array(quantity.index)]
    elif xp is not np or constant.any():
        constant &= quantity.at(_nudged(fitted)) == quantity.at(fitted.outcome.values)
    each = []
    for j in range(len(quantity.index)):
        own = Linear(*(array[:, j : j + 1] for array in vars(linear).values()))
        unit = units[:, j : j + 1]
        ends = ray_ends(fitted, quantity.only(j), own, unit, unit, z, ~constant[:, j])
        fixed = constant[:, j, None]
        scalars = xp.where(fixed[..., None], own.value[:, None], ends.scalars)
        each.append(ends._replace(scalars=scalars, status=xp.where(fixed, 0, ends.status)))
    return Ends(*(xp.stack(arrays, axis=1) for arrays in zip(*each, strict=True)))


def profile_intervals(fitted: Fitted, of: Of, z: float) -> Any:
    """Just the intervals, in the form of `of`, each [count, ..., 2]."""
    quantity = read_quantity(fitted.layout, of)
    ends = interval_ends(fitted, quantity, linearise(fitted, quantity), z)
    return quantity.shaped_pairs(intervals_of(ends))


def intervals_of(ends: Ends) -> Array:
    """[count, q, 2]. Once a better maximum is known, no interval about the old one stands."""
    beaten = (ends.status == int(End.BETTER_MAXIMUM)).any(axis=(1, 2), keepdims=True)
    return namespace(ends.scalars).where(beaten, np.nan, ends.scalars[..., 0])


def units_of(linear: Linear) -> Array:
    """The standard errors [count, q], or a guess where there is none."""
    xp, se = namespace(linear.value), linear.se
    return xp.where(se > 0, se, _GUESSED_ERROR * xp.maximum(xp.abs(linear.value), 1.0))


def quick_ends(fitted: Fitted, quantity: Quantity, direction: Array, z: float) -> RayEnd:
    """The fast solver's ends [count, 2, ...], against and along the directions [count, q]."""
    layout, outcome = fitted.layout, fitted.outcome
    xp, free = namespace(outcome.u), layout.free_index
    # An angle's ends lie about its wrapped estimate.
    u = xp.where(layout.period[free] > 0, outcome.values[:, free], outcome.u)
    summit = Summit(u, outcome.values, outcome.causes[:, free] != 0, direction)
    static = fitted.model, layout, fitted.method.cov == "sandwich"
    index = np.array(quantity.index)
    return fitted.map(both_ends, static, summit, quantity.formula, index, np.float64(z))


def ray_ends(
    fitted: Fitted,
    quantity: Quantity,
    linear: Linear,
    direction: Array,
    units: Array,
    z: float,
    wanted: Array = True,
) -> Ends:
    """The ends [count, 2, ...] against and along directions [count, q] of one standard error.

    Inside a transformation there are no refits, so an end that needs them fails.
    """
    xp, count = namespace(direction), fitted.count
    wanted = wanted & fitted.has_height & xp.isfinite(linear.value).all(axis=1)
    if fitted.method.cov == "sandwich":
        wanted &= (linear.se > 0).all(axis=1)
    if not fitted.layout.free_names or (xp is np and not wanted.any()):
        sizes = direction.shape[1], len(fitted.layout.names)
        scalars, values = (np.full((count, 2, size), np.nan) for size in sizes)
        return Ends(scalars, values, np.full((count, 2), End.FAILED), np.ones((count, 2)))

    quick = quick_ends(fitted, quantity, direction, z)
    sure = quick.sure & wanted[:, None]
    ends = Ends(
        xp.where(sure[..., None], quick.scalars, np.nan),
        quick.values,
        xp.where(sure, int(End.CLOSED), int(End.FAILED)),
        quick.inflation,
    )
    if xp is not np:
        return ends
    which, side = np.nonzero(~sure & wanted[:, None] & (quick.inflation > 0))
    if len(which):
        heading = direction[which] * (2 * side - 1)[:, None]
        cause = linear.cause[which].max(axis=1)
        refit = Constrained(fitted, quantity.formula, np.array(quantity.index))
        cutoff = z**2 * ends.inflation[which, side]
        search = Search(refit, which, heading, units[which], cutoff, cause).run()
        status, last = search.status[:, None], search.inner.scalars
        endless = np.where(heading == 0, last, np.copysign(np.inf, heading))
        scalars = np.select([status < End.OPEN, status == End.OPEN], [last, endless], np.nan)
        ends.scalars[which, side], ends.values[which, side] = scalars, search.inner.values
        ends.status[which, side] = search.status
    return ends


def _nudged(fitted: Fitted) -> Array:
    """Entries [count, m] away from the estimates in every free coordinate."""
    layout, start = fitted.layout, restart(fitted.layout, fitted.outcome)
    if not layout.free_names:
        return start
    shift = np.cos(np.arange(1, len(layout.free_names) + 1)) / 10
    return layout.flatten(layout.constrain(layout.unconstrain(start) + shift, start))
