"""From the shape of the log-likelihood in each direction to the verdict on each parameter."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxest.engine.likelihood import score_products
from jaxest.fitting.covariances import along, covariance, entries
from jaxest.fitting.lines import Shape
from jaxest.fitting.newton import EPSILON
from jaxest.fitting.problem import Outcome
from jaxest.fitting.status import Cause
from jaxest.fitting.surface import Level, Surface
from jaxest.numerics.linalg import conjugate

# A direction with less than this share of its own coordinate's curvature is one along which other
# coordinates make up for it.
COMPENSATED = 1e-4
_DRAGGED = 1e-2
# Row scores of identified models measured above 1e-12 by this test, and of others below 1e-15.
_LOW_RANK = 1e-13
# An entry that moves by less than this share of its natural scale is not involved in a direction.
_INVOLVED_IN_RIDGE = 1e-8
_INVOLVED = 1e-4
# A density has collapsed onto data when the next float is this many squared standard errors off.
_COLLAPSED = 1e-6
_ABSURD_CURVATURE = 1e100
# A logarithm this large has met overflow, not a feature of the model.
_ABSURD_LOGARITHM = 150.0
_OVERFLOW = (700.0, 750.0)
# The transforms round to the edge itself here.
_AT_EDGE = 800.0


class Survey(NamedTuple):
    """What is known about the log-likelihood around a point.

    Attributes:
        shapes: int[k + 1], the `Shape` along each direction, then along the way travelled.
        directions: [k, k]. Column j moves coordinate j, and regular coordinates to make up for it.
        root: [k, k], a square root of the covariance of the regular coordinates.
        diagonal: [k], the curvature along each axis.
        curvatures: [k], the curvature along each direction.
        slopes: [k], the slope along each direction.
    """

    u: Array
    level: Level
    shapes: Array
    directions: Array
    root: Array
    diagonal: Array
    curvatures: Array
    slopes: Array


def diagnose(surface: Surface, outcome: Outcome, survey: Survey, unsettled: Array) -> Outcome:
    """The estimates, covariance and verdict. `unsettled` is why the rounds did not settle."""
    setup, problem, layout = surface.setup, surface.problem, surface.setup.layout
    compensated = (survey.diagonal > 0) & (survey.curvatures < COMPENSATED * survey.diagonal)
    causes = _causes(surface, survey, outcome.origin, compensated)
    unbounded = jnp.any(causes == Cause.UNBOUNDED)
    unsettled = jnp.where(unbounded, 0, unsettled)

    # The last Newton step, which is too short to need checking.
    standardised = jnp.where(causes == 0, survey.slopes * lax.rsqrt(survey.curvatures), 0.0)
    u = survey.u + jnp.where((unsettled == 0) & ~unbounded, survey.root @ standardised, 0.0)
    outward = jnp.where(survey.shapes[:-1] == Shape.OPEN_BELOW, -_AT_EDGE, _AT_EDGE)
    values = entries(
        setup, problem, jnp.where((causes == Cause.EDGE) & (unsettled == 0), outward, u)
    )

    root = jnp.where(causes == 0, survey.root, 0.0)
    involved = _involved(surface, survey, causes, compensated)
    of_entries = jnp.max(jnp.where(involved, causes, 0), axis=1)
    # Once one coordinate has put several entries on their edge, the others no longer matter.
    on_edge = ((values == layout.low) | (values == layout.high)) & jnp.isfinite(values)
    of_entries = jnp.where(on_edge & jnp.any(causes == Cause.EDGE), Cause.EDGE, of_entries)
    # Without a maximum to expand about, no standard error means anything.
    lost = jnp.where(unbounded | (unsettled > 0), jnp.nan, 0.0) * ~layout.held
    cov = covariance(setup, problem, u, root)
    cov = jnp.where(layout.held | layout.held[:, None], cov, cov + lost)
    outcome = outcome.updated(values=layout.wrap(values), cov=cov, loglik=survey.level.value, u=u)
    return outcome.judged(layout, jnp.where(unsettled > 0, unsettled, of_entries))


def _causes(surface: Surface, survey: Survey, origin: Array, compensated: Array) -> Array:
    """A `Cause` for each coordinate."""
    shapes, ray, edges = survey.shapes[:-1], survey.shapes[-1], surface.setup.layout.edge_signs
    below, above, size = shapes == Shape.OPEN_BELOW, shapes == Shape.OPEN_ABOVE, jnp.abs(survey.u)
    closed = (shapes == Shape.CLOSED) | (shapes == Shape.PARABOLA)
    dependent, known = _dependent_scores(surface, survey.u, origin)
    overflowed = (edges.any(axis=1) & (size > _ABSURD_LOGARITHM)) | (
        (size > _OVERFLOW[0]) & (size < _OVERFLOW[1]) & ~(survey.diagonal != 0)
    )
    curvature = jnp.abs(survey.diagonal)
    collapsed = jnp.any(
        (curvature * (EPSILON * survey.u) ** 2 > _COLLAPSED) | (curvature > _ABSURD_CURVATURE)
    )
    # A spike with straight sides has no curvature, but rounding changes its height altogether.
    collapsed |= survey.level.noise > 1 + _COLLAPSED * jnp.abs(survey.level.value)
    # Whether going on as far again would carry another coordinate a noticeable way with it.
    others = jnp.abs(survey.directions - np.eye(len(size))) * size / (size[:, None] + 1)
    dragging = compensated & (others.max(axis=0) > _DRAGGED)
    rules = [
        (shapes == Shape.REGULAR, Cause.NONE),
        (shapes == Shape.UNBOUNDED, Cause.UNBOUNDED),
        (collapsed | ((shapes == Shape.ROUGH) & overflowed), Cause.UNBOUNDED),
        (shapes == Shape.ROUGH, Cause.KINK),
        (shapes == Shape.FLAT, Cause.RIDGE),
        # A straight line leaves a curved ridge, so the scores must say whether the ridge is level.
        (compensated & dependent & (known | closed), Cause.RIDGE),
        (~dragging & ((below & edges[:, 0]) | (above & edges[:, 1])), Cause.EDGE),
        (below | above | compensated, Cause.RISING),
        # Under complete separation every axis leads out of the cone that the fit is travelling in.
        ((ray == Shape.OPEN_ABOVE) | (ray == Shape.FLAT), Cause.RISING),
        (survey.diagonal == 0, Cause.KINK),
        (shapes == Shape.PARABOLA, Cause.DERIVATIVES),
    ]
    return jnp.select([rule[0] for rule in rules], [rule[1] for rule in rules], Cause.FLAT_TOP)


def _dependent_scores(surface: Surface, u: Array, origin: Array) -> tuple[Array, bool]:
    """Whose row scores depend on earlier coordinates' all the way from the start, and if rows tell.

    Dependence everywhere is a fault of the model; only at the end, it comes of running off.
    """
    model, sample = surface.setup.model, surface.problem.sample
    if model.per == "dataset" and surface.terms(u, sample).shape == (1,):
        return jnp.ones(len(u), bool), False

    def kept(share: Array) -> Array:
        products = score_products(model, surface.parameters, origin + share * (u - origin), sample)
        return conjugate(products, _LOW_RANK).kept

    return ~lax.map(kept, np.array([0.0, 0.1, 1.0])).any(axis=0), True


def _involved(surface: Surface, survey: Survey, causes: Array, compensated: Array) -> Array:
    """bool[m, k]: which entries each coordinate's cause touches."""
    setup, size = surface.setup, len(survey.u)
    jacobian = along(setup, surface.problem, survey.u, jnp.eye(size))
    units = jnp.where(survey.diagonal > 0, lax.rsqrt(survey.diagonal), 1.0)
    # A sharply curved valley can pass for a flat top. Errors conditional on it would mislead.
    shared = (compensated & (causes != Cause.KINK)) | (causes == Cause.FLAT_TOP)
    directions = jnp.where(shared, survey.directions, jnp.eye(size))
    moves, scales = jnp.abs(jacobian @ directions) * units, jnp.abs(jacobian) @ units
    share = jnp.where(causes == Cause.RIDGE, _INVOLVED_IN_RIDGE, _INVOLVED)
    involved = moves > share * scales[:, None]
    # A tie between ordered entries, or a singular covariance, moves no entry that can be seen.
    own = np.arange(len(setup.layout.names))[:, None] == setup.layout.free_index
    return involved | (own & ~involved.any(axis=0))
