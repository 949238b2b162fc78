"""Score, Fisher information, bounds, the model check and exponential-family structure."""

from jaxest.information.bounds import Bound, bound_for, crb
from jaxest.information.checking import Check, check
from jaxest.information.drawing import draw_dataset, require_drawable
from jaxest.information.exact import expectation
from jaxest.information.expected import expected_information, information_at
from jaxest.information.families import ExponentialFamily, exponential_family
from jaxest.information.observed import loglik, observed_information, score
from jaxest.information.response import response_of

__all__ = [
    "Bound",
    "Check",
    "ExponentialFamily",
    "bound_for",
    "check",
    "crb",
    "draw_dataset",
    "expectation",
    "expected_information",
    "exponential_family",
    "information_at",
    "loglik",
    "observed_information",
    "require_drawable",
    "response_of",
    "score",
]
