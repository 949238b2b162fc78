"""Drawing one dataset from a model."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxest.engine.rewrite import repaired
from jaxest.models import Array, Data, Design, Model, Params, simulate_dataset


def draw_dataset(
    model: Model,
    key: Array,
    params: Params,
    design: Design,
    source: Callable[..., Any] | None = None,
) -> Data:
    """The random part of one dataset, from `source` if given and else from the model."""
    simulator = model if source is None else source
    params, design = jax.tree.map(jnp.asarray, (params, design))
    return repaired(lambda *given: simulate_dataset(simulator, *given))(key, params, design)
