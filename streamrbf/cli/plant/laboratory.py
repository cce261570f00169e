"""Lab results: in a column that may hold each until the next, or in a file of their own."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import say
from streamrbf.cli.models import count_or_duration
from streamrbf.cli.plant.export import Export, good_rows, long_columns
from streamrbf.cli.plant.sampling import seconds
from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.cells import TIMES, Kind
from streamrbf.cli.reading.columns import words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.log import log_of, read_keys, read_table
from streamrbf.cli.reading.time_columns import TimeColumns
from streamrbf.cli.reading.times import in_zone, read_times
from streamrbf.cli.times_ahead import as_learned

SAMPLED = re.compile(r"sampl|drawn|taken|collect|probe|entnahme", re.I)
_REPORTED = re.compile(
    r"report|result|enter|releas|approv|authori|complet|avail|analy|known|receiv", re.I
)
_HELD = 0.5  # The least share of a column's rows that repeat the one before.
_TOGETHER = 0.5


def changes(column: pd.Series) -> np.ndarray:
    """Mark the rows with a value that differs from the last one."""
    return (column.notna() & (column != column.ffill().shift())).to_numpy()


def is_held(column: pd.Series) -> bool:
    return bool((column == column.shift()).sum() > _HELD * column.count())


def from_export(export: Export, saved: Saved) -> pd.DataFrame:
    """Return each `result` by time of sampling, or by row."""
    assert export.target is not None
    column = export.target
    if saved.setting("held", is_held(column) or None):
        last, before = column.dropna()[-1:], saved.notes.get("latest result", (0, None))[1]
        saved.notes["latest result"] = float(seconds(last.index)[0]), float(last.iloc[0])
        if column.dropna().iloc[0] == before:  # It was a result in the last file.
            column = column[changes(column).cumsum() > 1]
        column = column[changes(column)]
        say(
            f"{column.name!r} is held between results. It has {len(column):,}, each on the "
            "first row that shows it."
        )
    return column.dropna().to_frame("result")


def from_file(
    path: Path, options: ReadOptions, saved: Saved, like: pd.Index | None
) -> pd.DataFrame:
    """Likewise, with the time when each was `reported` if the file says so."""
    if not isinstance(like, pd.DatetimeIndex):
        raise InputError("--lab needs dates and times in both files, to match them by.")
    like_time = pd.Timestamp(0, tz=like.tz)
    options = replace(options, inputs=(), time=None, key=None, sheet=None)
    try:
        table, options = _one_analysis(read_table(path, options), options)
        sampled, reported = _time_columns(table)
        log = log_of(table, replace(options, time=None if sampled is None else str(sampled + 1)))
        if not isinstance(log.times, pd.DatetimeIndex):
            raise InputError("No column says when each sample was drawn.")
        saved.check_target(str(log.target.name), table.layout.names)
        results = log.target.set_axis(log.times).dropna().to_frame("result")
        if sampled is not None and reported is not None:
            table = replace(table, cells=table.cells.dropna(subset=[sampled, reported]))
            drawn, known = (
                in_zone(read_times(table, TimeColumns([at], {}), options), options.zone)
                for at in (sampled, reported)
            )
            # A corrected result is known only from its last report on.
            results["reported"] = (
                pd.Series(as_learned(known, like_time, options.zone), drawn).groupby(level=0).max()
            )
            if (results["reported"] < as_learned(results.index, like_time, options.zone)).any():
                raise InputError(
                    f"{table.layout.names[reported]!r} is before the time of sampling on some rows."
                )
        return results.set_axis(as_learned(results.index, like_time, options.zone))
    except InputError as error:
        raise InputError(f"In {path}: {error}") from error


def _one_analysis(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """If a column names the analysis of each row, keep the target's rows."""
    try:
        find_column(options.target, table.layout.names, "--target")
    except InputError:
        if not (columns := long_columns(table, options)):
            raise
        table = replace(table, cells=table.cells.dropna(subset=[columns[0]]))
        keys, names = read_keys(table, columns[0]), list(table.layout.names)
        names[columns[1]] = keys.categories[
            find_column(options.target, list(keys.categories), "--target", "tag")
        ]
        cells = table.cells[np.asarray(keys == names[columns[1]]) & good_rows(table, columns[2])]
        return Table(replace(table.layout, names=names), cells, table.place), replace(
            options, target=names[columns[1]]
        )
    return table, options


def _time_columns(table: Table) -> tuple[int | None, int | None]:
    """Return the times of sampling and of report. None leaves a single one to be found as usual."""
    names, kinds = table.layout.names, table.layout.kinds
    stamps = [at for at, kind in enumerate(kinds) if kind in TIMES and kind is not Kind.CLOCK]
    stamps = stamps or [
        at for at, name in enumerate(names) if words_of(name) in ("sampled", "reported")
    ]
    if len(stamps) < 2:
        return stamps[0] if stamps and SAMPLED.search(names[stamps[0]]) else None, None
    sampled = [at for at in stamps if SAMPLED.search(names[at]) and not _REPORTED.search(names[at])]
    sampled = sampled or [at for at in stamps if not _REPORTED.search(names[at])]
    if len(sampled) != 1:
        raise InputError(
            f"{[names[at] for at in stamps]} all hold times. Call one of them 'sampled', and "
            "the other 'reported'."
        )
    return sampled[0], next(at for at in reversed(stamps) if at != sampled[0])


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
        known = results.index + waits.fillna(
            waits.max() if waits.notna().any() else pd.Timedelta(0)
        )
        due = np.maximum(due, _row_at(times, pd.DatetimeIndex(known)))
    return np.maximum(due, drawn + 1).astype(np.int64)


def _row_at(times: pd.DatetimeIndex, wanted: pd.DatetimeIndex) -> np.ndarray:
    step = times.to_series().diff().median() if len(times) > 1 else pd.Timedelta("1min")
    beyond = np.ceil((wanted - times[-1]) / step - 1).to_numpy().clip(min=0)
    return times.as_unit("us").searchsorted(wanted.as_unit("us")) + beyond


def other_lab_columns(rows: pd.DataFrame, drawn: np.ndarray) -> list[str]:
    """Return the columns that were not known on their own rows: sparse ones, and held ones that
    change when samples are drawn."""
    sampled = np.isin(np.arange(len(rows)), drawn)
    near = pd.Series(sampled).rolling(3, center=True, min_periods=1).max().to_numpy() > 0
    filled, found = rows.count(), []
    for name, column in rows.items():
        moves = changes(column)
        moves = moves & (moves.cumsum() > 1)
        both = (moves & near).sum()
        together = (
            both > _TOGETHER * min(moves.sum(), sampled.sum())
            and both > 2 * moves.sum() * near.mean()
        )
        together |= (
            moves.sum() > 0
            and both == moves.sum()
            and not sampled.all()
            and (moves & sampled).sum() == both
        )
        between = sampled.mean() > 0.75 or column[~sampled].count() > 0
        if filled[name] < filled.max() / 2 or not between or (together and is_held(column)):
            found.append(str(name))
    return found
