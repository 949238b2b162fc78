"""A study's verdicts in plain sentences."""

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
    YES: "Its intervals cover as they should.",
    NO: "Its intervals do not cover as they should.",
    UNDECIDED: "The coverage of its intervals is undecided.",
}


class Reason(NamedTuple):
    """One property's verdict: the worst answer, how often each was given, and why."""

    name: str
    answer: str
    tally: str
    because: str


class Conclusion(NamedTuple):
    """What a study found of one estimator and target, over all truths and settings."""

    sentence: str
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
    apart = [name for name in choices.varying(study, study.cells) if name != "n"]
    silent = set(groups) - {
        pair for result in study.cells for pair, at in result.measures.items() if at.with_interval
    }
    return [_conclude(study, found, apart, pair in silent) for pair, found in groups.items()]


def _conclude(study: Study, found: list[Finding], apart: list[str], silent: bool) -> Conclusion:
    first, reasons = found[0], []
    answers = {name: [one.verdicts[name].answer for one in found] for name in first.verdicts}
    if silent:
        answers.pop("covering", None)
    for name, given in answers.items():
        example = found[given.index(worst := _worst(given))]
        because = example.verdicts[name].reason.rstrip(".")
        counts = [f"{a} in {given.count(a):,}" for a in (NO, UNDECIDED, YES) if a in given]
        if len(found) > 1:
            where = choices.describe(study.labels(example.cell), apart)
            because = f"with {where}, for one, {because}"
        tally = ", ".join(counts) if len(found) > 1 else worst
        reasons.append(Reason(name, worst, tally, f"{because[0].upper()}{because[1:]}."))
    return Conclusion(_sentence(first, answers, silent), reasons)


def _sentence(first: Finding, answers: dict[str, list[str]], silent: bool) -> str:
    joint, count = first.target == JOINT, len(next(iter(answers.values())))
    subject = f"For {'all parameters together' if joint else first.target}, {first.estimator}"
    sorted_out: dict[str, list[str]] = {YES: [], NO: [], UNDECIDED: []}
    for name, adjective in _ADJECTIVES.items():
        if name in answers:
            worst = _worst(answers[name])
            sorted_out[worst].append(adjective + _how_often(answers[name]))
    yes, no, undecided = sorted_out.values()
    everywhere = f" in all {count:,} cases" * (count > 1)
    told = [
        f"{{}} is {_listed(yes, 'and')}{everywhere}." if yes else "",
        f"{{}} is {_listed([f'not {words}' for words in no], 'and')}." if no else "",
        f"{{}} may or may not be {_listed(undecided, 'or')}." if undecided else "",
    ]
    sentences = [
        text.replace("{}", "It" if i else subject, 1) for i, text in enumerate(filter(None, told))
    ]
    if "covering" in answers:
        given = answers["covering"]
        sentences.append(f"{_INTERVALS[_worst(given)][:-1]}{_how_often(given)}.")
    return " ".join(sentences + ["It gave no intervals."] * (silent and not joint))


def _worst(answers: Sequence[str]) -> str:
    return next(answer for answer in (NO, UNDECIDED, YES) if answer in answers)


def _how_often(answers: list[str]) -> str:
    worst = _worst(answers)
    if len(answers) == 1 or worst == YES:
        return ""
    return f" (in {answers.count(worst):,} of {len(answers):,} cases)"


def _listed(words: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
