"""Read a plant's file, with a column for each tag or a row for each reading."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import count, say
from streamrbf.cli.plant.running import split_rule
from streamrbf.cli.plant.sampling import Quality, Sampler, is_later, seconds, times_like
from streamrbf.cli.reading import InputError, ReadOptions, find_column
from streamrbf.cli.reading.cells import Kind
from streamrbf.cli.reading.codes import without_codes
from streamrbf.cli.reading.columns import find_inputs, other_readings, words_of
from streamrbf.cli.reading.layout import Table
from streamrbf.cli.reading.log import label_of, log_of, read_keys, read_table
from streamrbf.cli.reading.numbers import read_numbers
from streamrbf.cli.reading.summary import duration
from streamrbf.cli.reading.time_columns import find_time
from streamrbf.cli.reading.times import in_zone, read_times
from streamrbf.cli.times_ahead import as_learned

TAG = re.compile(
    r"(?:tag|point|item|signal|sensor|variable|node|entity|channel)(?: ?(?:name|id))?|name"
)
VALUE = re.compile(r"(?:tag ?)?(?:value|val|wert|reading|state|measurement)")
QUALITY = re.compile(r"(?:opc ?|data ?)?(?:quality|qual|status)(?: ?code)?")
_ROUND_STEPS = np.array(
    [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 86_400]
)


@dataclass(frozen=True)
class Export:
    """`rows` has a column for each input, and the tag that says when the plant runs."""

    rows: pd.DataFrame
    times: pd.Index | None
    inputs: list[str]
    target: pd.Series | None  # By time, or else by row. A long export has it as it was stored.
    summary: str


def read_export(path: Path, options: ReadOptions, saved: Saved, step: str | None) -> Export:
    """The inputs are those of the options, or else of the saved model, or else all."""
    if saved.model is not None and not options.inputs:
        options = replace(options, inputs=list(map(str, saved.model.inputs)))
    table = read_table(path, options)
    if columns := long_columns(table, options):
        return _from_long(table, options, saved, step, *columns)
    if step:
        raise InputError(f"--step is for a long export, and {path} has a column for each tag.")
    names = table.layout.names
    target, inputs, every = _choose(
        names,
        options,
        saved,
        lambda taken: other_readings(table, taken + find_time(table, options, taken).all),
        "column",
    )
    log = log_of(table, replace(options, inputs=[label_of(names, at) for at in every]))
    times = None if log.times is None else _as_learned(log.times, options, saved)
    if log.step is not None:
        saved.notes.setdefault(
            "step",
            pd.Timedelta(log.step).total_seconds()
            if isinstance(log.step, pd.Timedelta)
            else float(log.step),
        )
    values = log.values if times is None else log.values.set_axis(times)
    rows = values[[label_of(names, at) for at in every]]
    return Export(
        rows,
        times,
        [label_of(names, at) for at in inputs],
        values.iloc[:, 0] if target else None,
        log.summary,
    )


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


def _as_learned(times: pd.Index, options: ReadOptions, saved: Saved) -> pd.Index:
    return as_learned(times, saved.model and saved.model.last_time, options.zone)


def _choose(
    names: list[str],
    options: ReadOptions,
    saved: Saved,
    others: Callable[[list[int]], list[int]],
    noun: str,
) -> tuple[list[int], list[int], list[int]]:
    """Return the target's position if there is one, the inputs', and all others that are read."""
    target, running = [], []
    if options.target:
        target = [find_column(options.target, names, "--target", noun)]
        saved.check_target(label_of(names, target[0]), names)
    if rule := saved.notes.get("running"):
        tag, test = split_rule(rule)
        running = [find_column(tag, names, "--running", noun)]
        saved.notes["running"] = label_of(names, running[0]) + test
    inputs = find_inputs(options.inputs or (), names, noun) or others(target + running)
    if set(target) & set(inputs):
        raise InputError(f"{names[target[0]]!r} cannot be both the target and an input.")
    return target, inputs, list(dict.fromkeys(inputs + running))


def long_columns(table: Table, options: ReadOptions) -> tuple[int, int, int | None] | None:
    """Return the columns of the tag, the value and the quality, if the table is a long one."""
    names, kinds = table.layout.names, table.layout.kinds
    free = [
        at
        for at in range(len(names))
        if at not in find_time(table, replace(options, key=None), []).all
    ]

    def named(pattern: re.Pattern[str]) -> list[int]:
        return [at for at in free if pattern.fullmatch(words_of(names[at]))]

    quality = named(QUALITY)
    texts = [at for at in free if kinds[at] is Kind.TEXT and at not in quality + named(VALUE)]
    numbers = [at for at in free if kinds[at] is Kind.NUMBER and at not in quality + named(TAG)]
    tags = [find_column(options.key, names, "--key")] if options.key else named(TAG) or texts
    values = named(VALUE) or [at for at in numbers if at not in tags]
    if tags and len(values) == 1 and (options.key or named(TAG) or len(numbers) == 1):
        # Without names, a second column of words is the quality.
        unnamed = [at for at in texts[1:] if not names[at]]
        return tags[0], values[0], next(iter(quality + unnamed), None)
    if options.key:
        raise InputError(
            "With --key, the readings must be in a column called value, or in the only one of "
            "numbers."
        )
    return None


def _from_long(
    table: Table,
    options: ReadOptions,
    saved: Saved,
    step: str | None,
    tag: int,
    value: int,
    quality: int | None,
) -> Export:
    table = replace(table, cells=table.cells.dropna(how="all"))
    if not (clock := find_time(table, options, [tag, value])).all:
        raise InputError("A long export needs a column of times. Name it with --time.")
    keys, good = read_keys(table, tag), good_rows(table, quality)
    times = _as_learned(
        in_zone(read_times(table, clock, options), options.zone, keys), options, saved
    )
    names, moments = list(keys.categories), seconds(times)
    target, inputs, every = _choose(
        names,
        options,
        saved,
        lambda taken: [at for at in range(len(names)) if at not in taken],
        "tag",
    )
    order = np.lexsort((moments, keys.codes))
    groups = np.split(order, np.searchsorted(keys.codes[order], np.arange(1, len(names))))
    notes, readings = [f"{(~good).sum():,} of bad quality"] * (not good.all()), {}
    for at in target + every:
        rows, readings[at] = groups[at][good[groups[at]]], pd.Series(np.nan, groups[at])
        layout = replace(table.layout, names=[names[at]] * len(table.layout.names))
        try:
            readings[at][rows] = read_numbers(
                Table(layout, table.cells.iloc[rows], table.place), value, options, notes
            )
        except InputError:
            if (
                options.inputs
                or at not in inputs
                or pd.to_numeric(table.cells[value].iloc[rows], errors="coerce").notna().any()
            ):
                raise
            notes.append(f"left out {names[at]!r}, which holds words")
            inputs, every = [i for i in inputs if i != at], [i for i in every if i != at]
        frame, codes = without_codes(readings[at].to_frame(names[at]), options)
        readings[at], notes = frame[names[at]], notes + codes
    note_step(saved, step, times)
    if "step" not in saved.notes:
        saved.notes["step"] = _usual_step([moments[groups[at]] for at in every])
    saved.notes.setdefault("sampler", vars(Sampler(saved.notes["step"])))
    sampler, tags = Sampler(**saved.notes["sampler"]), [names[at] for at in every]
    for at in every:
        sampler.add(names[at], moments[groups[at]], readings[at].to_numpy())
    ticks, cells = sampler.ticks(
        tags, max((moments[groups[at][-1]] for at in every), default=0.0), inclusive=True
    )
    saved.notes["sampler"], index = vars(sampler), times_like(ticks, times)
    every_step = duration(
        pd.Timedelta(seconds=sampler.step) if isinstance(times, pd.DatetimeIndex) else sampler.step
    )
    line = (
        f"Read {count(len(times), 'reading')} of {count(len(names), 'tag')} from {times.min()} to "
        f"{times.max()}, sampled every {every_step}"
    )
    results = readings[target[0]].set_axis(times[groups[target[0]]]) if target else None
    return Export(
        pd.DataFrame(cells, index, tags),
        index,
        [names[at] for at in inputs],
        results,
        "; ".join([line, *notes]) + ".",
    )


def good_rows(table: Table, at: int | None) -> np.ndarray:
    if at is None:
        return np.ones(len(table.cells), dtype=bool)
    (positions, distinct), quality = pd.factorize(table.cells[at], use_na_sentinel=False), Quality()
    for cell, times in zip(distinct, np.bincount(positions), strict=True):
        quality.note(cell, times)
    if not (good := np.array([quality.is_good(cell) for cell in distinct])[positions]).any():
        raise InputError(
            f"Column {table.layout.names[at] or at + 1!r} marks no reading as good. It has "
            f"{list(distinct[:5])}."
        )
    return good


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
