"""Walking and evaluating jaxprs, through JAX's public API only."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

# Applies one equation to its operands and returns its results.
type Operation = Callable[[JaxprEqn, list[Any]], Sequence[Any]]

# Calls that only group equations, and the parameter that holds the group.
_GROUPS = {"jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr"}


def outlines(atoms: Sequence[Any]) -> list[Any]:
    """The shapes and types of an equation's operands or results."""
    return [atom.aval for atom in atoms]


def grouped(equation: JaxprEqn) -> Any | None:
    """The jaxpr that can stand in place of this equation, if it only groups others."""
    parameter = _GROUPS.get(equation.primitive.name)
    return equation.params[parameter] if parameter else None


def equations(jaxpr: Any) -> Iterator[JaxprEqn]:
    """Every equation, those inside calls, branches and loops included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def bind(equation: JaxprEqn, operands: Sequence[Any], **changed: Any) -> list[Any]:
    """Apply an equation as JAX would, with some of its parameters changed."""
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(equation.params | changed))
    return list(results) if primitive.multiple_results else [results]


def walk(
    jaxpr: Any,
    arguments: Sequence[Any],
    operation: Operation,
    constant: Callable[[Any, Any], Any] = lambda value, _: value,
) -> list[Any]:
    """Evaluate a jaxpr by `operation`, reading constants by `constant(value, abstract value)`."""
    values = {
        variable: constant(value, variable.aval)
        for variable, value in zip(jaxpr.constvars, jaxpr.consts, strict=True)
    }
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        return constant(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = operation(equation, [read(atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def interpreted(
    function: Callable[..., Any], operation: Callable[[], Operation]
) -> Callable[..., Any]:
    """`function`, with each of its equations applied by a fresh `operation()`."""

    def run(*arguments: Any) -> Any:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = walk(jaxpr, jax.tree.leaves(arguments), operation())
        return jax.tree.unflatten(jax.tree.structure(shapes), map(jnp.asarray, results))

    return run


def is_inexact(value: Any) -> bool:
    """Whether a value can carry a derivative."""
    return jnp.issubdtype(jax.typeof(value).dtype, jnp.inexact)
