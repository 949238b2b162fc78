"""Measuring an estimator's errors in several parameters together."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtr

from jaxest.studies.measures import NAN, Draws, Figure, kolmogorov, pieces, select


class Joint(NamedTuple):
    """How an estimator's errors in k parameters behave together.

    Attributes:
        used: The number of replicates with all k estimates.
        efficiencies: The eigenvalues of the bound against the covariance, in rising order: the
            efficiencies of the combinations from the worst estimated to the best.
        ks: The Kolmogorov distance of the squared Mahalanobis distances from chi-square on k.
    """

    used: int
    efficiencies: tuple[Figure, ...]
    ks: float


def measure_jointly(draws: list[Draws], bound: np.ndarray, bound_mcse: np.ndarray) -> Joint:
    """The joint figures, given the bound [k, k], which may be NaN."""
    used = np.logical_and.reduce([one.used for one in draws])
    count, k = int(np.count_nonzero(used)), len(draws)
    if count <= k:
        return Joint(count, (), NAN)
    errors = np.empty((k, count))
    with np.errstate(all="ignore"):
        for row, one in zip(errors, draws, strict=True):
            row[:] = select(one.error, used)
            row -= row.mean()
        cov = np.einsum("ir,jr->ij", errors, errors) / (count - 1)
        # As correlations, so that the parameters' units do not matter.
        spread = np.sqrt(np.diagonal(cov))
        correlation = cov / np.outer(spread, spread)
    if not np.isfinite(correlation).all() or np.linalg.matrix_rank(correlation) < k:
        return Joint(count, (), NAN)
    whiten = np.linalg.inv(np.linalg.cholesky(correlation)) / spread
    ratios = np.empty(0)
    if np.isfinite(bound).all():
        ratios, axes = np.linalg.eigh(whiten @ bound @ whiten.T)
        whiten = axes.T @ whiten
    squares = errors
    for piece in pieces(squares):
        piece[:] = np.einsum("ij,jr->ir", whiten, piece) ** 2
    noise = np.einsum("ir,ir->i", squares, squares) / count - 1
    blur = np.max(np.diagonal(bound_mcse) / np.diagonal(bound)) if len(ratios) else 0.0
    efficiencies = tuple(
        Figure(float(ratio), float(ratio * math.sqrt(max(own, 0) / count + blur**2)))
        for ratio, own in zip(ratios, noise, strict=False)
    )
    for row in squares[1:]:
        squares[0] += row
    return Joint(count, efficiencies, kolmogorov(squares[0], lambda x: chdtr(k, x)))
