"""Which of JAX's operations are replaced in a user's function, and by what.

`recognise` is the one entry: it tells JAX's own functions from a user's of the same name. Every
replacement takes the equation's operands, which may be scalars beside arrays.
"""

import linecache
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Literal

from jaxest.engine.jaxprs import equations
from jaxest.numerics import special
from jaxest.numerics.shares import logaddexp

type Replacement = Callable[..., Array]

_JAX_SOURCE = os.path.dirname(jax.__file__) + os.sep
# x ** 2.0 is as cheap and as exact as x ** 2; repeated squaring loses a bit a step.
_LARGEST_UNROLLED_POWER = 16
# A chance may be out of its range by this much through rounding alone.
_ROUNDED_CHANCE = 1e-14

# By primitive name.
PRIMITIVES: dict[str, Replacement] = {
    "bessel_i0e": special.i0e,
    "bessel_i1e": special.i1e,
    "digamma": special.digamma,
    "erfc": lax.erfc,  # right as it is, and here for the sake of its logarithm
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
    "logaddexp": logaddexp,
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
# that made the equation, and if need be a word on its line.
# A user's own `sign` keeps its derivative.
_VON_MISES = (os.path.join("stats", "vonmises.py"), "logpdf")
_BINOMIAL = (os.path.join("stats", "binom.py"), "logpmf", "log_linear_term")
INLINED: dict[str, tuple[tuple[str, ...], Replacement]] = {
    # Zero concentration is in the family, and is approached from the right, as `i0e` has it.
    "sign": (_VON_MISES, lambda concentration: jnp.where(concentration < 0, -1.0, 1.0)),
    # A certain outcome (p = 0 or 1) is given a constant zero, which has lost its slope in p.
    "eq": (_BINOMIAL, lambda term, _: jnp.zeros_like(term, bool)),
}


@dataclass(frozen=True)
class Bounded:
    """A function of (count, chance) that is NaN once the chance is below its least value."""

    function: Replacement
    least: float

    def __call__(self, count: Array, chance: Array) -> Array:
        return self.function(count, chance) + self.penalty(chance)

    def penalty(self, chance: Array) -> Array:
        """NaN or zero."""
        return jnp.where(chance < self.least - _ROUNDED_CHANCE, jnp.nan, 0.0)


# JAX's counting laws accept a negative rate, or a chance above 1, where the count makes it vanish
# from the logarithm. A fit would be drawn there, to probabilities above 1.
_COUNTING_LAWS = [
    os.path.join("stats", f"{law}.py") for law in "bernoulli binom geom nbinom poisson".split()
]
_BOUNDED = {"xlogy": Bounded(special.xlogy, 0.0), "xlog1py": Bounded(special.xlog1py, -1.0)}


def recognise(eqn: JaxprEqn) -> Replacement | None:
    """The replacement for an equation with float64 operands, if it has one."""
    name = eqn.primitive.name
    if name in INLINED:
        source, replacement = INLINED[name]
        return replacement if _made_in(eqn, *source) else None
    if name == "pow" and isinstance(eqn.invars[1], Literal) and _rank(eqn.invars[1]) == 0:
        exponent = float(eqn.invars[1].val)
        if exponent.is_integer() and abs(exponent) <= _LARGEST_UNROLLED_POWER:
            return lambda base, _: base ** int(exponent)
    function = _jax_function(eqn)
    if function in _BOUNDED and any(_made_in(eqn, file, "logpmf") for file in _COUNTING_LAWS):
        return _BOUNDED[function]
    return PRIMITIVES.get(name) or FUNCTIONS.get(function)


def _rank(atom: Any) -> int:
    return atom.aval.ndim


def _made_in(eqn: JaxprEqn, file: str, function: str, word: str = "") -> bool:
    traceback = eqn.source_info.traceback
    return traceback is not None and any(
        frame.function_name == function
        and frame.file_name.startswith(_JAX_SOURCE)
        and frame.file_name.endswith(file)
        and word in linecache.getline(frame.file_name, frame.line_num)
        for frame in traceback.frames
    )


def _jax_function(eqn: JaxprEqn) -> str:
    """The name of the elementwise function of JAX's own that `eqn` calls, or an empty string."""
    parameter = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}.get(eqn.primitive.name)
    if parameter is None:
        return ""
    inner = eqn.params[parameter]
    if not (inner.debug_info.func_filename or "").startswith(_JAX_SOURCE):
        return ""
    name = inner.debug_info.func_name.lstrip("_")
    # Differentiating a `jit` keeps its name on calls that compute something else. Only betaln has
    # no `custom_jvp` to go by, and those calls of it have more operands or more results.
    if eqn.primitive.name == "jit" and (name, len(eqn.invars)) != ("betaln", 2):
        return ""
    if name not in FUNCTIONS or len(eqn.outvars) != 1:
        return ""
    # `vmap` keeps the name too, on operands whose axes need not line up as broadcasting has them.
    rank = _rank(eqn.outvars[0])
    ranks = set(map(_rank, eqn.invars))
    transposed = rank > 1 and any(e.primitive.name == "transpose" for e in equations(inner))
    return name if rank in ranks and ranks <= {0, rank} and not transposed else ""
