"""Turn a column of cells into floats, with NaN where there is no reading."""

import re
from itertools import chain

import numpy as np
import pandas as pd

from streamrbf.cli.reading.cells import NO_READING, NUMBER, decimal_sign, tidy
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import InputError, ReadOptions

_SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
_VOTERS = 10_000


def read_numbers(table: Table, at: int, options: ReadOptions) -> np.ndarray:
    cells = table.cells[at]
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = _from_text(table, at, options)
    return np.where(np.isfinite(values), values, np.nan)


def _from_text(table: Table, at: int, options: ReadOptions) -> np.ndarray:
    """Readings repeat, so each distinct cell is converted once."""
    cells, name = table.cells[at], table.layout.names[at]
    positions, distinct = pd.factorize(cells)
    sign = (
        options.decimal
        or decimal_sign(cell for cell in distinct[:_VOTERS] if isinstance(cell, str))
        or decimal_sign(chain(*table.layout.sample))
    )
    empty = NO_READING | {tidy(code).lower() for code in options.missing}
    values = np.full(len(distinct) + 1, np.nan)  # The last one is for position -1: an empty cell.
    for number, cell in enumerate(distinct):
        text = tidy(str(cell)).lower()
        if text in empty:
            continue
        value = parse_number(text, sign if isinstance(cell, str) else ".")
        if value is None:
            place = table.place(cells.index[np.argmax(positions == number)])
            shown = repr(str(cell)[:60])
            fix = (
                "has an unclear decimal sign. Give --decimal ',' or --decimal '.', or correct it"
                if any(pattern.fullmatch(text) for pattern in NUMBER.values())
                else f"is not a number. Correct it, or skip such cells with --missing {shown}"
            )
            raise InputError(f"{place}: {shown} in column {name or at + 1!r} {fix}.")
        values[number] = value
    return values[positions]


def parse_number(text: str, sign: str | None) -> float | None:
    if sign is None and "," in text:
        return None
    if not NUMBER[sign or "."].fullmatch(text):
        return _SWITCH.get(text)
    return float(re.sub(r"[. ']" if sign == "," else r"[, ']", "", text).replace(",", "."))
