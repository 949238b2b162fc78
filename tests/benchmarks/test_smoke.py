"""The benchmark command runs, and its check of the maxima can fail."""

import pytest

from benchmarks import maxima
from benchmarks.__main__ import main

AGREEMENT = ["agreement", "--only", "gamma", "--scale", "0.001"]


def test_jaxest_agrees_with_the_baseline(capsys):
    assert main(AGREEMENT) == 0
    assert "| gamma | 24 | 24 | 0 | 0 | 0 |" in capsys.readouterr().out


@pytest.mark.parametrize("shift", [1e-5, 1.0])
def test_a_misplaced_maximum_fails_the_command(shift, monkeypatch, capsys):
    honest = maxima.flat_fits

    def shifted(workload, data):
        estimate, se, converged = honest(workload, data)
        return estimate + shift * se, se, converged

    monkeypatch.setattr(maxima, "flat_fits", shifted)
    assert main(AGREEMENT) == 1
    assert "| gamma | 24 | 0 | 24 | 0 | 0 |" in capsys.readouterr().out
