"""A model's likelihood, simulator and support, from a NumPyro distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy from numpyro.distributions import constraints

from jaxest.errors import ModelError
from jaxest.models.arrays import Array, Data, Params, is_traced
from jaxest.models.supports import Integers, Reals, Support


@dataclass(frozen=True)
class FromDistribution:
    """The parts of a model. `response` names its column, or is None for data that is one array."""

    distribution: Callable[..., Any]
    response: str | None

    def __post_init__(self) -> None:
        if not callable(self.distribution) or hasattr(self.distribution, "log_prob"):
            raise ModelError(
                "distribution must be a function of the parameters and one row, such as "
                f'lambda p, obs: dist.Normal(p["mu"], p["sigma"]), not {self.distribution!r}.'
            )
        if not (self.response is None or isinstance(self.response, str)):
            raise ModelError(f"response must be the name of a column, not {self.response!r}.")

    def _law(self, p: Params, obs: Any) -> Any:
        law = self.distribution(p, obs)
        if not hasattr(law, "log_prob"):
            raise ModelError(
                f"distribution(p, obs) returned {type(law).__name__}, not a NumPyro distribution."
            )
        return law

    def loglik(self, p: Params, obs: Data) -> Array:
        """The log-density of one row, and -inf outside the support."""
        if self.response is None and hasattr(obs, "keys"):
            raise ModelError(
                "the data has columns, so name the one that the distribution describes: "
                'je.Model.from_distribution(..., response="y").'
            )
        law, y = self._law(p, obs), obs if self.response is None else obs[self.response]
        if law.batch_shape and law.shape() != jnp.shape(y):
            raise ModelError(
                f"the distribution has shape {law.shape()}, but one row of the response has shape "
                f"{jnp.shape(y)}. Read covariates from obs, one row at a time."
            )
        support = _scalar_support(law)
        inside = law.support(y) if support is None else support.contains(y)
        return jnp.where(inside, law.log_prob(y), -jnp.inf).sum()

    def simulate(self, key: Array, p: Params, design: Any) -> Data:
        """One response for each row of the design."""
        if self.response is None or not design.columns:
            y = self._law(p, design).sample(key, (design.n,))
        else:
            draw = jax.vmap(lambda key, row: self._law(p, row).sample(key))
            y = draw(jax.random.split(key, design.n), design.columns)
        return y if self.response is None else {self.response: y}

    def support(self, p: Params, obs: Any) -> Any:
        """The support of a scalar response, or None."""
        found = _scalar_support(self._law(p, obs))
        return found if self.response is None else {self.response: found}


def _scalar_support(law: Any) -> Support | None:
    if law.shape():
        return None
    support = law.support
    if isinstance(support, type(constraints.boolean)):
        return Integers(0, 1)
    ends = [getattr(support, name, None) for name in ("lower_bound", "upper_bound")]
    if all(end is None for end in ends) and not isinstance(support, type(constraints.real)):
        return None
    low, high = (end if end is None or is_traced(end) else np.asarray(end).item() for end in ends)
    return Integers(low, high) if support.is_discrete else Reals(low, high)
