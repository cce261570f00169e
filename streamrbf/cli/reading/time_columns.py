"""Find the columns that hold the time, whole or in parts."""

import re
from typing import NamedTuple

import pandas as pd

from streamrbf.cli.reading.cells import TIME_WORD, TIMES, Kind
from streamrbf.cli.reading.columns import find_column, words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import ReadOptions

_TIME_NAME = re.compile(
    r"(?:unix |elapsed )?(?:date ?time|t(?:ime)? ?stamp|time|date|epoch|elapsed|zeit|datum)"
    r"(?: (?:s|ms|us|ns|sec|seconds|min|minutes|h|hours|days|utc))?"
)
# Each part's names, and its range. The first of two columns called mm is the month.
_PARTS = {
    "year": ("y|yy|yyyy|yr|year|jahr", 0, 2100),
    "month": ("mm|mo|mon|month|monat", 1, 12),
    "day": ("d|dd|dy|day|tag", 1, 31),
    "day of year": ("doy|jday|julian day|day of year|day", 1, 366),
    "hour": ("h|hh|hr|hour|stunde", 0, 24),
    "hhmm": ("hhmm|hour minute|time", 0, 2400),
    "minute": ("mm|mi|mn|min|minute", 0, 59),
    "second": ("ss|sec|second", 0, 60),
}
_CLOCK_PARTS = ("hour", "hhmm", "minute", "second")
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d\d){0,3}(?:\.0)?")
_DATE_LIKE = re.compile(r"(?=.*(?<!\d)(?:19|20)\d\d)(?:\D*\d+(?!\d)){3,}\D*")


class TimeColumns(NamedTuple):
    whole: list[int]  # None, the time, or a date and a time of day.
    parts: dict[str, int]  # Numbers that make up the date, or add to it.

    @property
    def all(self) -> list[int]:
        return [*self.whole, *self.parts.values()]


def find_time(table: Table, options: ReadOptions, taken: list[int]) -> TimeColumns:
    names, kinds = table.names, table.kinds
    if options.time is not None and options.time.lower() == "none":
        return TimeColumns([], {})
    # A logger also notes when each maximum fell, so a column named for time goes first.
    free = sorted(
        (at for at in range(len(names)) if at not in taken),
        key=lambda at: (not is_time_name(names[at]), not TIME_WORD.search(names[at])),
    )
    parts = _named_parts(table, sorted(free))
    parts = parts if "year" in parts else _unnamed_parts(table, free) or parts
    is_dated = "year" in parts and ("month" in parts or "day of year" in parts)
    clocks = [at for at in free if kinds[at] is Kind.CLOCK]
    if options.time is not None:
        found = find_column(options.time, names, "--time")
    else:
        candidates = [at for at in free if kinds[at] in TIMES and not (is_dated and at in clocks)]
        candidates += [at for at in free if _fits(_COMPACT, table, at) and _runs(table, at)]
        candidates += [parts["year"]] if is_dated else []
        candidates += [at for at in free if _is_named_time(names[at], table.cells[at])]
        # A spelling that is not known is then reported, where row order might run backwards.
        candidates += [at for at in free if kinds[at] is Kind.TEXT and _fits(_DATE_LIKE, table, at)]
        if not candidates:
            return TimeColumns([], {})
        found = candidates[0]
    if is_dated and found in parts.values():
        return TimeColumns(clocks[:1], parts)
    dates = [at for at in free if at not in clocks and _holds_days(table, at)]
    if kinds[found] is Kind.CLOCK:
        return TimeColumns([*dates[:1], found], {})
    if found not in dates or clocks:
        return TimeColumns([found, *clocks[:1]] if found in dates else [found], {})
    adding = {part: at for part, at in parts.items() if part in _CLOCK_PARTS and at != found}
    return TimeColumns([found], adding if table.cells[found].duplicated().any() else {})


def _whole_numbers(table: Table, at: int, low: int, high: int) -> bool:
    if table.kinds[at] is not Kind.NUMBER:
        return False
    numbers = pd.to_numeric(table.cells[at], errors="coerce").dropna()
    return bool(len(numbers) and numbers.between(low, high).all() and (numbers % 1 == 0).all())


def _named_parts(table: Table, free: list[int]) -> dict[str, int]:
    parts: dict[str, int] = {}
    for at in free:
        for part, (names, low, high) in _PARTS.items():
            named = part not in parts and re.fullmatch(names, words_of(table.names[at]))
            if named and _whole_numbers(table, at, low, high):
                parts[part] = at
                break
    if "month" not in parts and "day" in parts:
        parts["day of year"] = parts.pop("day")
    elif "day" in parts:
        parts.pop("day of year", None)
    if "hour" not in parts:  # Alone, these may be a minimum and a duration.
        parts.pop("minute", None)
    if "minute" not in parts and "hhmm" not in parts:
        parts.pop("second", None)
    return parts


def _unnamed_parts(table: Table, free: list[int]) -> dict[str, int]:
    """From a column of years on, take as many parts as it needs to tell the rows apart."""
    for first in sorted(free)[:3]:
        parts: dict[str, int] = {}
        for at, part in enumerate(("year", "month", "day", "hour", "minute", "second"), first):
            low, high = (1900, 2100) if part == "year" else _PARTS[part][1:]
            if at not in free or not _whole_numbers(table, at, low, high):
                break
            parts[part] = at
            rows = pd.MultiIndex.from_frame(table.cells[[*parts.values()]].dropna())
            if len(parts) > 1 and rows.is_unique:
                return parts if rows.is_monotonic_increasing or rows.is_monotonic_decreasing else {}
    return {}


def _fits(pattern: re.Pattern[str], table: Table, at: int) -> bool:
    cells = [row[at].strip() for row in table.sample if row[at].strip()]
    fitting = sum(bool(pattern.fullmatch(cell[:60])) for cell in cells)
    return len(set(cells)) > 1 and fitting > 0.9 * len(cells)


def _runs(table: Table, at: int) -> bool:
    """Tell compact dates from serial numbers."""
    cells = table.cells[at].dropna()
    name = table.names[at]
    named = TIME_WORD.search(name) or "yy" in name.lower()
    return bool(named or cells.is_monotonic_increasing or cells.is_monotonic_decreasing)


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(words_of(name)))


def _is_named_time(name: str, cells: pd.Series) -> bool:
    if words_of(name) in ("t", "ts") and pd.api.types.is_numeric_dtype(cells):
        return bool(cells.min() > 1e9)  # Seconds since 1970, and not a temperature.
    return is_time_name(name) and bool(cells.notna().any())


def _holds_days(table: Table, at: int) -> bool:
    kind, sample = table.kinds[at], table.sample
    if kind is Kind.STAMP:  # Workbooks store a date as its midnight.
        return all(row[at].endswith("00:00:00") or not row[at] for row in sample)
    first = sample[0][at].strip().removesuffix(".0")
    is_compact = len(first) == 8 and bool(_COMPACT.fullmatch(first))
    return kind is Kind.DATE or is_compact or words_of(table.names[at]) in ("date", "datum")
