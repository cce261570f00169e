"""Read a plant's export, which may be long: a row for each reading, stored on change."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import count
from streamrbf.cli.plant.export import Export, checked_times, choose, from_wide, without_strays
from streamrbf.cli.plant.running import running_tag
from streamrbf.cli.plant.sampling import sampler_in, seconds, times_like
from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.cells import Kind
from streamrbf.cli.reading.codes import without_codes
from streamrbf.cli.reading.columns import words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.log import read_keys, read_table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.quality import QUALITY, VALUE, good_rows
from streamrbf.cli.reading.summary import duration
from streamrbf.cli.reading.time_columns import TimeColumns, find_time
from streamrbf.cli.reading.times import in_zone, read_times

TAG = re.compile(
    r"(?:tag|point|item|signal|sensor|variable|node|entity|channel)(?: ?(?:name|id|path))?|name"
)
_ROUND_STEPS = np.array(
    [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 86_400]
)


class Long(NamedTuple):
    """Some historians have a column of values for each type."""

    tag: int
    values: list[int]
    quality: int | None
    time: TimeColumns


def read_export(path: Path, options: ReadOptions, saved: Saved, step: str | None) -> Export:
    """The inputs are those of the options, or else of the saved model, or else all."""
    if saved.model is not None and not options.inputs:
        options = replace(options, inputs=list(map(str, saved.model.inputs)))
    table = read_table(path, options)
    if columns := long_columns(table, options):
        return _from_long(table, options, saved, step, columns)
    if step:
        raise InputError(f"--step is for a long export, and {path} has a column for each tag.")
    return from_wide(table, options, saved)


def long_columns(table: Table, options: ReadOptions) -> Long | None:
    names, kinds, time = table.names, table.kinds, find_time(table, options, [])
    free = [at for at in range(len(names)) if at not in time.all]
    tags, values, quality = (
        [at for at in free if pattern.fullmatch(words_of(names[at]))]
        for pattern in (TAG, VALUE, QUALITY)
    )
    texts = [at for at in free if kinds[at] is Kind.TEXT and at not in quality + values]
    numbers = [at for at in free if kinds[at] is Kind.NUMBER and at not in quality + tags]
    tags = tags or texts * (len(numbers) == 1)
    if options.key:
        tags = [find_column(options.key, names, "--key")]
    values = values or [at for at in numbers if at not in tags]
    if tags and values and table.cells[values].notna().sum(axis=1).max() <= 1:
        # Without names, a second column of words is the quality.
        quality += [at for at in texts[1:] if not names[at]]
        return Long(tags[0], values, next(iter(quality), None), time)
    if options.key:
        raise InputError(
            "With --key, the readings must be in a column called value, or in the only one of "
            "numbers."
        )
    return None


def _tag_readings(
    table: Table, columns: Long, tag: str, good: np.ndarray, options: ReadOptions, notes: list[str]
) -> np.ndarray:
    own = replace(table.rows(good), names=[tag] * len(table.names))
    values = np.full(len(good), np.nan)
    values[good] = np.fmax.reduce([read_numbers(own, at, options, notes) for at in columns.values])
    return without_codes(pd.DataFrame({tag: values}), options, notes)[tag].to_numpy()


def _from_long(
    table: Table, options: ReadOptions, saved: Saved, step: str | None, columns: Long
) -> Export:
    table = replace(table, cells=table.cells.dropna(how="all"))
    if not columns.time.all:
        raise InputError("A long export needs a column of times. Name it with --time.")
    keys, good = read_keys(table, columns.tag), good_rows(table, columns.quality)
    times = in_zone(read_times(table, columns.time, options), options.zone, keys)
    times = checked_times(times, options, saved)
    names, moments, kept = list(keys.categories), seconds(times), without_strays(times)
    if saved.model is not None:  # A tag that has not changed has no row, and is held.
        known = [*saved.model.inputs, saved.notes.get("target"), *running_tag(saved.notes)]
        names += [name for name in dict.fromkeys(known) if name and name not in names]
    target, inputs, running = choose(names, options, saved, "tag")
    inputs = inputs or [at for at in range(len(names)) if at not in target + running]
    every = list(dict.fromkeys(inputs + running))
    order = np.lexsort((moments, keys.codes))
    order = order[kept[order]]
    groups = np.split(order, np.searchsorted(keys.codes[order], np.arange(1, len(names))))
    notes, readings = [f"{(~good).sum():,} of bad quality"] * (not good.all()), {}
    for at in target + every:
        own = table.rows(groups[at])
        try:
            readings[at] = _tag_readings(own, columns, names[at], good[groups[at]], options, notes)
        except InputError:
            numbers = pd.to_numeric(own.cells[columns.values].stack(), errors="coerce")
            if options.inputs or at not in inputs or numbers.notna().any():
                raise
            notes.append(f"left out {names[at]!r}, which holds words")
    inputs, every = ([at for at in some if at in readings] for some in (inputs, every))
    note_step(saved, step, times)
    if "step" not in saved.notes:
        saved.notes["step"] = _usual_step([moments[groups[at]] for at in every])
    sampler = sampler_in(saved.notes)
    for at in every:
        sampler.add(names[at], moments[groups[at]], readings[at])
    until = max((moments[groups[at]].max(initial=-np.inf) for at in every), default=-np.inf)
    ticks, cells = sampler.ticks(tags := [names[at] for at in every], until, inclusive=True)
    index = times_like(ticks, times)
    is_dated = isinstance(times, pd.DatetimeIndex)
    length = pd.Timedelta(seconds=sampler.step) if is_dated else sampler.step
    line = (
        f"Read {count(len(order), 'reading')} of {count(len(keys.categories), 'tag')} from "
        f"{times.min()} to {times[kept].max()}, sampled every {duration(length)}"
    )
    results = (pd.Series(readings[at], times[groups[at]], name=names[at]) for at in target)
    rows, summary = pd.DataFrame(cells, index, tags), "; ".join([line, *notes]) + "."
    return Export(rows, index, [names[at] for at in inputs], next(results, None), summary)


def note_step(saved: Saved, text: str | None, times: pd.Index) -> None:
    if text is None:
        return
    is_number = not np.isnan(size := float(pd.to_numeric(text, errors="coerce")))
    if isinstance(times, pd.DatetimeIndex):
        size = np.nan if is_number else pd.to_timedelta(text, errors="coerce").total_seconds()
    if not 1e-3 <= size < np.inf:
        raise InputError(f"--step is a length of time such as 30s or 1min, not {text!r}.")
    if saved.notes.setdefault("step", size) != size:
        raise InputError(f"{saved.path} has another --step, which cannot change. Leave it out.")


def _usual_step(times: list[np.ndarray]) -> float:
    """A tag that is stored on change skips scans, so its shorter gaps tell the scan's."""
    gaps = [np.quantile(gap, 0.25) for own in times if len(gap := np.diff(np.unique(own)))]
    if not gaps:
        raise InputError("No tag has two readings. Export a longer stretch of time.")
    return float(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.quantile(gaps, 0.25))).argmin()])
