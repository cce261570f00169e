"""Rows that come once each, in order: their times and their names."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import as_frame, read_table
from streamrbf.tables.times import (
    NUMBER,
    Kind,
    index_of_times,
    read_time,
    read_times,
    same_kind,
    write_time,
)


class Ticks:
    """The kind of the times so far, and the latest. Reading further ones changes neither."""

    def __init__(self, kind: Kind = None, last: float | None = None) -> None:
        self.kind, self.last = same_kind(None, kind), -math.inf if last is None else float(last)

    @property
    def last_time(self) -> Any:
        return write_time(self.kind, self.last) if self.kind else None

    def kind_with(self, given: Kind) -> Kind:
        if given is None:
            raise ValueError("The time is missing.")
        return same_kind(self.kind, given)

    def next(self, t: Any) -> tuple[Kind, float]:
        """Without a time, ticks are numbered from 0."""
        kind = self.kind
        if kind == NUMBER and (t is None or type(t) is int):
            time = self.last + 1.0 if t is None else float(t)
        else:
            if t is None and kind:
                raise ValueError("The earlier rows had times, so this one needs t too.")
            kind, time = (NUMBER, 0.0) if t is None else read_time(t)
            kind = self.kind_with(kind)
        if not time > self.last:
            raise ValueError(
                f"t={t!r} is not later than the last tick. Observe each once, in order."
            )
        return kind, time

    def table(self, X: Any, t: Any, what: str) -> tuple[list[Hashable], Array, Kind, Array]:
        """Return a table's names and readings, and its times, by default a pandas index of them."""
        if isinstance(t, str):
            if (frame := as_frame(X)) is None or t not in frame.columns:
                raise ValueError(f"t={t!r} is not a column of the table.")
            X, t = frame.drop(t).to_native(), frame[t]
        names, table = read_table(X, what)
        if not (n := len(table)):
            return names, table, self.kind, np.zeros(0)
        t, first = index_of_times(X) if t is None else t, self.last + 1.0 if self.kind else 0.0
        kind, times = (NUMBER, first + np.arange(n)) if t is None else read_times(t)
        if len(times) != n:
            raise ValueError(f"t needs one time for each of {n} rows, not {len(times)}.")
        kind = self.kind_with(kind)
        if not (rising := np.diff(times, prepend=self.last) > 0).all():
            raise ValueError(
                f"The time of row {rising.argmin()} is missing, or not later than the tick before "
                "it. Sort the rows, and drop repeated ones."
            )
        return names, table, kind, np.array(times)


def new_names(columns: Columns, names: list[Hashable]) -> list[Hashable]:
    """Return the names to take on. A whole other set is a mistake."""
    new, known = columns.strangers(names), columns.names
    if known and len(new) >= len(known) and set(known).isdisjoint(names):
        raise ValueError(f"The inputs so far are {known[:5]}, but these are {new[:5]}.")
    return new
