"""Drawing one dataset from a model."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.models import Array, Data, Design, Model, Params, simulate_dataset


def draw_dataset(
    model: Model,
    key: Array,
    params: Params,
    design: Design,
    source: Callable[..., Any] | None = None,
) -> Data:
    """The random part of one dataset, from `source` if given and else from the model."""
    simulator = simulator_of(model) if source is None else source
    params, design = jax.tree.map(jnp.asarray, (params, design))
    return repaired(lambda *given: simulate_dataset(simulator, *given))(key, params, design)


def simulator_of(model: Model) -> Callable[..., Any]:
    """The model's own simulator."""
    if model.simulate is None:
        raise ModelError(
            "the model cannot draw data or take expectations. Give je.Model a "
            "simulate=simulate(key, p, design), or for a scalar response a support such as "
            "support=je.Reals(0, None)."
        )
    return model.simulate
