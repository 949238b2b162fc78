"""Steps by an optax optimiser, watched by the same convergence test as Newton's."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy import optax

from jaxest.engine.kernels import Objective
from jaxest.fitting.newton import Point
from jaxest.numerics.linalg import inverse_root

# The test needs the Hessian, so it runs only once in this many steps.
_STEPS_BETWEEN_TESTS = 10
# A first-order method hovers about a maximum. From this close, in standard errors, Newton's method
# supplies the last digits of the same maximum.
_NEAR = 0.1


class _State(NamedTuple):
    u: Array
    inner: Any
    steps: Array
    stopped: Array


def descend(
    optimizer: Any, objective: Objective, u: Array, nobs: Array, limit: int
) -> tuple[Array, Array, Array]:
    """Minimise minus the mean log-likelihood. Gives u, the steps, and whether it stopped in time.

    It stops near a stationary point, or where it cannot go on.
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def loss_and_gradient(u: Array) -> tuple[Array, Array]:
        value, gradient, _ = objective.derivatives(u)
        return -value / nobs, -gradient / nobs

    def loss_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = loss_and_gradient(*primals)
        return value, gradient @ tangents[0]

    # Line searches differentiate the loss themselves.
    loss = jax.custom_jvp(lambda u: -objective.value(u) / nobs)
    loss.defjvp(loss_jvp)

    def step(_: Array, state: _State) -> _State:
        value, gradient = loss_and_gradient(state.u)
        updates, inner = optimizer.update(
            gradient, state.inner, state.u, value=value, grad=gradient, value_fn=loss
        )
        return _State(optax.apply_updates(state.u, updates), inner, state.steps + 1, state.stopped)

    def run(state: _State) -> _State:
        count = jnp.minimum(_STEPS_BETWEEN_TESTS, limit - state.steps)
        after = lax.fori_loop(jnp.int32(0), count, step, state)
        point = Point.at(after.u, objective.derivatives)
        root, _ = inverse_root(point.information)
        near = jnp.sum((point.score @ root) ** 2) < _NEAR**2
        reached = jnp.where(point.finite, after.u, state.u)
        return after._replace(u=reached, stopped=near | ~point.finite)

    state = _State(u, optimizer.init(u), jnp.int32(0), jnp.bool(False))
    state = lax.while_loop(lambda s: ~s.stopped & (s.steps < limit), run, state)
    return state.u, state.steps, state.stopped
