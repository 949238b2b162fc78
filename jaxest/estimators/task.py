"""What an estimator is asked for: a model's parameters, and named functions of them."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxest.engine.compiling import kept
from jaxest.engine.rewrite import repaired
from jaxest.errors import ModelError
from jaxest.fitting.results import normal_quantile
from jaxest.models import Array, Data, Design, Layout, Model, Params, default_values
from jaxest.models.mistakes import explained
from jaxest.tables import Names, suggest


def kept_if_hashable[Made](make: Callable[..., Made]) -> Callable[..., Made]:
    """`kept`, for arguments that hold users' callable objects, which may have no hash."""
    cached = kept(make)

    def find(*arguments: Any) -> Made:
        try:
            hash(arguments)
        except TypeError:
            return make(*arguments)
        return cached(*arguments)

    return find


class Trial(NamedTuple):
    """One dataset and what comes with it, as an estimator sees it inside compiled code.

    Attributes:
        data: The whole dataset, covariates included.
        key: A random key that is independent of the data.
        values: The entries [m]: known ones at their values, the others at their declared starts.
        design: The covariates and settings.
        truth: The entries [m] that the data were drawn from, or None for real data.
    """

    data: Data
    key: Array
    values: Array
    design: Design
    truth: Array | None


@dataclass(frozen=True)
class Task:
    """The part of an estimation problem that is the same for every dataset. It is hashable.

    Its scalars are the model's m entries and then those of each target, t in all.

    Attributes:
        model: The model.
        layout: Its entries, with the known ones held.
        targets: (name, function of the parameters) pairs.
        level: The coverage that intervals should have.
    """

    model: Model
    layout: Layout
    targets: tuple[tuple[str, Callable[[Params], Any]], ...]
    level: float

    @property
    def z(self) -> float:
        """The number of standard errors on each side of a normal interval."""
        return normal_quantile(self.level)

    @property
    def tails(self) -> np.ndarray:
        """[2]: the probabilities below the ends of an equal-tailed interval."""
        return np.array([1 - self.level, 1 + self.level]) / 2

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each target."""
        params = self.layout.unflatten(default_values(self.model))
        shapes = {}
        for name, function in self.targets:
            with explained(f"target {name!r}", "target(p)", params):
                result = jax.eval_shape(function, params)
            if not hasattr(result, "shape") or result.dtype.kind not in "biuf":
                raise ModelError(
                    f"target {name!r} must return one real number or array, not {result}. "
                    "Give each quantity a name of its own."
                )
            shapes[name] = result.shape
        return shapes

    @cached_property
    def names(self) -> Names:
        """The names of the t scalars."""
        own = [label for name, shape in self.shapes.items() for label in scalar_names(name, shape)]
        return Names([*self.layout.names, *own], self.layout.names.aliases)

    @cached_property
    def period(self) -> np.ndarray:
        """float[t]: each scalar's period, or 0."""
        return np.pad(self.layout.period, (0, len(self.names) - len(self.layout.names)))

    @cached_property
    def wanted(self) -> np.ndarray:
        """bool[t]: the scalars that are to be estimated, which is all but the known ones."""
        return ~np.pad(self.layout.held, (0, len(self.names) - len(self.layout.names)))

    def positions(self, name: str) -> range:
        """The positions among the t scalars of a parameter, a target, or one scalar of either."""
        if name in self.model.params:
            return self.layout.positions(name)
        if name in self.shapes:
            first = self.names.index(scalar_names(name, self.shapes[name])[0])
            return range(first, first + math.prod(self.shapes[name]))
        position = self.names.find(name) if isinstance(name, str) else None
        if position is None:
            options = dict.fromkeys([*self.model.params, *self.shapes, *self.names])
            raise ModelError(
                f"{name!r} is neither a parameter nor a target. {suggest(name, options)} "
                f"To estimate a function of the parameters, pass targets={{{name!r}: ...}}."
            )
        return range(position, position + 1)

    def target(self, name: str, params: Params) -> Array:
        """The scalars [size] of one target."""
        function = dict(self.targets)[name]
        return repaired(lambda p: jnp.asarray(function(p), float))(params).reshape(-1)

    def scalars(self, values: Array) -> Array:
        """All t scalars, from the entries [m]."""
        params = self.layout.unflatten(values)
        return jnp.concatenate([values, *(self.target(name, params) for name in self.shapes)])


def scalar_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """`name` for a number, or `name[0]`, `name[1]` and so on for an array."""
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]


def named_functions(given: Any, what: str, example: str) -> dict[str, Any]:
    """A user's dict of names and functions, checked. `what` is the argument's name."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ModelError(f"{what} must be a dict such as {example}, not {given!r}.")
    for name, function in given.items():
        if not isinstance(name, str) or not name:
            raise ModelError(f"the names in {what} must be text, not {name!r}.")
        if not callable(function):
            raise ModelError(f"{what}[{name!r}] must be a function, not {function!r}.")
    return dict(given)


def read_targets(targets: Any) -> dict[str, Any]:
    """The argument `targets`, checked."""
    return named_functions(targets, "targets", '{"mean": lambda p: p["shape"] * p["scale"]}')


def make_task(model: Model, layout: Layout, targets: Any, level: Any) -> Task:
    """A `Task` from a user's arguments."""
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    functions = read_targets(targets)
    for name in functions:
        if name in model.params or layout.names.find(name) is not None:
            raise ModelError(
                f"target {name!r} has the name of a parameter, and every parameter is a target "
                "already. Rename it or leave it out."
            )
    return _task(model, layout, tuple(functions.items()), float(level))


_task = kept_if_hashable(Task)
