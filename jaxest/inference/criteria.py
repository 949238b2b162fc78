"""Comparing models by information criteria."""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxest.errors import FitWarning, ModelError
from jaxest.fitting import Fit
from jaxest.inference.fitted import Fitted
from jaxest.inference.sameness import differing
from jaxest.inference.showing import tidy


@np.errstate(invalid="ignore")
def compare(fits: Mapping[str, Fit] | list[Fit]) -> Any:
    """A pandas frame that compares fits to the same data by AIC and BIC. They need not be nested.

    It has a row for each model, or for batches each dataset and model: `df`, `loglik`, `aic` and
    `bic` with their distances from the best, Akaike's `weight` and `status`. A fit short of its
    supremum has no criteria. Every log-likelihood must include its constants.

    Args:
        fits: A dict of names and fits, or a list.
    """
    if isinstance(fits, list | tuple):
        fits = {f"model {i}": fit for i, fit in enumerate(fits)}
    if not isinstance(fits, Mapping) or not fits:
        raise ModelError('pass the fits as a dict, such as {"small": small, "large": large}.')
    usable = np.column_stack([Fitted.of(fit).has_height for fit in fits.values()])
    for first, second in itertools.combinations(fits.values(), 2):
        usable &= ~differing(first, second, other_designs=True)[:, None]
    if any(fit.method.cov == "sandwich" for fit in fits.values()):
        warnings.warn(
            "AIC and BIC take the likelihood to be the data's law, which a sandwich or clusters "
            "deny. Compare nested models with je.wald_test.",
            FitWarning,
            stacklevel=3,
        )

    def gathered(name: str) -> np.ndarray:
        return np.column_stack([np.ravel(getattr(fit, name)) for fit in fits.values()])

    columns = {"df": gathered("df"), "loglik": gathered("loglik")}
    for name in ("aic", "bic"):
        columns[name] = values = np.where(usable, gathered(name), np.nan)
        columns[f"delta_{name}"] = values - np.fmin.reduce(values, axis=1, keepdims=True)
    support = np.exp(-columns["delta_aic"] / 2)
    columns["weight"] = support / np.nansum(support, axis=1, keepdims=True)
    columns["status"] = gathered("status")
    return tidy(next(iter(fits.values())), columns, list(fits), "model")
