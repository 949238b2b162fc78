"""A study's verdicts in plain sentences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxest.reporting import choices
from jaxest.studies import Study
from jaxest.studies.verdicts import JOINT, NO, UNDECIDED, YES, Finding

_ADJECTIVES = {
    "consistent": "consistent",
    "unbiased": "unbiased in the limit",
    "normal": "normal",
    "efficient": "efficient",
}
_INTERVALS = {
    YES: "Its intervals cover as they should",
    NO: "Its intervals do not cover as they should",
    UNDECIDED: "The coverage of its intervals is undecided",
}
_UNMEASURED = {
    "efficient": "There is no bound to judge its efficiency by.",
    "covering": "It gave no intervals.",
}


class Reason(NamedTuple):
    """One property's verdict: the worst answer, how often each was given, and why."""

    name: str
    answer: str
    tally: str
    because: str


class Conclusion(NamedTuple):
    """What a study found of one estimator and target, over all truths and settings.

    The sentences follow on from the subject: "For shape, mle" and "is consistent. It is ...".
    """

    subject: str
    sentences: str
    reasons: list[Reason]

    @property
    def worst(self) -> str:
        """The worst of the answers."""
        return _worst([reason.answer for reason in self.reasons])


def conclusions(study: Study) -> list[Conclusion]:
    """A conclusion for each estimator and target."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in study.findings:
        groups.setdefault((finding.estimator, finding.target), []).append(finding)
    apart = [name for name in study.labels.varying(study.cells) if name != "n"]
    return [_conclude(study, found, apart) for found in groups.values()]


def _unmeasured(study: Study, finding: Finding) -> list[str]:
    """The properties that no number of replicates would decide."""
    targets = study.protocol.free if finding.target == JOINT else [finding.target]
    pairs = [(finding.estimator, target) for target in targets]
    found = [c.measures[pair] for c in study.cells for pair in pairs if pair in c.measures]
    lacks = {
        "efficient": all(math.isnan(at.crb) for at in found),
        "covering": not any(at.with_interval for at in found),
    }
    return [name for name, lacking in lacks.items() if lacking and name in finding.verdicts]


def _conclude(study: Study, found: list[Finding], apart: list[str]) -> Conclusion:
    first, reasons = found[0], []
    unmeasured = _unmeasured(study, first)
    answers = {
        name: [one.verdicts[name].answer for one in found]
        for name in first.verdicts
        if name not in unmeasured
    }
    for name, given in answers.items():
        example = found[given.index(worst := _worst(given))]
        because = example.verdicts[name].reason.rstrip(".")
        counts = [f"{a} in {given.count(a):,}" for a in (NO, UNDECIDED, YES) if a in given]
        if len(found) > 1:
            where = choices.describe(study.labels(example.cell), apart)
            because = f"at {where}, for example, {because}"
        tally = ", ".join(counts) if len(found) > 1 else worst
        reasons.append(Reason(name, worst, tally, f"{because[0].upper()}{because[1:]}."))
    target = "all parameters together" if first.target == JOINT else first.target
    sentences = [*_sentences(answers), *(_UNMEASURED[name] for name in unmeasured)]
    return Conclusion(f"For {target}, {first.estimator}", " ".join(sentences), reasons)


def _sentences(answers: dict[str, list[str]]) -> list[str]:
    sorted_out: dict[str, list[str]] = {YES: [], NO: [], UNDECIDED: []}
    for name, adjective in _ADJECTIVES.items():
        if name in answers:
            worst = _worst(answers[name])
            sorted_out[worst].append(adjective + _how_often(answers[name]))
    yes, no, undecided = sorted_out.values()
    told = [
        f"is {_listed(yes, 'and')}." if yes else "",
        f"is {_listed([f'not {words}' for words in no], 'and')}." if no else "",
        f"may or may not be {_listed(undecided, 'or')}." if undecided else "",
    ]
    sentences = [f"It {text}" if i else text for i, text in enumerate(filter(None, told))]
    if "covering" in answers:
        given = answers["covering"]
        sentences.append(f"{_INTERVALS[_worst(given)]}{_how_often(given)}.")
    return sentences


def _worst(answers: Sequence[str]) -> str:
    return next(answer for answer in (NO, UNDECIDED, YES) if answer in answers)


def _how_often(answers: list[str]) -> str:
    worst = _worst(answers)
    if len(set(answers)) == 1:
        return ""
    return f" (in {answers.count(worst):,} of {len(answers):,} cases)"


def _listed(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
