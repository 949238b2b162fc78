"""Taking many datasets in: stacked on a leading axis, in a list, or as a long table with keys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxest.engine.columns import Extra, reading_of, row_count
from jaxest.engine.intake import one
from jaxest.engine.intake.groups import Batch, Group, renumber_each, split_long
from jaxest.engine.intake.one import Rows, Rules
from jaxest.errors import DataError, ModelError
from jaxest.models import frames
from jaxest.models.arrays import Array, is_traced, namespace
from jaxest.models.design import make_design
from jaxest.models.model import Model
from jaxest.models.sample import Sample
from jaxest.models.source import Source, as_data


@dataclass(frozen=True, eq=False)
class _Request:
    """The arguments of `take_many` that do not depend on the form of the data."""

    model: Model
    design: Any
    weights: Any
    cluster: Any
    missing: str
    extra: Extra
    pad: bool

    def rules(self, source: Source) -> Rules:
        rules = one.rules_for(
            self.model, source, self.weights, self.cluster, self.missing, self.extra
        )
        if not any(name in source.own for name in rules.reading.types):
            raise DataError("the model reads only columns of design=, and none of the data's own.")
        return rules

    def length_problem(self, source: Source) -> str | None:
        """Why the likelihood of a series fails at this one's length, if it does."""
        try:
            reading_of(self.model, source, self.extra)
        except ModelError as error:
            return f"at this dataset's length, {error}"
        return None

    def shared(self, source: Source, rules: Rules) -> dict[Any, Array]:
        """The design's columns that are read. A fault in them is every dataset's, so it raises."""
        raw = {n: source.array(n) for n in rules.reading.types if n not in source.own}
        if not raw:
            return {}
        frames.common_length({frames.title_of(name): len(array) for name, array in raw.items()})
        index = frames.common_index({frames.title_of(name): source.raw(name) for name in raw})
        clean = rules.clean(Rows(raw, None, None, frames.RowNames(index)))
        return {n: np.array(a) for n, a in raw.items()} if clean.dropped else clean.sample.columns


def take_many(
    model: Model,
    data: Any,
    *,
    by: Any = None,
    design: Any = None,
    weights: Any = None,
    cluster: Any = None,
    missing: str = "raise",
    extra: Extra = (),
    pad: bool = True,
) -> Batch:
    """Check and group many datasets. A bad one is recorded, and does not affect the others.

    `data` has a leading axis of datasets, or is a list of them, or is a long table that `by` (a
    column name, a list of them, or labels) splits. `design` holds covariates that all share.
    Stacked float64 arrays are neither copied nor scanned. Without `pad`, each length is a group.
    """
    request = _Request(model, design, weights, cluster, missing, extra, pad)
    if by is not None:
        return _take_long(request, data, by)
    if isinstance(data, list | tuple):
        return _take_list(request, data)
    if frames.is_frame(data):
        raise DataError(
            "a data frame is one table. Name the column that splits it into datasets with by=, "
            "or pass an array of shape (datasets, rows)."
        )
    return _take_stacked(request, data)


def _take_stacked(request: _Request, data: Any) -> Batch:
    design = request.design
    if callable(design):
        alone = Source(data, stacked=True)
        design = make_design(alone.shape(alone.names[0])[0], design)
    source = Source(data, design, stacked=True)
    rules = request.rules(source)
    reading, length = rules.reading, row_count(source, rules.reading)
    own = {name: source.array(name) for name in reading.types if name in source.own}
    count, *others = {len(array) for array in own.values()}
    if others:
        found = ", ".join(f"{name!r} has {len(array)}" for name, array in own.items())
        raise DataError(f"the columns hold different numbers of datasets on axis 0: {found}.")
    shared, shape = request.shared(source, rules), (count, length)
    weights = _stacked_option(source, request.weights, "weights", one.read_weights, shape)
    codes = _stacked_option(source, request.cluster, "cluster", one.codes_of, shape)
    stacked = Rows(own, weights, codes, frames.RowNames())
    rows = _StackedRows(stacked, shared)
    if request.missing == "drop" and not is_traced((stacked[:3], shared)):
        arrays = jax.tree.leaves((list(own.values()), weights, codes, shared))
        if any(np.isnan(array).any() for array in arrays):
            options = (None if a is None else np.ravel(a) for a in (weights, codes))
            flat = {name: np.asarray(a).reshape(-1, *a.shape[2:]) for name, a in own.items()}
            long = Rows(flat, next(options), next(options), stacked.names)
            return split_long(rules, long, np.full(count, length), shared, rows, {}, request.pad)

    suspects, columns, nobs = np.zeros(count, bool), {}, np.full(count, length)
    for name, array in own.items():
        if reading.is_checked(name) and not is_traced(array):
            array = np.asarray(array)
            wrong: Any = reading.misfits(name, array)
            suspects |= wrong.reshape(count, -1).any(axis=1)
            array = np.where(wrong, 0, array) if wrong.any() else array
        dtype = reading.types[name]
        columns[name] = array if array.dtype == dtype else array.astype(dtype)
    if weights is not None:
        nobs = weights.sum(axis=1)
        if not is_traced(weights):
            suspects |= one.bad_weights(weights).any(axis=1) | (nobs == 0)
    if codes is not None:
        if is_traced(codes):
            codes = jax.vmap(one.renumber)(codes)
        else:
            suspects |= np.isnan(codes).any(axis=1)
            codes = renumber_each(codes.ravel(), np.repeat(np.arange(count), length)).reshape(shape)
    sample = Sample(as_data(columns), weights, codes)
    group = Group(np.arange(count), sample, np.full(count, length))
    return Batch([group], nobs, np.zeros(count, int), {}, shared, rules, rows).flag(suspects)


def _stacked_option(source: Source, option: Any, what: str, read: Any, shape: Any) -> Array | None:
    """Weights or cluster codes [count, rows]; those given as [rows] serve every dataset."""
    if option is None:
        return None
    values, title = source.option(option, what)
    array = read(values, title)
    one.require_shape(array, title, shape, shape[1:])
    array = array.astype(float) if is_traced(array) else np.asarray(array, float)
    return namespace(array).broadcast_to(array, shape)


@dataclass(frozen=True, eq=False)
class _StackedRows:
    """Gives one dataset's rows from columns with a leading axis."""

    stacked: Rows
    shared: dict[Any, Array]

    def __call__(self, i: int) -> Rows:
        weights, clusters = (None if a is None else a[i] for a in self.stacked[1:3])
        columns = {name: array[i] for name, array in self.stacked.columns.items()}
        return Rows(columns | self.shared, weights, clusters, self.stacked.names)


@dataclass(frozen=True, eq=False)
class _LongRows:
    """Gives one dataset's rows from columns in which the datasets follow one another."""

    long: Rows
    bounds: np.ndarray
    shared: dict[Any, Array]
    names: Sequence[frames.RowNames] = ()

    def __call__(self, i: int) -> Rows:
        which = np.arange(self.bounds[i], self.bounds[i + 1])
        rows = one.pick(self.long, which)
        if self.shared:
            lengths = {
                "this dataset": len(which),
                "the design": len(next(iter(self.shared.values()))),
            }
            frames.common_length(lengths)
        names = self.names[i] if self.names else rows.names
        return rows._replace(columns=rows.columns | self.shared, names=names)


def _own_rows(source: Source, rules: Rules, weights: Any, cluster: Any) -> Rows:
    """A source's rows without the design's columns, as NumPy arrays."""
    types = {name: dtype for name, dtype in rules.reading.types.items() if name in source.own}
    rows = one.rows_of(source, replace(rules.reading, types=types), weights, cluster)
    if is_traced(rows[:3]):
        raise DataError("traced datasets must be stacked on a leading axis, without by=.")
    columns = {name: np.asarray(array) for name, array in rows.columns.items()}
    return rows._replace(
        columns=columns, weights=None if weights is None else np.asarray(rows.weights)
    )


def _take_list(request: _Request, datasets: Sequence[Any]) -> Batch:
    if not datasets:
        raise DataError("the list of datasets is empty.")
    weights, clusters = (
        _for_each(option, what, len(datasets))
        for option, what in ((request.weights, "weights"), (request.cluster, "cluster"))
    )
    design = _fixed_design(request.design)
    rules: Rules | None = None
    taken: dict[int, Rows] = {}
    problems: dict[int, str] = {}
    # Plain arrays of the same form as a dataset that has been checked need no checks of their own.
    checked: dict[Any, Rows] = {}
    simple = request.weights is None and request.cluster is None and request.model.per != "dataset"
    for i, data in enumerate(datasets):
        form = _plain_form(data) if simple else None
        if like := checked.get(form):
            columns = (
                {name: data[name] for name in like.columns} if type(data) is dict else {None: data}
            )
            taken[i] = Rows(columns, None, None, like.names)
            continue
        try:
            source = Source(data, design)
            if rules is None:
                rules, first = request.rules(source), source
            else:
                _require_alike(request, source, first, rules)
            taken[i] = _own_rows(source, rules, weights[i], clusters[i])
            if form:
                checked[form] = taken[i]
        except DataError as error:
            problems[i] = str(error)
    if rules is None or not taken:
        raise DataError(f"no dataset in the list can be used. In the first, {problems[0]}")
    shared, parts = request.shared(first, rules), list(taken.values())
    columns = {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns}
    options = (
        None if a[0] is None else np.concatenate(a)
        for a in zip(*(p[1:3] for p in parts), strict=True)
    )
    long = Rows(columns, next(options), next(options), frames.RowNames())
    lengths, names = np.zeros(len(datasets), int), [long.names] * len(datasets)
    for i, part in taken.items():
        lengths[i], names[i] = len(next(iter(part.columns.values()))), part.names
    rows = _LongRows(long, np.r_[0, np.cumsum(lengths)], shared, names)
    return split_long(rules, long, lengths, shared, rows, problems, request.pad)


def _plain_form(data: Any) -> Any:
    """The types and row shapes of plain numeric arrays of one length, or else None."""
    columns = data if type(data) is dict else {None: data}
    form, lengths = [], set()
    for name, array in columns.items():
        if type(array) is not np.ndarray or array.dtype.kind not in "biufc" or not array.ndim:
            return None
        form.append((name, array.dtype, array.shape[1:]))
        lengths.add(len(array))
    return tuple(form) if len(lengths) == 1 and 0 not in lengths else None


def _fixed_design(design: Any) -> Any:
    if callable(design):
        raise DataError("design can be a function of n only for stacked datasets. Pass design(n).")
    return design


def _require_alike(request: _Request, source: Source, first: Source, rules: Rules) -> None:
    """Stop unless a dataset's columns can be read just as the first good dataset's are."""
    for name in rules.reading.types:
        title = frames.title_of(name)
        if name not in source.names or (name in source.own) != (name in first.own):
            raise DataError(f"{title} is not held as in the other datasets of the list.")
        own, usual = ((s.shape(name)[1:], s.array(name).dtype.kind == "c") for s in (source, first))
        if own != usual or (own[0] and source.labels(name) != rules.column_labels.get(name)):
            raise DataError(
                f"{title} differs from the other datasets' in its labels, in being complex, or in "
                f"the shape of a row ({own[0]} here, {usual[0]} there)."
            )
    if rules.series and (problem := request.length_problem(source)):
        raise DataError(problem)


def _for_each(option: Any, what: str, count: int) -> Sequence[Any]:
    """An option for each dataset of a list: its own values, or one name or array for all."""
    if option is None or isinstance(option, str):
        return [option] * count
    listed = isinstance(option, list | tuple) and len(option) and np.ndim(option[0])
    if not listed and np.ndim(option) < 2:
        return [option] * count
    if len(option) != count:
        raise DataError(f"{what} is given for {len(option)} datasets, but there are {count}.")
    return option


def _take_long(request: _Request, data: Any, by: Any) -> Batch:
    design = _fixed_design(request.design)
    table = Source(data)
    # A list is of column names if any of it is one; otherwise it labels the rows.
    several = isinstance(by, list | tuple) and any(
        isinstance(k, str) and k in table.names for k in by
    )
    keys = {_key_name(key): table.option(key, "by") for key in (by if several else [by])}
    owner = _dataset_of_each_row(keys.values())
    order, lengths = np.argsort(owner, kind="stable"), np.bincount(owner)

    # The model is probed on datasets, not on the whole table, since a series' length matters.
    source = Source(data, design).with_rows(int(lengths.max(initial=1)))
    rules = request.rules(source)
    problems: dict[int, str] = {}
    for length in np.unique(lengths).tolist() if rules.series else ():
        if problem := request.length_problem(source.with_rows(length)):
            problems |= dict.fromkeys(np.flatnonzero(lengths == length).tolist(), problem)
    rows = _own_rows(table, rules, request.weights, request.cluster)
    title, first = next(iter(keys.values()))[1], next(iter(rows.columns))
    frames.common_length({frames.title_of(first): len(rows.columns[first]), title: len(owner)})
    frames.common_index(
        {frames.title_of(first): table.raw(first)} | {t: v for v, t in keys.values()}
    )
    long, shared = one.pick(rows, order), request.shared(source, rules)
    bounds = np.r_[0, np.cumsum(lengths)]
    batch = split_long(
        rules, long, lengths, shared, _LongRows(long, bounds, shared), problems, request.pad
    )
    leaders = order[bounds[:-1]]
    return replace(
        batch, key_columns={n: one.label_cells(v)[leaders] for n, (v, _) in keys.items()}
    )


def _key_name(key: Any) -> str:
    return key if isinstance(key, str) else str(getattr(key, "name", None) or "group")


def _dataset_of_each_row(keys: Any) -> np.ndarray:
    """int[rows]: the rank of each row's combination of keys."""
    owner = None
    for values, title in keys:
        codes = one.codes_of(values, title)
        if is_traced(codes) or codes.ndim != 1:
            raise DataError(f"{title} must name a column, or be concrete labels, one for each row.")
        if hole := frames.describe_missing(codes, title, frames.RowNames(frames.index_of(values))):
            raise DataError(f"{hole} Such rows belong to no dataset: label or remove them.")
        codes = codes.astype(int)
        owner = codes if owner is None else one.renumber(owner * len(codes) + codes)
    return np.asarray(owner)
