"""Noticing a likelihood that counts each row too often or too seldom.

A likelihood of one row may sum over covariates that it closes over, or multiply by the sample size.
It traces without error, and the fit would count everything n times. A mean counts it 1/n times.
"""

import math
from typing import Any, NamedTuple

import jax
from jax.extend.core import JaxprEqn

from jaxest.engine.jaxprs import grouped, outlines, walk
from jaxest.engine.uses import PASS_THROUGH

# Smaller numbers turn up in ordinary formulas.
_FEWEST_ROWS = 5
_LINEAR = PASS_THROUGH | {"add", "sub", "neg", "mul", "div"}


class _Flow(NamedTuple):
    """What a value is made of.

    Attributes:
        number: Its value, if it is a constant scalar.
        row: Whether the row reaches it other than through a foreign sum, which is one over no
            axis of the row or of a parameter.
        summed: Whether a foreign sum reaches it.
        lengths: Those of the foreign sums that it is linear in.
        factors: The constants that multiply its terms outside those sums.
        averaged: Whether it is a sum divided by its length.
    """

    number: float | None = None
    row: bool = False
    summed: bool = False
    lengths: frozenset[float] = frozenset()
    factors: frozenset[float] = frozenset()
    averaged: bool = False


def sizes_built_in(jaxpr: Any, parameters: int) -> frozenset[float]:
    """The sample sizes for which a likelihood of one row has the form of a dataset's total.

    The jaxpr takes this many parameters, and then the row's columns.
    """
    own = {length for given in jaxpr.in_avals for length in given.shape} - {1}

    def follow(equation: JaxprEqn, operands: list[_Flow]) -> list[_Flow]:
        if (inner := grouped(equation)) is not None:
            return walk(inner, operands, follow, _constant)
        name, axes = equation.primitive.name, _summed_axes(equation)
        if name in PASS_THROUGH:
            return operands[:1]
        if axes is not None and own.isdisjoint(axes):
            return [_Flow(summed=True, lengths=frozenset([math.prod(axes)]))]
        # A normal likelihood has n/2.
        numbers = [k * abs(flow.number) for flow in operands if flow.number for k in (1, 2)]
        flow = _Flow(
            row=any(flow.row for flow in operands),
            summed=any(flow.summed for flow in operands),
            lengths=frozenset().union(*(flow.lengths for flow in operands if name in _LINEAR)),
            factors=frozenset(numbers if name == "mul" else ()).union(
                *(flow.factors for flow in operands)
            ),
        )
        return [flow] * len(equation.outvars)

    flows = [_Flow(row=place >= parameters) for place in range(len(jaxpr.in_avals))]
    (result,) = walk(jaxpr, flows, follow, _constant)
    sizes = result.lengths | result.factors if result.summed and not result.row else ()
    return frozenset(size for size in sizes if size >= _FEWEST_ROWS)


def ends_in_mean(jaxpr: Any) -> bool:
    """Whether the result is a sum of many terms divided by their number, up to its sign."""

    def follow(equation: JaxprEqn, operands: list[_Flow]) -> list[_Flow]:
        if (inner := grouped(equation)) is not None:
            return walk(inner, operands, follow, _constant)
        name, axes = equation.primitive.name, _summed_axes(equation)
        if name in PASS_THROUGH | {"neg"}:
            return operands[:1]
        if name == "div" and operands[1].number in operands[0].lengths:
            return [_Flow(averaged=True)]
        count = math.prod(axes) if axes else 0
        return [_Flow(lengths=frozenset([count] * (count >= _FEWEST_ROWS)))] * len(equation.outvars)

    return walk(jaxpr, [_Flow()] * len(jaxpr.in_avals), follow, _constant)[0].averaged


def _constant(value: Any, outline: Any) -> _Flow:
    plain = not isinstance(value, jax.core.Tracer) and outline.shape == ()
    return _Flow(float(value) if plain and outline.dtype in (float, int) else None)


def _summed_axes(equation: JaxprEqn) -> list[int] | None:
    """The lengths of the axes that are summed, if this sums everything into one number."""
    summing = equation.primitive.name in ("reduce_sum", "dot_general")
    if not summing or outlines(equation.outvars)[0].shape:
        return None
    return list(outlines(equation.invars)[0].shape)
