"""A model's parameters as vectors: all entries, the free ones, and unconstrained coordinates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jaxest.errors import ModelError
from jaxest.models.arrays import Array, Params, join, namespace, part, runs
from jaxest.models.blocks import Block
from jaxest.models.cholesky import Covariance
from jaxest.models.model import Model
from jaxest.models.parameters import read_labels
from jaxest.models.transforms import Simplex, Transform, logistic, wrapped
from jaxest.tables.names import Names, suggest


class Stretch(NamedTuple):
    """A transform, with the (start, stop) of its entries and of its coordinates."""

    transform: Transform
    entries: tuple[int, int]
    coordinates: tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """Where each scalar lives, and which are held. Equal layouts hash alike.

    There are m distinct entries (a whole simplex, a covariance's lower triangle) and k free
    coordinates: the entries that are not held, less the last such entry of each simplex.
    Methods take any leading axes, and give NumPy for NumPy and JAX for JAX.
    """

    blocks: tuple[Block, ...]
    is_held: tuple[bool, ...]

    @cached_property
    def _hash(self) -> int:
        return hash((self.blocks, self.is_held))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Text hashes differently in another process, so nothing cached may travel.
        return Layout, (self.blocks, self.is_held)

    @cached_property
    def names(self) -> Names:
        """The names of the m entries."""
        entries = [spellings for block in self.blocks for spellings in block.spellings()]
        aliases = {alias: i for i, spellings in enumerate(entries) for alias in spellings[1:]}
        return Names((spellings[0] for spellings in entries), aliases)

    @cached_property
    def free_names(self) -> Names:
        """The names of the k free coordinates."""
        return self.names.take(self.free_index)

    @cached_property
    def held(self) -> np.ndarray:
        """bool[m]: which entries are fixed or known."""
        return _constant(self.is_held, bool)

    @cached_property
    def free_index(self) -> np.ndarray:
        """int[k]: each free coordinate's position among the m entries."""
        free = [i for i, held in enumerate(self.is_held) if not held and i not in self._dependent]
        return _constant(free, int)

    @cached_property
    def low(self) -> np.ndarray:
        """float[m]: the lower end of each entry's own range."""
        return _constant([low for block in self.blocks for low in block.low], float)

    @cached_property
    def high(self) -> np.ndarray:
        """float[m]: the upper end of each entry's own range."""
        return _constant([high for block in self.blocks for high in block.high], float)

    @cached_property
    def period(self) -> np.ndarray:
        """float[m]: each entry's period, or 0."""
        return _constant([block.period for block in self.blocks for _ in block.low], float)

    @cached_property
    def bounded(self) -> np.ndarray:
        """bool[k]: the coordinates that are logarithms or logits."""
        return np.asarray(self.edge_signs.any(axis=1))

    @cached_property
    def edge_signs(self) -> np.ndarray:
        """bool[k, 2]: whether a coordinate's -inf and +inf approach a finite edge of the range."""
        edges = [edge for stretch in self._all_stretches for edge in stretch.transform.edges]
        return _constant(edges, bool).reshape(-1, 2)

    @cached_property
    def _stretches(self) -> dict[str, list[Stretch]]:
        found: dict[str, list[Stretch]] = {block.name: [] for block in self.blocks}
        used = 0
        for block in self.blocks:
            for transform, start, stop in block.stretches(self.is_held):
                count = len(transform.edges)
                found[block.name].append(Stretch(transform, (start, stop), (used, used + count)))
                used += count
        return found

    @cached_property
    def _all_stretches(self) -> list[Stretch]:
        return [stretch for stretches in self._stretches.values() for stretch in stretches]

    @cached_property
    def _dependent(self) -> dict[int, tuple[int, int]]:
        """The entry of each simplex that the others determine, with that simplex's extent."""
        return {
            max(i for i in range(*entries) if not self.is_held[i]): entries
            for transform, entries, _ in self._all_stretches
            if isinstance(transform, Simplex)
        }

    def positions(self, name: str) -> range:
        """The positions among the m entries of a whole parameter or of one scalar."""
        for block in self.blocks:
            if block.name == name:
                return range(block.offset, block.stop)
        position = self.names.find(name) if isinstance(name, str) else None
        if position is None:
            known = dict.fromkeys([*self._stretches, *self.names])
            raise ModelError(f"the model has no parameter {name!r}. {suggest(name, known)}")
        return range(position, position + 1)

    def holding(self, held: Any) -> Layout:
        """The layout in which just these are held: names, or a mask bool[m]."""
        if not (isinstance(held, np.ndarray) and held.dtype == bool):
            names = [held] if isinstance(held, str) else held
            held = np.isin(range(len(self.is_held)), [i for n in names for i in self.positions(n)])
        return Layout(self.blocks, tuple(held.tolist()))

    def with_labels(self, labels: Mapping[str, Iterable[Any]] | None) -> Layout:
        """The layout in which these parameters' entries are labelled, unless they already are."""
        if not labels:
            return self
        blocks = (
            replace(block, labels=read_labels(labels[block.name], block.shape, block.kind))
            if block.name in labels and block.labels is None
            else block
            for block in self.blocks
        )
        return Layout(tuple(blocks), self.is_held)

    def flatten(self, params: Mapping[str, Any]) -> Array:
        """A dict of parameters as the entries [..., m]."""
        xp = namespace(*params.values())
        pieces = [b.flatten(xp.asarray(params[b.name], dtype=float)) for b in self.blocks]
        return join(_broadcast(*pieces))

    def unflatten(self, values: Array) -> Params:
        """The entries [..., m] as a dict of parameters."""
        return {b.name: b.unflatten(part(values, b.offset, b.stop)) for b in self.blocks}

    def from_free(self, free: Array, values: Array) -> Array:
        """All entries [..., m] from the free ones [..., k], and the held ones in `values`."""
        if len(self.free_index) == len(self.is_held):
            return free
        free, values = _broadcast(free, values)
        roles = [i if i in self._dependent else str(held) for i, held in enumerate(self.is_held)]
        pieces, used = [], 0
        for role, a, b in runs(roles):
            pieces.append(part(free, used, used + b - a) if role == "False" else part(values, a, b))
            used += b - a if role == "False" else 0
        merged = join(pieces)
        for i, (a, b) in self._dependent.items():
            others = join([part(merged, a, i), part(merged, i + 1, b)])
            last = 1.0 - others.sum(axis=-1, keepdims=True)
            merged = join([part(merged, 0, i), last, part(merged, i + 1, len(roles))])
        return merged

    def constrain(self, u: Array, values: Array) -> Params:
        """Parameters from unconstrained coordinates [..., k], and the held entries in `values`."""
        holds_any = any(self.is_held)
        if holds_any:
            u, values = _broadcast(u, values)
        params = {}
        for block in self.blocks:
            stretches = self._stretches[block.name]
            first, held = stretches[0], any(self.is_held[block.offset : block.stop])
            if isinstance(first.transform, Covariance) and not held:
                params[block.name] = first.transform.matrix(part(u, *first.coordinates))
                continue
            pieces = [
                transform.constrain(part(u, *coordinates), part(values, *entries) if held else None)
                for transform, entries, coordinates in stretches
            ]
            params[block.name] = block.unflatten(join(pieces))
        return params

    def unconstrain(self, values: Array) -> Array:
        """The coordinates [..., k] of `values`, moved if they conflict with held entries."""
        return join(
            [s.transform.unconstrain(part(values, *s.entries)) for s in self._all_stretches]
        )

    def wrap(self, values: Array) -> Array:
        """Bring the angles among the entries [..., m] into (-period/2, period/2]."""
        return wrapped(values, self.period)

    def difference(self, a: Array, b: Array) -> Array:
        """a - b for entries [..., m], going the short way round for angles."""
        return self.wrap(a - b)

    def interval(self, values: Array, se: Array, z: Array) -> Array:
        """Wald intervals [..., m, 2] that stay inside each entry's range.

        A bounded entry's is built on the log or logit scale, by the delta method. An angle's is
        not wrapped, so that its ends stay in order.
        """
        xp = namespace(values, se, z)
        below, above = np.isfinite(self.low)[:, None], np.isfinite(self.high)[:, None]
        low, high = np.where(below, self.low[:, None], 0), np.where(above, self.high[:, None], 0)
        centre, step = values[..., None], (z * se)[..., None] * np.array([-1.0, 1.0])
        if not (below.any() or above.any()):
            return centre + step
        up, down = xp.where(below, centre - low, 1.0), xp.where(above, high - centre, 1.0)
        with np.errstate(all="ignore"):
            both = low + (high - low) * logistic(xp.log(up / down) + step * (1 / up + 1 / down))
            one = xp.where(below, low + up * xp.exp(step / up), high - down * xp.exp(-step / down))
            ends = xp.where(below & above, xp.minimum(both, high), one)
        return xp.where((below | above) & (step != 0), ends, centre + step)


_layouts: WeakKeyDictionary[Model, dict[Any, Layout]] = WeakKeyDictionary()


def layout_of(
    model: Model, held: Any = (), labels: Mapping[str, Iterable[Any]] | None = None
) -> Layout:
    """The model's layout with `held` (names of parameters or scalars, or a mask bool[m]) held.

    `labels` name the entries of parameters that were declared without labels.
    """
    if not isinstance(model, Model):
        raise ModelError(f"expected a je.Model(loglik, params), not {type(model).__name__}.")
    masked = isinstance(held, np.ndarray) and held.dtype == bool
    if not masked:
        held = (held,) if isinstance(held, str) else tuple(() if held is None else held)
    named = tuple((name, tuple(own)) for name, own in labels.items()) if labels else ()
    key = (held.tobytes() if masked else held, named)
    known = _layouts.setdefault(model, {})
    if key not in known:
        blocks: list[Block] = []
        for name, parameter in model.params.items():
            blocks.append(Block.of(name, parameter, blocks[-1].stop if blocks else 0))
        plain = Layout(tuple(blocks), (False,) * blocks[-1].stop)
        known[key] = plain.with_labels(dict(named)).holding(held)
    return known[key]


def _constant(entries: Any, dtype: type) -> np.ndarray:
    array: np.ndarray = np.array(entries, dtype)
    array.flags.writeable = False
    return array


def _broadcast(*arrays: Array) -> list[Array]:
    """Give arrays [..., any] the same leading axes."""
    leading = {array.shape[:-1] for array in arrays}
    if len(leading) == 1:
        return list(arrays)
    shape = np.broadcast_shapes(*leading)
    return [namespace(a).broadcast_to(a, (*shape, a.shape[-1])) for a in arrays]
