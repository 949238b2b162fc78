"""The textbook intervals, against SciPy and their exact coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxest as je
from jaxest import classical
from tests.estimators.textbook import BERNOULLI
from tests.studies.models import NORMAL, TRUTH, assert_near, row

Y = np.array([0.3, 1.9, -0.8, 2.4, 1.1, 0.2, 3.5, 0.9])


def ends(model, data, estimator, **options):
    return je.estimate(model, data, estimator, **options).conf_int()[estimator.name]


def test_the_t_interval_from_a_mean_and_its_standard_error():
    data = 0.5747 + 0.0182 * np.sqrt(8) * stats.zscore(Y, ddof=1)
    assert ends(NORMAL, data, classical.t_interval("mu")).round(4).tolist() == [0.5317, 0.6177]


def test_at_eight_rows_t_covers_and_z_with_an_estimated_variance_does_not():
    estimators = {
        "t": classical.t_interval("mu"),
        "z": classical.z_interval("mu"),
        "known": classical.z_interval("mu", 2.0),
        "variance": classical.chi_square_interval("var"),
        "sd": classical.chi_square_interval("sd", sd=True),
    }
    targets = {"sd": lambda p: p["var"] ** 0.5}
    study = je.study(NORMAL, TRUTH, n=8, replicates=40_000, estimators=estimators, targets=targets)
    short = 2 * stats.t.cdf(stats.norm.ppf(0.975), 7) - 1
    assert round(short, 2) == 0.91
    for name, estimator in estimators.items():
        found = row(study.table(), estimator=name, target=estimator.name)
        assert_near(found, "coverage", short if name == "z" else 0.95)


def test_near_zero_the_plug_in_interval_undercovers_and_the_conservative_one_does_not():
    n, p, z = 30, 0.03, stats.norm.ppf(0.975)
    error, mass = np.abs(np.arange(n + 1) / n - p), stats.binom.pmf(np.arange(n + 1), n, p)
    variances = {
        "plug_in": np.arange(n + 1) / n * (1 - np.arange(n + 1) / n),
        "conservative": 0.25,
        "wilson": p * (1 - p),
    }
    estimators = {name: getattr(classical, f"{name}_interval")("p") for name in variances}
    table = je.study(BERNOULLI, {"p": p}, n=n, estimators=estimators).table().set_index("estimator")
    for name, variance in variances.items():
        exact = mass @ (error <= z * np.sqrt(variance / n))
        assert abs(table["coverage"][name] - exact) <= 4 * np.sqrt(exact * (1 - exact) / 10_000)
    assert table["coverage"]["plug_in"] < 0.65 < 0.95 < table["coverage"]["conservative"]


@pytest.mark.parametrize("successes", [0, 3, 20])
def test_wilson_matches_scipy(successes):
    found = ends(BERNOULLI, np.arange(20) < successes, classical.wilson_interval("p"), level=0.9)
    assert found == pytest.approx(stats.binomtest(successes, 20).proportion_ci(0.9, "wilson"))


def test_a_ratio_of_variances_from_two_columns_or_two_groups():
    model = je.Model(lambda p, obs: -p["ratio"] * obs["a"] ** 2, {"ratio": je.positive(1.0)})
    frame = pd.DataFrame({"a": Y, "b": Y**2, "first": np.arange(8) < 3})
    for estimator, one, other in (
        (classical.f_interval("ratio", "a", "b"), Y, Y**2),
        (classical.f_interval("ratio", "a", by="first"), Y[:3], Y[3:]),
    ):
        points = stats.f.ppf([0.975, 0.025], len(one) - 1, len(other) - 1)
        assert ends(model, frame, estimator) == pytest.approx(
            one.var(ddof=1) / other.var(ddof=1) / points, rel=1e-9
        )
    known = ends(model, frame, classical.z_interval("ratio", 3.0, column="b"))
    assert known == pytest.approx(stats.norm.interval(0.95, (Y**2).mean(), 3 / np.sqrt(8)))
    with pytest.raises(je.ModelError, match="column="):
        je.estimate(model, frame, classical.t_interval("ratio"))


def test_mistakes_are_named():
    with pytest.raises(je.DataError, match="at least 2 rows"):
        je.estimate(NORMAL, [1.0], classical.t_interval("mu"))
    with pytest.raises(je.ModelError, match="known"):
        je.estimate(NORMAL, Y, classical.z_interval("mu", "var"))
    with pytest.raises(je.ModelError, match="name of what it estimates"):
        classical.t_interval(Y)
    with pytest.warns(je.FitWarning, match="invalid"):
        assert np.isnan(ends(NORMAL, Y, classical.wilson_interval("mu"))).all()
