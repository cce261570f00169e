"""Turn lines of JSON or CSV into a forecaster's readings."""

import datetime as dt
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.live import records, stamps
from streamrbf.cli.live.fields import Fields, choose_fields
from streamrbf.cli.models import check_inputs
from streamrbf.cli.reading import ReadOptions
from streamrbf.cli.reading.cells import Kind, kind_of, tidy


@dataclass
class Batch:
    """Readings that arrived together."""

    names: list[Hashable]  # Of the inputs.
    lines: list[int]
    keys: list[str | None]
    stamps: list[Any]
    times: pd.Index | None
    numbers: np.ndarray  # A row of the value and the inputs for each line.

    def rows(self, kept: np.ndarray) -> "Batch":
        parts: list[Any] = [self.lines, self.keys, self.stamps]
        lines, keys, stamps = (list(itertools.compress(part, kept)) for part in parts)
        times = None if self.times is None else self.times[kept]
        return Batch(self.names, lines, keys, stamps, times, self.numbers[kept])

    def __len__(self) -> int:
        return len(self.lines)


Line = tuple[int, str | None, Any, list[float]]  # Its number, key, stamp and numbers.


class LineReader(records.Reader):
    """The first line that can be read settles the format and the fields.

    `target`, `inputs`, `last_time` and `step` are the saved model's.
    """

    def __init__(
        self, options: ReadOptions, target: str, inputs: list[Hashable], last_time: Any, step: Any
    ) -> None:
        super().__init__(options)
        self.target, self.learned_inputs, self.last_time = target, inputs, last_time
        self.step = step.total_seconds() if isinstance(step, dt.timedelta) else None
        self.clock: stamps.TimeReader | None = None
        self.fields: Fields | None = None
        self.marks: dict[str, str] = {}  # The field of each one's quality.
        self.split: Callable[[str], Any] = records.split_json

    def read(self, lines: records.Lines) -> Batch:
        """Read the times all at once, and leave out the lines that have none."""
        parsed = self.parse_each(lines, self._parse)
        if not (parsed and self.fields):
            return Batch([], [], [], [], None, np.zeros(0))
        numbers, keys, cells, values = map(list, zip(*parsed, strict=True))
        times = self.clock.read(cells, keys) if self.clock else None
        batch = Batch(list(self.fields.inputs), numbers, keys, cells, times, np.array(values))
        if times is None or not times.hasnans:
            return batch
        self.bad += [(numbers[at], stamps.no_time(cells[at])) for at in times.isna().nonzero()[0]]
        return batch.rows(times.notna())

    def _parse(self, line: int, text: str) -> Line | None:
        if self.fields is None:
            return self._begin(line, text)
        row = self.split(text)
        return None if row is None else self._pick(line, row, self.fields)

    def _begin(self, number: int, text: str) -> Line | None:
        self.split = records.split_json if records.is_json(text) else self.split_row
        if (row := self.split(text)) is None:
            return None
        if records.is_json(text):
            self.names = list(row)
        is_told = any(self.names) or self.options.target or self.options.decimal
        if self.separator == "," and kind_of(text) is Kind.NUMBER and not is_told:
            raise ValueError(f"{text!r:.60} may be one number or two. Give --decimal or --target.")
        fields = choose_fields(self.names, row, self.options, self.target)
        check_inputs(self.learned_inputs, list(fields.inputs))
        if self.last_time is not None and not fields.stamp and self.options.time is None:
            raise ValueError("it has no time, and the saved model goes by time. Give --time.")
        self.marks = records.find_qualities(list(row), [fields.target, *fields.inputs.values()])
        line = self._pick(number, row, fields)
        if fields.stamp:
            self.clock = stamps.TimeReader(
                line[2], fields.time_name, self.options, self.last_time, self.step
            )
        self.fields, self.understood = fields, True
        return line

    def _pick(self, line: int, row: dict[str, Any], fields: Fields) -> Line:
        number = self.cells.number
        self.blank_bad(row, self.marks)
        try:
            numbers = [number(row[fields.target], self.target or fields.target_name)]
            for name, place in fields.inputs.items():
                numbers.append(number(row.get(place), str(name)))
            key = None if fields.key is None else _key(row[fields.key])
            return line, key, fields.stamp and fields.stamp(row), numbers
        except KeyError as error:
            raise ValueError(f"it has no field {error}.") from None


def _key(cell: Any) -> str:
    key = tidy(str(cell)) if isinstance(cell, str | int | float) else ""
    if not key:
        raise ValueError(f"{cell!r:.60} is not a sensor's name.")
    return key
