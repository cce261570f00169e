"""Lab results: in a column that may hold each until the next, or in a file of their own."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import say
from streamrbf.cli.models import count_or_duration
from streamrbf.cli.plant.export import Export
from streamrbf.cli.plant.historian import long_columns
from streamrbf.cli.plant.sampling import seconds
from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.cells import Kind
from streamrbf.cli.reading.codes import without_codes
from streamrbf.cli.reading.columns import words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.log import label_of, read_keys, read_table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.options import NoRows
from streamrbf.cli.reading.quality import QUALITY
from streamrbf.cli.reading.time_columns import TimeColumns, find_time
from streamrbf.cli.reading.times import in_zone, read_times
from streamrbf.cli.times_ahead import as_learned

SAMPLED = re.compile(r"sampl|drawn|taken|collect|probe|entnahme", re.I)
_VOID = r"(?i)reject|cancel|void|invalid|delet|^bad"
_HELD = 0.5  # The least share of a column's rows that repeat the one before.
_HELD_STEPS = 10  # A lone value that comes again after longer is another result.
_TOGETHER = 0.5


def is_held(column: pd.Series) -> bool:
    return bool((column == column.shift()).sum() > _HELD * column.count())


def _moves(column: pd.Series) -> np.ndarray:
    return column.ffill().diff().abs().to_numpy() > 0


def changes_seldom(column: pd.Series) -> bool:
    return 0 < _moves(column).sum() <= column.count() / _HELD_STEPS


def are_fresh(notes: dict[str, Any], times: Any, values: Any, held: bool) -> np.ndarray:
    """Mark the lab values that are no repeats of the one before, in this run or the last.

    Where values are `held`, only a change is a new result.
    """
    time, value = notes.get("latest result", (-np.inf, np.nan))
    notes["latest result"] = float(times[-1]), float(values[-1])
    apart = np.abs(np.diff(times, prepend=time)) > _HELD_STEPS * notes.get("step", 1.0)
    return (np.diff(values, prepend=value) != 0) | (apart & (not held))


def from_export(export: Export, saved: Saved) -> pd.DataFrame:
    """Return each `result` by time of sampling, or by row."""
    assert export.target is not None
    column = export.target.dropna()
    gaps = np.diff(times := seconds(column.index))
    is_dense = len(gaps) and np.median(gaps) <= _HELD_STEPS * saved.notes.get("step", 1.0)
    if len(column) and saved.setting("held", (is_dense and is_held(export.target)) or None):
        column = column[are_fresh(saved.notes, times, column.to_numpy(), held=True)]
        say(
            f"{column.name!r} is held between results. It has {len(column):,}, each on the "
            "first row that shows it."
        )
    return column.to_frame("result")


def from_file(
    path: Path, options: ReadOptions, saved: Saved, like: pd.Index | None
) -> pd.DataFrame:
    """Likewise, with the time when each was `reported` if the file says so."""
    if not isinstance(like, pd.DatetimeIndex):
        raise InputError("--lab needs dates and times in both files, to match them by.")
    options = replace(options, inputs=(), time=None, key=None, sheet=None)
    none = pd.DataFrame({"result": np.zeros(0)}, like[:0])
    try:
        table, at = _one_analysis(read_table(path, options), options, saved)
        notes: list[str] = []
        values = pd.DataFrame({saved.notes["target"]: read_numbers(table, at, options, notes)})
        values = without_codes(values, options, notes).iloc[:, 0]
        for note in notes:
            say(f"In {path}: {note}.")
        if values.isna().all():
            return none
        times = _times(table.rows(values.notna()), at, options, like)
    except InputError as error:
        if isinstance(error, NoRows) and saved.model is not None:
            return none
        raise InputError(f"In {path}: {error}") from error
    # Of several results for one sample, the last to be reported counts.
    results = times.assign(result=values.dropna().array).sort_values(list(times), kind="stable")
    return results.drop_duplicates("sampled", keep="last").set_index("sampled")


def _one_analysis(table: Table, options: ReadOptions, saved: Saved) -> tuple[Table, int]:
    """Return the target's rows that stand, and its column. A column may name the analyses."""
    names = table.names
    for at in (at for at, name in enumerate(names) if QUALITY.fullmatch(words_of(name))):
        table = table.rows(~table.cells[at].astype(str).str.contains(_VOID, na=False))
    try:
        at = find_column(options.target, names, "--target")
    except InputError:
        if not (columns := long_columns(table, options)):
            raise
        table = table.rows(table.cells[columns.tag].notna())
        keys = read_keys(table, columns.tag)
        names = list(dict.fromkeys([*keys.categories, *filter(None, [saved.notes.get("target")])]))
        name = names[find_column(options.target, names, "--target", "tag")]
        saved.check_target(name, names)
        return table.rows(keys == name), columns.values[0]
    saved.check_target(label_of(names, at), names)
    return table, at


def _times(table: Table, target: int, options: ReadOptions, like: pd.DatetimeIndex) -> pd.DataFrame:
    """A row's earliest time is when it was `sampled`, and its latest when it was `reported`."""
    names, kinds = table.names, [*table.kinds, Kind.EMPTY]
    stamps = [
        TimeColumns([at, at + 1] if kinds[at + 1] is Kind.CLOCK else [at], {})
        for at, name in enumerate(names)
        if kinds[at] in (Kind.STAMP, Kind.DATE) or words_of(name) in ("sampled", "reported")
    ]
    found = {}
    for columns in stamps if len(stamps) > 1 else [find_time(table, options, [target])]:
        filled = table.rows(table.cells[columns.all].notna().all(axis=1))
        if columns.all and len(filled.cells):
            times = in_zone(read_times(filled, columns, options), options.zone)
            if isinstance(times, pd.DatetimeIndex):
                times = as_learned(times, pd.Timestamp(0, tz=like.tz), options.zone)
                times = times.tz_convert(like.tz) if like.tz else times
                found[columns.all[0]] = pd.Series(times, filled.cells.index)
    if not found:
        raise InputError("No column says when each sample was drawn.")
    every = pd.DataFrame(found).reindex(table.cells.index)
    named = [at for at in found if SAMPLED.search(names[at])] or list(found)
    order = every.sub(every.min(axis=1), axis=0).median()
    sampled, reported = order[named].idxmin(), order.idxmax()
    if every[sampled].hasnans:
        raise InputError(f"{table.place(every[sampled].isna().idxmax())} has no time of sampling.")
    times = pd.DataFrame({"sampled": every[sampled]})
    if reported != sampled:
        times["reported"] = every.max(axis=1).where(every[reported].notna())
    return times


def arrivals(
    results: pd.DataFrame, delay: str | None, times: pd.Index, drawn: np.ndarray
) -> np.ndarray:
    """Return the first row that may use each result. `drawn` has the rows of their samples."""
    late = count_or_duration(delay or "0")
    if isinstance(late, float) and 0 <= late < np.inf:
        due = drawn + np.ceil(min(late, 1e7))
    else:
        length = pd.to_timedelta(late, errors="coerce") if isinstance(late, str) else pd.NaT
        if not length >= pd.Timedelta(0):
            raise ValueError(
                f"--delay is a count of rows or a duration such as 90min, not {delay!r}."
            )
        if not isinstance(times, pd.DatetimeIndex):
            raise ValueError(
                f"--delay {delay} needs dates and times. Give --time, or a count of rows."
            )
        due = _row_at(times, results.index + length)
    if "reported" in results:
        # One without a time of report takes the longest wait of the others.
        waits = results["reported"] - results.index.to_series()
        waits = waits.fillna(waits.max()).fillna(pd.Timedelta(0))
        due = np.maximum(due, _row_at(times, pd.DatetimeIndex(results.index + waits)))
    return np.maximum(due, drawn + 1).astype(np.int64)


def _row_at(times: pd.DatetimeIndex, wanted: pd.DatetimeIndex) -> np.ndarray:
    step = times.to_series().diff().median() if len(times) > 1 else pd.Timedelta("1min")
    beyond = np.ceil((wanted - times[-1]) / step - 1).to_numpy().clip(min=0)
    return times.as_unit("us").searchsorted(wanted.as_unit("us")) + beyond


def other_lab_columns(rows: pd.DataFrame, drawn: np.ndarray) -> list[str]:
    """Return the columns that were not known on their own rows.

    Those are sparse, or have values only when samples are drawn, or are held and change then.
    """
    sampled = np.isin(np.arange(len(rows)), drawn)
    # A tag may have begun late, so only the time from its first reading on counts.
    filled = rows.count() / rows.notna().cummax().sum().clip(lower=len(rows) / 10)
    return [
        str(name)
        for name, column in rows.items()
        if filled[name] < filled.max() / 2
        or (sampled.mean() <= 0.75 and column[~sampled].isna().all())
        or (is_held(column) and _changes_with(column, sampled))
    ]


def _changes_with(column: pd.Series, sampled: np.ndarray) -> bool:
    """Whether it changes on the rows of samples, or beside them, far more often than by chance."""
    moves, near = _moves(column), np.convolve(sampled, [1, 1, 1])[1:-1] > 0
    least = _TOGETHER * min(moves.sum(), sampled.sum())
    return any(moves[at].sum() > max(least, 2 * moves.sum() * at.mean()) for at in (sampled, near))
