"""A stored study resumes, extends, refuses to be mixed, and loads without its code."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxest as je
from jaxest.engine.fingerprints import fingerprint
from jaxest.studies import blockfiles
from jaxest.studies.experiment import Experiment
from tests.studies.models import CLOSED_FORMS, NORMAL, TRUTH, by_n
from tests.studies.slow_study import run_slowly

USUAL = {"model": NORMAL, "truth": TRUTH, "n": 8, "replicates": 600, "estimators": CLOSED_FORMS}


def run(**changed):
    return je.study(**(USUAL | changed))


def assert_same(a, b):
    for frame in ("table", "statuses", "statistics", "estimates"):
        pd.testing.assert_frame_equal(getattr(a, frame)(), getattr(b, frame)(), rtol=1e-9)


def blocks(store):
    return sorted((store / "blocks").glob("*.parquet"))


@pytest.fixture
def computed(monkeypatch):
    """Gains the number of replicates in each block that is computed."""
    counts, original = [], Experiment.run

    def counting(self, setup, start, stop):
        counts.append(stop - start)
        return original(self, setup, start, stop)

    monkeypatch.setattr(Experiment, "run", counting)
    return counts


def test_only_what_is_new_is_computed(tmp_path, computed):
    other = {"mu": 0.0, "var": 1.0}
    steps = [({}, 600), ({}, 0), ({"replicates": 900}, 300), ({"replicates": 100}, 0)]
    steps.append(({"replicates": 900, "n": [8, 128], "truth": [TRUTH, other]}, 2700))
    for changed, new in steps:
        computed.clear()
        stored = run(store=tmp_path, **changed)
        assert sum(computed) == new
        assert_same(stored, run(**changed))
    loaded = je.load_study(tmp_path)
    assert_same(loaded, stored)
    assert loaded.summary() == stored.summary()
    with pytest.raises(je.ModelError, match="no simulator"):
        loaded.dataset(0, n=8, truth=0)


def test_other_tools_can_read_a_store(tmp_path):
    study = run(store=tmp_path)
    expected = study.cell().draws("mu", "z").se
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "blocks")["z/mu/se"], expected)
    frame = pl.read_parquet(tmp_path / "blocks")
    assert frame["replicate"].to_list() == list(range(600))
    assert set(frame["n/status"]) == {"converged"}
    manifest = json.loads((tmp_path / "manifest.json").read_text(), parse_constant=pytest.fail)
    assert (manifest["format"], manifest["protocol"]["seed"]) == (1, 0)


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"seed": 1}, "seed=0, and this call 1"),
        ({"truth": TRUTH | {"mu": 1 + 2e-16}}, "true mu = 1.0, and this call the nearby 1.00"),
        ({"level": 0.9}, "level=0.95"),
        ({"known": ["mu"]}, "known="),
        ({"settings": {"a": 1}}, "settings"),
        ({"design": {"x": np.ones(8)}}, "the design has changed"),
        ({"estimators": {"n": by_n}}, "estimators="),
        ({"estimators": CLOSED_FORMS | {"z": by_n}}, "estimator 'z' has changed"),
        ({"model": replace(NORMAL, loglik=lambda p, y: -y * y)}, "the log-likelihood has changed"),
        ({"data_from": lambda key, p, d: np.zeros(8)}, "the simulator has changed"),
    ],
)
def test_a_changed_study_is_refused_with_the_reason(tmp_path, changed, reason):
    run(store=tmp_path)
    before = {path: path.read_bytes() for path in [*blocks(tmp_path), tmp_path / "manifest.json"]}
    with pytest.raises(je.ModelError, match=reason):
        run(store=tmp_path, replicates=700, **changed)
    assert before == {
        path: path.read_bytes() for path in [*blocks(tmp_path), tmp_path / "manifest.json"]
    }


def test_state_that_a_function_reads_is_refused_only_if_it_changes_the_results(tmp_path):
    options, log = {"shrink": 1.0}, []

    def shrunk(data):
        log.append(1)
        return {"mu": options["shrink"] * data.mean()}

    arguments = {"estimators": {"shrunk": je.on_host(shrunk)}, "store": tmp_path}
    run(replicates=50, **arguments)
    run(replicates=60, **arguments)
    options["shrink"] = 0.999
    with pytest.raises(je.ModelError, match="'shrunk' now gives other results"):
        run(replicates=70, **arguments)


def test_fingerprints_follow_what_code_does_and_not_how_it_looks():
    def made(body, **names):
        exec(f"import numpy as np\ndef helper(x): return x * scale\ndef f(y):\n {body}", names)
        return fingerprint(names["f"])

    usual = made("z = helper(y); return np.mean(z) + 1", scale=np.ones(2))
    assert usual == made("'Words.'\n w = helper(y)\n return np.mean(w) + 1", scale=np.ones(2))
    for body, scale in [("np.mean(z) + 2", 1), ("np.median(z) + 1", 1), ("np.mean(z) + 1", 2)]:
        assert usual.code != made(f"z = helper(y); return {body}", scale=scale * np.ones(2)).code


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:900] + b"?" + b[901:]])
def test_a_damaged_block_is_named_and_computed_again(tmp_path, computed, damage):
    run(store=tmp_path, replicates=200)
    whole = run(store=tmp_path)
    last = blocks(tmp_path)[-1]
    last.write_bytes(damage(last.read_bytes()))
    with pytest.warns(RuntimeWarning, match=f"{last.name}.*200 of 600"):
        assert_same(je.load_study(tmp_path), run(replicates=200))
    computed.clear()
    with pytest.warns(RuntimeWarning, match=last.name):
        assert_same(run(store=tmp_path), whole)
    assert sum(computed) == 400


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_study_resumes_after_a_full_disk_or_ctrl_c(tmp_path, monkeypatch, computed, error):
    original = blockfiles.write_atomically

    def failing(path, content, scratch, **options):
        if blocks(tmp_path):
            scratch.write_bytes(bytes(content)[:100])
            raise error
        original(path, content, scratch, **options)

    with monkeypatch.context() as patch:
        patch.setattr(blockfiles, "write_atomically", failing)
        with pytest.raises(type(error)):
            run(store=tmp_path, n=[8, 128])
    computed.clear()
    resumed = run(store=tmp_path, n=[8, 128])
    assert sum(computed) == 600
    assert_same(resumed, run(n=[8, 128]))


def test_a_second_writer_is_refused_and_a_killed_study_resumes(tmp_path):
    command = [sys.executable, Path(__file__).with_name("slow_study.py"), tmp_path]
    with subprocess.Popen(command, env=os.environ | {"JAXEST_TEST_PAUSE": "0.05"}) as child:
        try:
            while not blocks(tmp_path):
                assert child.poll() is None
                time.sleep(0.05)
            with pytest.raises(je.ModelError, match="another study is writing"):
                run_slowly(tmp_path)
        finally:
            child.kill()
    with pytest.warns(RuntimeWarning, match="unfinished"):
        assert je.load_study(tmp_path).cells[0].replicates < 600
    assert_same(run_slowly(tmp_path), run_slowly(None))


def test_folders_that_are_not_stores_are_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(je.DataError, match="new or empty folder"):
        run(store=tmp_path)
    with pytest.raises(je.DataError, match="is a file"):
        run(store=tmp_path / "thesis.tex")
    with pytest.raises(je.DataError, match="not a stored study"):
        je.load_study(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_code_that_cannot_run_does_not_claim_the_store(tmp_path):
    with pytest.raises(je.ModelError, match="neither a parameter"):
        run(store=tmp_path, estimators={"a": je.on_host(lambda data: {"nu": 0.0})})
    assert_same(run(store=tmp_path), run())


@pytest.mark.parametrize(("text", "message"), [("{", "is damaged"), ('{"format": 2}', "Upgrade")])
def test_a_damaged_or_newer_manifest_is_refused(tmp_path, text, message):
    run(store=tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b" / "manifest.json").write_text(text)
    assert je.load_study(tmp_path / "a").cells[0].replicates == 600
    with pytest.raises(je.DataError, match=message):
        je.load_study(tmp_path / "b")
