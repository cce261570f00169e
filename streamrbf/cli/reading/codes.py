"""The numbers that loggers write for "no reading"."""

import numpy as np
import pandas as pd

from streamrbf.cli.messages import count
from streamrbf.cli.reading.cells import tidy
from streamrbf.cli.reading.options import ReadOptions

_USUAL = (-99999, -9999, -7999, -6999, -999.9, -999, -200, -99.9, -99, 999, 999.9, 6999, 9999)
_FAR = 3.0  # Standard deviations from the nearest reading.
_FEWEST_LEVELS = 5  # With fewer, such as a switch's, no value stands out.


def missing_codes(options: ReadOptions) -> np.ndarray:
    return pd.to_numeric([tidy(code).replace(",", ".") for code in options.missing], "coerce")


def without_codes(values: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Blank the codes of `--missing`, and with a note the usual ones where they stand out."""
    if options.missing:
        values = values.mask(np.isin(values, missing_codes(options)))
    found = {name: codes for name, column in values.items() if (codes := _standing_out(column))}
    if not found or "none" in map(str.lower, options.missing):
        return values
    is_code = values.isin(found)
    listed = " and ".join(f"{code:g}" for code in sorted(set().union(*found.values())))
    cells = count(int(is_code.sum().sum()), "cell")
    notes.append(f"took {listed} as no reading in {cells} (--missing none keeps it)")
    return values.mask(is_code)


def _standing_out(column: pd.Series) -> set[float]:
    """The usual codes that lie far from all other values, or are the only negative one."""
    found = set()
    for code in {column.min(), column.max()}.intersection(_USUAL):
        rest = column[column != code]
        is_far = np.abs(rest - code).min() > _FAR * rest.std()
        if (is_far or code < 0 <= rest.min()) and rest.nunique() >= _FEWEST_LEVELS:
            found.add(float(code))
    return found
