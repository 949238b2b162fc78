"""`je.check`: whether a model meets the conditions of the Cramér-Rao bound."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxest.engine.compiling import is_tracing
from jaxest.errors import ModelError
from jaxest.information.assessment import assess, read_point
from jaxest.information.findings import (
    FAILED,
    Finding,
    findings_of,
    rank_finding,
    simulator_finding,
)
from jaxest.models import Model, Params
from jaxest.models.mistakes import with_short_errors
from jaxest.tables import Summary, Table

_KINK = (
    "The likelihood has a kink, whose curvature the autodiff Hessian misses. The bound stands, as "
    "it uses the score form, but the observed information does not."
)


@dataclass(frozen=True, repr=False)
class Check:
    """The outcome of `je.check`. It is true if it passed.

    Attributes:
        findings: Each test, its outcome ("passed", "failed" or "undecided") and what it suggests.
        kinked: Whether the likelihood has a kink in the parameters, as Laplace's does.
        total_probability: Over a declared support, in the row where it is furthest from 1.
    """

    findings: tuple[Finding, ...]
    kinked: bool
    total_probability: float | None

    @property
    def passed(self) -> bool:
        """Whether no test failed."""
        return all(finding.outcome != FAILED for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed

    def summary(self) -> Summary:
        """A table of the tests, and what each failure suggests."""
        messages = [finding.message for finding in self.findings if finding.message]
        notes = [message[0].upper() + message[1:] for message in messages]
        total = self.total_probability
        return Summary(
            f"Model check: {'passed' if self.passed else 'failed'}",
            {} if total is None else {"total probability": f"{total:.9g}"},
            tables=Table(["test", "outcome"], [finding[:2] for finding in self.findings], stub=2),
            notes=notes or [_KINK] * self.kinked,
        )

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


@with_short_errors
def check(
    model: Model,
    params: Params,
    n: int | None = None,
    design: Any = None,
    *,
    known: Any = (),
    settings: Mapping[str, Any] | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Check:
    """Test the likelihood against its own data at `params`. The arguments are those of `je.crb`."""
    if is_tracing():
        raise ModelError("je.check answers in words, so call it outside jit, vmap and grad.")
    model, layout, values, design = read_point(model, params, n, design, settings, known)
    assessment = assess(model, layout, values, design, draws=draws, seed=seed)
    findings, exact = findings_of(assessment), assessment.expected.exact
    if exact and model.simulate is not None and not assessment.evidence.faulty:
        sampled = assess(model, layout, values, design, seed=seed, sampled=True)
        findings.append(simulator_finding(sampled))
    probability = float(assessment.expected.probability) if exact else None
    kinked = bool(assessment.evidence.kinked)
    return Check((*findings, rank_finding(assessment)), kinked, probability)
