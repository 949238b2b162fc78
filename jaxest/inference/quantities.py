"""Reading `of`: names of parameters, or a function of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.errors import ModelError
from jaxest.fitting import Fit
from jaxest.inference.formulas import Formula
from jaxest.models import Array, Layout, Params
from jaxest.models.arrays import join, namespace
from jaxest.models.blocks import Block
from jaxest.models.mistakes import explained
from jaxest.tables import Names, suggest

type Of = str | list[str] | tuple[str, ...] | Callable[[Params], Any] | None


@dataclass(frozen=True, eq=False)
class Quantity:
    """The q scalars that a user asked about.

    Attributes:
        formula: Gives these scalars, and perhaps others, from the entries.
        index: Where the q scalars are among the formula's.
        blocks: The arrays that they make up.
        keyed: Whether those are handed back in a dict.
    """

    formula: Formula
    index: tuple[int, ...]
    names: Names
    blocks: tuple[Block, ...]
    keyed: bool = False

    @property
    def named(self) -> bool:
        """Whether the scalars are entries of the model, at `index`."""
        return self.formula.steps is None

    def at(self, values: Array) -> Array:
        """The scalars [count, q] at the entries [count, m]."""
        return self.formula.each(values)[:, np.array(self.index)]

    def linearised(self, values: Array) -> tuple[Array, Array]:
        """The scalars [count, q] and their Jacobians [count, q, m] at the entries [count, m]."""
        index, (count, size) = np.array(self.index), values.shape
        if self.named:
            unit = np.eye(size)[index]
            return values[:, index], np.broadcast_to(unit, (count, *unit.shape))
        scalars, slopes = self.formula.linearised(values)
        return scalars[:, index], slopes[:, index]

    def shaped(self, scalars: Array) -> Any:
        """Scalars [..., q] in the form that was asked for: a number, an array or a dict."""
        scalars = scalars.copy()
        found = {b.name: b.unflatten(scalars[..., b.offset : b.stop]) for b in self.blocks}
        return found if self.keyed else found[self.blocks[0].name]

    def shaped_pairs(self, ends: Array) -> Any:
        """The like for intervals [..., q, 2]."""
        low, high = self.shaped(ends[..., 0]), self.shaped(ends[..., 1])
        xp = namespace(ends)
        if self.keyed:
            return {name: xp.stack([low[name], high[name]], axis=-1) for name in low}
        return xp.stack([low, high], axis=-1)

    def flat(self, given: Any, leading: tuple[int, ...]) -> Array:
        """Values for the scalars as [*leading, q], broadcast from their own form."""
        pieces = []
        for block in self.blocks:
            value = given.get(block.name) if isinstance(given, Mapping) else given
            xp, shape = namespace(value), leading + block.shape
            try:
                if value is None:
                    raise ValueError
                pieces.append(block.flatten(xp.broadcast_to(xp.asarray(value, float), shape)))
            except TypeError, ValueError:
                raise ModelError(
                    f"the value for {block.name} must be a number or an array of shape {shape}, "
                    f"not {value!r}."
                ) from None
        return join(pieces)

    def position(self, name: str) -> int:
        """Where a scalar is among the q."""
        position = self.names.find(name)
        if position is None:
            raise KeyError(f"there is no {name!r} here. {suggest(name, self.names)}")
        return position

    def only(self, position: int) -> Quantity:
        """One of the scalars, on its own."""
        names = self.names.take([position])
        return Quantity(self.formula, (self.index[position],), names, (_block(names[0], (), 0),))


def read_quantity(layout: Layout, of: Of) -> Quantity:
    """All parameters for None; else a name, a list of names, or a function of the parameters."""
    if callable(of):
        return _traced(layout, of)
    if of is None:
        return Quantity(
            Formula(), tuple(range(len(layout.names))), layout.names, layout.blocks, True
        )
    if isinstance(of, Fit):
        raise ModelError("of must be names or a function. To compare two fits, use je.lr_test.")
    asked = [of] if isinstance(of, str) else of
    if not isinstance(asked, list | tuple) or not asked:
        raise ModelError(
            'of must be a name such as "beta[age]", a list of names, or a function such as '
            f'lambda p: p["a"] / p["b"], not {of!r}.'
        )
    index = tuple(position for name in asked for position in layout.positions(name))
    if isinstance(of, str):
        whole = (replace(block, offset=0) for block in layout.blocks if block.name == of)
        block = next(whole, _block(of, (), 0))
    else:
        block = _block("of", (len(index),), 0)
    if len(set(index)) < len(index):
        raise ModelError(f"{of!r} names a parameter twice.")
    return Quantity(Formula(), index, layout.names.take(index), (block,))


def _traced(layout: Layout, of: Callable[[Params], Any]) -> Quantity:
    title = of.__name__ if getattr(of, "__name__", "<").isidentifier() else "of"
    blocks: list[Block] = []
    keyed = False

    def flat(values: Array) -> Array:
        nonlocal keyed
        params = layout.unflatten(values)
        # A fixed parameter may sit where the slope is infinite, and counts for nothing.
        fixed = (name for name in params if layout.held[layout.positions(name)].all())
        params |= {name: jax.lax.stop_gradient(params[name]) for name in fixed}
        with explained("the function given as of=", "of(p)", params):
            result = of(params)
            keyed = isinstance(result, Mapping)
            arrays = {
                str(name): jnp.asarray(value)
                for name, value in (result if keyed else {title: result}).items()
            }
        if not arrays or any(a.dtype.kind != "f" or not a.size for a in arrays.values()):
            found = ", ".join(f"{a.dtype} of shape {a.shape}" for a in arrays.values())
            raise ModelError(
                "of must return real numbers that vary smoothly with the parameters, not "
                f"{found or 'nothing'}."
            )
        for name, array in arrays.items():
            blocks.append(_block(name, array.shape, blocks[-1].stop if blocks else 0))
        return jnp.concatenate([array.astype(float).reshape(-1) for array in arrays.values()])

    jaxpr = jax.make_jaxpr(flat)(jax.ShapeDtypeStruct((len(layout.names),), float))
    names = Names(spellings[0] for block in blocks for spellings in block.spellings())
    return Quantity(Formula.of(jaxpr), tuple(range(len(names))), names, tuple(blocks), keyed)


def _block(name: str, shape: tuple[int, ...], offset: int) -> Block:
    size = math.prod(shape)
    return Block(name, "real", shape, offset, (-np.inf,) * size, (np.inf,) * size, 0.0, None)
