"""Reading an argument that must be a whole number."""

import numbers
from typing import Any

from jaxest.errors import ModelError


def whole_number(value: Any, name: str, least: int = 1, most: int = 2**63 - 1) -> int:
    """The value as an integer. 1e6 is taken as the whole number that it is."""
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and least <= value <= most and value % 1 == 0):
        limit = f"at most {most:,}" if number and value > most else f"at least {least}"
        raise ModelError(f"{name} must be a whole number, {limit}, not {value!r}.")
    return int(value)
