"""Our compiler options change no result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from jaxest.engine.compiling import compiled

IN_NUMPY = (
    "arccos arcsin arcsinh arctan arctanh cbrt cos cosh exp exp2 expm1 log log1p sin sinh sqrt tan "
    "tanh"
)
FUNCTIONS = [(getattr(jnp, name), getattr(np, name)) for name in IN_NUMPY.split()] + [
    (getattr(jax.scipy.special, name), getattr(scipy.special, name))
    for name in ("erf", "erfc", "erfinv", "expit")
]


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-13), (np.float32, 1e-5)])
@pytest.mark.parametrize("size", [25, 200, 1024])
def test_every_elementary_function_is_right_when_vectorised(size, dtype, rtol):
    x = np.random.default_rng(size).uniform(0.1, 0.9, size).astype(dtype)
    found = compiled(lambda x: [2 * ours(x) for ours, _ in FUNCTIONS])(x)
    for values, (_, reference) in zip(found, FUNCTIONS, strict=True):
        assert_allclose(values, 2 * reference(x), rtol=rtol, err_msg=reference.__name__)
