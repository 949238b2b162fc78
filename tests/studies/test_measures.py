"""The figures and their Monte Carlo errors, against SciPy and against repetition."""

import numpy as np
import pytest
from scipy import stats

from jaxest.studies.joint import measure_jointly
from jaxest.studies.measures import (
    Draws,
    Figure,
    difference,
    kolmogorov,
    measure,
    typical_error,
)
from jaxest.studies.records import gaps


def draws_of(estimate, true=0.0, half_width=None, status=None, period=0.0):
    estimate = np.asarray(estimate, float)
    ends = (None, None) if half_width is None else (estimate - half_width, estimate + half_width)
    status = np.zeros(len(estimate), np.int8) if status is None else np.array(status)
    return Draws(estimate, None, *ends, status, true, period)


@pytest.mark.parametrize("count", [5, 1000, 100_000])
def test_figures_agree_with_scipy(count):
    x = 1e6 + np.random.default_rng(0).gamma(3.0, size=count)
    found = measure(draws_of(x, 1e6 + 2, half_width=2.0), Figure(1.5, 0.0))
    errors = x - (1e6 + 2)
    expected = {
        "bias": errors.mean(),
        "variance": errors.var(ddof=1),
        "mse": np.mean(errors**2),
        "efficiency": 1.5 / errors.var(ddof=1),
        "coverage": np.mean(abs(errors) <= 2),
        "skewness": stats.skew(errors),
        "kurtosis": stats.kurtosis(errors),
    }
    for name, value in expected.items():
        assert getattr(found, name).value == pytest.approx(value, rel=1e-9)
    assert found.bias.mcse == pytest.approx(stats.sem(errors))
    assert found.mse.mcse == pytest.approx(stats.sem(errors**2))
    normal = stats.norm(errors.mean(), errors.std(ddof=1))
    assert found.ks == pytest.approx(stats.kstest(errors, normal.cdf).statistic)


@pytest.mark.parametrize("count", [1, 2, 63, 64, 20_001])
def test_kolmogorov_distance_is_exact_near_the_law_and_with_ties(count):
    x = np.random.default_rng(count).normal(size=count)
    for values in (x, x.round(1)):
        expected = stats.kstest(values, "norm").statistic
        assert kolmogorov(values, stats.norm.cdf) == pytest.approx(expected, abs=1e-14)


def test_monte_carlo_errors_match_the_spread_over_repeated_studies_of_a_skewed_estimator():
    rng, repeats, figures = np.random.default_rng(1), 400, []
    for _ in range(repeats):
        x = rng.beta(2, 6, 4000)
        own, other = draws_of(x, 0.2, 0.2), draws_of(x + rng.normal(0, 0.05, 4000), 0.2)
        found = [*measure(own, Figure(0.01, 0.0)), *difference(own, other)]
        figures.append([figure for figure in found if isinstance(figure, Figure)])
    values, errors = np.transpose(figures)
    np.testing.assert_allclose(errors.mean(1), values.std(1), rtol=4 / np.sqrt(2 * repeats))


def test_only_estimates_are_used_and_only_intervals_count_for_coverage():
    # Converged, boundary, nonregular; then no maximum, not converged, and not a number.
    draws = draws_of([1, 2, 3, 100, 100, np.nan], 0, np.array([5, np.nan, 1, 500, 500, 1]))
    draws = draws_of(draws.estimate, 0.0, draws.high - draws.estimate, [0, 1, 4, 2, 5, 7])
    found = measure(draws, Figure())
    assert (found.replicates, found.used, found.with_interval) == (6, 3, 2)
    assert (found.bias.value, found.coverage.value, found.width) == (2.0, 0.5, 6.0)
    assert np.isnan(found.efficiency.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[np.nan], [1.0], [0.1] * 9, [1e300, -1e300, 0.0]])
def test_degenerate_replicates_give_no_warning_and_no_false_shape(values):
    found = measure(draws_of(values), Figure(1.0, 0.0))
    assert np.isnan(found.ks)
    assert not found.skewness.value > 0


def test_angles_wrap_in_errors_and_coverage():
    found = measure(draws_of([3.0, -3.0, -2.0], np.pi, 0.2, period=2 * np.pi), Figure())
    assert found.bias.value == pytest.approx((np.pi - 2) / 3)
    assert found.coverage.value == pytest.approx(2 / 3)
    across = Draws(np.array([3.1]), None, np.array([3.0]), np.array([-3.0]), [0], -3.1, 2 * np.pi)
    assert across.covered.all()
    assert across.width == pytest.approx(2 * np.pi - 6)


def test_joint_efficiency_sees_what_the_marginals_miss():
    rng = np.random.default_rng(2)
    x = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 50_000) * [1e-9, 1e9]
    bound = np.diag([1e-18, 1e18])
    joint = measure_jointly([draws_of(column) for column in x.T], bound, 0 * bound)
    for found, expected in zip(joint.efficiencies, [1 / 1.5, 1 / 0.5], strict=True):
        assert abs(found.value - expected) < 4 * found.mcse < 0.03 * expected
    assert joint.ks < 0.01
    crossed = [draws_of(x[:, 0]), draws_of(x[:, 0] * rng.choice([-1, 1], len(x)))]
    assert measure_jointly(crossed, bound * np.nan, bound).ks > 0.1


def test_typical_error_exists_for_cauchy_errors():
    found = typical_error(draws_of(np.random.default_rng(3).standard_cauchy(100_000)))
    cap = stats.halfcauchy.ppf(0.95)
    assert abs(found.value - np.log1p(cap**2) / np.pi - 0.05 * cap) < 4 * found.mcse < 0.1


def test_gaps():
    assert gaps([], 5) == [(0, 5)]
    assert gaps([(6, 8), (0, 2), (1, 4), (20, 30)], 10) == [(4, 6), (8, 10)]
    assert gaps([(0, 30)], 10) == []
