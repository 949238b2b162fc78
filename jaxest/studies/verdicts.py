"""Judging whether an estimator is consistent, unbiased in the limit, normal, efficient, covering.

With enough replicates every exact test rejects. So each verdict sets the size of an effect, give or
take its Monte Carlo error, against a tolerance: yes if surely within, no if surely beyond.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from jaxest.studies.cells import Cell
from jaxest.studies.joint import Joint
from jaxest.studies.measures import NAN, Figure, Measures, typical_error
from jaxest.studies.outcomes import CellResult

YES, NO, UNDECIDED = "yes", "no", "undecided"
PROPERTIES = ("consistent", "unbiased", "normal", "efficient", "covering")
JOINT = "(joint)"

# An effect is taken to lie within this many Monte Carlo standard errors of what was measured.
MARGIN = 2.0
# In standard deviations. A bias this large adds 4% to the MSE and takes 0.5% from the coverage.
BIAS = 0.2
# These three go together: a skewness of 0.5 alone gives a Kolmogorov distance of 0.033.
KS, SKEWNESS, KURTOSIS = 0.035, 0.5, 1.0
# Variance within 10% of the bound, so standard errors within 5%.
EFFICIENCY = 0.1
# As a share of the misses that the level allows: 93% to 97% for a 95% interval.
COVERAGE = 0.4
# Errors that shrink like n^-rate: below the first they have stalled, above the second they fall.
STALLED, FALLING = 0.1, 0.25
# A rate below this that has also halved since the sizes before may be levelling off.
LEVELLING = 0.4
# Above this share of failures, a yes would speak only of the datasets that happened to work.
FAILURES = 0.02
# A variance with a larger relative error rests on a few replicates, and may not exist.
WILD_VARIANCE = 0.25
# Below this many replicates the Monte Carlo errors are themselves too rough to judge by.
FEWEST_REPLICATES = 100


@dataclass(frozen=True)
class Verdict:
    """An answer of "yes", "no" or "undecided", with the figure behind it and a clause on why."""

    answer: str
    reason: str
    effect: Figure = Figure()  # noqa: RUF009


@dataclass(frozen=True)
class Finding:
    """The verdicts on one estimator and target, for one truth and one choice of settings.

    Attributes:
        cell: The cell with the largest n, at which all but the trends are judged.
        estimator: The estimator's name.
        target: The target's name, or `JOINT` for all free parameters together.
        verdicts: By property; joint findings have only "normal" and "efficient".
    """

    cell: Cell
    estimator: str
    target: str
    verdicts: dict[str, Verdict]


def findings(results: Sequence[CellResult]) -> Iterator[Finding]:
    """The findings for each series of cells that differ only in n."""
    series: dict[tuple[int, str], list[CellResult]] = {}
    for result in results:
        series.setdefault(result.cell.case, []).append(result)
    for members in series.values():
        ladder = _ladder(members)
        last = ladder[-1]
        for estimator in last.protocol.estimators:
            own = {name: _judge(ladder, estimator, name) for name in last.targets(estimator)}
            yield from (Finding(last.cell, estimator, name, found) for name, found in own.items())
            free = [found for name, found in own.items() if name in last.protocol.free]
            if len(free) > 1 and last.cell.values is not None:
                yield Finding(last.cell, estimator, JOINT, _jointly(last.jointly(estimator), free))


def _ladder(members: list[CellResult]) -> list[CellResult]:
    """The largest size and up to two before it, each at most half the next if there are such."""
    rest = sorted(members, key=lambda result: result.cell.n)
    ladder = [rest.pop()]
    while rest and len(ladder) < 3:
        apart = [result for result in rest if 2 * result.cell.n <= ladder[0].cell.n] or rest[:1]
        ladder.insert(0, apart[-1])
        rest = apart[:-1]
    return ladder


def _judge(ladder: list[CellResult], estimator: str, target: str) -> dict[str, Verdict]:
    last = ladder[-1]
    at = last.measures[estimator, target]
    if at.used < FEWEST_REPLICATES:
        few = f"only {at.used} replicates gave an estimate at n = {last.cell.n}"
        return dict.fromkeys(PROPERTIES, Verdict(UNDECIDED, few))
    ladder = [
        result
        for result in ladder
        if (estimator, target) in result.measures
        and result.measures[estimator, target].used >= FEWEST_REPLICATES
    ]
    sizes = [result.cell.n for result in ladder]
    unbiased = _unbiased(sizes, [result.measures[estimator, target] for result in ladder])
    typical = [typical_error(one.draws(target, estimator)) for one in ladder if len(ladder) > 1]
    verdicts = {
        "consistent": _consistent(sizes, typical, unbiased),
        "unbiased": unbiased,
        "normal": _normal(at),
        "efficient": _efficient(at, last.yardstick.reason),
        "covering": _covering(at, last.protocol.level),
    }
    if last.cell.values is None:
        # Opposite biases cancel over a prior, and normal errors of many spreads are not normal.
        mixed = Verdict(UNDECIDED, "the errors are mixed over truths that are drawn anew")
        verdicts |= {"normal": mixed} | ({} if unbiased.answer == NO else {"unbiased": mixed})
    for name, verdict in verdicts.items():
        lost = 1 - (at.with_interval if name == "covering" else at.used) / at.replicates
        if verdict.answer == YES and lost > FAILURES:
            reason = f"{verdict.reason}, but that leaves out {lost:.1%} of the replicates"
            verdicts[name] = Verdict(UNDECIDED, reason, verdict.effect)
    return verdicts


def _within(effect: Figure, tolerance: float, centre: float = 0.0, slack: float = 0.0) -> str:
    """Whether the effect is within the tolerance. Noise alone may have inflated it by `slack`."""
    size, reach = abs(effect.value - centre), MARGIN * effect.mcse
    if size + reach <= tolerance:
        return YES
    return NO if size - reach - slack > tolerance else UNDECIDED


def _all_of(*answers: str) -> str:
    return NO if NO in answers else UNDECIDED if UNDECIDED in answers else YES


def _trend(sizes: list[int], figures: list[Figure]) -> tuple[str, Figure]:
    """Whether a figure is on its way to zero, and the rate r of its last fall, as in n^-r."""
    rates = [
        Figure(
            math.log(abs(a.value / b.value)) / math.log(n / m),
            math.hypot(a.mcse / a.value, b.mcse / b.value) / math.log(n / m),
        )
        if a.value and b.value
        else Figure()
        for m, n, a, b in zip(sizes, sizes[1:], figures, figures[1:], strict=False)
    ]
    rate = rates[-1]
    if rate.value + MARGIN * rate.mcse < STALLED:
        return NO, rate
    levelling = rate.value < LEVELLING and rate.value < rates[0].value / 2
    return YES if rate.value - MARGIN * rate.mcse > FALLING and not levelling else UNDECIDED, rate


def _consistent(sizes: list[int], typical: list[Figure], unbiased: Verdict) -> Verdict:
    if len(sizes) < 2:
        return Verdict(UNDECIDED, "it takes at least two sample sizes to see errors shrink")
    if typical[-1].value == 0:
        return Verdict(YES, f"nearly every estimate is exact at n = {sizes[-1]}")
    answer, rate = _trend(sizes, typical)
    reason = f"errors go like n^{-rate.value:.2f} from n = {sizes[-2]} to {sizes[-1]}"
    if answer != NO and unbiased.answer == NO:
        return Verdict(NO, f"{reason}, but the bias does not shrink", rate)
    return Verdict(answer, reason, rate)


def _relative_bias(at: Measures) -> Figure:
    spread = math.sqrt(at.variance.value)
    if not spread:
        return Figure(math.copysign(math.inf, at.bias.value) if at.bias.value else 0.0, 0.0)
    return Figure(at.bias.value / spread, at.bias.mcse / spread)


def _unbiased(sizes: list[int], measures: list[Measures]) -> Verdict:
    at = measures[-1]
    if not at.variance.mcse <= WILD_VARIANCE * at.variance.value:
        return Verdict(UNDECIDED, "the errors have such heavy tails that their mean may not exist")
    relative = _relative_bias(at)
    small = _within(relative, BIAS)
    reason = f"the bias is {relative.value:.2f} standard deviations at n = {sizes[-1]}"
    # A trend can be read only from biases that stand well clear of their noise.
    clear = [abs(one.bias.value) > 2 * MARGIN * one.bias.mcse for one in measures[-2:]]
    if len(sizes) < 2 or not all(clear):
        return Verdict(YES if small == YES else UNDECIDED, reason, relative)
    falling, rate = _trend(sizes, [one.bias for one in measures])
    reason += f" and goes like n^{-rate.value:.2f}"
    if falling == NO:
        return Verdict(NO if small == NO else UNDECIDED, reason, relative)
    return Verdict(YES if YES in (small, falling) else UNDECIDED, reason, relative)


def _near_law(ks: float, count: int) -> tuple[str, Figure]:
    # Under the law itself the distance is about 0.6 ± 0.2, and rarely 1.1, over root count.
    distance = Figure(ks, 0.3 / math.sqrt(count))
    return _within(distance, KS, slack=0.6 / math.sqrt(count)), distance


def _normal(at: Measures) -> Verdict:
    if at.variance.value == 0:
        return Verdict(NO, "every estimate is the same")
    near, distance = _near_law(at.ks, at.used)
    answer = _all_of(near, _within(at.skewness, SKEWNESS), _within(at.kurtosis, KURTOSIS))
    reason = (
        f"the Kolmogorov distance is {at.ks:.3f}, the skewness {at.skewness.value:.2f} and the "
        f"excess kurtosis {at.kurtosis.value:.2f}"
    )
    return Verdict(answer, reason, distance)


def _efficient(at: Measures, why_no_bound: str) -> Verdict:
    if math.isnan(at.crb):
        return Verdict(UNDECIDED, f"there is no bound: {why_no_bound.rstrip('.')}")
    relative = _relative_bias(at)
    answer = _all_of(_within(at.efficiency, EFFICIENCY, 1.0), small := _within(relative, BIAS))
    reason = f"the bound is {at.efficiency.value:.2f} times the variance"
    if small != YES:
        reason += f", with a bias of {relative.value:.2f} standard deviations"
    return Verdict(answer, reason, at.efficiency)


def _covering(at: Measures, level: float) -> Verdict:
    if at.with_interval < FEWEST_REPLICATES:
        return Verdict(UNDECIDED, f"{at.with_interval or 'no'} replicates gave an interval")
    # A share of 0 or 1 has an estimated error of zero, which would make it look certain.
    mcse = max(at.coverage.mcse, math.sqrt(level * (1 - level) / at.with_interval))
    answer = _within(Figure(at.coverage.value, mcse), COVERAGE * min(level, 1 - level), level)
    reason = f"{at.coverage.value:.1%} of the {100 * level:g}% intervals hold the truth"
    return Verdict(answer, reason, at.coverage)


def _jointly(joint: Joint, each: list[dict[str, Verdict]]) -> dict[str, Verdict]:
    if joint.used < FEWEST_REPLICATES or math.isnan(joint.ks):
        lacking = Verdict(UNDECIDED, "the estimates' covariance is singular or cannot be measured")
        return {"normal": lacking, "efficient": lacking}
    near, distance = _near_law(joint.ks, joint.used)
    reason = f"the Mahalanobis distances are {joint.ks:.3f} from chi-square in Kolmogorov distance"
    verdicts = {
        "normal": Verdict(near, reason, distance),
        "efficient": Verdict(UNDECIDED, "there is no joint bound", Figure(NAN)),
    }
    if joint.efficiencies:
        worst, best = joint.efficiencies[0], joint.efficiencies[-1]
        # Sampling alone spreads the eigenvalues of k variables this far (Marchenko and Pastur).
        slack = 2 * math.sqrt(len(each) / joint.used)
        answer = _all_of(*(_within(end, EFFICIENCY, 1.0, slack) for end in (worst, best)))
        reason = (
            f"over all combinations the bound is {worst.value:.2f} to {best.value:.2f} times the "
            "variance"
        )
        verdicts["efficient"] = Verdict(answer, reason, worst)
    for name, verdict in verdicts.items():
        answer = _all_of(verdict.answer, *(one[name].answer for one in each))
        if answer != verdict.answer:
            link = "but" if verdict.answer == YES else "and"
            reason = f"{verdict.reason}, {link} not every parameter passes on its own"
            verdicts[name] = replace(verdict, answer=answer, reason=reason)
    return verdicts
