"""Fixed points that cover k-dimensional space, for integrals against a bell-shaped density."""

from functools import lru_cache

import numpy as np
lazy from scipy.special import chdtri, ndtri

# Up to this dimension a lattice is fine enough to be a quadrature rule.
MOST_FOR_QUADRATURE = 3
# The rule's axes are this many units wide at the centre, which suits a unit variance.
_WIDTH = 3.0
# The importance sample's t law has tails that outweigh a posterior's, and loses little on a normal.
_DEGREES = 7
_CANDIDATES = 128


@lru_cache(maxsize=16)
def standard_points(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points [count, size] and the logarithms [count] of the volumes that they stand for.

    `count` is a power of two. The even points and the odd points are each a coarser rule.
    """
    if size <= MOST_FOR_QUADRATURE:
        # A decaying integrand becomes smooth and periodic, so errors fall faster than any power.
        x = _lattice(count, size)
        room = x * (1 - x)
        return _WIDTH * (x - 0.5) / room, np.log((0.5 - room) / room**2).sum(axis=1)

    x = _lattice(count, size + 1)
    points = ndtri(x[:, 1:]) * np.sqrt(_DEGREES / chdtri(_DEGREES, x[:, :1]))
    return points, (_DEGREES + size) / 2 * np.log1p((points**2).sum(axis=1) / _DEGREES)


def _lattice(count: int, size: int) -> np.ndarray:
    """A shifted rank-one lattice [count, size] inside the unit cube, built axis by axis.

    Each multiplier minimises the worst-case error for periodic integrands, of the lattice and of
    its half together, among a few candidates.
    """
    random, index = np.random.default_rng(0), np.arange(count)
    x = index / count
    kernel = 1 + min(1.0, 2 / size) ** 2 * 2 * np.pi**2 * (x**2 - x + 1 / 6)
    product, multipliers = kernel, [1]

    def error(multiplier: int) -> float:
        terms = product * kernel[index * multiplier & (count - 1)]
        return float((terms.mean() - 1) * (terms[::2].mean() - 1))

    for _ in range(1, size):
        candidates = 2 * random.integers(count // 2, size=max(16, 2 * _CANDIDATES // size)) + 1
        multipliers.append(min(candidates.tolist(), key=error))
        product = product * kernel[index * multipliers[-1] & (count - 1)]
    # The first axis is not shifted, so that its points stay in order.
    places = (index[:, None] * multipliers + [0, *random.integers(count, size=size - 1)]) % count
    return (places + 0.5) / count
