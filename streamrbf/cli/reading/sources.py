"""Open a file of any supported kind as a table of cells."""

import csv
import json
import lzma
import re
import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
from bs4 import UnicodeDammit
from pandas.io.common import get_handle

from streamrbf.cli.reading.cells import usual_kind
from streamrbf.cli.reading.columns import find_column
from streamrbf.cli.reading.layout import HEAD_ROWS, Table, find_layout
from streamrbf.cli.reading.options import InputError, ReadOptions
from streamrbf.cli.reading.text import read_text

MOST_TEXT = 2**31  # Bytes, once unpacked.
_BAD_TEXT = ValueError, KeyError, TypeError, RecursionError, csv.Error, ParseError
_BAD_PACKING = EOFError, BadZipFile, zlib.error, lzma.LZMAError


def open_table(path: Path, options: ReadOptions) -> Table:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Give the path of a saved file.")
        with path.open("rb") as raw:
            magic = raw.read(4)
        if not magic:
            raise InputError(f"{path} is empty. Export the table again.")
        if magic == b"PAR1":
            return _from_frame(pd.read_parquet(path), "row")
        if magic == b"PK\x03\x04" and path.suffix.lower() != ".zip":
            return _read_workbook(path, options)
        content = _as_utf8(path, options.encoding)
        if re.match(rb'\s*(\[\s*)?{\s*"', content):
            if content.lstrip()[:1] == b"{":  # A record a line.
                content = b"[%b]" % b",".join(line for line in content.splitlines() if line.strip())
            return _from_frame(pd.json_normalize(json.loads(content)), "record")
        return read_text(path, content, options)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f'Reading {path} needs the "files" extra. In your clone of streamrbf, run: '
            'pip install ".[files]"'
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _BAD_TEXT + _BAD_PACKING as error:
        raise InputError(
            f"{path} is damaged or is not a table ({error}). Save it again as CSV, xlsx or Parquet."
        ) from error


def _head(frame: pd.DataFrame) -> list[list[str]]:
    head = frame.head(HEAD_ROWS).astype(object)
    return [list(map(str, row)) for row in head.where(head.notna(), "").to_numpy()]


def _as_utf8(path: Path, encoding: str | None) -> bytes:
    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        content = b"" if path.stat().st_size > MOST_TEXT else opened.handle.read(MOST_TEXT + 1)
    if max(len(content), path.stat().st_size) > MOST_TEXT:
        raise InputError(f"{path} has over {MOST_TEXT >> 30} GB of text. Save it as Parquet.")
    named, usual = [encoding] if encoding else [], ["utf-8", "cp1252", "latin-1"]
    return str(UnicodeDammit(content, named, user_encodings=usual).unicode_markup).encode()


def _from_frame(frame: pd.DataFrame, noun: str) -> Table:
    unnamed_count = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    frame = frame.reset_index(drop=unnamed_count)
    names, frame = list(map(str, frame.columns)), frame.set_axis(range(frame.shape[1]), axis=1)
    for at, cells in frame.items():
        if isinstance(cells.dtype, pd.ArrowDtype):
            frame[at] = cells.array.__arrow_array__().to_pandas()
        elif isinstance(cells.dtype, pd.PeriodDtype):
            frame[at] = cells.dt.to_timestamp()
    sample = _head(frame)
    kinds = [usual_kind(row[at] for row in sample) for at in range(len(names))]
    return Table(names, kinds, [], sample, frame, lambda row: f"{noun} {row + 1}")


def _read_workbook(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as raw, pd.ExcelFile(raw, engine="openpyxl") as book:
        sheets = list(map(str, book.sheet_names))
        if options.sheet is not None:
            sheets = [sheets[find_column(options.sheet, sheets, "--sheet", noun="sheet")]]
        settings = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
        problems = []
        for sheet in sheets:
            try:
                layout = find_layout(_head(pd.read_excel(book, sheet, nrows=HEAD_ROWS, **settings)))
                if options.target and len(sheets) > 1:
                    find_column(options.target, layout.names, "--target")
                break
            except InputError as error:
                problems.append(f"Sheet {sheet!r}: {error}")
        else:
            raise InputError(" ".join(problems))
        cells = pd.read_excel(book, sheet, **settings).iloc[len(layout.above) :]
    if len(layout.names) > 1:  # In a lone column, an empty row is a missing reading.
        cells = cells.dropna(how="all")
    cells = cells.reindex(columns=range(len(layout.names))).infer_objects()
    return Table(**vars(layout), cells=cells, place=lambda row: f"sheet {sheet!r}, row {row + 1}")
