"""A study's results as pandas frames."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from jaxest.estimators.readings import STATUSES
from jaxest.studies.labels import Labels
from jaxest.studies.measures import Figure, difference, mean_of
from jaxest.studies.outcomes import CellResult
from jaxest.studies.verdicts import PROPERTIES, Finding


def _spread_out(figures: Mapping[str, Any]) -> dict[str, Any]:
    """The figures, with each Monte Carlo error in an entry of its own."""
    row: dict[str, Any] = {}
    for name, figure in figures.items():
        pair = isinstance(figure, Figure)
        row |= {name: figure.value, f"{name}_mcse": figure.mcse} if pair else {name: figure}
    return row


def frame(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> Any:
    """A frame of rows. `columns` are for the case that there are none."""
    rows = [_spread_out(row) for row in rows]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(columns))


def table_rows(results: Sequence[CellResult], labels: Labels) -> Iterator[dict[str, Any]]:
    """A row for each cell, estimator and target."""
    for result in results:
        for (estimator, target), measures in result.measures.items():
            named = {"estimator": estimator, "target": target}
            true = {"true": result.yardstick.true[target]}
            yield labels(result.cell) | named | true | measures._asdict()


def status_rows(results: Sequence[CellResult], labels: Labels) -> Iterator[dict[str, Any]]:
    """A row for each cell and estimator."""
    for result in results:
        for estimator in result.protocol.estimators:
            named = {"estimator": estimator, "replicates": result.replicates}
            yield labels(result.cell) | named | result.counts(estimator)


def statistic_rows(results: Sequence[CellResult], labels: Labels) -> Iterator[dict[str, Any]]:
    """A row for each cell and statistic."""
    for result in results:
        for name, values in result.statistics.items():
            known = values[~np.isnan(values)]
            counts = {"statistic": name, "replicates": len(values), "used": len(known)}
            yield labels(result.cell) | counts | {"mean": mean_of(known)}


def comparison_rows(
    results: Sequence[CellResult], labels: Labels, against: str | None
) -> Iterator[dict[str, Any]]:
    """A row for each cell, target and pair of estimators."""
    for result in results:
        names = list(result.protocol.estimators)
        pairs = [(against, name) for name in names if name != against]
        for other, own in itertools.combinations(names, 2) if against is None else pairs:
            for target in result.targets(own):
                if other is not None and target in result.targets(other):
                    found = difference(result.draws(target, own), result.draws(target, other))
                    named = {"estimator": own, "against": other, "target": target}
                    yield labels(result.cell) | named | found._asdict()


def verdict_rows(
    found: Sequence[Finding], labels: Labels, detail: bool
) -> Iterator[dict[str, Any]]:
    """A row for each finding or, in detail, for each of its verdicts."""
    for finding in found:
        row = labels(finding.cell) | {"estimator": finding.estimator, "target": finding.target}
        verdicts = finding.verdicts
        if detail:
            for name, one in verdicts.items():
                told = {"verdict": one.answer, "effect": one.effect, "reason": one.reason}
                yield row | {"property": name} | told
        else:
            answers = {
                name: verdicts[name].answer if name in verdicts else "" for name in PROPERTIES
            }
            rate = verdicts["consistent"].effect if "consistent" in verdicts else Figure()
            yield row | answers | {"rate": rate}


def estimates_frame(
    results: Sequence[CellResult], labels: Labels, estimator: str | None, target: str | None
) -> Any:
    """A row for each replicate, estimator and target. Names are categories, which take no room."""
    protocol, pieces = results[0].protocol, []
    estimators = list(protocol.estimators)
    for result, name in itertools.product(results, [estimator] if estimator else estimators):
        count = result.replicates

        def category(value: str, options: Sequence[str], count: int = count) -> Any:
            return pd.Categorical.from_codes(np.full(count, options.index(value)), options)

        for scalar in result.targets(name):
            if target not in (None, scalar):
                continue
            draws = result.draws(scalar, name)
            named = {
                label: [value] * count if isinstance(value, tuple) else value
                for label, value in labels(result.cell).items()
            }
            given = {field: getattr(draws, field) for field in ("se", "low", "high")}
            columns = {
                "estimator": category(name, estimators),
                "target": category(scalar, protocol.targets),
                "replicate": np.arange(count),
                "status": pd.Categorical.from_codes(draws.status, STATUSES),
                "used": draws.used,
                "true": draws.true,
                "estimate": draws.estimate,
                "error": draws.error,
                **{field: np.nan if own is None else own for field, own in given.items()},
                "covered": pd.arrays.BooleanArray(draws.covered, ~draws.has_interval),
            }
            pieces.append(pd.DataFrame(named | columns))
    return pd.concat(pieces, ignore_index=True) if pieces else frame([], ["replicate", "estimate"])
