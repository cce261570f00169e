"""Users' tables of a plant's signals, as arrays in the model's order."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.estimators.frames import floats, read_table
from streamrbf.process.readings import numbers_of


def _floats(values: Any, what: str) -> Array:
    # An optimizer passes arrays, and looking for a frame in one takes longer than a short run.
    return values if type(values) is np.ndarray and values.dtype == float else floats(values, what)


def read_signals(table: Any, what: str) -> tuple[list[Hashable] | None, Array]:
    """Read a frame, a dict of columns, a list of dicts, an array or one column.

    The last two have no names. In a dict, one number stands for a constant column.
    """
    if isinstance(table, Mapping):
        columns = [np.atleast_1d(_floats(v, what)) for v in table.values()]
        if any(c.ndim != 1 for c in columns) or len({len(c) for c in columns} - {1}) > 1:
            raise ValueError(f"The columns of {what} must be sequences of one length.")
        return list(table), np.array(np.broadcast_arrays(*columns)).T if table else np.empty((1, 0))
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        rows = [numbers_of(row) for row in table]
        names = list(dict.fromkeys(name for row in rows for name in row))
        return names, np.array([[row.get(name, np.nan) for name in names] for row in rows])
    if hasattr(table, "columns"):
        return read_table(table, "Column")
    values = _floats(table, what)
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
