"""How a fit can end."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import jax
import numpy as np


class Status(IntEnum):
    """The verdict on a fit, as compiled code carries it. Users see the lower-case names."""

    CONVERGED = 0
    BOUNDARY = 1
    NO_MAXIMUM = 2
    NOT_IDENTIFIED = 3
    NONREGULAR = 4
    NOT_CONVERGED = 5
    INVALID = 6


NAMES = tuple(status.name.lower() for status in Status)


class Cause(IntEnum):
    """Why a parameter has no standard error. Each cause has one message and implies a status."""

    NONE = 0
    EDGE = 1
    KINK = 2
    FLAT_TOP = 3
    RIDGE = 4
    RISING = 5
    UNBOUNDED = 6
    DERIVATIVES = 7
    STUCK = 8
    STEPS = 9
    OUTSIDE = 10
    MISSING = 11


# By cause. Where parameters have different causes, the last decides the fit's status.
STATUS_OF = np.array(
    [
        Status.CONVERGED,
        Status.BOUNDARY,
        *[Status.NONREGULAR] * 2,
        Status.NOT_IDENTIFIED,
        *[Status.NO_MAXIMUM] * 2,
        *[Status.NOT_CONVERGED] * 3,
        *[Status.INVALID] * 2,
    ],
    np.int8,
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class StatusCode:
    """A status inside `jit` or `vmap`, where there are no strings. It equals its name."""

    code: Any

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, StatusCode):
            return self.code == other.code
        if isinstance(other, str) and other not in NAMES:
            raise ValueError(f"there is no status {other!r}. Choose from {', '.join(NAMES)}.")
        return self.code == (NAMES.index(other) if isinstance(other, str) else other)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __str__(self) -> str:
        return repr(self) if isinstance(self.code, jax.core.Tracer) else str(named(self.code))


def named(code: Any) -> Any:
    """A status's name, an array of names, or a `StatusCode` if the code is traced."""
    if isinstance(code, jax.core.Tracer):
        return StatusCode(code)
    return np.array(NAMES)[np.asarray(code)] if np.ndim(code) else NAMES[int(code)]
