"""Special functions that JAX lacks or differentiates wrongly, public as `je.special`.

All broadcast their arguments, compute in float64, and have derivatives in every argument, in both
modes. Invalid arguments, and the few values that cannot be computed accurately, give NaN.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxest.numerics.bessel import i0e, i1e
from jaxest.numerics.gamma import betaln, digamma, lgamma, trigamma
from jaxest.numerics.normal import log_ndtr
from jaxest.numerics.powers import power, xlog1py, xlogy
from jaxest.numerics.tails import LogTails, beta_tails, gamma_tails, t_tails

__all__ = [
    "beta_logcdf",
    "beta_logsf",
    "betainc",
    "betaincc",
    "betaln",
    "chi2_logcdf",
    "chi2_logsf",
    "digamma",
    "gamma_logcdf",
    "gamma_logsf",
    "gammainc",
    "gammaincc",
    "i0e",
    "i1e",
    "lgamma",
    "log_betainc",
    "log_betaincc",
    "log_gammainc",
    "log_gammaincc",
    "log_ndtr",
    "power",
    "t_cdf",
    "t_logcdf",
    "t_logsf",
    "t_sf",
    "trigamma",
    "xlog1py",
    "xlogy",
]


def log_gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """log P(a, x), the regularised lower incomplete gamma function, without underflow."""
    return gamma_tails(a, x).lower


def log_gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """log(1 - P(a, x)), without underflow."""
    return gamma_tails(a, x).upper


def gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """P(a, x), the regularised lower incomplete gamma function."""
    return jnp.exp(log_gammainc(a, x))


def gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """1 - P(a, x), without cancellation."""
    return jnp.exp(log_gammaincc(a, x))


def log_betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """log I_x(a, b), the regularised incomplete beta function, without underflow."""
    return beta_tails(a, b, x).lower


def log_betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """log(1 - I_x(a, b)), without underflow."""
    return beta_tails(a, b, x).upper


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """I_x(a, b), the regularised incomplete beta function."""
    return jnp.exp(log_betainc(a, b, x))


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """1 - I_x(a, b), without cancellation."""
    return jnp.exp(log_betaincc(a, b, x))


def _standardised(x: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Array:
    """(x - loc) / scale, NaN for a scale that is not positive, and constant for an infinite x."""
    x = jnp.asarray(x, jnp.float64)
    endless = jnp.isinf(x)
    value = (jnp.where(endless, 0.0, x) - loc) / scale + jnp.where(endless, x, 0.0)
    return value * jnp.where(jnp.asarray(scale) > 0, 1.0, jnp.nan)


def _gamma(x: ArrayLike, a: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> LogTails:
    x = _standardised(x, loc, scale)
    return gamma_tails(jnp.where(jnp.asarray(a) > 0, a, jnp.nan), jnp.where(x < 0, 0.0, x))


def _beta(x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> LogTails:
    x = jnp.clip(_standardised(x, loc, scale), 0.0, 1.0)
    return beta_tails(jnp.where(jnp.minimum(a, b) > 0, a, jnp.nan), b, x)


def gamma_logcdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X <= x) for the gamma law with shape a."""
    return _gamma(x, a, loc, scale).lower


def chi2_logcdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X <= x) for the chi-square law."""
    return gamma_logcdf(x, 0.5 * jnp.asarray(df), loc, 2.0 * jnp.asarray(scale))


def beta_logcdf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
) -> Array:
    """log P(X <= x) for the beta law."""
    return _beta(x, a, b, loc, scale).lower


def t_logcdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X <= x) for Student's t law."""
    return t_tails(_standardised(x, loc, scale), df).lower


def gamma_logsf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X > x) for the gamma law with shape a."""
    return _gamma(x, a, loc, scale).upper


def chi2_logsf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X > x) for the chi-square law."""
    return gamma_logsf(x, 0.5 * jnp.asarray(df), loc, 2.0 * jnp.asarray(scale))


def beta_logsf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
) -> Array:
    """log P(X > x) for the beta law."""
    return _beta(x, a, b, loc, scale).upper


def t_logsf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """log P(X > x) for Student's t law."""
    return t_tails(_standardised(x, loc, scale), df).upper


def t_cdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """P(X <= x) for Student's t law."""
    return jnp.exp(t_logcdf(x, df, loc, scale))


def t_sf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Array:
    """P(X > x) for Student's t law."""
    return jnp.exp(t_logsf(x, df, loc, scale))
