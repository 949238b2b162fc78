"""Profile intervals and regions, against closed forms, SciPy and MINOS."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from iminuit import Minuit
from jax.scipy import stats
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import chi2

import jaxest as je
from benchmarks.harness import compilations
from jaxest.inference import ends
from tests.inference import zoo
from tests.inference.zoo import CLUSTER, COUNTS, CUTOFF, EXCESS, NORMAL, POISSON, ROWS, Y, quietly


@pytest.fixture(params=["fast", "refits"])
def either_way(request, monkeypatch):
    """Run a test once as it is, and once with the fast solver never sure."""
    quick = ends.quick_ends

    def unsure(*arguments):
        found = quick(*arguments)
        return found._replace(sure=np.zeros_like(found.sure))

    if request.param == "refits":
        monkeypatch.setattr(ends, "quick_ends", unsure)
    else:
        monkeypatch.setattr(ends, "Search", None)


def crossings(deviance, low, estimate, high, cutoff=CUTOFF):
    sides = (low, estimate), (estimate, high)
    return [brentq(lambda x: deviance(x) - cutoff, *side, xtol=1e-13) for side in sides]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("unit", [1.0, 1e-7, 1e7])
def test_normal_intervals_are_the_closed_forms(unit):
    found = je.profile(je.fit(NORMAL, Y * unit)).interval
    ratio = crossings(lambda r: ROWS * (2 * np.log(r) + r**-2 - 1), 0.1, 1, 10)
    assert_allclose(found["mu"], zoo.mean_interval(Y) * unit, rtol=1e-8)
    assert_allclose(found["sigma"], Y.std() * unit * np.array(ratio), rtol=1e-8)


@pytest.mark.usefixtures("either_way")
def test_a_function_is_profiled_as_a_reparametrised_model_is():
    fit = je.fit(NORMAL, Y)

    def deviance(ratio):
        loss = minimize_scalar(lambda s: -zoo.normal_loglik(Y, ratio * s, s), bounds=(0.1, 20))
        return 2 * (fit.loglik + loss.fun)

    found = je.profile(fit, lambda p: p["mu"] / p["sigma"], level=0.99)
    expected = crossings(deviance, -3, found.value, 3, chi2.ppf(0.99, 1))
    assert_allclose(found.interval, expected, rtol=1e-7)


def test_regression_intervals_agree_with_minos():
    x, y = COUNTS["x"].to_numpy(), COUNTS["y"]
    minuit = Minuit(lambda beta: 2 * np.sum(np.exp(x @ beta) - y * (x @ beta)), np.zeros(3))
    minuit.tol = 1e-5
    minuit.migrad().minos(cl=0.95)
    errors = [[error.lower, error.upper] for error in minuit.merrors.values()]
    found = je.profile(je.fit(POISSON, COUNTS), "beta")
    # MINOS stops within 0.01 of its cutoff, so statsmodels has to vouch for the further digits.
    assert_allclose(found.interval - found.value[:, None], errors, rtol=0.01 / CUTOFF)
    for j, side in np.ndindex(3, 2):
        offset = x[:, j] * found.interval[j, side]
        held = sm.GLM(y, np.delete(x, j, axis=1), sm.families.Poisson(), offset=offset)
        assert_allclose(2 * (found.fit.loglik - held.fit(tol=1e-13).llf), CUTOFF, rtol=1e-8)
    assert list(found.table().index) == ["beta[one]", "beta[age]", "beta[<b>]"]
    assert "<b>" not in found._repr_html_()
    assert_allclose(found["beta[age]"].interval, found.interval[1])


def test_other_parameters_data_levels_and_constants_compile_nothing():
    def run(data, name, level, age):
        fit = je.fit(POISSON, data)
        je.profile(fit, name, level)
        return je.profile(fit, lambda p: jnp.exp(np.array([1, age, 0]) @ p["beta"]) * age).value

    first = run(COUNTS, "beta[one]", 0.95, 1.0)
    with compilations() as made:
        second = run(COUNTS, "beta[age]", 0.9, 2.0)
        run(zoo.counts(seed=2)[0], "beta", 0.9, 0.5)
    assert not made
    assert_allclose(second / first, 2 * np.exp(je.fit(POISSON, COUNTS).params["beta"][1]))


def test_the_curve_is_the_profile():
    curve = je.profile(je.fit(NORMAL, Y), "mu").to_frame()
    exact = ROWS * np.log1p((curve["value"] - Y.mean()) ** 2 / Y.var())
    assert_allclose(curve["deviance"], exact, atol=1e-8)
    assert curve["value"].is_monotonic_increasing
    assert min(curve["deviance"].iloc[[0, -1]]) > CUTOFF


@pytest.mark.usefixtures("either_way")
def test_a_sandwich_scales_the_deviance():
    plain, robust = je.fit(POISSON, COUNTS), je.fit(POISSON, COUNTS, cluster=CLUSTER)
    inflation = (robust.se["beta"][2] / plain.se["beta"][2]) ** 2
    found = je.profile(robust, "beta[2]")
    assert inflation > 1.5
    assert_allclose(found.adjustment, inflation)
    for end in found.interval:
        held = je.fit(POISSON, COUNTS, fixed={"beta[2]": end})
        assert_allclose(2 * (plain.loglik - held.loglik), CUTOFF * inflation, rtol=1e-7)


@pytest.mark.usefixtures("either_way")
def test_weights_fixed_values_and_dropped_rows_are_kept():
    weights, y = np.arange(ROWS + 1) % 3, np.append(Y, np.nan)
    fit = je.fit(NORMAL, y, weights=weights, missing="drop", fixed={"sigma": 2.0})
    expanded, found = np.repeat(Y, weights[:-1]), je.profile(fit).interval
    half = 2.0 * np.sqrt(CUTOFF / len(expanded))
    assert_allclose(found["mu"], expanded.mean() + np.array([-half, half]), rtol=1e-8)
    assert list(found["sigma"]) == [2.0, 2.0]


@pytest.mark.parametrize("square", [0.9, 1.2], ids=["estimate on the edge", "estimate inside"])
@pytest.mark.slow
def test_an_end_on_the_edge_is_reported_as_such(square):
    fit = quietly(je.fit, EXCESS, zoo.with_mean_square(square))
    best = max(square, 1.0)

    def deviance(tau):
        return ROWS * (np.log((1 + tau) / best) + square / (1 + tau) - square / best)

    high = brentq(lambda tau: deviance(tau) - CUTOFF, best - 1, 10)
    found = je.profile(fit, "tau")
    assert list(found.ends) == ["boundary", "closed"]
    assert_allclose(found.interval, [0, high], rtol=1e-7)
    assert_allclose(found.curve.deviance, deviance(found.curve.value), atol=1e-7)
    share = je.profile(fit, lambda p: p["tau"] / (1 + p["tau"]))
    assert list(share.ends) == ["boundary", "closed"]
    assert_allclose(share.interval, [0, high / (1 + high)], atol=1e-7)


@pytest.mark.slow
def test_a_group_with_no_events_gives_an_open_end():
    y = np.where(COUNTS["x"]["<b>"] == 1, 0, COUNTS["y"])
    found = je.profile(quietly(je.fit, POISSON, COUNTS | {"y": y}), "beta[2]")
    assert list(found.ends) == ["open", "closed"]
    assert found.interval[0] == -np.inf
    held = je.fit(POISSON, COUNTS | {"y": y}, fixed={"beta[2]": found.interval[1]})
    assert_allclose(2 * (found.fit.loglik - held.loglik), CUTOFF, rtol=1e-6)
    assert "levels off" in found.message


@pytest.mark.slow
def test_a_cliff_ends_the_interval():
    model = je.Model(lambda p, y: stats.uniform.logpdf(y, 0, p["top"]), {"top": je.positive(9.0)})
    found = je.profile(quietly(je.fit, model, np.abs(Y)), "top")
    assert_allclose(found.interval, np.abs(Y).max() * np.exp([0, CUTOFF / (2 * ROWS)]), rtol=1e-7)
    assert list(found.ends) == ["boundary", "closed"]
    assert "not regular" in found.message


def test_a_better_maximum_is_handed_back():
    model = je.Model(lambda p, y: stats.cauchy.logpdf(y, p["mu"]), {"mu": 0.0})
    y = np.array([-2.3, -2.2, -2.1, 2.0, 2.1, 2.2, 3.5])
    grid = np.linspace(-4, 4, 80001)
    best = grid[np.log1p((y - grid[:, None]) ** 2).sum(axis=1).argmin()]
    fit = je.fit(model, y, start={"mu": -2.0})
    assert fit.params["mu"] < 0 < best
    with pytest.warns(je.FitWarning, match="higher log-likelihood"):
        found = je.profile(fit, "mu")
    assert np.isnan(found.interval).all()
    assert_allclose(found.better.params["mu"], best, atol=1e-4)


@pytest.mark.slow
def test_a_profile_can_be_traced():
    found = jax.jit(lambda y: je.profile(je.fit(NORMAL, y), "mu").interval)(Y)
    assert_allclose(found, zoo.mean_interval(Y), rtol=1e-8)


def test_a_region_is_the_contour_of_the_likelihood():
    fit = je.fit(NORMAL, Y)
    found = je.region(fit, ["mu", "sigma"], level=0.9)
    deviance = [2 * (fit.loglik - zoo.normal_loglik(Y, *point)) for point in found.points]
    assert_allclose(deviance, chi2.ppf(0.9, 2), rtol=1e-8)
    turns = np.diff(np.unwrap(np.arctan2(*(found.points - found.value).T[::-1])))
    assert turns.min() > 0
    assert 6 < turns.sum() < 2 * np.pi


@pytest.mark.usefixtures("either_way")
def test_a_region_profiles_the_other_parameters_out():
    fit = je.fit(POISSON, COUNTS)
    found = je.region(fit, ["beta[age]", "beta[2]"], points=8)
    for age, group in found.points:
        held = je.fit(POISSON, COUNTS, fixed={"beta[age]": age, "beta[2]": group})
        assert_allclose(2 * (fit.loglik - held.loglik), chi2.ppf(0.95, 2), rtol=1e-7)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: je.profile(fit, "sgima"), "Did you mean 'sigma'"),
        (lambda fit: je.profile(fit, "mu", level=95), "between 0 and 1"),
        (lambda fit: je.profile(fit, lambda p: p["mu"] > 0), "real numbers"),
        (lambda fit: je.profile(fit, lambda p: np.log(p["sigma"])), "jax.numpy"),
        (lambda fit: je.profile(fit.params, "mu"), "result of je.fit"),
        (lambda fit: je.profile(fit).curve, "one scalar of one fit"),
        (lambda fit: je.region(fit, "mu"), "two scalars"),
        (lambda fit: je.region(fit, lambda p: [p["mu"], 2 * p["mu"]]), "cannot vary apart"),
    ],
)
def test_bad_requests_are_explained(call, words):
    with pytest.raises(je.ModelError, match=words):
        call(je.fit(NORMAL, Y))
