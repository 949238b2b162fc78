"""The bootstrap: standard errors, bias and intervals from refits to resamples."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.special import ndtr, ndtri

from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.problem import Problem
from jaxest.fitting.results import normal_quantile
from jaxest.fitting.status import NAMES, Cause
from jaxest.inference.derived import linearise
from jaxest.inference.fitted import ESTIMATED, Fitted, restart
from jaxest.inference.quantities import Of, Quantity, read_quantity
from jaxest.inference.resampling import (
    MANY_FAILURES,
    Refits,
    Reweighting,
    Simulation,
    read_request,
)
from jaxest.inference.showing import Shown, summary_of, tidy
from jaxest.tables import Matrix, Names, Summary

# A resample this many standard errors from the estimate equals it, but for the solver's tolerance.
_TIE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Shown):
    """What `je.bootstrap` returns. Results are dicts like `fit.params`; see `of` for functions.

    Failed resamples are never redrawn. They are counted, and left out of every figure.
    """

    fit: Fit
    source: Reweighting | Simulation
    refits: Refits
    quantity: Quantity

    def of(self, of: Of) -> Bootstrap:
        """The same resamples seen through a JAX function `of(p)`, or through names."""
        return replace(self, quantity=read_quantity(self.fit.layout, of))

    @property
    def kind(self) -> str:
        """What was drawn: "rows", "clusters" or "parametric"."""
        if isinstance(self.source, Simulation):
            return "parametric"
        return "rows" if self.source.sample.clusters is None else "clusters"

    @property
    def names(self) -> Names:
        """The names of the scalars."""
        return self.quantity.names

    @property
    def replicates(self) -> int:
        """How many resamples were drawn."""
        return len(self.refits.status)

    @property
    def failed(self) -> int:
        """How many gave no estimate."""
        return self.replicates - len(self._draws)

    @property
    def statuses(self) -> dict[str, int]:
        """How many refits ended with each status."""
        counts = np.bincount(self.refits.status, minlength=len(NAMES)).tolist()
        return {name: count for name, count in zip(NAMES, counts, strict=True) if count}

    @property
    def value(self) -> Any:
        """The fit's own estimates."""
        return self.quantity.shaped(self._estimate)

    @property
    def draws(self) -> Any:
        """The estimates from the resamples that did not fail, along a leading axis."""
        return self.quantity.shaped(self._draws)

    @property
    def se(self) -> Any:
        """Their standard deviations."""
        return self.quantity.shaped(self._columns["se"])

    @property
    def bias(self) -> Any:
        """Their means, less the estimates."""
        return self.quantity.shaped(self._columns["bias"])

    @property
    def cov(self) -> Matrix:
        """Their covariance."""
        return Matrix(np.atleast_2d(np.cov(self._enough, rowvar=False)), self.names)

    @property
    def message(self) -> str:
        """What casts doubt on the results, or an empty string."""
        sentences = []
        if self.failed:
            usable = [NAMES[status] for status in ESTIMATED]
            counts = ", ".join(
                f"{n:,} {name}" for name, n in self.statuses.items() if name not in usable
            )
            sentences.append(
                f"{self.failed:,} of {self.replicates:,} resamples failed ({counts}). The results "
                "describe only the others, which may be the less extreme."
            )
        if not self.fit.converged:
            sentences.append(
                f"The fit is {self.fit.status}. The bootstrap is not consistent on the edge of a "
                "range, nor by rows at the edge of the data; measure its error in a study."
            )
        if not np.isfinite(self._draws).all():
            sentences.append("The function is not finite for some resamples.")
        return " ".join(sentences)

    def conf_int(self, level: float = 0.95, method: str = "percentile") -> Any:
        """Intervals with a last axis of (low, high).

        Args:
            method: "percentile", or "bca" to correct for bias and skewness. BCa is NaN for a
                quantity with no Wald standard error, or if all resamples fall on one side.
        """
        return self.quantity.shaped_pairs(self._ends(level, method))

    def to_frame(self, level: float = 0.95, method: str = "percentile") -> Any:
        """A pandas frame with a row for each scalar. `_mcse` marks Monte Carlo standard errors."""
        low, high = self._ends(level, method).T
        return tidy(self.fit, self._columns | {"low": low, "high": high}, self.names)

    def summary(self, level: float = 0.95, method: str = "percentile") -> Summary:
        """The results as a table."""
        facts = {"Kind": self.kind, "Resamples": self.replicates, "Failed": self.failed}
        facts["Intervals"] = f"{100 * level:g}% {method}"
        return summary_of("Bootstrap", facts, self.to_frame(level, method), [self.message])

    @cached_property
    def _estimate(self) -> np.ndarray:
        return self.quantity.at(np.asarray(self.fit.outcome.values)[None])[0]

    @cached_property
    def _draws(self) -> np.ndarray:
        """[used, q]. Angles lie within half a turn of the estimate."""
        layout, centre = self.fit.layout, np.asarray(self.fit.outcome.values)
        values = self.refits.values[np.isin(self.refits.status, ESTIMATED)]
        turned = centre + layout.difference(values, centre)
        return self.quantity.at(np.where(layout.period > 0, turned, values))

    @property
    def _enough(self) -> np.ndarray:
        return self._draws if len(self._draws) > 1 else np.full((2, len(self.names)), np.nan)

    @cached_property
    @np.errstate(all="ignore")
    def _columns(self) -> dict[str, np.ndarray]:
        errors, count = self._enough - self._estimate, len(self._enough)
        bias, se = errors.mean(axis=0), errors.std(axis=0, ddof=1)
        spread = np.where(se == 0, 0.0, ((errors - bias) ** 2).std(axis=0) / (2 * se))
        columns = {"estimate": self._estimate, "bias": bias, "bias_mcse": se / np.sqrt(count)}
        return columns | {"se": se, "se_mcse": spread / np.sqrt(count)}

    @np.errstate(all="ignore")
    def _ends(self, level: float, method: str) -> np.ndarray:
        """[q, 2]."""
        draws, z = self._enough, normal_quantile(level) * np.array([-1.0, 1.0])
        if method == "percentile":
            return np.quantile(draws, ndtr(z), axis=0).T
        if method not in ("bca", "BCa"):
            raise ModelError(f'method must be "percentile" or "bca", not {method!r}.')
        se, errors = self._columns["se"], draws - self._estimate
        below = (errors < -_TIE * se).mean(axis=0) + (errors <= _TIE * se).mean(axis=0)
        shift = ndtri(below / 2)[:, None]
        stretch = 1 - self._acceleration[:, None] * (shift + z)
        shares = np.where(stretch > 0, ndtr(shift + (shift + z) / stretch), np.nan)
        shares[se == 0] = 0.5
        ends = [
            np.quantile(own, np.nan_to_num(at)) for own, at in zip(draws.T, shares, strict=True)
        ]
        return np.where(np.isnan(shares), np.nan, ends)

    @cached_property
    def _acceleration(self) -> np.ndarray:
        """[q]: a sixth of the skewness of the estimates' linear approximation, as Efron gives it.

        A unit's influence is its score times the inverse information, which spares a jackknife.
        """
        fitted = Fitted.of(self.fit)
        if fitted.method.cov != "observed":
            start = restart(fitted.layout, fitted.outcome)
            outcome = fitted.refit(fitted.fitter(), Problem, np.zeros(1, int), start)
            fitted = replace(fitted, outcome=outcome)
        linear = linearise(fitted, self.quantity)
        scores, counts = self.source.scores(self.replicates)
        regular = ~fitted.layout.held & (fitted.outcome.causes[0] == Cause.NONE)
        influence = scores[:, regular] @ linear.lever[0][:, regular].T
        influence -= np.average(influence, axis=0, weights=counts)
        skewness = counts @ influence**3 / (counts @ influence**2) ** 1.5
        return np.where(linear.lacking[0], np.nan, skewness / 6)


def bootstrap(
    fit: Fit,
    replicates: int = 2000,
    seed: int = 0,
    kind: str = "rows",
    *,
    design: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> Bootstrap:
    """Refit to resamples, from the fit's estimates and with its fixed values.

    Args:
        kind: "rows" resamples the rows, or whole clusters if the fit has them, and redraws
            frequency weights. "parametric" draws from the fitted model at the same covariates.
        design: For "parametric", covariates that the simulator reads and the likelihood does not.
        settings: For "parametric", the simulator's knobs.

    Warns:
        FitWarning: If more than one resample in a hundred fails, or the estimate is on the edge of
            its range or of the data.
    """
    layout = Fitted.of(fit).layout
    replicates, seed = read_request(fit, replicates, seed)
    if int(fit.outcome.status) not in ESTIMATED:
        raise ModelError(
            f"the fit is {fit.status}, so there is no estimate to resample. {fit.message}"
        )
    source: Reweighting | Simulation
    if kind == "parametric":
        source = Simulation.of(fit, seed, design, settings)
    elif kind != "rows":
        raise ModelError(
            f'kind must be "rows" (or clusters, if any) or "parametric", not {kind!r}.'
        )
    elif design is not None or settings is not None:
        raise ModelError('design= and settings= are for the simulator. Pass kind="parametric" too.')
    else:
        source = Reweighting.of(fit, seed)
    result = Bootstrap(fit, source, source.refits(fit, replicates), read_quantity(layout, None))
    if result.failed > MANY_FAILURES * replicates or _is_inconsistent(result):
        warnings.warn(result.message, FitWarning, stacklevel=2)
    return result


def _is_inconsistent(result: Bootstrap) -> bool:
    """Whether the fit is on an edge. At a kink, such as a median, the bootstrap does hold."""
    fit = result.fit
    if fit.status != "nonregular":
        return bool(fit.status == "boundary")
    # The row that sets an edge of the data is in 63% of the resamples, which repeat the estimate.
    errors = np.abs(result.refits.values - fit.outcome.values)[:, ~fit.layout.held]
    return bool(((errors <= _TIE * errors.max(axis=0)).mean(axis=0) > 0.5).any())
