"""A stored study that a test runs as a script, slowly enough to kill it."""

import os
import sys
import time

import jaxest as je

MODEL = je.Model(
    lambda p, y: -0.5 * (y - p["mu"]) ** 2,
    {"mu": 0.0},
    simulate=lambda key, p, design: p["mu"] + je.random.normal(key, (design.n,)),
)


def mean(data):
    time.sleep(float(os.environ.get("JAXEST_TEST_PAUSE", 0)))
    return {"mu": data.mean()}


def run_slowly(store):
    estimators = {"mean": je.on_host(mean)}
    return je.study(MODEL, {"mu": 1.0}, n=8, replicates=600, estimators=estimators, store=store)


if __name__ == "__main__":
    run_slowly(sys.argv[1])
