"""Keys, shapes, types, batching, edge values, invalid parameters and derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxest as je
from jaxest.random import rejection

KEY = jax.random.key(7)
MARK = np.iinfo(np.int64).min
NAN, INF = np.nan, np.inf
# One valid set of parameters, then invalid ones.
BAD_SHAPES = [(2,), (0,), (-0.5,), (NAN,), (INF,)]
INVALID = {
    "gamma": BAD_SHAPES,
    "chisquare": BAD_SHAPES,
    "t": BAD_SHAPES,
    "beta": [(1, 2), (0, 1), (1, -1), (NAN, 1), (1, INF)],
    "poisson": [(30,), (-1e-9,), (NAN,), (INF,), (1e19,)],
    "binomial": [(50, 0.6), (-1, 0.5), (2.5, 0.5), (INF, 0), (0, NAN), (5, 1.01), (5, -0.1)],
    "negative_binomial": [(2, 0.5), (0, 0.5), (-1, 1), (2, 0), (2, 1.5), (NAN, 1), (2, -INF)],
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_parameters_raise_or_mark_their_own_draws(name):
    sampler = getattr(je.random, name)
    for params in INVALID[name][1:]:
        with pytest.raises(je.ModelError, match=rf"random.{name}: \w+ is .*, but must be"):
            sampler(KEY, *params)
    good, *bad = np.asarray(jax.jit(sampler)(KEY, *np.array(INVALID[name], float).T))
    assert abs(good) < 100
    np.testing.assert_array_equal(bad, MARK if good.dtype.kind == "i" else NAN)


def test_errors_name_the_cause():
    with pytest.raises(je.ModelError, match=r"p\[1\] is 1.5"):
        je.random.bernoulli(KEY, [0.5, 1.5])
    with pytest.raises(je.ModelError, match=r"a has shape \(3,\).*\(3, 2\)"):
        je.random.gamma(KEY, np.ones(3), (3, 2))
    with pytest.raises(je.ModelError, match="minval"):
        je.random.uniform(KEY, minval=2, maxval=1)
    with pytest.raises(je.ModelError, match="dtype is uint8"):
        je.random.poisson(KEY, 1.0, dtype=np.uint8)
    with pytest.raises(ValueError, match="one key"):
        je.random.normal(jax.random.split(KEY))


def test_edge_values():
    n, p = [0, 0, 0, 7, 7, 1e12, 1e12], [0, 0.5, 1, 0, 1, 0, 1]
    assert je.random.binomial(KEY, n, p).tolist() == [0, 0, 0, 0, 7, 0, 1e12]
    assert not je.random.negative_binomial(KEY, np.geomspace(1e-3, 1e12, 7), np.ones(7)).any()
    counts = je.random.poisson(KEY, [0, 0, 1e12], dtype=np.int32)
    assert counts.tolist() == [0, 0, np.iinfo(np.int32).min]
    extreme = np.array([1e-307, 1e-30, 1e30, 1e300, 1e308])
    np.testing.assert_allclose(je.random.gamma(KEY, extreme), [0, 0, *extreme[2:]], rtol=1e-13)
    assert set(je.random.beta(KEY, np.full(5, 1e-307), np.full(5, 1e-307)).tolist()) <= {0, 1}
    assert je.random.gamma(KEY, np.ones(0)).shape == (0,)
    assert jax.vmap(je.random.poisson, (None, 0))(KEY, np.ones((0, 3))).shape == (0, 3)


def test_uniform_stays_below_its_upper_end():
    draws = je.random.uniform(KEY, (20_000,), jnp.float16, 2, 3)
    assert draws.dtype == jnp.float16
    assert (draws.min(), draws.max()) == (2, np.nextafter(np.float16(3), np.float16(0)))


@pytest.mark.parametrize("name", sorted(set(je.random.__all__) - {"negative_binomial"}))
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_shapes_and_types_follow_jax(name, shape):
    params = {"normal": (), "uniform": (), "exponential": (), "beta": (1, 2), "binomial": (3, 0.5)}

    def described(module):
        sampler = getattr(module, name)
        draws = jax.eval_shape(lambda key: sampler(key, *params.get(name, (0.5,)), shape), KEY)
        return draws.shape, draws.dtype

    assert described(je.random) == described(jax.random)


def test_kinds_of_key():
    typed = je.random.normal(KEY, (4,))
    np.testing.assert_array_equal(je.random.normal(jax.random.PRNGKey(7), (4,)), typed)
    draws = [je.random.normal(jax.random.key(seed, impl="rbg"), (4,)) for seed in (0, 1)]
    assert np.unique([typed, *draws]).size == 12


@pytest.mark.parametrize(("name", "scale"), [("gamma", 2), ("poisson", 25)])
def test_draws_do_not_depend_on_the_batch(name, scale):
    def draw(key, parameter):
        return getattr(je.random, name)(key, parameter, (40,))

    keys = jax.random.split(KEY, 3)
    rows = scale * np.random.default_rng(0).random((4, 40))
    for params in rows, rows[:, 0]:
        alone = np.array([[draw(key, parameter) for parameter in params] for key in keys])
        nested = jax.vmap(jax.vmap(draw, (None, 0)), (0, None))(keys, params)
        np.testing.assert_allclose(nested, alone, rtol=1e-12)
    paired = jax.vmap(draw)(keys, rows[:3, 0])
    np.testing.assert_allclose(paired, alone[range(3), range(3)], rtol=1e-12)


def test_shard_map_gives_the_same_draws():
    draw = jax.vmap(lambda key: je.random.negative_binomial(key, 0.5, 0.05, (8,)))
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("keys",))
    sharded = jax.shard_map(draw, mesh=mesh, in_specs=jax.P("keys"), out_specs=jax.P("keys"))
    keys = jax.random.split(KEY, 4)
    np.testing.assert_array_equal(jax.jit(sharded)(keys), draw(keys))


def test_draws_do_not_depend_on_the_lanes(monkeypatch):
    usual = je.random.gamma(KEY, 1.0, (3000,))
    monkeypatch.setattr(rejection, "_LANES_PER_ROOT_ON_CPU", rejection._LANES_PER_ROOT_ELSEWHERE)
    np.testing.assert_allclose(je.random.gamma(KEY, 1.0, (3001,))[:3000], usual, rtol=1e-12)


def test_the_derivative_holds_the_quantile_fixed():
    a = np.repeat([0.01, 0.3, 1.0, 7.0, 1e3, 2e6], 20)
    logs, slopes = jax.jvp(lambda a: je.random.loggamma(KEY, a), (a,), (np.ones_like(a),))
    quantiles, step = stats.loggamma.cdf(logs, a), 1e-5 * a
    change = stats.loggamma.ppf(quantiles, a + step) - stats.loggamma.ppf(quantiles, a - step)
    np.testing.assert_allclose(slopes, change / (2 * step), rtol=1e-6)


@pytest.mark.parametrize(
    ("draw", "at", "exact"),
    [
        (lambda a: je.random.gamma(KEY, a), 0.5, 1),
        (lambda a: je.random.beta(KEY, a, 0.5), 0.5, 0.5),
        (lambda df: je.random.t(KEY, df) ** 2, 12.0, -0.02),
    ],
)
def test_gradients_are_unbiased(draw, at, exact):
    slopes = jax.jit(jax.grad(lambda x: draw(x).sum()))(np.full(20_000, at))
    assert abs(slopes.mean() - exact) < 4.5 * slopes.std() / np.sqrt(slopes.size)


@pytest.mark.slow
def test_stopped_draws_allow_any_derivative():
    def total(x):
        draws = [
            je.random.t(KEY, x),
            je.random.beta(KEY, x, x),
            je.random.poisson(KEY, x),
            je.random.binomial(KEY, 30, x),
            je.random.negative_binomial(KEY, x, x),
            je.random.bernoulli(KEY, x),
            je.random.uniform(KEY, maxval=x),
        ]
        return x**2 / 2 * jax.lax.stop_gradient(sum(draws))

    value, curvature = jax.jit(lambda x: (total(x), jax.hessian(total)(x)))(0.5)
    np.testing.assert_allclose(curvature, 8 * value)
