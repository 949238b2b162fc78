"""One parameter as a stretch of scalar entries: their names, their ranges, their transforms."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxest.models.arrays import Array, runs
from jaxest.models.cholesky import Covariance
from jaxest.models.parameters import Labels, Parameter
from jaxest.models.transforms import Bounded, Held, Ordered, Simplex, Transform

# Kinds whose entries limit one another.
COUPLED: dict[str, Callable[[tuple[bool, ...]], Transform]] = {
    "simplex": Simplex,
    "ordered": Ordered,
    "covariance": Covariance,
}


@dataclass(frozen=True)
class Block:
    """A parameter's distinct entries, which lie at `offset` and on among all of the model's."""

    name: str
    kind: str
    shape: tuple[int, ...]
    offset: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    period: float
    labels: Labels | None

    @classmethod
    def of(cls, name: str, parameter: Parameter, offset: int) -> Block:
        """The block of a declared parameter."""
        kind, shape = parameter.kind, parameter.shape
        low, high = (
            tuple(_distinct(kind, shape, end).tolist()) for end in (parameter.low, parameter.high)
        )
        return cls(name, kind, shape, offset, low, high, parameter.period, parameter.labels)

    @property
    def stop(self) -> int:
        """The position after the last entry."""
        return self.offset + len(self.low)

    def flatten(self, value: Array) -> Array:
        """[..., *shape] to the distinct entries [..., size]."""
        return _distinct(self.kind, self.shape, value)

    def unflatten(self, entries: Array) -> Array:
        """[..., size] to [..., *shape]."""
        if self.kind == "covariance":
            places = np.zeros(self.shape, int)
            places[np.tril_indices(self.shape[0])] = np.arange(len(self.low))
            return entries[..., np.maximum(places, places.T)]
        value = entries.reshape(entries.shape[:-1] + self.shape)
        # A NumPy scalar prints and formats as a number does; a 0-d array does not.
        return value[()] if isinstance(value, np.ndarray) else value

    def spellings(self) -> list[list[str]]:
        """For each entry, its name and then the other ways to write it."""
        if not self.shape:
            return [[self.name]]
        if self.kind == "covariance":
            forms = [[(j, i), (i, j)] for i in range(self.shape[0]) for j in range(i + 1)]
        else:
            forms = [[index] for index in np.ndindex(self.shape)]
        counted = tuple(tuple(map(str, range(length))) for length in self.shape)
        return [
            [
                f"{self.name}[{','.join(axis[i] for axis, i in zip(axes, index, strict=True))}]"
                for axes in filter(None, (self.labels, counted))
                for index in indices
            ]
            for indices in forms
        ]

    def stretches(self, held: tuple[bool, ...]) -> list[tuple[Transform, int, int]]:
        """(transform, start, stop) for each stretch; `held` and positions cover the whole model."""
        held, found = held[self.offset : self.stop], list[tuple[Transform, int, int]]()
        if self.kind in COUPLED:
            width = len(held) if self.kind == "covariance" else self.shape[-1]
            for a in range(0, len(held), width):
                own = held[a : a + width]
                found.append((Held() if all(own) else COUPLED[self.kind](own), a, a + width))
        else:
            keys = [
                None if is_held else (math.isinf(low), math.isinf(high))
                for is_held, low, high in zip(held, self.low, self.high, strict=True)
            ]
            for key, a, b in runs(keys):
                found.append((Bounded(self.low[a:b], self.high[a:b]) if key else Held(), a, b))
        return [(transform, self.offset + a, self.offset + b) for transform, a, b in found]


def _distinct(kind: str, shape: tuple[int, ...], value: Array) -> Array:
    if kind == "covariance":
        return value[(..., *np.tril_indices(shape[0]))]
    return value.reshape((*value.shape[: value.ndim - len(shape)], math.prod(shape)))
