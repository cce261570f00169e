"""A plant's rows, and how they are read from a file with a column for each tag."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import count, say
from streamrbf.cli.plant.running import split_rule
from streamrbf.cli.plant.sampling import is_later, seconds, strays
from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.columns import find_inputs, other_readings
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.log import label_of, log_of
from streamrbf.cli.reading.quality import quality_columns
from streamrbf.cli.reading.time_columns import find_time
from streamrbf.cli.times_ahead import as_learned


@dataclass(frozen=True)
class Export:
    """`rows` has a column for each input, and the tag that says when the plant runs."""

    rows: pd.DataFrame
    times: pd.Index | None
    inputs: list[str]
    target: pd.Series | None  # By time, or else by row. A long export has it as it was stored.
    summary: str


def from_wide(table: Table, options: ReadOptions, saved: Saved) -> Export:
    target, inputs, running = choose(table.names, options, saved, "column")
    time = find_time(table, options, target + inputs + running)
    qualities = list(quality_columns(table.names).values())
    inputs = inputs or other_readings(table, target + running + qualities + time.all)
    if not (columns := list(dict.fromkeys(target + inputs + running))):
        raise InputError("No column holds readings. Name some with --inputs.")
    log = log_of(table, replace(options, target=""), columns, time)  # It may have no results.
    rows, times = log.values, None
    if log.times is not None:
        times = checked_times(log.times, options, saved)
        rows = rows.set_axis(times)[without_strays(times)]
        times = rows.index
    if (step := log.step) is not None:
        length = step.total_seconds() if isinstance(step, pd.Timedelta) else float(step)
        saved.notes.setdefault("step", length)
    results = rows.pop(log.target.name) if target else None
    return Export(rows, times, [label_of(table.names, at) for at in inputs], results, log.summary)


def without_strays(times: pd.Index) -> np.ndarray:
    if (stray := strays(seconds(times))).any():
        rows = count(stray.sum(), "row")
        say(f"Left out {rows} far beyond all others, from {times[stray].min()}.")
    return ~stray


def new_rows(model: Any, export: Export) -> pd.DataFrame:
    """Return the rows that a model has not had. Without times that is all, numbered on."""
    last, rows = None if model is None else model.last_time, export.rows
    if model is not None and model.inputs and set(export.inputs) != set(model.inputs):
        raise InputError(f"The saved model has the inputs {model.inputs[:20]}. Leave out --inputs.")
    if last is not None and isinstance(last, float) == isinstance(export.times, pd.DatetimeIndex):
        raise InputError("The saved model's times are of another kind. Check --time.")
    if export.times is None:
        return rows.set_axis(rows.index + (1 if last is None else int(last) + 1))
    rows = rows[is_later(rows.index, last)]
    if last is not None:
        say(f"The saved model goes up to {last}, which leaves {count(len(rows), 'new row')}.")
    return rows


def checked_times(times: pd.Index, options: ReadOptions, saved: Saved) -> pd.Index:
    return as_learned(times, saved.model and saved.model.last_time, options.zone)


def choose(
    names: list[str], options: ReadOptions, saved: Saved, noun: str
) -> tuple[list[int], list[int], list[int]]:
    """Return the positions of any target, of the inputs that are named, and of any running tag."""
    target, running = [], []
    if options.target:
        target = [find_column(options.target, names, "--target", noun)]
        saved.check_target(label_of(names, target[0]), names)
    if rule := saved.notes.get("running"):
        tag, sign, limit = split_rule(rule)
        running = [find_column(tag, names, "--running", noun)]
        saved.notes["running"] = label_of(names, running[0]) + sign + limit
    inputs = list(dict.fromkeys(find_inputs(options.inputs, names, noun)))
    if set(target) & set(inputs + running):
        raise InputError(f"{names[target[0]]!r} cannot be both the target and an input.")
    return target, inputs, running
