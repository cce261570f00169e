"""Lags. A ring is a table that holds tick t in row t % len(ring), with a column for each signal.

A table of history is a ring that has not come round yet. A tap is one column at one lag.
"""

import math

from streamrbf.jit.compiler import entry, inlined
from streamrbf.jit.record import Record, array, count, setting
from streamrbf.jit.vector import Array

COLUMN, LAG = range(2)  # The rows of a table of taps.


@inlined
def gather(ring: Array, tick: int, reach: int, taps: Array, n: int, out: Array) -> None:
    """out[j] = ring[tick - lag[j], column[j]], or NaN if the lag is past `reach`.

    No lag is longer than the ring.
    """
    rows = len(ring)
    now = tick % rows
    for j in range(n):
        lag = int(taps[LAG, j])
        value = ring[now - lag if lag <= now else now - lag + rows, int(taps[COLUMN, j])]
        out[j] = value if lag <= reach else math.nan


class Ring(Record):
    """A ring with its own taps, none of them at lag 0."""

    n_columns: int = setting()
    n_taps: int = setting()
    tick: int = count()  # The next one,
    start: int = count()  # and the first of this recording.
    row: Array = array("columns")  # In.
    values: Array = array("rows", "columns")
    taps: Array = array("two", "taps")
    lagged: Array = array("taps")  # Out: the next tick's taps.


@inlined
def advance(ring: Ring) -> None:
    """Take `row` as the next tick, and fill in `lagged`."""
    for column in range(ring.n_columns):
        ring.values[ring.tick % len(ring.values), column] = ring.row[column]
    ring.tick += 1
    gather(ring.values, ring.tick, ring.tick - ring.start, ring.taps, ring.n_taps, ring.lagged)


@entry
def push(ring: Ring) -> None:
    advance(ring)


@entry
def gather_table(table: Array, reach: Array, taps: Array, out: Array) -> None:
    for tick in range(len(table)):
        gather(table, tick, reach[tick], taps, taps.shape[1], out[tick])
