"""Declaring parameters and models."""

import gc
import pickle
import weakref

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxest as je
from jaxest.engine.intake import take_one
from jaxest.models import layout_of


def loglik(p, y):
    return y * p["a"]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: je.positive([1.0, 0.0]), r"above 0, but entry \[1\] is 0"),
        (lambda: je.real(np.nan), "finite"),
        (lambda: je.real(1j), "real number"),
        (lambda: je.real([]), "too few entries"),
        (lambda: je.interval(1.0, 0, 1), "strictly between 0 and 1, but is 1"),
        (lambda: je.interval(0.5, 1, 0), "low < high"),
        (lambda: je.interval([0.5] * 3, [0, 0], 1), "do not fit"),
        (lambda: je.simplex([0.5, 0.6]), "sums to 1.1"),
        (lambda: je.simplex(1.0), "too few entries"),
        (lambda: je.ordered([0, 2, 1]), "must increase"),
        (lambda: je.covariance([1.0, 2.0]), "square"),
        (lambda: je.covariance([[1, 2], [2, 1]]), "positive definite"),
        (lambda: je.covariance([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: je.periodic(0.0, -1), "positive number"),
        (lambda: je.real([0, 0], labels=["a"]), r"1 labels for a start of shape \(2,\)"),
        (lambda: je.real([0, 0], labels="ab"), "must be a list"),
        (lambda: je.real([0, 0], labels=["a", "a"]), "'a' is repeated"),
        (lambda: je.Model({"a": 0.0}, loglik), "loglik must be a function"),
        (lambda: je.Model(loglik, [0.0]), "params must be a dict"),
        (lambda: je.Model(loglik, {"a": {"b": 1.0}}), "parameter 'a'"),
        (lambda: je.Model(loglik, {"a": je.positive}), "'a' needs a start"),
        (lambda: je.Model(loglik, {"a": 0.0}, per="row"), "'row'"),
        (lambda: je.Model(loglik, {"a": 0.0}, start={"a": 1.0}), "start must be a function"),
    ],
)
def test_a_bad_declaration_is_named(declare, message):
    with pytest.raises(je.ModelError, match=message):
        declare()


def test_labels_come_from_arguments_and_from_pandas():
    params = {
        "b": pd.Series({"age": 0.0, "dose": 1.0}),
        "plain": pd.Series([0.0]),
        "m": je.real(np.zeros((1, 2)), labels=(["r"], ["u", "v"])),
        "c": je.covariance(np.diag([1e-20, 1e20]), labels=["u", "v"]),
    }
    layout = layout_of(je.Model(loglik, params), labels={"plain": ["late"], "b": ["x", "y"]})
    assert " ".join(layout.names) == "b[age] b[dose] plain[late] m[r,u] m[r,v] c[u,u] c[u,v] c[v,v]"


def test_a_model_owns_numpy_copies_and_pickles():
    start = np.ones(2)
    model = je.Model(loglik, {"a": jnp.array(1.5), "b": start})
    start[:] = 9
    twin = pickle.loads(pickle.dumps(model.params))
    assert type(twin["a"].start) is np.ndarray
    assert twin["b"].start.tolist() == [1, 1]


def test_caches_do_not_keep_a_model_alive():
    model = je.Model(loglik, {"a": 0.0})
    layout_of(model), take_one(model, [1.0])
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None
