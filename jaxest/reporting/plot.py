"""Plots of studies, profiles and regions, public as `je.plot`.

Each takes `ax=`, makes a figure if there is none, and returns the axes that it drew on. Cells are
chosen as in `Study.select`, and `n` may be a list.
"""

from jaxest.reporting.laws import qq, standardised
from jaxest.reporting.likelihoods import profile, region
from jaxest.reporting.replicates import intervals, scatter
from jaxest.reporting.trends import bias, coverage, efficiency, failures, mse, statistic, variance

__all__ = [
    "bias",
    "coverage",
    "efficiency",
    "failures",
    "intervals",
    "mse",
    "profile",
    "qq",
    "region",
    "scatter",
    "standardised",
    "statistic",
    "variance",
]
