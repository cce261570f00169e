"""Long frames, with a row for each key and time, in and out."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster_readings import ZONED, Readings, read_times
from streamrbf.estimators.frames import floats
from streamrbf.fleet.roster import Keys, read_keys


def read_long(
    data: Any, key: str, time: str | None, value: str, inputs: Sequence[str]
) -> tuple[Keys, Readings]:
    """Return a frame's keys and readings in time order, without the rows that lack a time."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"Expected a pandas or polars DataFrame, not a {type(data).__name__}.")
    wanted = [key, value, *inputs] + ([] if time is None else [time])
    if absent := [name for name in wanted if name not in frame.columns]:
        raise ValueError(
            f"The frame has no column {absent}. Name the columns with key=, time= and value=, "
            f"from {frame.columns[:20]}. Without times, pass time=None."
        )
    kind, times, rows = None, np.full(len(frame), np.nan), np.arange(len(frame))
    if time is not None:
        kind, times = read_times(frame.get_column(time).to_native())
        rows = np.argsort(times, kind="stable")[: np.count_nonzero(times == times)]
    table = np.empty((len(rows), 1 + len(inputs)))
    for position, name in enumerate([value, *inputs]):
        table[:, position] = floats(frame.get_column(name).to_native(), f"Column {name!r}")[rows]
    keys = read_keys(frame.get_column(key)[rows].to_native())
    return keys, Readings(table[:, 0], list(inputs), table[:, 1:], kind, times[rows])


def as_times(kind: str | None, seconds: Array) -> Array:
    """Do as `time_of` does, for a whole column. NaN becomes NaT."""
    if kind in (None, "number"):
        return seconds
    fraction, whole = np.modf(seconds)
    since = (whole * 1e6 + np.round(fraction * 1e6)).astype("timedelta64[us]")
    return since if kind == "duration" else np.datetime64(0, "us") + since


def write_long(
    keys: Sequence[Hashable], tables: Mapping[str, Array], kind: str | None, backend: Any
) -> Any:
    """Return a row for each key and step, from tables with a row a key and a column a step."""
    steps = tables["forecast"].shape[1]
    columns = {"step": np.tile(np.arange(1, steps + 1), len(keys))}
    columns |= {name: table.ravel() for name, table in tables.items()}
    if kind:
        columns["time"] = as_times(kind, columns["time"])
    named = nw.new_series("key", list(keys), backend=backend)[np.arange(len(keys)).repeat(steps)]
    frame = nw.from_dict({"key": nw.maybe_reset_index(named), **columns}, backend=backend)
    if kind == ZONED:
        frame = frame.with_columns(nw.col("time").dt.replace_time_zone("UTC"))
    return frame.to_native()
