"""A study as one self-contained HTML file."""

import os
import uuid
from collections import Counter
from importlib import resources
from pathlib import Path
from typing import Any

lazy import jinja2

from jaxest.errors import ModelError
from jaxest.estimators.readings import STATUSES, USABLE
from jaxest.reporting import choices
from jaxest.reporting.gallery import gallery
from jaxest.reporting.sentences import conclusions
from jaxest.studies import Study, frames, summaries, verdicts
from jaxest.studies.blockfiles import write_atomically
from jaxest.tables import Table
from jaxest.tables.summary import format_cell

# Enough for a grid of hundreds of cells, and still quick for a browser to lay out.
_MOST_ROWS, _MOST_CONCLUSIONS = 1000, 40
_MEANINGS = {
    "converged": "A regular estimate.",
    "boundary": "The maximum is on the edge of a declared range.",
    "no_maximum": "The likelihood keeps rising along a direction, or is unbounded.",
    "not_identified": "The likelihood is flat along a direction.",
    "nonregular": "The maximum is on a kink or a cliff, so it has no Wald interval.",
    "not_converged": "The fit ran out of steps, or was stuck.",
    "invalid": "The dataset was bad input.",
    "failed": "The estimator raised an exception, or gave a value that is not finite.",
}
_USED = {status: "yes" if ok else "no" for status, ok in zip(STATUSES, USABLE, strict=True)}
_USED["failed"] = "if finite"


def report(study: Study, path: str | os.PathLike[str], *, title: str = "Monte Carlo study") -> Path:
    """Write the verdicts, plots, tables, failures and protocol of a study to one HTML file.

    The file has no scripts and loads nothing. It replaces any that is there, once it is complete.

    Returns:
        The path of the file.
    """
    choices.require_study(study)
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f'path must name a file, such as "report.html", not {path!r}.')
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Name a file in it for the report.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r} to put the report in.")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = format_cell
    template = resources.files("jaxest.reporting").joinpath("report.html").read_text("utf-8")
    page = environment.from_string(template).render(title=title, **_contents(study))
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    write_atomically(path, page.encode("utf-8", "replace"), scratch, durable=False)
    return path


def _contents(study: Study) -> dict[str, Any]:
    rows = list(frames.table_rows(study.cells, study.labels))
    tables = summaries.tables_of(study.cells, study.labels, study.findings, rows, _MOST_ROWS)
    key, *cautions = summaries.notes_on(study.cells, rows)
    found = conclusions(study)
    if len(found) > _MOST_CONCLUSIONS:
        order = [verdicts.NO, verdicts.UNDECIDED, verdicts.YES]
        cautions.append(
            f"These are the worst {_MOST_CONCLUSIONS} of {len(found):,} conclusions. "
            "study.verdicts() has them all."
        )
        found = sorted(found, key=lambda one: order.index(one.worst))[:_MOST_CONCLUSIONS]
    level, losses = study.protocol.level, _losses(study)
    slack = verdicts.COVERAGE * min(level, 1 - level)
    return {
        "scope": _scope(study),
        "losses": losses,
        "cautions": [*study.notes, *losses, *cautions],
        "conclusions": found,
        "cases": len({result.cell.case for result in study.cells}),
        "largest": max(result.cell.n for result in study.cells),
        "rules": verdicts,
        "coverages": (level - slack, level + slack),
        "gallery": gallery(study),
        "key": key,
        "tables": [table for table in (*tables.figures, tables.verdicts) if table.rows],
        "cut": len({row["target"] for row in rows}) > summaries.MOST_TARGETS,
        "statuses": _statuses(study),
        "by_cell": tables.statuses,
        "protocol": _protocol(study),
        "truths": _truths(study),
    }


def _scope(study: Study) -> str:
    counts = sorted({result.replicates for result in study.cells})
    each = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]]))
    sizes = sorted({result.cell.n for result in study.cells})
    span = " to ".join(f"{n:,}" for n in dict.fromkeys([sizes[0], sizes[-1]]))
    cells = f"each of {len(study.cells):,} cells" if len(study.cells) > 1 else "one cell"
    truths = {result.cell.values for result in study.cells}
    values, names = truths.pop(), study.protocol.parameters
    few = not truths and values is not None and len(values) <= summaries.MOST_TARGETS
    truth = choices.describe(dict(zip(names, values or (), strict=False)), names) if few else ""
    return f"{each} replicates in {cells}, at n = {span}." + f" The truth is {truth}." * few


def _totals(study: Study) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = {name: Counter() for name in study.protocol.estimators}
    for result in study.cells:
        for name, total in totals.items():
            total.update(result.counts(name))
    return totals


def _losses(study: Study) -> list[str]:
    """A sentence for each estimator that failed anywhere."""
    lost = {
        name: (sum(own[status] for status, used in _USED.items() if used != "yes"), own.total())
        for name, own in _totals(study).items()
    }
    return [
        f"{name} failed in {count:,} of {total:,} replicates ({choices.percent(count / total)})."
        for name, (count, total) in lost.items()
        if count
    ]


def _statuses(study: Study) -> Table:
    rows = [
        [name, s, _MEANINGS.get(s, ""), _USED[s], count, choices.percent(count / own.total())]
        for name, own in _totals(study).items()
        for s, count in own.items()
        if count
    ]
    header = ["estimator", "status", "meaning", "used", "replicates", "share"]
    return Table(header, rows, "Over all cells", stub=4)


def _protocol(study: Study) -> dict[str, str]:
    protocol, cells = study.protocol, [result.cell for result in study.cells]
    settings = {
        f"Setting {name}": ", ".join(dict.fromkeys(repr(c.settings.get(name)) for c in cells))
        for name in study.labels.settings.values()
    }
    facts = {
        "Model": protocol.model,
        "Data from": protocol.data_from or "",
        "Sample sizes": ", ".join(map(str, sorted({cell.n for cell in cells}))),
        **settings,
        "Replicates": ", ".join(map(str, sorted({result.replicates for result in study.cells}))),
        "Seed": str(protocol.seed),
        "Level": str(protocol.level),
        "Known": ", ".join(protocol.known),
        **{f"Estimator {name}": words for name, words in protocol.estimators.items()},
        "Targets": ", ".join(protocol.targets),
        "Statistics": ", ".join(protocol.statistics),
        "Versions": ", ".join(f"{name} {version}" for name, version in protocol.versions.items()),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _truths(study: Study) -> Table:
    """Every digit, since a replicate's key depends on the true values."""
    names = study.protocol.parameters
    truths = {result.cell.truth: result.cell.values for result in study.cells}
    rows = [
        [str(i), *(["drawn anew"] * len(names) if values is None else map(repr, values))]
        for i, values in truths.items()
    ]
    return Table(["truth", *names], rows, "True values")
