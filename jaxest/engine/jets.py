"""Second derivatives in a few coordinates, each carried through a jaxpr as an array of its own.

JAX's Hessian adds two short axes to every array. That computes both triangles and all the zeros,
and inside a loop over time it leaves nothing to vectorise.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn, jaxprs_in_params

from jaxest.engine.jaxprs import bind, equations, grouped, is_inexact, walk
from jaxest.engine.symbolic.shapes import REARRANGING

# A value under (), and its derivatives under (i,) and (i, j) for i <= j. Those left out are zero.
type Jet = dict[tuple[int, ...], Any]

# Past these, compiling each pair of coordinates costs more than it saves.
_MOST_COORDINATES = 6
_MOST_EQUATIONS = 4000
_LINEAR = {*REARRANGING, *"add add_any convert_element_type neg reduce_sum select_n sub".split()}
# Each pair repeats an operation's value. XLA merges the copies, but not those of these.
_UNMERGED = set(
    "cholesky cond custom_linear_solve eig eigh fft lu qr scan svd triangular_solve while".split()
)


def suits(jaxpr: Any, coordinates: int) -> bool:
    """Whether jets are the quicker way to a jaxpr's derivatives."""
    size = sum(1 for _ in equations(jaxpr)) * coordinates * (coordinates + 1) / 2
    return coordinates <= _MOST_COORDINATES and size <= _MOST_EQUATIONS and _is_merged(jaxpr)


def _is_merged(jaxpr: Any) -> bool:
    def holds(equation: JaxprEqn) -> bool:
        bodies = list(jaxprs_in_params(equation.params))
        if equation.primitive.name == "scan" or grouped(equation) is not None:
            return all(map(_is_merged, bodies))
        inner = [step for body in bodies for step in equations(body)]
        return _UNMERGED.isdisjoint(step.primitive.name for step in (equation, *inner))

    return all(map(holds, jaxpr.eqns))


def derivatives(jaxpr: Any, x: Array) -> tuple[Array, Array, Array]:
    """The value, gradient [k] and Hessian [k, k] of a jaxpr from x [k] to a scalar."""
    axes = range(len(x))
    (jet,) = _through(jaxpr, [{(): x, **{(i,): np.eye(len(x))[i] for i in axes}}])
    hessian = [[jet.get((min(i, j), max(i, j)), 0.0) for j in axes] for i in axes]
    return jet[()], jnp.array([jet.get((i,), 0.0) for i in axes]), jnp.array(hessian)


def _through(jaxpr: Any, arguments: Sequence[Jet]) -> list[Jet]:
    return walk(jaxpr, arguments, _apply, lambda value, _: {(): value})


def _apply(equation: JaxprEqn, operands: list[Jet]) -> list[Jet]:
    name = equation.primitive.name
    orders = sorted({by for jet in operands for by in jet if by})
    if orders and (inner := grouped(equation)) is not None:
        return _through(inner, operands)
    if orders and name == "scan":
        return _scan(equation, operands)
    results: list[Jet] = [{(): value} for value in bind(equation, [jet[()] for jet in operands])]
    if name == "stop_gradient" or not any(is_inexact(jet[()]) for jet in results):
        return results
    if name not in _LINEAR:
        axes = [by[0] for by in orders if len(by) == 1]
        orders = [*((i,) for i in axes), *combinations_with_replacement(axes, 2)]
    for by in orders:
        for jet, change in zip(results, _derivative(equation, by, operands), strict=True):
            if change is not None and is_inexact(jet[()]):
                jet[by] = change
    return results


def _derivative(equation: JaxprEqn, by: tuple[int, ...], operands: list[Jet]) -> list[Any]:
    """One derivative of each of an equation's results, or None where it is known to be zero."""
    name = equation.primitive.name
    if name in REARRANGING and len(operands) == 1 and isinstance(operands[0][by], np.ndarray):
        # In NumPy, so that the coordinates which a parameter leaves out are seen to vanish.
        found = REARRANGING[name](operands[0][by], **equation.params)
        return [np.asarray(part) if part.any() else None for part in jax.tree.leaves(found)]
    if len(by) == 1 or name in _LINEAR:
        values, changes = [jet[()] for jet in operands], [jet.get(by) for jet in operands]
        return _along(partial(bind, equation), values, changes)
    first = [{key: jet[key] for key in ((), by[:1]) if key in jet} for jet in operands]
    second = [
        {key: jet.get(key + by[1:]) for key in part}
        for jet, part in zip(operands, first, strict=True)
    ]
    return _along(partial(_derivative, equation, by[:1]), first, second)


def _along(function: Callable[[Any], Any], point: Any, direction: Any) -> Any:
    """The derivative along a direction in which None stands for zero."""
    leaves, structure = jax.tree.flatten(point)
    tangents = jax.tree.leaves(direction, is_leaf=lambda leaf: leaf is None)
    moving = [i for i, tangent in enumerate(tangents) if tangent is not None]

    def of_moving(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        return function(
            jax.tree.unflatten(structure, [given.get(i, x) for i, x in enumerate(leaves)])
        )

    return jax.jvp(of_moving, [leaves[i] for i in moving], [tangents[i] for i in moving])[1]


def _scan(equation: JaxprEqn, operands: list[Jet]) -> list[Jet]:
    """One loop that carries every derivative."""
    body, options = equation.params["jaxpr"], equation.params

    # Counted by shape, since the parameters that say so are not public.
    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.ndim for a, b in zip(outer, inner, strict=True))

    whole = unstacked(equation.invars, body.in_avals)
    carried = unstacked(equation.outvars, body.out_avals)
    constants, series = operands[: whole - carried], operands[whole:]

    def step(state: list[Jet], items: list[Jet]) -> tuple[list[Jet], list[Jet]]:
        results = _through(body, [*constants, *state, *items])
        return list(map(_filled, results[:carried], state, strict=True)), results[carried:]

    # The state gains derivatives from step to step, until it has all that it ever will.
    items = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), series)
    state, size = operands[whole - carried : whole], -1
    while size != (size := sum(map(len, state))):
        state = list(map(_filled, state, jax.eval_shape(step, state, items)[0], strict=True))
    state, stacked = lax.scan(step, state, series, options["length"], options["reverse"])
    return [*state, *stacked]


def _filled(jet: Jet, like: Jet) -> Jet:
    """The jet, with zeros for the derivatives that only the other has."""
    return {by: jnp.zeros_like(jet[()]) for by in like if by not in jet} | jet
