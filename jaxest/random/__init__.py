"""Samplers that are exact in float64 and fast under `vmap`, with the signatures of `jax.random`."""

from jaxest.random.continuous import beta, chisquare, gamma, loggamma, t
from jaxest.random.discrete import binomial, negative_binomial, poisson
from jaxest.random.plain import bernoulli, exponential, normal, uniform

__all__ = [
    "bernoulli",
    "beta",
    "binomial",
    "chisquare",
    "exponential",
    "gamma",
    "loggamma",
    "negative_binomial",
    "normal",
    "poisson",
    "t",
    "uniform",
]
