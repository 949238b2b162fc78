"""A posterior in unconstrained coordinates, and weighted points that stand for it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxest.engine.kernels import Objective
from jaxest.engine.likelihood import derivatives
from jaxest.engine.rewrite import repaired
from jaxest.estimators.lattices import MOST_FOR_QUADRATURE, standard_points
from jaxest.estimators.priors import LogPrior, prior_at
from jaxest.estimators.scouting import Likelihood, entries_at, scout
from jaxest.fitting.starts import scattered
from jaxest.models import Array, Layout
from jaxest.models.transforms import wrapped
from jaxest.numerics.linalg import inverse_root

_STARTS = 8
# A positive parameter is followed up to e^30 times its mode. Beyond that, differences of
# log-gammas are rounding noise that could pass for a peak. The last e^5 count as remote.
_HIGHEST, _FRINGE = 30.0, 5.0
# An entry this close to an edge, or this close in proportion, may have lost its digits.
_UNDERFLOW, _ROUNDING = 1e-100, 1e-14
# Evaluations of the density go in batches of about this many rows in all, which stay in cache.
_BATCH_ROWS = 2**16
_MOST_ADAPTATIONS = 40
# A frame is settled when its centre and its variances move by less than this, in its own units.
_SETTLED = 0.4
# In adapting, points count as no further out than this, since a variance may be infinite.
_FARTHEST = 8.0
# A mode is out of a rule's sight beyond this many standard deviations more than a typical point's,
# and matters if it would move the mean by this many.
_OUT_OF_SIGHT, _MATTERS = 5.0, 0.01


class Modes(NamedTuple):
    """Where searches from several starts ended, the highest first.

    Attributes:
        u: [starts, k].
        root: [k, k], a square root of the covariance that the first one's curvature implies.
        masses: [starts], each one's mass relative to the first, or 0 if it is no regular maximum.
    """

    u: Array
    root: Array
    masses: Array


@dataclass(frozen=True)
class Posterior:
    """The unnormalised density of the coordinates u [k]. Its peak is never on a range's edge."""

    layout: Layout
    likelihood: Likelihood
    log_prior: LogPrior

    def entries(self, u: Array) -> Array:
        """The entries [m]."""
        return entries_at(self.layout, u, self.likelihood.problem.values)

    def _prior(self, u: Array) -> Array:
        def free(u: Array) -> Array:
            return self.entries(u)[self.layout.free_index]

        def log_density(u: Array, values: Array) -> Array:
            return prior_at(self.log_prior, self.layout.constrain(u, values))

        def log_slopes(u: Array) -> Array:
            # Every transform's Jacobian is triangular.
            return jnp.log(jnp.abs(jnp.diagonal(jax.jacfwd(free)(u)))).sum()

        value = repaired(log_density)(u, self.likelihood.problem.values)
        return value + repaired(log_slopes)(u) if self.layout.edge_signs.any() else value

    def _value(self, u: Array) -> Array:
        return self.likelihood.objective.value(u) + self._prior(u)

    def _derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        parts = self.likelihood.objective.derivatives(u), derivatives(self._prior, u)
        return jax.tree.map(jnp.add, *parts)

    def modes(self, scatter: bool) -> Modes:
        """Climb from the usual start and, if asked, from scattered ones."""
        layout, (problem, _, origin) = self.layout, self.likelihood
        objective = Objective(jax.jit(self._value), jax.jit(self._derivatives))
        starts = origin[None]
        if scatter:
            start = jax.vmap(lambda i: scattered(layout, objective, problem, origin, i))
            starts = start(jnp.arange(_STARTS))

        def search(u: Array) -> tuple[Array, ...]:
            point = scout(layout, objective, u)
            root, pivots = inverse_root(point.information)
            regular = jnp.all(pivots > 0) & (jnp.sum((point.score @ root) ** 2) < 1e-4)
            mass = point.value + jnp.log(jnp.diagonal(root)).sum()
            height = jnp.where(jnp.isfinite(point.value), point.value, -jnp.inf)
            return point.u, root, height, jnp.where(regular, mass, -jnp.inf)

        u, roots, heights, masses = lax.map(search, starts)
        best = jnp.argmax(heights)
        root = jnp.where(jnp.isfinite(roots[best]).all(), roots[best], jnp.eye(len(origin)))
        relative = jnp.exp(masses - heights[best] - jnp.log(jnp.diagonal(root)).sum())
        return Modes(jnp.roll(u, -best, 0), root, jnp.roll(jnp.nan_to_num(relative), -best))

    def window(self, mode: Array) -> tuple[Array, Array]:
        """The lowest and highest coordinates [k] that count: for an angle, one turn."""
        period, edges = self.layout.period[self.layout.free_index], self.layout.edge_signs
        reach = np.where(period > 0, period / 2, np.inf)[:, None]
        reach = np.where(edges[:, ::-1] & ~edges, _HIGHEST, reach)
        return mode - reach[:, 0], mode + reach[:, 1]

    def heights(self, points: Array, mode: Array) -> Array:
        """The log-density at points [count, k]; -inf where it is undefined or out of the window."""
        low, high = self.window(mode)
        batch = max(1, _BATCH_ROWS >> self.likelihood.problem.sample.rows.bit_length())
        if len(points) <= batch:
            found = jax.vmap(self._value)(points)
        else:
            found = lax.map(self._value, points, batch_size=batch)
        inside = jnp.all((points >= low) & (points <= high), axis=1)
        return jnp.where(inside & jnp.isfinite(found), found, -jnp.inf)

    def is_remote(self, u: Array, mode: Array) -> Array:
        """Whether u is so far out that mass here means more beyond what can be computed."""
        layout, (low, high), entries = self.layout, self.window(mode), self.entries(u)
        fringe = ((u < low + _FRINGE) | (u > high - _FRINGE)) & layout.bounded
        edges = np.stack([layout.low, layout.high])
        gaps = np.maximum(_UNDERFLOW, _ROUNDING * np.abs(np.where(np.isinf(edges), 0.0, edges)))
        return fringe.any() | jnp.any((jnp.abs(entries - edges) < gaps) & ~layout.held)


def weighted_points(posterior: Posterior, modes: Modes, count: int) -> tuple[Array, Array, Array]:
    """Points [count, k], weights [count] that add up to 1, and whether they missed some mass.

    The frame starts from the highest mode's curvature, and is adapted to the posterior's own mean
    and covariance on a small rule.
    """
    mode, size = modes.u[0], modes.u.shape[1]
    pilot = 8 ** (size + 1) if size <= MOST_FOR_QUADRATURE else 2 ** (128 * size).bit_length()

    def weigh(count: int, centre: Array, root: Array) -> tuple[Array, Array]:
        standard, volumes = standard_points(count, size)
        points = centre + standard @ root.T
        return points, jax.nn.softmax(posterior.heights(points, mode) + volumes)

    def adapt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        centre, root, _, rounds = state
        standard, weights = standard_points(pilot, size)[0], weigh(pilot, centre, root)[1]
        shift, effective = weights @ standard, 1 / (weights @ weights)
        offsets = jnp.clip(standard - shift, -_FARTHEST, _FARTHEST)
        # A few points say only that the posterior is narrower than the frame.
        trust = effective / (effective + size)
        cov = trust * (offsets.T * weights) @ offsets + (1 - trust) * jnp.eye(size) / 4
        change = jnp.maximum(jnp.abs(shift).max(), jnp.abs(cov - jnp.eye(size)).max())
        found = jnp.isfinite(change)
        # With no possible point in sight, look further.
        stretch = jnp.where(found, cov @ inverse_root(cov)[0], 2 * jnp.eye(size))
        centre += jnp.where(found, root @ shift, 0.0)
        return centre, root @ stretch, change < _SETTLED, rounds + 1

    state = (mode, modes.root, jnp.bool(False), jnp.int32(0))
    centre, root, _, _ = lax.while_loop(lambda s: ~s[2] & (s[3] < _MOST_ADAPTATIONS), adapt, state)
    points, weights = weigh(count, centre, root)
    return points, weights, _misses_a_mode(posterior.layout, modes, centre, root)


def _misses_a_mode(layout: Layout, modes: Modes, centre: Array, root: Array) -> Array:
    offsets = wrapped(modes.u - centre, layout.period[layout.free_index])
    distances = jnp.linalg.norm(offsets @ inverse_root(root @ root.T)[0], axis=1)
    unseen = distances > np.sqrt(len(centre)) + _OUT_OF_SIGHT
    return jnp.any(unseen & (modes.masses * distances > _MATTERS))
