"""Work out which columns the user means, and which one holds the time."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from streamrbf.cli.reading.cells import TIME_WORD, TIMES, Kind, tidy
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import InputError, ReadOptions

_LISTED = 30
_TIME_NAME = re.compile(
    r"(?:unix |elapsed )?(?:date ?time|time ?stamp|time|date|epoch|elapsed|zeit|datum)"
    r"(?: (?:s|ms|us|ns|sec|seconds|min|minutes|h|hours|days|utc))?"
)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tidy(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def find_column(wanted: str, names: list[str], option: str, noun: str = "column") -> int:
    """The position of `wanted`: a name in any case, a number from 1, or an unambiguous part.

    >>> find_column("temp", ["#", "Temp, °C", "RH, %"], "--target")
    1
    """
    text, words = tidy(wanted), _words(wanted)
    letters = words.replace(" ", "")
    tests: list[Callable[[int, str], bool]] = [
        lambda _, name: tidy(name) == text,
        lambda _, name: tidy(name).casefold() == text.casefold(),
        lambda at, _: text == str(at + 1),
    ]
    if letters:
        tests += [
            lambda _, name: _words(name).replace(" ", "") == letters,
            lambda _, name: _words(re.split(r"[(\[,]", tidy(name))[0]) == words,  # Less its unit.
            lambda _, name: letters in _words(name).replace(" ", "") and not text.isdigit(),
        ]
    for test in tests if text else []:
        found = [at for at, name in enumerate(names) if test(at, name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{option} {wanted!r} fits several {noun}s: {_listing(names, found)}. "
                "Give more of the name, or the number."
            )
    if not any(names):
        raise InputError(
            f"{option} {wanted!r}: the columns have no names. Give a number from 1 to {len(names)}."
        )
    named = [at for at, name in enumerate(names) if name]
    raise InputError(f"{option} {wanted!r} fits no {noun}. Choose from {_listing(names, named)}.")


def find_inputs(wanted: Iterable[str], names: list[str]) -> list[int]:
    """The positions of `--inputs`. A comma parts two columns, unless it is within a name.

    >>> find_inputs(["temp, °C", "rh,1"], ["#", "Temp, °C", "RH, %"])
    [1, 2, 0]
    """
    found = []
    for text in wanted:
        is_one = any(tidy(text).casefold() in tidy(name).casefold() for name in names)
        for part in [text] if is_one else text.split(","):
            unnamed = re.fullmatch(r"column (\d+)", part) if part not in names else None
            found.append(find_column(unnamed[1] if unnamed else part, names, "--inputs"))
    return found


def _listing(names: list[str], positions: list[int]) -> str:
    listed = ", ".join(f"{at + 1} {names[at]!r}" for at in positions[:_LISTED])
    return listed + (f" and {len(positions) - _LISTED} more" if len(positions) > _LISTED else "")


def find_time(table: Table, options: ReadOptions, taken: list[int]) -> list[int]:
    """No column, the time column, or a date column and a time-of-day column."""
    names, kinds = table.layout.names, table.layout.kinds
    if options.time is not None and options.time.lower() == "none":
        return []
    # A logger also notes when each maximum fell, so a column named for time goes first.
    free = sorted(
        (at for at in range(len(names)) if at not in taken),
        key=lambda at: (not is_time_name(names[at]), not TIME_WORD.search(names[at])),
    )
    if options.time is not None:
        found = find_column(options.time, names, "--time")
    else:
        candidates = [at for at in free if kinds[at] in TIMES]
        candidates += [at for at in free if _is_named_time(names[at], table.cells[at])]
        if not candidates:
            return []
        found = candidates[0]
    clocks = [at for at in free if kinds[at] is Kind.CLOCK]
    dates = [at for at in free if at not in clocks and _holds_days(table, at)]
    if kinds[found] is Kind.CLOCK:
        return [*dates[:1], found]
    return [found, *clocks[:1]] if found in dates else [found]


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(_words(name)))


def _is_named_time(name: str, cells: pd.Series) -> bool:
    if _words(name) in ("t", "ts") and pd.api.types.is_numeric_dtype(cells):
        return bool(cells.min() > 1e9)  # Seconds since 1970, and not a temperature.
    return is_time_name(name) and bool(cells.notna().any())


def _holds_days(table: Table, at: int) -> bool:
    kind = table.layout.kinds[at]
    if kind is Kind.STAMP:  # Workbooks store a date as its midnight.
        return all(row[at].endswith("00:00:00") or not row[at] for row in table.layout.sample)
    return kind is Kind.DATE or _words(table.layout.names[at]) in ("date", "datum")


def other_readings(table: Table, taken: list[int]) -> list[int]:
    """The columns of numbers, less row counters and those with a single entry."""
    found = []
    for at, kind in enumerate(table.layout.kinds):
        if at in taken or kind not in (Kind.NUMBER, Kind.EMPTY):
            continue
        cells = table.cells[at].dropna()
        numbers = pd.to_numeric(cells, errors="coerce")
        is_counter = (numbers.diff().abs() == 1).sum() == len(cells) - 1 and (
            numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
        )
        if len(cells) > 1 and not is_counter and (kind is Kind.NUMBER or numbers.notna().any()):
            found.append(at)
    return found
