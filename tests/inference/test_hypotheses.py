"""The three tests and the comparison table, against closed forms and statsmodels."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.stats import chi2

import jaxest as je
from jaxest.inference.nulls import on_edge
from jaxest.models import layout_of
from tests.inference import zoo
from tests.inference.zoo import CLUSTER, COUNTS, EXCESS, NORMAL, POISSON, ROWS, Y, quietly

NULL = {"beta[age]": 0.0, "beta[2]": 0.0}
X = COUNTS["x"].to_numpy()


def glm(columns, **options):
    return sm.GLM(COUNTS["y"], X[:, columns], sm.families.Poisson()).fit(tol=1e-13, **options)


def test_the_three_tests_agree_with_statsmodels():
    null, fit = je.fit(POISSON, COUNTS, fixed=NULL), je.fit(POISSON, COUNTS)
    small, large = glm([0]), glm([0, 1, 2])
    pairs = [
        (je.lr_test(null, fit), 2 * (large.llf - small.llf)),
        (je.wald_test(fit, NULL), large.wald_test(np.eye(3)[1:], scalar=True).statistic),
        (je.score_test(null), small.score_test(exog_extra=X[:, 1:])[0]),
    ]
    for test, expected in pairs:
        assert test.df == 2
        assert test.message == ""
        assert_allclose(test.statistic, expected, rtol=1e-7)
        assert_allclose(test.pvalue, chi2.sf(expected, 2), rtol=1e-5)
    only = je.score_test(null, "beta[age]")
    assert_allclose(only.statistic, small.score_test(exog_extra=X[:, 1:2])[0], rtol=1e-7)


def test_clustered_tests_are_robust_or_refused():
    null = je.fit(POISSON, COUNTS, fixed=NULL, cluster=CLUSTER)
    fit = je.fit(POISSON, COUNTS, cluster=CLUSTER)
    large = glm(
        [0, 1, 2], cov_type="cluster", cov_kwds={"groups": CLUSTER, "use_correction": False}
    )
    expected = large.wald_test(([[0, 1, -1]], [0.5]), scalar=True).statistic
    found = je.wald_test(fit, lambda p: p["beta"][1] - p["beta"][2], 0.5)
    assert_allclose(found.statistic, expected, rtol=1e-6)

    # With only an intercept to estimate, the efficient score has centred covariates.
    scores = (COUNTS["y"] - COUNTS["y"].mean())[:, None] * (X - X.mean(axis=0))[:, 1:]
    sums = np.array([scores[label == CLUSTER].sum(axis=0) for label in range(30)])
    expected = sums.sum(axis=0) @ np.linalg.solve(sums.T @ sums, sums.sum(axis=0))
    assert_allclose(je.score_test(null).statistic, expected, rtol=1e-7)
    with pytest.raises(je.ModelError, match="wald_test"):
        je.lr_test(null, fit)


@pytest.mark.parametrize("mean", [0.99, 10.0])
def test_the_score_test_survives_a_distant_null(mean):
    # The observed information gives n d² / (s² - d²) for a mean d, which explodes at d = s.
    y = (Y - Y.mean()) / Y.std() + mean
    test = je.score_test(je.fit(NORMAL, y, fixed={"mu": 0.0}))
    scores = np.column_stack([y, y**2 - np.mean(y**2)])
    expected = scores.sum(axis=0) @ np.linalg.solve(scores.T @ scores, scores.sum(axis=0))
    assert_allclose(test.statistic, expected, rtol=1e-6)
    assert "outer product" in test.message
    near = je.score_test(je.fit(NORMAL, y - mean + 0.3, fixed={"mu": 0.0}))
    assert_allclose(near.statistic, ROWS * 0.09 / (1 - 0.09), rtol=1e-6)


def test_a_whole_simplex_has_one_constraint_fewer_than_entries():
    counts = np.array([12, 5, 3])
    model = je.Model(lambda p, y: jnp.log(p["p"][y]), {"p": je.simplex(np.ones(3) / 3)})
    fit = je.fit(model, np.repeat(range(3), counts))
    test = je.wald_test(fit, "p", [0.5, 0.25, 0.25])
    assert test.df == 2
    assert_allclose(test.statistic, np.sum((counts - [10, 5, 5]) ** 2 / counts), rtol=1e-6)
    with pytest.raises(je.ModelError, match="sum to 1"):
        je.wald_test(fit, "p", 0.3)


def test_a_null_that_leaves_out_a_constant_is_noticed():
    bare = je.Model(lambda p, y: stats.norm.logpdf(y, 0.0, p["s"]) - 1.0, {"s": je.positive(1.0)})
    with pytest.warns(je.FitWarning, match="leaves out a constant"):
        je.lr_test(je.fit(bare, Y), je.fit(NORMAL, Y))


def test_a_null_on_the_boundary_has_no_chi_square_pvalue():
    y = zoo.with_mean_square(1.6)
    null, fit = je.fit(EXCESS, y, fixed={"tau": 0.0}), je.fit(EXCESS, y)
    for run in (
        lambda: je.lr_test(null, fit),
        lambda: je.score_test(null),
        lambda: je.wald_test(fit, "tau"),
        lambda: je.wald_test(fit, lambda p: 3 * p["tau"]),
    ):
        with pytest.warns(je.FitWarning, match="boundary.*replicates="):
            test = run()
        assert np.isnan(test.pvalue)
        assert test.statistic > 0
    assert 0 < je.wald_test(fit, "tau", 0.1).pvalue < 1


@pytest.mark.parametrize("square", [1.6, 0.9])
def test_simulation_calibrates_a_boundary_null(square):
    y = zoo.with_mean_square(square)
    null, fit = je.fit(EXCESS, y, fixed={"tau": 0.0}), quietly(je.fit, EXCESS, y)
    test = je.lr_test(null, fit, replicates=2000)
    exact = chi2.sf(ROWS * square, ROWS) if square > 1 else 1.0
    assert abs(test.pvalue - exact) <= 4 * test.pvalue_mcse < 0.03
    assert (test.failed, test.message) == (0, "")


def test_ties_and_singular_matrices_are_edges():
    params = {"cuts": je.ordered([0.0, 1.0]), "cov": je.covariance(np.eye(2))}
    layout = layout_of(je.Model(lambda p, y: 0.0, params))
    values = np.array([[0, 1, 1, 0, 4], [1, 1, 1, 0, 4], [0, 1, 1, 2, 4]], float)
    assert list(on_edge(layout, values)) == [False, True, True]


def test_a_separately_written_null_is_located():
    standard = je.Model(lambda p, y: stats.norm.logpdf(y, p["centre"]), {"centre": 0.0})
    wider = je.Model(
        lambda p, y: stats.norm.logpdf(y, p["mu"], jnp.sqrt(1 + p["tau"])),
        {"mu": 0.0, "tau": je.positive(1.0)},
    )
    null = je.fit(standard, Y)
    inside = je.lr_test(null, je.fit(NORMAL, Y))
    assert inside.message == ""
    assert_allclose(inside.pvalue, chi2.sf(ROWS * (Y.var() - 1 - np.log(Y.var())), 1), rtol=1e-6)
    with pytest.warns(je.FitWarning, match="is on the boundary"):
        edge = je.lr_test(null, je.fit(wider, Y))
    assert_allclose(edge.statistic, inside.statistic)


def test_a_narrower_design_matrix_is_the_same_data():
    small = je.fit(je.Model(zoo.poisson_loglik, {"beta": np.zeros(2)}), COUNTS | {"x": X[:, :2]})
    large = je.fit(POISSON, COUNTS)
    expected = glm([0, 1]), glm([0, 1, 2])
    test = je.lr_test(small, large)
    assert_allclose(test.statistic, 2 * (expected[1].llf - expected[0].llf), rtol=1e-7)
    assert test.message == ""

    other = je.fit(small.model, COUNTS | {"x": X[:, ::2]})
    table = je.compare({"small": small, "large": large, "other": other})
    aic = np.array([fit.aic for fit in (*expected, glm([0, 2]))])
    assert_allclose(table["aic"], aic)
    assert_allclose(table["bic"].iloc[:2], [fit.bic_llf for fit in expected])
    assert_allclose(table["weight"], np.exp(-aic / 2) / np.exp(-aic / 2).sum(), rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (np.append(Y[:-1], Y[-1] + 1e-12), {}),
        (-Y, {}),
        (np.append(Y[:-1], np.nan), {"missing": "drop"}),
        (Y, {"weights": np.arange(ROWS) % 2 * 2}),
    ],
)
def test_fits_to_different_data_are_refused(data, options):
    null, fit = je.fit(NORMAL, Y, fixed={"mu": 0.0}), je.fit(NORMAL, data, **options)
    for run in (je.lr_test, lambda *fits: je.compare(fits)):
        with pytest.raises(je.DataError, match="different data"):
            run(null, fit)


def test_a_failed_fit_gives_no_test_and_no_criteria():
    null, fit = je.fit(NORMAL, Y, fixed={"mu": 0.0}), quietly(je.fit, NORMAL, Y, max_steps=1)
    for run in (lambda: je.lr_test(null, fit), lambda: je.wald_test(fit, "mu")):
        with pytest.warns(je.FitWarning, match="not_converged"):
            assert np.isnan(run().statistic)
    assert list(je.compare([null, fit])["aic"].isna()) == [False, True]


def test_repeated_constraints_give_no_test():
    with pytest.warns(je.FitWarning, match="singular"):
        test = je.wald_test(je.fit(NORMAL, Y), lambda p: jnp.array([p["mu"], 3 * p["mu"]]))
    assert np.isnan(test.pvalue)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda null, fit: je.lr_test(fit, null), "smaller model first"),
        (lambda null, fit: je.score_test(fit), "fixed="),
        (lambda null, fit: je.score_test(null, "sigma"), "does not fix 'sigma'"),
        (lambda null, fit: je.wald_test(fit, "sigma", -1.0), "outside its range"),
        (lambda null, fit: je.wald_test(fit, "mu", [1.0, 2.0]), "must be a number"),
        (
            lambda null, _: je.lr_test(je.fit(NORMAL, Y, fixed={"mu": 1, "sigma": 2}), null),
            "nested",
        ),
    ],
)
def test_bad_requests_are_explained(call, words):
    with pytest.raises(je.ModelError, match=words):
        call(je.fit(NORMAL, Y, fixed={"mu": 0.0}), je.fit(NORMAL, Y))
