"""Which fields of a stream's lines are meant, and what their cells say."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from streamrbf.cli.live.stamps import find_stamp
from streamrbf.cli.messages import say
from streamrbf.cli.reading import ReadOptions, find_column
from streamrbf.cli.reading.cells import (
    NO_READING,
    Kind,
    decimal_sign,
    is_plain_number,
    kind_of,
    tidy,
)
from streamrbf.cli.reading.codes import FEWEST_LEVELS, USUAL, finds_codes, judge, missing_codes
from streamrbf.cli.reading.columns import find_inputs, is_same_name
from streamrbf.cli.reading.numbers import parse_number

_RECENT = 500  # Readings of a field, by which a code is told.


@dataclass(frozen=True)
class Fields:
    """The labels under which a line has each part."""

    target: str
    inputs: dict[Hashable, str]  # By the model's name for each.
    stamp: Callable[[Any], Any] | None  # Picks it from a line.
    time_name: str
    key: str | None
    target_name: str
    summary: str


def choose_fields(
    names: list[str], row: Mapping[str, Any], options: ReadOptions, learned: str
) -> Fields:
    """Choose by a first line. `names` are the names of `row`'s cells, or empty texts.

    `learned` is the saved model's target, if that is known.
    """
    places, cells = list(row), list(row.values())
    key = None if options.key is None else find_column(options.key, names, "--key")
    target = find_column(options.target, names, "--target") if options.target else None
    if target is None and learned:
        target = next((at for at, name in enumerate(names) if is_same_name(name, learned)), None)
    inputs = find_inputs(options.inputs or (), names)
    free = [at for at in range(len(names)) if at not in (key, target, *inputs)]
    if options.time is None:
        time = find_stamp(names, cells, free, [])
    elif options.time.lower() == "none":
        time = []
    else:
        time = find_stamp(names, cells, free, [find_column(options.time, names, "--time")])
    if target is None:
        numeric = (Kind.NUMBER, Kind.EMPTY)
        free = [at for at in free if at not in time and kind_of(str(cells[at])) in numeric]
        free = [at for at in free if names[at].lower() in ("value", "y")] or free
        if len(free) != 1:
            raise ValueError(
                f"it has {len(free)} readings. Name the one to forecast with --target."
            )
        target = free[0]
    labels = [name or f"column {at + 1}" for at, name in enumerate(names)]
    order = f"by the time in {labels[time[0]]!r}" if time else "in the order of arrival"
    return Fields(
        places[target],
        {labels[at]: places[at] for at in inputs},
        itemgetter(*(places[at] for at in time)) if time else None,
        names[time[0]] if time else "",
        None if key is None else places[key],
        names[target] or "value",
        f"Forecasting {labels[target]!r} {order}.",
    )


class CellReader:
    """Turns cells into readings."""

    def __init__(self, options: ReadOptions) -> None:
        self.codes = frozenset(missing_codes(options).tolist())
        self.words = NO_READING | {tidy(code).lower() for code in options.missing}
        self.options, self.decimal = options, options.decimal
        self.usual = frozenset(USUAL if finds_codes(options) else ())
        self.recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT))
        self.reported: set[tuple[str, float]] = set()

    def number(self, cell: Any, name: str) -> float:
        try:
            if self.decimal == "," and type(cell) is str:
                raise ValueError
            value = float(cell)
        except (TypeError, ValueError, OverflowError):
            value = self._unusual_number(cell)
        if not math.isfinite(value) or value in self.codes:
            return math.nan
        if value in self.usual:
            return math.nan if self._is_code(value, name) else value
        self.recent[name].append(value)
        return value

    def _is_code(self, code: float, name: str) -> bool:
        """Judge as in a file, by the readings so far.

        While those are too few, it is a code unless one comes halfway to it. 999 is then left
        alone, as it is also an air pressure.
        """
        rest = np.array(self.recent[name])
        is_early = len(rest) < FEWEST_LEVELS and not 0 < code < 1000
        is_code = judge(code, rest, name, self.options) or (is_early and all(rest / code < 0.5))
        if is_code and (name, code) not in self.reported:
            self.reported.add((name, code))
            say(f"Took {code:g} in {name!r} as no reading (--missing none keeps it).")
        return is_code

    def _unusual_number(self, cell: Any) -> float:
        text = tidy(str(cell)).lower()
        if text in self.words:
            return math.nan
        value = parse_number(text, self.decimal or decimal_sign([text]))
        if value is None:
            fix = " Give --decimal." if is_plain_number(text) else ""
            raise ValueError(f"{cell!r:.60} is not a clear number.{fix}")
        return value
