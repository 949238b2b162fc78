"""Taking one dataset in: containers, types, missing values and likely mistakes."""

import math
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxest as je
from jaxest.engine.columns import conform
from jaxest.engine.intake import take_one
from jaxest.models import make_design

Y, X = [3, 0, 200, 1], [1, 0, 1, 1]
LINE = je.Model(lambda p, obs: -((obs["y"] - p["a"] * obs["x"]) ** 2), {"a": 0.0})
BARE = je.Model(lambda p, y: -((y - p["a"]) ** 2), {"a": 0.0})
REGRESSION = je.Model(lambda p, obs: obs["y"] * (obs["x"] @ p["beta"]), {"beta": np.zeros(2)})
CLEAN = {"y": np.array(Y, float), "x": np.array(X, float)}
JUNK = ["a", None, "c", "d"]


def model_of(loglik, **options):
    return je.Model(loglik, {"a": 0.0, "v": np.zeros(3)}, **options)


@pytest.mark.parametrize(
    "data",
    [
        {"y": Y, "x": tuple(X), "note": object()},
        {"y": np.uint8(Y), "x": np.bool_(X)},
        {"y": np.float32(Y), "x": jnp.array(X)},
        {"y": np.ma.array(Y), "x": [Decimal(x) for x in X]},
        np.rec.fromarrays([Y, X], names="y,x"),
        pd.DataFrame({"y": Y, "x": np.bool_(X), "note": JUNK}, index=list("wxyz")).convert_dtypes(),
        pd.DataFrame({"y": pd.Categorical(Y), "x": pd.array(X, dtype="int8[pyarrow]")}),
        pl.DataFrame({"y": Y, "x": np.bool_(X), "note": JUNK}),
        pa.table({"y": Y, "x": X, "note": JUNK}),
    ],
)
def test_every_container_gives_the_same_float64_columns(data):
    columns = take_one(LINE, data).sample.columns
    assert columns.keys() == CLEAN.keys()
    for name, column in columns.items():
        np.testing.assert_array_equal(column, CLEAN[name], strict=True)


@pytest.mark.parametrize(
    "column",
    [
        [1, 2, None, 4],
        [1, 2, pd.NA, 4],
        np.array([1, 2, np.nan, 4]),
        np.ma.array([1, 2, 3, 4], mask=[0, 0, 1, 0]),
        pd.Series([1, 2, None, 4], dtype="Int64"),
        pd.Series([True, True, None, False], dtype="boolean"),
        pl.Series([1, 2, None, 4]),
        pl.Series([True, True, None, False]),
        pa.array([1, 2, None, 4]),
    ],
)
def test_every_kind_of_missing_value(column):
    data = {"y": Y, "x": column}
    with pytest.raises(je.DataError, match=r"column 'x' has a missing value in row 2\. Pass"):
        take_one(LINE, data)
    intake = take_one(LINE, data, missing="drop")
    assert (intake.nobs, intake.dropped, intake.describe_row(2)) == (3, 1, "row 3")
    assert intake.sample.columns["y"].tolist() == [3, 0, 1]
    assert np.isnan(take_one(LINE, data, missing="keep").sample.columns["x"][2])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": Y, "x": ["1", "2", "2,5", "3"]}, {}, "'2,5' in row 2.*decimal"),
        (
            pd.DataFrame({"y": Y, "x": [1, "n/a", 2, 3]}, index=list("abcd")),
            {},
            r"row 1 \(label 'b'\)",
        ),
        ({"y": Y, "x": pd.date_range("2020", periods=4)}, {}, "dates"),
        ({"y": Y, "X": X}, {}, "column 'x', which the data does not have. Did you mean 'X'"),
        ({"y": Y, "x": X[:3]}, {}, "'y' has 4 rows but column 'x' has 3"),
        ({"y": Y, "x": 1.0}, {}, "single number"),
        ({"y": Y, "x": [[1], [1], [1, 2], [1]]}, {}, r"\(2,\) in row 2"),
        (pd.DataFrame({"y": [], "x": []}), {}, "no rows"),
        (
            {"y": pd.Series(Y), "x": pd.Series(X, index=[0, 1, 3, 2])},
            {},
            "different indexes: row 2",
        ),
        (pd.DataFrame(CLEAN), {"weights": pd.Series(X)[::-1]}, "different indexes"),
        (pl.LazyFrame(CLEAN), {}, "collect"),
        ("data.csv", {}, "read_csv"),
        (np.array(Y), {}, "bare array"),
        ({"y": Y, "x": [None] * 4}, {"missing": "drop"}, "none is left"),
        (CLEAN, {"weights": [1, 1, -2, 1]}, "-2 in row 2"),
        (CLEAN, {"weights": [1, np.inf, 2, 1]}, "inf in row 1"),
        (CLEAN, {"weights": [0, 0, 0, 0]}, "only zeros"),
        (CLEAN, {"weights": [1, 1]}, r"shape \(2,\)"),
        (CLEAN, {"weights": "count"}, "'count' is not a column"),
        (CLEAN, {"cluster": JUNK}, "cluster has a missing value in row 1"),
        (CLEAN, {"missing": "omit"}, "'omit'"),
    ],
)
def test_bad_data_is_named(data, options, message):
    with pytest.raises(je.DataError, match=message):
        take_one(LINE, data, **options)


def test_weights_clusters_and_infinities():
    frame = pd.DataFrame(
        {"y": [1, np.inf, 2, 3], "x": X, "w": [2, 0, 1, 4], "g": ["b", "a", None, "b"]}
    )
    intake = take_one(LINE, frame, weights="w", cluster="g", missing="drop")
    assert intake.nobs == 6
    assert intake.sample.weights.tolist() == [2, 0, 4]
    assert intake.sample.clusters.tolist() == [1, 0, 1]


def test_the_sample_is_a_copy():
    y, weights = np.ones(3), np.ones(3)
    sample = take_one(BARE, y, weights=weights).sample
    y[:] = weights[:] = 7
    assert sample.columns.tolist() == sample.weights.tolist() == [1, 1, 1]


@pytest.mark.parametrize("arrives", [float, np.uint8])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_columns_are_integers_or_booleans_only_where_they_must_be(arrives, wrap):
    def loglik(p, obs):
        level, left, right, y = obs["level"], obs["left"], obs["right"], obs["y"]
        return p["v"][level] * ~(left & right) + jax.lax.exp(y)

    data = {name: np.array(X, arrives) for name in ("level", "left", "right", "y")}
    model = model_of(wrap(loglik))
    columns = take_one(model, data | {"note": JUNK, "unread": [np.nan] * 4}).sample.columns
    kinds = {"level": "int64", "left": "bool", "right": "bool", "y": "float64"}
    assert {name: column.dtype.name for name, column in columns.items()} == kinds
    traced = jax.eval_shape(lambda data: conform(model, data), data)
    assert {name: column.dtype.name for name, column in traced.items()} == kinds
    with pytest.raises(je.DataError, match=r"'level' holds 1\.5 in row 2"):
        take_one(model, data | {"level": [0, 1, 1.5, 2]})
    with pytest.raises(je.DataError, match="'left' holds 2 in row 3"):
        take_one(model, data | {"left": [0, 1, 1, 2]})


@pytest.mark.parametrize("per", ["observation", "dataset"])
def test_an_index_past_the_end_is_refused_unless_the_likelihood_guards_it(per):
    with pytest.raises(je.DataError, match=r"holds 3 in row 2.*0 to 2"):
        take_one(model_of(lambda p, y: p["v"][y], per=per), [1, 2, 3])
    guarded = model_of(lambda p, y: jnp.where(y < 3, p["v"][y], 0.0), per=per)
    assert take_one(guarded, [1, 2, 3]).nobs == 3


def test_columns_read_in_less_direct_ways_are_kept():
    data = CLEAN | {"z": Y}

    def read(model, **options):
        return set(take_one(model, data, **options).sample.columns)

    def series(p, data):
        return jax.lax.scan(lambda c, row: (c, row["y"] * p["a"]), 0.0, data)[1]

    assert read(model_of(lambda p, o: o.get("z", 0) + o.get("offset", 0))) == {"z"}
    assert read(model_of(lambda p, o: sum(jax.tree.leaves(o)))) == {"x", "y", "z"}
    assert read(model_of(series, per="dataset")) == {"y"}
    assert read(model_of(lambda p, o: o["y"], start=lambda d: {"a": d["z"][1]})) == {"y", "z"}
    assert read(LINE, extra=[lambda d: d["z"].mean()]) == {"x", "y", "z"}


def test_a_warm_call_traces_nothing():
    calls = []
    model = model_of(lambda p, obs: calls.append(1) or obs["y"])
    take_one(model, CLEAN)
    traced = len(calls)
    take_one(model, {"y": [1, 2], "x": [3, 4]})
    assert len(calls) == traced


def test_traced_data_passes():
    def summarise(y, weights, cluster):
        return take_one(BARE, y, weights=weights, cluster=cluster).sample

    sample = jax.jit(summarise)(np.float32(Y), np.array(X), np.array([9, 5, 9, 7]))
    assert sample.columns.dtype == sample.weights.dtype == float
    assert sample.clusters.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(
    "loglik",
    [
        REGRESSION.loglik,
        lambda p, obs: jnp.dot(p["beta"], obs["x"]),
        lambda p, obs: jnp.sum(obs["x"] * p["beta"]),
    ],
)
def test_a_frame_labels_the_vector_that_it_multiplies(loglik):
    data = {"y": Y, "x": pd.DataFrame({"one": 1, "age": X})}
    intake = take_one(je.Model(loglik, {"beta": np.zeros(2), "other": np.zeros(2)}), data)
    assert intake.labels == {"beta": ("one", "age")}
    with pytest.raises(je.DataError, match="same order"):
        take_one(je.Model(loglik, {"beta": je.real([0, 0], labels=["age", "one"])}), data)


def test_matrix_columns():
    rows = [[1.0, x] for x in X]
    for column in (rows, pd.Series(rows), pl.Series(rows), pl.DataFrame(rows, orient="row")):
        assert take_one(REGRESSION, {"y": Y, "x": column}).sample.columns["x"].tolist() == rows
    holed = pd.DataFrame({"one": 1, "age": [1, None, 2, None]})
    with pytest.raises(je.DataError, match="2 missing values, first in row 1, under 'age'"):
        take_one(REGRESSION, {"y": Y, "x": holed})


@pytest.mark.parametrize(
    ("loglik", "message"),
    [
        (lambda p, obs: np.log(obs["y"]), r"(?s)jnp\.log.*test_intake\.py.*np\.log\(obs"),
        (lambda p, obs: np.log(p["v"][obs["y"]]), "NumPy"),
        (lambda p, obs: p["a"] if obs["y"] > 0 else 0.0, r"jnp\.where"),
        (lambda p, obs: math.log(p["a"]), "math"),
        (lambda p, obs: p["aa"], "'aa', which is not a parameter. Did you mean 'a'"),
        (lambda p, obs: p.a, r"Write p\['a'\]"),
        (lambda obs, p: p["a"], "It is a parameter"),
        (lambda obs, p: obs["y"], r"'y' from the parameters, but it is a column"),
        (lambda p, obs: jnp.log(next(iter(p))), "read by name"),
        (lambda p, obs: obs - p["a"], "dict of columns"),
        (lambda p, obs: jnp.log(obs), "dict of columns"),
        (lambda p, obs: obs.x, r"obs\['x'\]"),
        (lambda p, obs: obs["m"] @ p["v"], r"p\['v'\] \(3,\), column 'm' \(2,\)"),
        (lambda p, obs: obs["y"] * p["v"], r"shape \(3,\) for one row"),
        (lambda p, obs: len(obs["y"]) * p["a"], 'per="dataset"'),
        (lambda p, obs: obs["y"] * 1j, "must be real"),
        (lambda p, obs: None, "returned None"),
        (lambda p: 0.0, r"form loglik\(p, obs\)"),
    ],
)
def test_likely_mistakes_get_a_short_remedy(loglik, message):
    with pytest.raises((je.ModelError, je.DataError), match=message) as caught:
        take_one(model_of(loglik), CLEAN | {"m": np.ones((4, 2))})
    assert len(str(caught.value).splitlines()) <= 4


GRID = np.arange(12.0)


@pytest.mark.parametrize(
    "loglik",
    [
        lambda p, y: -12 * jnp.log(p["a"]) - jnp.sum(y) / p["a"],
        lambda p, y: -12 / 2 * jnp.log(jnp.sum((y - p["a"]) ** 2)),
        lambda p, y: -jnp.sum((y - p["a"] * GRID) ** 2) / 2,
        lambda p, y: -jnp.sum((y - jnp.cos(p["a"] * jnp.arange(12))) ** 2),
        lambda p, y: -(GRID - p["a"]) @ (GRID - p["a"]),
    ],
)
def test_a_total_is_not_taken_for_one_row(loglik):
    with pytest.raises(je.ModelError, match=r'12 times.*per="dataset"'):
        take_one(model_of(loglik), GRID)
    assert take_one(model_of(loglik, per="dataset"), GRID).summed


@pytest.mark.parametrize(
    ("loglik", "data"),
    [
        (lambda p, y: jnp.sum(y * p["a"] - 12 * jax.nn.softplus(p["a"])), GRID),
        (lambda p, y: y * p["a"] - 12 * jax.nn.softplus(p["a"]), GRID),
        (lambda p, y: jnp.log(jnp.sum(jnp.exp(-((y - p["a"] * GRID) ** 2)))), GRID),
        (lambda p, y: p["a"] * y - jnp.sum(jnp.exp(p["a"] * y * GRID)), GRID),
        (lambda p, y: -jnp.sum((y - p["a"] * GRID) ** 2), np.eye(12)),
    ],
    ids=["idle sum", "binomial", "mixture", "integrated hazard", "vector rows"],
)
def test_a_row_may_hold_the_sample_size_by_chance(loglik, data):
    assert take_one(model_of(loglik), data).nobs == 12


def test_a_tuple_of_columns_is_not_taken_for_rows():
    with pytest.raises(je.DataError, match="Name the columns"):
        take_one(model_of(lambda p, row: row[1] * p["a"]), (GRID, GRID))
    assert take_one(BARE, (1.0, 2.0)).nobs == 2


@pytest.mark.parametrize(
    ("support", "bad"),
    [
        ({"y": je.Reals(0)}, -0.5),
        ({"y": je.Integers(0)}, 2.5),
        (lambda p, obs: {"y": je.Integers(0, obs["x"] + p["a"])}, -1),
    ],
)
def test_a_declared_support_holds_even_where_the_formula_is_finite(support, bad):
    model = je.Model(LINE.loglik, LINE.params, support=support)
    with pytest.raises(
        je.DataError, match=f"'y' holds {bad} in row 2, outside the model's support"
    ):
        take_one(model, {"y": [3, 0, bad, 1], "x": X})
    assert take_one(model, {"y": [3, 0, None, 1], "x": X}, missing="keep").nobs == 4


@pytest.mark.parametrize(
    "mean",
    [lambda terms: terms.mean(), lambda terms: -jnp.sum(-terms) / len(terms)],
)
def test_a_mean_log_likelihood_is_refused(mean):
    y = np.arange(9.0)
    with pytest.raises(je.ModelError, match="mean of its terms"):
        take_one(model_of(lambda p, y: mean(-((y - p["a"]) ** 2)), per="dataset"), y)
    assert take_one(model_of(lambda p, y: len(y) * mean(y * p["a"]), per="dataset"), y).summed


def test_the_code_of_a_missing_category_is_no_index():
    model = je.Model(lambda p, y: jnp.log(p["p"][y]), {"p": je.simplex(np.ones(2) / 2)})
    with pytest.raises(je.DataError, match=r"-1 in row 1.*0 to 1"):
        take_one(model, pd.Categorical(["a", None, "b"]).codes)


def test_labels_that_differ_only_by_spaces_are_not_two_clusters():
    with pytest.raises(je.DataError, match="'b' and 'b ', which differ only by spaces"):
        take_one(BARE, X, cluster=["a", "b", "b ", "a"])


def test_rules_for_series():
    terms = model_of(lambda p, d: d["y"] - d["x"] * p["a"], per="dataset")
    total = model_of(lambda p, d: d["y"].sum(), per="dataset")
    assert (take_one(terms, CLEAN).summed, take_one(total, CLEAN).summed) == (False, True)
    with pytest.raises(je.ModelError, match=r"shape \(4, 4\)"):
        take_one(terms, {"y": np.ones((4, 1)), "x": X})
    with pytest.raises(je.ModelError, match="gap"):
        take_one(terms, CLEAN, missing="drop")
    with pytest.raises(je.ModelError, match="only their sum"):
        take_one(total, CLEAN, weights=X)


def test_conform_reads_a_design_and_names_its_faults():
    assert conform(LINE, {"y": Y}, design=make_design(design={"x": X}))["x"].tolist() == X
    with pytest.raises(je.DataError, match="design column 'x' has a missing value in row 1"):
        conform(LINE, {"y": Y}, design=make_design(design={"x": [1, None, 2, 3]}))
