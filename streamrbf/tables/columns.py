"""Names to positions, for one row or a table of them."""

import functools
import itertools
import math
import operator
import struct
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.tables.values import Row, in_order, is_datetime, read_row


class Columns:
    """Writes rows into a kernel's buffer, with `absent` for a name that a row lacks.

    `pack(*pick(x))` loads a row of just the known numbers, without a check.
    """

    def __init__(self, names: Sequence[Hashable], buffer: Array, absent: float = math.nan) -> None:
        self.names, self.width, self.absent = list(names), len(names), absent
        self.positions = {name: position for position, name in enumerate(names)}
        if isinstance(names, str) or len(self.positions) != self.width:
            raise ValueError(f"The names {self.names[:20]} must differ from each other.")
        self.buffer = buffer[: self.width]
        self.clocks: list[Hashable] = []  # The datetime keys of the last row that was read.
        self.pick: Any = operator.itemgetter(*names) if self.width > 1 else self._pick_few
        doubles = struct.Struct(f"{self.width}d")
        self.pack = functools.partial(doubles.pack_into, self.buffer.data, 0)

    def _pick_few(self, x: Row) -> tuple[Any, ...]:
        return (x[self.names[0]],) if self.width else ()

    def load_quickly(self, x: Row) -> bool:
        """Load a dict of just the known numbers and clocks. Return False for any other row."""
        if type(x) is not dict or len(x) != self.width + len(self.clocks):
            return False
        try:
            self.pack(*self.pick(x))
            return not self.clocks or all(is_datetime(x[name]) for name in self.clocks)
        except (KeyError, struct.error):
            return False

    def read(self, x: Row, what: str = "Feature") -> dict[Hashable, float]:
        """Return any row's numbers, and note its clocks so that the next one loads quickly."""
        values, clocks = read_row(x, what)
        self.clocks = [name for name in clocks if name not in self.positions]
        return values

    def load(self, values: Mapping[Hashable, float]) -> None:
        if 4 * len(values) > self.width:
            self.pack(*map(values.get, self.names, itertools.repeat(self.absent)))
        else:  # A sparse row.
            self.buffer[:] = self.absent
            for name in values.keys() & self.positions.keys():
                self.buffer[self.positions[name]] = values[name]

    def strangers(self, names: Iterable[Hashable]) -> list[Hashable]:
        return in_order(name for name in names if name not in self.positions)

    def arrange(self, names: list[Hashable], table: Array) -> Array:
        """Return a table's columns in this order, without those that are not known."""
        if names == self.names:
            return table
        arranged = np.full((len(table), self.width), self.absent)
        for column, name in enumerate(names):
            if name in self.positions:
                arranged[:, self.positions[name]] = table[:, column]
        return arranged
