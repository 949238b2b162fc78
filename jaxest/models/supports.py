"""The values that a scalar response can take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxest.errors import ModelError
from jaxest.models.arrays import Array, Params, is_traced, namespace
from jaxest.models.mistakes import explained


@dataclass(frozen=True, eq=False)
class Support:
    """A range with its ends included. An end that is left out is infinite."""

    low: Array = None
    high: Array = None
    whole: ClassVar[bool]

    def __post_init__(self) -> None:
        for name, absent in (("low", -np.inf), ("high", np.inf)):
            object.__setattr__(self, name, self._read(name, absent))
        if not is_traced((self.low, self.high)) and self.low >= self.high + self.whole:
            raise ModelError(f"{self!r} is empty: low must lie below high.")

    def _read(self, name: str, absent: float) -> Array:
        end, what = getattr(self, name), f"{name} of je.{type(self).__name__}"
        if end is None:
            return absent
        if is_traced(end) and np.ndim(end) == 0:
            return end.astype(float)
        if is_traced(end) or np.ndim(end) or np.asarray(end).dtype.kind not in "iuf" or end != end:
            raise ModelError(f"{what} must be one number or None, not {end!r}.")
        if self.whole and np.floor(end) != end:
            raise ModelError(f"{what} must be a whole number, not {end!r}.")
        return float(end)

    def contains(self, y: Array) -> Array:
        """Whether each value is in the range."""
        inside = (y >= self.low) & (y <= self.high)
        return inside & (namespace(y).floor(y) == y) if self.whole else inside


class Reals(Support):
    """A continuous response from `low` to `high`: `je.Reals(0)` is the positive half-line."""

    whole = False


class Integers(Support):
    """A count or category from `low` to `high`, both included: `je.Integers(0, 1)` is binary."""

    whole = True


def check_support(declared: Any) -> None:
    """Stop unless this can be a model's `support`."""
    inner = declared
    if isinstance(declared, Mapping) and len(declared) == 1:
        (inner,) = declared.values()
    if not (inner is None or isinstance(inner, Support) or callable(inner)) or isinstance(
        inner, type
    ):
        raise ModelError(
            'support must be je.Reals(low, high), je.Integers(low, high), {"y": one of those} for '
            f"the one response column, or a function (p, obs) that returns one, not {declared!r}."
        )


def support_at(
    declared: Any, params: Params, row: Mapping[str, Array]
) -> tuple[Any, Support | None]:
    """The response's name (None for bare data) and its support, for one row of covariates.

    A function may return None, for a response that has no scalar support.
    """
    name = None
    while not (declared is None or isinstance(declared, Support)):
        if isinstance(declared, Mapping):
            ((name, declared),) = declared.items()
        else:
            with explained("the support function", "support(p, obs)", params, row):
                declared = declared(params, row)
            check_support(declared)
    return name, declared
