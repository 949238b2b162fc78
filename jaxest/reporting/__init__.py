"""Plots, and the HTML report of a study."""

from jaxest.reporting import plot
from jaxest.reporting.document import report

__all__ = ["plot", "report"]
