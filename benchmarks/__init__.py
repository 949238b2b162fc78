"""Timings of jaxest beside hand-written JAX and other libraries: `python -m benchmarks`."""
