"""Every public function on a small and a large input, first call and warm, beside a peer."""

from functools import partial

import jax
import numpy as np

from benchmarks.harness import compilations, race, seconds
from benchmarks.report import Table, Target
lazy from benchmarks.catalogue import CALLS, Inputs

_ROWS = (150, 20_000)
# Calls that take microseconds need more tries to find their best time.
_QUICK_SECONDS, _QUICK_FACTOR = 0.02, 10


def _row(name, call, peer, peer_call, inputs, repeats):
    first, second = inputs
    first_time = seconds(partial(call, first))
    with compilations() as made:
        warm = seconds(partial(call, second))
    contenders = {"jaxest": partial(call, second)}
    if peer:
        contenders["peer"] = partial(peer_call, second)
    times = race(contenders, repeats * (_QUICK_FACTOR if warm < _QUICK_SECONDS else 1))
    return {
        "Function": name,
        "First": 1e3 * first_time,
        "Warm": 1e3 * times["jaxest"],
        "Peer": peer or "none",
        "Peer's time": 1e3 * times.get("peer", np.nan),
        "Over peer": times.get("peer", np.nan) / times["jaxest"],
        "Compiled again": len(made),
    }


def functions(options):
    """Every public function"""
    rows = []
    for n in _ROWS:
        inputs = [Inputs(options.scaled(n), seed) for seed in (0, 1)]
        # What other functions start from is not part of their time.
        for given in inputs:
            _ = given.fit, given.null, given.study
        jax.clear_caches()  # or `fit` would have had its first call
        table = Table(
            f"Milliseconds on {inputs[0].n:,} rows. The second call has new data.",
            [_row(name, *calls, inputs, options.repeats) for name, calls in CALLS.items()],
        )
        rows += table.rows
        yield table
    both = Table("", rows)
    yield Target("Warm speed over a peer: worst", np.nanmin(both.column("Over peer")), least=1)
    again = both.column("Compiled again").sum()
    yield Target("Compilations in second calls", again, most=0, unit="")
