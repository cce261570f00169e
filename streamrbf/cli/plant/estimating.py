"""Run a soft sensor over a plant's rows, and score it."""

import itertools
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
from streamrbf.cli.plant.sampling import seconds, seconds_at

BAND = ["estimate", "lower", "upper"]
REMEMBERED = 500  # Results, by which one that comes again is known.
_FARTHEST = 5  # Steps from a sample to its row.


def is_news(notes: dict[str, Any], sampled: float, value: float) -> bool:
    """Whether a result is new or corrected, and of a running plant. If so, it is noted."""
    known, key = notes.setdefault("results", {}), repr(float(sampled))
    forgotten = len(known) >= REMEMBERED and sampled < float(next(iter(known)))
    if forgotten or known.get(key) == value or was_stopped(notes, sampled):
        return False
    known[key] = value
    if len(known) > REMEMBERED:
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
    sensor, rows = saved.model, new_rows(saved.model, export)
    if sensor is not None and lags and read_lags(lags) != sensor.lags:
        raise ValueError(f"{saved.path} has other --lags, which cannot change. Leave them out.")
    if export.times is None:
        results = results.set_axis(results.index + rows.index[0])
    running, inputs = note_stops(saved.notes, rows), export.inputs
    results = _placed(saved, results.sort_index(), rows.index, delay)
    earlier = results[results["row"] < 0]
    results = results[results["row"] >= 0].drop_duplicates("row", keep="last")
    drawn, due, values = (results[name].to_numpy() for name in ("row", "due", "result"))
    if sensor is None:
        if results.empty:
            raise ValueError("No lab result is from a time when the plant ran and has readings.")
        inputs = inputs if chosen else _without_lab_columns(rows[inputs], drawn)
        sensor = SoftSensor(read_lags(lags))
        sensor = sensor.clone({"max_delay": max(int((due - drawn).max()), sensor.max_delay)})
    say(f"Inputs: {', '.join(map(repr, inputs))}.")
    parts, arrivals = [], earlier["due"].clip(upper=len(rows))
    for start, stop in itertools.pairwise([*sorted({0, *arrivals}), len(rows)]):
        for time, value in earlier["result"][arrivals == start].items():
            take_result(sensor, value, time)
        own = (start <= drawn) & (drawn < stop)
        labels = dict(zip(rows.index[drawn[own]], values[own], strict=True))
        part, runs = rows[inputs].iloc[start:stop], running[start:stop]
        parts.append(run_rows(sensor, part, runs, level, labels, (due - drawn)[own]))
    table, measured = pd.concat(parts), np.full(len(rows) + 1, np.nan)
    # Of the results that have come, the one to hold is that of the latest sample.
    measured[drawn], latest = values, np.full(len(rows) + 1, -1)
    np.maximum.at(latest, due.clip(max=len(rows)), drawn)
    held = measured[np.maximum.accumulate(latest)[:-1]]
    return sensor, table[BAND].assign(measured=measured[:-1], status=table["status"], held=held)


def _placed(
    saved: Saved, results: pd.DataFrame, times: pd.Index, delay: str | None
) -> pd.DataFrame:
    """Return the results that are news, with the `row` of each sample and when each is `due`.

    A row is negative if the saved model has had it.
    """
    step, sampled, moments = saved.notes.get("step", 1.0), seconds(results.index), seconds(times)
    last = seconds_at(saved.model and saved.model.last_time)
    places = pd.Index(np.r_[moments, np.inf])
    rows = places.get_indexer(sampled, "nearest", tolerance=_FARTHEST * step)
    within = (sampled >= moments[:1].sum() - step / 2) & (sampled <= moments[-1:].sum())
    earlier = sampled <= last
    fits = earlier | (within & (rows >= 0))
    if not fits.all():
        say(f"Left out {count((~fits).sum(), 'result')} from outside the time of the readings.")
    rows[earlier] = -1 - np.round((last - sampled[earlier]) / step)
    news = [
        fit and is_news(saved.notes, *pair)
        for fit, *pair in zip(fits, sampled, results["result"], strict=True)
    ]
    results = results.assign(row=rows)[np.array(news, dtype=bool)]
    due = laboratory.arrivals(results, delay, times, results["row"].to_numpy()) if len(times) else 0
    return results.assign(due=np.maximum(due, 0))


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
    if unclear := [name for name in inputs if laboratory.changes_seldom(rows[name])]:
        say(
            f"{unclear} change as seldom as setpoints or lab values. A lab value would make the "
            "estimates look better than they can be live: leave it out with --inputs."
        )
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
