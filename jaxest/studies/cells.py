"""Crossing truths, sample sizes and settings into cells, each with random keys of its own."""

import hashlib
import itertools
import json
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxest.errors import ModelError
from jaxest.models import Design, Model, make_design, read_values
from jaxest.models.arrays import is_traced
from jaxest.models.counts import whole_number

# A replicate's number is folded into its key as 32 bits.
_MOST_REPLICATES = 2**32


@dataclass(frozen=True)
class Cell:
    """One combination of a truth, a sample size and settings, as plain values.

    Attributes:
        truth: The position of its truth in the study's list.
        n: The number of rows.
        settings: Each setting as a number, text or list; a function as its name.
        values: The truth's entries [m], or None if they are drawn anew for each replicate.
    """

    truth: int
    n: int
    settings: Mapping[str, Any]
    values: tuple[float, ...] | None

    @cached_property
    def id(self) -> str:
        """A name that depends on the cell's values, and not on its position."""
        described = json.dumps([self.n, _canonical(self.settings), _canonical(self.values)])
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    @property
    def case(self) -> tuple[int, str]:
        """What the cells that differ only in n have in common."""
        return self.truth, repr(self.settings)


@dataclass(frozen=True)
class Setup:
    """A cell with what it takes to simulate it."""

    cell: Cell
    design: Design
    seed: int | tuple[int, ...]

    def shared(self) -> tuple[np.ndarray, np.ndarray | None, Design]:
        """What a `Trials` takes after a replicate's number. All of it may change uncompiled."""
        digest = hashlib.sha256(json.dumps([self.seed, self.cell.id]).encode()).digest()
        roots = np.frombuffer(digest, "<u4", 6).astype(np.uint32).reshape(3, 2)
        values = self.cell.values
        return roots, None if values is None else np.array(values), self.design


def _canonical(value: Any) -> Any:
    """The same form for 2 and 2.0, for 0.0 and -0.0, and for a dict in any order."""
    if isinstance(value, Mapping):
        return [[name, _canonical(value[name])] for name in sorted(value)]
    if isinstance(value, list | tuple):
        return [_canonical(entry) for entry in value]
    return value + 0.0 if isinstance(value, int | float) else value


def plain(value: Any) -> Any:
    """A setting as a value that JSON can hold and a table can show."""
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def read_seed(seed: Any) -> int | tuple[int, ...]:
    """A whole number, or the words of a JAX key."""
    if isinstance(seed, jax.Array | np.ndarray) and not is_traced(seed):
        if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key) and not seed.shape:
            return tuple(jax.random.key_data(seed).tolist())
        if seed.dtype == np.uint32 and seed.shape == (2,):
            return tuple(seed.tolist())
        seed = np.asarray(seed)[()] if seed.dtype.kind in "iu" else seed
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise ModelError(f"seed must be a whole number or a JAX key, not {seed!r}.")
    return int(seed)


def read_count(replicates: Any) -> int:
    """A number of replicates."""
    return whole_number(replicates, "replicates", most=_MOST_REPLICATES)


def read_truth(model: Model, truth: Any, what: str, labels: Any) -> tuple[float, ...] | None:
    """The entries of a dict of parameters, or None for a function that draws one."""
    if callable(truth):
        return None
    if is_traced(truth):
        raise ModelError(
            f"{what} is traced by jit, vmap or grad, but the keys depend on its values. "
            "Inside JAX code, call the model's own simulate(key, p, design)."
        )
    values, _ = read_values(model, truth, what=what, complete=True, allow_edge=True, labels=labels)
    return tuple(np.asarray(values).tolist())


def make_setup(truth: int, values: Any, design: Design, seed: Any) -> Setup:
    """The setup of one cell."""
    settings = {name: plain(value) for name, value in design.settings.items()}
    return Setup(Cell(truth, design.n, settings, values), design, read_seed(seed))


def make_designs(n: Any, design: Any, settings: Any) -> list[Design]:
    """A design for each combination of settings and each sample size, sizes changing fastest."""
    if not isinstance(settings, Mapping | None):
        raise ModelError(f"settings must be a dict of names and values, not {settings!r}.")
    grid = {name: options(value, f"settings[{name!r}]") for name, value in (settings or {}).items()}
    for name, values in grid.items():
        shown = [_canonical(plain(value)) for value in values]
        for value in shown:
            if shown.count(value) > 1:
                raise ModelError(
                    f"settings[{name!r}] has {value!r} twice, so two cells would look alike. "
                    "Leave one out; give functions different names with def."
                )
    sizes = {(one := make_design(size, design)).n: one for size in options(n, "n")}
    return [
        make_design(None, one, dict(zip(grid, chosen, strict=True)) if grid else None)
        for chosen in itertools.product(*grid.values())
        for one in sizes.values()
    ]


def options(given: Any, what: str) -> list[Any]:
    """The values to cross: those in a list, tuple, range or vector, or else the one given."""
    if hasattr(given, "shape") and hasattr(given, "tolist") and len(given.shape) < 2:
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        return [given]
    if not given:
        raise ModelError(f"{what} is empty. Give at least one value.")
    return list(given)
