"""Designs, and calling a simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxest as je
from jaxest.models import make_design, overlay, simulate_dataset

KEY, PARAMS = jax.random.key(0), {"a": 2.0}


def test_numbers_are_traced_and_the_rest_is_static():
    traces = []

    def simulate(key, p, design):
        traces.append(design.n)
        sign = -1 if design.settings["side"] == "left" else 1
        return {"y": sign * p["a"] * design["x"] + design.settings["shift"]}

    def draw(x, **settings):
        frame = pd.DataFrame({"x": x, "note": ["a", "b"]})
        return run(make_design(design=frame, settings=settings))["y"].tolist()

    run = jax.jit(lambda design: simulate_dataset(simulate, KEY, PARAMS, design))
    assert draw([1, 2], side="left", shift=0.5) == [-1.5, -3.5]
    assert draw([3, 4], side="left", shift=1.0) == [-5, -7]
    assert traces == [2]
    assert draw([3, 4], side="right", shift=1.0) == [7, 9]


def test_a_design_can_be_differentiated_and_made_from_n():
    assert jax.grad(lambda x: make_design(design={"x": x})["x"].prod())(
        np.array([2.0, 3.0])
    ).tolist() == [3, 2]
    assert make_design(1e1, lambda n: {"t": range(n)})["t"].tolist() == list(range(10))


def test_random_columns_lie_over_shared_ones():
    assert overlay({"y": 1}, {"x": 2, "y": 3}) == {"x": 2, "y": 1}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_design(), "Pass n="),
        (lambda: make_design(2.5), "whole number"),
        (lambda: make_design(0), "at least 1"),
        (lambda: make_design(3, {"x": [1, 2]}), "n is 3 but the design has 2 rows"),
        (lambda: make_design(design=np.ones(3)), "Name the array"),
        (lambda: make_design(design={"x": [1], "z": [1, 2]}), "1 rows but design column 'z' has 2"),
        (lambda: make_design(design={"dose": [1]})["dos"], "Did you mean 'dose'"),
        (lambda: make_design(design={"x": [1, None]})["x"], "missing value in row 1"),
        (lambda: make_design(design={"x": ["a"]})["x"], "text"),
        (lambda: make_design(2).settings["rate"], "settings={'rate'"),
    ],
)
def test_a_bad_design_is_named(make, message):
    with pytest.raises((je.ModelError, je.DataError), match=message):
        make()


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        (lambda key, p, design: jnp.zeros(7), r"shape \(7,\).*n = 5.*design\.n"),
        (lambda key, p, design: {"y": p["a"]}, r"'y'.*shape \(\)"),
        (lambda key, p, design: (jnp.zeros(5), jnp.zeros(5)), "a dict of arrays"),
        (lambda key, p, design: np.random.default_rng(0).normal(p["a"], size=5), "NumPy"),
        (lambda key, p, design: p["a"] + np.random.default_rng().normal(size=5), "same noise"),
        (lambda key, p, design: jax.random.normal(KEY, (5,)), "same noise"),
        (lambda key, p, design: jax.random.normal(jax.random.PRNGKey(1), (5,)), "same noise"),
        (lambda p, key, design: jnp.full(5, p["a"]), r"simulate\(key, p, design\), in that order"),
        (lambda key, p, design: jnp.zeros(design["n"]), r"Write design\.n"),
        (lambda key, p: 0.0, r"simulate\(key, p, design\)"),
        (lambda key, p, n: jax.random.normal(key, (n,)), r"design\.n"),
        (je.Model(lambda p, y: y, PARAMS), "simulate="),
    ],
)
def test_a_bad_simulator_is_named(simulate, message):
    with pytest.raises(je.ModelError, match=message):
        jax.eval_shape(lambda p: simulate_dataset(simulate, KEY, p, make_design(5)), PARAMS)
