"""Likelihood fits, Fisher information, Cramér-Rao bounds and Monte Carlo studies on JAX."""

import jax

from jaxest.errors import DataError, FitWarning, ModelError

# Global, because in a scoped mode the arrays that a likelihood closes over would be float32.
jax.config.update("jax_enable_x64", True)

__all__ = ["DataError", "FitWarning", "ModelError"]
