"""Padding datasets to a few lengths, since each length is compiled on its own."""

import jax
import numpy as np

from jaxest.models.sample import Sample

MOST_LENGTHS = 5
# Fitting this many rows of padding takes less time than starting on another length.
CHEAP_PADDING = 20_000
_SHORTEST = 32
# From this length up, padding to a power of two would waste more than a call's overhead.
_LONG = 512
# A dataset this long takes longer to copy and fit than to compile for.
_LONGEST = 2**18


def _rounded(length: int) -> int:
    """Up to the next power of two or, when long, to three quarters of it."""
    power = 1 << (length - 1).bit_length()
    return 3 * power // 4 if power >= _LONG and 4 * length <= 3 * power else power


def padded_lengths(lengths: np.ndarray) -> np.ndarray:
    """A width for each length, with few different ones; equal lengths need no padding."""
    if not len(lengths) or lengths.min() == lengths.max():
        return lengths
    sizes, which, counts = np.unique(lengths, return_inverse=True, return_counts=True)
    widths = np.array([_rounded(size) for size in sizes.tolist()])
    while True:
        distinct, first = np.unique(widths, return_index=True)
        costs = np.add.reduceat(counts, first)[:-1] * np.diff(distinct)
        if not len(costs) or (len(distinct) <= MOST_LENGTHS and costs.min() > CHEAP_PADDING):
            return widths[which]
        cheapest = costs.argmin()
        widths[widths == distinct[cheapest]] = distinct[cheapest + 1]


def padded(sample: Sample) -> Sample:
    """One dataset at a standard length, filled with copies of its last row that have weight 0."""
    rows = sample.rows
    if rows > _LONGEST:
        return sample
    width = _rounded(max(rows, _SHORTEST))
    weights = np.zeros(width)
    weights[:rows] = 1.0 if sample.weights is None else sample.weights
    index = np.arange(width)
    columns, clusters = jax.tree.map(
        lambda array: array.take(index, axis=0, mode="clip"), (sample.columns, sample.clusters)
    )
    return Sample(columns, weights, clusters)


def padded_rows(first: np.ndarray, sizes: np.ndarray, width: int) -> np.ndarray:
    """int[datasets, width]: `sizes` positions from each `first`, then the last one repeated."""
    positions = first[:, None] + np.arange(width)
    return np.minimum(positions, (first + sizes - 1)[:, None], out=positions)
