"""One fit for each group of a long table, and inference on the whole batch."""

import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose

import jaxest as je
from jaxest.engine.intake import padding
from tests.inference import zoo
from tests.inference.zoo import COUNTS, POISSON

pytestmark = pytest.mark.slow

MODEL = je.Model(
    lambda p, obs: stats.norm.logpdf(obs["y"], p["mu"], p["sigma"]),
    {"mu": 0.0, "sigma": je.positive(1.0)},
)
RNG = np.random.default_rng(3)
GOOD = {"a": RNG.normal(1, 1, 9), "c": RNG.normal(0, 3, 40), "e": RNG.normal(-1, 2, 14)}
GROUPS = GOOD | {"b": np.array([1.0, np.nan, 2.0]), "d": np.full(10, 3.0)}
LONG = pd.concat(pd.DataFrame({"gene": key, "y": y}) for key, y in GROUPS.items())
LONG = LONG.sample(frac=1, random_state=0).reset_index(drop=True)
PLACES, BAD = [0, 2, 4], [1, 3]
NULLS = np.array([0.5, 0.0, -0.5, 0.0, -0.5])


@pytest.fixture(autouse=True)
def several_padded_lengths(monkeypatch):
    monkeypatch.setattr(padding, "CHEAP_PADDING", 0)


def test_one_tidy_frame_has_a_status_for_each_group():
    fits = je.fit_many(MODEL, LONG, by="gene")
    assert len(fits.source.groups) > 1
    means = fits.to_frame().query("parameter == 'mu'").set_index("gene")
    assert list(means.index) == list("abcde")
    assert list(means["status"].iloc[BAD]) == ["invalid", "no_maximum"]
    for key, y in GOOD.items():
        assert (means.loc[key, "status"], means.loc[key, "nobs"]) == ("converged", len(y))
        assert_allclose(means.loc[key, "se"], y.std() / np.sqrt(len(y)), rtol=1e-6)


def test_delta_and_profile_take_the_batch():
    fits = je.fit_many(MODEL, LONG, by="gene")
    variance, profile = je.delta(fits, lambda p: p["sigma"] ** 2), je.profile(fits, "mu")
    for i, y in zip(PLACES, GOOD.values(), strict=True):
        assert_allclose(variance.se[i], y.var() * np.sqrt(2 / len(y)), rtol=1e-6)
        assert_allclose(profile.interval[i], zoo.mean_interval(y), rtol=1e-7)
    for table in (variance.to_frame(), profile.to_frame()):
        assert list(table["gene"]) == list("abcde")
        assert list(np.flatnonzero(table["low"].isna())) == BAD
        assert list(np.flatnonzero(table["message"] != "")) == BAD
        assert "missing value" in table["message"][1]
    assert_allclose(profile[2].interval, profile.interval[2])
    assert fits["c"].nobs == 40


def test_the_tests_take_the_batch_with_a_null_for_each_group():
    fits = je.fit_many(MODEL, LONG, by="gene")
    nulls = je.fit_many(MODEL, LONG, by="gene", fixed={"mu": NULLS})
    ratio, wald = je.lr_test(nulls, fits), je.wald_test(fits, "mu", NULLS)
    score = je.score_test(nulls)
    for i, y in zip(PLACES, GOOD.values(), strict=True):
        n, squared = len(y), (y.mean() - NULLS[i]) ** 2 / y.var()
        assert_allclose(ratio.statistic[i], n * np.log1p(squared), rtol=1e-6)
        assert_allclose(wald.statistic[i], n * squared, rtol=1e-6)
        assert_allclose(score.statistic[i], n * squared / (1 - squared), rtol=1e-6)
    for test in (ratio, wald):
        assert list(np.flatnonzero(np.isnan(test.pvalue))) == BAD
        assert "no_maximum" in test.to_frame().set_index("gene").loc["d", "message"]
    table = je.compare({"null": nulls, "free": fits}).set_index(["gene", "model"])
    assert_allclose(table.loc["a", "aic"].diff().iloc[1], 2 - ratio.statistic[0])


def test_a_group_whose_data_differs_is_singled_out():
    nulls = je.fit_many(MODEL, LONG, by="gene", fixed={"mu": NULLS})
    changed = LONG.assign(y=LONG["y"] + (LONG["gene"] == "c"))
    test = je.lr_test(nulls, je.fit_many(MODEL, changed, by="gene"))
    assert list(np.flatnonzero(np.isfinite(test.pvalue))) == [0, 4]
    assert "different data" in test.message[2]


def test_shared_covariates_are_not_copied_and_reach_the_refits():
    y = np.stack([COUNTS["y"], COUNTS["y"][::-1]])
    fits = je.fit_many(POISSON, {"y": y}, design={"x": COUNTS["x"]})
    assert [list(group.sample.columns) for group in fits.source.groups] == [["y"]]
    found = je.profile(fits, "beta[<b>]")
    for i in range(2):
        alone = je.profile(je.fit(POISSON, COUNTS | {"y": y[i]}), "beta[2]")
        assert_allclose(found.interval[i], alone.interval, rtol=1e-6)
