"""Tables in and out: pandas, polars and whatever else narwhals reads, and arrays."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.core.vector import Array
from streamrbf.values import is_datetime, is_missing, is_number


def number(value: Any, what: str) -> float:
    """Return a value as a float, which is NaN if it is missing. `what` names it in an error."""
    if type(value) is float or (type(value) is int and abs(value) < 2**63):
        return float(value)
    if is_missing(value):
        return math.nan
    if not is_number(value):
        hint = " Encode categories with river.preprocessing.OneHotEncoder."
        hint = hint if isinstance(value, str) and what.startswith("Feature") else ""
        raise TypeError(f"{what} must be a number, not {value!r:.60}.{hint}")
    try:
        return float(value)
    except OverflowError:
        return math.nan


def read_row(x: Mapping[Any, Any]) -> tuple[dict[Hashable, float], list[Hashable]]:
    """Return a row's numbers by name, and the names of its datetimes."""
    values, clocks = {}, []
    for name, value in x.items():
        if type(value) is float:
            values[name] = value
        elif is_datetime(value):
            clocks.append(name)
        else:
            values[name] = number(value, f"Feature {name!r}")
    return values, clocks


def floats(values: Any, what: str) -> Array:
    """Return a series, list or array as floats."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        if series.dtype.is_numeric() or series.dtype == nw.Boolean:
            return np.asarray(series.cast(nw.Float64).to_numpy(), dtype=float)
        values = series.to_list()
    array = np.asarray(values)
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    array = np.asarray(values, dtype=object)
    return np.array([number(value, what) for value in array.ravel()]).reshape(array.shape)


def _holds_times(series: nw.Series[Any]) -> bool:
    if series.dtype == nw.Object:
        return any(map(is_datetime, series.drop_nulls().head(1).to_list()))
    return series.dtype in (nw.Datetime, nw.Date)


def read_table(X: Any, what: str = "Feature") -> tuple[list[Hashable], Array]:
    """Return the names and the numbers of a table. An array's columns are named 0, 1, 2..."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        table = floats(X, f"{what} in the array")
        if table.ndim != 2:
            raise ValueError(f"Expected a frame or an array of rows, not shape {table.shape}.")
        return list(range(table.shape[1])), table
    if all(dtype == nw.Float64 for dtype in frame.schema.dtypes()) and frame.columns:
        table = frame.to_numpy()
        if table.dtype == float:  # Nullable columns may come as objects.
            return list(frame.columns), table
    columns = [series for series in frame.iter_columns() if not _holds_times(series)]
    table = np.empty((len(frame), len(columns)), order="F")
    for position, series in enumerate(columns):
        table[:, position] = floats(series, f"{what} {series.name!r}")
    return [series.name for series in columns], table


def read_column(values: Any, what: str, length: int) -> Array:
    """Return one number a row, matched by position."""
    column = floats(values, what)
    if column.shape not in ((length,), (length, 1)):
        raise ValueError(f"{what} needs one value for each of {length} rows, not {column.shape}.")
    return column.reshape(length)


def read_weights(w: Any, length: int) -> Array:
    """Return one sample weight a row, from one for all or one each."""
    weights = np.full(length, number(w, "w")) if np.ndim(w) == 0 else read_column(w, "w", length)
    check_weight(weights.min(initial=1.0))
    check_weight(weights.max(initial=1.0))
    return weights


def check_weight(w: float) -> None:
    if not 0 <= w <= 1e100:
        raise ValueError(f"The sample weight w must be from 0 to 1e100, not {w}.")


def series_like(X: Any, values: Any) -> Any:
    """Return one value a row as a series of the same kind as X, with its index, or as an array."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return values
    if frame.implementation.is_pandas_like():
        return frame.__native_namespace__().Series(values, index=nw.maybe_get_index(frame))
    return nw.new_series("", values, backend=frame.implementation).to_native()


def frame_like(X: Any, names: list[Any], table: Array) -> Any:
    """Return a table as a frame of the same kind as X, with its index, or as an array."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return table
    if frame.implementation.is_pandas_like():
        index = nw.maybe_get_index(frame)
        return frame.__native_namespace__().DataFrame(table, index=index, columns=names)
    columns = dict(zip(map(str, names), table.T, strict=True))
    return nw.from_dict(columns, backend=frame.implementation).to_native()
