"""Taking many datasets in: each must come out as it would alone."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxest as je
from jaxest.engine.intake import take_many, take_one
from jaxest.models import overlay

LINE = je.Model(lambda p, obs: -((obs["y"] - p["a"] * obs["x"]) ** 2), {"a": 0.0})
BARE = je.Model(lambda p, y: -((y - p["a"]) ** 2), {"a": 0.0})
LEVELS = je.Model(lambda p, y: p["v"][y], {"v": np.zeros(3)})
SERIES = je.Model(lambda p, y: y - p["a"], {"a": 0.0}, per="dataset")


def assert_as_alone(model, batch, datasets, **options):
    """Each dataset has the rows, or the problem, that `take_one` finds in it."""
    assert batch.count == len(datasets)
    places = {int(i): (g, j) for g in batch.groups for j, i in enumerate(g.indices)}
    for i, data in enumerate(datasets):
        try:
            alone = take_one(model, data, **options)
        except je.DataError:
            assert batch.explain(i)
            continue
        assert batch.explain(i) is None
        assert (batch.nobs[i], batch.dropped[i]) == (alone.nobs, alone.dropped)
        jax.tree.map(np.testing.assert_array_equal, batch.intake(i).sample, alone.sample)
        group, j = places[i]
        own, length = jax.tree.map(lambda a, j=j: a[j], group.sample), group.lengths[j]
        own = own._replace(columns=overlay(own.columns, batch.shared))
        if own.weights is not None:
            assert not own.weights[length:].any()
            assert own.weights.sum() == alone.nobs
            own = own._replace(weights=None if alone.sample.weights is None else own.weights)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(own))
        real = jax.tree.map(lambda a, length=length: a[:length], own)
        jax.tree.map(
            lambda a, b: np.testing.assert_array_equal(a, b, strict=True), real, alone.sample
        )


def long_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gene": rng.choice(list("abcdefgh"), 120),
            "lab": rng.integers(2, size=120),
            "y": rng.normal(size=120),
            "x": rng.integers(5, size=120),
            "w": rng.integers(1, 4, size=120),
            "site": rng.choice([f"s{i}" for i in range(40)], 120),
        }
    )
    table.loc[[3, 50], "y"], table.loc[7, "w"], table.loc[11, "site"] = np.nan, -1, None
    return table


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "site"}])
@pytest.mark.parametrize("by", ["gene", ["gene", "lab"]])
def test_long_tables_and_lists_match_each_group_alone(by, options, missing):
    table, options = long_table(), options | {"missing": missing}
    keys, parts = zip(*table.groupby(by), strict=True)
    batch = take_many(LINE, table, by=by, **options)
    assert batch.keys.tolist() == list(keys)
    assert_as_alone(LINE, batch, parts, **options)
    assert_as_alone(LINE, take_many(LINE, list(parts), **options), parts, **options)
    assert set(batch.problems) == {i for i in range(batch.count) if batch.explain(i)}


def test_a_problem_names_the_row_of_the_long_table():
    table = long_table()
    batch = take_many(LINE, pl.from_pandas(table), by="gene")
    assert "row 3" in batch.problems[batch.keys.tolist().index(table.gene[3])]
    assert pickle.loads(pickle.dumps(batch)).problems == batch.problems


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("form", ["stacked", "list", "long"])
def test_shared_covariates_weights_and_clusters(form, missing):
    y, x = np.random.default_rng(1).normal(size=(4, 5)), np.arange(5)
    y[2, 1] = np.nan
    options = {"weights": np.arange(1, 6), "cluster": list("abacc"), "missing": missing}
    data, given = {"y": y}, options
    if form == "list":
        data = [{"y": row} for row in y]
    if form == "long":
        data = {"y": y.ravel(), "g": np.repeat(range(4), 5)}
        given = options | {"by": "g"} | {k: np.tile(options[k], 4) for k in ("weights", "cluster")}
    batch = take_many(LINE, data, design={"x": x, "note": list("abcde")}, **given)
    assert_as_alone(LINE, batch, [{"y": row, "x": x} for row in y], **options)
    assert batch.shared["x"].shape == (5,)
    assert all("x" not in group.sample.columns for group in batch.groups if 0 in group.indices)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
def test_stacked_floats_are_not_copied_and_are_explained_on_request(convert):
    y = convert([[1.0, 2.0], [3.0, np.nan]])
    batch = take_many(BARE, y)
    assert batch.groups[0].sample.columns is y
    assert (batch.problems, batch.explain(0)) == ({}, None)
    assert "row 1" in batch.explain(1)


def test_bad_datasets_are_recorded():
    batch = take_many(BARE, [[], [1.0, 2.0], ["a", "b"], {"y": [1.0]}, [[1.0, 2.0]], [3.0]])
    assert sorted(batch.problems) == [0, 2, 3, 4]
    assert batch.nobs[[1, 5]].tolist() == [2, 1]
    codes = np.array([[0, 1.0], [0, 0.5], [3, 1], [1, 1]])
    stacked = take_many(LEVELS, codes, weights=[[1, 1], [1, 1], [1, 1], [1, -1]])
    assert sorted(stacked.problems) == [1, 2, 3]
    short = take_many(LINE, [{"y": [1, 2]}, {"y": [1]}, {"y": [1, 2, 3]}], design={"x": [1, 2]})
    assert sorted(short.problems) == [1, 2]


def test_ragged_lengths_share_a_few_shapes_but_series_are_never_padded():
    lengths = np.arange(1, 501)
    batch = take_many(BARE, np.ones(lengths.sum()), by=np.repeat(lengths, lengths))
    assert len(batch.groups) <= 5
    assert sum(group.sample.columns.size for group in batch.groups) < 1.6 * lengths.sum()
    series = take_many(SERIES, np.ones(8), by=[0, 0, 0, 1, 1, 2, 2, 2])
    assert [(g.sample.columns.shape, g.sample.weights) for g in series.groups] == [
        ((1, 2), None),
        ((2, 3), None),
    ]


def test_traced_stacks_pass():
    def nobs(y, weights):
        return take_many(BARE, y, weights=weights, cluster=weights).nobs

    assert jax.jit(nobs)(np.ones((2, 3)), np.arange(3)).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"y": np.ones((3, 3)), "x": np.ones(3)}, {}, "design="),
        ({"y": np.ones((3, 4)), "x": np.ones((2, 4))}, {}, "numbers of datasets"),
        ({"y": np.ones((3, 4))}, {"design": {"x": np.ones(3)}}, "4 rows but column 'x' has 3"),
        ({"y": np.ones((3, 2))}, {"design": {"x": [1, None]}}, "'x' has a missing value in row 1"),
        (np.ones((3, 2)), {"design": {"x": [1, 2]}}, "needs a name"),
        (long_table(), {}, "by="),
        (long_table(), {"by": "gen"}, "Did you mean 'gene'"),
        (long_table(), {"by": ["gene", "labb"]}, "Did you mean 'lab'"),
        (long_table(), {"by": "site"}, "row 11"),
        (long_table(), {"by": [0, 1]}, "120 rows but by has 2"),
        (long_table()[:0], {"by": "gene"}, "no rows"),
        ([], {}, "empty"),
        ([{"y": [1]}], {}, "column 'x'"),
    ],
)
def test_a_fault_of_the_whole_call_raises(data, options, message):
    with pytest.raises(je.DataError, match=message):
        take_many(LINE, data, **options)


def test_a_series_too_short_for_the_likelihood_is_only_its_own_problem():
    def lagged(p, y):
        return y - p["a"] * jnp.concatenate([jnp.zeros(2), y[:-2]])

    model = je.Model(lagged, {"a": 0.0}, per="dataset")
    listed = take_many(model, [np.ones(4), np.ones(1), np.ones(3)])
    long = take_many(model, np.ones(8), by=[0, 0, 0, 0, 1, 2, 2, 2])
    for batch in (listed, long):
        assert list(batch.problems) == [1]
        assert sorted(int(i) for group in batch.groups for i in group.indices) == [0, 2]
