"""Studies of the maximum likelihood estimator find what theory says."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from scipy import special

import jaxest as je
from tests.studies.models import NORMAL, TRUTH, assert_near, row


def test_normal_variance_is_biased_and_the_mean_is_efficient():
    study = je.study(NORMAL, TRUTH, n=8, replicates=400_000)
    table = study.table()
    mean, variance = row(table, target="mu"), row(table, target="var")
    assert_near(variance, "bias", -4 / 8)
    assert_near(variance, "variance", 2 * 7 * 4**2 / 8**2)
    assert_near(variance, "skewness", np.sqrt(8 / 7))
    assert_near(variance, "kurtosis", 12 / 7)
    assert_near(mean, "bias", 0)
    assert_near(mean, "efficiency", 1)
    assert_near(mean, "coverage", 2 * special.stdtr(7, special.ndtri(0.975) * np.sqrt(7 / 8)) - 1)
    assert table["crb"].to_list() == pytest.approx([4 / 8, 2 * 4**2 / 8], rel=0.02)
    assert row(study.statuses())["converged"] == 400_000
    data = study.dataset(123)
    fitted = row(study.estimates(), replicate=123, target="mu")
    assert fitted[["estimate", "se"]].to_list() == pytest.approx([data.mean(), data.std() / 8**0.5])


def test_known_parameters_are_held_at_each_cells_truth():
    truths = [TRUTH, {"mu": -5.0, "var": 1.0}]
    targets = {"second": lambda p: p["mu"] ** 2 + p["var"]}
    table = je.study(NORMAL, truths, n=8, known="mu", targets=targets).table()
    assert table["target"].to_list() == ["var", "second"] * 2
    assert table["true"].to_list() == [4, 5, 1, 26]
    for _, found in table.iterrows():
        assert_near(found, "bias", 0)
        assert_near(found, "efficiency", 1)


def test_gamma_shape_is_poor_at_ten_and_near_the_bound_at_a_thousand():
    model = je.Model(
        lambda p, y: stats.gamma.logpdf(y, p["shape"], scale=p["scale"]),
        {"shape": je.positive(1.0), "scale": je.positive(1.0)},
        simulate=lambda key, p, d: p["scale"] * je.random.gamma(key, p["shape"], (d.n,)),
    )
    targets = {"mean": lambda p: p["shape"] * p["scale"]}
    study = je.study(model, {"shape": 2.0, "scale": 1.5}, n=[10, 1000], targets=targets)
    table = study.table()
    small, large = (row(table, n=n, target="shape") for n in (10, 1000))
    assert small["bias"] > 20 * small["bias_mcse"]
    assert small["efficiency"] < 0.35
    assert small["ks"] > 0.1
    assert large["crb"] == pytest.approx(2 / (2 * special.polygamma(1, 2) - 1) / 1000, rel=0.02)
    assert_near(large, "efficiency", 0.99)
    assert_near(large, "coverage", 0.95)
    # The estimate of shape times scale is the sample mean, which attains its bound at any n.
    mean = row(table, n=10, target="mean")
    assert mean["crb"] == pytest.approx(2 * 1.5**2 / 10, rel=0.02)
    assert_near(mean, "efficiency", 1)
    assert_near(row(table, n=1000, target="mean"), "coverage", 0.95)
    verdicts = study.verdicts()
    shape = row(verdicts, target="shape")
    assert set(shape[["consistent", "unbiased", "normal", "efficient", "covering"]]) == {"yes"}
    assert set(row(verdicts, target="(joint)")[["normal", "efficient"]]) == {"yes"}
    assert_near(row(verdicts, target="mean"), "rate", 0.5)


def test_uniform_maximum_is_consistent_not_normal_and_has_no_bound():
    model = je.Model(
        lambda p, y: stats.uniform.logpdf(y, 0.0, p["theta"]),
        {"theta": je.positive(10.0)},
        simulate=lambda key, p, d: p["theta"] * je.random.uniform(key, (d.n,)),
    )
    study = je.study(model, {"theta": 3.0}, n=[10, 80], replicates=2000)
    data = je.simulate(model, {"theta": 3.0}, n=10, replicates=2000)
    np.testing.assert_allclose(study.cell(n=10).draws().estimate, data.max(axis=1), rtol=1e-6)
    for theta in (data[0].max() * 0.99, 3.5):
        only_the_maximum = np.append(np.full(9, 0.01), data[0].max())
        values = [je.loglik(model, {"theta": theta}, y) for y in (data[0], only_the_maximum)]
        assert values[0] == values[1]
    table = study.table()
    for n in (10, 80):
        assert_near(row(table, n=n), "mse", 2 * 3**2 / ((n + 1) * (n + 2)))
    assert table["crb"].isna().all()
    assert (study.statuses()["nonregular"] == 2000).all()
    verdicts = row(study.verdicts())
    assert verdicts[["consistent", "unbiased", "normal"]].to_list() == ["yes", "yes", "no"]
    assert_near(verdicts, "rate", np.log(81 / 11) / np.log(8))
    assert "No bound is quoted" in study.summary()


def test_a_sinusoid_leaves_its_bounds_below_a_threshold_unless_started_at_the_truth():
    n, time = 32, np.arange(32.0)

    def signal(p, t):
        return p["amplitude"] * jnp.exp(1j * (p["frequency"] * t + p["phase"]))

    def loglik(p, obs):
        residual = obs["y"] - signal(p, obs["t"])
        return -(residual.real**2 + residual.imag**2)

    def simulate(key, p, design):
        real, imaginary = je.random.normal(key, (2, n)) / np.sqrt(2)
        return {"y": signal(p, design["t"]) + real + 1j * imaginary}

    def start(data):
        spectrum = jnp.fft.fft(data["y"], 8 * n)
        peak = jnp.argmax(jnp.abs(spectrum))
        return {"frequency": 2 * np.pi * peak / (8 * n), "phase": jnp.angle(spectrum[peak])}

    params = {"amplitude": je.positive(1.0), "frequency": je.periodic(0), "phase": je.periodic(0)}
    model = je.Model(loglik, params, simulate=simulate, start=start)
    # The phase is next to the cut, so that half of its estimates wrap.
    truths = [{"amplitude": a, "frequency": 1.0, "phase": 3.14} for a in (3.0, 0.45)]
    estimators = {"fft": je.MLE(), "truth": je.MLE(start="truth")}
    options = {"design": {"t": time}, "known": "amplitude", "replicates": 3000}
    table = je.study(model, truths, estimators=estimators, **options).table()
    bounds = {"frequency": 6 / (n * (n * n - 1)), "phase": (2 * n - 1) / (n * (n + 1))}
    for target, bound in bounds.items():
        strong, weak = (row(table, truth=i, estimator="fft", target=target) for i in (0, 1))
        assert strong["crb"] == pytest.approx(bound / 3.0**2, rel=0.02)
        assert_near(strong, "efficiency", 1)
        assert_near(strong, "coverage", 0.95)
        assert weak["mse"] > (100 if target == "frequency" else 1.8) * weak["crb"]
    hidden = row(table, truth=1, estimator="truth", target="frequency")
    assert hidden["mse"] < 3 * hidden["crb"]
