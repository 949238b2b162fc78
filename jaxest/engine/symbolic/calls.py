"""Functions that the scalar graph applies without looking inside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


@dataclass(frozen=True, eq=False)
class Call:
    """A JAX function from arrays to a list of arrays. Its node lists the entries of its inputs.

    Attributes:
        elementwise: Whether it takes scalars and broadcasts, so that it needs no `vmap`.
    """

    function: Callable[..., Sequence[Array]]
    inputs: tuple[jax.ShapeDtypeStruct, ...]
    elementwise: bool = False
    _partials: dict[int, Any] = field(default_factory=dict)

    def split(self, entries: Sequence[Any]) -> list[Sequence[Any]]:
        """The entries of each input."""
        stops = np.cumsum([math.prod(array.shape) for array in self.inputs], dtype=int)
        return [entries[stop - a.size : stop] for a, stop in zip(self.inputs, stops, strict=True)]

    def partial(self, entry: int) -> Any:
        """The jaxpr of the results' derivatives with respect to one entry of the inputs."""
        if entry not in self._partials:
            groups = self.split([i == entry for i in range(sum(a.size for a in self.inputs))])
            which = next(i for i, group in enumerate(groups) if np.any(group))
            tangent = np.reshape(groups[which], self.inputs[which].shape).astype(float)

            def derivative(*arrays: Array) -> list[Array]:
                def moved(value: Array) -> Sequence[Array]:
                    return self.function(*arrays[:which], value, *arrays[which + 1 :])

                results, changes = jax.jvp(moved, (arrays[which],), (tangent,))
                return [
                    jnp.zeros(result.shape) if change.dtype == jax.dtypes.float0 else change
                    for result, change in zip(results, changes, strict=True)
                ]

            self._partials[entry] = jax.make_jaxpr(derivative)(*self.inputs)
        return self._partials[entry]

    def apply(self, entries: Sequence[Any]) -> Sequence[Array]:
        """The results for entries that are scalars or [rows], with rows first if any has them."""
        if self.elementwise:
            return self.function(*entries)
        arrays, axes = [], []
        for group, array in zip(self.split(entries), self.inputs, strict=True):
            rows = np.broadcast_shapes(*map(jnp.shape, group))
            arrays.append(stacked(group, rows, array.dtype).reshape(rows + array.shape))
            axes.append(0 if rows else None)
        return (jax.vmap(self.function, tuple(axes)) if 0 in axes else self.function)(*arrays)


def stacked(entries: Sequence[Any], rows: tuple[int, ...], dtype: Any) -> Any:
    """Scalars or columns side by side, [*rows, entries]."""
    if not rows and all(isinstance(entry, np.generic) for entry in entries):
        return np.array(entries, dtype)
    return jnp.stack([jnp.broadcast_to(entry, rows) for entry in entries], axis=-1)
