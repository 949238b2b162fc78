"""Compiling again when a number or array that a user's function reads has changed.

Compiled code holds the values that a function read when it was traced. Without this, a loop over a
global that the simulator reads would run its first study every time.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jaxest.engine.compiling import kept
from jaxest.estimators.host import OnHost
from jaxest.estimators.task import kept_if_hashable
from jaxest.models import Model
from jaxest.studies.fingerprints import fingerprint


def up_to_date(model: Model, functions: Iterable[Any]) -> Model:
    """The model or, if any of these functions has changed, a copy that has no stale code.

    All compiled code is found by its model. Lists and dicts that a function reads are not watched:
    one that is only a log would make every call compile.
    """
    code = [f for f in functions if callable(f) or isinstance(f, Model)]
    traced = [f for f in code if not isinstance(f, OnHost)]
    changes = tuple(now for f in traced if (now := _digest(f)) != _first_digest(model, f))
    return _copy(model, changes) if changes else model


def _digest(function: Any) -> str:
    try:
        return fingerprint(function).code
    except Exception:
        # It holds something that cannot be read, such as a tracer, but may well run.
        return ""


@kept_if_hashable
def _first_digest(model: Model, function: Any) -> str:
    return _digest(function)


@kept
def _copy(model: Model, changes: tuple[str, ...]) -> Model:
    return replace(model)
