"""Tables on stdout."""

import sys

import numpy as np
import pandas as pd

from streamrbf.cli.messages import printable

_FORMULA_SIGNS = ("=", "+", "-", "@")


def print_csv(table: pd.DataFrame) -> None:
    """Print a table, with an empty cell for a bound that is not known yet."""
    table = table.replace([np.inf, -np.inf], np.nan)
    for name in {"key", "tags"}.intersection(table):
        table[name] = table[name].astype(str).map(_as_text)
    table.to_csv(sys.stdout, index=False, lineterminator="\n")


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first."""
    cell = printable(cell)
    return f"'{cell}" if cell.startswith(_FORMULA_SIGNS) else cell
