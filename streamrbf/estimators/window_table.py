"""The lags of a whole table at once."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.estimators.window_layout import ENCODE_TARGET, Layout
from streamrbf.signals.ring import gather_table
from streamrbf.tables.frames import as_array, floats, frame_like, holds_times, read_columns, stacked
from streamrbf.tables.times import choose_clock, read_times


def lag_table(
    layout: Layout, by: tuple[Hashable, ...], clock: Hashable | None, X: Any, y: Any
) -> Any:
    """Return, for each row, what a new window would give before learning that row."""
    columns, targets = _columns(X), _targets(layout, y)
    lengths = {len(values) for values in (*columns.values(), *targets.values())}
    if len(lengths) != 1:
        raise ValueError(f"X and y need columns of one length, got lengths {sorted(lengths)}.")
    rows = lengths.pop()

    if clock is None:
        times = [name for name in columns if name not in by and holds_times(columns[name])]
        clock = choose_clock(times, "clock=")
    for name in (*by, *layout.inputs.named, *([] if clock is None else [clock])):
        if name not in columns:
            raise ValueError(f"X has no column {name!r}. Its columns are {list(columns)}.")
    order, position = _arrange([(name, np.asarray(columns[name])) for name in by], rows)
    if clock is not None:
        _check_times(clock, columns[clock], order, position)

    inputs = {name: column for name, column in columns.items() if name not in (*by, clock)}
    layout.check_inputs(inputs)
    names, table = stacked(inputs | targets, rows)
    plan = layout.plan(tuple(names))
    shown = [at for at, name in enumerate(names) if name in inputs and name not in plan.hidden]
    lagged = np.empty((rows, len(plan.names)))
    gather_table(np.ascontiguousarray(table[order]), position, plan.taps, lagged)
    features = np.hstack([lagged[np.argsort(order)], table[:, shown]])
    return frame_like(X, [*plan.names, *(names[at] for at in shown)], features)


def _columns(table: Any) -> dict[Hashable, Any]:
    if (columns := {} if table is None else read_columns(table)) is not None:
        return columns
    if (array := as_array(table)).ndim not in (1, 2):
        raise ValueError(f"Expected a data frame or an array of rows, got shape {array.shape}.")
    return dict(enumerate(np.atleast_2d(array.T)))


def _targets(layout: Layout, y: Any) -> dict[Hashable, Any]:
    if not layout.has_targets:
        return {}
    if y is None:
        raise ValueError("The window has target_lags, so it needs y.")
    columns = _columns(y)
    named = layout.target_columns(columns[0] if np.ndim(y) == 1 and 0 in columns else columns)
    return {name: floats(values, repr(name), ENCODE_TARGET) for name, values in named.items()}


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


def _check_times(clock: Hashable, column: Any, order: np.ndarray, position: np.ndarray) -> None:
    try:
        times = read_times(column)[1][order]
    except ValueError as error:
        raise ValueError(f"Every row needs a time in its clock {clock!r}: {error}.") from None
    if np.isnan(times).any():
        raise ValueError(f"Every row needs a time in its clock {clock!r}.")
    if not np.all((times[1:] > times[:-1]) | (position[1:] == 0)):
        raise ValueError(
            f"The clock {clock!r} must rise from row to row within a series. Sort the table and "
            "drop repeated times, or name the series with by=."
        )
