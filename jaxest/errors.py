"""The errors and the warning that jaxest raises."""

import jax


class DataError(ValueError):
    """The data cannot be used as given. The message names the column, the row and the way out."""


class ModelError(ValueError):
    """The model, or what was asked of it, cannot work. The message names the cause."""


class FitWarning(UserWarning):
    """A fit ended somewhere other than at a regular maximum."""


def require_float64() -> None:
    """Stop if 64-bit mode was turned off after the import turned it on."""
    if jax.dtypes.canonicalize_dtype(float).itemsize != 8:
        raise RuntimeError(
            "jaxest needs JAX's 64-bit mode, which is off. "
            'Turn it on with jax.config.update("jax_enable_x64", True).'
        )
