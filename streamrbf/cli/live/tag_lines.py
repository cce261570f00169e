"""Read lines that hold a plant's tags: one reading each, or a whole row."""

import csv
import functools
import math
from typing import Any, NamedTuple

import pandas as pd

from streamrbf.cli.live import records
from streamrbf.cli.live.fields import CellReader
from streamrbf.cli.messages import say
from streamrbf.cli.plant.historian import TAG
from streamrbf.cli.plant.laboratory import SAMPLED
from streamrbf.cli.plant.sampling import seconds
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of, tidy
from streamrbf.cli.reading.columns import is_same_name, words_of
from streamrbf.cli.reading.quality import QUALITY, VALUE, Quality
from streamrbf.cli.reading.time_columns import is_time_name
from streamrbf.cli.reading.times import NO_TIME, ZONE

_NAMES = 100_000  # That are remembered, with what they mean.
_MOST_SPELLINGS = 8


class Message(NamedTuple):
    line: int
    time: float  # In seconds, or NaN for a row without one.
    values: dict[str, float]
    is_row: bool = False
    is_stamped: bool = True  # Or else its time is that of arrival.
    silence: float = 0.0


class TagReader:
    def __init__(self, options: ReadOptions, tags: list[str], last: Any) -> None:
        self.options, self.tags, self.last = options, tags, last
        self.cells, self.quality = CellReader(options), Quality()
        self.header: list[str] = []
        self.separator: str | None = None
        # Sources may spell their times differently.
        self.clocks: dict[Any, records.TimeReader] = {}
        self.like: pd.Index = pd.Index([0.0 if last is None else last])
        self.line = self.skipped = self.understood = 0
        self.tag_of = functools.lru_cache(_NAMES)(self._tag_of)
        self.roles_of = functools.lru_cache(64)(self._roles_of)

    def _tag_of(self, name: str) -> str | None:
        """A topic may end with the tag."""
        for part in (name, name.rpartition("/")[2]):
            if found := [t for t in self.tags if t == part] or [
                t for t in self.tags if is_same_name(t, part)
            ]:
                return found[0] if len(found) == 1 else None
        return None

    def _roles_of(
        self, names: tuple[str, ...]
    ) -> tuple[list[str], str | None, str | None, str | None]:
        """Return the fields of the time, and of a single reading's tag, value and quality."""
        free = [name for name in names if name not in self.tags]

        def named(pattern: Any, given: str | None = None) -> list[str]:
            return [
                n
                for n in free
                if (is_same_name(n, given) if given else pattern.fullmatch(words_of(n)))
            ]

        times = [n for n in free if is_time_name(n) or n.lower() in ("t", "ts")]
        halves = [n for word in ("date", "time") for n in times if words_of(n) == word]
        times = halves if len(halves) == 2 else times[:1]
        times = [
            n for n in free if SAMPLED.match(n) and not words_of(n).endswith(("id", "no", "point"))
        ][:1] or times
        times = (named(None, self.options.time) if self.options.time else times) or ["received"] * (
            "received" in names
        )
        tags = named(TAG, self.options.key) or ["topic"] * ("topic" in names)
        tag, value, quality = (
            next(iter(some), None) for some in (tags, named(VALUE), named(QUALITY))
        )
        # A whole row's status may be that of the plant.
        return times, tag, value, quality if (tag and value) or quality == "quality" else None

    def _record(self, text: str) -> dict[str, Any] | None:
        records.check_length(text)
        if records.is_json(text):
            return records.split_json(text)
        if not self.understood or not self.header:
            separator = records.find_separator(text, self.options.decimal)
            cells = [tidy(cell) for cell in records.split_cells(text, separator)]
            if not any(kind_of(cell) in VALUES for cell in cells):
                if any(self.tag_of(cell) or VALUE.fullmatch(words_of(cell)) for cell in cells):
                    self.header, self.separator = cells, separator
                return None
        if not self.header:
            raise ValueError("it is not JSON, and no line of names came before it.")
        cells = records.fitted(records.split_cells(text, self.separator), len(self.header))
        return None if cells == self.header else dict(zip(self.header, cells, strict=True))

    def _reading(self, cell: Any) -> float:
        """A historian writes words such as "Bad Input" for a reading that it lacks."""
        try:
            return self.cells.number(cell)
        except ValueError:
            if (
                isinstance(cell, str)
                and kind_of(cell) is Kind.TEXT
                and not any(map(str.isdigit, cell))
            ):
                return math.nan
            raise

    def _message(self, record: dict[str, Any]) -> tuple[list[Any], Message]:
        if isinstance(silence := record.get(records.SILENCE), float):
            return [], Message(self.line, math.nan, {}, silence=silence)
        times, tag, value, quality = self.roles_of(tuple(record))
        if quality:
            self.quality.note(record[quality])
        if is_row := not (tag and value):
            cells = {
                found: cell
                for name, cell in record.items()
                if name not in times and (found := self.tag_of(name))
            }
            if not cells and (len(record) > len(times) or not times):
                raise ValueError(f"it has none of the tags {self.tags[:8]}.")
        else:
            cells = (
                {found: record[str(value)]} if (found := self.tag_of(str(record[str(tag)]))) else {}
            )
        is_good = not quality or self.quality.is_good(record[quality])
        values = {
            name: self._reading(cell) if is_good else math.nan for name, cell in cells.items()
        }
        is_row = is_row and bool(values)
        stamp = [record[name] for name in times]
        if not stamp and not (is_row and not isinstance(self.like, pd.DatetimeIndex)):
            raise ValueError("it has no time. Name its field with --time.")
        if stamp and (spelling := _spelling(stamp)) not in self.clocks:
            if len(self.clocks) == _MOST_SPELLINGS:
                raise ValueError(f"{records.stamp(stamp)!r:.60} {NO_TIME}")
            self.clocks[spelling] = records.TimeReader(stamp, times[0], self.options, self.last)
        return stamp, Message(self.line, math.nan, values, is_row, times != ["received"])

    def skip(self, line: int, why: Any) -> None:
        self.skipped += 1
        say(f"Skipped line {line}: {why}")
        if not self.understood and self.skipped >= records.PATIENCE:
            raise ValueError(f"None of the first {self.line} lines could be read.")

    def read(self, lines: list[str]) -> list[Message]:
        messages: dict[int, Message] = {}
        stamps: dict[Any, dict[int, list[Any]]] = {}
        for self.line, text in enumerate(lines, self.line + 1):  # noqa: B020
            try:
                if text.strip() and (record := self._record(text)) is not None:
                    stamp, message = self._message(record)
                    if stamp:
                        stamps.setdefault(_spelling(stamp), {})[self.line] = stamp
                    messages[self.line] = message
                    self.understood += bool(message.values)
            except (ValueError, csv.Error) as error:
                self.skip(self.line, error)
        for spelling, own in stamps.items():
            times = self.clocks[spelling].read(list(own.values()))
            self.like = times
            for at, time, failed in zip(own, seconds(times).tolist(), times.isna(), strict=True):
                messages[at] = messages[at]._replace(time=time)
                if failed:
                    self.skip(messages.pop(at).line, f"{records.stamp(own[at])!r:.60} {NO_TIME}")
        return list(messages.values())


def _spelling(stamp: list[Any]) -> tuple[int, bool, bool]:
    """Return what tells one source's times from another's."""
    text = str(stamp[-1]).strip()
    return len(stamp), text.replace(".", "", 1).isdigit(), bool(ZONE.search(text))
