"""Estimators: the protocol that studies run, and those that are built in."""

from jaxest.estimators.host import on_host
from jaxest.estimators.protocol import Estimator
from jaxest.estimators.readings import Estimate
from jaxest.estimators.task import Task, Trial

__all__ = [
    "Estimate",
    "Estimator",
    "Task",
    "Trial",
    "on_host",
]
