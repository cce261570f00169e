"""Time zones, and steps that follow the calendar: days, business days and months."""

import bisect
import datetime as dt
import zoneinfo
from typing import Any

import narwhals as nw
import numpy as np

from streamrbf.jit.vector import Array

ZoneName = str | int  # A name in the IANA database, or a fixed offset in seconds.
DAY, MONTH = 86_400, 2_629_746
YEARS = "1970-01-01", "2100-01-01"  # Outside them, the nearest offset holds.
ROUND_UNITS = 3600, 60, 1, 0.001  # In seconds.


def zone_key(time: dt.datetime) -> str | None:
    """Return the name of a time's zone, which is its `key` in zoneinfo and its `zone` in pytz."""
    return getattr(time.tzinfo, "key", None) or getattr(time.tzinfo, "zone", None)


def zone_of(time: Any) -> ZoneName | None:
    """Return the zone of a time, or of the last in a column of them."""
    if not isinstance(time, dt.date):
        series = nw.from_native(time, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and not series.implementation.is_pandas_like():
            time = series.drop_nulls().tail(1).to_list()
    if np.ndim(time):
        import pandas as pd

        time = next(iter(pd.Series(pd.Index(time)).dropna().tail(1)), None)
    if not isinstance(time, dt.datetime) or (offset := time.utcoffset()) is None:
        return None
    return zone_key(time) or int(offset.total_seconds())


def tzinfo(name: ZoneName | None) -> dt.tzinfo:
    if not isinstance(name, str):
        return dt.timezone(dt.timedelta(seconds=name)) if name else dt.UTC
    try:
        return zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f"This machine does not know the time zone {name!r:.60}.") from None


def offsets(name: ZoneName) -> tuple[Array, Array]:
    """Return the times at which a zone's offset from UTC changes, and the offsets around them."""
    zone = tzinfo(name)

    def offset(time: float) -> float:
        return (dt.datetime.fromtimestamp(time, zone).utcoffset() or dt.timedelta()).total_seconds()

    first, last = np.array(YEARS, "datetime64[s]").astype(int).tolist()
    changes, seconds = [], [offset(first)]
    for end in range(first, last if isinstance(name, str) else first, 14 * DAY):
        if (new := offset(end)) != seconds[-1]:
            within = range(end - 14 * DAY, end + 1)
            first_new = bisect.bisect(within, False, key=lambda t: offset(t) != seconds[-1])
            changes.append(within[first_new])
            seconds.append(new)
    return np.array(changes, float), np.array(seconds)


def _by_calendar(
    before: float, last: float, step: float, business: bool, ahead: Array, name: ZoneName | None
) -> Array:
    import pandas as pd

    zone = tzinfo(name)
    earlier, latest = (
        pd.Timestamp(t, unit="s", tz="UTC").tz_convert(zone).tz_localize(None)
        for t in (before, last)
    )
    day = np.datetime64(latest.date())
    same_day = earlier.day == latest.day or earlier.is_month_end or latest.is_month_end
    if step > 0.9 * MONTH and same_day and round(step / DAY, 1) != 28:
        months = day.astype("datetime64[M]") + ahead * round(step / MONTH)
        wanted = 31 if earlier.is_month_end and latest.is_month_end else latest.day
        wanted = max(wanted, earlier.day) if latest.is_month_end else wanted
        days = np.minimum(months.astype(day.dtype) + wanted - 1, (months + 1).astype(day.dtype) - 1)
    elif business:
        days = np.busday_offset(day, ahead, roll="backward")
    else:
        days = day + ahead * round(step / DAY)
    wall = pd.DatetimeIndex(days.astype("datetime64[us]")) + (latest - latest.normalize())
    local = wall.tz_localize(zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")
    return local.as_unit("us").asi8 / 1e6


def times_ahead(clocks: Array, steps: int, dated: bool, name: ZoneName | None) -> Array:
    """Return a row of times for each clock, or NaN where its step is not known.

    `clocks` has rows for the last two stamps, the time that was due, the step, and whether
    weekends are left out.
    """
    due, step = clocks[2:4]
    ahead = np.arange(1, steps + 1)
    times = due[:, None] + step[:, None] * ahead
    if not dated:
        return times
    rough = np.ones(len(times), bool)
    for unit in ROUND_UNITS:  # As round as the log's own.
        stamps = clocks[:2] / unit
        whole = (np.abs(stamps - np.round(stamps)) < 1e-3 / max(unit, 1)).all(axis=0)
        rows = rough & whole & (step > 0.9 * unit)
        times[rows], rough = np.round(times[rows] / unit) * unit, rough & ~rows
    length = np.where(step > 0.9 * MONTH, MONTH, DAY)
    calendar = (step > 0.9 * DAY) & (np.abs(step / length - np.round(step / length)) < 0.1)
    kinds, which = np.unique(clocks[:, calendar], axis=1, return_inverse=True)
    found = [
        _by_calendar(before, last, step, business, ahead + round((due - last) / step), name)
        for before, last, due, step, business in kinds.T.tolist()
    ]
    times[calendar] = np.reshape(found, (len(found), steps))[which.ravel()]
    return times
