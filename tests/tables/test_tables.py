"""Labelled matrices, and summaries as text and HTML."""

import pickle

import jax
import numpy as np
import pytest

import jaxest as je
from jaxest.tables import Names, Summary, Table, format_number

VALUES = np.array([[4.0, 1.0], [2.0, 3.0]])


def test_entries_by_name():
    matrix = je.Matrix(VALUES, Names(["b[age]", "s"], {"b[0]": 0}))
    assert matrix["b[age]", "s"] == matrix["b[0]", "s"] == matrix[0, 1] == 1
    assert matrix["s"].tolist() == [2, 3]
    assert pickle.loads(pickle.dumps(matrix))["s", "b[0]"] == 2
    assert matrix.to_frame().loc["s", "b[age]"] == 2
    assert np.asarray(matrix).tolist() == VALUES.tolist()
    assert not matrix.mcse.any()
    with pytest.raises(KeyError, match=r"Did you mean 'b\[age\]'"):
        matrix["b[ag]", "s"]


def test_a_matrix_passes_through_transformations():
    def scaled(c):
        return je.Matrix(c * VALUES, ("a", "b"))

    batch = jax.jit(jax.vmap(scaled))(np.array([1.0, 2.0]))
    assert batch["b", "a"].tolist() == [2, 4]
    assert batch.to_frame().loc[(1, "a"), "a"] == 8
    assert "(2, 2, 2)" in repr(batch)
    assert jax.grad(lambda c: scaled(c)["b", "b"])(1.0) == 3


def test_a_matrix_prints_its_monte_carlo_errors_only_if_it_has_them():
    assert repr(je.Matrix(VALUES, "ab")).splitlines()[2] == "a  4.000  1.000"
    assert "Monte Carlo" not in repr(je.Matrix(VALUES, "ab"))
    assert "0.04000" in repr(je.Matrix(VALUES, "ab", VALUES / 100))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0, "0"),
        (1.5, "1.500"),
        (-0.00123456, "-0.001235"),
        (9.99996, "10.00"),
        (123456.7, "123457"),
        (1.5e-9, "1.500e-09"),
        (np.int64(10_000), "10,000"),
        (np.nan, "nan"),
        (True, "yes"),
    ],
)
def test_numbers(value, text):
    assert format_number(value) == text


def test_a_summary_is_aligned_text():
    table = Table(["", "estimate"], [["mu", 1.0], ["sigma", None]])
    note = "word " * 18 + "a phrase across lines"
    summary = Summary("Fit", {"rows": 20, "status": "converged"}, table, note)
    assert repr(summary).splitlines()[:7] == [
        "Fit",
        "rows: 20   status: converged",
        "",
        "       estimate",
        "---------------",
        "mu        1.000",
        "sigma",
    ]
    assert "a phrase across lines" in summary
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == summary._repr_html_()


def test_users_text_stays_text_in_html():
    tag = "<i>"
    html = Summary(tag, {tag: tag}, Table([tag], [[tag]], tag), tag)._repr_html_()
    assert tag not in html
    assert html.count("&lt;i&gt;") == 7
    assert tag not in je.Matrix([[1.0]], [tag])._repr_html_()
