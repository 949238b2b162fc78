"""Reading from a likelihood's jaxpr what its columns are used for."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax.extend.core import JaxprEqn

from jaxest.engine.jaxprs import grouped, walk
from jaxest.models.arrays import Data, Params

# Operations that only change a value's type or add and remove axes.
PASS_THROUGH = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze"}


class _Origin(NamedTuple):
    """A value that is a "parameter", a "column", or a step in "wrapping" a negative index."""

    role: str
    name: Any


@dataclass
class Uses:
    """What the likelihood does with its columns.

    Attributes:
        products: (parameter, column) wherever a column's last axis meets a vector parameter.
        limits: For a column that is used only as an index, the shortest axis that it indexes.
    """

    products: set[tuple[str, Any]] = field(default_factory=set)
    limits: dict[Any, int] = field(default_factory=dict)


def uses_of(jaxpr: Any, params: Params, data: Data) -> Uses:
    """Follow each parameter and column through the jaxpr of `loglik(params, data)`."""
    uses, computed_with = Uses(), set()

    def follow(equation: JaxprEqn, operands: list[Any]) -> list[Any]:
        if (inner := grouped(equation)) is not None:
            return walk(inner, operands, follow, lambda *_: None)
        name, first = equation.primitive.name, operands[0] if operands else None
        if name in PASS_THROUGH:
            return [first]
        if name in ("lt", "add") and first and first.role == "column" and operands[1] is None:
            return [_Origin("wrapping", first.name)]
        if (
            name == "select_n"
            and first
            and operands == [first, _Origin("column", first.name), first]
        ):
            return [operands[1]]
        uses.products.update(_product(equation, operands))
        for position, origin in enumerate(operands):
            if origin and origin.role != "parameter":
                length = _indexed_length(equation, position) if origin.role == "column" else None
                if length is None:
                    computed_with.add(origin.name)
                else:
                    uses.limits[origin.name] = min(length, uses.limits.get(origin.name, length))
        return [None] * len(equation.outvars)

    columns = sorted(data) if isinstance(data, dict) else [None]
    origins = [_Origin("parameter", name) for name in sorted(params)]
    origins += [_Origin("column", name) for name in columns]
    walk(jaxpr, origins, follow, lambda *_: None)
    # A column with other uses may be guarding its own index, as in jnp.where(y < 3, ...).
    uses.limits = {name: size for name, size in uses.limits.items() if name not in computed_with}
    return uses


def _product(equation: Any, operands: list[Any]) -> list[tuple[str, Any]]:
    if equation.primitive.name not in ("dot_general", "mul") or not all(operands):
        return []
    by_role = {origin.role: origin.name for origin in operands}
    if by_role.keys() != {"parameter", "column"}:
        return []
    left, right = (atom.aval.shape for atom in equation.invars)
    if equation.primitive.name == "mul":
        meet = bool(left) and left[-1:] == right[-1:] != (1,)
    else:
        contracted = equation.params["dimension_numbers"][0]
        meet = tuple(map(tuple, contracted)) == ((len(left) - 1,), (len(right) - 1,))
    return [(by_role["parameter"], by_role["column"])] if meet else []


def _indexed_length(equation: Any, position: int) -> int | None:
    """The length of the axis that this operand picks single entries from, if it does."""
    shape, parameters = equation.invars[0].aval.shape, equation.params
    if equation.primitive.name == "dynamic_slice" and position:
        axis = position - 1
    elif equation.primitive.name == "gather" and position:
        axes = parameters["dimension_numbers"].start_index_map
        # Clipping is asked for by name, so an index past the end is then meant.
        if len(axes) != 1 or parameters["mode"] == jax.lax.GatherScatterMode.CLIP:
            return None
        axis = axes[0]
    else:
        return None
    return shape[axis] if parameters["slice_sizes"][axis] == 1 else None
