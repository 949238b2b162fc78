"""Replicate number i of a cell: its keys, its truth and its dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.rewrite import repaired
from jaxest.estimators.task import Trial
from jaxest.information.drawing import draw_dataset, require_drawable
from jaxest.models import (
    Array,
    Data,
    Design,
    Layout,
    Model,
    default_values,
    overlay,
    read_values,
)
from jaxest.models.mistakes import explained
from jaxest.studies.cells import Setup


@dataclass(frozen=True)
class Trials:
    """Makes the trial that has a given number, in JAX.

    Attributes:
        model: The model.
        layout: Its entries, with the known ones held.
        simulator: A model or simulator that stands in for the model's own, or None.
        prior: A function of a key that draws the truth, or None.
    """

    model: Model
    layout: Layout
    simulator: Any = None
    prior: Callable[..., Any] | None = None

    def __call__(self, index: Array, roots: Array, truth: Array | None, design: Design) -> Trial:
        """Replicate `index` of the cell that `Setup.shared` describes."""
        drawn, truth = self.draw(index, roots, truth, design)
        values = jnp.where(self.layout.held, truth, default_values(self.model))
        design = jax.tree.map(jnp.asarray, design)
        return Trial(overlay(drawn, design.columns), _key(roots[1], index), values, design, truth)

    def draw(self, index: Array, roots: Array, truth: Any, design: Design) -> tuple[Data, Array]:
        """The random part of the dataset, and the truth [m] that it was drawn from."""
        if self.prior is not None:
            # A new partial each time, or JAX would reuse its trace of a prior that has changed.
            with explained("the truth's function", "truth(key)"):
                given = repaired(partial(self.prior))(_key(roots[2], index))
            truth, _ = read_values(
                self.model, given, what="the drawn truth", complete=True, allow_edge=True
            )
        params = self.layout.unflatten(truth)
        return draw_dataset(
            self.model, _key(roots[0], index), params, design, self.simulator
        ), truth

    def checked(self, setup: Setup) -> Setup:
        """The cell, if the model can draw from it. Compiled code could only mark the draws."""
        _, truth, design = setup.shared()
        if self.simulator is None and self.prior is None:
            require_drawable(self.model, self.layout.unflatten(truth), design)
        return setup


def _key(root: Array, index: Array) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), index)


def numbers(start: int, stop: int) -> np.ndarray:
    """Replicates' numbers, as a `Trials` takes them."""
    return np.arange(start, stop, dtype=np.uint32)
