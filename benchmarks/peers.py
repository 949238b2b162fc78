"""The tuned workloads in iminuit and statsmodels, one dataset at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaln
lazy from iminuit import Minuit
lazy from statsmodels.discrete.discrete_model import Logit, NegativeBinomial

# Minuit may evaluate on a limit, so positive parameters stop just short of zero.
_LIMITS = {"positive": (1e-8, None), "unit": (1e-8, 1 - 1e-8)}


@dataclass(frozen=True)
class Peer:
    """`fit(workload, dataset)` gives the estimates and their standard errors, each [parameters]."""

    library: str
    fit: Callable


def _minuit(loglik, workload, data):
    start = workload.start
    minuit = Minuit(lambda *p: -loglik(data, *p), *start.values(), name=tuple(start))
    minuit.errordef = Minuit.LIKELIHOOD
    for name, kind in workload.ranges.items():
        minuit.limits[name] = _LIMITS[kind]
    minuit.migrad().hesse()
    return np.array(minuit.values), np.array(minuit.errors)


def _gamma(y, shape, scale):
    terms = (shape - 1) * np.log(y) - y / scale
    return terms.sum() - len(y) * (gammaln(shape) + shape * np.log(scale))


def _weibull(data, shape, scale):
    z = data["time"] / scale
    return np.sum(data["event"] * (np.log(shape / scale) + (shape - 1) * np.log(z)) - z**shape)


def _student(y, loc, scale, df):
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi) / 2 - np.log(scale)
    return len(y) * constant - (df + 1) / 2 * np.log1p(((y - loc) / scale) ** 2 / df).sum()


def _mixture(y, weight, mean1, mean2, sd1, sd2):
    first = np.log(weight / sd1) - ((y - mean1) / sd1) ** 2 / 2
    second = np.log((1 - weight) / sd2) - ((y - mean2) / sd2) ** 2 / 2
    return np.logaddexp(first, second).sum()


def _logit(workload, data):
    fit = Logit(data["y"], data["x"], check_rank=False).fit(disp=False)
    return fit.params, fit.bse


def _negative_binomial(workload, data):
    fit = NegativeBinomial(data["y"], data["x"], check_rank=False).fit(disp=False)
    # statsmodels estimates 1 / size.
    alpha, alpha_se = fit.params[-1], fit.bse[-1]
    return np.append(fit.params[:-1], 1 / alpha), np.append(fit.bse[:-1], alpha_se / alpha**2)


GAMMA = Peer("iminuit", partial(_minuit, _gamma))
WEIBULL = Peer("iminuit", partial(_minuit, _weibull))
STUDENT = Peer("iminuit", partial(_minuit, _student))
MIXTURE = Peer("iminuit", partial(_minuit, _mixture))
LOGIT = Peer("statsmodels", _logit)
NEGATIVE_BINOMIAL = Peer("statsmodels", _negative_binomial)
