"""What a study keeps of each replicate: a few columns of numbers."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxest.estimators.readings import FAILED


class Key(NamedTuple):
    """Names a column.

    Attributes:
        field: "estimate", "se", "low", "high" or "status"; "statistic"; or "true".
        name: The target or the statistic; empty for a status.
        estimator: The estimator; empty for a statistic or a true value.
    """

    field: str
    name: str = ""
    estimator: str = ""


@dataclass(frozen=True, eq=False)
class Block:
    """The replicates of one cell from `start` up to `stop`.

    Attributes:
        columns: An array [stop - start] for each key.
        errors: For each estimator or statistic on the host that raised, its first exception.
    """

    start: int
    stop: int
    columns: dict[Key, np.ndarray] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def absorb(self, part: Block) -> None:
        """Copy in what a smaller block has of this one's replicates, which start at 0."""
        count = max(min(part.stop, self.stop) - part.start, 0)
        for key, column in part.columns.items():
            if key not in self.columns:
                # A function on the host that fails throughout a block leaves its columns out.
                blank = FAILED if key.field == "status" else np.nan
                self.columns[key] = np.full(self.stop, blank, column.dtype)
            self.columns[key][part.start : part.start + count] = column[:count]
        for name, error in part.errors.items():
            self.errors.setdefault(name, error)


def gaps(done: list[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    """The (start, stop) of the stretches of 0..count that those in `done` leave out."""
    missing, reached = [], 0
    for start, stop in [*sorted(done), (count, count)]:
        if reached < min(start, count):
            missing.append((reached, min(start, count)))
        reached = max(reached, stop)
    return missing
