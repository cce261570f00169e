"""Split a stream's lines into cells, and set aside those that cannot be read."""

import csv
import json
from collections.abc import Callable, Iterable
from typing import Any

from streamrbf.cli.live.fields import CellReader
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of
from streamrbf.cli.reading.layout import filled_width, find_layout

MAX_LINE = 1_000_000  # Characters.
SILENCE = "seconds without a change"  # A source's own line, so that time passes in a steady plant.
_MOST_HEADERS = 20
Lines = Iterable[tuple[int, str]]  # With their numbers.


class Reader:
    """`names` and `separator` are those of delimited text. `bad` gets the lines that fail."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.cells = options, CellReader(options)
        self.names: list[str] = []
        self.headers: list[str] = []  # The lines of words above it: titles, names and units.
        self.separator: str | None = None
        self.bad: list[tuple[int, str]] = []
        self.understood = False  # Whether any line has had a reading.

    def parse_each(self, lines: Lines, parse: Callable[[int, str], Any]) -> list[Any]:
        """Return what `parse` makes of each line. It gives None for a line of names."""
        found = []
        for line, text in lines:
            try:
                if len(text) > MAX_LINE:
                    raise ValueError(f"it is longer than {MAX_LINE:,} characters.")
                if text and not text.isspace() and (parsed := parse(line, text)):
                    found.append(parsed)
            except (ValueError, csv.Error) as error:
                self.bad.append((line, str(error)))
        return found

    def begin_table(self, text: str) -> bool:
        """Keep a line of words, or else find the names for this row as in a file, and say so."""
        separator = find_separator(text, self.options.decimal)
        cells = _split_cells(text, separator)
        if not any(kind_of(cell) in VALUES for cell in cells):
            is_full = len(self.headers) == _MOST_HEADERS
            if kind_of(text) is not Kind.EMPTY:
                self.headers = [*self.headers[is_full:], text]
            if is_full or kind_of(text) is Kind.EMPTY:
                raise ValueError(f"{text!r:.60} has no reading.")
            return False
        rows = [_split_cells(header, separator) for header in self.headers]
        names = find_layout([*rows, cells], spaced=separator is None).names
        self.names, self.separator = names[: max(filled_width(names), len(cells))], separator
        return True

    def split_row(self, text: str) -> list[str]:
        """Return a cell for each name."""
        cells, width = _split_cells(text, self.separator), len(self.names)
        if len(cells) != width and (len(cells) < width or any(cells[width:])):
            raise ValueError(f"it has {len(cells)} cells, and the table has {width} columns.")
        return cells[:width]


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
    if found := next((sign for sign in signs if sign in text), None):
        return found
    words = text.split()
    return None if len(words) > 1 and all(kind_of(word) in VALUES for word in words) else ";"


def _split_cells(text: str, separator: str | None) -> list[str]:
    if '"' not in text:
        return text.split(separator)
    return next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
