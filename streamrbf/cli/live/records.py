"""Split a stream's lines into cells, and set aside those that cannot be read."""

import csv
import json
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

from streamrbf.cli.live.fields import CellReader
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import VALUES, Kind, kind_of
from streamrbf.cli.reading.columns import is_same_name
from streamrbf.cli.reading.layout import filled_width, find_layout
from streamrbf.cli.reading.log import label_of
from streamrbf.cli.reading.quality import Quality, quality_columns

MAX_LINE = 1_000_000  # Characters.
SILENCE = "seconds without a change"  # A source's own line, so that time passes in a steady plant.
_MOST_HEADERS = 20
_BAD = re.compile(r"\s*(?:bad|uncertain|true)", re.I)
_FIGURES = re.compile(r"[-+\d.,:/ ]*\d")  # A quick sign that a cell is no name.
Lines = Iterable[tuple[int, str]]  # With their numbers.


class Reader:
    """`names` and `separator` are those of delimited text. `bad` gets the lines that fail."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.cells = options, CellReader(options)
        self.names: list[str] = []
        self.labels: list[str] = []  # The names, made distinct and spelled as in `known`.
        self.known: list[str] = []  # The labels of the first row that was read.
        self.is_settled = False  # Whether a row has been read under the latest names.
        self.headers: list[str] = []  # The lines of words above it: titles, names and units.
        self.separator: str | None = None
        self.qualities: dict[str, Quality] = {}
        self.heeded: set[str] = set()  # Of those.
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
                    if not (self.is_settled or is_json(text)):
                        self.is_settled, self.known = True, self.known or self.labels
            except (ValueError, csv.Error) as error:
                self.bad.append((line, str(error)))
        return found

    def split_row(self, text: str) -> dict[str, str] | None:
        """Return the cells by label, or None for a line of names, a title or units.

        A logger writes those again when it restarts, and its columns may then be others.
        """
        if text in self.headers:
            return None
        cells = _split_cells(text, self.separator)
        if not any(map(_FIGURES.fullmatch, cells)) and self._has_names(text):
            self.headers = [old for old in self.headers if not self._has_names(old)]
            self.is_settled = False
        if not self.is_settled:
            if not self._begin_table(text):
                return None
            cells = _split_cells(text, self.separator)
        width = len(self.labels)
        if len(cells) != width and (len(cells) < width or any(cells[width:])):
            raise ValueError(f"it has {len(cells)} cells, and the table has {width} columns.")
        return dict(zip(self.labels, cells, strict=False))

    def is_good(self, row: dict[str, Any], name: str) -> bool:
        """Whether the row's field of this name marks a reading as good."""
        quality = self.qualities.get(name) or self.qualities.setdefault(name, Quality(name))
        quality.note(row.get(name))
        return quality.is_good(row.get(name))

    def blank_bad(self, row: dict[str, Any], marks: dict[str, str]) -> None:
        """A field may only be named like a quality, so it counts once it has spoken like one."""
        for own, name in marks.items():
            if (is_good := self.is_good(row, name)) or _BAD.match(str(row.get(name))):
                self.heeded.add(name)
            if not is_good and name in self.heeded and own in row:
                row[own] = None

    def _has_names(self, text: str) -> bool:
        """Whether it is a line of words with two of the known names."""
        for separator in (self.separator, find_separator(text, self.options.decimal)):
            cells = _split_cells(text, separator)
            if any(kind_of(cell) in VALUES for cell in cells):
                return False
            if len({*map(self._as_known, cells)}.intersection(self.known)) > 1:
                return True
        return False

    def _as_known(self, name: str) -> str:
        same = (known for known in self.known if is_same_name(known, name))
        return name if name in self.known else next(same, name)

    def _begin_table(self, text: str) -> bool:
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
        names = [self._as_known(name) for name in self.names]
        self.labels = [label_of(names, at) for at in range(len(names))]
        return True


def find_qualities(names: list[str], used: Container[str]) -> dict[str, str]:
    """Return the field of each one's quality, unless that is `used` as a reading."""
    found = quality_columns(names).items()
    return {names[own]: names[at] for own, at in found if names[at] not in used}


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
