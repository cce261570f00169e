"""Turn a column of cells into floats, with NaN where there is no reading."""

import re
from itertools import chain

import numpy as np
import pandas as pd

from streamrbf.cli.messages import count
from streamrbf.cli.reading.cells import (
    NO_READING,
    NUMBER,
    WITH_UNIT,
    decimal_sign,
    is_plain_number,
    tidy,
)
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import InputError, ReadOptions

_SWITCH = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
_VOTERS = 10_000
_WORDS = re.compile(r"[^\W\d]{2,}(?:[ /.-]+[^\W\d]+)*|i/o \w+")
_FEWEST_NUMBERS = 0.2  # With a smaller share, a column is one of words.
_LISTED = 8


def read_numbers(
    table: Table, at: int, options: ReadOptions, notes: list[str] | None = None
) -> np.ndarray:
    """Given `notes`, words are no reading, and are listed there."""
    cells = table.cells[at]
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = _from_text(table, at, options, notes)
    return np.where(np.isfinite(values), values, np.nan)


def _from_text(table: Table, at: int, options: ReadOptions, notes: list[str] | None) -> np.ndarray:
    """Readings repeat, so each distinct cell is converted once."""
    cells, name = table.cells[at], table.names[at] or at + 1
    positions, distinct = pd.factorize(cells)
    parts = [_without_unit(tidy(str(cell))) for cell in distinct]
    voters = zip(parts[:_VOTERS], distinct, strict=False)
    typed = (text for (text, _), cell in voters if isinstance(cell, str))
    sign = options.decimal or decimal_sign(typed) or decimal_sign(chain(*table.sample))
    empty = NO_READING | {tidy(code).lower() for code in options.missing}
    values = np.full(len(distinct) + 1, np.nan)  # The last one is for position -1: an empty cell.

    def refuse(number: int, why: str) -> InputError:
        place = table.place(cells.index[np.argmax(positions == number)])
        return InputError(f"{place}: {str(distinct[number])[:60]!r} in column {name!r} {why}.")

    def no_number(number: int) -> InputError:
        fix = f"Correct it, or skip such cells with --missing {str(distinct[number])[:60]!r}"
        return refuse(number, f"is not a number. {fix}")

    words = []
    units: dict[str, int] = {}  # The first cell in each.
    for number, (cell, (text, unit)) in enumerate(zip(distinct, parts, strict=True)):
        if text in empty or (unit and tidy(cell).lower() in empty):
            continue
        if (value := parse_number(text, sign if isinstance(cell, str) else ".")) is not None:
            values[number] = value
            units.setdefault(unit, number)
        elif is_plain_number(text):
            fix = "Give --decimal ',' or --decimal '.', or correct it"
            raise refuse(number, f"has an unclear decimal sign. {fix}")
        elif notes is not None and _WORDS.fullmatch(text):
            words.append(number)
        else:
            raise no_number(number)
    # A bare 0 needs no unit. Any other bare number may be in another one, or the unit a slip.
    if "" in units and not np.nan_to_num(values[:-1][[not unit for _, unit in parts]]).any():
        del units[""]
    if len(units) > 1:
        first, other = list(units.values())[:2]
        raise refuse(other, f"is not in the unit of {distinct[first]!r:.60}. Convert them to one")
    values, worded = values[positions], np.isin(positions, words).sum()
    if words and notes is not None:
        if np.isfinite(values).sum() < _FEWEST_NUMBERS * worded:
            raise no_number(words[0])
        listed = ", ".join(repr(str(distinct[number])[:60]) for number in words[:_LISTED])
        notes.append(f"took {listed} as no reading in {count(int(worded), 'cell')} of {name!r}")
    return values


def _without_unit(text: str) -> tuple[str, str]:
    match = None if text[-1:].isdigit() and text[:1] not in "$€£" else WITH_UNIT.fullmatch(text)
    return (match[2].lower(), match[1] + (match[3] or "")) if match else (text.lower(), "")


def parse_number(text: str, sign: str | None) -> float | None:
    if sign is None and "," in text:
        return None
    if not NUMBER[sign or "."].fullmatch(text):
        return _SWITCH.get(text)
    return float(re.sub(r"[. ']" if sign == "," else r"[, ']", "", text).replace(",", "."))
