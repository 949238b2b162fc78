"""Logarithms that XLA can vectorise on a CPU."""

from jax.numpy import log, log1p

__all__ = ["log", "log1p"]
