"""Working out which cells, target and estimators a plot is of, and saying so in words."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxest.errors import ModelError
from jaxest.reporting.canvas import MOST_LINES
from jaxest.studies import Study
from jaxest.studies.cells import options
from jaxest.studies.outcomes import CellResult, choose
from jaxest.tables import list_names


def require_study(study: Any) -> None:
    """Stop unless this is a study."""
    if not isinstance(study, Study):
        raise ModelError(
            f"this takes what je.study or je.load_study returns, not a {type(study).__name__}."
        )


def chosen_cells(study: Study, which: Mapping[str, Any]) -> list[CellResult]:
    """The cells that match, where `n` may be a list."""
    require_study(study)
    labels = dict(which)
    labels = {**(labels.pop("settings", None) or {}), **labels}
    sizes = dict.fromkeys(options(labels.get("n"), "n"))
    return [cell for n in sizes for cell in study.select(settings={**labels, "n": n})]


def chosen_sizes(study: Study, which: Mapping[str, Any]) -> list[CellResult]:
    """Cells that differ only in n, in rising order, and few enough to tell apart."""
    cells = sorted(chosen_cells(study, which), key=lambda result: result.cell.n)
    sizes = list(dict.fromkeys(result.cell.n for result in cells))
    for name, values in study.labels.varying(cells).items():
        if name != "n":
            raise ModelError(f"say which cell: pass {name}= one of {list_names(values)}.")
    if len(sizes) > MOST_LINES:
        raise ModelError(
            f"{len(sizes)} sample sizes are too many for one plot. "
            f"Pass n= one, or a list of up to {MOST_LINES}, of {list_names(sizes)}."
        )
    return cells


def chosen_cell(study: Study, which: Mapping[str, Any]) -> CellResult:
    """The one cell that matches."""
    first, *others = cells = chosen_sizes(study, which)
    if others:
        sizes = list_names([result.cell.n for result in cells])
        raise ModelError(f"say which cell: pass n= one of {sizes}.")
    return first


def chosen_estimators(
    cells: Sequence[CellResult], target: str | None, estimator: str | Sequence[str] | None
) -> tuple[str, list[str]]:
    """The target, and the estimators of it: those named, or else all that estimate it."""
    names = named_estimators(cells, estimator)
    gives = {name: targets_of(cells, name) for name in names}
    targets = [t for t in cells[0].protocol.targets if any(t in own for own in gives.values())]
    target = choose(target, targets, "target")
    lacking = [name for name in names if target not in gives[name]]
    if lacking and estimator is not None:
        raise ModelError(f"{lacking[0]!r} does not estimate {target!r}. Leave it out.")
    return target, [name for name in names if name not in lacking]


def targets_of(cells: Sequence[CellResult], estimator: str) -> set[str]:
    """What an estimator estimates. A cell in which it never answered lists every target."""
    return set.intersection(*(set(result.targets(estimator)) for result in cells))


def named_estimators(cells: Sequence[CellResult], estimator: Any) -> list[str]:
    """The estimators that were named, or else all."""
    known = cells[0].protocol.estimators
    if not known:
        raise ModelError("this study has no estimators. je.plot.statistic shows its statistics.")
    given = known if estimator is None else options(estimator, "estimator")
    return [choose(name, known, "estimator") for name in given]


def chosen_pair(
    cells: Sequence[CellResult], target: str | None, estimator: str | None
) -> tuple[str, str]:
    """The one target and the one estimator."""
    target, names = chosen_estimators(cells, target, estimator)
    return target, choose(None, names, "estimator")


def show(value: Any) -> str:
    """A label's value."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else str(value)


def describe(labels: Mapping[str, Any], names: Iterable[str]) -> str:
    """Some labels, as in "n = 50, rate = 0.2"."""
    return ", ".join(f"{name} = {show(labels[name])}" for name in names)


def heading(study: Study, cells: Sequence[CellResult], subject: str, skip: Collection = ()) -> str:
    """A title: the subject, and what sets these cells apart from the study's others."""
    rows = [study.labels(result.cell) for result in cells]
    names = dict.fromkeys([*study.labels.varying(study.cells), "n"])
    same = [name for name in names if len({row[name] for row in rows}) == 1 and name not in skip]
    return f"{subject} at {describe(rows[0], same)}" if same else subject


def percent(share: float) -> str:
    """A share, with the digits that keep a few from looking like none, or most like all."""
    nearest = min(share, 1 - share)
    places = max(1, int(-np.floor(np.log10(100 * nearest)))) if nearest > 0 else 0
    return f"{share:.{places}%}"


def left_out(counts: Iterable[tuple[str, Any, int]], why: str, what: str = "replicates") -> str:
    """A note on what a plot lacks, given (where, lacking, of how many) for each of its parts."""
    counts = list(counts)
    short = [count for count in counts if count[1]]
    if not short:
        return ""
    where, lacking, total = max(short, key=lambda count: count[1] / count[2])
    place = f" ({where})" if len(counts) > 1 and where else ""
    if len(short) > 1:
        return f"Up to {percent(lacking / total)} of {what} {why}{place}."
    return f"{lacking:,} of {total:,} {what} {why}{place}."


def no_bound(cells: Sequence[CellResult], *targets: str) -> str:
    """A note on why the targets lack a bound in some of the cells, or ""."""
    lacking = [c for c in cells if not all(np.isfinite(c.bound[t, t]) for t in targets)]
    if not lacking:
        return ""
    where = f" in {len(lacking)} of {len(cells)} cells" * (len(lacking) < len(cells))
    reason = lacking[0].yardstick.reason.partition(". ")[0].rstrip(".")
    return f"No Cramér-Rao bound{where}: {reason}."
