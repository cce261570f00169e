"""Turning a recorded history into times, and into labels in the order in which they arrived."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.estimators.frames import floats, read_column
from streamrbf.process.clock import Clock, as_times, nearest_ticks
from streamrbf.values import is_datetime


def split_times(X: Any, t: Any) -> tuple[Any, Array | None]:
    """Return a table's readings and its times, which by default are a pandas index of them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    if isinstance(t, str):
        if not is_frame or t not in frame.columns:
            raise ValueError(f"t={t!r} is not a column of the table.")
        return frame.drop(t).to_native(), as_times(frame[t].to_native())
    if t is None:
        index = nw.maybe_get_index(frame) if is_frame else None
        if index is None or not len(index) or not is_datetime(index[0]):
            return X, None
        t = index
    return X, as_times(t)


def schedule(labels: Any, delay: Any, clock: Clock, times: Array, n_rows: int) -> Array:
    """Return a row for each label: when it is due, when it was sampled, and its value.

    The first two are positions in `times`, whose last n_rows are the table's.
    """
    if _has_own_times(labels, n_rows):
        keys, values = list(labels.keys()), floats([y for _, y in labels.items()], "A label")
        sampled = nearest_ticks(times, np.array([clock.read(key) for key in keys]))
        for stray in np.flatnonzero((sampled < 0) | (sampled == len(times)))[:1]:
            raise ValueError(f"The label at {keys[stray]!r} lies outside the times of the rows.")
    else:
        values = read_column(labels, "labels", n_rows)
        sampled = np.arange(len(times) - n_rows, len(times))
    known = np.abs(values) <= LARGEST
    if np.ndim(delay):
        if len(delay) != len(values):
            raise ValueError(f"delay needs one value, or one for each of {len(values)} labels.")
        delay = np.asarray(delay)[known]
    sampled, values = sampled[known], values[known]
    due = sampled + np.maximum(_ticks_late(delay, clock, times, sampled), 1)
    return np.column_stack([due, sampled, values])


def _has_own_times(labels: Any, n_rows: int) -> bool:
    if isinstance(labels, Mapping):
        return True
    series = nw.from_native(labels, series_only=True, pass_through=True)
    index = nw.maybe_get_index(series) if isinstance(series, nw.Series) else None
    return index is not None and len(index) != n_rows


def _ticks_late(delay: Any, clock: Clock, times: Array, sampled: Array) -> Array:
    delays = np.ravel(delay)
    timed = len(delays) and isinstance(delays[0], dt.timedelta | np.timedelta64)
    late = np.array([clock.span(one) for one in delays]) if timed else floats(delays, "delay")
    if not (late >= 0).all():
        raise ValueError("delay must not be negative or missing.")
    if not timed:
        return np.ceil(late)
    arrival, step = times[sampled] + late, np.median(np.diff(times)) if len(times) > 1 else np.inf
    beyond = np.ceil(np.maximum(arrival - times[-1], 0.0) / step - 1.0).clip(min=0.0)
    return np.searchsorted(times, arrival) + beyond - sampled
