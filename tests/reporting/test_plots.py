"""What the plots draw, against NumPy, SciPy and the normal law's closed forms."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxest as je
from tests.inference import zoo
from tests.reporting.reading import (
    ODD,
    REPLICATES,
    SIZES,
    VARIANCES,
    band,
    estimates,
    line,
    shown,
    with_estimates,
)

# The bound is an average over simulated rows.
BOUND = 0.02


@pytest.mark.parametrize(
    ("plot", "measure"),
    [
        (je.plot.mse, lambda e: np.mean(e**2)),
        (je.plot.variance, lambda e: np.var(e, ddof=1)),
        (je.plot.bias, np.mean),
    ],
)
def test_a_figure_against_n(study, ax, plot, measure):
    assert plot(study, "var", var=4.0, ax=ax) is ax
    errors = [estimates(study, "n", "var", n=n, var=4.0) - 4 for n in SIZES]
    assert_allclose(ax.lines[0].get_xydata().T, [SIZES, [measure(e) for e in errors]])


def test_the_band_is_two_errors_and_the_bound_is_the_closed_form(study, ax):
    je.plot.mse(study, "var", "n", against="var", n=20, ax=ax)
    squares = (estimates(study, "n", "var", n=20, var=4.0) - 4) ** 2
    assert_allclose(band(ax, 4.0), squares.mean() + np.array([-2, 2]) * stats.sem(squares))
    (bound,) = [one.get_xydata().T for one in ax.lines if one.get_gid() == "bound"]
    assert_allclose(bound, [VARIANCES, 2 * np.square(VARIANCES) / 20], rtol=BOUND)
    assert (ax.get_title(), ax.get_xlabel()) == ("var at n = 20", "true var")


def test_what_else_varies_gets_a_line_each(study, ax):
    je.plot.efficiency(study, "mu", "z", ax=ax)
    for var in VARIANCES:
        ratios = [var / n / estimates(study, "z", "mu", n=n, var=var).var(ddof=1) for n in SIZES]
        assert_allclose(line(ax, f"var = {var:g}")[1], ratios, rtol=BOUND)


def test_coverage_is_that_of_students_law(study, ax):
    je.plot.coverage(study, "mu", var=1.0, ax=ax)
    exact = 1 - 2 * stats.t.sf(stats.norm.ppf(0.975), np.array(SIZES) - 1)
    assert (abs(line(ax, "z")[1] - exact) < 4 * np.sqrt(exact * (1 - exact) / REPLICATES)).all()
    assert_allclose(line(ax, "nominal")[1], 0.95)
    assert "No intervals from n" in shown(ax)


def test_failures_are_drawn_and_noted(study, ax):
    lost = np.isnan(estimates(study, ODD, "mu", n=20, var=1.0))
    assert 0 < lost.mean() < 0.5
    assert_allclose(line(je.plot.failures(study, "mu", var=1.0, ax=ax), " _a")[1], [1, lost.mean()])
    ax.clear()
    je.plot.standardised(study, "mu", ODD, n=20, var=1.0, ax=ax)
    assert f"{lost.sum()} of {REPLICATES} replicates failed" in shown(ax)


def test_an_estimator_that_never_answered_in_one_cell_gains_no_targets(study, ax):
    je.plot.failures(study, "var", var=1.0, ax=ax)
    assert [one.get_label() for one in ax.lines] == ["n"]


def test_a_statistic_is_its_mean(study, ax):
    je.plot.statistic(study, n=5, ax=ax)
    shares = [np.mean(estimates(study, "n", "mu", n=5, var=var) > 1.5) for var in VARIANCES]
    assert_allclose(ax.lines[0].get_xydata().T, [VARIANCES, shares])


@pytest.mark.parametrize(
    ("by", "scale"),
    [
        ("bound", lambda rows: (rows.estimate - 1) / np.sqrt(4 / 5)),
        ("sd", lambda rows: stats.zscore(rows.estimate, ddof=1)),
        ("se", lambda rows: (rows.estimate - 1) / rows.se),
        (lambda estimate, true, n: n * (estimate - true), lambda rows: 5 * (rows.estimate - 1)),
    ],
)
def test_qq_sets_each_rank_against_the_laws_quantile(study, ax, by, scale):
    law = stats.t(4)
    x, y = line(je.plot.qq(study, "mu", "z", by=by, law=law, n=5, var=4.0, ax=ax), "n = 5")
    ranks = law.cdf(x) * REPLICATES - 0.5
    assert_allclose(ranks, ranks.round(), atol=1e-6)
    assert ranks[[0, -1]].round().tolist() == [0, REPLICATES - 1]
    values = np.sort(scale(study.estimates(estimator="z", target="mu", n=5, var=4.0)))
    assert_allclose(y, values[ranks.round().astype(int)], rtol=BOUND if by == "bound" else 1e-9)


def test_the_qq_band_is_that_of_an_order_statistic(ax):
    je.plot.qq(np.linspace(0.01, 0.99, 20), law=stats.uniform(), ax=ax)
    assert_allclose(band(ax, 2.5 / 20), stats.beta(3, 18).interval(0.95))


@pytest.fixture(scope="module")
def million(study):
    """Efficient estimates, but for one wild one."""
    z = np.random.default_rng(0).normal(size=(2, 1_000_000))
    z[:, 0] = 1e6
    return with_estimates(study, 0.5, mu=1 + z[0] / np.sqrt(5), var=1 + z[1] * np.sqrt(2 / 5))


def test_the_density_of_efficient_estimates_is_the_curve(million, ax):
    je.plot.standardised(million, "mu", "n", ax=ax)
    density, edges, _ = ax.patches[0].get_data()
    assert_allclose(density, np.diff(stats.norm.cdf(edges)) / np.diff(edges), atol=0.012)
    x, y = line(ax, "standard normal")
    assert_allclose(y, stats.norm.pdf(x))
    assert ax.get_xlim() == (-4, 4)
    assert "out of view" in shown(ax)


def test_discrete_estimates_draw_no_comb(study, ax):
    counts = np.random.default_rng(0).binomial(100, 0.5, 100_000)
    je.plot.standardised(with_estimates(study, mu=counts / 5 - 10), "mu", "n", by="estimate", ax=ax)
    density, edges, _ = ax.patches[0].get_data()
    middles = 5 * (edges[1:] + edges[:-1]) / 2 + 50
    assert_allclose(density, 5 * stats.binom.pmf(middles.round(), 100, 0.5), atol=0.02)


def test_the_bounds_ellipse_has_the_chi_square_radius(study, ax):
    pair = with_estimates(study, mu=np.array([1.0, 1.1, 9, 0.9]), sum=np.array([2.0, 2.1, 2, 1.7]))
    je.plot.scatter(pair, ["mu", "sum"], "n", ax=ax)
    offsets = line(ax, "the bound's 95% ellipse (holds 75.0%)").T - [1, 2]
    precision = np.linalg.inv(np.array([[1, 1], [1, 3]]) / 5)
    distances = np.einsum("pi,ij,pj->p", offsets, precision, offsets)
    assert_allclose(distances, stats.chi2.ppf(0.95, 2), rtol=BOUND)
    assert_allclose(ax.collections[0].get_offsets(), [[1, 2], [1.1, 2.1], [9, 2], [0.9, 1.7]])


def test_the_zip_shows_misses_on_each_side_in_proportion(million, ax):
    je.plot.intervals(million, "mu", "n", ax=ax)
    misses, hits = (np.array(lines.get_segments()) for lines in ax.collections[:2])
    tail = stats.norm.sf(0.5 * np.sqrt(5))
    assert abs(np.sum(misses[:, 1, 0] < 1) - 200 * tail) < 1
    assert abs(np.sum(misses[:, 0, 0] > 1) - 200 * tail) < 1
    assert len(misses) + len(hits) == 200
    assert (np.diff(abs(hits[:, :, 0].mean(axis=1) - 1)) > 0).all()
    assert hits[:, 0, 1].max() < 100 * (1 - 2 * tail) < misses[:, 0, 1].min()
    assert f"miss: {tail:.1%} below, {tail:.1%} above" in shown(ax)


@pytest.mark.parametrize(
    ("plot", "target"),
    [(je.plot.qq, "mu"), (je.plot.scatter, ["mu", "var"]), (je.plot.intervals, "mu")],
)
def test_a_million_replicates_make_a_small_readable_file(million, ax, plot, target):
    plot(million, target, "n", ax=ax).figure.savefig(file := io.BytesIO(), format="svg")
    assert len(file.getvalue()) < 200_000
    assert np.abs(ax.get_xlim()).max() < 10
    assert np.abs(ax.get_ylim()).max() < 200


def test_names_stay_text(study, ax):
    assert ODD in shown(je.plot.mse(study, "mu", var=1.0, ax=ax))
    ax.clear()
    assert f"mu by {ODD}" in shown(je.plot.qq(study, "mu", ODD, var=1.0, ax=ax))


def test_cells_may_be_chosen_through_settings(study, ax):
    je.plot.intervals(study, "mu", "z", settings={"n": 20, "var": 4.0}, ax=ax)
    assert ax.get_title() == "mu by z at n = 20, var = 4"


def test_without_axes_it_makes_one_figure_and_changes_no_setting(study):
    plt.switch_backend("agg")
    settings, figures = dict(plt.rcParams), plt.get_fignums()
    ax = je.plot.bias(study, "mu")
    assert plt.get_fignums() == [*figures, ax.figure.number]
    plt.close(ax.figure)
    assert dict(plt.rcParams) == settings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: je.plot.mse(s), "say which target"),
        (lambda s: je.plot.mse(s, "nu"), "no target 'nu'"),
        (lambda s: je.plot.mse(s, "mu", n=7), "no cell has n=7"),
        (lambda s: je.plot.mse(s.table()), "not a DataFrame"),
        (lambda s: je.plot.mse(s, "mu", ax=[]), "one matplotlib Axes"),
        (lambda s: je.plot.qq(s, "mu", "z"), "pass var= one of"),
        (lambda s: je.plot.qq(s, "mu", "z", law=stats.t), "one SciPy law"),
        (lambda s: je.plot.qq(s, "mu", "n", by="se", var=1.0), "no standard errors"),
        (lambda s: je.plot.intervals(s, "mu", "n", n=5, var=1.0), "gives no intervals"),
        (lambda s: je.plot.scatter(s, "mu", n=5, var=1.0), "which two targets"),
        (lambda s: je.plot.profile(s), "what je.profile returns"),
        (lambda s: je.plot.region("mu"), "what je.region returns"),
    ],
)
def test_a_bad_call_is_explained_and_opens_no_figure(study, call, message):
    figures = plt.get_fignums()
    with pytest.raises(je.ModelError, match=message):
        call(study)
    assert plt.get_fignums() == figures


def deviance(mu, sigma):
    top = zoo.normal_loglik(zoo.Y, zoo.Y.mean(), zoo.Y.std())
    return 2 * (top - stats.norm.logpdf(zoo.Y[:, None], mu, sigma).sum(axis=0))


def test_a_profile_and_a_region_lie_on_the_normal_deviance(ax):
    fit = je.fit(zoo.NORMAL, zoo.Y)
    sigma, height = line(je.plot.profile(je.profile(fit, "sigma"), ax=ax), "profile")
    assert_allclose(height, deviance(zoo.Y.mean(), sigma), atol=1e-5)
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose(deviance(zoo.Y.mean(), shaded), zoo.CUTOFF, atol=1e-5)
    ax.clear()
    je.plot.region(je.region(fit, ["mu", "sigma"], 0.9, points=8), ax=ax)
    assert_allclose(deviance(*line(ax, "90% region")), stats.chi2.ppf(0.9, 2), atol=1e-5)
