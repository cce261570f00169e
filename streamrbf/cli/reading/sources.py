"""Open a file of any supported kind as a table of cells."""

import csv
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from streamrbf.cli.reading.cells import usual_kind
from streamrbf.cli.reading.columns import find_column
from streamrbf.cli.reading.layout import HEAD_ROWS, Layout, Table, find_layout
from streamrbf.cli.reading.options import InputError, ReadOptions
from streamrbf.cli.reading.text import read_text


def open_table(path: Path, options: ReadOptions) -> Table:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Give the path of a saved file.")
        with path.open("rb") as raw:
            magic = raw.read(4)
        if not magic:
            raise InputError(f"{path} is empty. Export the table again.")
        if magic == b"PAR1":
            return _read_parquet(path)
        if magic == b"PK\x03\x04":
            return _read_workbook(path, options)
        return read_text(path, options)
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f'Reading {path} needs the "files" extra. In your clone of streamrbf, run: '
            'pip install ".[files]"'
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, KeyError, csv.Error, BadZipFile, ParseError) as error:
        raise InputError(
            f"{path} is damaged or is not a table ({error}). Save it again as CSV, xlsx or Parquet."
        ) from error


def _head(frame: pd.DataFrame) -> list[list[str]]:
    head = frame.head(HEAD_ROWS).astype(object)
    return [list(map(str, row)) for row in head.where(head.notna(), "").to_numpy()]


def _read_parquet(path: Path) -> Table:
    frame = pd.read_parquet(path)
    keep_index = frame.index.names != [None] or isinstance(frame.index, pd.DatetimeIndex)
    frame = frame.reset_index(drop=not keep_index)
    sample = _head(frame)
    kinds = [usual_kind(row[at] for row in sample) for at in range(frame.shape[1])]
    layout = Layout(list(map(str, frame.columns)), kinds, [], sample)
    return Table(layout, frame.set_axis(range(len(kinds)), axis=1), lambda row: f"row {row + 1}")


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
    return Table(layout, cells, lambda row: f"sheet {sheet!r}, row {row + 1}")
