"""Score, Fisher information, bounds, the model check and exponential-family structure."""

from jaxest.information.bounds import Bound, bound_for, crb
from jaxest.information.checking import Check, check
from jaxest.information.drawing import draw_dataset
from jaxest.information.expected import expected_information, information_at
from jaxest.information.observed import loglik, observed_information, score

__all__ = [
    "Bound",
    "Check",
    "bound_for",
    "check",
    "crb",
    "draw_dataset",
    "expected_information",
    "information_at",
    "loglik",
    "observed_information",
    "score",
]
