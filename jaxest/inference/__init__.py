"""What follows a fit: the delta method, profiles, tests and the bootstrap."""

from jaxest.inference.derived import delta
from jaxest.inference.profiles import profile

__all__ = ["delta", "profile"]
