"""Turn lines of JSON or CSV into readings, and report those that are not."""

import csv
import itertools
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.live import records
from streamrbf.cli.live.fields import CellReader, Fields, choose_fields
from streamrbf.cli.live.records import stamp
from streamrbf.cli.models import check_inputs
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of, tidy
from streamrbf.cli.reading.layout import filled_width
from streamrbf.cli.reading.times import NO_TIME

_MOST_HEADERS = 20


@dataclass
class Batch:
    """Readings that arrived together."""

    names: list[Hashable]  # Of the inputs.
    lines: list[int]
    keys: list[str | None]
    stamps: list[Any]  # The times as they were written.
    times: pd.Index | None
    numbers: np.ndarray  # A row of the value and the inputs for each line.


Line = tuple[int, str | None, list[Any], list[float]]  # Its number, key, time cells and numbers.


class LineReader:
    """The first line that can be read settles the format and the fields.

    `target`, `inputs` and `last_time` are the saved model's. `bad` gets the lines that fail.
    """

    def __init__(
        self, options: ReadOptions, target: str, inputs: list[Hashable], last_time: Any
    ) -> None:
        self.options, self.target, self.learned_inputs, self.last_time = (
            options,
            target,
            inputs,
            last_time,
        )
        self.clock: records.TimeReader | None = None
        self.cells = CellReader(options)
        self.fields: Fields | None = None
        self.names: list[str] = []
        self.split: Callable[[str], Any] = records.split_json
        self.headers: list[str] = []  # A logger writes them again when it restarts.
        self.separator: str | None = None
        self.bad: list[tuple[int, str]] = []

    def read(self, lines: Iterable[tuple[int, str]]) -> Batch | None:
        batch: list[Line] = []
        for line, text in lines:
            try:
                records.check_length(text)
                if not text or text.isspace() or text in self.headers:
                    continue
                if self.fields is None:
                    batch += self._begin(line, text)
                else:
                    batch.append(self._pick(line, self.split(text), self.fields))
            except (ValueError, csv.Error) as error:
                self.bad.append((line, str(error)))
        return self._timed(batch) if batch else None

    def _timed(self, batch: list[Line]) -> Batch | None:
        """Read the times of the lines, all at once, and leave out those that have none."""
        times = self.clock.read([line[2] for line in batch]) if self.clock else None
        if times is not None and times.hasnans:
            for line, _, cells, _ in itertools.compress(batch, times.isna()):
                self.bad.append((line, f"{stamp(cells)!r:.60} {NO_TIME}"))
            batch, times = list(itertools.compress(batch, times.notna())), times.dropna()
        if not (batch and self.fields):
            return None
        lines, keys, cells, numbers = map(list, zip(*batch, strict=True))
        stamps = list(map(stamp, cells)) if self.clock else []
        return Batch(list(self.fields.inputs), lines, keys, stamps, times, np.array(numbers))

    def _begin(self, number: int, text: str) -> list[Line]:
        if records.is_json(text):
            self.split = records.split_json
            row: dict[Any, Any] = self.split(text)
            names = list(row)
        else:
            self.separator = records.find_separator(text, self.options.decimal)
            cells = self._cells(text)
            if not any(kind_of(cell) in VALUES for cell in cells):
                if len(self.headers) == _MOST_HEADERS or kind_of(text) is Kind.EMPTY:
                    raise ValueError(f"{text!r:.60} has no reading.")
                self.headers.append(text)
                return []
            names = self._find_names(cells)
            self.split = lambda text: records.fitted(self._cells(text), len(names))
            row = dict(enumerate(self.split(text)))
        fields = choose_fields(names, row, self.options, self.target)
        check_inputs(self.learned_inputs, list(fields.inputs))
        if self.last_time is not None and not fields.time and self.options.time is None:
            raise ValueError("it has no time, and the saved model goes by time. Give --time.")
        line = self._pick(number, row, fields)
        if fields.time:
            self.clock = records.TimeReader(line[2], fields.time_name, self.options, self.last_time)
        self.fields, self.names = fields, names
        return [line]

    def _find_names(self, cells: list[str]) -> list[str]:
        """Among the lines of words so far, tell the names from a banner and from units."""
        rows = [[name.strip() for name in self._cells(header)] for header in self.headers]
        rows = [row[: filled_width(row)] for row in rows if filled_width(row) >= min(len(cells), 2)]
        wanted = self.options.target.casefold()

        def rank(row: list[str]) -> tuple[bool, ...]:
            fits = filled_width(cells) <= len(row) <= len(cells)
            return fits, any(wanted in name.casefold() for name in row)

        if rows:
            return max(rows, key=rank)
        line = ",".join(cells)
        if (
            self.separator == ","
            and kind_of(line) is Kind.NUMBER
            and not (wanted or self.options.decimal)
        ):
            raise ValueError(f"{line!r:.60} may be one number or two. Give --decimal or --target.")
        return [""] * len(cells)

    def _cells(self, text: str) -> list[str]:
        return records.split_cells(text, self.separator)

    def _pick(self, line: int, row: Any, fields: Fields) -> Line:
        number = self.cells.number
        try:
            numbers = [number(row[fields.target])]
            for place in fields.inputs.values():
                numbers.append(number(row.get(place) if type(row) is dict else row[place]))
            key = None if fields.key is None else _key(row[fields.key])
            return line, key, [row[place] for place in fields.time], numbers
        except KeyError as error:
            raise ValueError(f"it has no field {error}.") from None


def _key(cell: Any) -> str:
    key = tidy(str(cell)) if isinstance(cell, str | int | float) else ""
    if not key:
        raise ValueError(f"{cell!r:.60} is not a sensor's name.")
    return key
