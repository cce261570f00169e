"""Readings as users hold them, turned into the numbers that the forecaster's kernels take."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from streamrbf.core.vector import Array
from streamrbf.estimators.frames import floats, read_column, read_table
from streamrbf.values import instant, is_datetime, is_missing

NAIVE, ZONED = "datetime without a time zone", "datetime with a time zone"
KINDS = (None, "number", "duration", NAIVE, ZONED)


class Readings(NamedTuple):
    values: Array
    names: list[Hashable]
    inputs: Array
    kind: str | None  # Of the times.
    times: Array  # NaN where there is none.


def seconds(time: Any) -> tuple[str | None, float]:
    """Return a time's kind and its number for the clock, which is NaN if it is missing."""
    if is_missing(time):
        return None, math.nan
    kind, count = instant(time)
    return kind, float(count) if kind == "number" else count // 1000 / 1e6


def time_of(kind: str | None, number: float) -> Any:
    """Undo `seconds`. A time with a zone comes back in UTC."""
    if kind == "number":
        return number
    since = dt.timedelta(seconds=number)
    if kind == "duration":
        return since
    return dt.datetime(1970, 1, 1, tzinfo=dt.UTC if kind == ZONED else None) + since


def same_kind(known: str | None, given: str | None) -> str | None:
    if known and given and known != given:
        raise ValueError(f"The earlier times were each a {known}, and this one is a {given}.")
    return known or given


def read_times(times: Any) -> tuple[str | None, Array]:
    """Do as `seconds` does, for a whole column."""
    import pandas as pd

    series = nw.from_native(times, series_only=True, pass_through=True)
    zoned = isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None)
    if isinstance(series, nw.Series) and not series.implementation.is_pandas_like():
        times = series.to_numpy()  # In UTC, if it has a zone.
    index = pd.Index(times)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        zoned = zoned or getattr(index, "tz", None)
        kind = "duration" if isinstance(index, pd.TimedeltaIndex) else ZONED if zoned else NAIVE
        return kind, np.where(index.isna(), np.nan, index.as_unit("us").asi8 / 1e6)
    if index.dtype.kind in "fiu" and not np.isinf(numbers := index.to_numpy(float)).any():
        return "number", numbers
    found, numbers = None, np.empty(len(index))
    for row, time in enumerate(index):
        given, numbers[row] = seconds(time)
        found = same_kind(found, given)
    return found, numbers


def times_index(kind: str | None, times: Array) -> Any:
    """Undo `read_times`, into a pandas index. Without times, it counts the rows."""
    import pandas as pd

    if kind in (None, "number"):
        return pd.Index(times) if kind else pd.RangeIndex(len(times))
    since = pd.TimedeltaIndex(np.round(times * 1e6).astype("timedelta64[us]"))
    return since + pd.Timestamp(time_of(kind, 0.0)) if kind != "duration" else since


def only_clock(names: list[Any]) -> Any:
    if len(names) > 1:
        raise ValueError(f"{names} all hold datetimes. Pass the one that is the clock as t.")
    return names[0]


def _times_within(data: Any) -> Any:
    """Return a table's column of datetimes, or its pandas index of times, or None."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        firsts = {column.name: column.drop_nulls().head(1) for column in frame.iter_columns()}
        if clocks := [name for name, first in firsts.items() if any(map(is_datetime, first))]:
            return frame.get_column(only_clock(clocks)).to_native()
    dtype = getattr(getattr(data, "index", None), "dtype", np.dtype(int))
    return data.index if dtype.kind in "mM" or dtype.name.startswith("period") else None


def read_readings(y: Any, X: Any = None, t: Any = None, target: Hashable = None) -> Readings:
    """Read a series with a table of inputs, or a frame that holds both."""
    for holder in (X, y):
        t = _times_within(holder) if t is None else t
    if isinstance(nw.from_native(y, eager_only=True, pass_through=True), nw.DataFrame):
        names, inputs = read_table(y, "Column")
        if target not in names and (target is not None or len(names) != 1):
            raise ValueError(f"Name the column to forecast with target=, one of {names[:20]}.")
        column = 0 if target is None else names.index(target)
        values, inputs = inputs[:, column], np.delete(inputs, column, axis=1)
        del names[column]
    else:
        values = floats(y, "A reading")
        if values.ndim != 1:
            raise ValueError(f"Expected a series of readings, not shape {values.shape}.")
        names, inputs = [], np.empty((len(values), 0))
    if X is not None:
        more, table = read_table(X)
        if len(table) != len(values):
            raise ValueError(f"X has {len(table)} rows, for {len(values)} readings.")
        names, inputs = names + more, np.hstack([inputs, table])
    kind, times = (None, np.full(len(values), np.nan)) if t is None else read_times(t)
    return Readings(values, names, inputs, kind, read_column(times, "t", len(values)))
