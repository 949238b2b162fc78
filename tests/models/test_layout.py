"""Layouts: names, transforms with any entries held, and intervals."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxest as je
from jaxest.models import default_values, layout_of, read_values

COV = np.array([[4.0, 1.0, -0.5], [1.0, 2.0, 0.3], [-0.5, 0.3, 1.0]])
DECLARED = {
    "beta": je.real([1.0, -2.0], labels=["one", "age"]),
    "sigma": je.positive(2.0),
    "box": je.interval([0.3, 4.0, -3.0], [-1, 1, -np.inf], [1, np.inf, 2]),
    "w": je.simplex([0.1, 0.2, 0.3, 0.4]),
    "moves": je.simplex([[0.9, 0.1], [0.3, 0.7]]),
    "cuts": je.ordered([-1.0, 0.5, 2.0, 2.5]),
    "cov": je.covariance(COV),
    "phase": je.periodic(1.0, 2 * np.pi),
}


def model_of(**params):
    return je.Model(lambda p, y: 0.0, params)


MODEL = model_of(**DECLARED)


def test_names_and_free_coordinates():
    layout = layout_of(
        model_of(b=DECLARED["beta"], w=DECLARED["w"], c=je.covariance(np.eye(2))), ["b[0]", "w[3]"]
    )
    assert layout.names == (
        "b[one]",
        "b[age]",
        "w[0]",
        "w[1]",
        "w[2]",
        "w[3]",
        "c[0,0]",
        "c[0,1]",
        "c[1,1]",
    )
    assert layout.free_names == ("b[age]", "w[0]", "w[1]", "c[0,0]", "c[0,1]", "c[1,1]")
    assert layout.positions("c[1, 0]") == layout.positions("c[0,1]") == range(7, 8)
    assert layout.edge_signs.tolist() == [[0, 0], [1, 1], [1, 1], [1, 0], [0, 0], [1, 0]]
    with pytest.raises(je.ModelError, match=r"no parameter 'b\[aeg\]'. Did you mean 'b\[age\]'"):
        layout.positions("b[aeg]")


def test_layouts_compare_by_value():
    layout = layout_of(MODEL, ["sigma"])
    twin = pickle.loads(pickle.dumps(layout_of(model_of(**DECLARED), layout.held)))
    assert {layout: 1}[twin] == 1
    assert layout != layout_of(MODEL)


@pytest.mark.parametrize("name", DECLARED)
def test_every_pattern_of_held_entries(name):
    model = model_of(x=DECLARED[name])
    values, rng = default_values(model), np.random.default_rng(0)
    for pattern in itertools.product([False, True], repeat=len(values)):
        layout = layout_of(model, np.array(pattern))
        u = layout.unconstrain(values)
        assert u.shape == (len(layout.free_names),) == layout.edge_signs.shape[:1]
        np.testing.assert_allclose(layout.flatten(layout.constrain(u, values)), values, rtol=1e-12)
        # Small moves: held variances and covariances together can rule out distant points.
        moved = u + 0.05 * rng.normal(size=(5, len(u)))
        params = layout.constrain(moved, values)
        entries, _ = read_values(model, params, what="p", complete=True, allow_edge=False, batch=5)
        assert (entries[:, layout.held] == values[layout.held]).all()
        np.testing.assert_allclose(layout.unconstrain(entries), moved, atol=1e-10)
        np.testing.assert_allclose(layout.from_free(entries[:, layout.free_index], values), entries)


@pytest.mark.parametrize(
    "held", [(), ("beta[age]", "w[1]", "cuts[1]", "cuts[3]", "cov[1,1]", "cov[0,2]")]
)
def test_traced_transforms_match_numpy_and_finite_differences(held):
    layout, values = layout_of(MODEL, held), default_values(MODEL)
    u = layout.unconstrain(values)

    def entries(u):
        return layout.flatten(layout.constrain(u, values))

    traced, slope = jax.jit(lambda v: (layout.unconstrain(v), jax.jacfwd(entries)(u)))(values)
    steps = 1e-6 * np.eye(len(u))
    np.testing.assert_allclose(traced, u, atol=1e-12)
    np.testing.assert_allclose(slope.T, (entries(u + steps) - entries(u - steps)) / 2e-6, atol=1e-7)


def test_long_simplex_and_ordered_vectors_round_trip():
    model = model_of(w=je.simplex(np.arange(1, 21) / 210), c=je.ordered(np.arange(20.0) ** 2 + 1))
    layout, values = layout_of(model), default_values(model)
    np.testing.assert_allclose(
        layout.flatten(layout.constrain(layout.unconstrain(values), values)), values
    )


@pytest.mark.parametrize(
    "fixed",
    [
        {"w[0]": 0.95},
        {"w[2]": 0.0},
        {"cuts[0]": 0.5},
        {"cuts[3]": -7.0},
        {"cuts[0]": 10.0, "cuts[3]": 10.1},
        {"cov[0,1]": 30.0},
        {"cov[1,1]": 1e-3},
        {"cov[1,1]": 1.0, "cov[0,1]": 50.0},
        {"cov[0,0]": 1, "cov[1,1]": 1, "cov[2,2]": 1, "cov[0,1]": 0.9, "cov[0,2]": 0.9},
    ],
)
def test_a_conflicting_start_is_moved(fixed):
    layout, values = layout_of(MODEL, fixed), default_values(MODEL)
    for name, value in fixed.items():
        values[layout.positions(name)] = value
    u = layout.unconstrain(values)
    assert np.abs(u).max() < 10
    moved, _ = read_values(
        MODEL, layout.constrain(u, values), what="p", complete=True, allow_edge=True
    )
    read, mask = read_values(MODEL, fixed, what="fixed", complete=False, allow_edge=True)
    np.testing.assert_allclose(read, moved)
    assert (mask == layout.held).all()
    assert (read[mask] == values[mask]).all()


def test_wald_intervals_use_the_log_and_logit_scales():
    layout = layout_of(model_of(a=0.0, s=je.positive(1.0), p=je.interval(0.5, 0, 1)))
    ends = layout.interval(np.array([1.0, 2.0, 0.1]), np.array([0.5, 3.0, 0.2]), 2.0)
    odds = np.exp(np.array([-1, 1]) * 0.4 / 0.09) / 9
    np.testing.assert_allclose(ends, [[0, 2], 2 * np.exp([-3, 3]), odds / (1 + odds)])
    edge = layout.interval(np.array([1.0, 0.0, 1.0]), np.array([np.nan, 0.0, 0.0]), 2.0)
    np.testing.assert_array_equal(edge, [[np.nan] * 2, [0, 0], [1, 1]])


def test_angles_wrap():
    layout = layout_of(model_of(a=0.0, t=je.periodic([0.0, 0.0], 360)))
    assert layout.wrap(np.array([500.0, -180.0, 550.0])).tolist() == [500, 180, -170]
    assert layout.difference(np.array([9.0, 179, 0]), np.array([0.0, -179, 1])).tolist() == [
        9,
        -2,
        -1,
    ]


def test_values_are_read_by_label_by_batch_and_under_grad():
    options = {"what": "start", "complete": False, "allow_edge": False}
    given = {"beta": pd.Series({"age": 5.0, "one": 6.0}), "sigma": [1, 2, 3]}
    values, mask = read_values(MODEL, given, batch=3, **options)
    assert values[:, :3].tolist() == [[6, 5, 1], [6, 5, 2], [6, 5, 3]]
    assert mask.sum() == 3
    slope = jax.grad(lambda s: jnp.sum(read_values(MODEL, {"sigma": s}, **options)[0] ** 2))
    assert jax.jit(slope)(3.0) == 6


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sigam": 1.0}, "no parameter 'sigam'. Did you mean 'sigma'"),
        ({"sigma": -1.0}, "'sigma' must be above 0, but is -1"),
        ({"sigma": 0.0}, "'sigma' must be above 0"),
        ({"sigma": "big"}, "must be a real number"),
        ({"beta": [1.0]}, r"shape \(1,\), but must have shape \(2,\)"),
        ({"beta[0]": np.nan}, "must be finite"),
        ({"beta": [1, 2], "beta[age]": 1}, "twice"),
        ({"w[0]": 0.7, "w[1]": 0.7}, "'w' must"),
        ({"cuts[0]": 2, "cuts[2]": 1}, "must increase"),
        ({"cov": np.triu(COV)}, "symmetric"),
        ({"cov[0,0]": 1, "cov[1,1]": 1, "cov[0,1]": 2}, "positive definite"),
        ([1.0], "must be a dict"),
    ],
)
def test_bad_values_are_named(given, message):
    with pytest.raises(je.ModelError, match=message):
        read_values(MODEL, given, what="start", complete=False, allow_edge=False)


def test_a_complete_set_names_what_is_absent():
    with pytest.raises(
        je.ModelError, match=r"truth has no value for 'beta\[age\]', 'sigma', 'box'"
    ):
        read_values(MODEL, {"beta[0]": 1}, what="truth", complete=True, allow_edge=True)
