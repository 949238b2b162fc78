"""Maximising a likelihood, and the verdict on what was found."""

from jaxest.fitting.calls import fit, fit_many
from jaxest.fitting.results import Fit

__all__ = ["Fit", "fit", "fit_many"]
