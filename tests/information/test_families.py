"""Exponential families are told from other models by their likelihoods."""

import numpy as np
import pytest

import jaxest as je
from tests.information import zoo


def tied(p):
    return {"mu": p["theta"], "sigma": p["theta"]}


CURVED = je.Model(
    lambda p, y: zoo.normal_loglik(tied(p), y),
    {"theta": zoo.POSITIVE},
    simulate=lambda key, p, design: zoo.normal_draws(key, tied(p), design),
)


@pytest.mark.parametrize(
    ("model", "params", "design", "dimension", "full", "words"),
    [
        (zoo.NORMAL, {"mu": 1.0, "sigma": 2.0}, None, 2, True, "Lehmann-Scheffé"),
        (zoo.NORMAL, {"mu": 1e4, "sigma": 1e-2}, None, 2, True, "complete"),
        (zoo.GAMMA, {"shape": 2.0, "scale": 1e-6}, None, 2, True, "Rao-Blackwell"),
        (zoo.LOGIT, {"beta": zoo.BETA}, {"x": zoo.X}, 2, True, "full"),
        (zoo.LOGIT, {"beta": zoo.BETA}, {"x": np.ones((25, 2))}, 1, True, "full"),
        (CURVED, {"theta": 2.0}, None, 2, False, "curved"),
        (zoo.CAUCHY, {"mu": 0.0}, None, None, False, "does not settle"),
        (zoo.UNIFORM, {"theta": 1.0}, None, None, False, "support moves"),
    ],
)
@pytest.mark.slow
def test_dimension_and_kind(model, params, design, dimension, full, words):
    for seed in range(3):
        family = je.exponential_family(model, params, n=25, design=design, seed=seed)
        assert (family.dimension, family.full) == (dimension, full)
    assert words in family.summary()


def test_the_statistic_is_an_affine_function_of_the_textbook_one():
    family = je.exponential_family(zoo.GAMMA, {"shape": 2.0, "scale": 1.5}, n=25)
    datasets = np.random.default_rng(0).gamma(3.0, size=(12, 25))
    found = np.array([family.statistic(y) for y in datasets])
    textbook = np.column_stack([np.ones(12), datasets.sum(axis=1), np.log(datasets).sum(axis=1)])
    slopes = np.linalg.lstsq(textbook, found)[0]
    np.testing.assert_allclose(textbook @ slopes, found, atol=1e-9)
    assert np.linalg.matrix_rank(slopes[1:], 1e-3) == 2


def test_a_model_that_is_no_family_has_no_statistic():
    with pytest.raises(je.ModelError, match="not an exponential family"):
        je.exponential_family(zoo.UNIFORM, {"theta": 1.0}, n=5).statistic([0.5])
