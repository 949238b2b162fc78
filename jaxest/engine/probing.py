"""Tracing users' functions to learn which columns they read, and in which types they can."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.jaxprs import equations
from jaxest.errors import DataError, ModelError
from jaxest.models import frames
from jaxest.models.arrays import Array, Params
from jaxest.models.mistakes import explain, users_line
from jaxest.models.source import Source
from jaxest.tables.names import list_names, suggest

# The search for types that work gives up after this many traces, so that an error comes quickly.
MOST_TRACES = 200

# Columns that are not handed over as floats, each with `int` or `bool`.
type Types = dict[Any, type]


class Reader(NamedTuple):
    """A function `call(params, data)`, as messages describe it, that takes one row or all rows."""

    call: Callable[[Params, Any], Any]
    what: str
    signature: str
    one_row: bool


@dataclass(eq=False)
class Trace:
    """What one attempt to trace the readers found."""

    source: Source
    types: Types
    read: dict[Any, None] = field(default_factory=dict)
    # Mappings that JAX took apart and never rebuilt: their leaves were used without names.
    unpacked: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    rebuilt: set[int] = field(default_factory=set)
    mappings: int = 0
    result: Any = None
    inverts_integers: bool = False
    error: Exception | None = None
    explained: Exception | None = None

    def dtype(self, name: Any) -> type:
        """The type in which this attempt hands a column over."""
        return complex if self.source.array(name).dtype.kind == "c" else self.types.get(name, float)

    def note(self, name: Any) -> None:
        """Record that a column was read, once it is known to be as long as the others."""
        pair = (next(iter(self.read), name), name)
        frames.common_length({frames.title_of(n): self.source.shape(n)[0] for n in pair})
        self.read[name] = None


@jax.tree_util.register_pytree_node_class
class _RecordedColumns(Mapping[Any, Array]):
    """Stands in for the dict of columns, even through a user's own `jit`, `vmap` or `scan`."""

    def __init__(self, trace: Trace, fetch: Callable[[Any], Array]) -> None:
        self._trace, self._fetch, self._number = trace, fetch, trace.mappings
        self.given: dict[Any, Array] = {}
        trace.mappings += 1

    def __getitem__(self, name: Any) -> Array:
        if not isinstance(name, str | int) or name not in self._trace.source.names:
            raise _NoColumnError(name)
        self._trace.note(name)
        self.given[name] = self._fetch(name)
        return self.given[name]

    def __iter__(self) -> Iterator[Any]:
        # JAX sorts a dict's keys, so this is the order that compiled code will see.
        return iter(sorted(self._trace.source.names, key=str))

    def __len__(self) -> int:
        return len(self._trace.source.names)

    def tree_flatten(self) -> tuple[list[Array], Any]:
        names = tuple(name for name in self if is_usable(self._trace.source, name))
        self._trace.unpacked[self._number] = names
        return [self._fetch(name) for name in names], (self._trace, self._number, names)

    @classmethod
    def tree_unflatten(cls, static: Any, leaves: Sequence[Array]) -> _RecordedColumns:
        trace, number, names = static
        trace.rebuilt.add(number)
        return cls(trace, dict(zip(names, leaves, strict=True)).__getitem__)


class _NoColumnError(KeyError):
    """Told apart from a missing parameter, and still a KeyError for `obs.get` and `in`."""


def is_usable(source: Source, name: Any) -> bool:
    """Whether a column can be read as numbers."""
    try:
        source.array(name)
    except DataError:
        return False
    return True


def probe(readers: Sequence[Reader], params: Params, source: Source) -> Trace:
    """A trace that works with as many columns as possible in floats, or else a clear error."""
    attempts: list[Trace] = []

    def attempt(types: Types) -> Trace:
        attempts.append(trace_readers(readers, params, source, types))
        return attempts[-1]

    def search(failed: Trace) -> Trace | None:
        # The column read last is the likeliest cause, and a different error is a sign of progress.
        # Pairs are for `a & b`, which fails alike while either is a float.
        floats = [name for name in reversed(failed.read) if failed.dtype(name) is float]
        for names in chain(combinations(floats, 1), combinations(floats, 2)):
            for dtype in (int, bool):
                if len(attempts) >= MOST_TRACES:
                    return None
                tried = attempt(failed.types | dict.fromkeys(names, dtype))
                if tried.error is None:
                    return tried
                if _signature(tried) == _signature(failed):
                    break
                if _is_about_types(tried.error) and (found := search(tried)):
                    return found
        return None

    best: Trace | None = attempt({})
    if attempts[0].error is not None:
        best = search(attempts[0]) if _is_about_types(attempts[0].error) else None
    if best is None:
        telling = next((t for t in attempts if not _is_about_types(t.error)), attempts[0])
        raise telling.explained or ModelError("the model cannot be traced.") from None
    for name in list(best.types) if len(best.types) > 1 else ():
        plainer = attempt({other: t for other, t in best.types.items() if other != name})
        best = best if plainer.error else plainer
    # `~` on integers traces too, but turns 0 and 1 into -1 and -2.
    if best.inverts_integers:
        for name in list(best.types):
            logical = attempt(best.types | {name: bool})
            best = best if logical.error else logical
    return best


def _signature(trace: Trace) -> tuple[Any, ...]:
    """What went wrong, after how many columns, and at which instruction of each frame."""
    stack = traceback.extract_tb(trace.error.__traceback__) if trace.error else []
    return str(trace.error), len(trace.read), [(f.lineno, f.colno, f.end_colno) for f in stack]


def _is_about_types(error: Exception | None) -> bool:
    if isinstance(error, DataError | ModelError | jax.errors.JAXTypeError):
        return False
    return isinstance(error, AssertionError) or bool(
        re.search("float|int(eger|32|64)|bool|dtype", str(error))
    )


def trace_readers(readers: Sequence[Reader], params: Params, source: Source, types: Types) -> Trace:
    """Trace every reader once, up to the first error. `result` is the first reader's."""
    trace = Trace(source, types)
    for number, reader in enumerate(readers):
        result = _trace_reader(trace, reader, params)
        if trace.error:
            break
        if number == 0:
            trace.result = result
    else:
        for number, names in trace.unpacked.items():
            if number not in trace.rebuilt:
                trace.read.update(dict.fromkeys(names))
    return trace


def _trace_reader(trace: Trace, reader: Reader, params: Params) -> Any:
    source, seen = trace.source, {}

    def run(params: Params, zero: Array) -> None:
        def fetch(name: Any) -> Array:
            shape = source.shape(name)[reader.one_row :]
            return jnp.broadcast_to(zero, shape).astype(trace.dtype(name))

        if source.bare:
            trace.note(None)
        seen["data"] = fetch(None) if source.bare else _RecordedColumns(trace, fetch)
        seen["result"] = reader.call(params, seen["data"])

    try:
        jaxpr = jax.make_jaxpr(run)(params, jax.ShapeDtypeStruct((), float))
    except Exception as error:
        trace.error, trace.explained = (
            error,
            _explain(error, reader, params, trace, seen.get("data")),
        )
        return None
    trace.inverts_integers |= bool(trace.types) and any(
        equation.primitive.name == "not"
        and getattr(equation.outvars[0].aval, "dtype", None) != np.bool_
        for equation in equations(jaxpr)
    )
    return jax.tree.map(_outline, seen["result"])


def _outline(leaf: Any) -> Any:
    """A tracer's shape and type, which may outlive the trace."""
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, jax.Array) else leaf


def _explain(
    error: Exception, reader: Reader, params: Params, trace: Trace, data: Any
) -> Exception:
    if isinstance(error, DataError | ModelError):
        return error
    names, what, line = trace.source.names, reader.what, users_line(error)
    if isinstance(error, _NoColumnError) and isinstance(name := error.args[0], str):
        hint = suggest(name, names)
        if name in params:
            hint = f"It is a parameter, and the function's form is {reader.signature}."
        return DataError(
            f"{what} reads column {name!r}, which the data does not have. {hint}{line}"
        )
    if type(error) is KeyError and params and error.args and error.args[0] in names:
        return ModelError(
            f"{what} reads {error.args[0]!r} from the parameters, but it is a column, and the "
            f"function's form is {reader.signature}.{line}"
        )
    a_parameter = any(repr(name) in str(error) for name in params)
    if trace.source.bare and "string index" in str(error) and not a_parameter:
        return DataError(
            f"{what} reads a column by name, but the data is a bare array. "
            f'Pass, or simulate, a dict of columns such as {{"y": y}}, or a data frame.{line}'
        )
    whole = isinstance(error, _NoColumnError) or _RecordedColumns.__name__ in str(error)
    if whole or (trace.unpacked and not trace.read and isinstance(error, ValueError)):
        column = getattr(error, "name", None)
        column = column if column in names else names[0]
        return DataError(
            f"{what} uses the data as one array or object, but it is a dict of columns "
            f"({list_names(names)}). Read one with obs[{column!r}], or pass it alone as the "
            f"data.{line}"
        )
    return explain(error, what, reader.signature, params, getattr(data, "given", data))
