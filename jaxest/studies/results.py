"""The result of a study, and the ways to look at it."""

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxest.errors import ModelError
from jaxest.inference.showing import Shown
from jaxest.models import Data
from jaxest.studies import frames
from jaxest.studies.cells import Cell, plain
from jaxest.studies.labels import Labels
from jaxest.studies.outcomes import CellResult, Protocol, choose
from jaxest.studies.summaries import summarise
from jaxest.studies.verdicts import Finding, findings
from jaxest.tables import Summary, list_names, suggest


@dataclass(frozen=True, eq=False, repr=False)
class Study(Shown):
    """What `je.study` and `je.load_study` return. Figures are worked out when first asked for.

    Methods that take `**which` choose cells by the table's columns: `n=50`, `truth=2` (a position
    in the list of truths), a setting, or a true value that varies.

    Attributes:
        cells: Each cell's replicates, true values and bound.
        redraw: Draws a cell's dataset again, given its number; None for a loaded study.
        notes: What a reader should know about how the results were obtained.
    """

    cells: tuple[CellResult, ...]
    redraw: Callable[[Cell, int], Data] | None = None
    notes: tuple[str, ...] = ()

    @property
    def protocol(self) -> Protocol:
        """The seed, level, estimators, targets and versions."""
        return self.cells[0].protocol

    @cached_property
    def labels(self) -> Labels:
        """`labels(cell.cell)` is the dict of columns that tell that cell from the others."""
        return Labels(self.cells)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The verdicts, each with its figure and its reason."""
        return tuple(findings(self.cells))

    def table(self) -> Any:
        """A pandas frame with a row for each cell, estimator and target."""
        return frames.frame(frames.table_rows(self.cells, self.labels), ["estimator", "target"])

    def verdicts(self, *, detail: bool = False) -> Any:
        """Whether each estimator is consistent, unbiased in the limit, normal, efficient, covering.

        There is a row for each truth, choice of settings, estimator and target, and one with the
        target "(joint)". `rate` is r where errors shrink like n^-r. With `detail`, each verdict
        has a row, with its figure and its reason.
        """
        rows = frames.verdict_rows(self.findings, self.labels, detail)
        return frames.frame(rows, ["estimator", "target"])

    def statuses(self) -> Any:
        """A row for each cell and estimator, counting the replicates with each status."""
        return frames.frame(frames.status_rows(self.cells, self.labels), ["estimator"])

    def statistics(self) -> Any:
        """A row for each cell and statistic, with its mean where it is not NaN."""
        rows = frames.statistic_rows(self.cells, self.labels)
        return frames.frame(rows, ["statistic", "replicates", "used", "mean", "mean_mcse"])

    def compare(self, against: str | None = None) -> Any:
        """Paired differences and ratios of MSE, over the replicates where both gave an estimate.

        Every estimator is compared with `against`, or else with each one before it.
        """
        if against is not None:
            choose(against, self.protocol.estimators, "estimator")
        rows = frames.comparison_rows(self.cells, self.labels, against)
        return frames.frame(rows, ["estimator", "against", "target", "pairs", "mse_difference"])

    def worst_case(self) -> Any:
        """The rows of the table at the truth where each estimator's MSE is largest.

        The largest of several noisy figures lies above its own true value, by up to about two of
        its Monte Carlo errors where the risk is flat. An MSE that is missing counts as the worst.
        """
        table = self.table()
        same = ["n", *self.labels.settings, "estimator", "target"]
        worst = table.sort_values("mse", ascending=False, na_position="first").drop_duplicates(same)
        return table.loc[sorted(worst.index)].reset_index(drop=True)

    def estimates(
        self, *, estimator: str | None = None, target: str | None = None, **which: Any
    ) -> Any:
        """A row for each replicate, estimator and target, with its status, error and interval."""
        if estimator is not None:
            choose(estimator, self.protocol.estimators, "estimator")
        if target is not None:
            choose(target, self.protocol.targets, "target")
        return frames.estimates_frame(self.select(**which), self.labels, estimator, target)

    def dataset(self, i: int, **which: Any) -> Data:
        """The data of replicate `i` in one cell, drawn again."""
        result = self.cell(**which)
        if not isinstance(i, numbers.Integral) or not 0 <= int(i) < result.replicates:
            raise ModelError(f"replicates are numbered 0 to {result.replicates - 1}, not {i!r}.")
        if self.redraw is None:
            raise ModelError(
                "a loaded study has no simulator. Call je.study again with the same store, which "
                "computes nothing twice, and ask that for the dataset."
            )
        return self.redraw(result.cell, int(i))

    def select(
        self, *, settings: Mapping[str, Any] | None = None, **which: Any
    ) -> list[CellResult]:
        """The cells that match."""
        labelled = [(result, self.labels(result.cell)) for result in self.cells]
        for name, value in {**(settings or {}), **which}.items():
            if value is None and name in ("n", "truth"):
                continue
            if name not in labelled[0][1]:
                raise ModelError(f"cells have no {name!r}. {suggest(name, labelled[0][1])}")
            there = dict.fromkeys(own[name] for _, own in labelled)
            labelled = [pair for pair in labelled if plain(pair[1][name]) == plain(value)]
            if not labelled:
                raise ModelError(f"no cell has {name}={value!r}. Choose from {list_names(there)}.")
        return [result for result, _ in labelled]

    def cell(self, **which: Any) -> CellResult:
        """The one cell that matches."""
        first, *others = self.select(**which)
        for name, value in self.labels(first.cell).items():
            there = dict.fromkeys([value, *(self.labels(other.cell)[name] for other in others)])
            if len(there) > 1:
                raise ModelError(f"say which cell: pass {name}= one of {list_names(there)}.")
        return first

    def summary(self) -> Summary:
        """The main figures and the verdicts, as text that shows as HTML in a notebook."""
        return summarise(self.cells, self.labels, self.findings, self.notes)
