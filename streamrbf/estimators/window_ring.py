"""The compiled ring behind a window, with names for its columns and for its lags."""

from collections.abc import Hashable

import numpy as np

from streamrbf.estimators.window_layout import Layout, Row
from streamrbf.signals.ring import Ring, push
from streamrbf.tables.columns import Columns

FEW_COLUMNS = 64  # Beyond this many, a new column pushes out those that have left the ring.


class NamedRing:
    """Only columns that have a past lag are kept."""

    __slots__ = ("columns", "lagged", "layout", "named", "names", "ring")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._lay_out([])

    def _lay_out(self, columns: list[Hashable]) -> None:
        self.names, taps, _ = self.layout.plan(tuple(columns))
        sizes = {"two": 2, "rows": max(self.layout.depth, 1), "columns": len(columns)}
        self.ring = ring = Ring.allocate(sizes | {"taps": len(self.names)})
        ring.n_columns, ring.n_taps = len(columns), len(self.names)
        ring.taps[:, : len(self.names)] = taps
        self.columns, self.lagged = Columns(columns, ring.row), ring.lagged[: len(self.names)]
        self.lagged[:] = np.nan
        self.named: tuple[bytes, Row] = b"", {}

    @property
    def known(self) -> int:
        """How many of the latest rows it holds."""
        return min(self.ring.tick - self.ring.start, self.layout.depth)

    def _held(self) -> np.ndarray:
        return np.arange(self.ring.tick - self.known, self.ring.tick) % len(self.ring.values)

    def rows(self) -> list[Row]:
        held = self.ring.values[self._held()].tolist()
        return [dict(zip(self.columns.names, row, strict=False)) for row in held]

    def _widen(self, new: list[Hashable]) -> None:
        old, names, rows = self.ring, self.columns.names, self._held()
        values = old.values[rows, : len(names)]
        kept = np.flatnonzero(~np.isnan(values).all(axis=0) | (len(names) <= FEW_COLUMNS))
        self._lay_out([*(names[column] for column in kept), *new])
        self.ring.tick, self.ring.start = old.tick, old.tick - len(rows)
        self.ring.values[rows] = np.nan
        self.ring.values[rows, : len(kept)] = values[:, kept]

    def holds_only(self, row: Row) -> bool:
        return self.columns.positions.keys() <= row.keys()

    def push(self, row: Row) -> None:
        known, is_lagged = self.columns.positions, self.layout.is_lagged
        if new := [name for name in row if name not in known and is_lagged(name)]:
            self._widen(new)
        self.columns.load(row)
        push.quick(self.ring)

    def push_complete(self, row: Row) -> None:
        """Take a row that has a number for each column, and no new one."""
        self.columns.pack(*self.columns.pick(row))
        push.quick(self.ring)

    @property
    def past(self) -> Row:
        """The next row's known lags."""
        if (values := self.lagged.tobytes()) != self.named[0]:
            if len(self.names) <= FEW_COLUMNS:
                pairs = zip(self.names, self.lagged.tolist())  # noqa: B905  (it is slow)
            else:
                known = np.flatnonzero(self.lagged == self.lagged)
                pairs = zip(
                    map(self.names.__getitem__, known.tolist()),
                    self.lagged[known].tolist(),
                    strict=True,
                )
            self.named = values, {name: value for name, value in pairs if value == value}
        return self.named[1]

    def restart(self) -> None:
        self.ring.start, self.lagged[:] = self.ring.tick, np.nan

    def rewind(self, rows: int) -> int:
        """Go back, so that the latest rows can be pushed again. Return how many that are."""
        self.ring.tick -= (rows := min(rows, self.known))
        return rows
