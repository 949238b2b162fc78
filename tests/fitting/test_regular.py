"""Regular fits and their options, against statsmodels, SciPy and invariances."""

import numpy as np
import optax
import pytest
import scipy.special
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxest as je
from tests.fitting.zoo import GAMMA, LOGIT, ROWS, logit_data

DATA = logit_data(0)
REFERENCE = sm.Logit(DATA["y"], DATA["x"])
AMOUNTS = np.random.default_rng(1).gamma(2.0, 1.5, 100)


def reference(**options):
    return REFERENCE.fit(disp=False, tol=1e-13, **options)


def test_a_logit_matches_statsmodels():
    fit, expected = je.fit(LOGIT, DATA), reference()
    assert fit.status == "converged"
    assert_allclose(fit.params["beta"], expected.params, rtol=1e-9)
    assert_allclose(fit.cov, expected.cov_params(), rtol=1e-6)
    assert_allclose(fit.conf_int(0.9)["beta"], expected.conf_int(0.1), rtol=1e-6)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [expected.llf, expected.aic, expected.bic])
    assert fit.nobs == ROWS
    assert f"{expected.bse[1]:.4f}" in str(fit.summary())
    assert "beta[age]" in str(fit.summary())


def test_the_sandwich_matches_statsmodels():
    expected = reference(cov_type="HC0").cov_params()
    assert_allclose(je.fit(LOGIT, DATA, cov="sandwich").cov, expected, rtol=1e-6)


def test_clustered_errors_match_statsmodels():
    groups = np.random.default_rng(2).integers(0, 25, ROWS)
    expected = reference(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    fit = je.fit(LOGIT, DATA | {"litter": np.char.add("L", groups.astype(str))}, cluster="litter")
    assert_allclose(fit.cov, expected.cov_params(), rtol=1e-6)


def test_the_outer_product_matches_statsmodels_scores():
    scores = REFERENCE.score_obs(reference().params)
    assert_allclose(je.fit(LOGIT, DATA, cov="opg").cov, np.linalg.inv(scores.T @ scores), rtol=1e-6)


@pytest.mark.slow
def test_expected_information_matches_the_closed_form():
    model = je.Model(GAMMA.loglik, GAMMA.params, support=je.Reals(0.0))
    fit = je.fit(model, AMOUNTS, cov="expected")
    shape, scale = fit.params.values()
    one = [[scipy.special.polygamma(1, shape), 1 / scale], [1 / scale, shape / scale**2]]
    assert_allclose(fit.cov, np.linalg.inv(len(AMOUNTS) * np.array(one)), rtol=1e-6)


def test_a_fixed_value_is_an_offset():
    fit = je.fit(LOGIT, DATA, fixed={"beta[dose]": 0.25})
    others = [0, 1, 3]
    expected = sm.Logit(DATA["y"], DATA["x"][:, others], offset=0.25 * DATA["x"][:, 2]).fit(disp=0)
    assert_allclose(fit.params["beta"], np.insert(expected.params, 2, 0.25), rtol=1e-8)
    assert_allclose(fit.se["beta"], np.insert(expected.bse, 2, 0.0), rtol=1e-6)
    assert fit.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize(
    "optimizer", [None, optax.adam(0.05), optax.lbfgs()], ids=["newton", "adam", "lbfgs"]
)
def test_every_optimiser_reaches_scipys_maximum(optimizer):
    shape, _, scale = scipy.stats.gamma.fit(AMOUNTS, floc=0)
    fit = je.fit(GAMMA, AMOUNTS, optimizer=optimizer)
    assert fit.status == "converged"
    assert_allclose(list(fit.params.values()), [shape, scale], rtol=1e-8)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("cov", ["observed", "sandwich"])
def test_a_weight_is_a_repeated_row(seed, cov):
    data = logit_data(seed)
    weights = np.random.default_rng(seed).multinomial(ROWS, np.full(ROWS, 1 / ROWS))
    repeated = {name: np.repeat(column, weights, axis=0) for name, column in data.items()}
    weighted, plain = (
        je.fit(LOGIT, data, weights=weights, cov=cov),
        je.fit(LOGIT, repeated, cov=cov),
    )
    assert_allclose(weighted.params["beta"], plain.params["beta"], rtol=1e-9)
    assert_allclose(weighted.cov, plain.cov, rtol=1e-6)
    assert (weighted.nobs, weighted.bic) == pytest.approx((plain.nobs, plain.bic))


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_changes_nothing(seed):
    order = np.random.default_rng(seed).permutation(ROWS)
    fit = je.fit(LOGIT, {name: column[order] for name, column in DATA.items()})
    assert_allclose(fit.params["beta"], reference().params, rtol=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_rescaling_and_shifting_covariates_moves_the_fit_as_theory_says(seed):
    rng = np.random.default_rng(seed)
    change = np.diag(np.r_[1.0, 10.0 ** rng.uniform(-9, 9, 3)])
    change[0, 1] = 2000 * change[1, 1]
    fit, back = je.fit(LOGIT, DATA | {"x": DATA["x"] @ change}), np.linalg.inv(change)
    expected = reference()
    assert_allclose(fit.params["beta"], back @ expected.params, rtol=1e-7)
    assert_allclose(
        fit.se["beta"], np.diag(back @ expected.cov_params() @ back.T) ** 0.5, rtol=1e-5
    )


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1e6, 1e15])
def test_the_datas_unit_does_not_matter(unit):
    fit, plain = je.fit(GAMMA, AMOUNTS * unit), je.fit(GAMMA, AMOUNTS)
    assert_allclose(fit.params["shape"], plain.params["shape"], rtol=1e-8)
    assert_allclose(fit.se["scale"], unit * plain.se["scale"], rtol=1e-6)


def test_a_long_dataset_is_summed_in_stretches():
    long = np.random.default_rng(3).gamma(2.0, 1.5, 300_007)
    shape, _, scale = scipy.stats.gamma.fit(long, floc=0)
    fit = je.fit(GAMMA, long)
    assert_allclose(list(fit.params.values()), [shape, scale], rtol=1e-8)
    assert fit.loglik == pytest.approx(scipy.stats.gamma.logpdf(long, shape, 0, scale).sum())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": {"shap": 1.0}}, "shap.*shape"),
        ({"fixed": {"rate": 1.0}}, "rate"),
        ({"start": {"scale": -1.0}}, "scale"),
        ({"cov": "robust"}, "robust"),
        ({"cov": "opg", "cluster": np.arange(100) % 5}, "sandwich"),
        ({"cluster": np.zeros(100)}, "one cluster"),
        ({"optimizer": "adam"}, "optax"),
        ({"starts": 0}, "starts"),
        ({"tol": 0.5}, "tol"),
        ({"missing": "omit"}, "omit"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises((je.ModelError, je.DataError), match=words):
        je.fit(GAMMA, AMOUNTS, **options)


def test_a_hessian_beyond_memory_is_refused():
    model = je.Model(lambda p, y: -((y - p["a"].sum()) ** 2), {"a": np.zeros(200_000)})
    with pytest.raises(je.ModelError, match=r"200,000 parameters.*limit here is"):
        je.fit(model, AMOUNTS)
