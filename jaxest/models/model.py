"""The model: a log-likelihood, its parameters, and how to draw data from it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jaxest.errors import ModelError
from jaxest.models.distributions import FromDistribution
from jaxest.models.parameters import Parameter, real
from jaxest.models.supports import check_support


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A statistical model, written once for fits, bounds and studies.

    Compiled code is kept for each model, so make one and reuse it.

    Attributes:
        loglik: `loglik(p, obs)`, the log-likelihood of one row, in plain JAX.
        params: Name to declaration, such as `je.positive(1.0)`, in the order that tables show.
            A bare number or array is unconstrained.
        simulate: `simulate(key, p, design)`, one dataset: an array, or a dict of random columns.
        support: The values that a scalar response can take.
        start: `start(data)`, a JAX function giving starts for some or all parameters.
        per: "observation", or "dataset" when `loglik` takes all rows at once, as for a time
            series, and returns one term a row or their sum.
    """

    loglik: Callable[..., Any]
    params: Mapping[str, Any]
    _: KW_ONLY
    simulate: Callable[..., Any] | None = None
    support: Any = None
    start: Callable[..., Any] | None = None
    per: str = "observation"

    def __post_init__(self) -> None:
        if not callable(self.loglik):
            raise ModelError(f"loglik must be a function loglik(p, obs), not {self.loglik!r}.")
        if self.simulate is not None and not callable(self.simulate):
            raise ModelError(
                f"simulate must be a function simulate(key, p, design), not {self.simulate!r}."
            )
        if self.start is not None and not callable(self.start):
            raise ModelError(
                f"start must be a function start(data), not {self.start!r}. "
                "Constant starts go in params, or in je.fit(..., start=...)."
            )
        check_support(self.support)
        if self.per not in ("observation", "dataset"):
            raise ModelError(f'per must be "observation" or "dataset", not {self.per!r}.')
        if not isinstance(self.params, Mapping) or not self.params:
            raise ModelError(
                "params must be a dict of names and starts, such as "
                f'{{"mu": 0.0, "sigma": je.positive(1.0)}}, not {self.params!r}.'
            )
        declared = {name: _declaration(name, value) for name, value in self.params.items()}
        object.__setattr__(self, "params", declared)

    @classmethod
    def from_distribution(
        cls,
        distribution: Callable[..., Any],
        params: Mapping[str, Any],
        *,
        response: str | None = None,
        start: Callable[..., Any] | None = None,
    ) -> Model:
        """The model in which a row's response follows the NumPyro `distribution(p, obs)`.

        `response` names its column; leave it out for data that is one array.
        """
        parts = FromDistribution(distribution, response)
        return cls(
            parts.loglik, params, simulate=parts.simulate, support=parts.support, start=start
        )

    def __repr__(self) -> str:
        name = getattr(self.loglik, "__name__", type(self.loglik).__name__)
        per = ', per="dataset"' if self.per == "dataset" else ""
        return f"Model({name}, {self.params}{per})"


def _declaration(name: Any, value: Any) -> Parameter:
    if not isinstance(name, str) or not name or "[" in name:
        raise ModelError(f"a parameter's name must be text without '[', not {name!r}.")
    if isinstance(value, Parameter):
        return value
    if callable(value):
        raise ModelError(f"parameter {name!r} needs a start: write je.positive(1.0), for example.")
    try:
        return real(value)
    except ModelError as error:
        raise ModelError(f"parameter {name!r}: {error}") from None
