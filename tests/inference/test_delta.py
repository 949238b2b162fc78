"""The delta method, against closed forms and statsmodels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxest as je
from tests.inference import zoo
from tests.inference.zoo import CLUSTER, COUNTS, EXCESS, NORMAL, POISSON, ROWS, Y, quietly


def test_a_normal_quantile_has_its_textbook_error():
    found = je.delta(je.fit(NORMAL, Y), lambda p: p["mu"] + 1.5 * p["sigma"])
    assert_allclose(found.value, Y.mean() + 1.5 * Y.std())
    assert_allclose(found.se, Y.std() * np.sqrt((1 + 1.5**2 / 2) / ROWS))
    assert_allclose(found.conf_int(), found.value + found.se * np.array([-1.959964, 1.959964]))


def test_clustered_predictions_agree_with_statsmodels():
    new = np.array([[1.0, -1.0, 0.0], [1.0, 2.0, 1.0]])
    options = {"groups": CLUSTER, "use_correction": False}
    glm = sm.GLM(COUNTS["y"], COUNTS["x"], sm.families.Poisson())
    expected = glm.fit(cov_type="cluster", cov_kwds=options, tol=1e-12).get_prediction(new)
    found = je.delta(je.fit(POISSON, COUNTS, cluster=CLUSTER), lambda p: jnp.exp(new @ p["beta"]))
    assert_allclose(found.value, expected.predicted_mean, rtol=1e-7)
    assert_allclose(found.se, expected.se_mean, rtol=1e-6)
    assert_allclose(found.conf_int(scale="log"), expected.conf_int(), rtol=1e-6)
    assert_allclose(np.diag(found.cov), found.se**2)


def test_a_function_whose_closure_changed_is_not_stale():
    fit, knob = je.fit(NORMAL, Y), {"weights": np.ones(2), "factor": 1.0}

    def of(p):
        inner = jax.jit(lambda mu: mu * knob["factor"])
        return {"a": inner(p["mu"]), "b": knob["weights"] * p["sigma"]}

    before = je.delta(fit, of)
    knob["weights"][1], knob["factor"] = 3.0, 2.0
    after = je.delta(fit, of)
    assert_allclose(after.se["a"], 2 * before.se["a"])
    assert_allclose(after.value["b"], [Y.std(), 3 * Y.std()])
    assert list(after.to_frame().index) == ["a", "b[0]", "b[1]"]


def test_a_parameter_keeps_its_range():
    fit = je.fit(EXCESS, zoo.with_mean_square(1.2))
    assert je.delta(fit, lambda p: p["tau"]).conf_int()[0] < 0
    assert_allclose(je.delta(fit, "tau").conf_int(), fit.conf_int()["tau"])
    assert fit.conf_int()["tau"][0] > 0


def test_an_estimate_on_the_edge_gives_no_error_even_where_the_slope_vanishes():
    found = je.delta(quietly(je.fit, EXCESS, zoo.with_mean_square(0.9)), lambda p: p["tau"] ** 2)
    assert found.value == 0
    assert np.isnan(found.se)
    assert "edge" in found.message


@pytest.mark.slow
def test_a_lost_parameter_spoils_only_what_depends_on_it():
    y = np.where(COUNTS["x"]["<b>"] == 1, 0, COUNTS["y"])
    fit = quietly(je.fit, POISSON, COUNTS | {"y": y})
    new = np.array([[1.0, 0.0, 0.0], [1.0, 0.0, 1.0]])
    found = je.delta(fit, lambda p: new @ p["beta"])
    assert_allclose(found.se, [fit.se["beta"][0], np.nan])
    assert list(np.isnan(found.value)) == [False, True]


def test_an_infinite_slope_in_a_fixed_value_does_no_harm():
    fit = je.fit(NORMAL, Y, fixed={"mu": 0.0})
    assert_allclose(je.delta(fit, lambda p: jnp.sqrt(p["mu"]) + p["sigma"]).se, fit.se["sigma"])


def test_an_unknown_scale_is_refused():
    with pytest.raises(je.ModelError, match="logit"):
        je.delta(je.fit(NORMAL, Y), "mu").conf_int(scale="probit")
