"""The times of a stream's lines. A stamp is a cell, or a tuple of a date and a time of day."""

import datetime as dt
import math
import re
from dataclasses import replace
from typing import Any

import pandas as pd

from streamrbf.cli.plant.sampling import seconds, seconds_at
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import TIMES, Kind, kind_of
from streamrbf.cli.reading.columns import words_of
from streamrbf.cli.reading.time_columns import is_time_name
from streamrbf.cli.reading.times import NO_TIME, choose_parser, in_zone, per_second
from streamrbf.cli.times_ahead import as_learned

_HOUR = 3600.0


def find_stamp(names: list[str], cells: list[Any], free: list[int], chosen: list[int]) -> list[int]:
    """Return the places of a line's stamp. The first `chosen` is one, or else some `free` one."""
    kinds = {at: kind_of(str(cells[at])) for at in free + chosen}
    named = [at for at in free if is_time_name(names[at]) or _is_epoch(names[at], cells[at])]
    found = [*chosen, *named, *(at for at in free if kinds[at] in TIMES)][:1]
    # Their names tell halves such as 20250301 and 1840, which look like numbers.
    short = {words_of(names[at]): at for at in named if len(str(cells[at])) <= 8 and not chosen}
    dates = [at for at, kind in kinds.items() if kind is Kind.DATE or at == short.get("date")]
    clocks = [at for at, kind in kinds.items() if kind is Kind.CLOCK or at == short.get("time")]
    pairs = [[d, c] for d in dates for c in clocks if d != c and {d, c} & {*found}]
    return min(pairs, key=lambda pair: abs(pair[1] - pair[0] - 1), default=found)


def _is_epoch(name: str, cell: Any) -> bool:
    """A short name means the time only with a count since 1970, as it may be a temperature."""
    try:
        return name.lower() in ("t", "ts") and per_second(float(cell), float(cell)) is not None
    except (TypeError, ValueError, OverflowError):
        return False


def as_written(stamp: Any) -> Any:
    return " ".join(map(str, stamp)) if type(stamp) is tuple else stamp


def no_time(stamp: Any) -> str:
    return f"{as_written(stamp)!r:.60} {NO_TIME}"


class TimeReader:
    """A first stamp settles the spelling.

    `last` and `step` are the model's latest time and its step in seconds, or None.
    """

    def __init__(
        self, first: Any, name: str, options: ReadOptions, last: Any, step: float | None
    ) -> None:
        if isinstance(last, float) and not options.time_format and abs(last) < 1e7:
            options = replace(options, time_format="number")  # Never a spreadsheet's days.
        self.has_format = options.time_format is not None
        cells, quote = self._table([first]), f"{as_written(first)!r:.60}"
        self.parse = choose_parser(cells, kind_of(cells.iat[0, 0]), name, options, quote)
        self.zone, self.last, self.step = options.zone, last, step
        self.before = seconds_at(last)  # The time of the line before.
        self.paces: dict[Any, tuple[float, ...]] = {}  # Each series' latest time, and two gaps.
        if (times := self.parse(cells)).hasnans:
            raise ValueError(no_time(first))
        is_dated = isinstance(times, pd.DatetimeIndex)
        if last is not None and isinstance(last, dt.datetime) != is_dated:
            raise ValueError(f"{quote} is not the kind of time that the saved model has had.")
        as_learned(in_zone(times, self.zone), last, self.zone)

    def read(self, stamps: list[Any], series: list[Any]) -> pd.Index:
        """Return NaT or NaN for a stamp that is not like the first. `series` says whose each is."""
        times = self.parse(self._table(stamps))
        if self.zone and isinstance(times, pd.DatetimeIndex) and times.tz is None:
            times = self._in_local_time(times, series)
        return as_learned(in_zone(times, self.zone), self.last, self.zone)

    def _in_local_time(self, times: pd.DatetimeIndex, series: list[Any]) -> pd.DatetimeIndex:
        """Take the second pass of the repeated hour if the lines jump back, or a series is due.

        Unlike one sensor's rows in a file, lines may share a time or come a little out of order.
        """
        first, second = (
            times.tz_localize(self.zone, [summer] * len(times), pd.Timedelta("1h"))
            for summer in (True, False)
        )
        is_second, step = [], self.step or _HOUR / 2
        start = seconds_at(self.last), step, step
        passes = zip(series, seconds(first), seconds(second), times.notna(), strict=True)
        for name, early, late, is_time in passes:
            own, *gaps = self.paces.get(name, start)
            # A silence is no step, so the shortest counts.
            is_due = own + min(*gaps, self.step or math.inf) >= (early + late) / 2
            is_second.append(is_due or self.before - early > (late - early) / 4)
            if is_time:
                self.before = late if is_second[-1] else early
                gaps = [self.before - own, gaps[0]] if self.before > own else gaps
                self.paces[name] = self.before, *gaps
        return second.where(is_second, first)

    def _table(self, stamps: list[Any]) -> pd.DataFrame:
        columns = zip(*stamps, strict=True) if type(stamps[0]) is tuple else [stamps]
        texts = [[str(cell).strip() for cell in column] for column in columns]
        if len(texts) == 2 and not self.has_format:  # 940 is 09:40.
            texts[1] = [
                re.sub(r"^(\d\d)(\d\d)$", r"\1:\2", text.zfill(4)) if text.isdigit() else text
                for text in texts[1]
            ]
        return pd.DataFrame(dict(enumerate(texts)), dtype=object)
