"""Every release must open the stores that earlier ones wrote. Never rewrite them."""

from pathlib import Path

import pytest

import jaxest as je

STORES = Path(__file__).with_name("stores")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_format_1():
    """Normal samples with mean 1 and sigma 2; the median fails where the first value is over 3."""
    study = je.load_study(STORES / "format-1")
    table = study.table()
    assert table["n"].to_list() == [5] * 4 + [20] * 4
    assert table["estimator"].to_list() == ["mle", "mle", "mle", "median"] * 2
    assert table["target"].to_list() == ["mu", "sigma", "ratio", "mu"] * 2
    assert table["true"].to_list() == [1, 2, 0.5, 1] * 2
    assert table["used"].to_list() == [40, 40, 40, 37, 40, 40, 40, 35]
    assert (table["crb"] * table["n"]).to_list() == pytest.approx([4, 2, 1.125, 4] * 2)
    biases = [-0.188530829, -0.3579061241, 0.03536292256, -0.3185192028]
    assert table["bias"][:4].to_list() == pytest.approx(biases)
    assert set(table["label"]) == {"plain"}
    assert study.statuses()["failed"].to_list() == [0, 3, 0, 5]
    assert study.statistics()["mean"].to_list() == pytest.approx([3.091212, 4.936126])
    assert study.protocol.seed == 7
    assert "the first value is too large" in study.summary()
