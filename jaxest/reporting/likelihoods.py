"""Plots of a fit's profile likelihood: the curve of one scalar, and the region of two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxest.errors import ModelError
from jaxest.inference.profiles import Profile
from jaxest.inference.regions import Region
from jaxest.reporting.canvas import COLOURS, axes_for, finish, ink, padded, view
from jaxest.studies.outcomes import choose
from jaxest.tables import format_number

_DASHES = ("-", "--", ":", "-.")
_SHADE: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.12, "linewidth": 0}


def profile(profile: Profile, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The deviance of one scalar, with the cutoff and the interval that it gives.

    Args:
        profile: What `je.profile` returns for one fit.
        name: Which of its scalars. It may be left out where there is only one.
    """
    if not isinstance(profile, Profile):
        raise ModelError(f"this takes what je.profile returns, not a {type(profile).__name__}.")
    if profile.fit.is_batch:
        raise ModelError("these are the profiles of many fits. Choose one: profile[i].")
    name = choose(name, profile.names, "scalar")
    one = profile[name]
    curve, (low, high), ax = one.curve, np.ravel(one.interval), axes_for(ax)
    estimate, level = float(np.ravel(one.value)[0]), f"{100 * one.level:g}%"
    ax.plot(curve.value, curve.deviance, color=COLOURS[0], label="profile")
    ax.axhline(one.cutoff, color=ink(), linestyle="--", linewidth=1, label=f"{level} cutoff")
    if len(curve.value):
        words = f"estimate: {format_number(estimate)}"
        ax.plot(estimate, 0, "o", color=COLOURS[0], markersize=5, label=words)
        if not np.isnan([low, high]).any():
            left, right = np.clip([low, high], *ax.get_xlim())
            words = f"interval: {format_number(low)} to {format_number(high)}"
            ax.fill_between([left, right], 0, one.cutoff, label=words, **_SHADE)
    adjusted = ", adjusted to the sandwich" * (one.fit.method.cov == "sandwich")
    title = f"Profile likelihood of {name}"
    return finish(ax, title, name, f"deviance{adjusted}", [one.message], legend_above=True)


def region(region: Region | Sequence[Region], *, ax: Axes | None = None) -> Axes:
    """A joint confidence region, around its estimate.

    Args:
        region: What `je.region` returns, or a list of them for the same pair at several levels.
    """
    regions = list(region) if isinstance(region, Sequence) else [region]
    if not regions or not all(isinstance(one, Region) for one in regions):
        raise ModelError(f"this takes what je.region returns, not a {type(region).__name__}.")
    across, up = regions[0].names
    if any(tuple(one.names) != (across, up) for one in regions):
        raise ModelError(
            f"regions in one plot must all be of {across!r} and {up!r}, in that order."
        )
    ax = axes_for(ax)
    points = np.vstack([own for one in regions for own in (one.points, one.value)])
    views = [padded(*view(np.empty(0), *column)) for column in points.T]
    for i, one in enumerate(regions):
        ring = np.append(np.arange(len(one.points)), 0)
        outline = np.clip(one.points[ring], *np.array(views).T)
        if not np.isnan(outline).any():
            ax.fill(*outline.T, **_SHADE)
        # A line says that the region ends there, so an open side has none.
        outline[one.ends[ring] == "open"] = np.nan
        style: dict[str, Any] = {"color": COLOURS[0], "linestyle": _DASHES[i % len(_DASHES)]}
        ax.plot(*outline.T, **style, label=f"{100 * one.level:g}% region")
    estimates = np.unique([one.value for one in regions], axis=0)
    ax.plot(*estimates.T, "+", color=ink(), markersize=9, markeredgewidth=1.5, label="estimate")
    notes = dict.fromkeys(one.message for one in regions)
    return finish(ax, "Profile-likelihood region", across, up, notes, legend_above=True)
