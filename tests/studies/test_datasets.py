"""Replicate i is the same dataset however it is asked for."""

import traceback
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxest as je
from benchmarks.harness import compilations
from jaxest.engine import plans
from tests.studies.models import CLOSED_FORMS, NORMAL, TRUTH

LINE = je.Model(
    lambda p, obs: -0.5 * (obs["y"] - p["slope"] * obs["x"]) ** 2,
    {"slope": 0.0},
    simulate=lambda key, p, d: {
        "y": p["slope"] * d["x"] + d.settings["noise"] * je.random.t(key, 5.0, (d.n,))
    },
)
LINE_AT = {"design": {"x": np.arange(6.0)}, "settings": {"noise": 2.0}, "seed": 3}


def same(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-13)


def test_simulate_replicate_and_study_see_the_same_datasets():
    datasets = je.simulate(NORMAL, TRUTH, n=8, seed=5, replicates=3000)
    assert datasets.shape == (3000, 8)
    same(je.simulate(NORMAL, TRUTH, n=8, seed=5), datasets[0])
    same(je.replicate(NORMAL, jnp.max, TRUTH, n=8, seed=5, replicates=70), datasets[:70].max(1))
    truths = [{"mu": 0.0, "var": 1.0}, {"var": 4, "mu": 1}]
    study = je.study(NORMAL, truths, n=8, seed=5, replicates=3000, estimators=CLOSED_FORMS)
    same(study.dataset(2999, truth=1), datasets[2999])
    same(study.cell(mu=1.0).draws("var", "n").estimate, datasets.var(axis=1))


@pytest.mark.parametrize(("chunk", "threads"), [(1, 1), (7, 3)])
def test_data_do_not_depend_on_chunks_threads_or_count(chunk, threads):
    usual = je.simulate(LINE, {"slope": 1.0}, replicates=500, **LINE_AT)
    with plans.using(plans.Hardware((jax.devices()[0],) * threads), chunk=chunk):
        other = je.simulate(LINE, {"slope": 1.0}, replicates=45, **LINE_AT)
    same(other["y"], usual["y"][:45])
    same(other["x"], np.tile(np.arange(6.0), (45, 1)))


def test_seeds_cells_and_replicates_draw_independent_streams():
    def noise(mu, seed):
        return je.simulate(NORMAL, {"mu": mu, "var": 1.0}, n=8, seed=seed, replicates=2000) - mu

    streams = [noise(0.0, 0), noise(0.0, 1), noise(1.0, 0), noise(0.0, jax.random.key(0))]
    streams.append(np.roll(streams[0], 1, axis=0))
    correlations = np.corrcoef([stream.ravel() for stream in streams]) - np.eye(5)
    assert np.abs(correlations).max() < 4 / np.sqrt(16_000)
    assert stats.kstest(streams[0].ravel(), "norm").pvalue > 1e-3


def test_a_new_seed_truth_or_count_compiles_nothing():
    je.study(NORMAL, TRUTH, n=8, replicates=10).summary()
    with compilations() as made:
        je.study(NORMAL, {"mu": -3.0, "var": 0.5}, n=8, replicates=9000, seed=99).summary()
    assert not made


@pytest.mark.slow
def test_a_variable_that_has_changed_is_read_again():
    def simulate(key, p, design):
        return shift + 0 * je.random.normal(key, (design.n,))

    def scaled(data):
        return scale * data[0]

    def prior(key):
        return {"mu": shift, "var": 0.0}

    model = replace(NORMAL, simulate=simulate)
    options = {"n": 2, "replicates": 3}
    for shift, scale in [(1.0, 1.0), (2.0, 1.0), (2.0, 5.0), (1.0, 1.0)]:
        study = je.study(model, TRUTH, estimators={}, statistics={"s": scaled}, **options)
        same(study.statistics()["mean"], shift * scale)
        same(study.dataset(0), shift)
        same(je.simulate(NORMAL, prior, **options), shift)
        same(je.simulate(model, TRUTH, **options), shift)
        same(je.replicate(model, scaled, TRUTH, **options), shift * scale)
    shift = 2.0
    with compilations() as made:
        same(je.replicate(model, scaled, TRUTH, **options), 2.0)
    assert not made


@pytest.mark.parametrize("call", [je.study, je.simulate])
def test_a_mistake_in_the_simulator_gives_a_short_traceback(call):
    model = replace(NORMAL, simulate=lambda key, p, d: np.exp(p["mu"]))
    with pytest.raises(je.ModelError, match=r"(?s)jnp.log for np.log.*np.exp\(p") as caught:
        call(model, TRUTH, n=8)
    assert len("".join(traceback.format_exception(caught.value)).splitlines()) < 15


def test_replicate_passes_the_keywords_that_a_function_declares():
    def function(data, key, level, truth, design):
        own = je.random.normal(key, (design.n,))
        return {"pivot": (data - truth["mu"]) / 2, "own": own, "level": level}

    found = je.replicate(NORMAL, function, TRUTH, n=8, replicates=2000, level=0.8)
    assert stats.kstest(found["pivot"].ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(found["pivot"].ravel(), found["own"].ravel())[0, 1]) < 4 / 16_000**0.5
    assert (found["level"] == 0.8).all()


def test_replicate_on_the_host_gives_nan_where_the_function_raises():
    def first_if_positive(data):
        if data[0] < 0:
            raise ValueError
        return float(data[0])

    first = je.simulate(NORMAL, TRUTH, n=8, replicates=50)[:, 0]
    found = je.replicate(NORMAL, je.on_host(first_if_positive), TRUTH, n=8, replicates=50)
    same(found, np.where(first < 0, np.nan, first))


def test_normal_samples_have_the_textbook_distributions():
    def summaries(data):
        return data.mean(), data.var(ddof=1), data[:3].var(ddof=1) / data[3:].var(ddof=1)

    mean, variance, ratio = je.replicate(NORMAL, summaries, TRUTH, n=8, replicates=40_000)
    studentised = (mean - 1) / np.sqrt(variance / 8)
    assert stats.kstest(7 * variance / 4, stats.chi2(7).cdf).pvalue > 1e-3
    assert stats.kstest(studentised, stats.t(7).cdf).pvalue > 1e-3
    assert stats.kstest(studentised, stats.norm.cdf).pvalue < 1e-6
    assert stats.kstest(ratio, stats.f(2, 4).cdf).pvalue > 1e-3
    counts, *_ = np.histogram2d(stats.rankdata(mean), stats.rankdata(variance), bins=8)
    assert stats.chi2_contingency(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"params": {"mu": 0.0}}, "no value for 'var'"),
        ({"params": {"mu": 0.0, "var": -1.0}}, "'var' must be at least 0"),
        ({"n": None}, "sample size is not known"),
        ({"replicates": 0}, "replicates must be a whole number"),
        ({"replicates": 2.5}, "replicates must be a whole number"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"replicates": 2**32}, "je.replicate"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(je.ModelError, match=message):
        je.simulate(NORMAL, **({"params": TRUTH, "n": 8} | arguments))
