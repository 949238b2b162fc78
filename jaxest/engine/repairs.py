"""Which of JAX's operations are replaced in a user's function, and by what.

`recognise` is the one entry: it tells JAX's own functions from a user's of the same name. Every
replacement takes the equation's operands, which may be scalars beside arrays.
"""

import math
import os
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Jaxpr, JaxprEqn

from jaxest.numerics import special

Replacement = Callable[..., Array]

_JAX_SOURCE = os.path.dirname(jax.__file__) + os.sep
# JAX 0.10's betaln changes at b = 8 to a series that is off by up to 1e-6 there. The error falls as
# b^-3, and from here on it is no more than the rounding of three lgammas.
_BETALN_SERIES_START = 1000.0

# By primitive name.
PRIMITIVES: dict[str, Replacement] = {
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "digamma": special.digamma,
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "lgamma": special.lgamma,
    "pow": special.power,
    "regularized_incomplete_beta": special.betainc,
}

# By the name of a function of JAX's under `jit` or `custom_jvp`, less any leading underscore.
FUNCTIONS: dict[str, Replacement] = {
    "betaln": special.betaln,
    "log_ndtr": special.log_ndtr,
    "xlog1py": special.xlog1py,
    "xlogy": special.xlogy,
}

# By primitive name: log(primitive(*operands)) without underflow.
LOG_OF: dict[str, Replacement] = {
    "erfc": lambda x: math.log(2) + special.log_ndtr(-math.sqrt(2) * x),
    "igamma": special.log_gammainc,
    "igammac": special.log_gammaincc,
    "regularized_incomplete_beta": special.log_betainc,
}

# For functions that leave no name in a jaxpr: by primitive, then by the file and function in JAX
# that made the equation. A user's own `minimum`, `maximum` and `sign` keep their derivatives.
_BETALN = (os.path.join("third_party", "scipy", "betaln.py"), "betaln")
_VON_MISES = (os.path.join("stats", "vonmises.py"), "logpdf")
INLINED: dict[str, tuple[tuple[str, str], Replacement]] = {
    # At a == b both would give (a + b) / 2 to first order, which loses the curvature across a - b.
    "min": (_BETALN, lambda a, b: jnp.where(a <= b, a, b)),
    "max": (_BETALN, lambda a, b: jnp.where(a <= b, b, a)),
    "lt": (_BETALN, lambda b, _: b < _BETALN_SERIES_START),
    # Zero concentration is in the family, and is approached from the right, as `i0e` has it.
    "gt": (_VON_MISES, lambda concentration, zero: concentration >= zero),
    "sign": (_VON_MISES, lambda concentration: jnp.where(concentration < 0, -1.0, 1.0)),
}


def recognise(eqn: JaxprEqn) -> Replacement | None:
    """The replacement for an equation with float64 operands, if it has one."""
    name = eqn.primitive.name
    if name in INLINED:
        source, replacement = INLINED[name]
        return replacement if _made_in(eqn, *source) else None
    return PRIMITIVES.get(name) or FUNCTIONS.get(_jax_function(eqn))


def _made_in(eqn: JaxprEqn, file: str, function: str) -> bool:
    traceback = eqn.source_info.traceback
    return traceback is not None and any(
        frame.function_name == function
        and frame.file_name.startswith(_JAX_SOURCE)
        and frame.file_name.endswith(file)
        for frame in traceback.frames
    )


def _jax_function(eqn: JaxprEqn) -> str:
    """The name of the elementwise function of JAX's own that `eqn` calls, or an empty string."""
    inner = _callee(eqn)
    if inner is None or not (inner.debug_info.func_filename or "").startswith(_JAX_SOURCE):
        return ""
    name = inner.debug_info.func_name.lstrip("_")
    # Differentiating a `jit` keeps its name on calls that compute something else. Only betaln has
    # no `custom_jvp` to go by, and those calls of it have more operands or more results.
    if eqn.primitive.name == "jit" and (name, len(eqn.invars)) != ("betaln", 2):
        return ""
    if name not in FUNCTIONS or len(eqn.outvars) != 1:
        return ""
    # `vmap` keeps the name too, on operands whose axes need not line up as broadcasting has them.
    rank = eqn.outvars[0].aval.ndim
    ranks = {variable.aval.ndim for variable in eqn.invars}
    aligned = rank in ranks and ranks <= {0, rank} and not (rank > 1 and _transposes(inner))
    return name if aligned else ""


def _callee(eqn: JaxprEqn) -> Jaxpr | None:
    key = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}.get(eqn.primitive.name)
    return eqn.params[key].jaxpr if key else None


def _transposes(jaxpr: Jaxpr | None) -> bool:
    return jaxpr is not None and any(
        eqn.primitive.name == "transpose" or _transposes(_callee(eqn)) for eqn in jaxpr.eqns
    )
