"""The lags of a whole table at once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.estimators.window_history import ENCODE_INPUT, ENCODE_TARGET, choose_clock
from streamrbf.estimators.window_layout import Layout, reading

Columns = dict[Any, np.ndarray]


def lag_table(
    layout: Layout, by: tuple[Hashable, ...], clock: Hashable | None, X: Any, y: Any
) -> Any:
    """Return, for each row, what a new window would give before learning that row."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    columns = _columns(X)
    targets = _targets(layout, y)
    lengths = {len(values) for values in (*columns.values(), *targets.values())}
    if len(lengths) != 1:
        raise ValueError(f"X and y need columns of one length, got lengths {sorted(lengths)}.")
    rows = lengths.pop()

    datetimes = [name for name in _datetime_columns(columns) if name not in by]
    clock = choose_clock(clock, datetimes)
    for name in (*by, *layout.inputs.named, *([] if clock is None else [clock])):
        if name not in columns:
            raise ValueError(f"X has no column {name!r}. Its columns are {list(columns)}.")
    order, position = _arrange([(name, columns[name]) for name in by], rows)
    if clock is not None:
        _check_times(clock, columns[clock][order], position)

    inputs = {
        name: _numbers(name, values, ENCODE_INPUT)
        for name, values in columns.items()
        if name not in (*by, clock, *datetimes)
    }
    layout.check_inputs(inputs)
    sources = inputs | targets
    plan = layout.plan(tuple(sources))
    features = {}
    for name, offset, column in plan.past:
        later = np.flatnonzero(position >= -offset)
        features[name] = np.full(rows, np.nan)
        features[name][order[later]] = sources[column][order[later + offset]]
    features |= {name: values for name, values in inputs.items() if name not in plan.hidden}
    return _like(frame, features, rows)


def _columns(table: Any) -> Columns:
    if table is None:
        return {}
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return {name: frame.get_column(name).to_numpy() for name in frame.columns}
    array = np.asarray(table)
    if array.ndim not in (1, 2):
        raise ValueError(f"Expected a data frame or an array of rows, got shape {array.shape}.")
    return dict(enumerate(np.atleast_2d(array.T)))


def _targets(layout: Layout, y: Any) -> Columns:
    if not layout.has_targets:
        return {}
    if y is None:
        raise ValueError("The window has target_lags, so it needs y.")
    columns = _columns(y)
    named = layout.target_columns(columns if np.ndim(y) == 2 else columns[0])
    return {name: _numbers(name, values, ENCODE_TARGET) for name, values in named.items()}


def _datetime_columns(columns: Columns) -> list[Any]:
    from pandas.api.types import infer_dtype

    kinds = ("datetime64", "datetime", "date")
    return [name for name, values in columns.items() if infer_dtype(values) in kinds]


def _numbers(name: Hashable, values: np.ndarray, way_out: str) -> np.ndarray:
    if values.dtype.kind in "biuf":
        return values.astype(float)
    return np.array([reading(name, value, way_out) for value in values], dtype=float)


def _arrange(keys: list[tuple[Hashable, np.ndarray]], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows ordered by series, and the position of each of those within its series."""
    import pandas as pd

    series = np.zeros(rows, dtype=np.int64)
    for name, values in keys:
        codes, labels = pd.factorize(values)
        if (codes < 0).any():
            raise ValueError(f"Row {codes.argmin()} has no {name!r}, which by= needs.")
        series = pd.factorize(series * len(labels) + codes)[0]
    order = np.argsort(series, kind="stable")
    return order, np.arange(rows) - np.searchsorted(series[order], series[order])


def _check_times(clock: Hashable, times: np.ndarray, position: np.ndarray) -> None:
    import pandas as pd

    if pd.isna(times).any() or pd.api.types.infer_dtype(times) == "string":
        raise ValueError(f"Every row needs a datetime or a number in its clock {clock!r}.")
    if not np.all((times[1:] > times[:-1]) | (position[1:] == 0)):
        raise ValueError(
            f"The clock {clock!r} must rise from row to row within a series. Sort the table and "
            "drop repeated times, or name the series with by=."
        )


def _like(frame: Any, features: Columns, rows: int) -> Any:
    if not isinstance(frame, nw.DataFrame):
        return np.column_stack([np.empty((rows, 0)), *features.values()])
    if frame.implementation.is_pandas():
        return nw.get_native_namespace(frame).DataFrame(features, index=frame.to_native().index)
    return nw.from_dict(features, backend=frame.implementation).to_native()
