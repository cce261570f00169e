"""Run a forecaster over a log: its next forecasts, and how it did on the way."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamrbf import Fleet, RBFForecaster
from streamrbf.backtesting import MAX_HORIZON, Backtest, replay
from streamrbf.cli import models
from streamrbf.cli.backtests import spread
from streamrbf.cli.checkpoints import Saved
from streamrbf.cli.messages import count, say
from streamrbf.cli.reading import Log, ReadOptions
from streamrbf.cli.reading.columns import find_column, find_inputs
from streamrbf.cli.reading.log import label_of, log_of, read_table
from streamrbf.cli.resuming import rows_learned
from streamrbf.cli.times_ahead import as_learned, as_logged

_MOST_BACKTESTED = 12  # Keys.
_MOST_ALERTS = 20


@dataclass(frozen=True)
class Question:
    horizon: int | None
    level: float
    quantiles: list[float]
    limits: dict[str, float]  # By side: above or below.
    is_open: bool = False  # Whether each sensor goes only as far as its inputs are filled in.


@dataclass(frozen=True)
class SensorForecast:
    """One sensor's readings by time or row, its forecasts, and its backtest if it has one."""

    key: str | None
    model: RBFForecaster
    readings: pd.Series
    xs: dict[Any, np.ndarray] | None
    forecasts: pd.DataFrame
    backtest: Backtest | None


def read_quantiles(text: str | None) -> list[float]:
    levels = pd.to_numeric(text.split(",") if text else [], errors="coerce")
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"--quantiles takes shares between 0 and 1, as in 0.1,0.9, not {text!r}.")
    return sorted(set(levels.tolist()))


def read(
    path: Path, options: ReadOptions, saved: Saved, known_ahead: list[str]
) -> tuple[Log, list[str] | None]:
    """Return the log, and the names of the inputs that were said to be known ahead."""
    table, model = read_table(path, options), saved.model
    names, learned = table.names, [] if model is None else models.input_names(model)
    target, ahead = find_column(options.target, names, "--target"), find_inputs(known_ahead, names)
    had = [] if model is None else learned + models.names_ahead(model)
    inputs = dict.fromkeys(ahead + find_inputs(options.inputs or map(str, had), names))
    log = log_of(table, options, [target, *inputs])
    saved.check_target(str(log.target.name), names)
    models.check_inputs(learned, list(log.inputs))
    if model is not None and log.times is not None:
        log = replace(log, times=as_learned(log.times, models.last_time(model), options.zone))
    return log, [label_of(names, at) for at in ahead] or None


def run(model: Any, log: Log, asked: Question) -> tuple[pd.DataFrame, list[SensorForecast]]:
    """Return all forecasts, and the sensors that were backtested.

    The last rows, whose target is still empty, are not learned: they are the steps to come.
    """
    groups = np.zeros(len(log.blank)) if log.keys is None else log.keys.codes
    coming = pd.Series(log.blank[::-1]).groupby(groups[::-1]).cummin().to_numpy()[::-1]
    past, future = log.rows(~coming), log.rows(coming)
    if asked.horizon is None and models.names_ahead(model) and coming.any():
        asked = replace(asked, horizon=_steps_ahead(log, coming, groups), is_open=True)
    asked = replace(asked, horizon=asked.horizon or models.pattern_of(model).horizon)
    if log.keys is not None:
        return _run_fleet(model, past, future, asked)
    if model.n_steps:
        learned = rows_learned(model, past.target.to_numpy(), past.times)
        new = count(len(past.values) - learned, "new row")
        say(f"The saved model has learned {learned:,} of these rows, which leaves {new}.")
    sensor = _look_ahead(None, model, past, future, asked)
    return sensor.forecasts, [sensor]


def _steps_ahead(log: Log, coming: np.ndarray, groups: np.ndarray) -> int:
    """Return the most steps that a sensor's rows go on after its last reading."""
    steps = int(pd.Series(coming).groupby(groups).sum().max())
    if log.times is not None and log.step:
        times = pd.Series(log.times)
        spans = times.groupby(groups).max() - times.where(~coming).groupby(groups).max()
        steps = max(steps, round(spans.max() / log.step))
    return min(steps, MAX_HORIZON)


def _run_fleet(
    fleet: Fleet, log: Log, future: Log, asked: Question
) -> tuple[pd.DataFrame, list[SensorForecast]]:
    """Forecast each key of the file. A few, spread over them all, are backtested on copies."""
    assert log.keys is not None
    rows_of = log.values.groupby(log.keys, observed=True).indices
    rows_ahead = future.values.groupby(future.keys, observed=True).indices
    keys, sensors = sorted(rows_of), []

    def future_of(key: str) -> Log:
        return future.rows(rows_ahead.get(key, np.arange(0)))

    for key in (keys[at] for at in spread(len(keys), _MOST_BACKTESTED)):
        model = fleet[key] if key in fleet else copy.deepcopy(fleet.model)
        sensors.append(_look_ahead(key, model, log.rows(rows_of[key]), future_of(key), asked))
    if len(sensors) < len(keys):
        say(f"The backtest and the report cover {len(sensors)} of the {len(keys):,} keys.")

    values, new = log.target.to_numpy(), np.ones(len(log.values), bool)
    if log.times is None or models.last_time(fleet) is None:  # Else members skip old times.
        for key in filter(fleet.__contains__, keys):
            new[rows_of[key][: rows_learned(fleet[key], values[rows_of[key]], None)]] = False
    inputs = log.inputs[new] if log.inputs.shape[1] else None
    fleet.learn(log.keys[new], values[new], inputs, None if log.times is None else log.times[new])
    xs = None
    if names := models.names_ahead(fleet):
        each = [_inputs_ahead(fleet[key], future_of(key), asked) for key in keys]
        xs = {name: np.array([own[name] for own in each if own]) for name in names}
    table = fleet.forecast_frame(asked.horizon, xs, asked.level, keys)
    table = table.assign(**_further_columns(fleet, asked, xs=xs, keys=keys))
    table = table[_is_given(xs, asked, len(table))].reset_index(drop=True)
    has_reading = table["key"].isin(log.keys[log.target.notna().to_numpy()].unique())
    table.loc[models.is_blind(table["forecast"], table["upper"], has_reading), "forecast"] = np.nan
    if log.times is None or "time" not in table or table["time"].isna().all():
        return table.drop(columns="time", errors="ignore"), sensors
    step = log.step or fleet[table["key"][table["time"].first_valid_index()]].step
    table["time"] = as_logged(pd.Index(table["time"]), log.times, step)
    return table.drop(columns="step"), sensors


def _look_ahead(
    key: str | None, model: RBFForecaster, log: Log, future: Log, asked: Question
) -> SensorForecast:
    """Teach the model the rows that are new to it, scoring it as it learns."""
    readings, times, horizon, backtest = log.target, log.times, asked.horizon, None
    learned = rows_learned(model, readings.to_numpy(), times)
    new, target = log.values.iloc[learned:], readings.name
    t = None if times is None else times[learned:]
    if len(new) > 1:
        warm_up = 0 if model.n_steps else None
        backtest = replay(
            model, new, horizon, t=t, target=target, level=asked.level, warm_up=warm_up
        )
    elif len(new):
        model.learn_many(new, t=t, target=target)
    xs = _inputs_ahead(model, future, asked)
    bands = model.forecast_interval(horizon, xs, asked.level)
    if times is None or model.step is None:
        table = pd.DataFrame({"step": range(1, len(bands) + 1)})
    else:
        table = pd.DataFrame({"time": _times_ahead(model, horizon, times)})
    table = table.assign(
        forecast=model.forecast(horizon, xs),
        lower=[band.lower for band in bands],
        upper=[band.upper for band in bands],
        **_further_columns(model, asked, xs=xs),
    )
    table = table[_is_given(xs, asked, len(table))]
    readings = readings if times is None else readings.set_axis(times)
    backtest = backtest if backtest and backtest.table["n"].any() else None
    return SensorForecast(key, model, readings, xs, table, backtest)


def _times_ahead(model: RBFForecaster, horizon: int | None, like: pd.Index) -> pd.Index:
    return as_logged(pd.Index(model.forecast_times(horizon)), like, model.step)


def _inputs_ahead(
    model: RBFForecaster, future: Log, asked: Question
) -> dict[Any, np.ndarray] | None:
    if not (names := models.names_ahead(model)):
        return None
    given, wanted, reach = future.values[names], pd.RangeIndex(asked.horizon), 0.5
    if future.times is not None and model.step is not None:
        wanted = _times_ahead(model, asked.horizon, future.times)
        given, reach = given.set_axis(future.times), model.step / 2
    table = given.reindex(wanted, method="nearest", tolerance=reach)
    if table.iloc[-1].isna().all() and not (asked.is_open and len(given)):
        raise ValueError(
            f"{names} must be filled in up to step {asked.horizon}, on rows whose target is still "
            f"empty, and there are {count(len(given), 'such row')}. Add rows, or lower --horizon."
        )
    return {name: table[name].to_numpy() for name in names}


def _is_given(xs: dict[Any, np.ndarray] | None, asked: Question, rows: int) -> np.ndarray:
    """Mark the steps up to the last one for which an input is filled in."""
    if not (xs and asked.is_open):
        return np.ones(rows, dtype=bool)
    known: Any = ~np.isnan(list(xs.values())).all(axis=0)
    return np.logical_or.accumulate(known[..., ::-1], axis=-1)[..., ::-1].ravel()


def _further_columns(model: Any, asked: Question, **given: Any) -> dict[str, np.ndarray]:
    columns = {}
    if asked.quantiles:
        bands = model.forecast_quantiles(asked.quantiles, asked.horizon, **given)
        columns = {f"q{q:g}": bands[..., at, :].ravel() for at, q in enumerate(asked.quantiles)}
    for side, limit in asked.limits.items():
        chances = model.chance(**{side: limit}, horizon=asked.horizon, **given)
        columns[f"chance_{side}"] = chances.ravel()
    return columns


def alerts(table: pd.DataFrame, asked: Question) -> Iterator[str]:
    """Say when each limit is more likely than not to have been passed."""
    for side, limit in asked.limits.items():
        chances = table[f"chance_{side}"]
        likely = table[chances >= 0.5]
        firsts = likely.drop_duplicates("key") if "key" in table else likely[:1]
        for row in firsts[:_MOST_ALERTS].to_dict("records"):
            sensor = repr(row["key"]) if "key" in row else "it"
            when = row["time"] if "time" in row else f"step {row['step']}"
            yield f"Alert: {sensor} is likely to be {side} {limit:g} by {when}."
        if len(firsts) > _MOST_ALERTS:
            yield f"So are {len(firsts) - _MOST_ALERTS:,} more."
        elif firsts.empty:
            yield f"The chance of a reading {side} {limit:g} is {chances.max():.0%}."
