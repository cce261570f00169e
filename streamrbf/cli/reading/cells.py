"""Tell what a cell's text looks like: a number, a date, a time of day or words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto

NO_READING = frozenset(
    spelling
    for word in (
        *("", "-", "--", "---", "?", "\u2013", "\u2014", "NaN", "-nan", "na", "n/a", "null"),
        *("none", "<NA>", "NaT", "missing", "inf", "+inf", "-inf", "infinity", "-infinity"),
        *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
    )
    for spelling in (word, word.lower(), word.upper(), word.title())
)
TIME_WORD = re.compile(r"time|date|stamp|epoch|zeit|datum|fecha|heure", re.I)

# A number as it is written with each decimal sign, thousands grouped or not.
NUMBER = {
    sign: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{sign}]\d*)?|[{sign}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for sign, group in (".,", ",.")
}
WITH_UNIT = re.compile(
    r"([$€£]?) ?([-+]?[\d.,' ]*\d(?:e[-+]?\d+)?) ?((?:[^\W\d_]|[°%$€£])[\w°%/·.]{0,9})?", re.I
)
_CLOCK = (
    r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d)"
    r" ?(?:[AP]M)? ?(?:Z|UTC|GMT)?(?:[-+][\d:]+)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE = (
    rf"{WEEKDAY}(?:(?:\d{{4}}|\d\d?)[-/.]\d\d?[-/.](?:\d{{4}}|\d\d?)|\d{{4}}-\d\d"
    r"|\d\d \d\d (?:19|20)\d\d(?= \d\d?:|$)|(?:19|20)\d\d \d\d \d\d(?= \d\d?:)"
    rf"|\d\d?[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}|{_MONTH}[-/. ]\d\d?[-/., ]+\d{{2,4}})"
)


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()
    STAMP = auto()
    TEXT = auto()


TIMES = (Kind.STAMP, Kind.DATE, Kind.CLOCK)
VALUES = (Kind.NUMBER, *TIMES)
_PATTERNS = [
    *((Kind.NUMBER, pattern) for pattern in NUMBER.values()),
    (Kind.CLOCK, re.compile(_CLOCK, re.I)),
    (Kind.DATE, re.compile(_DATE, re.I)),
    (Kind.STAMP, re.compile(rf"{_DATE}[T_, ]+{_CLOCK}", re.I)),
    # With a unit. A whole number and letters, as in 10cm, may be a name.
    (Kind.NUMBER, re.compile(r"[-+]?(?:\d+[.,]\d+ ?[^\W\d_]{1,4}(?:/\w+)?|[\d.,]+ ?(?:°\w?|%))")),
]


def tidy(cell: str) -> str:
    """The same text with plain digits, spaces and minus signs, and no padding."""
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip()


def is_plain_number(text: str) -> bool:
    """Whether it is a number without a unit, by one decimal sign or the other."""
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())


def kind_of(cell: str) -> Kind:
    cell = tidy(cell)
    if cell in NO_READING:
        return Kind.EMPTY
    return next((kind for kind, pattern in _PATTERNS if pattern.fullmatch(cell)), Kind.TEXT)


def usual_kind(cells: Iterable[str]) -> Kind:
    counts: Counter[Kind] = Counter(kind for kind in map(kind_of, cells) if kind is not Kind.EMPTY)
    return max(Kind, key=counts.__getitem__)


def decimal_sign(cells: Iterable[str]) -> str | None:
    """The sign that the numbers call for: 2,6 has only one reading, while 1,234 has two."""
    lead = sum(
        bool(NUMBER[","].fullmatch(cell)) - bool(NUMBER["."].fullmatch(cell))
        for cell in map(tidy, cells)
    )
    return None if lead == 0 else "," if lead > 0 else "."
