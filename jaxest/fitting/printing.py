"""A fit as a table."""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.special import ndtr

from jaxest.fitting.status import NAMES
from jaxest.tables import Summary, Table, format_number
lazy from jaxest.fitting.results import Fit

_COVARIANCE_TITLES = {
    "observed": "observed information",
    "expected": "expected information",
    "opg": "outer product of scores",
    "sandwich": "sandwich",
}
_FEW_CLUSTERS = 20


def _columns(fit: Fit, level: float) -> dict[str, np.ndarray]:
    """The table's columns, each [..., m]."""
    layout, values, errors = fit.layout, np.asarray(fit.outcome.values), np.asarray(fit.errors)
    intervals = fit.conf_int(level)
    low, high = (
        layout.flatten({n: ends[..., side] for n, ends in intervals.items()}) for side in (0, 1)
    )
    # A test of zero means nothing where zero is not inside the range.
    testable = (layout.low < 0) & (layout.high > 0) & ~layout.held
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(testable, values / errors, np.nan)
    pvalue = 2 * ndtr(-np.abs(z))
    return {"estimate": values, "se": errors, "z": z, "pvalue": pvalue, "low": low, "high": high}


def frame(fit: Fit, level: float) -> Any:
    """A row for each parameter; for a batch, for each dataset and parameter, with its status."""
    columns, names = _columns(fit, level), list(fit.layout.names)
    if not fit.is_batch:
        return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))
    facts = {
        "status": fit.status,
        "loglik": fit.loglik,
        "nobs": np.broadcast_to(fit.nobs, len(fit)),
    }
    table = {"parameter": np.tile(np.array(names, object), len(fit))}
    table |= {name: column.ravel() for name, column in columns.items()}
    table |= {name: np.repeat(column, len(names)) for name, column in facts.items()}
    keys = getattr(fit.source, "key_columns", None) or {"dataset": np.arange(len(fit))}
    # A key called "status" or "se" must not replace that column.
    keys = {f"{n}_key" if n in table else n: np.repeat(key, len(names)) for n, key in keys.items()}
    return pd.DataFrame(keys | table)


def summary(fit: Fit, level: float) -> Summary:
    """The estimates and the verdict; for a batch, the statuses and the spread of the estimates."""
    if fit.is_batch:
        return _batch_summary(fit)
    columns, layout, method = _columns(fit, level), fit.layout, fit.method
    rows = []
    for name, held, (value, se, z, pvalue, low, high) in zip(
        layout.names, layout.held, zip(*columns.values(), strict=True), strict=True
    ):
        test = [None, None] if np.isnan(z) else [f"{z:.2f}", f"{pvalue:.3f}"]
        # Enough digits that the ends of the interval differ.
        digits = int(np.clip(np.log10(abs(value) / se) + 3, 4, 15)) if se > 0 and value else 4
        value, low, high = (format_number(x, digits) for x in (value, low, high))
        rows.append(
            [name, value, "fixed", *[None] * 4] if held else [name, value, se, *test, low, high]
        )
    header = [
        "",
        "estimate",
        "std err",
        "z",
        "P>|z|",
        f"[{(1 - level) / 2:g}",
        f"{(1 + level) / 2:g}]",
    ]
    clusters = None if fit.sample is None else fit.sample.clusters
    covariance = _COVARIANCE_TITLES[method.cov]
    noteworthy = not fit.converged or fit.outcome.rivals or np.isnan(fit.outcome.cov).any()
    notes = [fit.message] if noteworthy else []
    if clusters is not None:
        count = len(np.unique(clusters))
        covariance += f", {count:,} clusters"
        if count < _FEW_CLUSTERS:
            notes.append(
                f"With only {count} clusters these errors are unreliable, and usually too small."
            )
    nobs = int(fit.nobs) if float(fit.nobs).is_integer() else float(fit.nobs)
    facts = {"Status": fit.status, "Observations": nobs}
    if fit.dropped:
        facts["Dropped rows"] = fit.dropped
    facts |= {"Steps": int(fit.steps), "Covariance": covariance}
    facts |= {
        "Log-likelihood": _rounded(fit.loglik, 3),
        "AIC": _rounded(fit.aic, 2),
        "BIC": _rounded(fit.bic, 2),
    }
    return Summary("Maximum-likelihood fit", facts, Table(header, rows), notes)


def _rounded(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}" if abs(value) < 1e15 else format_number(value)


def _batch_summary(fit: Fit) -> Summary:
    counts = np.bincount(fit.outcome.status, minlength=len(NAMES))
    facts: dict[str, Any] = {"Datasets": len(fit)}
    facts |= {name: int(count) for name, count in zip(NAMES, counts, strict=True) if count}
    if np.any(fit.dropped):
        facts["Dropped rows"] = int(np.sum(fit.dropped))
    good, tables, notes = np.asarray(fit.converged), [], []
    if good.any():
        spread = np.quantile(np.asarray(fit.outcome.values)[good], [0.5, 0.025, 0.975], axis=0)
        errors = np.median(np.asarray(fit.errors)[good], axis=0)
        rows = list(zip(fit.layout.names, *spread, errors, strict=True))
        header = ["", "median", "2.5%", "97.5%", "median std err"]
        tables.append(Table(header, rows, "Estimates of the converged fits"))
    if not good.all():
        first = int(np.argmin(good))
        notes.append(f"The first that did not converge is fits[{first}]: {fit[first].message}")
    return Summary("Maximum-likelihood fits", facts, tables, notes)
