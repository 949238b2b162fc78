"""When should a decay be measured? Move the times down the gradient of the Cramér-Rao bound.

For the rate of amplitude * exp(-rate * t), theory puts every measurement at one of two times:
22% of them at 0, and the rest at 1.28 / rate.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy import stats

import jaxest as je

NOISE, LATEST = 0.05, 10.0


def curve(p, t):
    return p["amplitude"] * jnp.exp(-p["rate"] * t)


def loglik(p, obs):
    return stats.norm.logpdf(obs["y"], curve(p, obs["t"]), NOISE)


def simulate(key, p, design):
    return {"y": curve(p, design["t"]) + NOISE * je.random.normal(key, (design.n,))}


model = je.Model(loglik, {"amplitude": 1.0, "rate": je.positive(1.0)}, simulate=simulate)
truth = {"amplitude": 2.0, "rate": 0.5}
optimizer = optax.adam(optax.cosine_decay_schedule(0.3, 300))


def log_bound(times, seed):
    bound = je.crb(model, truth, design={"t": times}, draws=512, seed=seed)
    return jnp.log(bound["rate", "rate"])


@jax.jit
def step(times, state, seed):
    value, gradient = jax.value_and_grad(log_bound)(times, seed)
    updates, state = optimizer.update(gradient, state)
    return jnp.clip(times + updates, 0.0, LATEST), state, value


times = jnp.linspace(0.0, 5.0, 9)
state = optimizer.init(times)
for seed in range(300):
    moved, state, value = step(times, state, seed)
    if seed in (0, 299):
        print(f"times {np.round(times, 2)}: the rate's error is at least {np.exp(value / 2):.4f}")
    times = moved
