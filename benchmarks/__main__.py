"""Time jaxest beside hand-written JAX and other libraries, and check that their maxima agree.

Missed speed targets are only reported. The exit status is 1 if results disagree.
"""

import argparse
import sys

from benchmarks import functions, inference, latency, maxima, scaling, storage, throughput
from benchmarks.harness import BY_NAME, Options
from benchmarks.report import publish

# A section is a function of the `Options` that yields text, `Table`s and `Target`s. Its docstring
# is its heading.
SECTIONS = {
    "warm": throughput.tuned,
    "untuned": throughput.untuned,
    "agreement": maxima.agreement,
    "verdicts": maxima.verdicts,
    "study": throughput.studies,
    "samplers": throughput.samplers,
    "bootstrap": inference.bootstraps,
    "profiles": inference.profiles,
    "first": latency.first,
    "single": latency.single,
    "scaling": scaling.sizes,
    "memory": scaling.memory,
    "lengths": scaling.lengths,
    "large": latency.large,
    "stored": storage.stored,
    "many": storage.many,
    "functions": functions.functions,
}


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument(
        "--only",
        nargs="+",
        default=(),
        choices=BY_NAME,
        metavar="WORKLOAD",
        help="any of %(choices)s",
    )
    parser.add_argument("--repeats", type=int, default=3, help="take the best of this many times")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of datasets")
    given = parser.parse_args(arguments)
    for name in given.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section {name!r}. Choose from {', '.join(SECTIONS)}.")
    if given.repeats < 1 or not given.scale > 0:
        parser.error(f"--repeats ({given.repeats}) and --scale ({given.scale}) must be positive.")
    options = Options(tuple(given.only), given.repeats, given.scale)
    chosen = [SECTIONS[name] for name in given.sections or SECTIONS]
    return publish((section.__doc__, section(options)) for section in chosen)


if __name__ == "__main__":
    sys.exit(main())
