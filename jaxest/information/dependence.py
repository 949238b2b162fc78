"""How the rows of a simulated dataset depend on one another, on n and on the design."""

from dataclasses import dataclass, replace
from typing import Any

import jax

from jaxest.engine.columns import conform
from jaxest.engine.compiling import kept
from jaxest.errors import DataError, ModelError
from jaxest.information.drawing import simulator_of
from jaxest.information.origins import BY_POSITION, MIXED, RANDOM, ROUGH, Origin, origins
from jaxest.models import Array, Design, Model, overlay, simulate_dataset

# A prime, so that an axis of this length can only be the rows. Arrays this long stay in cache.
BLOCK_ROWS = 8191


@dataclass(frozen=True)
class Dependence:
    """What the code of a simulator and a likelihood proves. Each False is the safe answer.

    Attributes:
        independent: Rows share no randomness, and each term of the likelihood reads one row.
        identical: They also have one law, which depends on neither n nor the covariates.
        smooth: Each draw is a smooth function of the parameters, the design and fixed noise.
        random: For each column that the likelihood reads, in sorted order, whether it is drawn.
        hidden: The leaves of the design that change the draws but are not in the likelihood.
    """

    independent: bool
    identical: bool
    smooth: bool
    random: tuple[bool, ...]
    hidden: frozenset[int]


def dependence_of(model: Model, design: Design, block: int) -> Dependence:
    """The dependence at this design; `identical` also vouches for datasets of `block` rows."""
    leaves, structure = jax.tree.flatten(design)
    outlines = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in map(jax.typeof, leaves))
    return _dependence(model, structure, outlines, block)


@kept
def _dependence(model: Model, structure: Any, outlines: tuple[Any, ...], block: int) -> Dependence:
    design = jax.tree.unflatten(structure, outlines)
    actual = _origins(model, design)
    columns = actual[: -1 if model.per == "dataset" else None]
    drawn = frozenset().union(*(c.marks for c in columns if RANDOM in c.marks))
    seen = frozenset().union(*(c.marks for c in columns if RANDOM not in c.marks))

    def like_actual(n: int) -> list[Origin] | None:
        found = _try_origins(model, Design(n, {}, design.settings))
        return (
            found if found and [o.formula for o in found] == [o.formula for o in actual] else None
        )

    plain = like_actual(BLOCK_ROWS)
    identical = _lacks(plain, MIXED, BY_POSITION)
    identical = identical and (block == BLOCK_ROWS or like_actual(block) is not None)
    longer = {
        name: jax.ShapeDtypeStruct((BLOCK_ROWS, *column.shape[1:]), column.dtype)
        for name, column in design.columns.items()
    }
    return Dependence(
        identical
        or _lacks(_try_origins(model, replace(design, n=BLOCK_ROWS, columns=longer)), MIXED),
        identical,
        ROUGH not in drawn,
        tuple(RANDOM in column.marks for column in columns),
        frozenset(i for i in range(len(outlines)) if i in drawn - seen),
    )


def _lacks(found: list[Origin] | None, *marks: str) -> bool:
    return found is not None and not any(origin.marks.intersection(marks) for origin in found)


def _try_origins(model: Model, design: Design) -> list[Origin] | None:
    """None if the model runs only at the size, or with the covariates, it was written for."""
    try:
        return _origins(model, design)
    except DataError, ModelError:
        return None


def _origins(model: Model, design: Design) -> list[Origin]:
    """Of the columns that the likelihood reads and, if it takes them all at once, of its result."""

    def run(key: Array, inputs: Any) -> list[Array]:
        design, params = inputs
        drawn = simulate_dataset(simulator_of(model), key, params, design)
        columns = conform(model, overlay(drawn, design.columns))
        whole = [model.loglik(params, columns)] if model.per == "dataset" else []
        return jax.tree.leaves(columns) + whole

    params = {name: jax.ShapeDtypeStruct(p.shape, float) for name, p in model.params.items()}
    return origins(run, jax.eval_shape(jax.random.key, 0), (design, params), BLOCK_ROWS)
