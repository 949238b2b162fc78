"""Users' code may have lazy imports, annotations that cannot be evaluated, and frozen dicts."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxest as je
from benchmarks.harness import compilations
from jaxest.engine.fingerprints import fingerprint
from tests.studies.models import NORMAL, TRUTH

SCRIPT = """
lazy import no_such_library
lazy import statistics
lazy from jax.scipy import stats

def loglik(p, y):
    return no_such_library.logpdf(y) if "other" in p else stats.norm.logpdf(y, p["mu"])

def median(y):
    return {"mu": statistics.median(y)}

def mean(y: Undefined, level: Undefined):
    return {"mu": y.mean()}

def expected(p: Undefined):
    return p["mu"]
"""
Y = np.array([1.0, 2.0, 6.0])


@pytest.fixture
def script():
    """Its globals, with every lazy import still to run."""
    exec(SCRIPT, names := {"__name__": "script"})
    return names


def test_running_a_lazy_import_is_no_change_to_the_code(script):
    model = je.Model(script["loglik"], {"mu": 0.0})
    before = fingerprint(model)
    je.fit(model, Y)
    with compilations() as made:
        assert_allclose(je.fit(model, Y + 1).params["mu"], 4)
    assert not made
    assert fingerprint(model) == before


def test_a_lazy_import_reaches_an_executor(script):
    options = {"n": 3, "replicates": 4}
    with ThreadPoolExecutor(1) as pool:
        estimators = {"median": je.on_host(script["median"])}
        study = je.study(NORMAL, TRUTH, estimators=estimators, executor=pool, **options)
    medians = np.median(je.simulate(NORMAL, TRUTH, **options), axis=1)
    assert_allclose(study.cell().draws().estimate, medians)


def test_annotations_are_not_evaluated(script):
    model = je.Model(script["loglik"], frozendict(mu=0.0))
    for estimator in (script["mean"], je.Moments(lambda y: y, expected=script["expected"])):
        assert_allclose(je.estimate(model, Y, estimator).params["mu"], 3)


def test_frozen_dicts_serve_as_dicts():
    model = je.Model(lambda p, obs: -0.5 * (obs["y"] - p["b"] * obs["x"]) ** 2, frozendict(b=0.0))
    fit = je.fit(model, frozendict(x=Y, y=2 * Y), start=frozendict(b=1.0))
    assert_allclose(fit.params["b"], 2)
