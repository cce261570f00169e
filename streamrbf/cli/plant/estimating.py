"""Run a soft sensor over a plant's rows, and score it."""

from typing import Any

import numpy as np
import pandas as pd

from streamrbf import SoftSensor
from streamrbf.cli.backtests import band_warning
from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import count, say
from streamrbf.cli.plant import laboratory
from streamrbf.cli.plant.export import Export, new_rows
from streamrbf.cli.plant.running import note_stops, was_stopped
from streamrbf.cli.plant.sampling import seconds

BAND = ["estimate", "lower", "upper"]
_REMEMBERED = 500  # Results, by which one that comes again is known.
_FARTHEST = 5  # Steps from a sample to its row.


def is_news(notes: dict[str, Any], sampled: float, value: float) -> bool:
    """Whether a result is new or corrected, and of a running plant. If so, it is noted."""
    known, key = notes.setdefault("results", {}), repr(float(sampled))
    forgotten = len(known) >= _REMEMBERED and sampled < float(next(iter(known)))
    if forgotten or known.get(key) == value or was_stopped(notes, sampled):
        return False
    known[key] = value
    if len(known) > _REMEMBERED:
        del known[next(iter(known))]
    return True


def run_rows(
    sensor: SoftSensor,
    rows: pd.DataFrame,
    running: np.ndarray,
    level: float,
    labels: Any = None,
    delay: Any = 0,
) -> pd.DataFrame:
    """A stopped plant's readings say nothing of the product, so the sensor does not see them."""
    had_label = sensor.n_labels > 0
    readings = rows.where(np.broadcast_to(running[:, None], rows.shape))
    table = sensor.run(readings, labels or {}, delay, rows.index, True, level, with_status=True)
    blind = (table["estimate"] == 0) & np.isinf(table["upper"]) if not had_label else False
    table.loc[~running | (blind & (table["status"] == "starting")), BAND] = np.nan
    return table.assign(status=table["status"].where(running, "stopped"))


def read_lags(text: str | None) -> range | None:
    """
    >>> read_lags("4"), read_lags("10-20")
    (range(0, 4), range(10, 21))
    """
    if text is None:
        return None
    first, dash, last = text.partition("-")
    if not (first.strip().isdecimal() and (last.strip().isdecimal() or not dash)):
        raise ValueError(f"--lags is a count such as 4, or a span such as 10-20, not {text!r}.")
    return range(int(first), int(last) + 1) if dash else range(int(first))


def estimate(
    saved: Saved,
    export: Export,
    results: pd.DataFrame,
    chosen: bool,
    lags: str | None,
    delay: str | None,
    level: float,
) -> tuple[SoftSensor, pd.DataFrame]:
    """Return the sensor, and a table of the new rows. `chosen` says that the inputs were named."""
    sensor, rows, results = saved.model, new_rows(saved.model, export), results.sort_index()
    if sensor is not None and lags and read_lags(lags) != sensor.lags:
        raise ValueError(f"{saved.path} has other --lags, which cannot change. Leave them out.")
    if export.times is None:
        results = results.set_axis(results.index + rows.index[0])
    times, moments = rows.index, seconds(rows.index)
    step = saved.notes.get("step", 1.0)
    running = note_stops(saved.notes, rows)
    sampled, last = seconds(results.index), sensor and sensor.last_time
    drawn = (
        pd.Index(moments).get_indexer(sampled, method="nearest", tolerance=_FARTHEST * step)
        if len(rows)
        else np.full(len(sampled), -1)
    )
    earlier = sampled <= (-np.inf if last is None else seconds(pd.Index([last]))[0])
    inside = (
        (drawn >= 0)
        & ~earlier
        & (sampled >= moments[:1].sum() - step / 2)
        & (sampled <= moments[-1:].sum())
    )
    if outside := int((~inside & ~earlier).sum()):
        say(f"Left out {count(outside, 'result')} from outside the time of the readings.")
    news = np.array(
        [
            fits and is_news(saved.notes, *pair)
            for fits, *pair in zip(inside | earlier, sampled, results["result"], strict=True)
        ],
        dtype=bool,
    )
    for time, value in results["result"][news & earlier].items():
        take_result(sensor, value, time)
    results, drawn = results[news & inside], drawn[news & inside]
    due = laboratory.arrivals(results, delay, times, drawn) if len(rows) else drawn
    inputs = export.inputs
    if sensor is None:
        if results.empty:
            raise ValueError("No lab result is from a time when the plant ran and has readings.")
        inputs = inputs if chosen else _without_lab_columns(rows[inputs], drawn)
        sensor = SoftSensor(read_lags(lags), max(int((due - drawn).max()), SoftSensor().max_delay))
    say(f"Inputs: {', '.join(map(repr, inputs))}.")
    kept = np.diff(drawn, append=-1) != 0  # Of two results for one row, the later counts.
    results, drawn, due = results["result"].to_numpy()[kept], drawn[kept], due[kept]
    table = run_rows(
        sensor,
        rows[inputs],
        running,
        level,
        dict(zip(times[drawn], results, strict=True)),
        due - drawn,
    )
    measured = np.full(len(table), np.nan)
    measured[drawn] = results
    # Of the results that have come, the one to hold is that of the latest sample.
    latest = np.full(len(table) + 1, -1)
    np.maximum.at(latest, due.clip(max=len(table)), drawn)
    held = np.r_[measured, np.nan][np.maximum.accumulate(latest)[:-1]]
    return sensor, table[BAND].assign(measured=measured, status=table["status"], held=held)


def take_result(sensor: SoftSensor, value: float, time: Any) -> bool:
    try:
        sensor.label(value, time)
    except ValueError as error:
        say(f"Left out a result: {error}")
        return False
    return True


def _without_lab_columns(rows: pd.DataFrame, drawn: np.ndarray) -> list[str]:
    if labs := laboratory.other_lab_columns(rows, drawn):
        say(f"Left out as lab results, not known on their own rows: {', '.join(map(repr, labs))}.")
    if not (inputs := [str(name) for name in rows if name not in labs]):
        raise ValueError("No other column has readings to estimate from. Name some with --inputs.")
    return inputs


def score(table: pd.DataFrame, level: float) -> tuple[str, str]:
    """Return the error in words, and any warning about the band."""
    results = table.dropna(subset=["measured", "held", "estimate"])
    if results.empty:
        return "No sample was drawn after a result had come, so there is nothing to score.", ""
    measured = results["measured"]
    inside = measured.between(results["lower"], results["upper"]).mean()
    words = (
        f"Over {count(len(results), 'result')}, the mean absolute error is "
        f"{(results['estimate'] - measured).abs().mean():.4g}, against "
        f"{(results['held'] - measured).abs().mean():.4g} for holding the last result. "
        f"The band held {inside:.0%}."
    )
    return words, band_warning(inside, level, len(results))
