"""The cells of a stream's lines, and their times."""

import csv
import datetime as dt
import json
from dataclasses import replace
from typing import Any

import pandas as pd

from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, kind_of
from streamrbf.cli.reading.times import NO_TIME, Parser, choose_parser, in_zone
from streamrbf.cli.times_ahead import as_learned

MAX_LINE = 1_000_000  # Characters.
SILENCE = "seconds without a change"  # A source's own line, so that time passes in a steady plant.
PATIENCE = 100  # If this many lines fail before any is read, the options are wrong.


def check_length(text: str) -> None:
    if len(text) > MAX_LINE:
        raise ValueError(f"it is longer than {MAX_LINE:,} characters.")


def is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def split_json(text: str) -> dict[str, Any]:
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        row = None
    if type(row) is not dict:
        raise ValueError(f"{text!r:.60} is not a JSON object.")
    return row


def find_separator(text: str, decimal: str | None) -> str | None:
    """Return the sign between cells, or None for spaces."""
    signs = "\t;|" if decimal == "," and '"' not in text else "\t;|,"
    spaced = len(text.split()) > 1 and all(kind_of(word) in VALUES for word in text.split())
    return next((sign for sign in signs if sign in text), None if spaced else ";")


def split_cells(text: str, separator: str | None) -> list[str]:
    if '"' not in text:
        return text.split(separator)
    return next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))


def fitted(cells: list[str], width: int) -> list[str]:
    if len(cells) != width and (len(cells) < width or any(cells[width:])):
        raise ValueError(f"it has {len(cells)} cells, and the table has {width} columns.")
    return cells[:width]


def stamp(cells: list[Any]) -> Any:
    return cells[0] if len(cells) == 1 else " ".join(map(str, cells))


class TimeReader:
    """A first time settles the spelling. `last` is the model's latest, or None."""

    def __init__(self, first: list[Any], name: str, options: ReadOptions, last: Any) -> None:
        if isinstance(last, float) and not options.time_format and abs(last) < 1e7:
            options = replace(options, time_format="number")  # Never a spreadsheet's days.
        cells, quote = _table([first]), f"{stamp(first)!r:.60}"
        self.parse: Parser = choose_parser(cells, kind_of(str(first[0])), name, options, quote)
        self.zone, self.last = options.zone, last
        if (times := self.parse(cells)).hasnans:
            raise ValueError(f"{quote} {NO_TIME}")
        if last is not None and isinstance(last, dt.datetime) != isinstance(
            times, pd.DatetimeIndex
        ):
            raise ValueError(f"{quote} is not the kind of time that the saved model has had.")
        self.read([first])

    def read(self, rows: list[list[Any]]) -> pd.Index:
        """Return NaT or NaN for a time that is not like the first."""
        times = self.parse(_table(rows))
        if self.zone and isinstance(times, pd.DatetimeIndex) and times.tz is None:
            times = _in_local_time(times, self.zone, self.last)
        times = as_learned(in_zone(times, self.zone), self.last, self.zone)
        if getattr(times, "tz", None) and times.notna().any():
            self.last = times.dropna()[-1]
        return times


def _in_local_time(times: pd.DatetimeIndex, zone: str, last: Any) -> pd.DatetimeIndex:
    """In the hour that the clocks repeat, take the reading that is nearer the time before."""
    first, second = (
        times.tz_localize(zone, ambiguous=[summer] * len(times), nonexistent=pd.Timedelta("1h"))
        for summer in (True, False)
    )
    chosen = first.to_series()
    for at in (first != second).nonzero()[0]:
        before = chosen.iloc[at - 1] if at else last
        if getattr(before, "tzinfo", None) and before - first[at] > (second[at] - first[at]) / 4:
            chosen.iloc[at] = second[at]
    return pd.DatetimeIndex(chosen)


def _table(rows: list[list[Any]]) -> pd.DataFrame:
    return pd.DataFrame([[str(cell).strip() for cell in row] for row in rows], dtype=object)
