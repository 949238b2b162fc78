"""The log-likelihood, the score and the observed information of given data."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxest as je
from tests.information.zoo import BETA, LOGIT, NORMAL, POISSON, X, logit_information

Y = np.array([0.3, -1.2, 2.5, 0.9])
AT = {"mu": 0.4, "sigma": 1.7}


def test_normal_closed_forms():
    residuals, sigma = Y - 0.4, 1.7
    squares, cross = (residuals**2).sum(), 2 * residuals.sum() / sigma**3
    assert je.loglik(NORMAL, AT, Y) == pytest.approx(stats.norm.logpdf(Y, 0.4, sigma).sum())
    assert je.score(NORMAL, AT, Y) == pytest.approx(
        {"mu": residuals.sum() / sigma**2, "sigma": squares / sigma**3 - 4 / sigma}
    )
    np.testing.assert_allclose(
        je.observed_information(NORMAL, AT, Y),
        [[4 / sigma**2, cross], [cross, 3 * squares / sigma**4 - 4 / sigma**2]],
    )


def test_weights_repeat_rows_and_missing_rows_can_be_dropped():
    repeated = je.loglik(NORMAL, AT, Y[[0, 0, 1, 3]])
    assert je.loglik(NORMAL, AT, Y, weights=[2, 1, 0, 1]) == pytest.approx(repeated)
    holed = [*Y, np.nan]
    assert je.score(NORMAL, AT, holed, missing="drop") == pytest.approx(je.score(NORMAL, AT, Y))
    with pytest.raises(je.DataError, match="row 4"):
        je.score(NORMAL, AT, holed)


def test_they_pass_through_transformations():
    gradient = jax.jit(jax.grad(lambda p: je.loglik(NORMAL, p, Y)))(AT)
    scores = jax.vmap(lambda y: je.score(NORMAL, AT, y))(np.stack([Y, -Y]))
    curvature = jax.grad(lambda mu: je.score(NORMAL, AT | {"mu": mu}, Y)["mu"])(0.4)
    assert gradient["sigma"] == pytest.approx(scores["sigma"][0])
    assert scores["mu"][1] == pytest.approx(je.score(NORMAL, AT, -Y)["mu"])
    assert curvature == pytest.approx(-4 / 1.7**2)


def test_a_frame_labels_the_coefficients():
    data = {"x": pd.DataFrame(X, columns=["one", "dose"]), "y": X[:, 1] > 0}
    information = je.observed_information(LOGIT, {"beta": BETA}, data)
    assert information.names == ("beta[one]", "beta[dose]")
    np.testing.assert_allclose(information, logit_information(X, BETA))


def test_a_simplex_uses_its_free_coordinates():
    model = je.Model(lambda p, y: jnp.log(p["w"][y]), {"w": je.simplex([0.3, 0.3, 0.4])})
    at, y = {"w": np.array([0.2, 0.3, 0.5])}, [0, 0, 1, 2]
    np.testing.assert_allclose(je.score(model, at, y)["w"], [2 / 0.2 - 2, 1 / 0.3 - 2, 0])
    np.testing.assert_allclose(je.observed_information(model, at, y), np.diag([50, 1 / 0.09]) + 4)


def test_a_dose_of_zero_and_an_edge_both_have_the_right_score():
    model = je.Model(lambda p, dose: -jnp.exp(p["k"] * jnp.log(dose)), {"k": 1.0})
    doses, exact = np.array([0.0, 2.0]), -(2**1.5) * np.log(2)
    assert je.score(model, {"k": 1.5}, doses)["k"] == pytest.approx(exact)
    assert jax.jit(lambda k: je.score(model, {"k": k}, doses))(1.5)["k"] == pytest.approx(exact)
    assert je.score(POISSON, {"rate": 0.0}, [0, 0, 0])["rate"] == -3
