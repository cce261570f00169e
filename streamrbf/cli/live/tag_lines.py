"""Read lines that hold a plant's tags: one reading each, or a whole row."""

import functools
import math
import re
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd

from streamrbf.cli.live import records, stamps
from streamrbf.cli.plant.historian import TAG
from streamrbf.cli.plant.laboratory import SAMPLED
from streamrbf.cli.plant.sampling import seconds
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import Kind, kind_of
from streamrbf.cli.reading.columns import is_same_name, words_of
from streamrbf.cli.reading.quality import QUALITY, VALUE
from streamrbf.cli.reading.times import ZONE

_SAMPLED = re.compile(rf"(?:{SAMPLED.pattern}).*(?<!id)(?<!no)(?<!point)")
_SHORT_TIME = re.compile("ts?")
_NAMES = 100_000  # That are remembered, with what they mean.
_MOST_SHAPES = 64  # Of lines, whose roles are remembered.


class Message(NamedTuple):
    line: int
    time: float  # In seconds, or NaN for a row without one.
    values: dict[str, float]
    is_row: bool = False
    is_stamped: bool = True  # Or else its time is that of arrival.
    silence: float = 0.0


class Roles(NamedTuple):
    """The fields of a line's time, and of a single reading's tag, value and quality."""

    time: list[str]
    tag: str | None
    value: str | None
    quality: str | None
    marks: dict[str, str]  # In a whole row, the field of each one's own quality.


class TagReader(records.Reader):
    """Lines may come from several sources, each with its own fields and spelling of times."""

    def __init__(
        self, options: ReadOptions, tags: list[str], last: Any, step: float | None
    ) -> None:
        super().__init__(options)
        self.tags, self.last, self.step = tags, last, step
        self.roles: dict[tuple[str, ...], Roles] = {}
        self.clocks: dict[Any, stamps.TimeReader] = {}
        self.untimed: dict[Any, dict[int, Any]] = {}  # Stamps to read, by spelling and line.
        self.like: pd.Index = pd.Index([0.0 if last is None else last])
        self.tag_of = functools.lru_cache(_NAMES)(self._tag_of)

    def read(self, lines: records.Lines) -> list[Message]:
        messages = {message.line: message for message in self.parse_each(lines, self._message)}
        untimed, self.untimed = self.untimed, {}
        for spelling, own in untimed.items():
            series = [(messages[line].is_row or tuple(messages[line].values)) for line in own]
            self.like = times = self.clocks[spelling].read(list(own.values()), series)
            for line, time, failed in zip(own, seconds(times).tolist(), times.isna(), strict=True):
                messages[line] = messages[line]._replace(time=time)
                if failed:
                    self.bad.append((messages.pop(line).line, stamps.no_time(own[line])))
        return list(messages.values())

    def _message(self, line: int, text: str) -> Message | None:
        if (record := self._record(text)) is None:
            return None
        if isinstance(silence := record.get(records.SILENCE), float):
            return Message(line, math.nan, {}, silence=silence)
        roles = self.roles.get(shape := tuple(record)) or self._find_roles(record)
        values = self._values(record, roles)
        is_row = bool(values) and not (roles.tag and roles.value)
        if roles.time:
            self._note_stamp(line, itemgetter(*roles.time)(record), roles.time[0])
        elif not is_row or isinstance(self.like, pd.DatetimeIndex):
            raise ValueError("it has no time. Name its field with --time.")
        if len(self.roles) < _MOST_SHAPES:
            self.roles[shape] = roles
        self.understood |= bool(values)
        return Message(line, math.nan, values, is_row, roles.time != ["received"])

    def _record(self, text: str) -> dict[str, Any] | None:
        if records.is_json(text):
            return records.split_json(text)
        if (row := self.split_row(text)) and not any(self.names):
            raise ValueError("it is not JSON, and no line of names came before it.")
        return row

    def _tag_of(self, name: str) -> str | None:
        """A topic may end with the tag."""
        for part in (name, name.rpartition("/")[2]):
            if part in self.tags:
                return part
            if found := [tag for tag in self.tags if is_same_name(tag, part)]:
                return found[0] if len(found) == 1 else None
        return None

    def _find_roles(self, record: dict[str, Any]) -> Roles:
        names = [name for name in record if name not in self.tags]

        def named(pattern: Any, given: str | None = None) -> str | None:
            if given:
                return next((name for name in names if is_same_name(name, given)), None)
            return next((name for name in names if pattern.fullmatch(words_of(name))), None)

        chosen = named(_SAMPLED, self.options.time)
        free = [] if self.options.time else list(range(len(names)))
        cells = [record[name] for name in names]
        places = stamps.find_stamp(names, cells, free, [names.index(chosen)] if chosen else [])
        time = [names[at] for at in places] or ["received"] * ("received" in names)
        if time in ([], ["received"]) and (short := named(_SHORT_TIME, self.options.time)):
            time = [short]  # It is no tag, so it is no temperature.
        tag = named(TAG, self.options.key) or named(None, "topic")
        value, quality = named(VALUE), named(QUALITY)
        # A whole row's status may be that of the plant.
        quality = quality if (tag and value) or quality == "quality" else None
        return Roles(time, tag, value, quality, records.find_qualities(list(record), self.tags))

    def _values(self, record: dict[str, Any], roles: Roles) -> dict[str, float]:
        if roles.tag and roles.value:
            pairs = [(str(record[roles.tag]), record[roles.value])]
        else:
            self.blank_bad(record, roles.marks)
            pairs = [(name, cell) for name, cell in record.items() if name not in roles.time]
        cells = {tag: cell for name, cell in pairs if (tag := self.tag_of(name))}
        if not (cells or (roles.tag and roles.value)) and (pairs or not roles.time):
            raise ValueError(f"it has none of the tags {self.tags[:8]}.")
        if roles.quality and not self.is_good(record, roles.quality):
            return dict.fromkeys(cells, math.nan)
        return {tag: self._reading(cell, tag) for tag, cell in cells.items()}

    def _reading(self, cell: Any, tag: str) -> float:
        """A historian writes words such as "Bad Input" for a reading that it lacks."""
        try:
            return self.cells.number(cell, tag)
        except ValueError:
            is_text = isinstance(cell, str) and kind_of(cell) is Kind.TEXT
            if is_text and not any(map(str.isdigit, cell)):
                return math.nan
            raise

    def _note_stamp(self, line: int, stamp: Any, name: str) -> None:
        text = str(stamps.as_written(stamp)).strip()
        spelling = type(stamp) is tuple, text.replace(".", "", 1).isdigit(), bool(ZONE.search(text))
        if spelling not in self.clocks:
            self.clocks[spelling] = stamps.TimeReader(
                stamp, name, self.options, self.last, self.step
            )
        self.untimed.setdefault(spelling, {})[line] = stamp
