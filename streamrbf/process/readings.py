"""Named readings, one row or a table of them, in a fixed order of columns."""

from __future__ import annotations

import functools
import math
import operator
import struct
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from streamrbf.core.vector import Array
from streamrbf.estimators.frames import number
from streamrbf.values import in_order, is_datetime

Row = Mapping[Any, Any]


def numbers_of(x: Row, what: str = "Input") -> dict[Hashable, float]:
    """Return a row's readings as floats. Times are no readings."""
    if not hasattr(x, "items"):
        raise TypeError(f"Expected a dict of readings by name, not {x!r:.60}.")
    return {
        name: value if type(value) is float else number(value, f"{what} {name!r}")
        for name, value in x.items()
        if type(value) is float or not is_datetime(value)
    }


def checked_names(saved: Any) -> list[Hashable]:
    if not isinstance(saved, list) or len(set(saved)) != len(saved):
        raise ValueError("The saved names are damaged.")
    return list(saved)


class Columns:
    """Writes rows into a kernel's buffer. A name that a row lacks is a bad reading."""

    def __init__(self, names: list[Hashable], buffer: Array) -> None:
        self.names, self.buffer = names, buffer[: len(names)]
        self.pick = operator.itemgetter(*names) if len(names) > 1 else self._pick_few
        layout = struct.Struct(f"{len(names)}d")
        self.pack = functools.partial(layout.pack_into, self.buffer.data, 0)

    def _pick_few(self, x: Row) -> list[Any]:
        return [x[name] for name in self.names]

    def load_quickly(self, x: Row) -> bool:
        """Load a dict of just the known names, all numbers. Return False for any other row."""
        if type(x) is not dict or len(x) != len(self.names):
            return False
        try:
            self.pack(*self.pick(x))
        except (KeyError, struct.error):
            return False
        return True

    def load(self, values: Mapping[Hashable, float]) -> None:
        self.buffer[:] = [values.get(name, math.nan) for name in self.names]

    def load_known(self, x: Row, what: str) -> None:
        """Load any row, and refuse a name that is new."""
        if not self.load_quickly(x):
            values = numbers_of(x, what)
            if new := self.strangers(values):
                raise ValueError(
                    f"{what} {new[0]!r} is not among {self.names}, which the first row fixed. Name "
                    "all in that row, with None for any that has no reading yet."
                )
            self.load(values)

    def strangers(self, names: Iterable[Hashable]) -> list[Hashable]:
        return in_order(set(names).difference(self.names))

    def arrange(self, names: list[Hashable], table: Array) -> Array:
        arranged = np.full((len(table), len(self.names)), np.nan)
        for column, name in enumerate(names):
            arranged[:, self.names.index(name)] = table[:, column]
        return arranged
