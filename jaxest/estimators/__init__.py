"""Estimators: the protocol that studies run, and those that are built in."""

from jaxest.estimators.host import on_host
from jaxest.estimators.maximum_likelihood import MLE
from jaxest.estimators.protocol import Estimator
from jaxest.estimators.readings import Estimate
from jaxest.estimators.real_data import estimate
from jaxest.estimators.task import Task, Trial

__all__ = [
    "MLE",
    "Estimate",
    "Estimator",
    "Task",
    "Trial",
    "estimate",
    "on_host",
]
