"""Put a file's readings in time order, and say what was read."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.reading.cells import tidy
from streamrbf.cli.reading.codes import without_codes
from streamrbf.cli.reading.columns import find_column
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.options import InputError, ReadOptions
from streamrbf.cli.reading.quality import good_rows, quality_columns
from streamrbf.cli.reading.sources import open_table
from streamrbf.cli.reading.summary import describe, find_step
from streamrbf.cli.reading.time_columns import TimeColumns, find_time
from streamrbf.cli.reading.times import in_zone, read_times

_FOOTER = re.compile(r"(?:grand )?(?:totals?|sum|summe|average|avg|mean|min|max|count):?|```", re.I)
_FOOTER_ROWS = 8
# A change of the clocks repeats a few times. More than this share means several series.
_MOST_CLASHES = 0.25


@dataclass(frozen=True)
class Log:
    """Readings in time order, one row for each time and key.

    Attributes
    ----------
    values
        Float columns under the file's names, the target first, NaN where there is no reading.
        With `times`, a row of empty cells is left out, and shows as a gap.
    times
        A `DatetimeIndex` (in UTC if the file gives offsets), an index of floats if the file
        counts time in plain numbers or has only a time of day (seconds), or `None`.
    keys
        Each row's sensor as text, or `None`.
    step
        The usual distance between one sensor's rows, in the kind of `times`.
    gaps
        How often a sensor skips a step or more.
    blank
        Whether each row's target is empty, as opposed to a reading or a code for none.
    summary
        One line for the user: rows, time span, step and gaps.
    """

    values: pd.DataFrame
    times: pd.Index | None
    keys: pd.Categorical | None
    step: pd.Timedelta | float | None
    gaps: int
    blank: np.ndarray
    summary: str

    @property
    def target(self) -> pd.Series:
        return self.values.iloc[:, 0]

    @property
    def inputs(self) -> pd.DataFrame:
        return self.values.iloc[:, 1:]

    def rows(self, rows: np.ndarray) -> "Log":
        """Return the rows that a mask or positions pick. The rest describes the whole file."""
        if rows.dtype == bool and rows.all():
            return self
        times, keys = (None if part is None else part[rows] for part in (self.times, self.keys))
        values = self.values.iloc[rows].reset_index(drop=True)
        return replace(self, values=values, times=times, keys=keys, blank=self.blank[rows])


def label_of(names: list[str], at: int) -> str:
    return names[at] if names[at] and names.count(names[at]) == 1 else f"column {at + 1}"


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read delimited or aligned text, JSON, Parquet or xlsx, or raise `InputError`."""
    return _without_remarks(open_table(path, options))


def log_of(
    table: Table, options: ReadOptions, columns: list[int], time: TimeColumns | None = None
) -> Log:
    """Read these columns, the first as the target. `time` is found if it is not given."""
    key = None if options.key is None else find_column(options.key, table.names, "--key")
    taken = columns + ([] if key is None else [key])
    time = time or find_time(table, options, taken)
    if twice := [at for at, uses in Counter(taken + time.all).items() if uses > 1]:
        raise InputError(
            f"Column {table.names[twice[0]] or twice[0] + 1!r} is chosen twice. Give it to only "
            "one of --target, --inputs, --time and --key."
        )
    labels = [label_of(table.names, at) for at in columns]
    notes: list[str] = []
    qualities, read = quality_columns(table.names), {}
    for label, at in zip(labels, columns, strict=True):
        good = good_rows(table, None if qualities.get(at) in columns else qualities.get(at))
        read[label] = np.full(len(good), np.nan)
        read[label][good] = read_numbers(table.rows(good), at, options, notes)
        notes += [f"{(~good).sum():,} of bad quality in {label!r}"] * (not good.all())
    values = pd.DataFrame(read)
    keep = values.notna().any(axis=1).to_numpy()  # A code shows that the logger was running.
    blank = values.iloc[:, 0].isna()
    values = without_codes(values, options, notes)
    if values.isna().all(axis=None) or (options.target and values[labels[0]].isna().all()):
        raise InputError(f"Column {labels[0]!r} has no readings. Choose another with --target.")

    if not time.all:  # Position is the only clock, so an empty row inside the log keeps its place.
        inside = np.logical_or.accumulate(keep[::-1])[::-1]
        keep = inside if key is None else keep | (inside & table.cells[key].notna().to_numpy())
    table, values = table.rows(keep), values[keep]
    keys = None if key is None else read_keys(table, key)
    times = None
    if time.all:
        times = in_zone(read_times(table, time, options), options.zone, keys)
        values, times, keys = _in_time_order(table, values, times, keys, notes)
    blank, values = blank[values.index].to_numpy(), values.reset_index(drop=True)
    live = values.notna().any(axis=1).to_numpy()
    step, gaps = find_step(*(None if column is None else column[live] for column in (times, keys)))
    summary = describe(values, times, keys, step, gaps, notes)
    blank = blank & values.iloc[:, 0].isna().to_numpy()  # Another row of its time may fill it.
    return Log(values, times, keys, step, gaps, blank, summary)


def _without_remarks(table: Table) -> Table:
    """Drop totals under the table, and comment lines within it."""
    cells = table.cells
    remarks = [
        label
        for label, row in cells.tail(_FOOTER_ROWS).iterrows()
        for first in row.dropna().head(1).items()
        if _FOOTER.fullmatch(str(first[1]).strip()) and (cells[first[0]] == first[1]).sum() == 1
    ]
    if cells.shape[1] and not pd.api.types.is_numeric_dtype(cells[0]):
        unfilled = cells[0][cells.iloc[:, -1].isna()] if cells.shape[1] > 1 else cells[0]
        remarks += list(unfilled.index[unfilled.astype(str).str.startswith("# ")])
    return replace(table, cells=cells.drop(index=remarks)) if remarks else table


def read_keys(table: Table, at: int) -> pd.Categorical:
    positions, distinct = pd.factorize(table.cells[at])
    if (positions < 0).any():
        place = table.place(table.cells.index[np.argmax(positions < 0)])
        raise InputError(f"{place} has a reading but its --key cell is empty. Fill it in.")
    if pd.api.types.is_float_dtype(distinct):  # Empty cells have made whole numbers floats.
        distinct = [str(key).removesuffix(".0") for key in distinct]
    return pd.Categorical([tidy(str(key)) for key in distinct])[positions]


def _in_time_order(
    table: Table, values: pd.DataFrame, times: pd.Index, keys: Any, notes: list[str]
) -> tuple[pd.DataFrame, pd.Index, pd.Categorical | None]:
    """Sort the rows and merge those of one time and key, where the later reading counts."""
    if times.is_monotonic_increasing and times.is_unique:
        return values, times.rename(None), keys
    moments = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    sensors = np.zeros(len(times), np.int8) if keys is None else keys.codes
    moves = np.sign(np.diff(moments))
    if (moves < 0).any() and (keys is None or not (moves > 0).any()):
        notes.append("sorted by time" if (moves > 0).any() else "newest first in the file")
    order = np.lexsort((sensors, moments))
    values = values.iloc[order]
    is_new = np.r_[True, (np.diff(moments[order]) != 0) | (np.diff(sensors[order]) != 0)]
    if not is_new.all():
        clashes = ~is_new & (values.iloc[:, 0].diff().abs() > 0).to_numpy()
        if clashes.mean() > _MOST_CLASHES:
            row = order[np.argmax(clashes)]
            raise InputError(
                f"{table.place(table.cells.index[row])} repeats the time {times[row]} with another "
                "reading, as many rows do. Name the column that tells the sensors apart with "
                "--key, a finer time with --time, or give --time none to go by row order."
            )
        values = values.groupby(np.cumsum(is_new)).last().set_axis(values.index[is_new])
        notes.append(f"{(~is_new).sum():,} merged for a repeated time")
    order = order[is_new]
    return values, times[order].rename(None), None if keys is None else keys[order]
