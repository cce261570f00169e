"""Which fields of a stream's lines are meant, and what their cells say."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from streamrbf.cli.reading import ReadOptions, find_column
from streamrbf.cli.reading.cells import NO_READING, TIMES, Kind, decimal_sign, kind_of, tidy
from streamrbf.cli.reading.codes import missing_codes
from streamrbf.cli.reading.columns import find_inputs, is_same_name
from streamrbf.cli.reading.numbers import parse_number
from streamrbf.cli.reading.time_columns import is_time_name
from streamrbf.cli.reading.times import per_second

_HALVES = {Kind.DATE, Kind.CLOCK}


@dataclass(frozen=True)
class Fields:
    """Where a line has each part: under a name in JSON, and at a position in CSV."""

    target: Any
    inputs: dict[Hashable, Any]  # By the model's name for each.
    time: list[Any]  # None, one, or the date and the time of day.
    time_name: str
    key: Any
    target_name: str
    summary: str


def choose_fields(
    names: list[str], row: Mapping[Any, Any], options: ReadOptions, learned: str
) -> Fields:
    """Choose by a first line. `names` are the names of `row`'s cells, or empty texts.

    `learned` is the saved model's target, if that is known.
    """
    places, kinds = list(row), [kind_of(str(cell)) for cell in row.values()]
    key = None if options.key is None else find_column(options.key, names, "--key")
    target = find_column(options.target, names, "--target") if options.target else None
    if target is None and learned:
        target = next((at for at, name in enumerate(names) if is_same_name(name, learned)), None)
    inputs = find_inputs(options.inputs or (), names)
    free = [at for at in range(len(names)) if at not in (key, target, *inputs)]
    if options.time is None:
        named = [
            at for at in free if is_time_name(names[at]) or _is_stamp(names[at], row[places[at]])
        ]
        time = next(iter(named + [at for at in free if kinds[at] in TIMES]), None)
    else:
        time = (
            None if options.time.lower() == "none" else find_column(options.time, names, "--time")
        )
    clock = None
    if time is not None and set(kinds) >= _HALVES and kinds[time] in _HALVES:
        time, clock = kinds.index(Kind.DATE), kinds.index(Kind.CLOCK)
    if target is None:
        free = [at for at in free if at != time and kinds[at] in (Kind.NUMBER, Kind.EMPTY)]
        free = [at for at in free if names[at].lower() in ("value", "y")] or free
        if len(free) != 1:
            raise ValueError(
                f"it has {len(free)} readings. Name the one to forecast with --target."
            )
        target = free[0]
    labels = [name or f"column {at + 1}" for at, name in enumerate(names)]
    order = "in the order of arrival" if time is None else f"by the time in {labels[time]!r}"
    return Fields(
        places[target],
        {labels[at]: places[at] for at in inputs},
        [places[at] for at in (time, clock) if at is not None],
        "" if time is None else names[time],
        None if key is None else places[key],
        names[target] or "value",
        f"Forecasting {labels[target]!r} {order}.",
    )


def _is_stamp(name: str, cell: Any) -> bool:
    """A short name means the time only with a count since 1970, as it may be a temperature."""
    try:
        return name.lower() in ("t", "ts") and per_second(float(cell), float(cell)) is not None
    except (TypeError, ValueError, OverflowError):
        return False


class CellReader:
    """Turns cells into readings."""

    def __init__(self, options: ReadOptions) -> None:
        self.codes = frozenset(missing_codes(options).tolist())
        self.words = NO_READING | {tidy(code).lower() for code in options.missing}
        self.decimal = options.decimal

    def number(self, cell: Any) -> float:
        try:
            if self.decimal == "," and type(cell) is str:
                raise ValueError
            value = float(cell)
        except (TypeError, ValueError, OverflowError):
            value = self._unusual_number(cell)
        return value if math.isfinite(value) and value not in self.codes else math.nan

    def _unusual_number(self, cell: Any) -> float:
        text = tidy(str(cell)).lower()
        if text in self.words:
            return math.nan
        value = parse_number(text, self.decimal or decimal_sign([text]))
        if value is None:
            fix = " Give --decimal." if kind_of(text) is Kind.NUMBER else ""
            raise ValueError(f"{cell!r:.60} is not a clear number.{fix}")
        return value
