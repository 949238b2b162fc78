"""Digests of users' code, which tell whether compiled code or a stored study is still its own.

Code is followed through what it closes over and the globals that it names, down to installed
libraries. Comments, docstrings and the names of local variables do not count.
"""

import dis
import functools
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxest.engine.compiling import kept
from jaxest.models.frames import split_columns

_LIBRARIES = (
    f"{Path(__file__).parents[1]}{os.sep}",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)
_SCALARS = (bool, int, float, complex, str, bytes, type(None), type(Ellipsis), range, slice, Path)
# Deeper than this lie a library's internals, which its version stands for.
_DEEPEST = 40


class Fingerprint(NamedTuple):
    """Two digests of a function or an object.

    Attributes:
        code: Of its code, and of the numbers and arrays that it reads.
        state: Of the lists, dicts and other changeable objects that it reads, and of when its
            libraries were installed. A list may be only a log, so a change proves nothing.
    """

    code: str
    state: str


def fingerprint(value: Any) -> Fingerprint:
    """The fingerprint of a model, an estimator, a design, or anything made of those."""
    walker = _Walker()
    walker.visit(value, False, 0)
    return Fingerprint(*(digest.hexdigest()[:16] for digest in walker.digests))


class _Walker:
    def __init__(self) -> None:
        self.digests = hashlib.sha256(), hashlib.sha256()
        # The object is kept, so that its identity is not reused.
        self._seen: dict[tuple[int, bool], tuple[int, Any]] = {}
        self._counts = [0, 0]

    def note(self, state: bool, *parts: Any) -> None:
        self.digests[state].update(repr(parts).encode())

    def visit(self, value: Any, state: bool, depth: int) -> None:
        if isinstance(value, _SCALARS):
            return self.note(state, value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value, state, depth)
        if depth > _DEEPEST:
            return None
        # Whether two equal tuples are one object is an accident.
        if not isinstance(value, tuple | frozenset | CodeType):
            if (id(value), state) in self._seen:
                return self.note(state, "again", self._seen[id(value), state][0])
            self._counts[state] += 1
            self._seen[id(value), state] = self._counts[state], value
        self.note(state, type(value).__name__)
        for part, changeable in _parts(value):
            self.visit(part, state or changeable, depth + 1)
        return self.note(state, "end")

    def _array(self, array: Any, state: bool, depth: int) -> None:
        if isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            array = jax.random.key_data(array)
        array = np.asarray(array)
        if array.dtype == object:
            return self.visit(array.tolist(), state, depth + 1)
        self.note(state, array.dtype.str, array.shape)
        return self.digests[state].update(array.tobytes())


def _parts(value: Any) -> Iterator[tuple[Any, bool]]:
    """What an object is made of, each part with whether it is changeable state."""
    if isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, CodeType):
        yield _digest_of(value), False
    elif isinstance(value, ModuleType):
        yield value.__name__, False
        yield _installed_at(value.__name__), True
    elif isinstance(value, type):
        yield value.__qualname__, False
        yield _installed_at(value.__module__), True
        for base in () if _is_library(value.__module__) else (value, *value.__bases__):
            own = [(k, v) for k, v in vars(base).items() if k == "__call__" or k[:2] != "__"]
            yield from ((part, False) for part in (own if base is value else [base]))
    elif isinstance(value, Mapping):
        yield from ((item, False) for item in value.items())
    elif isinstance(value, Set):
        yield from ((entry, False) for entry in sorted(value, key=repr))
    elif isinstance(value, list | tuple):
        yield from ((entry, False) for entry in value)
    elif isinstance(value, functools.partial):
        yield (value.func, value.args, tuple(value.keywords.items())), False
    elif isinstance(value, MethodType):
        yield (value.__func__, value.__self__), False
    elif isinstance(value, property):
        yield value.fget, False
    elif is_dataclass(value):
        yield type(value), False
        yield from ((getattr(value, field.name, None), False) for field in fields(value))
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__, False
    elif hasattr(type(value), "columns") and hasattr(value, "to_numpy"):
        yield {name: np.asarray(c) for name, c in (split_columns(value) or {}).items()}, False
    elif hasattr(value, "__array__"):
        yield np.asarray(value), False
    else:
        yield type(value), False
        yield getattr(value, "__dict__", None) or re.sub(r"0x[0-9a-fA-F]+", "", repr(value)), True


def _function_parts(function: FunctionType) -> Iterator[tuple[Any, bool]]:
    code, captured = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            captured[name] = cell.cell_contents
        except ValueError:
            continue
    if _is_installed(code.co_filename):
        # A library's closure may hold the user's function or options, or caches of its own.
        yield (function.__module__, function.__qualname__), False
        yield _installed_at(function.__module__), True
        yield getattr(function, "__wrapped__", None), False
        yield from ((value, _is_changeable(value)) for value in captured.values())
        return
    yield code, False
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from ((value, _is_changeable(value)) for value in defaults)
    names, read, rebound = _names_in(code)
    known = function.__globals__
    captured |= {n: imported(known[n]) for n in names if n in read and n in known}
    for name, value in captured.items():
        yield value, name in rebound or _is_changeable(value)
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            used = (imported(vars(value)[n]) for n in names if n in vars(value))
            yield from ((part, _is_changeable(part)) for part in used)


def imported(value: Any) -> Any:
    """What a global stands for, even if it comes from a `lazy import` that is still to run."""
    try:
        return value.resolve() if isinstance(value, LazyImportType) else value
    except ImportError:
        # An optional library, in a branch that is not taken.
        return None


def _is_changeable(value: Any) -> bool:
    return isinstance(value, list | dict | set)


@kept
def _digest_of(code: CodeType) -> str:
    return fingerprint(tuple(_instructions(code))).code


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_argcount, code.co_kwonlyargcount
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasconst or step.opcode in dis.hasname:
            # By value, since a docstring or a renamed function shifts the positions.
            constant = step.opcode in dis.hasconst
            yield step.opname, code.co_consts[step.arg or 0] if constant else step.argval
        elif step.opname != "NOP":
            yield step.opname, None if step.opcode in dis.hasjrel else step.arg


@kept
def _names_in(code: CodeType) -> tuple[list[str], set[str], set[str]]:
    """All the names that code uses; those that it reads as globals; and those that it rebinds."""
    steps = list(_all_steps(code))
    return (
        list(dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname)),
        {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")},
        {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")},
    )


def _all_steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_steps(constant)


def _is_installed(filename: str) -> bool:
    return filename.startswith((*_LIBRARIES, "<frozen")) or "site-packages" in filename


@kept
def _installed_at(module: str) -> float | None:
    """When a library was installed. It may be the user's own, and change without a new version."""
    filename = getattr(sys.modules.get(module), "__file__", None) or ""
    return (
        os.path.getmtime(filename) if _is_installed(filename) and os.path.exists(filename) else None
    )


def _is_library(module: str) -> bool:
    filename = getattr(sys.modules.get(module), "__file__", None)
    return _is_installed(filename) if filename else module.split(".")[0] in sys.stdlib_module_names
