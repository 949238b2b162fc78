"""Turning what goes wrong while tracing a user's function into a short error with a remedy."""

import functools
import re
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from jaxest.errors import DataError, ModelError
from jaxest.tables.names import suggest

_OURS = (str(Path(__file__).parents[1]), str(Path(jax.__file__).parent))
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

# The first match counts, and JAX's more specific errors derive from the later ones.
_REMEDIES: dict[type[Exception], str] = {
    jax.errors.TracerBoolConversionError: (
        "uses a Python `if`, `and`, `or`, `max` or `min` on a JAX value. Write "
        "jnp.where(condition, a, b), `&`, `|`, jnp.maximum or jnp.minimum"
    ),
    jax.errors.TracerArrayConversionError: (
        "passes a JAX value to NumPy or SciPy, or mixes one with a pandas object. Use jax.numpy, "
        "jax.scipy and jax.random instead (jnp.log for np.log), and wrap a table or a series in "
        "jnp.asarray first"
    ),
    jax.errors.TracerIntegerConversionError: (
        "uses a JAX value as a Python integer, in range() or to index a list. Index "
        "jnp.asarray(values) instead, and keep loop lengths and shapes constant"
    ),
    jax.errors.NonConcreteBooleanIndexError: (
        "selects with a boolean mask, which gives an array of unknown length. "
        "Write jnp.where(mask, values, 0.0)"
    ),
    jax.errors.ConcretizationTypeError: (
        "needs a plain Python number where it has a JAX value, as float(), int() and the math "
        "module do. Use jax.numpy instead (jnp.log for math.log)"
    ),
}


def with_short_errors[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """The function, with no frames of ours or JAX's above a message that says it all."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except (DataError, ModelError) as error:
            raise type(error)(*error.args) from None

    return call


@contextmanager
def explained(
    what: str, signature: str, params: Mapping[str, Any] | None = None, data: Any = None
) -> Iterator[None]:
    """Turn an error in the user's function `what` into a `ModelError` that quotes their line."""
    try:
        yield
    except DataError, ModelError:
        raise
    except Exception as error:
        raise explain(error, what, signature, params or {}, data) from None


def explain(
    error: Exception, what: str, signature: str, params: Mapping[str, Any], data: Any = None
) -> ModelError:
    """The error to raise in place of one from a function that was given `params` and `data`."""
    return ModelError(f"{what} {_diagnose(error, signature, params, data)}{users_line(error)}")


def _diagnose(error: Exception, signature: str, params: Mapping[str, Any], data: Any) -> str:
    for kind, remedy in _REMEDIES.items():
        if isinstance(error, kind):
            return f"{remedy}."
    text = str(error).strip().partition("\n")[0].rstrip(".")
    if isinstance(error, KeyError) and error.args and params:
        name = error.args[0]
        if isinstance(name, str):
            return f"reads {name!r}, which is not a parameter. {suggest(name, params)}"
        return f"indexes the parameters with {name!r}. Use their names: p[{next(iter(params))!r}]."
    if isinstance(error, TypeError) and "positional argument" in text and not users_line(error):
        return f"must have the form {signature}, but {text}."
    if isinstance(error, AttributeError) and error.name in params:
        return f"reads .{error.name}, but the parameters are a dict. Write p[{error.name!r}]."
    if isinstance(error, TypeError) and any(repr(name) in text for name in params):
        by_name = f"p[{next(iter(params))!r}]"
        return (
            f"does not read the parameters as the dict that they are ({text:.100}). Its form must "
            f"be {signature}, in that order, with each parameter read by name: {by_name}."
        )
    if "Design" in text and "design" in signature:
        return 'uses the design as a number or array. Write design.n or design["x"].'
    failure = f"failed with {type(error).__name__}: {text:.300}."
    if re.search("shape|dimension|ndim|indices|axis|0-d", text):
        named = {f"p[{name!r}]": value for name, value in params.items()}
        if isinstance(data, Mapping):
            named |= {f"column {name!r}": value for name, value in data.items()}
        elif data is not None:
            named["the data"] = data
        shapes = ", ".join(f"{name} {getattr(v, 'shape', ())}" for name, v in named.items())
        return f"{failure} It was given the shapes {shapes}; a parameter's is that of its start."
    return failure


def users_line(error: BaseException) -> str:
    """The innermost line of the user's own code in an error's traceback, set out for a message."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_OURS) and Path(frame.filename).name != "contextlib.py"
    ]
    # Compiled extensions report paths that do not exist, and so have no source line.
    own = [f for f in frames if f.line and not f.filename.startswith(_INSTALLED)] or frames[:1]
    if not own:
        return ""
    frame = own[-1]
    source = f"\n    {frame.line}" if frame.line else ""
    return f'\n  File "{frame.filename}", line {frame.lineno}, in {frame.name}{source}'
