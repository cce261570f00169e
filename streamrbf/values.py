"""What a value in a stream is: a number, a missing reading or a time."""

from __future__ import annotations

import datetime as dt
import math
import numbers
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_NUMBERS = (float, int, np.bool_, numbers.Number)
_NO_NUMBERS = (complex, np.complexfloating, np.timedelta64)
_TIMES = (dt.date, np.datetime64)
_MICROSECOND = dt.timedelta(microseconds=1)


def is_whole(value: object) -> bool:
    """Whether a setting is an integer. True and False are not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    """Whether `float` gives the value's meaning. Booleans count, numeric strings do not."""
    return isinstance(value, _NUMBERS) and not isinstance(value, _NO_NUMBERS)


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    # NA cannot exist before pandas is imported, and importing it here would be slow.
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return (is_datetime(value) or is_number(value)) and bool(value != value)


def is_datetime(value: object) -> bool:
    """Whether a value is a date or a datetime of Python, NumPy or pandas. NaT is one."""
    return isinstance(value, _TIMES)


def in_order(names: Iterable[Hashable]) -> list[Hashable]:
    """Sort names of any type, so that the order of a row's keys changes nothing."""
    return sorted(names, key=lambda name: (0, name) if isinstance(name, int) else (1, repr(name)))


def instant(time: Any) -> tuple[str, int | float]:
    """Return a time's kind, and a number that orders the times of that kind.

    Datetimes and durations become nanoseconds. Those with a zone are counted in UTC, because
    Python compares two times of one zone by the wall clock, which repeats an hour in autumn.

    >>> instant(dt.datetime(1970, 1, 1, 0, 0, 1))
    ('datetime without a time zone', 1000000000)
    """
    if type(time) is not dt.datetime and is_missing(time):
        raise ValueError("the time is missing")
    if isinstance(time, np.datetime64):
        whole = time.astype("datetime64[us]")
        kind, count = instant(whole.item())
        return kind, count + int((time - whole) / np.timedelta64(1, "ns"))
    if isinstance(time, dt.date):
        if not isinstance(time, dt.datetime):
            time = dt.datetime.combine(time, dt.time())
        zoned = time.utcoffset() is not None
        # The base class's subtraction, as pandas' own takes microseconds.
        since = dt.datetime.__sub__(time, _UTC_EPOCH if zoned else _EPOCH)
        kind = "datetime with a time zone" if zoned else "datetime without a time zone"
        return kind, since // _MICROSECOND * 1000 + getattr(time, "nanosecond", 0)
    if isinstance(time, dt.timedelta):
        return "duration", time // _MICROSECOND * 1000
    if is_number(time) and math.isfinite(time):
        return "number", int(time) if is_whole(time) else float(time)
    raise ValueError(f"{time!r} is not a datetime, a timedelta or a finite number")
