"""Laying a study out for reading."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jaxest.estimators.readings import STATUSES
from jaxest.studies import frames
from jaxest.studies.labels import Labels
from jaxest.studies.measures import Figure
from jaxest.studies.outcomes import CellResult
from jaxest.studies.verdicts import EFFICIENCY, MARGIN, PROPERTIES, Finding
from jaxest.tables import Summary, Table, format_number
from jaxest.tables.summary import format_cell

# Beyond these a summary stops being one, and the frames are the place to look.
_MOST_ROWS, MOST_TARGETS, _MOST_REASONS = 40, 12, 3


def summarise(
    results: Sequence[CellResult],
    labels: Labels,
    found: Sequence[Finding],
    notes: Sequence[str],
) -> Summary:
    """A table for each target, then comparisons, statistics, failures and verdicts."""
    protocol = results[0].protocol
    rows = list(frames.table_rows(results, labels))
    tables = tables_of(results, labels, found, rows, _MOST_ROWS)
    targets = {row["target"] for row in rows}
    replicates = sorted({result.replicates for result in results})
    facts = {
        "Replicates": " to ".join(f"{r:,}" for r in dict.fromkeys([replicates[0], replicates[-1]])),
        "Seed": str(protocol.seed),
        "Intervals": f"{100 * protocol.level:g}%",
        "Estimator": ", ".join(protocol.estimators) if len(protocol.estimators) == 1 else "",
        "Known": ", ".join(protocol.known),
        "Data from": protocol.data_from,
    }
    cut = f"Only the first {MOST_TARGETS} targets are shown; .table() has them all."
    return Summary(
        "Monte Carlo study",
        {name: fact for name, fact in facts.items() if fact},
        [table for table in (*tables.figures, tables.statuses, tables.verdicts) if table.rows],
        [*notes_on(results, rows), cut * (len(targets) > MOST_TARGETS), *notes],
    )


class Tables(NamedTuple):
    """A study's tables: one for each target, comparisons and statistics; statuses; verdicts."""

    figures: list[Table]
    statuses: Table
    verdicts: Table


def tables_of(
    results: Sequence[CellResult],
    labels: Labels,
    found: Sequence[Finding],
    rows: list[dict[str, Any]],
    most: int,
) -> Tables:
    """The tables, given `frames.table_rows`. Each has up to `most` rows, and may have none."""
    protocol = results[0].protocol
    stub = [name for name in labels.varying(results) if name != "n"] + ["n"]
    who = ["estimator"] * (len(protocol.estimators) > 1)
    targets = [name for name in protocol.targets if any(row["target"] == name for row in rows)]
    tables = [
        _target_table(name, [row for row in rows if row["target"] == name], stub + who)
        for name in targets[:MOST_TARGETS]
    ]
    if who:
        first = next(iter(protocol.estimators))
        pairs = frames.comparison_rows(results, labels, first)
        shown = ["pairs", "mse_difference", "mse_ratio"]
        tables.append(_table(f"MSE against {first}", pairs, [*stub, *who, "target"], shown))
    statistics = frames.statistic_rows(results, labels)
    tables.append(_table("Statistics", statistics, [*stub, "statistic"], ["used", "mean"]))
    counts = [r for r in frames.status_rows(results, labels) if r["converged"] < r["replicates"]]
    seen = [name for name in STATUSES if any(row[name] for row in counts)]
    statuses = _table("Statuses, where not all converged", counts, stub + who, seen)
    verdicts = frames.verdict_rows(found, labels, detail=False)
    series = [name for name in stub if name != "n"] + who + ["target"]
    sizes = {finding.cell.n for finding in found}
    title = f"Verdicts at n = {sizes.pop():,}" if len(sizes) == 1 else "Verdicts at the largest n"
    judged = _table(title, verdicts, series, [*PROPERTIES, "rate"])
    return Tables([_cut(t, most) for t in tables], _cut(statuses, most), _cut(judged, most))


def _cut(table: Table, most: int) -> Table:
    if len(table.rows) <= most:
        return table
    title = f"{table.title} (the first {most:,} of {len(table.rows):,} rows)"
    return replace(table, rows=table.rows[:most], title=title)


def _target_table(target: str, rows: list[dict[str, Any]], stub: list[str]) -> Table:
    for row in rows:
        row["sd"], row["sqrt(crb)"] = (
            math.sqrt(row["variance"].value),
            math.sqrt(max(row["crb"], 0)),
        )
        row["skewness"], row["ks"] = (
            f"{value:.{places}f}" if math.isfinite(value) else math.nan
            for value, places in ((row["skewness"].value, 2), (row["ks"], 3))
        )
    truths = {format_cell(row["true"]) for row in rows}
    bounded = any(math.isfinite(row["crb"]) for row in rows)
    shown = {
        "true": len(truths) > 1 and target not in stub,
        "used": any(row["used"] < row["replicates"] for row in rows),
        "with_interval": any(0 < row["with_interval"] < row["used"] for row in rows),
        "bias": True,
        "sd": True,
        "mse": not bounded or "estimator" in stub,
        "sqrt(crb)": bounded,
        "efficiency": bounded,
        "coverage": any(row["with_interval"] for row in rows),
        "skewness": True,
        "ks": True,
    }
    fixed = len(truths) == 1 and math.isfinite(rows[0]["true"])
    title = f"{target} = {rows[0]['true']:.6g}" if fixed else target
    return _table(title, rows, stub, [name for name, wanted in shown.items() if wanted])


def _table(title: str, rows: Iterable[dict[str, Any]], stub: list[str], shown: list[str]) -> Table:
    body = [
        [f"{row[name]:.6g}" if isinstance(row[name], float) else row[name] for name in stub]
        + [_with_error(row[name]) for name in shown]
        for row in rows
    ]
    return Table([*stub, *(name.replace("mse_", "") for name in shown)], body, title, len(stub))


def _with_error(figure: Any) -> Any:
    """A figure as "0.953 ± 0.002", to the digits that its error allows. NaN is a blank."""
    value, mcse = figure if isinstance(figure, Figure) else (figure, math.nan)
    if isinstance(value, float) and math.isnan(value):
        return None
    if not 0 < mcse < math.inf or not math.isfinite(value):
        return format_number(value, 3) if isinstance(value, float) else value
    # An error that starts with 1 keeps a second digit.
    places = -math.floor(math.log10(mcse / 2))
    if 0 <= places <= 6 and abs(value) < 1e6:
        return f"{value:z.{places}f} ± {mcse:.{places}f}"
    return f"{value:.2e} ± {mcse:.0e}"


def notes_on(results: Sequence[CellResult], rows: list[dict[str, Any]]) -> Iterator[str]:
    """How to read the tables, and then what a reader should beware of."""
    yield (
        "± is a Monte Carlo standard error. Efficiency is the Cramér-Rao bound over the variance, "
        "ks the distance from a normal law, and errors shrink like n^-rate."
    )
    if any(row["used"] < row["replicates"] for row in rows):
        yield (
            "Some replicates gave no estimate. The figures describe only those that did (used), "
            "and so may flatter the estimator."
        )
    if any(0 < row["with_interval"] < row["used"] for row in rows):
        yield "Some estimates have no interval. Coverage counts only those that do (with_interval)."
    efficiencies = (row["efficiency"] for row in rows)
    if any(value - MARGIN * mcse > 1 + EFFICIENCY for value, mcse in efficiencies):
        yield (
            "Some efficiencies are above 1. The bound holds only for unbiased estimators, and one "
            "that shrinks, or is kept inside a range, can vary less."
        )
    reasons = dict.fromkeys(result.yardstick.reason for result in results if rows)
    for reason in [reason for reason in reasons if reason][:_MOST_REASONS]:
        yield f"No bound is quoted{' in some cells' * ('' in reasons)}: {reason}"
    errors = {name: error for r in reversed(results) for name, error in r.records.errors.items()}
    yield from (f"{name!r} raised {error}" for name, error in errors.items())
