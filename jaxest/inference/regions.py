"""Joint confidence regions for two quantities, from the profile likelihood."""

import warnings
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
lazy import pandas as pd

from jaxest.engine.compiling import is_tracing
from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.results import normal_quantile
from jaxest.inference.bracketing import End
from jaxest.inference.derived import linearise
from jaxest.inference.ends import Ends, ray_ends, units_of
from jaxest.inference.fitted import Fitted
from jaxest.inference.profiles import END_NAMES, better_fit, explain_ends
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.inference.showing import Shown
from jaxest.models import Layout, Params
from jaxest.models.counts import whole_number
from jaxest.models.transforms import Bounded
from jaxest.tables import Names, Summary, Table

# Two quantities whose estimates correlate more closely than this are one.
_COLLINEAR = 1 - 1e-12
_FEWEST_POINTS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Region(Shown):
    """What `je.region` returns.

    Attributes:
        names: Of the two quantities.
        value: Their estimates [2].
        points: The outline [points, 2], anticlockwise. The last is not a repeat of the first.
        ends: For each point, how the ray to it ended, in the words of `Profile.ends`. An open one
            is infinite or on the edge of the range, and a failed one is NaN.
        better: A higher fit that was found on the way, or None.
        message: What to know about the region, or an empty string.
    """

    names: Names
    level: float
    value: np.ndarray
    points: np.ndarray
    ends: np.ndarray
    better: Fit | None
    message: str

    def to_frame(self) -> Any:
        """A pandas frame with a row for each point."""
        frame = pd.DataFrame(self.points.copy(), columns=list(self.names))
        frame.insert(2, "end", self.ends, allow_duplicates=True)
        return frame

    def summary(self) -> Summary:
        """The extent of the region in each quantity."""
        extent = self.points.min(axis=0), self.points.max(axis=0)
        rows = list(zip(self.names, self.value, *extent, strict=True))
        facts = {"Level": f"{self.level:g}", "Points": len(self.points)}
        table = Table(["", "estimate", "least", "greatest"], rows)
        return Summary("Profile-likelihood region", facts, table, self.message)


def region(fit: Fit, of: Of, level: float = 0.95, points: int = 64) -> Region:
    """The pairs of values that a likelihood-ratio test would not reject, all else profiled out.

    The outline is found along rays from the estimate, which are straight on the log or logit scale
    of a bounded parameter. A part of the region that no ray reaches without leaving it is missed.

    Args:
        fit: One fit. If its covariance is a sandwich, the deviance is scaled to it ray by ray.
        of: Two names in a list, or a JAX function `of(p)` that gives two numbers.
        points: How many points of the outline to find, rounded up to an even number.
    """
    fitted = Fitted.of(fit)
    normal_quantile(level)
    if fit.is_batch or is_tracing():
        raise ModelError("a region takes one fit, such as fits[i], and cannot be traced.")
    points = whole_number(points, "points", _FEWEST_POINTS)
    asked = read_quantity(fit.layout, of)
    if len(asked.names) != 2:
        raise ModelError(f'a region is for two scalars, as in ["a", "b"], not {len(asked.names)}.')
    plain = linearise(fitted, asked)
    bounded = np.isfinite(fit.layout.low) | np.isfinite(fit.layout.high)
    linked = asked.named and bounded[np.array(asked.index)].any() and not plain.lacking.any()
    quantity = _linked(fit.layout, asked) if linked else asked
    linear = linearise(fitted, quantity)
    units = units_of(linear)
    correlation = np.nan_to_num(linear.cov[0, 0, 1] / units.prod())
    if (plain.se == 0).any() or abs(correlation) > _COLLINEAR:
        raise ModelError(
            f"{asked.names[0]} and {asked.names[1]} cannot vary apart, so they have no region. "
            "Use je.profile for one of them."
        )

    # Evenly spaced on the Wald ellipse. Each call follows a ray and its opposite.
    angles = np.linspace(0, np.pi, -(-points // 2), endpoint=False)
    directions = units * np.column_stack([np.cos(angles), np.cos(angles - np.arccos(correlation))])
    radius = np.sqrt(-2 * np.log1p(-level))
    rays = [ray_ends(fitted, quantity, linear, d[None], units, radius) for d in directions]
    found = Ends(
        *(np.concatenate(np.concatenate(a).swapaxes(0, 1)) for a in zip(*rays, strict=True))
    )
    outline = _unlinked(fit.layout, asked, found.scalars) if linked else found.scalars
    better = better_fit(fit, found)
    message = explain_ends(fit, [" and ".join(asked.names)], found.status[None])
    if (found.status >= End.BETTER_MAXIMUM).any():
        warnings.warn(message, FitWarning, stacklevel=2)
    outline = outline if better is None else np.full_like(outline, np.nan)
    return Region(
        asked.names, level, plain.value[0], outline, END_NAMES[found.status], better, message
    )


def _links(layout: Layout, pair: Quantity) -> list[Bounded]:
    return [Bounded((layout.low[i],), (layout.high[i],)) for i in pair.index]


def _linked(layout: Layout, pair: Quantity) -> Quantity:
    """The two entries, each on the scale that removes its bounds."""

    def linked(params: Params) -> Any:
        values, links = layout.flatten(params), _links(layout, pair)
        own = zip(links, pair.index, strict=True)
        return jnp.concatenate([link.unconstrain(values[i : i + 1]) for link, i in own])

    return read_quantity(layout, linked)


@np.errstate(all="ignore")
def _unlinked(layout: Layout, pair: Quantity, points: np.ndarray) -> np.ndarray:
    links = _links(layout, pair)
    return np.hstack([link.constrain(points[:, j : j + 1], None) for j, link in enumerate(links)])
