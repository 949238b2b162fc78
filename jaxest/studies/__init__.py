"""Monte Carlo studies: planning, running, measuring and storing them."""

from jaxest.studies.datasets import replicate, simulate
from jaxest.studies.results import Study
from jaxest.studies.running import study
from jaxest.studies.stores import load_study

__all__ = ["Study", "load_study", "replicate", "simulate", "study"]
