"""Find the table in a file's first rows: under titles, above the data, with or without names."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.reading.cells import TIME_WORD, TIMES, VALUES, Kind, kind_of, usual_kind
from streamrbf.cli.reading.options import InputError, NoRows

HEAD_ROWS = 400
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%].{0,2}|\w{1,4}/\w{1,3}|deg ?\w?|[kmµ]?(?:[gmsvwal]|pa|bar|wh|hz)|[ck]"
    r"|min|sec|rpm|ppm|psi|hpa|volts?",
    re.I,
)


@dataclass(frozen=True)
class Layout:
    """`above` holds the rows over the data, and `sample` the first data rows, all of one width."""

    names: list[str]
    kinds: list[Kind]
    above: list[list[str]]
    sample: list[list[str]]


@dataclass(frozen=True)
class Table(Layout):
    """A file's cells under column numbers from 0. `place` words a row's label as "line 7"."""

    cells: pd.DataFrame
    place: Callable[[int], str]

    def rows(self, which: Any) -> "Table":
        """Return the rows that a mask or positions pick."""
        which = np.asarray(which)
        is_all = which.dtype == bool and which.all()
        return self if is_all else replace(self, cells=self.cells.iloc[which])


def filled_width(row: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell.strip(" ,")), default=0)


def find_layout(rows: list[list[str]], spaced: bool = False, quoted: bool = False) -> Layout:
    """Lay out `rows`. `spaced` says that they were split at spaces, which may cut names apart.

    `quoted` says that each begins with a quote.
    """
    with_values = [row for row in rows if any(kind_of(cell) in VALUES for cell in row)]
    if not with_values:
        raise NoRows("The file has no rows of numbers. Check that it is the exported table.")
    # The later rows are past any preamble, so they show what data looks like.
    typical = with_values[len(with_values) // 2 :]
    usual_width = Counter(map(len, typical)).most_common(1)[0][0]
    kinds = _kinds(typical, usual_width)
    first = next((at for at, row in enumerate(rows) if _is_data(row, kinds)), None)
    if first is None:
        raise InputError("No column of the file holds numbers. Check that it is the right file.")

    if not set(kinds) & set(TIMES):  # Else the times tell which rows are data.
        first = _under_names(rows[: max(len(rows) - len(typical), first)], first, kinds)

    above = [[cell.strip() for cell in row] for row in rows[:first]]
    sample = [row for row in rows[first:] if filled_width(row)]
    if above and _lacks_first_name(above[-1], sample, kinds, quoted):
        above[-1] = ["row", *above[-1]]
    if spaced:
        widest = max(len(row) for row in sample if _is_data(row, kinds))
        headers = [_spaced_names(row, _kinds(typical, widest)) for row in above]
    else:
        widest, headers = usual_width, above
    names = _choose_header(headers, kinds) or [""] * widest
    width = len(names)
    return Layout(
        names=[" ".join(re.sub(r"^#\s*(?=\w)", "", name).split()) for name in names],
        kinds=_kinds(sample, width),
        above=[_fit(row, width) for row in above],
        sample=[_fit(row, width) for row in sample],
    )


def _under_names(rows: list[list[str]], first: int, kinds: list[Kind]) -> int:
    """Return where the data begin. `first` is the first row that looks like them."""
    found = [[kind_of(cell) for cell in row] for row in rows]
    # A preamble has numbers too. Its rows begin with labels, and the names come after it.
    for at in range(first, len(rows)) if kinds[0] is not Kind.TEXT else ():
        if {*found[at]} - {Kind.EMPTY} == {Kind.TEXT}:
            first = at + 1
        elif filled_width(rows[at]) and found[at][0] is not Kind.TEXT:
            break
    # A mistyped first row belongs to the data, where it is reported, if names stand over it.
    while [Kind.TEXT] * len(kinds) in found[:first] and Kind.NUMBER in found[first - 1]:
        first -= 1
    return first


def _lacks_first_name(
    names: list[str], sample: list[list[str]], kinds: list[Kind], quoted: bool
) -> bool:
    """R writes each row's name in front, in quotes, and no name over them."""
    if len(names) != len(kinds) - 1 or kinds[-1] is Kind.EMPTY:
        return False
    if timed := [at for at, name in enumerate(names) if TIME_WORD.search(name)]:
        return kinds[timed[0]] not in TIMES and (
            kinds[timed[0] + 1] in TIMES or (quoted and sample[0][0] == "1")
        )
    return quoted and len({row[0] for row in sample}) == len(sample) and kinds[1] is not Kind.CLOCK


def _fit(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]


def _kinds(rows: list[list[str]], width: int) -> list[Kind]:
    return [usual_kind(row[at] for row in rows if at < len(row)) for at in range(width)]


def _is_data(row: list[str], kinds: list[Kind]) -> bool:
    pairs = [(usual, kind_of(cell)) for usual, cell in zip(kinds, row, strict=False)]
    if any(usual in TIMES for usual in kinds):
        return any(usual in TIMES and found in TIMES for usual, found in pairs)
    found = [found for usual, found in pairs if usual is Kind.NUMBER]
    return 2 * len(row) >= len(kinds) and found.count(Kind.NUMBER) > found.count(Kind.TEXT)


def _spaced_names(row: list[str], kinds: list[Kind]) -> list[str]:
    """The row's words as one name a column, or nothing where they are prose."""
    names = re.sub(r"^[#%] ?", "", "\t".join(row)).strip()
    names = re.sub(r"\t(?=[(\[])", " ", names) if names[:1] not in "([" else names
    words = names.split("\t")
    if len(words) == len(kinds) - 1 and Kind.DATE in kinds and Kind.CLOCK in kinds:
        words.insert(kinds.index(Kind.CLOCK), "")  # One name stands over both date and time.
    return words if len(words) == len(kinds) else []


def _choose_header(rows: list[list[str]], kinds: list[Kind]) -> list[str] | None:
    """The row that names the columns, rather than a title, the logger's details or the units."""
    used = [at for at, kind in enumerate(kinds) if kind is not Kind.EMPTY]
    ranked = []
    for number, row in enumerate(rows):
        fitted = _fit(row, len(kinds))
        names = [fitted[at] for at in used if kind_of(fitted[at]) is not Kind.EMPTY]
        is_title = len(names) < 2 and len(row) < len(used)
        if is_title or 2 * len(names) < len(used) or row[0] == "TOA5":
            continue
        over_time = [fitted[at] for at in used if kinds[at] in TIMES]
        rank = (
            len(row) > used[-1],
            not any(kind_of(name) in VALUES for name in names),
            not re.match(r"#\s*\w", row[0]),
            any(TIME_WORD.search(name) for name in over_time),
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) <= len(names),
            len(set(names)),
            not any(re.search(r"\s\d", name) for name in names),
            number,
        )
        ranked.append((rank, row))
    return max(ranked)[1] if ranked else None
