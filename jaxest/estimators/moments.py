"""The method of moments, with the efficient weighting when there are moments to spare."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.errors import ModelError
from jaxest.estimators import expectations
from jaxest.estimators.expectations import Expected, Statistics
from jaxest.estimators.protocol import Estimator
from jaxest.estimators.readings import Estimate
from jaxest.estimators.scouting import entries_at, likelihood_of, scout
from jaxest.estimators.task import Task, Trial
from jaxest.fitting.newton import Point, climb
from jaxest.fitting.status import Status, StatusCode
from jaxest.models import Array, Data, Layout
from jaxest.models.counts import whole_number
from jaxest.numerics.linalg import conjugate, inverse_root
from jaxest.tables import Matrix

_MOST_STEPS, _MOST_ROUNDS = 200, 20
# Distances from the solution, in standard errors: the one aimed at, and the most that is accepted.
_TOLERANCE, _SOLVED = 1e-6, 1e-3
# Added to each moment's variance, as a share of it, so that redundant moments do no harm.
_RIDGE = 1e-13
# A logarithm or logit with a standard error above this has run off towards an end of its range.
_RUN_OFF = 100.0
# A parameter is not identified if others can mimic all but this share of its effect's square.
_DEPENDENT = 1e-12
# The transforms round to the edge itself here.
_AT_EDGE = 800.0


class _Round(NamedTuple):
    """One solution at fixed weights.

    Attributes:
        point: The coordinates reached, with minus half the weighted squared misfit as the value.
        whitening: [q, q], a square root of the weights.
        slopes: [q, k], the derivatives of the expected moments.
        noise: [q, q], the covariance of the misfit there.
        serves: Whether the expectations could be relied on there.
    """

    point: Point
    whitening: Array
    slopes: Array
    noise: Array
    serves: Array
    count: Array


@dataclass(frozen=True)
class Moments(Estimator):
    """The parameters at which the model's moments match the sample's.

    With more moments than parameters, misfits are weighted by the inverse of their sample
    covariance. Errors are asymptotic, by the delta method on that covariance. The status is
    "boundary" if the best match is on a range's edge, and "no_maximum" if no parameters match.

    Attributes:
        statistics: `statistics(obs)`, the moments of one row: a number, array, list or dict. For a
            `per="dataset"` model it takes all rows and returns a column of terms for each moment.
        expected: `expected(p)` or `expected(p, obs)`, their expectations, in the same form. By
            default they are integrated over the model's support, or else simulated.
        draws: The number of datasets to simulate, which adds 1/draws to the variance. By default
            it is 100 in a study, and enough for a million rows on real data.
    """

    statistics: Callable[[Data], Any]
    expected: Callable[..., Any] | None = None
    _: KW_ONLY
    draws: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.statistics):
            raise ModelError(
                "statistics must be a function of one row, such as lambda y: [y, y**2], not "
                f"{self.statistics!r}."
            )
        if not (self.expected is None or callable(self.expected)):
            raise ModelError(f"expected must be a function expected(p), not {self.expected!r}.")
        if self.draws is not None:
            object.__setattr__(self, "draws", whole_number(self.draws, "draws", 2))

    def estimate(self, task: Task, trial: Trial) -> Estimate:
        """Solve the moment equations by Gauss-Newton steps."""
        layout, series = task.layout, task.model.per == "dataset"
        statistics = Statistics(self.statistics, series)
        observed = statistics(expectations.columns_for(task, trial, statistics))
        count, size = observed.shape[1], len(layout.free_names)
        if count < size:
            raise ModelError(
                f"{count} moment(s) cannot determine {size} free parameters. "
                "Return more from statistics(obs), or pass some parameters as known."
            )
        near = self._expectations(task, trial, statistics, count)
        u, origin = _starts(task, trial)
        # Weights that depend on the parameters need a first solution to be right.
        by_row = len(jax.eval_shape(lambda u: near(u).means(u), u)) > 1
        least = 2 if by_row and count > size else 1

        def unfinished(state: _Round) -> Array:
            most = jnp.where(state.point.finite, _MOST_ROUNDS, 2)
            return (state.count < least) | (~state.serves & (state.count < most))

        def solve(state: _Round) -> _Round:
            # The moments may not exist at the likelihood's maximum.
            u = jnp.where(state.point.finite, state.point.u, origin)
            return _solve(layout, observed, near(u), u, series)._replace(count=state.count + 1)

        point = Point(u, jnp.zeros(()), jnp.zeros(size), jnp.zeros((size, size)))
        square, slopes = jnp.zeros((count, count)), jnp.zeros((count, size))
        state = _Round(point, square, slopes, square, jnp.bool(False), jnp.int32(0))
        return _judge(layout, trial.values, lax.while_loop(unfinished, solve, state))

    def _expectations(
        self, task: Task, trial: Trial, statistics: Statistics, count: int
    ) -> Callable[[Array], Expected]:
        """The expectations near an anchor."""
        if self.expected is not None:
            given = expectations.given_by(self.expected, task, trial, count)
            return lambda _: given
        if (exact := expectations.integrated(task, trial, statistics)) is not None:
            return exact
        if task.model.simulate is None and task.model.support is None:
            raise ModelError(
                "je.Moments needs the moments' expectations. Pass expected=expected(p), or give "
                "je.Model a support= or a simulate=."
            )
        default = max(10, 10**6 // trial.design.n) if trial.truth is None else 100
        # Each row gets its own simulated mean, so the errors take in the simulation's noise.
        return expectations.simulated(task, trial, statistics, self.draws or default)


def _starts(task: Task, trial: Trial) -> tuple[Array, Array]:
    """The likelihood's maximum if it has one, being on the data's scale; and the usual start."""
    _, objective, origin = likelihood_of(task, trial)
    point = scout(task.layout, objective, origin)
    pivots = inverse_root(point.information)[1]
    regular = point.finite & jnp.all(pivots > 0) & ~_has_run_off(task.layout, point).any()
    return jnp.where(regular, point.u, origin), origin


def _has_run_off(layout: Layout, point: Point) -> Array:
    """bool[k]: the logarithms and logits that no longer make any difference."""
    return layout.bounded & (jnp.diagonal(point.information) < _RUN_OFF**-2)


def _solve(layout: Layout, observed: Array, expected: Expected, u: Array, series: bool) -> _Round:
    """Minimise the misfit from u, at the weights that hold there."""

    def noise_at(u: Array) -> Array:
        # Expectations that all rows share drop out in centring, and then are never computed.
        alike = len(jax.eval_shape(expected.means, u)) == 1
        return _covariance_of_mean(observed if alike else observed - expected.means(u), series)

    @jax.jit
    def linearised(u: Array) -> tuple[Array, Array]:
        return jax.jacfwd(lambda u: (expected.means(u).mean(axis=0),) * 2, has_aux=True)(u)

    noise, target = noise_at(u), observed.mean(axis=0)
    # A moment that is constant in the sample has no variance to give it a unit.
    floor = jnp.where(target != 0, target**2, 1.0) / len(observed)
    constant = jnp.diagonal(noise) <= 1e-28 * floor
    ridge = jnp.where(constant, floor, _RIDGE * jnp.diagonal(noise))
    whitening = inverse_root(noise + jnp.diag(ridge))[0].T

    def derivatives(u: Array) -> tuple[Array, Array, Array]:
        slopes, means = linearised(u)
        slopes, misfit = whitening @ slopes, whitening @ (target - means)
        return -misfit @ misfit / 2, misfit @ slopes, -slopes.T @ slopes

    bounded = layout.bounded
    point, _ = climb(derivatives, u, bounded, tolerance=_TOLERANCE, limit=_MOST_STEPS)
    slopes, serves = linearised(point.u)[0], point.finite & expected.serves(point.u)
    return _Round(point, whitening, slopes, noise_at(point.u), serves, 0)


def _covariance_of_mean(terms: Array, series: bool) -> Array:
    """[q, q], from terms [rows, q]. A series' autocovariances count with Bartlett's weights."""
    rows, centred = len(terms), terms - terms.mean(axis=0)
    width = round(1.5 * rows ** (1 / 3)) if series else 1
    if width > 1:
        # The products of moving sums hold each lag with just that weight.
        running = jnp.cumsum(jnp.pad(centred, ((width, width - 1), (0, 0))), axis=0)
        centred = running[width:] - running[:-width]
    return centred.T @ centred / (width * rows**2)


def _judge(layout: Layout, values: Array, state: _Round) -> Estimate:
    """The estimates with their covariance and status."""
    point, (count, size) = state.point, state.slopes.shape
    off = _has_run_off(layout, point) & (point.score != 0)
    on_edge = off & jnp.where(point.score < 0, *layout.edge_signs.T)
    factors = conjugate(point.information, _DEPENDENT, off)
    standardised = point.score @ factors.root
    unmatched = (count == size) & ~on_edge.any() & (-2 * point.value > _SOLVED**2)
    rules = [
        (~state.serves, Status.NOT_CONVERGED),
        (jnp.any(off & ~on_edge), Status.NO_MAXIMUM),
        (jnp.any(~factors.kept & ~off), Status.NOT_IDENTIFIED),
        (standardised @ standardised > _SOLVED**2, Status.NOT_CONVERGED),
        (unmatched, Status.NO_MAXIMUM),
        (on_edge.any(), Status.BOUNDARY),
    ]
    status = jnp.select([rule for rule, _ in rules], [int(code) for _, code in rules], 0)
    usable = status <= int(Status.BOUNDARY)

    u = point.u + jnp.where(usable, factors.root @ standardised, 0.0)
    jacobian = jax.jacfwd(entries_at, 1)(layout, u, values)
    projection = factors.root @ factors.root.T @ (state.whitening @ state.slopes).T
    influence = jacobian @ projection @ state.whitening
    cov = influence @ state.noise @ influence.T
    found = entries_at(layout, jnp.where(on_edge, jnp.sign(point.score) * _AT_EDGE, u), values)
    lost = ~usable | (found <= layout.low) | (found >= layout.high)
    lost |= jnp.any((np.arange(len(values))[:, None] == layout.free_index) & on_edge, axis=1)
    cov = Matrix(jnp.where(lost | lost[:, None], jnp.nan, cov), layout.names)
    return Estimate(layout.unflatten(found), status=StatusCode(status), cov=cov)
