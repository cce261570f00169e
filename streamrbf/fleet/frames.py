"""Long frames, with a row for each key and time, in and out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.fleet.registry import Keys, read_keys
from streamrbf.jit.vector import Array
from streamrbf.tables.calendars import ZoneName, tzinfo, zone_of
from streamrbf.tables.frames import as_frame, floats
from streamrbf.tables.readings import Readings
from streamrbf.tables.times import ZONED, read_times, write_times


def read_long(
    data: Any, key: str, time: str | None, value: str, inputs: Sequence[str]
) -> tuple[Keys, Readings]:
    """Return a frame's keys and readings in time order, without the rows that lack a time."""
    if (frame := as_frame(data)) is None:
        raise TypeError(f"Expected a pandas or polars DataFrame, not a {type(data).__name__}.")
    wanted = [key, value, *inputs] + ([] if time is None else [time])
    if absent := [name for name in wanted if name not in frame.columns]:
        raise ValueError(
            f"The frame has no column {absent}. Name the columns with key=, time= and value=, "
            f"from {frame.columns[:20]}. Without times, pass time=None."
        )
    kind, zone, times, rows = None, None, np.full(len(frame), np.nan), np.arange(len(frame))
    if time is not None:
        kind, times = read_times(frame.get_column(time))
        zone = zone_of(frame.get_column(time)) if kind == ZONED else None
        rows = np.argsort(times, kind="stable")[: np.count_nonzero(times == times)]
    table = np.empty((len(rows), 1 + len(inputs)))
    for position, name in enumerate([value, *inputs]):
        table[:, position] = floats(frame.get_column(name), f"Column {name!r}")[rows]
    keys = read_keys(frame.get_column(key)[rows].to_native())
    return keys, Readings(table[:, 0], list(inputs), table[:, 1:], kind, times[rows], zone)


def write_long(
    keys: Sequence[Hashable],
    tables: Mapping[str, Array],
    kind: str | None,
    zone: ZoneName | None,
    backend: Any,
) -> Any:
    """Return a row for each key and step, from tables with a row a key and a column a step."""
    steps = tables["forecast"].shape[1]
    columns = {"step": np.tile(np.arange(1, steps + 1), len(keys))}
    columns |= {name: table.ravel() for name, table in tables.items()}
    if kind:
        columns["time"] = write_times(kind, columns["time"])
    named = nw.new_series("key", list(keys), backend=backend)[np.arange(len(keys)).repeat(steps)]
    frame = nw.from_dict({"key": nw.maybe_reset_index(named), **columns}, backend=backend)
    if kind == ZONED:
        # Polars has no zone that is a bare offset.
        shown = zone if isinstance(zone, str) else str(tzinfo(zone if backend == "pandas" else 0))
        frame = frame.with_columns(
            nw.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone(shown)
        )
    return frame.to_native()
