"""Batches: the same results as single fits, however the work is divided."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxest as je
from benchmarks.harness import compilations
from jaxest.engine.batches import Batched
from jaxest.engine.plans import Hardware, using
from tests.fitting.zoo import GAMMA

AMOUNTS = np.random.default_rng(0).gamma(2.0, 1.5, (70, 40))
SHAPES = np.array([scipy.stats.gamma.fit(y, floc=0)[0] for y in AMOUNTS])
CPU = jax.devices("cpu")[0]


@pytest.mark.parametrize(
    "plan",
    [
        {},
        {"chunk": 1},
        {"hardware": Hardware((CPU,) * 3), "chunk": 4},
        {"hardware": Hardware((CPU, CPU), memory=2**17)},
    ],
    ids=["default", "one at a time", "three threads", "as on two GPUs"],
)
def test_any_plan_gives_scipys_estimates(plan):
    with using(**plan):
        assert_allclose(je.fit_many(GAMMA, AMOUNTS).params["shape"], SHAPES, rtol=1e-8)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("place", [np.asarray, jax.device_put])
def test_a_gpus_plan_returns_every_item_in_its_place(place, by_column):
    items = np.random.default_rng(0).normal(size=(203, 2, 3))
    products = Batched(lambda x, a: (a * x, x.sum() > 0), by_column=by_column)
    with using(Hardware((CPU,) * 4, memory=2**17)):
        doubled, positive = products(place(items), 2.0)
    np.testing.assert_array_equal(doubled, 2 * items)
    np.testing.assert_array_equal(positive, items.sum(axis=(1, 2)) > 0)
    assert doubled.flags.f_contiguous == by_column


def test_several_devices_share_the_work():
    program = """
import jax, numpy as np
from jaxest.engine.batches import Batched
from jaxest.engine.plans import default_hardware, using
assert len(set(default_hardware().workers)) == 3
squares, items = Batched(lambda x, a: a * x @ x), np.arange(3000.0).reshape(1000, 3)
with using(chunk=8):
    np.testing.assert_array_equal(squares(items, 2.0), 2 * (items**2).sum(axis=1))
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | flags, check=True)


def test_new_data_and_a_new_count_compile_nothing():
    je.fit_many(GAMMA, AMOUNTS)
    je.fit(GAMMA, AMOUNTS[0])
    with compilations() as compiled:
        je.fit_many(GAMMA, 2 * AMOUNTS[:33], start={"shape": 3.0})
        je.fit(GAMMA, AMOUNTS[1, :37], start={"scale": 2.0})
    assert not compiled


def test_many_lengths_compile_a_few_times_and_match_scipy():
    rng = np.random.default_rng(1)
    datasets = [rng.gamma(2.0, 1.5, n) for n in rng.permutation(np.arange(10, 510))]
    with compilations() as compiled:
        fits = je.fit_many(GAMMA, datasets)
    assert 0 < len(compiled) <= 5
    assert list(fits.nobs) == list(map(len, datasets))
    shapes = [scipy.stats.gamma.fit(y, floc=0)[0] for y in datasets]
    assert_allclose(fits.params["shape"], shapes, rtol=1e-8)


def test_each_dataset_can_have_its_own_fixed_value():
    shapes = np.linspace(1.0, 3.0, len(AMOUNTS))
    fits = je.fit_many(GAMMA, AMOUNTS, fixed={"shape": shapes})
    assert_allclose(fits.params["scale"], AMOUNTS.mean(axis=1) / shapes)
    assert_allclose(fits.se["scale"], fits.params["scale"] / np.sqrt(40 * shapes), rtol=1e-6)


def test_one_of_a_batch_is_a_fit():
    one, alone = je.fit_many(GAMMA, AMOUNTS)[-2], je.fit(GAMMA, AMOUNTS[-2])
    assert (one.status, one.nobs) == ("converged", 40)
    assert_allclose(one.cov, alone.cov, rtol=1e-6)
    assert_allclose(one.conf_int()["shape"], alone.conf_int()["shape"], rtol=1e-6)


def test_a_dataset_beyond_memory_is_refused_before_it_is_made():
    vast = Batched(lambda x: (x * jax.numpy.ones(10**13)).sum())
    with pytest.raises(je.ModelError, match=r"one dataset needs.*limit here is"):
        vast(np.ones(2))


def test_a_change_to_what_the_likelihood_reads_is_seen():
    shift, scales = 0.0, np.ones(1)
    model = je.Model(lambda p, y: -(((y - p["mu"] - shift) / scales[0]) ** 2) / 2, {"mu": 0.0})
    y = np.arange(4.0)
    assert je.fit(model, y).params["mu"] == pytest.approx(1.5)
    shift, scales[0] = 1.0, 2.0
    fit = je.fit(model, y)
    assert_allclose([fit.params["mu"], fit.se["mu"]], [0.5, 1.0])
    scales[0] = 4.0
    assert_allclose(je.observed_information(model, fit.params, y), [[0.25]])
