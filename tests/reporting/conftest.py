"""One stored study that all tests draw, and axes that need no display."""

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxest as je
from tests.reporting.reading import ODD, REPLICATES, SIZES, VARIANCES
from tests.studies.models import NORMAL, by_n, with_z_interval


def picky(data):
    if len(data) == SIZES[0] or data[0] > 2:
        raise ValueError("<b>refused</b>")
    return {"mu": np.median(data)}


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    store = tmp_path_factory.mktemp("reporting") / "store"
    je.study(
        NORMAL,
        [{"mu": 1.0, "var": var} for var in VARIANCES],
        n=SIZES,
        replicates=REPLICATES,
        estimators={"n": by_n, "z": with_z_interval, ODD: je.on_host(picky)},
        targets={"sum": lambda p: p["mu"] + p["var"]},
        statistics={"above": lambda data: jnp.mean(data) > 1.5},
        store=store,
    )
    return je.load_study(store)


@pytest.fixture
def ax():
    return Figure().add_subplot()
