"""Likelihood fits, Fisher information, Cramér-Rao bounds and Monte Carlo studies on JAX."""

import jax

from jaxest import random
from jaxest.errors import DataError, FitWarning, ModelError
from jaxest.estimators import MLE, Estimate, classical, estimate, on_host
from jaxest.estimators.moments import Moments
from jaxest.estimators.posterior_means import PosteriorMean
from jaxest.estimators.priors import MAP
from jaxest.estimators.rao_blackwell import RaoBlackwell
from jaxest.fitting import Fit, fit, fit_many
from jaxest.inference import (
    bootstrap,
    compare,
    delta,
    lr_test,
    profile,
    region,
    score_test,
    wald_test,
)
from jaxest.information import (
    check,
    crb,
    expected_information,
    exponential_family,
    loglik,
    observed_information,
    score,
)
from jaxest.models import Model, covariance, interval, ordered, periodic, positive, real, simplex
from jaxest.models.supports import Integers, Reals
from jaxest.numerics import special
from jaxest.reporting import plot, report
from jaxest.studies import Study, load_study, replicate, simulate, study
from jaxest.tables import Matrix

__version__ = "0.1.0"

# Global, because in a scoped mode the arrays that a likelihood closes over would be float32.
jax.config.update("jax_enable_x64", True)

__all__ = [
    "MAP",
    "MLE",
    "DataError",
    "Estimate",
    "Fit",
    "FitWarning",
    "Integers",
    "Matrix",
    "Model",
    "ModelError",
    "Moments",
    "PosteriorMean",
    "RaoBlackwell",
    "Reals",
    "Study",
    "bootstrap",
    "check",
    "classical",
    "compare",
    "covariance",
    "crb",
    "delta",
    "estimate",
    "expected_information",
    "exponential_family",
    "fit",
    "fit_many",
    "interval",
    "load_study",
    "loglik",
    "lr_test",
    "observed_information",
    "on_host",
    "ordered",
    "periodic",
    "plot",
    "positive",
    "profile",
    "random",
    "real",
    "region",
    "replicate",
    "report",
    "score",
    "score_test",
    "simplex",
    "simulate",
    "special",
    "study",
    "wald_test",
]
