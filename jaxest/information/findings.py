"""The evidence on a model, in words: what failed and what that suggests."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxest.information.assessment import Assessment
from jaxest.information.averages import Expected
from jaxest.information.drawing import unnormalised
from jaxest.information.response import ACCURACY
from jaxest.tables import format_number, list_names

PASSED, FAILED, UNDECIDED = "passed", "failed", "undecided"
# A coordinate with less than this share of a flat direction is there by rounding.
_INVOLVED = 1e-6


class Finding(NamedTuple):
    """One test, its outcome ("passed", "failed" or "undecided") and what it suggests."""

    test: str
    outcome: str
    message: str = ""


def findings_of(assessment: Assessment) -> list[Finding]:
    """Every test but that of rank, causes before their symptoms.

    Only the first test that does not pass has a message, so that one cause is named.
    """
    found: list[Finding] = []
    for finding in _tests(assessment):
        explained = any(earlier.outcome != PASSED for earlier in found)
        if explained and finding.outcome != PASSED:
            finding = Finding(finding.test, finding.outcome)
        found.append(finding)
    return found


def first_fault(assessment: Assessment) -> str:
    """Why no bound can be quoted for any function of the parameters, or an empty string."""
    return next((f.message for f in findings_of(assessment) if f.outcome != PASSED), "")


def _tests(assessment: Assessment) -> Iterator[Finding]:
    evidence, expected, sums = assessment.evidence, assessment.expected, assessment.expected.sums

    def names(mask: np.ndarray) -> str:
        return list_names(assessment.layout.free_names.take(np.flatnonzero(mask)))

    def judge(test: str, failed: np.ndarray, message: str) -> Finding:
        return Finding(test, FAILED, message) if failed.any() else Finding(test, PASSED)

    yield judge(
        "likelihood is finite",
        sums.impossible > 0,
        f"the log-likelihood is not finite for {sums.impossible.sum() / sums.count.sum():.2%} of "
        "the model's own data. The simulator does not match the likelihood, or one of them "
        "overflows at these parameters.",
    )
    yield judge(
        "support does not move",
        evidence.moving,
        f"the support depends on the parameter {names(evidence.moving)}: a small change of it "
        "makes some data impossible. The Cramér-Rao inequality does not apply, and estimators can "
        "converge faster than it would allow. A study still measures their errors; if the "
        "parameter is known, name it in known=.",
    )
    if expected.exact:
        yield from _exact_tests(expected)
    wrong = evidence.undefined | evidence.wrong_slope
    yield judge(
        "autodiff matches finite differences",
        wrong,
        f"the score for {names(wrong)} by autodiff "
        f"{'is not finite' if evidence.undefined.any() else 'differs from finite differences'}. "
        "Look for a stop_gradient or custom derivative, rounding or a jump in the parameter, or a "
        "jnp.where that singles out this very value.",
    )
    if evidence.starved.any():
        yield Finding(
            "score has mean zero",
            UNDECIDED,
            f"the events that carry the information on {names(evidence.starved)} are too rare to "
            "turn up in the draws. Pass a larger draws=, or declare support= for an exact answer.",
        )
    else:
        means = sums.score.sum(axis=0) / sums.count.sum()
        listed = ", ".join(map(format_number, means[evidence.off_centre][:4]))
        yield judge(
            "score has mean zero",
            evidence.off_centre,
            f"the score for {names(evidence.off_centre)} does not have mean zero (it is {listed} a "
            "term). The likelihood may lack a normalising constant that depends on the parameters, "
            "the simulator may not match the likelihood, or the support may depend on a parameter.",
        )
    yield judge(
        "two forms of the information agree",
        evidence.disagree,
        f"the variance of the score and the expected curvature disagree for "
        f"{names(evidence.disagree)}. The simulator does not match the likelihood (in its spread "
        "or its tails, say), or the likelihood is scaled or lacks a normalising constant.",
    )
    if not expected.exact:
        yield judge(
            "rows are uncorrelated",
            evidence.correlated,
            f"the scores for {names(evidence.correlated)} are correlated between rows, so the "
            "simulator's rows are not independent as the likelihood takes them to be. Make each "
            'cluster one row, or write the joint likelihood with per="dataset".',
        )


def _exact_tests(expected: Expected) -> Iterator[Finding]:
    accurate, normalised = "integrals are accurate", "total probability is 1"
    if expected.inaccurate:
        yield Finding(
            accurate,
            UNDECIDED,
            f"the integrals over the support did not reach an accuracy of {ACCURACY:g} (their "
            f"error is about {expected.error:.1g}). The information may be infinite, or the "
            "density may be too steep at an end or too noisy for floats. Give the model a "
            "simulate=, or pass draws=, for a Monte Carlo answer.",
        )
    else:
        yield Finding(accurate, PASSED)
    if expected.unnormalised:
        yield Finding(normalised, FAILED, unnormalised(expected.probability))
    else:
        yield Finding(normalised, PASSED)


def simulator_finding(sampled: Assessment) -> Finding:
    """Whether a simulator draws from a likelihood that has passed its exact tests."""
    test = "simulator matches the likelihood"
    faults = [finding for finding in findings_of(sampled) if finding.outcome != PASSED]
    if not faults:
        return Finding(test, PASSED)
    if faults[0].outcome == UNDECIDED:
        return Finding(test, UNDECIDED)
    return Finding(
        test,
        FAILED,
        "the simulator does not match the likelihood, which is sound by itself: on simulated data "
        f'the test "{faults[0].test}" fails. Compare how the two are parametrised.',
    )


def rank_finding(assessment: Assessment) -> Finding:
    """Whether the information has full rank, with each flat combination if not."""
    flat, test = assessment.evidence.flat, "information has full rank"
    if flat.kept.all():
        return Finding(test, PASSED)
    if assessment.evidence.faulty:
        return Finding(test, UNDECIDED)
    names = assessment.layout.free_names
    scale = np.sqrt(np.diagonal(assessment.expected.sums.outer.sum(axis=0)))
    combinations = []
    for j in np.flatnonzero(~flat.kept):
        direction = flat.directions[:, j]
        share = np.abs(direction) * scale
        involved = np.flatnonzero((share > _INVOLVED * share.max()) | (np.arange(len(names)) == j))
        moves = [f"{names[i]!r} by {direction[i]:+.4g}" for i in involved]
        alone = len(involved) == 1
        combinations.append(f"changing {names[j]!r}" if alone else f"moving {' and '.join(moves)}")
    return Finding(
        test,
        FAILED,
        f"the information is singular (rank {flat.kept.sum()} of {len(names)}), so the parameters "
        f"are not identified here: the likelihood is flat on {', and on '.join(combinations[:4])}. "
        "Name one of them in known=, change the design, or ask with of= for a function that does "
        "not change along that direction.",
    )
