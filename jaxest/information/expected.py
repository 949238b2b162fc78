"""The expected (Fisher) information."""

import warnings
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from jaxest.engine.compiling import is_tracing
from jaxest.errors import ModelError
from jaxest.information.assessment import assess, read_point
from jaxest.information.averages import mean_and_error
from jaxest.information.findings import first_fault
from jaxest.models import Array, Design, Layout, Model, Params, Sample
from jaxest.models.arrays import namespace
from jaxest.models.mistakes import with_short_errors
from jaxest.tables import Matrix


@with_short_errors
def expected_information(
    model: Model,
    params: Params,
    n: int | None = None,
    design: Any = None,
    *,
    form: str | None = None,
    settings: Mapping[str, Any] | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> Matrix:
    """The Fisher information of a whole sample, in the free coordinates on the natural scale.

    It is exact if the model declares a support, and else found by Monte Carlo, with `.mcse`.
    A model that fails the conditions of a bound still gets the number, with a warning that says why
    it is not an information.

    Args:
        n: With `design` and `settings`, the experiment, as in `je.simulate`.
        form: "score" for E[score score'], or "hessian" for -E[Hessian]. By default it is the score
            form, or the other where the two are shown to agree and it has the smaller error.
        draws: How often each distinct row is simulated: the number of rows if they are independent
            and alike, else the number of datasets. The default aims at a relative error of 0.3%.
            Giving it asks for Monte Carlo even if there is a support.
        seed: Of the draws.
    """
    if form not in (None, "score", "hessian"):
        raise ModelError(f'form must be "score" or "hessian", not {form!r}.')
    model, layout, values, design = read_point(model, params, n, design, settings)
    assessment = assess(model, layout, values, design, draws=draws, seed=seed)
    failed = assessment.expected.inaccurate | assessment.expected.unnormalised
    if not is_tracing():
        doubt = first_fault(assessment)
        if failed:
            raise ModelError(f"the information cannot be found: {doubt}")
        if not doubt and form == "hessian" and assessment.evidence.kinked:
            doubt = 'the Hessian misses the curvature at a kink. Use form="score".'
        if doubt:
            warnings.warn(f"this may not be the Fisher information: {doubt}", stacklevel=2)
    information, mcse = mean_and_error(assessment.groups(form), assessment.expected.exact)
    return Matrix(
        information * namespace(information).where(failed, jnp.nan, 1.0), layout.free_names, mcse
    )


def information_at(model: Model, layout: Layout, values: Array, sample: Sample) -> Array:
    """The expected information [k, k] at `values` [m], with the sample's columns as the design.

    It can be traced, and is the same at every call. It is NaN if the model fails the conditions of
    a bound.
    """
    columns = sample.columns if isinstance(sample.columns, dict) else {}
    assessment = assess(model, layout, values, Design(sample.rows, columns), weights=sample.weights)
    return jnp.where(assessment.evidence.faulty, jnp.nan, assessment.groups().mean(axis=0))
