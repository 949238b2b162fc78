"""What storing a study costs, and the time and memory of ten million replicates."""

import tempfile
from functools import partial

import jaxest as je
from benchmarks.harness import BY_NAME, in_new_process, peak_memory, race, seconds
from benchmarks.report import Table, Target

_STORED_REPLICATES = 500_000
_MANY_REPLICATES = 10_000_000
# Few rows make the fits cheap, which is the hardest case for the share that measuring takes.
_FEW_ROWS = 20


def _study(replicates, n=None, **options):
    gamma = BY_NAME["gamma"]
    return je.study(gamma.model, gamma.truth, n=n or gamma.n, replicates=replicates, **options)


def _stored(replicates):
    with tempfile.TemporaryDirectory() as folder:
        _study(replicates, store=folder)


def stored(options):
    """A stored study"""
    count = options.scaled(_STORED_REPLICATES)
    calls = {"Unstored": partial(_study, count), "Stored": partial(_stored, count)}
    times = race(calls, options.repeats)
    yield Table("Seconds for a warm study of the gamma model.", [{"Replicates": count} | times])
    yield Target("Stored over unstored time", times["Stored"] / times["Unstored"], most=1.1)


def many_replicates(count):
    """Seconds to fit, seconds to measure, and bytes at the peak; to be run in a new process."""
    _study(1000, _FEW_ROWS).summary()

    def run():
        studies = []
        fitting = seconds(lambda: studies.append(_study(count, _FEW_ROWS)))
        return fitting, seconds(lambda: [studies[0].table(), studies[0].summary()])

    times, peak = peak_memory(run)
    return *times, peak


def many(options):
    """Ten million replicates"""
    count = options.scaled(_MANY_REPLICATES)
    fitting, measuring, peak = in_new_process(many_replicates, count)
    row = {"Replicates": count, "Fitting": fitting, "Measuring": measuring, "Peak GB": peak / 1e9}
    yield Table(f"Seconds and memory for the gamma model at n = {_FEW_ROWS}.", [row])
    yield Target("Peak memory of the large study", peak / 1e9, most=2, unit=" GB")
    yield Target("Measuring over fitting time", measuring / fitting, most=0.2)
