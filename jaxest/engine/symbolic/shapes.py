"""Primitives that only move, pick or combine entries, applied to arrays of nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxest.engine.symbolic.graph import Graph, Node, pairwise

# A NumPy array whose entries are nodes.
Nodes = np.ndarray


def nodes_of(entries: Sequence[Node], shape: Sequence[int]) -> Nodes:
    """An array of this shape."""
    return np.fromiter(entries, object, len(entries)).reshape(shape)


def each(function: Callable[..., Node], *arrays: Nodes) -> Nodes:
    """Apply a function entry by entry, with broadcasting."""
    together = np.broadcast(*arrays)
    return nodes_of([function(*entries) for entries in together], together.shape)


def _broadcast(a: Nodes, shape: Any, broadcast_dimensions: Any, **_: Any) -> Nodes:
    kept = dict(zip(broadcast_dimensions, a.shape, strict=True))
    return np.broadcast_to(a.reshape([kept.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(a: Nodes, start_indices: Any, limit_indices: Any, strides: Any) -> Nodes:
    slices: Any = map(slice, start_indices, limit_indices, strides or [1] * a.ndim, strict=True)
    return a[*slices, ...]


# By primitive name; each takes the operands and the equation's parameters.
REARRANGING: dict[str, Callable[..., Nodes | list[Nodes]]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "copy": lambda a: a,
    "reshape": lambda a, new_sizes, dimensions, **_: a.transpose(
        dimensions or range(a.ndim)
    ).reshape(new_sizes),
    "rev": lambda a, dimensions: np.flip(a, dimensions),
    "slice": _slice,
    "split": lambda a, sizes, axis: np.split(a, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda a, dimensions: a.squeeze(dimensions),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "transpose": lambda a, permutation: a.transpose(permutation),
    "unstack": lambda a, axis: [p.squeeze(axis) for p in np.split(a, a.shape[axis], axis)],
}


def reduce(combine: Callable[[Node, Node], Node], a: Nodes, axes: Sequence[int]) -> Nodes:
    """Combine the entries along axes that are not empty."""
    a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[: a.ndim - len(axes)]
    return nodes_of(
        [pairwise(combine, list(a[*index, ...].flat)) for index in np.ndindex(shape)], shape
    )


def dot(graph: Graph, a: Nodes, b: Nodes, dimension_numbers: Any) -> Nodes:
    """`lax.dot_general`."""
    arranged = []
    for array, contracted, batch in zip((a, b), *dimension_numbers, strict=True):
        free = [axis for axis in range(array.ndim) if axis not in (*contracted, *batch)]
        arranged.append((array.transpose([*batch, *free, *contracted]), len(batch), len(free)))
    (a, batch_axes, left), (b, _, right) = arranged
    a = np.expand_dims(a, tuple(range(batch_axes + left, batch_axes + left + right)))
    b = np.expand_dims(b, tuple(range(batch_axes, batch_axes + left)))
    products = each(graph.multiply, a, b)
    return reduce(graph.add, products, range(batch_axes + left + right, products.ndim))
