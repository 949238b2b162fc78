"""Several estimators, statistics, settings, grids of truths, priors and wrong models."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxest as je
from tests.studies.models import CLOSED_FORMS, NORMAL, TRUTH, assert_near, by_n, row


def test_dividing_by_n_beats_n_less_one_in_mse():
    study = je.study(NORMAL, TRUTH, n=8, replicates=40_000, estimators=CLOSED_FORMS)
    table = study.table()
    assert list(zip(table["estimator"], table["target"], strict=True)) == [
        *[("n", "mu"), ("n", "var"), ("n-1", "var"), ("z", "mu")]
    ]
    np.testing.assert_allclose(table["mse"], table["bias"] ** 2 + table["variance"] * (1 - 1 / 4e4))
    by_eight, by_seven = 4**2 * 15 / 64, 4**2 * 2 / 7
    assert_near(row(table, estimator="n", target="var"), "mse", by_eight)
    assert_near(row(table, estimator="z"), "coverage", 1 - 2 * stats.t(7).sf(1.959964))
    paired = row(study.compare(), estimator="n-1", against="n")
    assert_near(paired, "mse_difference", by_seven - by_eight)
    assert_near(paired, "mse_ratio", by_seven / by_eight)
    assert paired["mse_difference_mcse"] < 0.5 * row(table, estimator="n-1")["mse_mcse"]
    assert row(study.compare("n-1"), target="var")["mse_difference"] == -paired["mse_difference"]


def test_failures_on_the_host_are_counted_shown_and_left_out_of_pairs():
    def picky(data):
        if data[0] > 2:
            raise ValueError("too <large>")
        data -= 100
        return {"mu": np.mean(data) + 100}

    estimators = {"jax": by_n, "picky": je.on_host(picky), "never": je.on_host(lambda data: 1 / 0)}
    statistics = {"first": je.on_host(lambda data: data[0])}
    study = je.study(
        NORMAL, TRUTH, n=8, replicates=300, estimators=estimators, statistics=statistics
    )
    first = je.simulate(NORMAL, TRUTH, n=8, replicates=300)[:, 0]
    np.testing.assert_allclose(study.cell().statistics["first"], first)
    assert study.statuses()["failed"].to_list() == [0, np.sum(first > 2), 300]
    assert study.table()["used"].to_list() == [300, 300, np.sum(first <= 2), 0, 0]
    paired = row(study.compare("jax"), estimator="picky")
    assert paired["pairs"] == np.sum(first <= 2)
    assert paired["mse_difference"] == pytest.approx(0, abs=1e-12)
    assert "ValueError: too <large>" in study.summary()
    assert "too &lt;large&gt;" in study._repr_html_()


def test_a_simulator_that_yields_nan_gives_invalid_and_no_number():
    def holed(key, p, design):
        y = NORMAL.simulate(key, p, design)
        return jnp.where(y > 5, jnp.nan, y)

    estimators = {
        "mle": je.MLE(),
        "blind": lambda data: {"mu": jnp.nanmean(data)},
        "host": je.on_host(lambda data: {"mu": np.nanmean(data)}),
    }
    options = {"n": 8, "replicates": 200, "statistics": {"large": lambda data: data.max() > 3}}
    study = je.study(NORMAL, TRUTH, estimators=estimators, data_from=holed, **options)
    bad = (je.simulate(NORMAL, TRUTH, n=8, replicates=200) > 5).any(axis=1)
    assert 0 < bad.sum() < 200
    each = study.estimates(target="mu")
    assert ((each["status"] == "invalid") == np.tile(bad, 3)).all()
    assert (each["estimate"].isna() == np.tile(bad, 3)).all()
    assert row(study.statistics())["used"] == 200 - bad.sum()
    assert study.table()["crb"].isna().all()


def test_size_and_power_over_settings_and_a_wrong_model():
    def shifted(key, p, design):
        sign = {"up": 1, "down": -1}[design.settings["way"]]
        return NORMAL.simulate(key, p, design) + sign * design.settings["shift"]

    def reject(data, truth):
        return (data.mean() - truth["mu"]) / (2 / np.sqrt(8)) > stats.norm.ppf(0.95)

    statistics = {"reject": reject, "ends": lambda data: {"low": data.min(), "two": data[:2]}}
    settings = {"shift": np.array([0.0, 1.0]), "way": ["up", "down"]}
    study = je.study(
        NORMAL, TRUTH, n=8, settings=settings, estimators={"n": by_n}, statistics=statistics,
        data_from=shifted,
    )  # fmt: skip
    found = study.statistics()
    assert set(found["statistic"]) == {"reject", "ends.low", "ends.two[0]", "ends.two[1]"}
    for shift, way, moved in [(0, "up", 0), (1, "up", 1), (1, "down", -1)]:
        power = stats.norm.sf(stats.norm.ppf(0.95) - moved * np.sqrt(2))
        assert_near(row(found, shift=shift, way=way, statistic="reject"), "mean", power)
        assert_near(row(study.table(), shift=shift, way=way, target="mu"), "bias", moved)
    assert "do not come from the model" in study.summary()
    with pytest.raises(je.ModelError, match="pass way= one of 'up', 'down'"):
        study.dataset(0, shift=1)


def test_risk_over_a_grid_of_truths_and_its_worst_case():
    estimators = {"mean": by_n, "half": lambda data: {"mu": data.mean() / 2}}
    truths = [{"mu": mu, "var": 1.0} for mu in (0.0, 2.0, 1.0)]
    study = je.study(NORMAL, truths, n=8, estimators=estimators)
    table = study.table()
    assert "mu" in table
    assert "var" not in table
    for mu in (0.0, 2.0, 1.0):
        assert_near(row(table, mu=mu, estimator="half"), "mse", 1 / 32 + mu**2 / 4)
    assert row(study.worst_case(), estimator="half")["mu"] == 2
    # Shrinking beats the bound at every truth, and is efficient at none.
    assert (table[table["estimator"] == "half"]["efficiency"] > 3).all()
    assert set(study.verdicts().query("estimator == 'half'")["efficient"]) == {"no"}


def test_the_posterior_mean_has_the_least_bayes_risk():
    def prior(key):
        first, second = jax.random.split(key)
        return {"mu": je.random.normal(first), "var": jnp.where(je.random.bernoulli(second), 8, 24)}

    def posterior(data, truth):
        precision = 1 + 8 / truth["var"]
        return je.Estimate({"mu": data.sum() / truth["var"] / precision}, {"mu": precision**-0.5})

    estimators = {"mle": je.MLE(), "posterior": posterior}
    study = je.study(NORMAL, prior, n=8, known=["var"], estimators=estimators)
    table = study.table()
    assert_near(row(table, estimator="mle"), "mse", (1 + 3) / 2)
    assert_near(row(table, estimator="posterior"), "mse", (1 / 2 + 3 / 4) / 2)
    for name in estimators:
        assert_near(row(table, estimator=name), "coverage", 0.95)
    assert table["crb"].isna().all()
    assert stats.kstest(study.estimates(estimator="mle")["true"], "norm").pvalue > 1e-3


def test_a_prior_makes_no_estimator_look_unbiased_or_not_normal():
    def prior(key):
        mu, log_var = je.random.normal(key, (2,))
        return {"mu": mu, "var": jnp.exp(2 * log_var)}

    # At every truth the mean is exactly normal, and the guess is biased.
    estimators = {"mean": by_n, "guess": lambda data: {"mu": 0.0}}
    study = je.study(NORMAL, prior, n=[8, 128], replicates=2000, estimators=estimators)
    found = study.verdicts()
    assert set(found["normal"]) == {"undecided"}
    assert row(found, estimator="guess")["unbiased"] == "undecided"
    assert found.query("target == 'mu'")["consistent"].to_list() == ["yes", "no"]


def test_counts_that_could_not_be_drawn_are_invalid():
    def simulate(key, p, design):
        return je.random.poisson(key, p["mu"], (design.n,))

    truths = [TRUTH, TRUTH | {"mu": -1.0}]
    options = {"n": 8, "replicates": 20, "estimators": {"n": by_n}, "data_from": simulate}
    assert je.study(NORMAL, truths, **options).statuses()["invalid"].to_list() == [0, 20]


def test_a_size_that_is_called_level_is_not_replaced_in_silence():
    def reject(data, level=0.05):
        return data[0] < level

    with pytest.warns(UserWarning, match="reject declares level=0.05, but is given .* 0.95"):
        je.study(NORMAL, TRUTH, n=8, replicates=10, estimators={}, statistics={"reject": reject})


def test_two_intervals_in_a_list_are_refused_as_ambiguous():
    pair = je.Model(lambda p, y: -((y - p["m"]) ** 2).sum(), {"m": np.zeros(2)})

    def ends(y):
        return je.Estimate({"m": y[0]}, interval={"m": [y[0] - 1, y[0] + 1]})

    with pytest.raises(je.ModelError, match=r"tuple \(low, high\)"):
        je.estimate(pair, np.ones((3, 2)), ends)


def test_verdicts_tell_good_estimators_from_bad_ones():
    estimators = {
        "z": CLOSED_FORMS["z"],
        "median": lambda data: {"mu": jnp.median(data)},
        "first": lambda data: je.Estimate({"mu": data[0]}, se={"mu": 1.0}),
        "offset": lambda data: {"mu": data.mean() + 0.1},
        "cauchy": lambda data: {"mu": (data[0] - 1) / (data[1] - 1)},
        "flaky": lambda data: je.Estimate({"mu": data.mean()}, status=data[0] > data[1]),
    }
    found = je.study(NORMAL, TRUTH, n=[8, 128], estimators=estimators).verdicts()
    answers = found.set_index("estimator").loc[:, "consistent":"covering"]
    assert answers.T.to_dict("list") == {
        "z": ["yes", "yes", "yes", "yes", "yes"],
        "median": ["yes", "yes", "yes", "no", "undecided"],
        "first": ["no", "yes", "yes", "no", "no"],
        "offset": ["no", "no", "yes", "no", "undecided"],
        "cauchy": ["no", "undecided", "no", "no", "undecided"],
        "flaky": ["undecided"] * 5,
    }
    few = je.study(NORMAL, TRUTH, n=8, replicates=30, estimators=CLOSED_FORMS).verdicts(detail=True)
    assert set(few["verdict"]) == {"undecided"}


def test_labels_come_from_the_design_and_never_displace_a_column():
    model = je.Model(
        lambda p, obs: -0.5 * (obs["y"] - obs["x"] @ p["beta"] - p["bias"]) ** 2,
        {"beta": np.zeros(2), "bias": 0.0},
        simulate=lambda key, p, d: {
            "y": d["x"] @ p["beta"] + p["bias"] + je.random.normal(key, (d.n,))
        },
    )
    x = pd.DataFrame({"age": [1.0, -1, 1, -1], "dose": [2.0, 2, -2, -2]})
    truths = [{"beta": {"dose": 2.0, "age": 1.0}, "bias": bias} for bias in (0.0, 5.0)]
    estimators = {
        "ols": lambda d: {"beta[dose]": d["x"][:, 1] @ d["y"] / 16, "bias": d["y"].mean()}
    }
    table = je.study(model, truths, design={"x": x}, estimators=estimators).table()
    assert table["target"].to_list() == ["beta[dose]", "bias"] * 2
    assert table["true_bias"].to_list() == [0, 0, 5, 5]
    assert table["true"].to_list() == [2, 0, 2, 5]
    for _, found in table.iterrows():
        assert_near(found, "bias", 0)
        assert_near(found, "efficiency", 1)


def test_the_progress_bar_shows_only_when_asked_or_watched(capsys):
    je.study(NORMAL, TRUTH, n=8, replicates=50, estimators=CLOSED_FORMS)
    assert capsys.readouterr().err == ""
    je.study(NORMAL, TRUTH, n=8, replicates=50, estimators=CLOSED_FORMS, progress=True)
    assert "replicates" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": []}, "truth must be"),
        ({"truth": [TRUTH, {"mu": 1.0}]}, r"truth\[1\] has no value for 'var'"),
        ({"truth": lambda key: {"mu": 0.0}}, "drawn truth has no value for 'var'"),
        ({"truth": TRUTH | {"mu": [0, 1]}}, r"list of dicts: \[{'mu': value, ...} for"),
        ({"n": []}, "n is empty"),
        ({"n": [8, 0]}, "n must be a whole number"),
        ({"level": 95}, "level must lie between"),
        ({"known": ["sigma"]}, "no parameter 'sigma'"),
        ({"known": {"mu": 0.0}}, "known takes names"),
        ({"known": ["mu", "var"]}, "every parameter is known"),
        ({"settings": {"a": [1, 1.0]}}, "twice"),
        ({"targets": {"mu": lambda p: p["mu"]}}, "has the name of a parameter"),
        ({"targets": {"g": lambda p: p["nu"]}}, "target 'g' reads 'nu'"),
        ({"estimators": [by_n]}, "must be a dict"),
        ({"estimators": {"a": je.MLE}}, r"je.MLE\(\)"),
        ({"estimators": {"a": jnp.mean}}, r"estimators\['a'\].*must return a dict"),
        ({"estimators": {"a": lambda y: {"m": y[0]}}}, "Did you mean 'mu'"),
        ({"estimators": {"a": lambda y: {"mu": y}}}, r"has shape \(8,\)"),
        ({"estimators": {"a": lambda y: {"mu": np.median(y)}}}, "je.on_host"),
        ({"statistics": {"s": lambda y: None}}, "statistic 's' must return"),
        ({"executor": 4}, "executor must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    usual = {"truth": TRUTH, "n": 8, "replicates": 10, "estimators": CLOSED_FORMS}
    with pytest.raises(je.ModelError, match=message):
        je.study(NORMAL, **(usual | arguments))
