"""Models, their parameters and their data."""

from jaxest.models.arrays import Array, Data, Params
from jaxest.models.design import Design, make_design, overlay
from jaxest.models.layout import Layout, layout_of
from jaxest.models.model import Model
from jaxest.models.parameters import (
    Parameter,
    covariance,
    interval,
    ordered,
    periodic,
    positive,
    real,
    simplex,
)
from jaxest.models.sample import Sample
from jaxest.models.simulators import simulate_dataset
from jaxest.models.values import default_values, read_values

__all__ = [
    "Array",
    "Data",
    "Design",
    "Layout",
    "Model",
    "Parameter",
    "Params",
    "Sample",
    "covariance",
    "default_values",
    "interval",
    "layout_of",
    "make_design",
    "ordered",
    "overlay",
    "periodic",
    "positive",
    "read_values",
    "real",
    "simplex",
    "simulate_dataset",
]
