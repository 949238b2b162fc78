"""Truncated Taylor polynomials in a few variables, for carrying derivatives through a loop.

Nested forward mode would carry every mixed derivative once for each order of its variables, stacked
on a short axis that XLA cannot vectorise. Here each is one array, and zeros are left out.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

type Powers = tuple[int, ...]  # a monomial: the power of each variable


def monomials(variables: int, order: int) -> list[Powers]:
    """All monomials of total degree up to `order`, lowest degree first."""
    grid = itertools.product(range(order + 1), repeat=variables)
    return sorted((powers for powers in grid if sum(powers) <= order), key=sum)


def raised(powers: Powers, variable: int) -> Powers:
    """The monomial times one variable."""
    return tuple(power + (i == variable) for i, power in enumerate(powers))


@dataclass(frozen=True)
class Taylor:
    """A polynomial with array coefficients. In arithmetic, constants stand on the right."""

    terms: dict[Powers, Any]
    kept: list[Powers]  # the `monomials` that survive truncation

    @classmethod
    def variables(cls, values: tuple[Any, ...], order: int) -> list[Taylor]:
        """The independent variables, expanded about `values`."""
        kept = monomials(len(values), order)
        return [
            cls({kept[0]: value} | ({raised(kept[0], i): 1.0} if order else {}), kept)
            for i, value in enumerate(values)
        ]

    def constant(self, value: Any) -> Taylor:
        """A constant in the same variables."""
        return Taylor({self.kept[0]: value}, self.kept)

    def __add__(self, other: Any) -> Taylor:
        other = other if isinstance(other, Taylor) else self.constant(other)
        terms = dict(self.terms)
        for powers, value in other.terms.items():
            terms[powers] = terms[powers] + value if powers in terms else value
        return Taylor(terms, self.kept)

    def __sub__(self, other: Any) -> Taylor:
        return self + other * -1.0

    def __mul__(self, other: Any) -> Taylor:
        other = other if isinstance(other, Taylor) else self.constant(other)
        products = {powers: _products(self.terms, other.terms, powers) for powers in self.kept}
        terms = {powers: sum(parts[1:], parts[0]) for powers, parts in products.items() if parts}
        return Taylor(terms, self.kept)

    def __truediv__(self, other: Taylor) -> Taylor:
        reciprocal = 1.0 / other.terms[self.kept[0]]
        quotient: dict[Powers, Any] = {}
        for powers in self.kept:
            known = _products(quotient, other.terms, powers)
            if known or powers in self.terms:
                quotient[powers] = (self.terms.get(powers, 0.0) - sum(known)) * reciprocal
        return Taylor(quotient, self.kept)


def _products(left: dict[Powers, Any], right: dict[Powers, Any], powers: Powers) -> list[Any]:
    """The products of a left and a right coefficient that belong to one monomial."""
    rests = {own: tuple(p - q for p, q in zip(powers, own, strict=True)) for own in left}
    return [left[own] * right[rest] for own, rest in rests.items() if rest in right]
