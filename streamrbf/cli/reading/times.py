"""Turn cells into times. A file's column, or a stream's first line, settles their spelling."""

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from streamrbf.cli.reading.cells import TIME_WORD, WEEKDAY, Kind, tidy
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.options import InputError, ReadOptions
from streamrbf.cli.reading.time_columns import TimeColumns

_DAY_FIRST = ["%d/%m/%Y", "%d/%m/%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m/%d/%y"]
_PLAIN = ["%Y/%m/%d", "%Y%m%d", "%m/%Y", "%b/%Y", "%B/%Y"] + [
    f"{order}/{year}" for order in ("%d/%b", "%d/%B", "%b/%d", "%B/%d") for year in ("%Y", "%y")
]
_SHORT_YEAR_FIRST = "%y/%m/%d"
ZONE = re.compile(r":\d\d[\d.]* ?(?:[AP]M)? ?(?:Z|UTC|GMT|[-+]\d\d:?\d{0,2})$")
_EXCEL_1970 = 25_569  # A spreadsheet's number for the first day of 1970.
_ANY_DAY = "2000-01-01"
# A log is steady if its span is under this many times what its rows and its step account for.
_STEADY = 1.5
NO_TIME = (
    "is not a time like the others. Correct it, describe it as in --time-format '%d.%m.%Y %H:%M', "
    "or give --time none to go by row order."
)
# From a column, or one of dates and one of times of day, to times with NaT for what does not fit.
Parser = Callable[[pd.DataFrame], pd.Index]


def read_times(table: Table, columns: TimeColumns, options: ReadOptions) -> pd.Index:
    """A `DatetimeIndex`, in UTC if the file gives offsets, or floats if it gives no dates."""
    parts = {part: read_numbers(table, at, options) for part, at in columns.parts.items()}
    hours, minutes = np.divmod(parts.get("hhmm", 0), 100)
    days = 0 if "month" in parts else parts.get("day of year", 1) - 1
    minutes = minutes + 60 * (24 * days + hours + parts.get("hour", 0)) + parts.get("minute", 0)
    clock = pd.to_timedelta(60 * minutes + parts.get("second", 0), unit="s")
    cells = table.cells[columns.whole].copy()
    if "year" in parts:
        year = parts["year"] + np.select([parts["year"] < 69, parts["year"] < 100], [2000, 1900])
        date = {"year": year, "month": parts.get("month", 1), "day": parts.get("day", 1)}
        times = pd.Index(pd.to_datetime(pd.DataFrame(date), errors="coerce")) + clock
        times = times + _clock(cells.iloc[:, 0]) if columns.whole else times
    else:
        at = columns.whole[0]
        kind, name = table.kinds[at], table.names[at]
        if kind is Kind.NUMBER and options.time_format in (None, "excel", "number"):
            cells[at] = read_numbers(table, at, options)
        if parts:
            cells["clock"] = clock
        times = choose_parser(cells, kind, name, options, _quote(table, columns.all, 0))(cells)
    if times.hasnans:
        row = int(np.argmax(times.isna()))
        raise InputError(f"{_quote(table, columns.all, row)} {NO_TIME}")
    return times


def in_zone(times: pd.Index, zone: str | None, keys: Any = None) -> pd.Index:
    """Put dates in a zone. In the hour that its clocks repeat, go by the rows' order."""
    if zone is None or not isinstance(times, pd.DatetimeIndex):
        return times
    if times.tz is not None:
        return times.tz_convert(zone)
    backwards = len(times) > 1 and times[0] > times[-1]
    moments = pd.Series(-times.asi8 if backwards else times.asi8)
    groups = np.zeros(len(times)) if keys is None else np.asarray(keys)
    again = (moments <= moments.groupby(groups).cummax().groupby(groups).shift()).to_numpy()
    unclear = times.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    if len(times) and unclear[moments.argmin()] and not (unclear.all() or (again & unclear).any()):
        again = np.full(len(times), not backwards)  # It starts in the hour, which comes only once.
    return times.tz_localize(zone, ambiguous=again == backwards, nonexistent=pd.Timedelta("1h"))


def choose_parser(
    cells: pd.DataFrame, kind: Kind, name: str, options: ReadOptions, quote: str
) -> Parser:
    """Return the one way to read these cells. `quote` shows the first of them in an error."""
    pattern, first = options.time_format, cells.iloc[:, 0]
    if pattern not in (None, "excel", "number"):
        return functools.partial(_by_format, str(pattern))
    if kind is Kind.CLOCK:
        return _seconds_of_day()
    if kind is Kind.NUMBER:
        return functools.partial(_with_clock, _choose_count(_counts(first), name, pattern, quote))
    if pd.api.types.is_datetime64_any_dtype(first):
        return functools.partial(_with_clock, pd.Index)
    return _choose_spelling(cells, options.day_first, quote)


def _quote(table: Table, columns: list[int], row: int) -> str:
    cells = table.cells[columns].iloc[row]
    name = table.names[columns[0]] or columns[0] + 1
    text = " ".join(map(str, cells.dropna()))[:60]
    return f"{table.place(table.cells.index[row])}: {text!r} in column {name!r}"


def _by_format(pattern: str, cells: pd.DataFrame) -> pd.DatetimeIndex:
    if "clock" in cells:
        return _by_format(pattern, cells.iloc[:, :1]) + _clock(cells["clock"])
    text = cells.iloc[:, 0].astype(str).str.strip().str.removesuffix(".0")
    if cells.shape[1] == 2:
        text = text + " " + cells.iloc[:, 1].astype(str).str.strip()
    try:
        return pd.Index(pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern))
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {pattern!r} is not a strptime format: {error}") from error


def _counts(cells: pd.Series) -> pd.Index:
    numbers = pd.Index(pd.to_numeric(cells, errors="coerce"), dtype=float)
    return numbers.where(np.isfinite(numbers))


def _with_clock(read: Callable[[pd.Series], pd.Index], cells: pd.DataFrame) -> pd.Index:
    times = read(cells.iloc[:, 0])
    dated = cells.shape[1] == 2 and isinstance(times, pd.DatetimeIndex)
    return times + _clock(cells.iloc[:, 1]) if dated else times


def _choose_count(
    numbers: pd.Index, name: str, pattern: str | None, quote: str
) -> Callable[[pd.Series], pd.Index]:
    low, high = numbers.min(), numbers.max()
    if pattern == "number":
        return _counts
    if pattern == "excel" or _EXCEL_1970 < low <= high < 73_051:  # 1970 to 2100
        if pattern is None and not re.search("dat|stamp", name, re.I):
            if re.search(r"[\W_](m?s|sec\w*)\b", name) or not TIME_WORD.search(name):
                return _counts
            raise InputError(
                f"{quote} may be a spreadsheet's date or a plain count. "
                "Give --time-format excel or --time-format number."
            )
        # Day numbers are saved with about five decimals, which is good to a second.
        return lambda cells: _since_1970(np.round((_counts(cells) - _EXCEL_1970) * 86_400) * 1e6)
    for digits, scale in (("%Y%m%d%H%M%S"[: 6 + n], 10.0**n) for n in (0, 2, 4, 6)):
        read = functools.partial(_from_digits, digits)
        if 19e6 < low / scale <= high / scale < 21e6 and not read(numbers).hasnans:
            return read
    if rate := per_second(low, high):
        return lambda cells: _since_1970(np.round(_counts(cells) * (1e6 / rate))).tz_localize("UTC")
    return _counts


def _from_digits(pattern: str, cells: pd.Series) -> pd.DatetimeIndex:
    digits = _counts(cells).fillna(0).map("{:.0f}".format)
    return pd.to_datetime(digits, errors="coerce", format=pattern)


def _since_1970(microseconds: pd.Index) -> pd.DatetimeIndex:
    return pd.to_datetime(microseconds.where(abs(microseconds) < 9e15), unit="us")


def per_second(low: float, high: float) -> float | None:
    """How many of these numbers make a second, if they count from 1970 up to our own time."""
    for scale in (1, 1e3, 1e6, 1e9):
        if 5e8 < low / scale <= high / scale < 5e9:
            return scale
    return None


def _choose_spelling(cells: pd.DataFrame, day_first: bool | None, quote: str) -> Parser:
    last = cells.iloc[:, -1].dropna()
    zone = "UTC" if len(last) and ZONE.search(str(last.iloc[0]).strip()) else None
    iso = cells.shape[1] == 1 and re.match(r"\s*\d{4}-", str(cells.iat[0, 0]))
    if iso and not _from_iso(zone, cells.iloc[:: len(cells) // 1000 + 1]).hasnans:
        return functools.partial(_from_iso, zone)
    positions, days, clock = _days_and_clocks(cells)
    readings = {p: dates[positions] + clock for p, dates in _date_readings(days, day_first).items()}
    if (steadiest := _steadiest(list(readings.values()))) is None:
        raise InputError(
            f"{quote} may have the day or the month first, and the log's step does not settle it. "
            "Give --day-first, --month-first or --time-format."
        )
    if steadiest.isna().all() and (guess := _guess(cells)):
        return functools.partial(_by_format, guess)
    pattern = next(pattern for pattern, times in readings.items() if times is steadiest)

    def parse(some: pd.DataFrame) -> pd.DatetimeIndex:
        if some is cells:
            return steadiest.tz_localize(zone)
        positions, days, clock = _days_and_clocks(some)
        dates = pd.to_datetime(days, format=pattern, errors="coerce")
        return (dates[positions] + clock).tz_localize(zone)

    return parse


def _guess(cells: pd.DataFrame) -> str | None:
    """Return pandas' format for a rare spelling, unless day and month could change places."""
    text = " ".join(str(cell).strip() for cell in cells.iloc[0])
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(text)
    return guess if guess and (guess.startswith("%Y") or "%b" in guess.lower()) else None


def _from_iso(zone: str | None, cells: pd.DataFrame) -> pd.DatetimeIndex:
    stamps = cells.iloc[:, 0].to_numpy(dtype=object, na_value="")
    return pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True).tz_convert(zone)


def _days_and_clocks(cells: pd.DataFrame) -> tuple[np.ndarray, pd.Index, pd.TimedeltaIndex]:
    """Return each row's place among the distinct days, those days, and each row's time of day.

    Both repeat, so parsing them apart is many times faster.
    """
    stamps = cells.iloc[:, 0].to_numpy(dtype=object, na_value="")
    days, clocks = (stamps, cells.iloc[:, 1]) if cells.shape[1] == 2 else _cut(stamps)
    positions, text = _distinct(days)
    text = text.str.replace(f"(?i)^{WEEKDAY}", "", regex=True)
    text = text.str.replace(r"(?<=\d)T$|[T ]00:00:00$|[_, ]+$", "", regex=True)
    text = text.str.replace(r"[-/., ]+|(?<=\d)(?=[A-Za-z])|(?<=[A-Za-z])(?=\d)", "/", regex=True)
    return positions, text, _clock(clocks)


def _cut(stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each stamp before its hour."""
    texts = list(map(str, stamps))
    if re.search(r" \d\d?\.\d\d\.\d\d\s*$", texts[0]):
        cuts = [text.rstrip().rfind(" ") for text in texts]
    else:
        cuts = [text.find(":") - 2 for text in texts]
    days = [text[:cut] if cut > 0 else text for text, cut in zip(texts, cuts, strict=True)]
    clocks = [text[cut:] if cut > 0 else "00:00" for text, cut in zip(texts, cuts, strict=True)]
    return np.array(days, dtype=object), np.array(clocks, dtype=object)


def _distinct(cells: np.ndarray | pd.Series) -> tuple[np.ndarray, pd.Index]:
    positions, distinct = pd.factorize(cells, use_na_sentinel=False)
    return positions, pd.Index([tidy(str(cell)) for cell in distinct])


def _clock(cells: np.ndarray | pd.Series) -> pd.TimedeltaIndex:
    """The time since midnight, less any offset from UTC."""
    if cells.dtype.kind == "m":
        return pd.TimedeltaIndex(cells)
    positions, text = _distinct(cells)
    text = text.str.replace(r"^(\d\d?)\.(\d\d)\.", r"\1:\2:", regex=True).str.replace(",", ".")
    text = text.str.replace(r"(?:UTC|GMT)(?=[-+])", "", regex=True)  # dateutil flips GMT+1.
    is_day_end = text.str.startswith("24:00")
    stamps = pd.Series(_ANY_DAY + " " + text.str.replace(r"^24:00", "00:00", regex=True))
    stamps = stamps.where(text.str.contains(":"))
    with warnings.catch_warnings(action="ignore"):
        usual = guess_datetime_format(str(stamps.iloc[0])) or "ISO8601"
        parsed = pd.to_datetime(stamps, format=usual, errors="coerce", utc=True)
        rest = pd.to_datetime(stamps[parsed.isna()], format="mixed", errors="coerce", utc=True)
    parsed = parsed.dt.as_unit("us").fillna(rest.dt.as_unit("us"))
    since = pd.TimedeltaIndex(parsed - pd.Timestamp(_ANY_DAY, tz="UTC"))
    return (since + is_day_end * np.timedelta64(1, "D"))[positions]


def _seconds_of_day() -> Parser:
    """Without dates, a jump of over half a day is the passing of midnight."""
    latest: list[float] = []

    def parse(cells: pd.DataFrame) -> pd.Index:
        seconds = _clock(cells.iloc[:, 0]).total_seconds().to_numpy(copy=True)
        known = ~np.isnan(seconds)
        seconds[known] = np.unwrap([*latest, *seconds[known]], period=86_400)[len(latest) :]
        latest[:] = [*latest, *seconds[known][-1:]][-1:]
        return pd.Index(seconds)

    return parse


def _date_readings(text: pd.Index, day_first: bool | None) -> dict[str, pd.DatetimeIndex]:
    """The readings of the dates that leave the fewest of them unread, by their patterns."""
    patterns = [*_PLAIN]
    patterns += [] if day_first is False else _DAY_FIRST
    patterns += [] if day_first else _MONTH_FIRST
    readings = {p: pd.to_datetime(text, format=p, errors="coerce") for p in patterns}
    fewest = min(dates.isna().sum() for dates in readings.values())
    readings = {p: dates for p, dates in readings.items() if dates.isna().sum() == fewest}
    # 24/06/09 may start with its year. That is rare, so it counts only if it gives day after day.
    rare = pd.to_datetime(text, format=_SHORT_YEAR_FIRST, errors="coerce")
    if day_first is None and not rare.hasnans and 0 < np.ptp(rare).days < 2 * len(rare):
        readings = ({} if fewest else readings) | {_SHORT_YEAR_FIRST: rare}
    return readings


def _steadiest(readings: list[pd.DatetimeIndex]) -> pd.DatetimeIndex | None:
    """The one reading that runs in order, or at a steady step, where the others do not."""
    first = readings[0]
    if first.hasnans or all(times.equals(first) for times in readings[1:]):
        return first
    ordered = [t for t in readings if t.is_monotonic_increasing or t.is_monotonic_decreasing]
    if len(ordered) == 1:
        return ordered[0]
    steady = [times for times in readings if _is_steady(times)]
    return steady[0] if len(steady) == 1 else None


def _is_steady(times: pd.DatetimeIndex) -> bool:
    steps = np.diff(np.unique(times.asi8))
    return len(steps) == 0 or bool(steps.mean() < _STEADY * np.median(steps))
