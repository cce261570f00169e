"""A series with its inputs and times, as the numbers that kernels take."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.tables.calendars import ZoneName, zone_of
from streamrbf.tables.frames import as_frame, floats, holds_times, read_column, read_table
from streamrbf.tables.times import ZONED, Kind, choose_clock, index_of_times, read_times


class Readings(NamedTuple):
    values: Array
    names: list[Hashable]
    inputs: Array
    kind: Kind
    times: Array  # NaN where there is none.
    zone: ZoneName | None = None

    def order(self) -> Array | slice:
        """Return the rows in time order. One without a time stays after the row before it.

        A table that rises, but for stamps that are off by more than all the time that it covers,
        is left as it is: those are a clock's faults, and the order is the truth.
        """
        known = self.times == self.times
        steps = np.diff(self.times[known])
        falls, rises = -steps[steps < 0], steps[steps > 0]
        is_rising = len(rises) > 4 * len(falls)
        if not len(falls) or (is_rising and falls.min() > 2 * len(steps) * np.median(rises)):
            return slice(None)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(known)), known.argmax()))
        return np.argsort(self.times[latest], kind="stable")

    def rows(self, rows: Array | slice) -> "Readings":
        return self._replace(
            values=self.values[rows], inputs=self.inputs[rows], times=self.times[rows]
        )


def _times_within(data: Any) -> Any:
    """Return a table's column of datetimes, or its pandas index of times, or None."""
    frame = as_frame(data)
    clocks = [] if frame is None else [c.name for c in frame.iter_columns() if holds_times(c)]
    return frame.get_column(choose_clock(clocks, "t=")) if clocks else index_of_times(data)


def read_readings(y: Any, X: Any = None, t: Any = None, target: Hashable = None) -> Readings:
    """Read a series with a table of inputs, or a frame that holds both."""
    for holder in (X, y):
        t = _times_within(holder) if t is None else t
    if as_frame(y) is not None:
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
    zone = zone_of(t) if kind == ZONED else None
    return Readings(values, names, inputs, kind, read_column(times, "t", len(values)), zone)
