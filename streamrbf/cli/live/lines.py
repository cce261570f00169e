"""Turn lines of JSON or CSV into readings, and report those that are not."""

import csv
import json
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from streamrbf.cli.live.fields import CellReader, Fields, choose_fields
from streamrbf.cli.messages import say
from streamrbf.cli.models import check_inputs
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of, tidy
from streamrbf.cli.reading.layout import filled_width
from streamrbf.estimators.forecaster_readings import same_kind

MAX_LINE = 1_000_000  # Characters.
_MOST_HEADERS = 20
_PATIENCE = 100  # If this many lines fail before any is read, the options are wrong.


@dataclass
class Batch:
    """Readings that arrived together."""

    names: list[Hashable] = field(default_factory=list)  # Of the inputs.
    kind: str | None = None  # Of the times.
    lines: list[int] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    stamps: list[Any] = field(default_factory=list)  # The times as they were written.
    numbers: list[float] = field(default_factory=list)  # Time, value and inputs, row after row.


class LineReader:
    """The first line that can be read settles the format and the fields."""

    def __init__(self, options: ReadOptions, inputs: list[Hashable], kind: str | None) -> None:
        self.options, self.learned_inputs, self.kind = options, inputs, kind
        self.cells = CellReader(options)
        self.fields: Fields | None = None
        self.split: Callable[[str], Any] = _split_json
        self.headers: list[str] = []  # A logger writes them again when it restarts.
        self.separator: str | None = None
        self.width = self.line = self.skipped = 0

    def read(self, lines: list[str]) -> Batch:
        batch = Batch()
        for self.line, text in enumerate(lines, self.line + 1):  # noqa: B020
            try:
                if len(text) > MAX_LINE:
                    raise ValueError(f"it is longer than {MAX_LINE:,} characters.")
                if not text or text.isspace() or text in self.headers:
                    continue
                if self.fields is None:
                    self._begin(text, batch)
                else:
                    self._add(self.split(text), self.fields, batch)
            except (ValueError, csv.Error) as error:
                self.skipped += 1
                say(f"Skipped line {self.line}: {error}")
                if self.fields is None and self.skipped >= _PATIENCE:
                    raise ValueError(
                        f"None of the first {self.line} lines could be read."
                    ) from None
        batch.names, batch.kind = list(self.fields.inputs) if self.fields else [], self.kind
        return batch

    def _begin(self, text: str, batch: Batch) -> None:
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
                return
            names = self._find_names(cells)
            self.split, self.width = self._split_csv, len(names)
            row = dict(enumerate(self.split(text)))
        fields = choose_fields(names, row, self.options)
        check_inputs(self.learned_inputs, list(fields.inputs))
        if self.kind and fields.time is None and self.options.time is None:
            raise ValueError("it has no time, and the saved model goes by time. Give --time.")
        self._add(row, fields, batch)
        self.fields = fields
        say(fields.summary)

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

    def _add(self, row: Any, fields: Fields, batch: Batch) -> None:
        number, kind, time = self.cells.number, self.kind, math.nan
        try:
            numbers = [number(row[fields.target])]
            for place in fields.inputs.values():
                numbers.append(number(row.get(place) if type(row) is dict else row[place]))
            if fields.time is not None:
                stamp = row[fields.time]
                if fields.clock is not None:
                    stamp = f"{stamp} {row[fields.clock]}"
                kind, time = self.cells.time(stamp)
            key = None if fields.key is None else _key(row[fields.key])
        except KeyError as error:
            raise ValueError(f"it has no field {error}.") from None
        if kind != self.kind:
            self.kind = same_kind(self.kind, kind)
        batch.lines.append(self.line)
        batch.numbers.append(time)
        batch.numbers += numbers
        if fields.time is not None:
            batch.stamps.append(stamp)
        if key is not None:
            batch.keys.append(key)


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
