"""What a value in a stream is: a number, a missing reading or a time."""

import datetime as dt
import math
import numbers
import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

Row = Mapping[Any, Any]
_NUMBERS = (float, int, np.bool_, numbers.Number)
_NO_NUMBERS = (complex, np.complexfloating, np.timedelta64)
_TIMES = (dt.date, np.datetime64)
_ENCODE = " Put river.preprocessing.OneHotEncoder in front, or drop it with compose.Discard."


def is_number(value: object) -> bool:
    """Whether `float` gives the value's meaning. Booleans count, numeric strings do not."""
    return isinstance(value, _NUMBERS) and not isinstance(value, _NO_NUMBERS)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT, pandas' NA or NumPy's masked."""
    if isinstance(value, (*_NUMBERS, *_TIMES)):
        return bool(value != value)
    # Neither marker can exist before its module is imported, and importing them would be slow.
    pandas, masked_arrays = sys.modules.get("pandas"), sys.modules.get("numpy.ma")
    markers = None, getattr(pandas, "NA", None), getattr(masked_arrays, "masked", None)
    return any(value is marker for marker in markers)


def is_datetime(value: object) -> bool:
    """Whether a value is a date or a datetime of Python, NumPy or pandas. NaT is one."""
    return isinstance(value, _TIMES)


def in_order(names: Iterable[Hashable]) -> list[Hashable]:
    """Sort names of any type, so that the order of a row's keys changes nothing."""
    return sorted(names, key=lambda name: (0, name) if isinstance(name, int) else (1, repr(name)))


def number(value: Any, what: str, way_out: str = "") -> float:
    """Return a value as a float, which is NaN if it is missing. `what` names it in an error."""
    if is_number(value):
        try:
            return float(value)
        except OverflowError:
            return math.nan
    if is_missing(value):
        return math.nan
    way_out = _ENCODE if isinstance(value, str) and what.startswith("Feature") else way_out
    raise TypeError(f"{what} must be a number, not {value!r:.60}.{way_out}")


def read_row(x: Row, what: str = "Feature") -> tuple[dict[Hashable, float], list[Hashable]]:
    """Return a row's numbers by name, and the names of its datetimes."""
    if not hasattr(x, "items"):
        raise TypeError(f"Expected a dict of values by name, not {x!r:.60}.")
    values, clocks = {}, []
    for name, value in x.items():
        if type(value) is float:
            values[name] = value
        elif is_datetime(value):
            clocks.append(name)
        else:
            values[name] = number(value, f"{what} {name!r}")
    return values, clocks


def read_weight(w: Any) -> float:
    if not 0 <= (weight := number(w, "w")) <= 1e100:
        raise ValueError(f"The sample weight w must be from 0 to 1e100, not {w}.")
    return weight
