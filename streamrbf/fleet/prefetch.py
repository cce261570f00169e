"""Which cache lines of a member to load ahead of its turn.

These are hints. A field that is renamed or left out costs time, and changes no result.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamrbf.core.record import Record
from streamrbf.core.vector import Array

LINE = 64
RARELY_LEARNED = ("net.draft", "net.change", "net.tracker", "net.cautious", "net.memory")
READ_IN_PART = ("profiles", "histogram")  # As are the rings, which are the fields with gaps.
FORECAST_RECORDS = ("", "plan.", "screen.", "window.", "blend.")
FORECAST_ARRAYS = ("periods", "plan.", "window.", "blend.offsets", "blend.slopes")


def _parts(record: Record, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Yield each header, named with a final dot, and each array that is read whole."""
    yield prefix, record.block[: record.header_length]
    for name, field in record.fields.items():
        value = getattr(record, name)
        if isinstance(value, Record):
            yield from _parts(value, f"{prefix}{name}.")
        elif field.kind is Array and not field.gaps and name not in READ_IN_PART:
            yield prefix + name, value


def hot_lines(state: Record) -> tuple[Array, Array]:
    """Return the offsets in bytes of the lines that learning reads, and that forecasting reads."""
    learning: list[int] = []
    forecasting: list[int] = []
    for name, part in _parts(state):
        start = part.ctypes.data - state.block.ctypes.data
        lines = range(start, start + part.nbytes, LINE)
        if not name.startswith(RARELY_LEARNED):
            learning += lines
        if name in FORECAST_RECORDS or name.startswith(FORECAST_ARRAYS):
            forecasting += lines
    return np.array(learning, np.int64), np.array(forecasting, np.int64)
