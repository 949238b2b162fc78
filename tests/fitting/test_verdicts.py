"""Each way in which a fit can be irregular gets its status, its estimate and its words."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
import scipy.stats
import statsmodels.api as sm
from jax.scipy import stats
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose, assert_array_equal

import jaxest as je
from tests.fitting.zoo import GAMMA, LOGIT, ROWS, logit_data, quiet_fit, stack

LAPLACE = je.Model(
    lambda p, y: stats.laplace.logpdf(y, p["loc"], p["scale"]),
    {"loc": 0.0, "scale": je.positive(1.0)},
)


def logit_kinds():
    data = logit_data(0)
    x, y = data["x"], data["y"]
    return {
        "regular": data,
        "separated": data | {"y": (x[:, 1] + x[:, 2] > 0).astype(float)},
        "quasi-separated": data | {"y": np.maximum(y, x[:, 3])},
        "collinear": data | {"x": np.column_stack([x[:, :3], 2 * x[:, 2]])},
        "empty column": data | {"x": x * [1, 1, 1, 0]},
    }


LOGIT_VERDICTS = {
    "regular": ("converged", []),
    "separated": ("no_maximum", ["const", "age", "dose", "rare"]),
    "quasi-separated": ("no_maximum", ["rare"]),
    "collinear": ("not_identified", ["dose", "rare"]),
    "empty column": ("not_identified", ["rare"]),
}


@pytest.mark.parametrize("kind", list(LOGIT_VERDICTS)[1:])
def test_fit_warns_once_and_names_the_parameters_involved(kind):
    status, involved = LOGIT_VERDICTS[kind]
    with pytest.warns(je.FitWarning, match=status) as caught:
        fit = je.fit(LOGIT, logit_kinds()[kind])
    assert len(caught) == 1
    assert fit.status == status
    for label, se in zip(["const", "age", "dose", "rare"], fit.se["beta"], strict=True):
        assert (f"beta[{label}]" in fit.message) == np.isnan(se) == (label in involved)


def test_estimable_parameters_keep_their_errors():
    kinds = logit_kinds()
    x, y = kinds["regular"].values()
    reduced = sm.Logit(y, x[:, :3]).fit(disp=False)
    assert_allclose(quiet_fit(LOGIT, kinds["collinear"]).se["beta"][:2], reduced.bse[:2], rtol=1e-6)
    usual = x[:, 3] == 0
    limit, fit = (
        sm.Logit(y[usual], x[usual, :3]).fit(disp=0),
        quiet_fit(LOGIT, kinds["quasi-separated"]),
    )
    assert_allclose(fit.params["beta"][:3], limit.params, rtol=1e-6)
    assert_allclose(fit.se["beta"][:3], limit.bse, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.1)], ids=["newton", "adam"])
def test_a_batch_reaches_the_same_verdicts(optimizer):
    fits = je.fit_many(LOGIT, stack(list(logit_kinds().values())), optimizer=optimizer)
    assert list(fits.status) == [status for status, _ in LOGIT_VERDICTS.values()]


@pytest.mark.slow
def test_a_traced_fit_reaches_the_same_verdicts():
    data = stack(list(logit_kinds().values()))
    found = jax.jit(jax.vmap(lambda one: je.fit(LOGIT, one).status))(data)
    for i, (status, _) in enumerate(LOGIT_VERDICTS.values()):
        assert (found == status)[i]


def test_a_bad_dataset_changes_no_other():
    clean = [logit_data(seed) for seed in range(9)]
    spoilt = [*clean[:3], logit_kinds()["separated"], *clean[4:]]
    spoilt[6] = clean[6] | {"y": np.where(np.arange(120) == 17, np.nan, clean[6]["y"])}
    before, after = je.fit_many(LOGIT, stack(clean)), je.fit_many(LOGIT, stack(spoilt))
    assert list(after.status[[3, 6]]) == ["no_maximum", "invalid"]
    assert "row 17" in after.message[6]
    others = [0, 1, 2, 4, 5, 7, 8]
    assert_array_equal(after.params["beta"][others], before.params["beta"][others])
    assert_array_equal(after.se["beta"][others], before.se["beta"][others])


@pytest.mark.parametrize(
    ("combination", "lost"),
    [([1, -1, 0], [0, 1, 3]), ([0, 0, 2.54], [2, 3]), ([32, 0.1, 1.8], [0, 1, 2, 3])],
    ids=["dummies", "inches", "all three"],
)
def test_rounding_never_hides_a_redundant_covariate(combination, lost):
    rng, size = np.random.default_rng(0), (500, ROWS)
    scales = 10.0 ** rng.integers(-3, 4, (size[0], 1))
    x = np.stack([np.ones(size), rng.random(size) < 0.5, scales * rng.normal(size=size)], axis=-1)
    x = np.concatenate([x, x @ np.c_[combination]], axis=-1)
    fits = je.fit_many(LOGIT, {"x": x, "y": (rng.random(size) < 0.5).astype(float)})
    assert set(fits.status) == {"not_identified"}
    assert (np.isnan(fits.se["beta"]) == np.isin(range(4), lost)).all()


def test_a_saturated_table_converges():
    x, successes = (
        np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1.0]]),
        [3, 5, 6, 8],
    )
    chances = np.array(successes) / 10
    fit = je.fit(LOGIT, {"x": x, "y": chances}, weights=np.full(4, 10))
    assert_allclose(x @ fit.params["beta"], np.log(chances / (1 - chances)), atol=1e-9)


def test_a_likelihood_that_returns_its_sum_converges():
    y = np.random.default_rng(0).normal(3.0, 2.0, 50)
    model = je.Model(
        lambda p, y: stats.norm.logpdf(y, p["mu"], p["sd"]).sum(),
        {"mu": 0.0, "sd": je.positive(1.0)},
        per="dataset",
    )
    assert_allclose(list(je.fit(model, y).se.values()), y.std() / np.sqrt([50, 100]), rtol=1e-6)
    with pytest.raises(je.ModelError, match="score for each row"):
        je.fit(model, y, cov="sandwich")


def test_a_variance_at_zero_is_on_the_boundary():
    rng = np.random.default_rng(0)
    s = rng.uniform(0.5, 2.0, 20)
    y = 1 + 0.5 * s * rng.normal(size=20)
    model = je.Model(
        lambda p, o: stats.norm.logpdf(o["y"], p["mu"], jnp.sqrt(o["s"] ** 2 + p["tau2"])),
        {"mu": 0.0, "tau2": je.positive(1.0)},
    )
    fit = quiet_fit(model, {"y": y, "s": s})
    assert (fit.status, fit.params["tau2"]) == ("boundary", 0.0)
    assert np.isnan(fit.se["tau2"])
    assert_allclose(fit.params["mu"], np.average(y, weights=s**-2))
    assert_allclose(fit.se["mu"], np.sum(s**-2) ** -0.5, rtol=1e-6)
    assert "tau2" in fit.message
    assert "conditional" in fit.message


@pytest.mark.slow
def test_a_size_runs_off_exactly_when_the_counts_are_underdispersed():
    def loglik(p, y):
        mu, size = p["mu"], p["size"]
        ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1.0)
        return ways + size * jnp.log(size / (size + mu)) + y * jnp.log(mu / (size + mu))

    y = np.random.default_rng(0).negative_binomial(10, 10 / 13, (200, 30))
    fits = je.fit_many(je.Model(loglik, {"mu": je.positive(1.0), "size": je.positive(1.0)}), y)
    excess = y.var(axis=1) - y.mean(axis=1)
    assert 20 < np.sum(excess < 0) < 180
    assert_array_equal(fits.status, np.where(excess > 0, "converged", "no_maximum"))
    assert_allclose(fits.params["mu"], y.mean(axis=1), rtol=1e-5)


def test_a_cliff_is_found_from_an_impossible_start_and_a_bad_row_is_named():
    model = je.Model(
        lambda p, y: stats.uniform.logpdf(y, 0.0, p["theta"]), {"theta": je.positive(1.0)}
    )
    y = np.random.default_rng(0).random((600, 30)) * np.logspace(-6, 6, 600)[:, None]
    y[-1, 4] = -1.0
    fits = je.fit_many(model, y)
    assert list(fits.status) == ["nonregular"] * 599 + ["invalid"]
    assert_allclose(fits.params["theta"][:-1], y[:-1].max(axis=1), rtol=1e-10)
    assert np.isnan(fits.se["theta"]).all()
    assert "row 4" in fits.message[-1]


@pytest.mark.parametrize("rows", [31, 32])
def test_a_kink_gives_the_median_and_the_scale_keeps_its_error(rows):
    y = np.random.default_rng(rows).laplace(100.0, 3.0, rows)
    fit = quiet_fit(LAPLACE, y)
    scale = np.abs(y - np.median(y)).mean()
    assert fit.status == "nonregular"
    assert_allclose(list(fit.params.values()), [np.median(y), scale], rtol=1e-8)
    assert_allclose(list(fit.se.values()), [np.nan, scale / rows**0.5], rtol=1e-5)


@pytest.mark.slow
def test_median_regression_matches_linear_programming():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(31), rng.normal(3.0, 1.0, 31)])
    y = x @ [1.0, 2.0] + rng.laplace(size=31)
    costs, sides = np.r_[0, 0, np.ones(62)], np.hstack([x, np.eye(31), -np.eye(31)])
    bounds = [(None, None)] * 2 + [(0, None)] * 62
    exact = scipy.optimize.linprog(costs, A_eq=sides, b_eq=y, bounds=bounds).x[:2]
    model = je.Model(lambda p, o: -jnp.abs(o["y"] - o["x"] @ p["beta"]), {"beta": np.zeros(2)})
    fit = quiet_fit(model, {"x": x, "y": y})
    assert fit.status == "nonregular"
    assert_allclose(fit.params["beta"], exact, rtol=1e-6)


@pytest.mark.slow
def test_two_variances_that_only_add_are_not_identified():
    model = je.Model(
        lambda p, y: stats.norm.logpdf(y, p["mu"], jnp.sqrt(p["a"] + p["b"])),
        {"mu": 0.0, "a": je.positive(1.0), "b": je.positive(2.0)},
    )
    y = np.random.default_rng(0).normal(size=(50, 40)) * np.logspace(-6, 3, 50)[:, None]
    fits = je.fit_many(model, y)
    assert set(fits.status) == {"not_identified"}
    assert_allclose(fits.params["a"] + fits.params["b"], y.var(axis=1), rtol=1e-7)
    assert np.isnan([fits.se["a"], fits.se["b"]]).all()


@pytest.mark.slow
def test_a_curved_ridge_is_not_identified():
    y = np.random.default_rng(0).normal(6.0, 2.0, 40)
    model = je.Model(
        lambda p, y: stats.norm.logpdf(y, p["a"] * p["b"], p["sd"]),
        {"a": 1.0, "b": 2.0, "sd": je.positive(1.0)},
    )
    # From (0, 0), which is a saddle.
    for start in (None, {"a": 0.0, "b": 0.0}):
        fit = quiet_fit(model, y, start=start)
        assert fit.status == "not_identified"
        assert_allclose(fit.params["a"] * fit.params["b"], y.mean(), rtol=1e-7)
        assert_allclose(list(fit.se.values()), [np.nan, np.nan, y.std() / 80**0.5], rtol=1e-5)


@pytest.mark.slow
def test_a_window_is_found_that_must_both_move_and_widen():
    model = je.Model(
        lambda p, y: stats.uniform.logpdf(y, p["low"], p["width"]),
        {"low": 0.0, "width": je.positive(1.0)},
    )
    y = np.random.default_rng(0).uniform(-1003, -1000, 20)
    assert_allclose(list(quiet_fit(model, y).params.values()), [y.min(), np.ptp(y)], rtol=1e-9)


@pytest.mark.parametrize("value", [2.5, -4.378204338023989, 498857.6357128678])
def test_a_collapsing_density_has_no_maximum(value):
    fit = quiet_fit(LAPLACE, np.full(31, value))
    assert fit.status == "no_maximum"
    assert np.isnan(list(fit.se.values())).all()


@pytest.mark.slow
def test_a_sharply_curved_valley_never_gets_errors_that_ignore_it():
    def loglik(p, y):
        transformed = (y ** p["power"] - 1) / p["power"]
        return stats.norm.logpdf(transformed, p["mu"], p["sd"]) + (p["power"] - 1) * jnp.log(y)

    y = np.random.default_rng(5).lognormal(5.0, 0.1, 60)
    power = scipy.stats.boxcox_normmax(y, method="mle")
    near = [scipy.stats.boxcox_llf(power + step, y) for step in (-0.01, 0.0, 0.01)]
    fit = quiet_fit(je.Model(loglik, {"power": 1.0, "mu": 0.0, "sd": je.positive(1.0)}), y)
    assert fit.params["power"] == pytest.approx(power, abs=1e-3)
    expected = 0.01 / np.sqrt(-np.diff(near, 2)[0]) if fit.converged else np.nan
    assert_allclose(fit.se["power"], expected, rtol=0.01)


@pytest.mark.slow
def test_a_rate_is_not_fitted_below_zero():
    x, y = np.arange(6.0), np.array([0, 0, 0, 2, 5, 8])
    model = je.Model(
        lambda p, o: stats.poisson.logpmf(o["y"], p["a"] + p["b"] * o["x"]), {"a": 1.0, "b": 0.0}
    )
    fit = quiet_fit(model, {"x": x, "y": y})
    assert fit.status == "nonregular"
    assert_allclose(list(fit.params.values()), [0.0, y.sum() / x.sum()], atol=1e-6)


def test_wrong_derivatives_are_not_believed():
    def loglik(p, y):
        square = (y - p["mu"]) ** 2
        return jax.lax.stop_gradient(square) - 2 * square

    fit = quiet_fit(je.Model(loglik, {"mu": 0.0}), np.arange(10.0))
    assert fit.status == "not_converged"
    assert np.isnan(fit.se["mu"])
    assert "derivatives" in fit.message


def test_running_out_of_steps_is_not_convergence():
    y = np.random.default_rng(1).gamma(2.0, 1500.0, 100)
    fit = quiet_fit(GAMMA, y, max_steps=2)
    assert fit.status == "not_converged"
    assert "max_steps" in fit.message


def test_a_nan_in_an_unused_branch_does_no_harm():
    def loglik(p, y):
        amount = stats.norm.logpdf(jnp.log(y), p["mu"], p["sd"]) - jnp.log(y)
        return jnp.where(y > 0, jnp.log1p(-p["zero"]) + amount, jnp.log(p["zero"]))

    y = np.r_[np.zeros(10), np.random.default_rng(0).lognormal(1.0, 0.5, 30)]
    params = {"zero": je.interval(0.5, 0, 1), "mu": 0.0, "sd": je.positive(1.0)}
    fit, logs = je.fit(je.Model(loglik, params), y), np.log(y[10:])
    assert_allclose(list(fit.params.values()), [0.25, logs.mean(), logs.std()], rtol=1e-8)
    assert_allclose(fit.se["mu"], logs.std() / 30**0.5, rtol=1e-6)


def test_several_starts_find_the_higher_maximum_and_say_so():
    y = np.r_[-0.1, 0.0, 0.1, 29.8, 29.9, 30.0, 30.1, 30.2]
    model = je.Model(lambda p, y: stats.cauchy.logpdf(y, p["loc"]), {"loc": 0.5})
    assert abs(je.fit(model, y).params["loc"]) < 1
    fit = je.fit(model, y, starts=20)
    assert abs(fit.params["loc"] - 30) < 1
    assert "disagree" in fit.message
