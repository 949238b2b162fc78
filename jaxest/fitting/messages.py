"""The verdict in words: what happened to which parameters, and what to do."""

import numpy as np

from jaxest.fitting.problem import Method, Outcome
from jaxest.fitting.status import Cause
from jaxest.models import Layout

_MESSAGES = {
    Cause.EDGE: (
        "The maximum is on the edge of the declared range of {names}, where Wald theory does not "
        "hold. The other standard errors are conditional on that edge. Hold the value with fixed=, "
        "or use je.profile for an interval."
    ),
    Cause.KINK: (
        "The maximum is on a kink or a cliff in {names}. The estimate stands, but Wald theory does "
        "not, and the other standard errors are conditional on it. Use "
        'je.bootstrap(fit, kind="parametric") or a study for its error. If the likelihood has '
        "many peaks, as for a change point, starts=20 may find a higher one."
    ),
    Cause.FLAT_TOP: (
        "The log-likelihood has no curvature in {names} at its maximum. The estimate stands, but "
        "Wald theory does not. Use je.profile for an interval, or write the model in parameters "
        "that it depends on to first order."
    ),
    Cause.RIDGE: (
        "The log-likelihood is flat along a direction in {names}, so the data cannot determine "
        "these values, and those shown are one choice among many. Remove a redundant parameter or "
        "covariate, or hold one with fixed=. If part of the model has dropped out, as a mixture's "
        "component can, this is a plateau: give a better start=, or try starts=10."
    ),
    Cause.RISING: (
        "The log-likelihood keeps rising along a direction in {names}, so there is no maximum, and "
        "the values shown are only where the search stopped. The data may be separated, or may "
        "prefer the limiting model. Simplify the model, merge sparse categories, or add a prior "
        "with je.MAP."
    ),
    Cause.UNBOUNDED: (
        "The log-likelihood grows without bound in {names}, as when a density collapses onto some "
        "of the data, or when the function returns minus the log-likelihood. Check its sign, bound "
        "the scale away from zero with je.interval, or try starts=10 for a regular maximum."
    ),
    Cause.DERIVATIVES: (
        "The derivatives in {names} disagree with the values of the log-likelihood, so there are "
        "no standard errors. Look for a stop_gradient, a wrong custom rule, or a jnp.where branch "
        "that is constant; je.check compares them with finite differences."
    ),
    Cause.STUCK: (
        "The search is stuck short of a maximum in {names}. Give a better start=, try starts=10, "
        "or centre and scale the covariates."
    ),
    Cause.STEPS: (
        "The search used all {steps:,} steps without reaching a maximum in {names}. Raise "
        "max_steps or give a better start{advice}."
    ),
}
# More names than this hide the rest of a message.
_MOST_NAMES = 30


def describe(layout: Layout, method: Method, outcome: Outcome) -> str:
    """The message for one fit that had usable data."""
    advice = "" if method.optimizer is None else ", or leave out optimizer= for Newton's method"
    causes = np.asarray(outcome.causes)
    sentences = [
        _MESSAGES[cause].format(
            names=_listed([layout.names[i] for i in np.flatnonzero(causes == cause)]),
            steps=method.step_limit,
            advice=advice,
        )
        for cause in reversed(_MESSAGES)
        if cause in causes
    ]
    if not sentences:
        sentences = ["Converged to a regular local maximum."]
    if not causes.any() and np.isnan(outcome.cov).any():
        sentences.append(
            f'The information for cov="{method.cov}" is singular or does not exist here, so there '
            'are no standard errors. Use cov="observed", or see je.check.'
        )
    if outcome.rivals:
        sentences.append(
            f"The starts disagree: {int(outcome.rivals)} of {method.starts} ended at a different "
            "log-likelihood, and this is the best. More starts may find a better one."
        )
    return " ".join(sentences)


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
