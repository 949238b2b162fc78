"""What a careful user would write in plain JAX. No jaxest code runs here.

A baseline takes datasets that are already on the device, and fits them all under one `vmap`.
"""

from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.special import logit

# The Newton decrement is the squared distance to the maximum, in standard errors. From this close
# one more step, which needs no pass over the data, lands well within 1e-6 of it.
DECREMENT = 1e-7
_NEWTON_STEPS = 100
# A longer step in a logarithm or a logit is nearly always rejected, which wastes a pass.
_LONGEST_STEP = 1.5
_ROUNDING = 1e-13
_FIRST_DAMPING, _DAMPING_RATIO, _LAST_DAMPING = 1e-2, 4.0, 1e8
# BFGS only estimates the decrement, so it aims lower.
_BFGS_DECREMENT = DECREMENT / 10
_BFGS_STEPS = 300

_TO_NATURAL = {"real": lambda x: x, "positive": jnp.exp, "unit": jax.nn.sigmoid}
_TO_FREE = {"real": lambda x: x, "positive": jnp.log, "unit": logit}


class Fits(NamedTuple):
    """Estimates [datasets, p] and covariances [datasets, p, p] on the natural scale."""

    estimate: jax.Array
    cov: jax.Array
    converged: jax.Array
    passes: jax.Array

    @property
    def se(self):
        return np.sqrt(np.diagonal(self.cov, axis1=-2, axis2=-1))


def flat(workload, params):
    """A dict of parameters, each [*leading, ...], as one array [*leading, p]."""
    parts = []
    for name, start in workload.start.items():
        value = np.asarray(params[name])
        parts.append(value.reshape(*value.shape[: value.ndim - np.ndim(start)], np.size(start)))
    return np.concatenate(parts, axis=-1)


def _split(workload, vector, transforms):
    ends = np.cumsum([np.size(start) for start in workload.start.values()])
    return {
        name: transforms[workload.ranges.get(name, "real")](part.reshape(np.shape(start)))
        for (name, start), part in zip(
            workload.start.items(), jnp.split(vector, ends[:-1]), strict=True
        )
    }


def _transformed(workload, vector, transforms):
    return jnp.concatenate([a.ravel() for a in _split(workload, vector, transforms).values()])


def to_free(workload, natural):
    """Parameters [p] on the scale of logarithms and logits."""
    return _transformed(workload, natural, _TO_FREE)


def loss(workload, free, data):
    """The negative log-likelihood of one dataset."""
    terms = partial(workload.loglik, _split(workload, free, _TO_NATURAL))
    return -jnp.sum(terms(data) if workload.per == "dataset" else jax.vmap(terms)(data))


def derivatives(workload, free, data):
    """The loss, its gradient and its Hessian, in one pass."""

    def gradient(free):
        value, slope = jax.value_and_grad(loss, argnums=1)(workload, free, data)
        return slope, (value, slope)

    hessian, (value, slope) = jax.jacfwd(gradient, has_aux=True)(free)
    return value, slope, hessian


class _Point(NamedTuple):
    free: jax.Array
    value: jax.Array
    step: jax.Array
    factor: jax.Array
    converged: jax.Array


def _point(free, value, slope, hessian):
    """Newton's step, damped until the Hessian is positive definite."""
    diagonal = jnp.diag(jnp.abs(jnp.diag(hessian)))

    def indefinite(state):
        return jnp.isnan(state[1]).any() & (state[0] < _LAST_DAMPING)

    def damp(state):
        damping = jnp.maximum(state[0] * _DAMPING_RATIO, _FIRST_DAMPING)
        return damping, jnp.linalg.cholesky(hessian + damping * diagonal)

    damping, factor = lax.while_loop(indefinite, damp, (0.0, jnp.linalg.cholesky(hessian)))
    step = -cho_solve((factor, True), slope)
    converged = (damping == 0) & (-step @ slope < DECREMENT)
    step = step * jnp.minimum(1.0, _LONGEST_STEP / jnp.abs(step).max())
    return _Point(free, value, step, factor, converged)


def _finished(workload, point, passes):
    natural = partial(_transformed, workload, transforms=_TO_NATURAL)
    free = point.free + jnp.where(point.converged, point.step, 0.0)
    estimate, slopes = jax.jvp(natural, (free,), (jnp.ones_like(free),))
    cov = cho_solve((point.factor, True), jnp.eye(len(free))) * jnp.outer(slopes, slopes)
    return Fits(estimate, cov, point.converged, passes)


def _newton(workload, data):
    def unfinished(state):
        point, passes = state
        return ~point.converged & (passes < _NEWTON_STEPS)

    def advance(state):
        point, passes = state
        free = point.free + point.step
        trial = _point(free, *derivatives(workload, free, data))
        better = trial.value <= point.value + _ROUNDING * jnp.abs(point.value)
        shorter = point._replace(step=point.step / 2)
        return jax.tree.map(partial(jnp.where, better), trial, shorter), passes + 1

    start = to_free(workload, flat(workload, workload.start))
    # The first pass is the loop's too, so that the likelihood is compiled once.
    first = _Point(start, jnp.inf, jnp.zeros_like(start), jnp.eye(len(start)), False)
    return _finished(workload, *lax.while_loop(unfinished, advance, (first, 0)))


def _bfgs(optimistix, workload, data):
    rows = len(jax.tree.leaves(data)[0])

    class Solver(optimistix.BFGS):
        """Stops on the decrement. The stock test takes more passes, and stalls on rounding."""

        def terminate(self, fn, y, args, options, state, tags):
            slope = state.f_info.grad
            decrement = rows * slope @ state.f_info.hessian_inv.mv(slope)
            return ~state.first_step & (decrement < _BFGS_DECREMENT), state.result

    solution = optimistix.minimise(
        # The mean suits BFGS's first guess of the Hessian, the identity, better than the sum.
        lambda free, data: loss(workload, free, data) / rows,
        Solver(rtol=0.0, atol=0.0),
        to_free(workload, flat(workload, workload.start)),
        data,
        max_steps=_BFGS_STEPS,
        throw=False,
    )
    point = _point(solution.value, *derivatives(workload, solution.value, data))
    return _finished(workload, point, solution.stats["num_steps"])


@cache
def newton(workload):
    """`jit(vmap(damped Newton))`, as a function from datasets to `Fits`."""
    return jax.jit(jax.vmap(partial(_newton, workload)))


@cache
def bfgs(workload):
    """`jit(vmap(optimistix's BFGS))`, with the covariance from the Hessian."""
    # Imported while tracing, it would make the second call compile again.
    import optimistix

    return jax.jit(jax.vmap(partial(_bfgs, optimistix, workload)))


BASELINES = {"Newton": newton, "BFGS": bfgs}
