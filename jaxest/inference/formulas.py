"""A user's function of the parameters, as an argument of compiled code.

The function is traced at every call, so it never goes stale, and the numbers that it closes over
become arguments. A new lambda with the same steps and other numbers thus compiles nothing.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, Literal

from jaxest.engine.batches import Batched
from jaxest.engine.compiling import compiled, is_tracing
from jaxest.engine.guards import guarded
from jaxest.engine.jaxprs import bind, walk
from jaxest.engine.rewrite import repaired
from jaxest.models import Array


@dataclass(frozen=True)
class _Steps:
    """A jaxpr that equals any other with the same equations."""

    key: Hashable
    jaxpr: Any = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Formula:
    """A function from the entries [m] to scalars [q]. By default it gives the entries."""

    constants: tuple[Array, ...] = ()
    steps: _Steps | None = field(default=None, metadata={"static": True})

    @classmethod
    def of(cls, jaxpr: Any) -> Formula:
        """The formula of a jaxpr from [m] to [q]."""
        atoms = _literals(jaxpr)
        literals = (np.asarray(atom.val, atom.aval.dtype) for atom in atoms)
        arrays = (c if isinstance(c, jax.Array) else np.array(c) for c in jaxpr.consts)
        return cls((*arrays, *literals), _Steps(_outline(jaxpr, with_numbers=False), jaxpr))

    def __call__(self, values: Array) -> Array:
        """The scalars, in JAX."""
        if self.steps is None:
            return values
        jaxpr = self.steps.jaxpr

        def evaluate(values: Array, constants: tuple[Array, ...]) -> Array:
            # `walk` reads constants in the order in which they were gathered.
            waiting = iter(constants)
            return walk(jaxpr, [values], bind, lambda *_: next(waiting))[0]

        return guarded(repaired(evaluate))(values, self.constants)

    def each(self, values: Array) -> Array:
        """The scalars [count, q] at each of many points [count, m]."""
        return values if self.steps is None else _values(values, self)

    def linearised(self, values: Array) -> tuple[Array, Array]:
        """The scalars [count, q] and their Jacobians [count, q, m] at points [count, m]."""
        if len(values) != 1:
            return _linearise_many(values, self)
        xp = jnp if is_tracing() else np
        scalars, slopes = _linearise_one(values[0], self)
        return xp.asarray(scalars)[None], xp.asarray(slopes)[None]


def _linearise(values: Array, formula: Formula) -> tuple[Array, Array]:
    return jax.jacfwd(lambda values: (formula(values),) * 2, has_aux=True)(values)[::-1]


_values = Batched(lambda values, formula: formula(values))
_linearise_one, _linearise_many = compiled(_linearise), Batched(_linearise)


def _literals(jaxpr: Any) -> list[Any]:
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    return [atom for atom in atoms if isinstance(atom, Literal)]


def _outline(jaxpr: Any, *, with_numbers: bool) -> Hashable:
    """What a jaxpr does, as nested tuples that compare by value."""
    made = [*jaxpr.constvars, *jaxpr.invars, *(v for step in jaxpr.eqns for v in step.outvars)]
    places = {variable: place for place, variable in enumerate(made)}

    def read(atoms: Any) -> tuple[Any, ...]:
        return tuple(atom.aval if isinstance(atom, Literal) else places[atom] for atom in atoms)

    steps = tuple(
        (step.primitive, read(step.invars), _setting(sorted(step.params.items())))
        for step in jaxpr.eqns
    )
    numbers = [*jaxpr.consts, *(atom.val for atom in _literals(jaxpr))]
    contents = tuple(np.asarray(number).tobytes() for number in numbers if with_numbers)
    return steps, read(jaxpr.outvars), tuple(variable.aval for variable in made), contents


def _setting(value: Any) -> Hashable:
    if isinstance(value, Jaxpr):
        return _outline(value, with_numbers=True)
    if isinstance(value, tuple | list):
        return tuple(map(_setting, value))
    if hasattr(value, "debug_info"):
        # A custom derivative is wrapped anew at each trace, so it is known by where it was written.
        return value.debug_info.func_src_info
    return value if isinstance(value, Hashable) else object()
