"""Compiling again when a number or array that a user's function reads has changed.

Compiled code holds the values that a function read when it was traced. Without this, a loop over a
global that the likelihood or the simulator reads would give its first result every time.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from jaxest.engine.compiling import kept
from jaxest.engine.fingerprints import fingerprint
from jaxest.models import Model, layout_of

_first_digests: WeakKeyDictionary[Model, WeakKeyDictionary[Any, str]] = WeakKeyDictionary()


def up_to_date(model: Model, others: Iterable[Any] = (), *, draws: bool = True) -> Model:
    """The model or, if its functions or these others have changed, a copy with no stale code.

    All compiled code is found by its model. Lists and dicts that a function reads are not watched:
    one that is only a log would make every call compile. Nor is the simulator, unless it `draws`.
    """
    layout_of(model)
    own = model.loglik, model.start, model.support, model.simulate if draws else None
    first = _first_digests.setdefault(model, WeakKeyDictionary())
    changes = tuple(filter(None, (_change(first, f) for f in (*own, *others) if _is_traced(f))))
    return _copy(model, changes) if changes else model


def _is_traced(value: Any) -> bool:
    return (callable(value) or isinstance(value, Model)) and not getattr(value, "on_host", False)


def _change(first: WeakKeyDictionary[Any, str], function: Any) -> str | None:
    """The function's digest, unless it is the one that it first had."""
    try:
        digest = fingerprint(function).code
        return digest if digest != first.setdefault(function, digest) else None
    except Exception:
        # It holds something that cannot be read, such as a tracer, but may well run.
        return None


@kept
def _copy(model: Model, changes: tuple[str, ...]) -> Model:
    return replace(model)
