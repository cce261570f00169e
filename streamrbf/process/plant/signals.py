"""Users' rows and tables of a plant's signals, in the model's order."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.network.state import LARGEST
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import floats, read_columns, read_table
from streamrbf.tables.values import Row


def load_known(columns: Columns, x: Row, what: str) -> None:
    """Load any row, and refuse a name that is new."""
    if not columns.load_quickly(x):
        values = columns.read(x, what)
        if new := columns.strangers(values):
            raise ValueError(
                f"{what} {new[0]!r} is not among {columns.names}, which the first row fixed. Name "
                "all in that row, with None for any that has no reading yet."
            )
        columns.load(values)


def read_signals(table: Any, what: str) -> tuple[list[Hashable] | None, Array]:
    """Read any table, or one column. An array's columns have no names."""
    if isinstance(table, dict) or read_columns(table) is not None:
        return read_table(table, "Column")
    values = floats(table, what)
    if values.ndim not in (1, 2):
        raise ValueError(f"{what} must be a table with a row for each tick, not {table!r:.60}.")
    return None, values[:, None] if values.ndim == 1 else values


def arranged(
    given: list[Hashable] | None, values: Array, names: list[Hashable], what: str
) -> Array:
    """Return the named columns. An array's are taken to be in that order."""
    if given is None:
        if values.shape[1] != len(names):
            raise ValueError(f"{what} needs a column for each of {names}, not {values.shape[1]}.")
        return values
    if absent := [name for name in names if name not in given]:
        raise ValueError(f"{what} lacks {absent}. It has {given[:10]}.")
    return values[:, [given.index(name) for name in names]]


def complete(table: Any, names: list[Hashable], what: str) -> Array:
    """Return the named columns of a table that may have no bad reading."""
    values = arranged(*read_signals(table, what), names, what)
    for row, column in np.argwhere(~(np.abs(values) <= LARGEST))[:1]:
        raise ValueError(f"{what} has no value for {names[column]!r} in row {row}. Fill it in.")
    return values
