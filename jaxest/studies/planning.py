"""Turning the arguments of a study into its experiment, its cells and its protocol."""

import functools
import platform
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from importlib import metadata
from typing import Any

import numpy as np

from jaxest.engine.staleness import up_to_date
from jaxest.errors import ModelError
from jaxest.estimators.host import OnHost
from jaxest.estimators.maximum_likelihood import MLE
from jaxest.estimators.protocol import Plain, as_estimator
from jaxest.estimators.task import kept_if_hashable, make_task, named_functions, read_targets
from jaxest.information.assessment import labels_for
from jaxest.models import Model, layout_of
from jaxest.studies.cells import Setup, make_designs, make_setup, plain, read_truth
from jaxest.studies.experiment import Experiment
from jaxest.studies.outcomes import Protocol
from jaxest.studies.trials import Trials


@dataclass(frozen=True)
class Plan:
    """What a study is to compute. `design` is the user's own, which a store fingerprints."""

    experiment: Experiment
    setups: tuple[Setup, ...]
    protocol: Protocol
    design: Any


def make_plan(
    model: Model,
    truth: Any,
    *,
    n: Any,
    design: Any,
    settings: Any,
    known: Any,
    seed: Any,
    estimators: Any,
    targets: Any,
    statistics: Any,
    level: Any,
    data_from: Any,
) -> Plan:
    """Check the arguments of `je.study`, and cross them into cells."""
    layout_of(model)
    if isinstance(known, Mapping):
        raise ModelError(
            f"known takes names, since their values are the truth's: known={list(known)}. "
            "To hold a parameter at another value, use je.MLE(fixed=...)."
        )
    if not (data_from is None or callable(data_from) or isinstance(data_from, Model)):
        raise ModelError(f"data_from must be a simulate(key, p, design), not {data_from!r}.")
    designs = make_designs(n, design, settings)
    example = '{"mle": je.MLE(), "mean": lambda data: {"mu": data.mean()}}'
    chosen = named_functions(estimators, "estimators", example)
    chosen = {"mle": MLE()} if estimators is None else chosen
    statistics = named_functions(statistics, "statistics", '{"largest": jnp.max}')
    if not chosen and not statistics:
        raise ModelError("there is nothing to study. Give estimators or statistics.")
    targets = read_targets(targets)
    knobs = (value for one in designs for value in one.settings.values())
    others = *chosen.values(), *targets.values(), *statistics.values()
    model = up_to_date(model, [data_from, truth, *knobs, *others])
    labels = labels_for(model, designs[0], data_from)
    task = make_task(model, layout_of(model, known, labels), targets, level)
    truths = _read_truths(model, truth, labels)
    trials = Trials(model, task.layout, data_from, truth if callable(truth) else None)
    setups = tuple(
        trials.checked(make_setup(position, values, one, seed))
        for position, values in enumerate(truths)
        for one in designs
    )
    if chosen and task.layout.held.all():
        raise ModelError("every parameter is known, so there is nothing to estimate.")
    experiment = _experiment(
        task,
        trials,
        tuple((name, as_estimator(one)) for name, one in chosen.items()),
        tuple(statistics.items()),
    )
    return Plan(experiment, setups, _protocol(experiment, setups[0].seed), design)


_experiment = kept_if_hashable(Experiment)


def _read_truths(model: Model, truth: Any, labels: Any) -> list[tuple[float, ...] | None]:
    if isinstance(truth, Mapping):
        _refuse_grid(model, truth)
    if not isinstance(truth, list | tuple):
        return [read_truth(model, truth, "truth", labels)]
    if not truth or not all(isinstance(one, Mapping) for one in truth):
        raise ModelError(
            "truth must be a dict of parameters, a list of such dicts, or one function of a key, "
            f"not {truth!r:.80}."
        )
    return [read_truth(model, one, f"truth[{i}]", labels) for i, one in enumerate(truth)]


def _refuse_grid(model: Model, truth: Mapping[str, Any]) -> None:
    for name, values in truth.items():
        if name in model.params and not model.params[name].shape and np.iterable(values):
            entries = f"{name!r}: value" + ", ..." * (len(model.params) > 1)
            raise ModelError(
                f"truth[{name!r}] must be one number. A grid of truths is a list of dicts: "
                f"[{{{entries}}} for value in values]."
            )


def _protocol(experiment: Experiment, seed: Any) -> Protocol:
    task, simulator = experiment.task, experiment.trials.simulator
    names, layout = task.names, task.layout
    return Protocol(
        model=repr(task.model),
        seed=seed,
        level=task.level,
        parameters=tuple(layout.names),
        known=tuple(name for name, held in zip(layout.names, layout.held, strict=True) if held),
        free=tuple(layout.free_names),
        targets=tuple(name for name, wanted in zip(names, task.wanted, strict=True) if wanted),
        periods={name: period for name, period in zip(names, task.period, strict=True) if period},
        estimators={name: _in_words(one) for name, one in experiment.estimators},
        statistics=tuple(name for name, _ in experiment.statistics),
        data_from=None if simulator is None else plain(simulator),
        versions=_versions(),
    )


def _in_words(estimator: Callable[..., Any]) -> str:
    """Such as "MLE(cov='sandwich')": the options that are not at their defaults."""
    if isinstance(estimator, Plain | OnHost):
        name = str(plain(estimator.function))
        return name if isinstance(estimator, Plain) else f"on_host({name})"
    if not is_dataclass(estimator):
        return str(plain(estimator))
    given = [(f, getattr(estimator, f.name)) for f in fields(estimator) if f.repr]
    options = [
        f"{f.name}={value if isinstance(value, str) else plain(value)!r:.80}"
        for f, value in given
        if plain(value) != plain(f.default)
    ]
    return f"{type(estimator).__name__}({', '.join(options)})"


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in ("jaxest", "jax", "jaxlib", "numpy", "scipy", "optax"):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            # It runs from a checkout.
            versions[name] = getattr(sys.modules.get(name), "__version__", "unknown")
    return versions
