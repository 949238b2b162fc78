"""Naming a study's cells, in tables and plots and when a user chooses one."""

from collections.abc import Iterable, Sequence
from typing import Any

from jaxest.estimators.readings import STATUSES
from jaxest.studies.cells import Cell
from jaxest.studies.measures import Difference, Measures
from jaxest.studies.outcomes import CellResult
from jaxest.studies.verdicts import PROPERTIES

# More true values than this are not spelled out, and the truth goes by its position.
_MOST_VALUES = 3
# Columns that a setting or a parameter must not displace.
_RESERVED = {
    *("truth", "n", "estimator", "target", "true", "against", "statistic", "mean", "rate"),
    *("replicate", "estimate", "error", "se", "low", "high", "covered", "status"),
    *("property", "verdict", "effect", "reason"),
    *Measures._fields,
    *Difference._fields,
    *STATUSES,
    *PROPERTIES,
}


class Labels:
    """The columns that tell a study's cells apart: `labels(cell)` is a dict of them.

    They are `truth`, `n`, the settings, and the truth's values that vary. A name that another
    column has gets the prefix `setting_` or `true_`.
    """

    def __init__(self, results: Sequence[CellResult]) -> None:
        cells, names = [result.cell for result in results], results[0].protocol.parameters
        taken, settings = set(_RESERVED), dict.fromkeys(s for cell in cells for s in cell.settings)

        def free(name: str, prefix: str) -> str:
            while name.removesuffix("_mcse") in taken:
                name = prefix + name
            taken.add(name)
            return name

        self.settings = {free(name, "setting_"): name for name in settings}
        truths = [cell.values for cell in cells if cell.values is not None]
        self.values = {
            free(name, "true_"): i
            for i, name in enumerate(names)
            if len({values[i] for values in truths}) > 1
        }

    def __call__(self, cell: Cell) -> dict[str, Any]:
        """A cell's labels."""
        settings = {label: _hashable(cell.settings.get(s)) for label, s in self.settings.items()}
        values = {name: cell.values[i] if cell.values else None for name, i in self.values.items()}
        return {"truth": cell.truth, "n": cell.n, **settings, **values}

    def varying(self, results: Iterable[CellResult]) -> dict[str, list[Any]]:
        """The labels that differ among some cells, with their values."""
        rows = [self(result.cell) for result in results]
        found = {name: list(dict.fromkeys(row[name] for row in rows)) for name in rows[0]}
        found = {name: values for name, values in found.items() if len(values) > 1}
        entries = [name for name in found if name in self.values]
        hidden = ["truth"] if 0 < len(entries) <= _MOST_VALUES else entries
        return {name: values for name, values in found.items() if name not in hidden}


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
