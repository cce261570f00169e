"""Tables in and out: whatever narwhals reads, arrays, dicts of columns and lists of dicts."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.jit.vector import Array
from streamrbf.tables.values import is_datetime, is_missing, number, read_weight

Table = tuple[list[Hashable], Array]


def as_frame(data: Any) -> Any:
    """Return a narwhals frame, or None if the data is no frame."""
    if isinstance(data, np.ndarray | list | dict):  # Looking costs more than a short run.
        return None
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def as_array(values: Any) -> Array:
    """Return a series, list or array as an array. What is masked or null is missing."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "mask") and np.ma.isMaskedArray(values):
        unknown: Any = np.nan if values.dtype.kind in "fiub" else None
        return np.where(np.ma.getmaskarray(values), unknown, values.data)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            return np.asarray(series.cast(nw.Float64).to_numpy(), dtype=float)
        return np.fromiter(series.to_list(), object, len(series))
    if isinstance(values, list | tuple) and values and np.ma.isMaskedArray(values[0]):
        return as_array(np.ma.array(values))
    array = np.asarray(values)
    return array if array.dtype.kind not in "US" else np.asarray(values, dtype=object)


def floats(values: Any, what: str, way_out: str = "") -> Array:
    array = as_array(values)
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    return np.array([number(value, what, way_out) for value in array.ravel()]).reshape(array.shape)


def read_columns(X: Any) -> dict[Hashable, Any] | None:
    """Return a table's columns by name, as they came, or None if they have no names.

    In a dict of columns, one number stands for a constant column.
    """
    if (frame := as_frame(X)) is not None:
        return {series.name: series for series in frame.iter_columns()}
    if isinstance(X, Mapping):
        columns = [np.atleast_1d(as_array(column)) for column in X.values()]
        if any(c.ndim != 1 for c in columns) or len({len(c) for c in columns} - {1}) > 1:
            raise ValueError("The columns of a table must be sequences of one length.")
        return dict(zip(X, np.broadcast_arrays(*columns), strict=True))
    if isinstance(X, list | tuple | deque) and X:
        rows: list[Any] = [{} if row is None else row for row in X]
        if all(isinstance(row, Mapping) for row in rows):
            names = dict.fromkeys(name for row in rows for name in row)
            return {name: [row.get(name) for row in rows] for name in names}
    return None


def holds_times(column: Any) -> bool:
    if isinstance(column, nw.Series) and column.dtype != nw.Object:
        return column.dtype in (nw.Datetime, nw.Date)
    return is_datetime(next((value for value in column if not is_missing(value)), None))


def stacked(columns: Mapping[Hashable, Any], length: int, what: str = "Feature") -> Table:
    """Return the names and numbers of the columns that hold no times."""
    names = [name for name, column in columns.items() if not holds_times(column)]
    table = np.empty((length, len(names)), order="F")
    for position, name in enumerate(names):
        table[:, position] = floats(columns[name], f"{what} {name!r}")
    return names, table


def read_table(X: Any, what: str = "Feature") -> Table:
    """Return the names and the numbers of a table. An array's columns are named 0, 1, 2..."""
    frame = as_frame(X)
    if frame is not None and set(frame.schema.dtypes()) == {nw.Float64()}:
        table = frame.to_numpy()
        if table.dtype == float:  # Nullable columns may come as objects.
            return list(frame.columns), table
    if (columns := read_columns(X)) is not None:
        length = max(map(len, columns.values()), default=1) if isinstance(X, Mapping) else len(X)
        return stacked(columns, length, what)
    table = floats(X, f"{what} in the array")
    if table.ndim != 2:
        raise ValueError(f"Expected a frame or an array of rows, not shape {table.shape}.")
    return list(range(table.shape[1])), table


def read_column(values: Any, what: str, length: int) -> Array:
    """Return one number a row, matched by position."""
    column = floats(values, what)
    if column.shape not in ((length,), (length, 1)):
        raise ValueError(f"{what} needs one value for each of {length} rows, not {column.shape}.")
    return column.reshape(length)


def read_weights(w: Any, length: int) -> Array:
    """Return one sample weight a row, from one for all or one each."""
    weights = np.full(length, read_weight(w)) if np.ndim(w) == 0 else read_column(w, "w", length)
    read_weight(weights.min(initial=1.0))
    read_weight(weights.max(initial=1.0))
    return weights


def series_like(X: Any, values: Any) -> Any:
    """Return one value a row as a series of the same kind as X, with its index, or as an array."""
    if (frame := as_frame(X)) is None:
        return values
    if frame.implementation.is_pandas_like():
        return frame.__native_namespace__().Series(values, index=nw.maybe_get_index(frame))
    return nw.new_series("", values, backend=frame.implementation).to_native()


def frame_like(X: Any, names: list[Any], table: Array) -> Any:
    """Return a table as a frame of the same kind as X, with its index, or as an array."""
    if (frame := as_frame(X)) is None:
        return table
    if frame.implementation.is_pandas_like():
        index = nw.maybe_get_index(frame)
        return frame.__native_namespace__().DataFrame(table, index=index, columns=names)
    columns = dict(zip(map(str, names), table.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


def with_column(table: Any, name: str, values: Array) -> Any:
    """Add a column of any type to what `frame_like` returned."""
    if (frame := as_frame(table)) is None:
        return np.column_stack([table, values])
    column = nw.new_series(name, values.tolist(), backend=frame.implementation)
    return frame.with_columns(column).to_native()
