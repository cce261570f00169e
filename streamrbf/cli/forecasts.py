"""Run a forecaster over a log: its next forecasts, and how it did on the way."""

import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamrbf import Fleet, RBFForecaster
from streamrbf.backtesting import Backtest, replay
from streamrbf.cli.messages import count, say
from streamrbf.cli.models import is_blind, last_time
from streamrbf.cli.reading import Log
from streamrbf.cli.resuming import rows_learned
from streamrbf.cli.times_ahead import as_logged

_MOST_BACKTESTED = 12  # Keys.


@dataclass(frozen=True)
class SensorForecast:
    """One sensor's readings by time or row, its forecasts, and its backtest if it has one."""

    key: str | None
    readings: pd.Series
    forecasts: pd.DataFrame
    backtest: Backtest | None


Result = tuple[
    pd.DataFrame, list[SensorForecast]
]  # All forecasts, and the sensors that were backtested.


def forecast_sensor(model: RBFForecaster, log: Log, horizon: int, level: float) -> Result:
    if model.n_steps:
        learned = rows_learned(model, log.target.to_numpy(), log.times)
        new = count(len(log.values) - learned, "new row")
        say(f"The saved model has learned {learned:,} of these rows, which leaves {new}.")
    sensor = _look_ahead(None, model, log.values, log.times, horizon, level)
    return sensor.forecasts, [sensor]


def forecast_fleet(fleet: Fleet, log: Log, horizon: int, level: float) -> Result:
    """Forecast each key of the file. A few, spread over them all, are backtested on copies."""
    assert log.keys is not None
    rows_of = log.values.groupby(log.keys, observed=True).indices
    keys, sensors = sorted(rows_of), []
    for key in (keys[at] for at in _spread(len(keys), _MOST_BACKTESTED)):
        model, rows = fleet[key] if key in fleet else copy.deepcopy(fleet.model), rows_of[key]
        times = None if log.times is None else log.times[rows]
        sensors.append(_look_ahead(key, model, log.values.iloc[rows], times, horizon, level))
    if len(sensors) < len(keys):
        say(f"The backtest and the report cover {len(sensors)} of the {len(keys):,} keys.")

    values, new = log.target.to_numpy(), np.ones(len(log.values), bool)
    if log.times is None or last_time(fleet) is None:  # Else members skip old times.
        for key in filter(fleet.__contains__, keys):
            new[rows_of[key][: rows_learned(fleet[key], values[rows_of[key]], None)]] = False
    inputs = log.inputs[new] if log.inputs.shape[1] else None
    fleet.learn(log.keys[new], values[new], inputs, None if log.times is None else log.times[new])
    table = fleet.forecast_frame(horizon, level=level, keys=keys)
    has_reading = table["key"].isin(log.keys[log.target.notna().to_numpy()].unique())
    table.loc[is_blind(table["forecast"], table["upper"], has_reading), "forecast"] = np.nan
    if log.times is None or "time" not in table or table["time"].isna().all():
        return table.drop(columns="time", errors="ignore"), sensors
    step = log.step or fleet[table["key"][table["time"].first_valid_index()]].step
    table["time"] = as_logged(pd.Index(table["time"]), log.times, step)
    return table.drop(columns="step"), sensors


def _spread(length: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, most).round().astype(int))


def _look_ahead(
    key: str | None,
    model: RBFForecaster,
    values: pd.DataFrame,
    times: pd.Index | None,
    horizon: int,
    level: float,
) -> SensorForecast:
    """Teach the model the rows that are new to it, scoring it as it learns."""
    readings, backtest = values.iloc[:, 0], None
    learned = rows_learned(model, readings.to_numpy(), times)
    new, target = values.iloc[learned:], readings.name
    t = None if times is None else times[learned:]
    if len(new) > 1:
        warm_up = 0 if model.n_steps else None
        backtest = replay(model, new, horizon, t=t, target=target, level=level, warm_up=warm_up)
    elif len(new):
        model.learn_many(new, t=t, target=target)
    return SensorForecast(
        key,
        readings.reset_index(drop=True) if times is None else readings.set_axis(times),
        _next_forecasts(model, times, horizon, level),
        backtest if backtest and backtest.table["n"].any() else None,
    )


def _next_forecasts(
    model: RBFForecaster, times: pd.Index | None, horizon: int, level: float
) -> pd.DataFrame:
    if times is None or model.step is None:
        table = pd.DataFrame({"step": range(1, horizon + 1)})
    else:
        ahead = pd.Index(model.forecast_times(horizon))
        table = pd.DataFrame({"time": as_logged(ahead, times, model.step)})
    bands = model.forecast_interval(horizon, level=level)
    return table.assign(
        forecast=model.forecast(horizon),
        lower=[band.lower for band in bands],
        upper=[band.upper for band in bands],
    )


def pooled(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Join several sensors' backtests, with each forecast counting once."""
    rows = pd.concat(tables)
    rows = rows[rows["n"] > 0]
    columns = ["mae", "persistence_mae", "coverage"]
    sums = rows[columns].mul(rows["n"], axis=0).groupby("step").sum()
    means = sums.div(rows["n"].groupby("step").sum(), axis=0)
    return means.assign(skill=1 - means["mae"] / means["persistence_mae"])


def backtest_lines(table: pd.DataFrame, level: float) -> list[str]:
    """A few of a backtest's steps, as the lines of a table."""
    shown = table.iloc[_spread(len(table), 4)]
    lines = [
        f"{'step':>6} {'error':>11} {'persistence':>12} {'skill':>7}  in {100 * level:g}% band"
    ]
    for row in shown.itertuples():
        skill = f"{row.skill:.0%}" if np.isfinite(row.skill) else "-"
        errors = f"{row.mae:>11.4g} {row.persistence_mae:>12.4g}"
        lines.append(f"{row.Index:>6} {errors} {skill:>7} {row.coverage:>12.0%}")
    return lines
