"""Whether two fits are to the same data.

Models may read different columns, and a larger model a wider design matrix. So the rows and weights
must agree, and so must every column that both read under one name and with one shape.
"""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxest.errors import DataError
from jaxest.fitting import Fit
from jaxest.fitting.status import Status
from jaxest.inference.fitted import Fitted, placed
from jaxest.inference.showing import keys_of
from jaxest.models import Array, Sample
from jaxest.models.arrays import is_traced, namespace
from jaxest.models.frames import title_of

# Odd, so that multiplying by it loses nothing: 2^64 over the golden ratio.
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
_WEIGHTS = object()

type Digests = dict[tuple[Any, tuple[int, ...]], Array]


def differing(first: Fit, second: Fit, *, other_designs: bool = False) -> Array:
    """bool[count]: which datasets differ. If all do, that is an error, unless they are traced.

    With `other_designs`, matrix columns may differ as long as some other column agrees.
    """
    keys = [list(keys_of(fit).values()) for fit in (first, second)]
    if len(keys[0]) != len(keys[1]) or not all(map(np.array_equal, *keys, strict=True)):
        raise DataError(
            "the fits are to different data: they are not the same datasets in the same order."
        )
    ours, theirs = _digests(Fitted.of(first)), _digests(Fitted.of(second))
    weights = (_WEIGHTS, ())
    faults = {"their rows or weights differ": ours.pop(weights) != theirs.pop(weights)}
    pairs = [(a, b) for a in ours for b in theirs if a[1] == b[1]]
    lenient = other_designs and any(not a[1] for a, _ in pairs)
    shared = False
    for a, b in pairs:
        if not (lenient and a[1]):
            shared = shared | (ours[a] == theirs[b])
            if a == b:
                faults[f"{title_of(a[0])} differs"] = ours[a] != theirs[b]
    xp = namespace(*faults.values(), shared)
    faults["they have no column in common"] = xp.logical_not(shared)
    invalid = [xp.ravel(fit.outcome.status) == int(Status.INVALID) for fit in (first, second)]
    readable = ~(invalid[0] | invalid[1])
    differ = xp.stack(xp.broadcast_arrays(*faults.values())).any(axis=0) & readable
    if not is_traced(differ) and differ.any() and (differ | ~readable).all():
        fault = next(text for text, found in faults.items() if np.any(found & differ))
        counts = "" if first.is_batch else f" ({first.nobs:g} and {second.nobs:g} observations)"
        raise DataError(
            f"the fits are to different data: {fault}{counts}. Fit both to the same rows, in the "
            "same order and with the same weights, dropping incomplete rows beforehand, and give "
            "different covariates different names."
        )
    return differ


def _digests(fitted: Fitted) -> Digests:
    """A number [count] for each column's name and row shape, and one for the weights."""
    if isinstance(fitted.data, Sample):
        return _of_samples(jax.tree.map(lambda array: array[None], fitted.data), {})
    whole: Digests = {(_WEIGHTS, ()): np.zeros(fitted.count, np.uint64)}
    for part in fitted.data or ():
        for key, digest in _of_samples(part.items, part.shared).items():
            whole[key] = placed(
                whole.get(key, np.zeros(fitted.count, np.uint64)), digest, part.indices
            )
    return whole


def _of_samples(samples: Sample, shared: Mapping[Any, Array]) -> Digests:
    columns = samples.columns if isinstance(samples.columns, Mapping) else {None: samples.columns}
    shape = next(iter(columns.values())).shape[:2]
    weights = np.ones((1, shape[1])) if samples.weights is None else samples.weights
    columns = {name: a[None] for name, a in shared.items()} | dict(columns) | {_WEIGHTS: weights}
    found = {}
    for name, column in columns.items():
        xp = namespace(column, weights)
        # Rows of no weight, padding among them, count for nothing.
        rows = xp.where(weights > 0, _of_rows(column), np.uint64(0))
        found[name, column.shape[2:]] = xp.broadcast_to(rows.sum(axis=1), shape[:1])
    return found


def _of_rows(column: Array) -> Array:
    """[datasets, rows, ...] to uint64[datasets, rows], by the cells' values and places."""
    xp = namespace(column)
    if column.dtype.kind == "c":
        column = xp.stack([column.real, column.imag], axis=-1)
    cells = column.astype(float).reshape(*column.shape[:2], -1)
    bits = xp.where(cells == 0, 0.0, cells).view(np.uint64)
    bits = bits + _SCRAMBLER * xp.arange(1, bits[0].size + 1, dtype=np.uint64).reshape(
        bits.shape[1:]
    )
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _SCRAMBLER
    return bits.sum(axis=-1)
