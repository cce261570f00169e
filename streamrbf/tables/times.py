"""Times as users hold them, and as a kind and a number. A model keeps to one kind.

Datetimes and durations count seconds. Those with a zone count in UTC, because Python compares two
times of one zone by the wall clock, which repeats an hour in autumn.
"""

import datetime as dt
import math
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.checks import is_whole
from streamrbf.jit.vector import Array
from streamrbf.tables.calendars import ZoneName, tzinfo
from streamrbf.tables.values import is_datetime, is_missing, is_number

NUMBER, DURATION = "number", "duration"
NAIVE, ZONED = "datetime without a time zone", "datetime with a time zone"
Kind = str | None
_EPOCHS = {NAIVE: dt.datetime(1970, 1, 1), ZONED: dt.datetime(1970, 1, 1, tzinfo=dt.UTC)}
_MICROSECOND = dt.timedelta(microseconds=1)


def instant(time: Any) -> tuple[str, int | float]:
    """Return a time's kind, and its exact count of nanoseconds, or the number that it is.

    >>> instant(dt.datetime(1970, 1, 1, 0, 0, 1))
    ('datetime without a time zone', 1000000000)
    """
    if type(time) is not dt.datetime and is_missing(time):
        raise ValueError("the time is missing")
    if isinstance(time, np.datetime64 | np.timedelta64):
        whole = time.astype(f"{time.dtype.char}8[us]")
        kind, count = instant(whole.item())
        return kind, count + int((time - whole) / np.timedelta64(1, "ns"))
    if isinstance(time, dt.date):
        if not isinstance(time, dt.datetime):
            time = dt.datetime.combine(time, dt.time())
        kind = NAIVE if time.utcoffset() is None else ZONED
        # The base class's subtraction, as pandas' own takes microseconds.
        since = dt.datetime.__sub__(time, _EPOCHS[kind])
        return kind, since // _MICROSECOND * 1000 + getattr(time, "nanosecond", 0)
    if isinstance(time, dt.timedelta):
        return DURATION, time // _MICROSECOND * 1000
    if is_number(time) and math.isfinite(time):
        return NUMBER, int(time) if is_whole(time) else float(time)
    raise ValueError(f"{time!r} is not a datetime, a timedelta or a finite number")


def read_time(time: Any) -> tuple[Kind, float]:
    """Return a time's kind and its number, which is NaN if it is missing."""
    if time is None or is_missing(time):
        return None, math.nan
    kind, count = instant(time)
    return kind, float(count) if kind == NUMBER else count // 1000 / 1e6


def read_times(times: Any) -> tuple[Kind, Array]:
    """Do as `read_time` does, for a whole column."""
    import pandas as pd

    series = nw.from_native(times, series_only=True, pass_through=True)
    zoned = isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None)
    if isinstance(series, nw.Series):
        times = series.to_native() if series.implementation.is_pandas_like() else series.to_numpy()
    elif np.ndim(times) != 1:
        raise ValueError(f"t must be a sequence with one time for each row, not {times!r:.60}.")
    elif np.ma.isMaskedArray(times):
        times = pd.Series(times.data).mask(np.ma.getmaskarray(times))
    index = pd.Index(times)
    if isinstance(index.dtype, pd.ArrowDtype):
        index = pd.Index(index.array.__arrow_array__().to_pandas())
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        zoned = zoned or getattr(index, "tz", None)
        kind = DURATION if isinstance(index, pd.TimedeltaIndex) else ZONED if zoned else NAIVE
        return kind, np.where(index.isna(), np.nan, index.as_unit("us").asi8 / 1e6)
    if index.dtype.kind in "fiu" and not np.isinf(numbers := index.to_numpy(float)).any():
        return NUMBER, numbers
    found, numbers = None, np.empty(len(index))
    for row, time in enumerate(index):
        given, numbers[row] = read_time(time)
        found = same_kind(found, given)
    return found, numbers


def same_kind(known: Kind, given: Kind) -> Kind:
    """Return the kind that a model goes on with, or refuse a change."""
    if given is not None and given not in (NUMBER, DURATION, NAIVE, ZONED):
        raise ValueError(f"{given!r:.60} is no kind of time.")
    if known and given and known != given:
        raise ValueError(
            f"The earlier times were each a {known}, and this one is a {given}. Keep to one kind."
        )
    return known or given


def choose_clock(names: list[Any], way_out: str) -> Any:
    """Return the only feature that holds datetimes, if any."""
    if len(names) > 1:
        raise ValueError(f"{names} all hold datetimes. Say which is the time with {way_out}.")
    return names[0] if names else None


def index_of_times(data: Any) -> Any:
    """Return a pandas frame's or series' index if it holds times, or else None."""
    index = getattr(data, "index", None)
    if index is None or not hasattr(index, "dtype") or not len(index):
        return None
    timed = index.dtype.kind in "mM" or index.dtype.name.startswith("period")
    return index if timed or is_datetime(index[0]) else None


def write_times(kind: Kind, numbers: Array) -> Array:
    """Undo `read_times`, into NumPy's times, which have no zone. NaN becomes NaT."""
    if kind in (None, NUMBER):
        return numbers
    fraction, whole = np.modf(numbers)
    since = (whole * 1e6 + np.round(fraction * 1e6)).astype("timedelta64[us]")
    return since if kind == DURATION else np.datetime64(0, "us") + since


def write_time(kind: Kind, number: float, zone: ZoneName | None = None) -> Any:
    """Undo `read_time`."""
    if kind in (None, NUMBER):
        return number
    since = dt.timedelta(seconds=number)
    if kind == ZONED:
        return (_EPOCHS[ZONED] + since).astimezone(tzinfo(zone))
    return since if kind == DURATION else _EPOCHS[NAIVE] + since


def write_index(kind: Kind, numbers: Array, zone: ZoneName | None = None) -> Any:
    """Undo `read_times`, into a pandas index. Without times, it counts the rows."""
    import pandas as pd

    index = pd.Index(write_times(kind, numbers)) if kind else pd.RangeIndex(len(numbers))
    return index.tz_localize("UTC").tz_convert(tzinfo(zone)) if kind == ZONED else index
