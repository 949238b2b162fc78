"""What an estimator may return, read through `je.estimate`."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxest as je
from jaxest.estimators import Estimator
from tests.studies.models import NORMAL, by_n

Y = np.array([0.3, 1.9, -0.8, 2.4, 1.1, 0.2, 3.5, 0.9])
Z = stats.norm.ppf(0.975)
TARGETS = {"sd": lambda p: jnp.sqrt(p["var"]), "powers": lambda p: p["mu"] ** jnp.arange(1, 3)}


def test_targets_are_plugged_in_where_their_parameters_are_there():
    found = je.estimate(NORMAL, Y, lambda data: {"mu": data.mean()}, targets=TARGETS)
    assert list(found.params) == ["mu", "powers"]
    assert found.params["powers"] == pytest.approx([Y.mean(), Y.mean() ** 2])
    assert np.isnan(found.se["mu"])
    assert np.isnan(found.conf_int()["powers"]).all()


def test_an_estimators_own_values_and_intervals_are_kept():
    def own(data, level):
        interval = {"sd": (0.0, level), "powers": jnp.array([[1.0, 2.0], [3.0, 4.0]])}
        return je.Estimate(by_n(data) | {"sd": 7.0}, se={"var": 10.0}, interval=interval)

    found = je.estimate(NORMAL, Y, own, targets=TARGETS)
    assert found.params["sd"] == 7
    assert found.conf_int()["var"] == pytest.approx([Y.var() - 10 * Z, Y.var() + 10 * Z])
    assert found.conf_int()["powers"].tolist() == [[1, 2], [3, 4]]
    assert found.conf_int(0.5)["sd"].tolist() == [0, 0.5]
    assert list(found.to_frame().index) == ["mu", "var", "sd", "powers[0]", "powers[1]"]
    assert "powers[1]" in found.summary()


def test_a_covariance_gives_delta_errors_and_a_gap_spoils_only_what_depends_on_it():
    @dataclass(frozen=True)
    class Partial(Estimator):
        def estimate(self, task, trial):
            return je.Estimate(by_n(trial.data), cov=je.Matrix([[0.04]], task.layout.names[1:]))

    found = je.estimate(NORMAL, Y, Partial(), targets=TARGETS)
    assert found.se["sd"] == pytest.approx(0.2 / (2 * Y.std()))
    assert found.conf_int()["var"] == pytest.approx(
        Y.var() * np.exp(np.array([-Z, Z]) * 0.2 / Y.var())
    )
    assert np.isnan([found.se["mu"], *found.se["powers"]]).all()


def test_the_mle_is_the_fit_and_that_of_a_function_is_the_function_of_it():
    fit, found = je.fit(NORMAL, Y), je.estimate(NORMAL, Y, je.MLE(), targets=TARGETS)
    assert found.params["sd"] == pytest.approx(Y.std())
    assert found.se["sd"] == pytest.approx(Y.std() / np.sqrt(2 * len(Y)))
    for name in NORMAL.params:
        assert found.conf_int()[name] == pytest.approx(fit.conf_int()[name])
    through_fit = je.estimate(NORMAL, Y, je.on_host(lambda data: je.fit(NORMAL, data)))
    assert through_fit.se == pytest.approx(fit.se)


def test_the_mle_takes_the_options_of_a_fit():
    estimator = je.MLE(fixed={"mu": 0.0}, cov="sandwich", start={"var": 9.0}, weights=np.arange(8))
    found = je.estimate(NORMAL, Y, estimator)
    variance = np.average(Y**2, weights=np.arange(8))
    assert found.params == pytest.approx({"var": variance})
    assert found.se["var"] == pytest.approx(np.sqrt(np.arange(8) @ (Y**2 - variance) ** 2) / 28)
    assert je.MLE(start={"var": np.array(9.0)}) == je.MLE(start={"var": 9.0}) != je.MLE()
    with pytest.raises(je.ModelError, match="truth"):
        je.estimate(NORMAL, Y, je.MLE(start="truth"))
    with pytest.raises(je.ModelError, match="cov"):
        je.MLE(cov="robust")
    with pytest.raises(TypeError, match="covariance"):
        je.MLE(covariance="sandwich")


def test_frames_matrices_known_values_and_missing_rows():
    model = je.Model(
        lambda p, obs: -0.5 * (obs["y"] - p["b"].sum()) ** 2 + 0 * p["c"].sum(),
        {"b": np.zeros(2), "c": je.covariance(np.eye(2))},
    )
    frame = pd.DataFrame({"y": [1, np.nan, 3.0], "w": [2, 5, 4], "name": list("abc")})

    def estimator(data):
        c = jnp.array([[data["y"].sum(), 1.0], [1.0, data["w"].sum()]])
        return je.Estimate({"c": c, "b[1]": 2.0}, interval={"c": (c - 1, c + 2)})

    found = je.estimate(model, frame, estimator, missing="drop", known={"b[0]": 9.0})
    assert found.params["b"].tolist() == [9, 2]
    assert found.conf_int()["c"].tolist() == [[[3, 6], [0, 3]], [[0, 3], [5, 8]]]
    with pytest.raises(je.DataError, match="missing"):
        je.estimate(model, frame, estimator)
    with pytest.raises(je.ModelError, match="'name' was left out"):
        je.estimate(model, frame, lambda data: {"b": data["name"]}, missing="drop")


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"mu": np.inf}, "failed"),
        (je.Estimate({"mu": 0.0}, status=False), "not_converged"),
        (je.Estimate({"mu": 0.0}, status="boundary"), "boundary"),
    ],
)
def test_a_failure_on_real_data_warns(answer, status):
    with pytest.warns(je.FitWarning, match=status):
        assert je.estimate(NORMAL, Y, je.on_host(lambda data: answer)).status == status


def test_a_declared_failure_is_not_used_and_an_optimisers_own_code_is_refused():
    with pytest.warns(je.FitWarning):
        found = je.estimate(NORMAL, Y, lambda data: je.Estimate({"mu": 0.0}, status="failed"))
    assert np.isnan(found.params["mu"])
    with pytest.raises(je.ModelError, match="one boolean"):
        je.estimate(NORMAL, Y, je.on_host(lambda data: je.Estimate({"mu": 0.0}, status=1)))


def test_a_callable_object_without_a_hash_is_read_afresh():
    @dataclass
    class Scaled:
        factor: float

        def __call__(self, data):
            return {"mu": self.factor * data.mean()}

    estimator = Scaled(1.0)
    for estimator.factor in (2.0, 3.0):
        found = je.estimate(NORMAL, Y, estimator).params["mu"]
        assert found == pytest.approx(estimator.factor * Y.mean())


def test_functions_on_the_host_get_a_seed_and_a_copy_and_their_errors_show():
    def noisy(data, key):
        data[:] = 0
        return {"mu": np.random.default_rng(key).normal()}

    data = Y.copy()
    draws = [je.estimate(NORMAL, data, je.on_host(noisy), seed=s).params["mu"] for s in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
    assert (data == Y).all()
    with pytest.raises(je.ModelError, match="ZeroDivisionError"):
        je.estimate(NORMAL, Y, je.on_host(lambda data: 1 / 0))


@pytest.mark.parametrize(
    "estimator",
    [
        lambda d: {"a": jnp.where(~d["event"], d["y"], 0).sum()},
        je.on_host(lambda d: {"a": d["y"][~d["event"]].sum()}),
    ],
)
def test_a_mask_reaches_an_estimator_of_real_data_as_it_would_in_a_study(estimator):
    model = je.Model(lambda p, obs: obs["event"] * obs["y"] * p["a"], {"a": 0.0})
    data = {"y": [1.0, 2.0, 4.0], "event": [False, True, False]}
    found = je.estimate(model, data, estimator)
    assert (found.params["a"], found.converged) == (5.0, True)
