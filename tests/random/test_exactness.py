"""The parts of the samplers whose errors would be too small for a distribution test to see."""

import jax
import mpmath
import numpy as np
import pytest
from scipy import stats

from jaxest.random.count_draws import SMALL_MEAN, binomial_mass, candidate, poisson_mass
from jaxest.random.philox import philox, to_normal, to_uniform


def packed(*words):
    return [np.uint64(low | high << 32) for low, high in zip(words[::2], words[1::2], strict=True)]


# The known-answer vectors that the authors of Philox publish: counter, key, output.
@pytest.mark.parametrize(
    ("counter", "key", "output"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_known_answers(counter, key, output):
    assert list(philox(*packed(*counter), int(packed(*key)[0]))) == packed(*output)


def test_uniform_is_open_and_normal_is_box_muller():
    ends = np.array([0, 2**64 - 1], np.uint64)
    assert jax.jit(to_uniform)(ends).tolist() == [2.0**-53, 1 - 2.0**-53]
    bits = np.random.default_rng(0).integers(0, 2**64, (2, 1000), np.uint64)
    radius, angle = np.asarray(to_uniform(bits))
    expected = np.sqrt(-2 * np.log(radius)) * np.sin(np.pi * (angle - 0.5))
    np.testing.assert_allclose(jax.jit(to_normal)(*bits), expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("p", [0.0, 0.02, 0.2, 0.4, 0.5])
def test_the_hat_covers_the_law(p):
    means = np.concatenate([np.arange(SMALL_MEAN, 30, 0.125), np.geomspace(30, 1e8, 40)])[:, None]
    n = np.ceil(means / p) if p else None
    k, hat = jax.jit(candidate)((np.arange(4000) + 0.5) / 4000, n * p if p else means, p)
    ratio = (stats.binom.pmf(k, n, p) if p else stats.poisson.pmf(k, means)) / np.asarray(hat)
    assert ratio.max() < 1
    # The mean of the ratio is the share of proposals that is accepted.
    assert ratio.mean(1).min() > 0.65


@pytest.mark.parametrize("mean", [10.0, 33.25, 1e4, 1e8, 1e12])
def test_masses_do_not_cancel(mean):
    n, p = 4 * mean, 0.25
    counts = np.floor(mean + np.linspace(-3.1, 6, 30) * np.sqrt(mean))
    with mpmath.workdps(50):
        poisson = [mpmath.mpf(mean) ** k * mpmath.exp(-mean) / mpmath.factorial(k) for k in counts]
        binomial = [
            mpmath.binomial(n, k) * mpmath.mpf(p) ** k * mpmath.mpf(1 - p) ** (n - k)
            for k in counts
        ]
    for (exponent, divisor), exact in [
        (jax.jit(poisson_mass)(counts, mean), poisson),
        (jax.jit(binomial_mass)(counts, n, p), binomial),
    ]:
        tolerance = 1e-12 + 1e-14 * np.sqrt(mean)
        np.testing.assert_allclose(np.exp(exponent) / divisor, np.array(exact, float), tolerance)
