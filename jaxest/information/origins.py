"""Reading from a jaxpr what each result is made of, and whether rows are kept apart."""

import os
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, jaxprs_in_params

from jaxest import random
from jaxest.engine.jaxprs import grouped, walk

# Marks that a value can carry, beside the numbers of the inputs that it depends on.
RANDOM = "random"
BY_POSITION = "by position"  # it depends on which row it is in
MIXED = "mixed"  # several rows share randomness
ROUGH = "rough"  # a draw jumps or bends when an input moves

_SAMPLER_SOURCES = (
    os.path.dirname(random.__file__) + os.sep,
    os.path.join(os.path.dirname(jax.__file__), "_src", "random"),
)
_LAYOUT = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze"}
_ROUGH = {"ceil", "clamp", "floor", "max", "min", "rem", "round", "sign", "while"}
# These can move values between rows while keeping their number.
_OPAQUE = {"conv_general_dilated", "fft", "io_callback", "pure_callback", "top_k"}
_OPAQUE_FAMILIES = ("reduce_window", "scatter")
_ALONG_AN_AXIS = {"cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum", "rev", "sort"}


class Origin(NamedTuple):
    """The inputs and marks behind a value, and a hash of its formula that ignores shapes."""

    marks: frozenset[Hashable]
    formula: int


def origins(function: Callable[..., Any], key: Any, inputs: Any, rows: int) -> list[Origin]:
    """The origin of each result of `function(key, inputs)`; input leaves are numbered from 0.

    An axis of length `rows` is taken to count rows, so marks about rows need an unusual length.
    What cannot be followed is marked, so the absence of a mark can be relied on.
    """
    paths = [path for path, _ in jax.tree.leaves_with_path(inputs)]
    given = [Origin(frozenset([RANDOM]), 0)]
    given += [Origin(frozenset([i]), hash(path)) for i, path in enumerate(paths)]

    def constant(value: Any, aval: Any) -> Origin:
        if isinstance(value, jax.core.Tracer) or jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            by_position = [BY_POSITION] * (rows in aval.shape)
            return Origin(frozenset([-1, *by_position]), id(value))
        array = np.asarray(value)
        if array.size and (array == array.flat[0]).all():
            return Origin(frozenset(), hash(array.flat[0].tobytes()))
        return Origin(frozenset([BY_POSITION] * (rows in array.shape)), hash(array.tobytes()))

    def follow(equation: JaxprEqn, operands: list[Origin]) -> list[Origin]:
        name, sampler = equation.primitive.name, _is_sampler(equation)
        inner = equation.params["call_jaxpr"] if name == "custom_jvp_call" else grouped(equation)
        if inner is not None and not sampler:
            return walk(inner, operands, follow, constant)
        marks = frozenset().union(*(operand.marks for operand in operands))
        parts = [operand.formula for operand in operands]
        for body in () if sampler else jaxprs_in_params(equation.params):
            arguments = [Origin(marks, 0)] * len(body.invars)
            for result in walk(body, arguments, follow, constant):
                marks, parts = marks | result.marks, [*parts, result.formula]
        marks |= _new_marks(equation, marks, rows, sampler)
        if name in _LAYOUT:
            return [Origin(marks, parts[0])]
        # A power and a count are the parameters through which n can change a formula.
        fixed = equation.params.get("shape" if name == "iota" else "y")
        formula = (name, fixed, *parts)
        return [Origin(marks, hash((i, formula))) for i in range(len(equation.outvars))]

    return walk(jax.make_jaxpr(function)(key, inputs), given, follow, constant)


def _is_sampler(equation: JaxprEqn) -> bool:
    """Whether this is a library's sampler, whose draws are independent whatever loops it runs."""
    if equation.primitive.name != "jit":
        return equation.primitive.name == "random_bits"
    source = equation.params["jaxpr"].debug_info
    return (
        (source.func_filename or "").startswith(_SAMPLER_SOURCES)
        and "shuffle" not in source.func_name
        and any(map(_is_key, equation.invars))
        and not any(map(_is_key, equation.outvars))
    )


def _is_key(atom: Any) -> bool:
    return bool(jnp.issubdtype(atom.aval.dtype, jax.dtypes.prng_key))


def _new_marks(equation: JaxprEqn, marks: frozenset[Any], rows: int, sampler: bool) -> set[str]:
    name, found = equation.primitive.name, set()
    made: list[Any] = [atom.aval for atom in equation.outvars]
    if sampler:
        if any(aval.shape.count(rows) != 1 for aval in made):
            found.add(MIXED)
    elif not _keeps_rows_apart(equation, rows):
        found.add(MIXED if RANDOM in marks else BY_POSITION)
    if RANDOM in marks and any(isinstance(mark, int) for mark in marks):
        smooth = all(jnp.issubdtype(aval.dtype, jnp.inexact) for aval in made)
        if sampler or not smooth or name in _ROUGH or name in _OPAQUE:
            found.add(ROUGH)
    return found


def _keeps_rows_apart(equation: Any, rows: int) -> bool:
    """Whether every row of the results comes from that row of the operands, by one rule."""
    name, parameters = equation.primitive.name, equation.params
    given, made = (
        [atom.aval.shape for atom in side] for side in (equation.invars, equation.outvars)
    )
    if not any(rows in shape for shape in given + made):
        return "callback" not in name
    if any(shape.count(rows) != 1 for shape in made):
        return False
    if name == "iota":
        return bool(made[0][parameters["dimension"]] != rows)
    if not any(rows in shape for shape in given):
        return name in ("broadcast_in_dim", "random_split")
    if name in _ALONG_AN_AXIS:
        axes = parameters.get("dimensions", [parameters.get("axis", parameters.get("dimension"))])
        return all(given[0][axis] != rows for axis in axes)
    if name == "gather":
        return rows not in given[0] or rows in parameters["slice_sizes"]
    if name == "scan":
        return bool(parameters["length"] != rows)
    if name == "pad":
        return not any(parameters["padding_config"][made[0].index(rows)])
    if name == "reshape":
        before = [np.prod(shape[: shape.index(rows)]) for shape in (given[0], made[0])]
        return bool(before[0] == before[1])
    if name == "dynamic_update_slice":
        return rows in given[1]
    return name not in _OPAQUE and not name.startswith(_OPAQUE_FAMILIES)
