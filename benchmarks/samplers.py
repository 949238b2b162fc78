"""Time each sampler beside NumPy's Generator on one core: `python -m benchmarks.samplers`."""

import functools
import os
import time

import jax
import numpy as np

import jaxest as je

# (keys, rows): three chunks of a study under jit(vmap), then one large call with no jit around it.
LAYOUTS = [(256, 10), (64, 200), (16, 1000), (None, 1_000_000)]
SECONDS_PER_TIMING = 0.05
CASES = [
    ("uniform", ()),
    ("normal", ()),
    ("exponential", ()),
    ("bernoulli", (0.3,)),
    ("gamma", (0.5,)),
    ("gamma", (2.0,)),
    ("chisquare", (5.0,)),
    ("beta", (0.5, 0.5)),
    ("beta", (2.0, 3.0)),
    ("t", (5.0,)),
    ("poisson", (3.0,)),
    ("poisson", (10.0,)),
    ("poisson", (1e4,)),
    ("binomial", (10.0, 0.3)),
    ("binomial", (1000.0, 0.3)),
    ("negative_binomial", (3.0, 0.4)),
]


def numpy_sampler(name):
    generator = np.random.default_rng(0)
    if name == "bernoulli":
        return lambda p, size: generator.random(size) < p
    if name == "binomial":
        return lambda n, p, size: generator.binomial(int(n), p, size)
    standard = {"normal", "exponential", "gamma", "t"}
    method = "random" if name == "uniform" else f"standard_{name}" if name in standard else name
    return getattr(generator, method)


@functools.cache
def jaxest_sampler(name, keys, rows):
    def draw(key, params):
        return getattr(je.random, name)(key, *params, (rows,))

    if keys is None:
        return functools.partial(draw, jax.random.key(0))
    batch = jax.random.split(jax.random.key(0), keys)
    return functools.partial(jax.jit(jax.vmap(draw, (0, None))), batch)


def cpu_seconds(call):
    """The least processor time of a warm call, summed over threads."""
    call()
    times = []
    while len(times) < 3 or sum(times) < SECONDS_PER_TIMING:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def compare(name, params, per_row, keys, rows):
    """Nanoseconds a draw for jaxest and for NumPy, which makes the whole chunk in one call."""
    if per_row:
        params = (*params[:-1], params[-1] * np.random.default_rng(0).uniform(0.7, 1.3, rows))
    ours, theirs = jaxest_sampler(name, keys, rows), numpy_sampler(name)
    on_device, size = jax.device_put(params), (keys or 1, rows)
    seconds = [
        cpu_seconds(lambda: ours(on_device).block_until_ready()),
        cpu_seconds(lambda: theirs(*params, size=size)),
    ]
    return 1e9 * np.array(seconds) / np.prod(size)


def main():
    print(f"JAX {jax.__version__}, NumPy {np.__version__}, {jax.default_backend()}")
    print("Nanoseconds a draw, and in brackets the ratio to NumPy's time; columns are keys x rows.")
    print(" " * 38 + "".join(f"{f'{keys or 1} x {rows}':>15}" for keys, rows in LAYOUTS))
    for name, params in CASES:
        for per_row in (False, True) if params else (False,):
            label = f"{name}({', '.join(f'{x:g}' for x in params)}){' per row' * per_row}"
            timings = [compare(name, params, per_row, *layout) for layout in LAYOUTS]
            cells = "".join(f"{ours:8.1f} ({ours / theirs:4.2f})" for ours, theirs in timings)
            print(f"{label:38}{cells}", flush=True)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    main()
