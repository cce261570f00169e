"""Work out which columns the user means."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from streamrbf.cli.reading.cells import Kind, tidy
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.options import InputError

_LISTED = 30


def words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tidy(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def find_column(wanted: str, names: list[str], option: str, noun: str = "column") -> int:
    """The position of `wanted`: a name in any case, a number from 1, or an unambiguous part.

    >>> find_column("temp", ["#", "Temp, °C", "RH, %"], "--target")
    1
    """
    text, words = tidy(wanted), words_of(wanted)
    letters = words.replace(" ", "")
    tests: list[Callable[[int, str], bool]] = [
        lambda _, name: tidy(name) == text,
        lambda _, name: tidy(name).casefold() == text.casefold(),
        lambda at, _: text == str(at + 1),
    ]
    if letters:
        tests += [
            lambda _, name: words_of(name).replace(" ", "") == letters,
            lambda _, name: _without_unit(name) == words,
            lambda _, name: letters in words_of(name).replace(" ", "") and not text.isdigit(),
        ]
    for test in tests if text else []:
        found = [at for at, name in enumerate(names) if test(at, name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{option} {wanted!r} fits several {noun}s: {_listing(names, found)}. "
                "Give more of the name, or the number."
            )
    if not any(names):
        raise InputError(
            f"{option} {wanted!r}: the columns have no names. Give a number from 1 to {len(names)}."
        )
    named = [at for at, name in enumerate(names) if name]
    raise InputError(f"{option} {wanted!r} fits no {noun}. Choose from {_listing(names, named)}.")


def is_same_name(one: str, other: str) -> bool:
    """Whether two names differ only in case, signs, or a unit that one of them lacks.

    >>> is_same_name("Temp (°C)", "temp"), is_same_name("temp2", "temp")
    (True, False)
    """
    whole = [words_of(name).replace(" ", "") for name in (one, other)]
    bare = [_without_unit(name).replace(" ", "") for name in (one, other)]
    return one == other or (all(whole) and (whole[0] in (whole[1], bare[1]) or whole[1] == bare[0]))


def _without_unit(name: str) -> str:
    return words_of(re.split(r"[(\[,]", tidy(name))[0])


def find_inputs(wanted: Iterable[str], names: list[str], noun: str = "column") -> list[int]:
    """The positions of `--inputs`. A comma parts two columns, unless it is within a name.

    >>> find_inputs(["temp, °C", "rh,1"], ["#", "Temp, °C", "RH, %"])
    [1, 2, 0]
    """
    found = []
    for text in wanted:
        is_one = any(tidy(text).casefold() in tidy(name).casefold() for name in names)
        for part in [text] if is_one else text.split(","):
            unnamed = re.fullmatch(r"column (\d+)", part) if part not in names else None
            found.append(find_column(unnamed[1] if unnamed else part, names, "--inputs", noun))
    return found


def _listing(names: list[str], positions: list[int]) -> str:
    listed = ", ".join(f"{at + 1} {names[at]!r}" for at in positions[:_LISTED])
    return listed + (f" and {len(positions) - _LISTED} more" if len(positions) > _LISTED else "")


def other_readings(table: Table, taken: list[int]) -> list[int]:
    """The columns of numbers, less row counters and those with a single entry."""
    found = []
    for at, kind in enumerate(table.kinds):
        if at in taken or kind not in (Kind.NUMBER, Kind.EMPTY):
            continue
        cells = table.cells[at].dropna()
        numbers = pd.to_numeric(cells, errors="coerce")
        is_counter = (numbers.diff().abs() == 1).sum() == len(cells) - 1 and (
            numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
        )
        if len(cells) > 1 and not is_counter and (kind is Kind.NUMBER or numbers.notna().any()):
            found.append(at)
    return found
