"""Turn lines of JSON or CSV into readings, and report those that are not."""

import csv
import itertools
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.live.fields import CellReader, Fields, choose_fields
from streamrbf.cli.messages import say
from streamrbf.cli.models import check_inputs
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of, tidy
from streamrbf.cli.reading.layout import filled_width
from streamrbf.cli.reading.times import NO_TIME, Parser, choose_parser

MAX_LINE = 1_000_000  # Characters.
_MOST_HEADERS = 20
_PATIENCE = 100  # If this many lines fail before any is read, the options are wrong.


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
    """The first line that can be read settles the format and the fields."""

    def __init__(self, options: ReadOptions, inputs: list[Hashable], last_time: Any) -> None:
        if isinstance(last_time, float) and not options.time_format and abs(last_time) < 1e7:
            options = replace(options, time_format="number")  # Never a spreadsheet's days.
        self.options, self.learned_inputs, self.timed = options, inputs, last_time is not None
        self.parse: Parser | None = None
        self.cells = CellReader(options)
        self.fields: Fields | None = None
        self.split: Callable[[str], Any] = _split_json
        self.headers: list[str] = []  # A logger writes them again when it restarts.
        self.separator: str | None = None
        self.width = self.line = self.skipped = 0

    def read(self, lines: list[str]) -> Batch | None:
        batch: list[Line] = []
        for self.line, text in enumerate(lines, self.line + 1):  # noqa: B020
            try:
                if len(text) > MAX_LINE:
                    raise ValueError(f"it is longer than {MAX_LINE:,} characters.")
                if not text or text.isspace() or text in self.headers:
                    continue
                if self.fields is None:
                    batch += self._begin(text)
                else:
                    batch.append(self._pick(self.split(text), self.fields))
            except (ValueError, csv.Error) as error:
                self.skipped += 1
                say(f"Skipped line {self.line}: {error}")
                if self.fields is None and self.skipped >= _PATIENCE:
                    raise ValueError(
                        f"None of the first {self.line} lines could be read."
                    ) from None
        return self._timed(batch) if batch else None

    def _timed(self, batch: list[Line]) -> Batch | None:
        """Read the times of the lines, all at once, and leave out those that have none."""
        times = self.parse and self.parse(_cells([line[2] for line in batch]))
        if times is not None and times.hasnans:
            for at in np.flatnonzero(times.isna()):
                self.skipped += 1
                say(f"Skipped line {batch[at][0]}: {_stamp(batch[at][2])!r:.60} {NO_TIME}")
            batch, times = list(itertools.compress(batch, times.notna())), times.dropna()
        if not (batch and self.fields):
            return None
        lines, keys, cells, numbers = map(list, zip(*batch, strict=True))
        stamps = list(map(_stamp, cells)) if self.parse else []
        return Batch(list(self.fields.inputs), lines, keys, stamps, times, np.array(numbers))

    def _begin(self, text: str) -> list[Line]:
        if text.lstrip().startswith(("{", "[")):
            self.split = _split_json
            row: dict[Any, Any] = self.split(text)
            names = list(row)
        else:
            self.separator = self._find_separator(text)
            cells = self._cells(text)
            if not any(kind_of(cell) in VALUES for cell in cells):
                if len(self.headers) == _MOST_HEADERS or kind_of(text) is Kind.EMPTY:
                    raise ValueError(f"{text!r:.60} has no reading.")
                self.headers.append(text)
                return []
            names = self._find_names(cells)
            self.split, self.width = self._split_csv, len(names)
            row = dict(enumerate(self.split(text)))
        fields = choose_fields(names, row, self.options)
        check_inputs(self.learned_inputs, list(fields.inputs))
        if self.timed and not fields.time and self.options.time is None:
            raise ValueError("it has no time, and the saved model goes by time. Give --time.")
        line = self._pick(row, fields)
        if fields.time:
            cells, quote = _cells([line[2]]), f"{_stamp(line[2])!r:.60}"
            kind = kind_of(str(line[2][0]))
            parse = choose_parser(cells, kind, fields.time_name, self.options, quote)
            if parse(cells).hasnans:
                raise ValueError(f"{quote} {NO_TIME}")
            self.parse = parse
        self.fields = fields
        say(fields.summary)
        return [line]

    def _find_separator(self, text: str) -> str | None:
        """Return the sign between cells, or None for spaces."""
        signs = "\t;|" if self.options.decimal == "," and '"' not in text else "\t;|,"
        spaced = len(text.split()) > 1 and all(kind_of(word) in VALUES for word in text.split())
        return next((sign for sign in signs if sign in text), None if spaced else ";")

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
        if '"' not in text:
            return text.split(self.separator)
        return next(csv.reader([text], delimiter=self.separator or " ", skipinitialspace=True))

    def _split_csv(self, text: str) -> list[str]:
        cells = self._cells(text)
        if len(cells) != self.width and (len(cells) < self.width or any(cells[self.width :])):
            raise ValueError(f"it has {len(cells)} cells, and the table has {self.width} columns.")
        return cells[: self.width]

    def _pick(self, row: Any, fields: Fields) -> Line:
        number = self.cells.number
        try:
            numbers = [number(row[fields.target])]
            for place in fields.inputs.values():
                numbers.append(number(row.get(place) if type(row) is dict else row[place]))
            key = None if fields.key is None else _key(row[fields.key])
            return self.line, key, [row[place] for place in fields.time], numbers
        except KeyError as error:
            raise ValueError(f"it has no field {error}.") from None


def _cells(rows: list[list[Any]]) -> pd.DataFrame:
    return pd.DataFrame([[str(cell).strip() for cell in row] for row in rows], dtype=object)


def _stamp(cells: list[Any]) -> Any:
    return cells[0] if len(cells) == 1 else " ".join(map(str, cells))


def _split_json(text: str) -> dict[str, Any]:
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        row = None
    if type(row) is not dict:
        raise ValueError(f"{text!r:.60} is not a JSON object.")
    return row


def _key(cell: Any) -> str:
    key = tidy(str(cell)) if isinstance(cell, str | int | float) else ""
    if not key:
        raise ValueError(f"{cell!r:.60} is not a sensor's name.")
    return key
