"""Workers in other processes give the results of a local run, even when one dies."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax.numpy as jnp
import pandas as pd
import pytest

import jaxest as je
from tests.studies.models import NORMAL, TRUTH


def arguments(folder):
    """A study that workers know only from its pickle. It leaves a file each time it is traced."""
    third = jnp.asarray([1 / 3])

    def scaled(data, design):
        (folder / f"{os.getpid()}-{len(list(folder.iterdir()))}").touch()
        return {"mu": design.settings["total"](third[0] * data)}

    folder.mkdir()
    cells = {"truth": TRUTH, "n": 3, "settings": {"total": lambda y: y.sum(), "unread": [1, 2, 3]}}
    return cells | {"replicates": 2000, "estimators": {"scaled": scaled}}


def dying_once(marker):
    parent = os.getpid()

    def first(data):
        if os.getpid() != parent and data[0] > 5:
            try:
                marker.touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return {"mu": data[0]}

    return {"truth": TRUTH, "n": 3, "replicates": 400, "estimators": {"first": je.on_host(first)}}


def assert_as_local(study, given):
    local = je.study(NORMAL, **given)
    pd.testing.assert_frame_equal(study.estimates(), local.estimates(), rtol=1e-13, atol=1e-13)
    pd.testing.assert_frame_equal(study.table(), local.table(), rtol=1e-9)


def assert_traced_once_by_each_worker(folder):
    workers = [path.name.split("-")[0] for path in folder.iterdir()]
    assert len(workers) == len(set(workers)) > 0
    assert str(os.getpid()) not in workers


@pytest.mark.slow
def test_a_process_pool(tmp_path):
    given, dying = arguments(tmp_path / "traces"), dying_once(tmp_path / "died")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        study = je.study(NORMAL, executor=pool, store=tmp_path / "store", **given)
        assert_traced_once_by_each_worker(tmp_path / "traces")
        with pytest.warns(RuntimeWarning, match="lost its workers"):
            survivor = je.study(NORMAL, executor=pool, **dying)
    assert_as_local(study, given)
    assert_as_local(je.load_study(tmp_path / "store"), given)
    assert_as_local(survivor, dying)


def test_a_dask_cluster(tmp_path):
    from distributed import Client, LocalCluster

    given, dying = arguments(tmp_path / "traces"), dying_once(tmp_path / "died")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, local_directory=tmp_path, **options) as c,
        Client(c) as client,
    ):
        study = je.study(NORMAL, executor=client.get_executor(), **given)
        assert_traced_once_by_each_worker(tmp_path / "traces")
        survivor = je.study(NORMAL, executor=client, **dying)
    assert (tmp_path / "died").exists()
    assert_as_local(study, given)
    assert_as_local(survivor, dying)


def test_an_error_on_a_worker_reaches_the_caller():
    estimators = {"a": lambda data: {"nu": data[0]}}
    with ThreadPoolExecutor(2) as pool, pytest.raises(je.ModelError, match="'nu' is neither"):
        je.study(NORMAL, TRUTH, n=3, estimators=estimators, executor=pool)


DEFAULT_POOL = """
from concurrent.futures import ProcessPoolExecutor
import jax.numpy as jnp
import jaxest as je

jnp.arange(10.0).sum()
model = je.Model(
    lambda p, y: -0.5 * (y - p["mu"]) ** 2,
    {"mu": 0.0},
    simulate=lambda key, p, design: p["mu"] + je.random.normal(key, (design.n,)),
)
if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:
        je.study(model, {"mu": 0.0}, n=3, replicates=5, executor=pool)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a pool spawns its workers")
def test_a_forked_worker_refuses_rather_than_hangs(tmp_path):
    (script := tmp_path / "script.py").write_text(DEFAULT_POOL)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert 'get_context("spawn")' in done.stderr.splitlines()[-1]
