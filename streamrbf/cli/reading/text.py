"""Read delimited or space-aligned text: sniff the head, then let pandas' C reader do the rest."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

import pandas as pd

from streamrbf.cli.reading.cells import NO_READING, TIMES, VALUES, Kind, decimal_sign, kind_of
from streamrbf.cli.reading.columns import find_column, words_of
from streamrbf.cli.reading.layout import HEAD_ROWS, Layout, Table, filled_width, find_layout
from streamrbf.cli.reading.options import InputError, ReadOptions

HEAD_CHARACTERS = 1 << 20
_SPACES = " "


@dataclass(frozen=True)
class _TextFile:
    path: Path
    content: bytes
    separator: str
    skipped_lines: int
    counts_blanks: bool

    def open(self) -> TextIO:
        """The file, from its first data line."""
        stream = _opened(self.content)
        for _ in range(self.skipped_lines):
            stream.readline()
        return stream

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Line number and cells of each row that pandas counts. Slow, so only for trouble."""
        with self.open() as stream:
            for line, row in _split(stream, self.separator):
                if len(row) > 1 or filled_width(row) or self.counts_blanks:
                    yield self.skipped_lines + line, row

    def place(self, label: int) -> str:
        return f"line {next(islice(self.rows(), label, None), ('?',))[0]}"


def _opened(content: bytes) -> TextIO:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")


def read_text(path: Path, content: bytes, options: ReadOptions) -> Table:
    decoded = _opened(content).readlines(HEAD_CHARACTERS)
    lines = decoded[:HEAD_ROWS]

    separator = _find_separator(lines, options.decimal)
    if separator == _SPACES and len(decoded) > HEAD_ROWS:
        # A lab column may have its first entry much further down.
        lines.append(max(decoded[HEAD_ROWS:], key=lambda line: len(line.split())))
    numbered = list(_split(lines, separator))
    quoted = all(line.startswith('"') for line in lines[1:] if line.strip())
    layout = find_layout([row for _, row in numbered], separator == _SPACES, quoted)
    # Rows under an earlier header, whose time stood elsewhere, are no preamble.
    headers = [at for at, row in enumerate(layout.above) if _order_of(row, layout.names)]
    between = layout.above[headers[0] : headers[-1]] if headers else []
    is_data = any(kind_of(cell) in TIMES for cell in chain(*between))
    data = numbered[headers[0] if is_data else len(layout.above) :]
    # A spreadsheet saves a lone column's empty cell as a blank line. Double spacing is not that.
    filled = [line for line, row in data if filled_width(row)]
    counts_blanks = len(layout.names) == 1 and any(b - a == 1 for a, b in pairwise(filled))
    file = _TextFile(path, content, separator, data[0][0] - 1, counts_blanks)
    cells = _read_cells(file, layout, options)
    if is_data or _holds_names(cells, layout.names):
        cells = _follow_names(file, cells, layout.names)
    return Table(**vars(layout), cells=cells, place=file.place)


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of the line that it starts on."""
    if separator == _SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, row
        line = reader.line_num + 1


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that leaves most numbers and dates whole.

    `csv.Sniffer` goes by regular counts, so titles and decimal commas mislead it.
    """
    filled = [line for line in lines if line.strip()]
    words = [line for line in filled if kind_of(line) is not Kind.NUMBER]
    if 2 * len(words) <= len(filled) and not any(re.search(r"\d \d", line) for line in filled):
        # Lines like 2,6 are one column, unless the header has two or there is none to ask.
        has_one_name = words and not any("," in line for line in words)
        if decimal == "," or has_one_name or not any("," in line for line in filled):
            return ";"

    scores = {}
    with_digits = [line for line in filled if re.search(r"\d", line)]
    last = with_digits[len(with_digits) // 2 :][-40:]
    for separator in ",;\t|":
        rows = [row for _, row in _split(last, separator) if len(row) > 1]
        # Aligned text may have decimal commas and stray tabs too, but then no names between them.
        if separator in ",\t" and not _has_names_for(rows, filled, separator):
            rows = [row for row in rows if not any(map(_is_run_of_values, row))]
        if 2 * len(rows) >= len(last):
            scores[separator] = sum(len(cell) for cell in chain(*rows) if kind_of(cell) in VALUES)
    return max(scores, key=scores.__getitem__, default=_SPACES)


def _has_names_for(rows: list[list[str]], lines: list[str], separator: str) -> bool:
    """Whether some line has a name between these separators for each of the rows' cells."""
    width = max(map(filled_width, rows), default=2)
    return any(
        filled_width(row) >= width
        and all(kind_of(cell) not in VALUES and not _is_run_of_values(cell) for cell in row)
        for _, row in _split(lines, separator)
    )


def _is_run_of_values(cell: str) -> bool:
    words = re.findall(r"[^ \t\n]+", cell)
    is_several = len(words) > 1 and kind_of(cell) not in TIMES
    return is_several and all(kind_of(word) in VALUES for word in words)


def _read_cells(file: _TextFile, layout: Layout, options: ReadOptions) -> pd.DataFrame:
    width = len(layout.names)
    key = None if options.key is None else find_column(options.key, layout.names, "--key")
    as_text = [at for at, kind in enumerate(layout.kinds) if kind not in (Kind.NUMBER, Kind.EMPTY)]
    as_text += [] if key is None else [key]
    # Names and units count as empty, since a logger writes them again when it restarts.
    empty = {
        at: [*NO_READING, *(row[at] for row in layout.above if kind_of(row[at]) is Kind.TEXT)]
        for at in range(width)
    }
    with file.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            # The spare column catches rows that are too long, whose cells may have shifted.
            cells = pd.read_csv(
                stream,
                sep=r"\s+" if file.separator == _SPACES else file.separator,
                names=range(width + 1),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=not file.counts_blanks,
                header=None,
                dtype=dict.fromkeys(as_text, object),
                na_values=empty | {width: [""]} | ({} if key is None else {key: [""]}),
                keep_default_na=False,
                decimal=options.decimal or decimal_sign(chain(*layout.sample)) or ".",
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            _refuse_long_rows(file, width)
            raise InputError(
                f"{file.path} has an unclosed quote or uneven rows after line "
                f"{file.skipped_lines}. Correct it there ({str(error).strip()})."
            ) from error
    if cells.pop(width).notna().any():
        _refuse_long_rows(file, width)
    if file.separator == _SPACES and cells[width - 1].isna().any():
        cells = _realign(file, cells)
    return cells


def _holds_names(cells: pd.DataFrame, names: list[str]) -> bool:
    spellings = [spell(name) for name in names for spell in (str, str.lower, str.upper, str.title)]
    return bool(cells.select_dtypes(exclude="number").isin(spellings).any(axis=None))


def _follow_names(file: _TextFile, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """After a restart, a logger may write its names and its columns in another order."""
    rows = enumerate(row for _, row in file.rows())
    orders = {label: order for label, row in rows if (order := _order_of(row, names))}
    cells = cells.astype(object)
    for start, end in pairwise([*orders, len(cells)]):
        cells.iloc[start:end] = cells.iloc[start:end].reindex(columns=orders[start]).to_numpy()
    return cells.drop(index=list(orders)).infer_objects()


def _order_of(row: list[str], names: list[str]) -> list[int]:
    """Return where a header has each name, or -1. Any other row gives nothing."""
    if any(kind_of(cell) in VALUES for cell in row):
        return []
    found, wanted = ([words_of(name) for name in some] for some in (row, names))
    if len({*found} & {*wanted} - {""}) < 2:
        return []
    places = {name: at for at, name in enumerate(found)}
    # Names that are empty or alike tell nothing, so those columns stay.
    return [
        places.get(name, -1) if name and wanted.count(name) == 1 else at
        for at, name in enumerate(wanted)
    ]


def _refuse_long_rows(file: _TextFile, width: int) -> None:
    for line, row in file.rows():
        if filled_width(row) > width and not row[0].startswith("#"):
            raise InputError(
                f"line {line} has {filled_width(row)} cells, but the table has {width} columns: "
                f"{file.separator.join(row)[:80]!r}. Name every column, and put quotes around "
                f"any cell that contains {file.separator!r}."
            )


def _realign(file: _TextFile, cells: pd.DataFrame) -> pd.DataFrame:
    """Between spaces an empty cell leaves no trace, so only position tells which one it is."""
    width = cells.shape[1]
    rows = islice(file.rows(), len(cells) - 1)  # A last line may just be unfinished.
    short = next((n for n, row in rows if len(row) < width and kind_of(row[0]) in VALUES), None)
    if short is None:
        return cells
    with file.open() as stream:
        aligned = pd.read_fwf(
            stream, header=None, infer_nrows=len(cells), dtype=object, na_values=NO_READING
        )
    if aligned.shape != cells.shape or aligned.count().sum() != cells.count().sum():
        raise InputError(
            f"line {short} has fewer than {width} cells, and the spacing does not show which is "
            "empty. Write NaN in the empty cells, or save the file as CSV."
        )
    return aligned
