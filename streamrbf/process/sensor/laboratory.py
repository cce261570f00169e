"""Turning a recorded history into times, and into labels in the order in which they arrived."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor.loops import SAMPLED, VALUE
from streamrbf.tables.frames import floats, read_column
from streamrbf.tables.times import NUMBER, Kind, read_times, same_kind
from streamrbf.tables.values import is_datetime

ROUNDING = 5e-7  # Seconds. Times are good to a microsecond.
EARLY, LATE, IN_A_GAP = -1, -2, -3
FARTHEST = 10  # Steps between a sample and its tick.
STEPS_SEEN = 100
STEADY, SKIP = 5, 1.5  # Times that show a steady step, and the steps that make a gap.


def nearest_ticks(times: Array, wanted: Array) -> Array:
    """Return the position of the time nearest each wanted one.

    It is EARLY before the first and LATE after the last, by more than half a step, and IN_A_GAP
    far from any.
    """
    n = len(times)
    after = np.searchsorted(times, wanted).clip(max=n - 1)
    before = (after - 1).clip(min=0)
    positions = np.where(wanted - times[before] <= times[after] - wanted, before, after)
    steps = np.diff(times[-STEPS_SEEN:]) if n > 1 else np.zeros(1)
    positions[np.abs(times[positions] - wanted) > FARTHEST * np.median(steps)] = IN_A_GAP
    positions[wanted < times[0] - 0.5 * (times[min(n - 1, 1)] - times[0])] = EARLY
    positions[wanted > times[-1] + 0.5 * steps[-1]] = LATE
    return positions


def with_lost_ticks(earlier: Array, times: Array) -> tuple[Array, Array]:
    """Where a steady step skips a few ticks, put their times in. Also place the given ones."""
    gaps, filled, done = np.diff(np.r_[earlier[-STEADY:], times]), earlier[-STEADY:].tolist(), 0
    first, last = len(filled), np.r_[earlier[-1:], np.nan][0]
    skips = np.diff(times, prepend=last) > SKIP * gaps.min(initial=np.inf)
    for row in np.flatnonzero(skips).tolist():
        filled += times[done:row].tolist()
        done, steps = row, np.diff(filled[-STEADY:])
        if len(steps) == STEADY - 1 and np.ptp(steps) < 0.15 * steps.mean():
            ratio = (times[row] - filled[-1]) / steps.mean()
            if abs(ratio - round(ratio)) < 0.25 and ratio < FARTHEST:
                filled += np.linspace(filled[-1], times[row], round(ratio), False)[1:].tolist()
    every = np.r_[filled[first:], times[done:]]
    return every, np.searchsorted(every, times)


def without_repeats(labels: Array, before: Array) -> Array:
    """A value that is the same on the very next tick is one result, held until there is another."""
    steps = labels - np.concatenate([before, labels])[:-1]
    return labels[(steps[:, SAMPLED] != 1.0) | (steps[:, VALUE] != 0.0)]


def schedule(X: Any, labels: Any, delay: Any, kind: Kind, times: Array, rows: Array) -> Array:
    """Return a row for each label: when it is due, when it was sampled, and its value.

    The first two are positions in `times`, as are `rows`, those of the table X.
    """
    sampled, values = _placed(X, labels, kind, times, rows)
    known = np.abs(values) <= LARGEST
    if np.ndim(delay):
        if len(delay) != len(values):
            raise ValueError(f"delay needs one value, or one for each of {len(values)} labels.")
        delay = np.asarray(delay)[known]
    sampled, values = sampled[known], values[known]
    due = sampled + np.maximum(_ticks_late(delay, kind, times, sampled, rows), 1)
    return np.column_stack([due, sampled, values])


def _placed(X: Any, labels: Any, kind: Kind, times: Array, places: Array) -> tuple[Array, Array]:
    if getattr(labels, "shape", ())[1:] == (1,) and _index(labels) is not None:
        labels = labels.iloc[:, 0]
    index, rows = _index(labels), _index(X)
    if not isinstance(labels, Mapping) and (index is None or len(index) == len(places)):
        return places, read_column(labels, "labels", len(places))
    keys, values = list(labels.keys()), floats([y for _, y in labels.items()], "A label")
    if index is None or rows is None or not keys or is_datetime(keys[0]):
        given, wanted = read_times(keys)
        if kind == NUMBER != given and given:
            raise ValueError(
                "The labels have dates, and the rows have none. Name their column as t."
            )
        same_kind(kind, given)
        sampled = nearest_ticks(times, wanted)
    elif rows.is_unique:  # As after `frame["lab"].dropna()`, whose index names the frame's rows.
        found = rows.get_indexer(index)
        sampled = np.where(found < 0, -1, places[found])
    else:
        raise ValueError("The frame's index repeats. Reset it, or pass a label for each row.")
    for stray in np.flatnonzero(sampled < 0)[:1]:
        raise ValueError(f"The label at {keys[stray]!r} lies outside the rows, or far from any.")
    return sampled, values


def _index(table: Any) -> Any:
    """Return the index of a pandas frame or series, and None for anything else."""
    wrapped = nw.from_native(table, allow_series=True, pass_through=True)
    return nw.maybe_get_index(wrapped) if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _ticks_late(delay: Any, kind: Kind, times: Array, sampled: Array, rows: Array) -> Array:
    if isinstance(delay, str):
        import pandas as pd

        delay = pd.Timedelta(delay)
    delays = np.ravel(delay)
    timed = len(delays) and isinstance(delays[0], dt.timedelta | np.timedelta64)
    if timed and kind == NUMBER:
        raise ValueError("A delay that is a duration needs timestamps: pass them as t.")
    late = read_times(delays)[1] if timed else floats(delays, "delay")
    if not (late >= 0).all():
        raise ValueError("delay must not be negative or missing.")
    if not timed:
        # It counts the table's rows, and not the lost ticks between them.
        given = np.r_[np.arange(rows[0]), rows]
        due = np.searchsorted(given, sampled) + np.ceil(late)
        inside = due.clip(max=len(given) - 1).astype(int)
        return given[inside] + due - inside - sampled
    arrival = times[sampled] + late - ROUNDING
    step = np.median(np.diff(times)) if len(times) > 1 else np.inf
    beyond = np.ceil(np.maximum(arrival - times[-1], 0.0) / step - 1.0).clip(min=0.0)
    return np.searchsorted(times, arrival) + beyond - sampled
