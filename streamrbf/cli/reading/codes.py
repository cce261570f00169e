"""The numbers that loggers write for "no reading"."""

import numpy as np
import pandas as pd

from streamrbf.cli.messages import count
from streamrbf.cli.reading.cells import tidy
from streamrbf.cli.reading.options import ReadOptions

USUAL = (-99999, -9999, -7999, -6999, -999.9, -999, -200, -99.9, -99, 999, 999.9, 6999, 9999)
_FAR = 3.0  # Standard deviations from the nearest reading.
_NEAR = 0.05  # A share of the code.
FEWEST_LEVELS = 5  # With fewer, such as a switch's, no value stands out.


def missing_codes(options: ReadOptions) -> np.ndarray:
    return pd.to_numeric([tidy(code).replace(",", ".") for code in options.missing], "coerce")


def finds_codes(options: ReadOptions) -> bool:
    return "none" not in map(str.lower, options.missing)


def without_codes(values: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Blank the codes of `--missing`, and with a note the usual ones where they stand out."""
    if options.missing:
        values = values.mask(np.isin(values, missing_codes(options)))
    found = {}
    for name, column in values.items() if finds_codes(options) else ():
        is_usual = column.isin(USUAL)
        if is_usual.any():
            rest = column[~is_usual].dropna().to_numpy()
            usual = column[is_usual].unique().tolist()
            found[name] = [code for code in usual if judge(code, rest, str(name), options)]
    if not any(found.values()):
        return values
    is_code = values.isin(found)
    listed = " and ".join(f"{code:g}" for code in sorted(set().union(*found.values())))
    cells = count(int(is_code.sum().sum()), "cell")
    notes.append(f"took {listed} as no reading in {cells} (--missing none keeps it)")
    return values.mask(is_code)


def judge(code: float, rest: np.ndarray, name: str, options: ReadOptions) -> bool:
    """Say whether one of the usual codes is one in this column, and note that in the options.

    It is if it lies far from the `rest`, or is the only negative value. It then stays one until a
    reading comes near it.
    """
    known, gaps = options.codes.get(name, []), np.abs(rest - code)
    if code in known and not (gaps < _NEAR * abs(code)).any():
        return True
    is_code = len(pd.unique(rest)) >= FEWEST_LEVELS and not rest.min() < code < rest.max()
    is_code = is_code and bool(gaps.min() > _FAR * rest.std(ddof=1) or code < 0 <= rest.min())
    if is_code != (code in known):
        options.codes[name] = sorted({*known} ^ {code})
    return is_code
