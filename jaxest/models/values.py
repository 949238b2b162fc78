"""Reading the parameter values that a user gives: a truth, a start, or values to hold."""

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np

from jaxest.errors import ModelError
from jaxest.models.arrays import Array, is_traced
from jaxest.models.blocks import COUPLED, Block
from jaxest.models.layout import Layout, layout_of
from jaxest.models.model import Model
from jaxest.models.parameters import violation
from jaxest.tables.names import list_names

_defaults: WeakKeyDictionary[Model, Array] = WeakKeyDictionary()


def default_values(model: Model) -> np.ndarray:
    """The declared starts as the entries [m]."""
    if model not in _defaults:
        starts = {name: parameter.start for name, parameter in model.params.items()}
        _defaults[model] = layout_of(model).flatten(starts)
    return np.array(_defaults[model])


def read_values(
    model: Model,
    given: Mapping[str, Any] | None,
    *,
    what: str,
    complete: bool,
    allow_edge: bool,
    batch: int | None = None,
    labels: Mapping[str, Iterable[Any]] | None = None,
) -> tuple[Array, np.ndarray]:
    """The entries ([m], or [batch, m]) and the mask bool[m] of those that were given.

    `given` names whole parameters or scalars; with `batch`, a value may have a leading axis of that
    length. Declared starts fill the rest, moved where they conflict with what was given. `what`
    is the argument's name, for messages. Ranges are checked unless the values are traced.
    """
    layout = layout_of(model, labels=labels)
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise ModelError(
            f"{what} must be a dict from parameter names ({list_names(model.params)}) to values, "
            f"not {type(given).__name__}."
        )
    leading = () if batch is None else (batch,)
    defaults = default_values(model)
    values: Array = np.tile(defaults, (*leading, 1)) if leading else defaults
    mask = np.zeros(len(defaults), bool)
    blocks = {block.name: block for block in layout.blocks}
    traced = []
    for name, value in given.items():
        try:
            where = layout.positions(name)
        except ModelError as error:
            raise ModelError(f"in {what}, {error}") from None
        span, block = slice(where.start, where.stop), blocks.get(name)
        if mask[span].any():
            raise ModelError(f"{what} gives {name!r} twice, under two names. Keep one.")
        mask[span] = True
        array = _read(value, block, f"{what}[{name!r}]", leading)
        entries = block.flatten(array) if block else array[..., None]
        if isinstance(array, np.ndarray):
            values[..., span] = entries
            if block:
                _check(model, name, array, what, allow_edge)
        else:
            traced.append((span, entries))
    if complete and not mask.all():
        absent = [
            name
            for b in layout.blocks
            for name in (
                layout.names[b.offset : b.stop] if mask[b.offset : b.stop].any() else [b.name]
            )
            if not mask[layout.positions(name).start]
        ]
        raise ModelError(f"{what} has no value for {list_names(absent)}. Give every parameter.")
    for span, entries in traced:
        values = jnp.asarray(values).at[..., span].set(entries)
    for block in layout.blocks:
        if block.name not in given and mask[block.offset : block.stop].any():
            values = _fit_around(layout, block, values, mask)
            if not traced:
                whole = block.unflatten(values[..., block.offset : block.stop])
                _check(model, block.name, np.asarray(whole), what, allow_edge)
    return values, mask


def _read(value: Any, block: Block | None, what: str, leading: tuple[int, ...]) -> Array:
    """One given value as floats, of the parameter's shape with or without the leading axis."""
    shape = block.shape if block else ()
    if block and block.labels and len(shape) == 1 and hasattr(value, "keys"):
        value = _by_label(value, block.labels[0], what)
    try:
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError
    except TypeError, ValueError:
        raise ModelError(f"{what} must be a real number or array, not {value!r}.") from None
    if array.shape not in (shape, leading + shape):
        each = f", or {leading + shape} for one value a dataset" if leading else ""
        raise ModelError(f"{what} has shape {array.shape}, but must have shape {shape}{each}.")
    return array.astype(float)


def _by_label(value: Any, labels: tuple[str, ...], what: str) -> list[Any]:
    """The entries of a series or dict in the parameter's order, whatever order they came in."""
    entries = {str(label): entry for label, entry in value.items()}
    if entries.keys() == set(labels):
        return [entries[label] for label in labels]
    if list(entries) == [str(i) for i in range(len(labels))]:
        return list(entries.values())
    raise ModelError(f"{what} is labelled {list_names(entries)}, not {list_names(labels)}.")


def _check(model: Model, name: str, value: np.ndarray, what: str, allow_edge: bool) -> None:
    if problem := violation(model.params[name], value, allow_edge=allow_edge):
        raise ModelError(f"in {what}, {name!r} {problem}. Give a value inside its declared range.")


def _fit_around(layout: Layout, block: Block, values: Array, mask: np.ndarray) -> Array:
    """Move a block's default entries so that they agree with its given ones."""
    if block.kind not in COUPLED:
        return values
    own = np.zeros_like(mask)
    own[block.offset : block.stop] = True
    around = layout.holding(mask | ~own)
    with np.errstate(invalid="ignore"):
        moved = around.flatten(around.constrain(around.unconstrain(values), values))
    xp = np if isinstance(moved, np.ndarray) else jnp
    # Where no such block exists the defaults stay, and the range check says what is wrong.
    return xp.where(xp.isnan(moved).any(axis=-1, keepdims=True), values, moved)
