"""Turn the time column into timestamps, settling day against month by the log's steady step."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from streamrbf.cli.reading.cells import TIME_WORD, Kind, tidy
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.options import InputError, ReadOptions

_DAY_FIRST = ["%d/%m/%Y", "%d/%m/%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m/%d/%y"]
_PLAIN = ["%Y/%m/%d", "%Y%m%d", "%m/%Y", "%b/%Y", "%B/%Y"] + [
    f"{order}/{year}" for order in ("%d/%b", "%d/%B", "%b/%d", "%B/%d") for year in ("%Y", "%y")
]
_SHORT_YEAR_FIRST = "%y/%m/%d"
_ZONE = re.compile(r":\d\d[\d.]* ?(?:[AP]M)? ?(?:Z|UTC|GMT|[-+]\d\d:?\d{0,2})$")
EXCEL_1970 = 25_569  # A spreadsheet's number for the first day of 1970.
_ANY_DAY = "2000-01-01"
# A log is steady if its span is under this many times what its rows and its step account for.
_STEADY = 1.5


def read_times(table: Table, columns: list[int], options: ReadOptions) -> pd.Index:
    """A `DatetimeIndex`, in UTC if the file gives offsets, or floats if it gives no dates."""
    at = columns[0]
    cells, kind = table.cells[at], table.layout.kinds[at]
    pattern = options.time_format
    times: pd.Index
    if pattern not in (None, "excel", "number"):
        times = _by_format(table, columns, str(pattern))
    elif kind is Kind.CLOCK:
        times = _seconds_of_day(_clock(cells))
    elif kind is Kind.NUMBER or pd.api.types.is_datetime64_any_dtype(cells):
        times = _from_numbers(table, at, options) if kind is Kind.NUMBER else pd.Index(cells)
        if len(columns) == 2 and isinstance(times, pd.DatetimeIndex):
            times = times + _clock(table.cells[columns[1]])
    else:
        times = _from_text(table, columns, options.day_first)
    if times.hasnans:
        row = int(np.argmax(times.isna()))
        raise InputError(
            f"{_quote(table, columns, row)} is not a time like the others. Correct it, describe "
            "it as in --time-format '%d.%m.%Y %H:%M', or give --time none to go by row order."
        )
    return times


def _quote(table: Table, columns: list[int], row: int) -> str:
    cells = table.cells[columns].iloc[row]
    name = table.layout.names[columns[0]] or columns[0] + 1
    text = " ".join(map(str, cells.dropna()))[:60]
    return f"{table.place(table.cells.index[row])}: {text!r} in column {name!r}"


def _by_format(table: Table, columns: list[int], pattern: str) -> pd.DatetimeIndex:
    text = table.cells[columns[0]].astype(str).str.strip().str.removesuffix(".0")
    if len(columns) == 2:
        text = text + " " + table.cells[columns[1]].astype(str).str.strip()
    try:
        return pd.Index(pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern))
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {pattern!r} is not a strptime format: {error}") from error


def _from_numbers(table: Table, at: int, options: ReadOptions) -> pd.Index:
    numbers = pd.Index(read_numbers(table, at, options))
    low, high = numbers.min(), numbers.max()
    if options.time_format == "number":
        return numbers
    if options.time_format == "excel" or EXCEL_1970 < low <= high < 73_051:  # 1970 to 2100
        name = table.layout.names[at]
        if options.time_format is None and not re.search("dat|stamp", name, re.I):
            if re.search(r"[\W_](m?s|sec\w*)\b", name) or not TIME_WORD.search(name):
                return numbers
            raise InputError(
                f"{_quote(table, [at], 0)} may be a spreadsheet's date or a plain count. "
                "Give --time-format excel or --time-format number."
            )
        # Day numbers are saved with about five decimals, which is good to a second.
        seconds = np.round((numbers - EXCEL_1970) * 86_400)
        return pd.to_datetime(seconds, unit="s", errors="coerce")
    for pattern, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M", 1e4), ("%Y%m%d%H%M%S", 1e6)):
        if 19e6 < low / scale <= high / scale < 21e6 and not numbers.hasnans:
            dates = pd.to_datetime(numbers.astype("int64").astype(str), "coerce", format=pattern)
            if not dates.hasnans:
                return dates
    if rate := per_second(low, high):
        return pd.to_datetime(np.round(numbers * (1e6 / rate)), unit="us", utc=True)
    return numbers


def per_second(low: float, high: float) -> float | None:
    """How many of these numbers make a second, if they count from 1970 up to our own time."""
    for scale in (1, 1e3, 1e6, 1e9):
        if 5e8 < low / scale <= high / scale < 5e9:
            return scale
    return None


def _from_text(table: Table, columns: list[int], day_first: bool | None) -> pd.DatetimeIndex:
    stamps = table.cells[columns[0]].to_numpy(dtype=object, na_value="")
    last = table.cells[columns[-1]].dropna()
    has_zone = len(last) > 0 and bool(_ZONE.search(str(last.iloc[0]).strip()))
    readings = []
    if len(columns) == 1 and re.match(r"\s*\d{4}-", str(stamps[0])):
        iso = pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True)
        readings = [] if iso.hasnans else [iso.tz_localize(None)]
    if not readings:
        # Days and times of day each repeat, so parsing them apart is many times faster.
        days, clocks = (stamps, table.cells[columns[1]]) if len(columns) == 2 else _cut(stamps)
        clock = _clock(clocks)
        readings = [dates + clock for dates in _date_readings(days, day_first)]
    times = _steadiest(readings)
    if times is None:
        raise InputError(
            f"{_quote(table, columns, 0)} may have the day or the month first, and the log's "
            "step does not settle it. Give --day-first, --month-first or --time-format."
        )
    return times.tz_localize("UTC") if has_zone else times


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


def _seconds_of_day(clock: pd.TimedeltaIndex) -> pd.Index:
    """Without dates, a jump of over half a day is the passing of midnight."""
    return pd.Index(np.unwrap(clock.total_seconds().to_numpy(), period=86_400))


def _date_readings(days: np.ndarray, day_first: bool | None) -> list[pd.DatetimeIndex]:
    """The readings of the dates that leave the fewest of them unread."""
    positions, text = _distinct(days)
    text = text.str.replace(r"(?<=\d)T$|[T ]00:00:00$|[_, ]+$", "", regex=True)
    text = text.str.replace(r"[-/., ]+|(?<=\d)(?=[A-Za-z])|(?<=[A-Za-z])(?=\d)", "/", regex=True)
    patterns = [*_PLAIN]
    patterns += [] if day_first is False else _DAY_FIRST
    patterns += [] if day_first else _MONTH_FIRST
    readings = [pd.to_datetime(text, format=pattern, errors="coerce") for pattern in patterns]
    fewest = min(dates.isna().sum() for dates in readings)
    readings = [dates for dates in readings if dates.isna().sum() == fewest]
    # 24/06/09 may start with its year. That is rare, so it counts only if it gives day after day.
    rare = pd.to_datetime(text, format=_SHORT_YEAR_FIRST, errors="coerce")
    if (
        day_first is None
        and not rare.hasnans
        and 0 < (rare.max() - rare.min()).days < 2 * len(rare)
    ):
        readings = [rare] if fewest else [*readings, rare]
    return [dates[positions] for dates in readings]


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
