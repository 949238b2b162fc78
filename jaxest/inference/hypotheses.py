"""The result of a test, and when a chi-square p-value does not hold."""

import warnings
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from typing import Any

import jax
import numpy as np
lazy import scipy.special

from jaxest.engine.compiling import is_tracing
from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.fitting.status import NAMES
from jaxest.inference.showing import Shown, summary_of, tidy
from jaxest.models import Array
from jaxest.models.arrays import namespace
from jaxest.tables import Summary


class Remark(IntEnum):
    """What there is to say about a test. From `BOUNDARY` on there is no p-value."""

    NONE = 0
    OUTER_PRODUCTS = auto()
    NESTING_ASSUMED = auto()
    NO_MATCH = auto()
    BOUNDARY = auto()
    MAY_BE_BOUNDARY = auto()
    NULL_IRREGULAR = auto()
    FIT_IRREGULAR = auto()
    # From here on there is no statistic either.
    SINGULAR = auto()
    INDEFINITE = auto()
    LOWER = auto()
    NULL_FAILED = auto()
    FIT_FAILED = auto()
    DIFFERENT_DATA = auto()


_CALIBRATE = "Calibrate the likelihood ratio by simulation: je.lr_test(null, fit, replicates=2000)."
_MESSAGES = {
    Remark.NONE: "",
    Remark.OUTER_PRODUCTS: (
        "The observed information is not safely positive definite at the null, as happens far from "
        "the estimate, so the outer product of the scores stands in for it."
    ),
    Remark.NESTING_ASSUMED: (
        "The null could not be confirmed to be a special case of the other model. The test holds "
        "only if it is."
    ),
    Remark.NO_MATCH: (
        "A search found no values of the larger model that give the null's log-likelihood. The "
        "test is wrong if they are not nested, or if one leaves out a constant that the other has. "
        "Write the null with fixed=, or pass boundary=False if you know that neither is so."
    ),
    Remark.BOUNDARY: (
        "The null is on the boundary of the parameters' range, or leaves one of them unidentified, "
        f"so the chi-square law does not hold. {_CALIBRATE}"
    ),
    Remark.MAY_BE_BOUNDARY: (
        "The larger model has more bounded parameters, and the null could not be shown to lie "
        "inside their range and off its boundary. Write the null with fixed=, or pass "
        f"boundary=False if you know that it does. {_CALIBRATE}"
    ),
    Remark.NULL_IRREGULAR: (
        f"The null fit is {{null}}, so the chi-square law does not hold. {_CALIBRATE}"
    ),
    Remark.FIT_IRREGULAR: f"The fit is {{fit}}, so the chi-square law does not hold. {_CALIBRATE}",
    Remark.SINGULAR: (
        "The variance of what is tested is singular or not finite. A constraint may repeat others, "
        "be fixed already or not be identified, or there may be too few clusters."
    ),
    Remark.INDEFINITE: (
        "The observed information is not positive definite at the null, as happens far from the "
        'estimate or where a parameter has no effect. Use je.lr_test, or fit with cov="expected".'
    ),
    Remark.LOWER: (
        "The larger model has the lower log-likelihood, so the models are not nested, one of them "
        "leaves out a constant, or its fit is only a local maximum. Start it from the null's "
        "estimates, or try starts=10."
    ),
    Remark.NULL_FAILED: "The null fit is {null}, so there is no test. See its .message.",
    Remark.FIT_FAILED: "The fit is {fit}, so there is no test. See its .message.",
    Remark.DIFFERENT_DATA: "The two fits are to different data, rows or weights.",
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Shown):
    """What a test returns. For a batch of fits, each result has a leading axis of datasets.

    Attributes:
        statistic: NaN where a fit failed.
        pvalue: NaN wherever the reference law does not hold; `message` says why.
        df: The number of constraints.
        pvalue_mcse: The Monte Carlo standard error of a p-value that was found by simulation.
        replicates: How many datasets were simulated for it, or 0.
        failed: How many of those could not be used.
    """

    statistic: Any
    pvalue: Any
    remark: Any
    statuses: Any  # [..., 2], of the null fit and of the fit
    fit: Fit
    df: int = field(metadata={"static": True})
    title: str = field(metadata={"static": True})
    pvalue_mcse: Any = 0.0
    replicates: int = field(default=0, metadata={"static": True})
    failed: int = field(default=0, metadata={"static": True})

    @cached_property
    def message(self) -> Any:
        """Why there is no p-value, or what to know about it, or an empty string."""
        codes = np.column_stack([np.ravel(self.remark), np.reshape(self.statuses, (-1, 2))])
        distinct, places = np.unique(codes, axis=0, return_inverse=True)
        texts = [_MESSAGES[r].format(null=NAMES[a], fit=NAMES[b]) for r, a, b in distinct.tolist()]
        return np.array(texts, object)[places.reshape(np.shape(self.remark))]

    def rejects(self, alpha: float = 0.05) -> Any:
        """1 where the p-value is at most `alpha`, 0 where larger, and NaN where there is none.

        As a study's statistic its mean is the power. `pvalue < alpha` would count every test that
        failed as one that did not reject.
        """
        if not 0 < alpha < 1:
            raise ModelError(f"alpha must lie between 0 and 1, such as 0.05, not {alpha!r}.")
        xp = namespace(self.pvalue)
        return xp.where(xp.isnan(self.pvalue), np.nan, self.pvalue <= alpha)[()]

    def to_frame(self) -> Any:
        """A pandas frame with one row, or a row for each dataset."""
        columns = {"statistic": self.statistic, "df": self.df, "pvalue": self.pvalue}
        if self.replicates:
            columns |= {"pvalue_mcse": self.pvalue_mcse, "replicates": self.replicates}
            columns["failed"] = self.failed
        columns["message"] = np.array(self.message, object)
        return tidy(self.fit, {n: np.reshape(a, (-1, 1)) for n, a in columns.items()}, None)

    def summary(self) -> Summary:
        """The test as a table."""
        facts: dict[str, Any] = {"Reference": "simulation" if self.replicates else "chi-square"}
        if self.fit.is_batch:
            facts |= {
                "Datasets": len(self.fit),
                "With no p-value": int(np.isnan(self.pvalue).sum()),
            }
        return summary_of(self.title, facts, self.to_frame(), np.ravel(self.message).tolist())


def worst(*rules: tuple[Array, Remark]) -> Array:
    """For each test, the gravest remark whose condition holds."""
    xp = namespace(*(condition for condition, _ in rules))
    remarks = [xp.where(condition, int(remark), 0) for condition, remark in rules]
    return xp.stack(xp.broadcast_arrays(*remarks)).max(axis=0)


def conclude(
    title: str, statistic: Array, df: int, remark: Array, null: Fit, fit: Fit, *, warn: bool = True
) -> HypothesisTest:
    """The chi-square test from statistics and remarks [count]."""
    xp = namespace(statistic, remark)
    gammaincc = scipy.special.gammaincc if xp is np else jax.scipy.special.gammaincc
    remark = xp.where(
        xp.isnan(statistic) & (remark < int(Remark.BOUNDARY)), int(Remark.SINGULAR), remark
    )
    statistic = xp.where(remark < int(Remark.SINGULAR), xp.maximum(statistic, 0.0), np.nan)
    pvalue = xp.where(remark < int(Remark.BOUNDARY), gammaincc(df / 2, statistic / 2), np.nan)
    statuses = xp.stack([null.outcome.status, fit.outcome.status], axis=-1)
    own = slice(None) if fit.is_batch else 0
    test = HypothesisTest(statistic[own], pvalue[own], remark[own], statuses, fit, df, title)
    if warn and not is_tracing() and not fit.is_batch and test.remark >= Remark.NO_MATCH:
        lead = "there is no p-value. " if np.isnan(test.pvalue) else ""
        warnings.warn(lead + test.message, FitWarning, stacklevel=3)
    return test
