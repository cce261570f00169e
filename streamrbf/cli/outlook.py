"""Run a forecaster over a log: its next forecasts, and how it did on the way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from streamrbf.backtesting import Backtest, replay
from streamrbf.cli.messages import count, say
from streamrbf.cli.reading import Log
from streamrbf.cli.resuming import rows_learned
from streamrbf.estimators.forecaster import RBFForecaster

_MONTH = pd.Timedelta(days=30.437)


@dataclass(frozen=True)
class Outlook:
    """One sensor's readings by time or step, its forecasts, and its backtest if it has one."""

    key: str | None
    readings: pd.Series
    forecasts: pd.DataFrame
    backtest: Backtest | None


def look_ahead(model: RBFForecaster, log: Log, horizon: int, level: float) -> Outlook:
    """Teach the model the rows that are new to it, scoring it as it learns."""
    learned = rows_learned(model, log.target.to_numpy(), log.times)
    if model.n_steps:
        new = count(len(log.values) - learned, "new row")
        say(f"The saved model has learned {learned:,} of these rows, which leaves {new}.")
    times = None if log.times is None else log.times[learned:]
    backtest = learn_rows(model, log.values.iloc[learned:], times, horizon, level)
    forecasts = next_forecasts(model, log.times, horizon, level)
    return Outlook(None, indexed(log.target, log.times), forecasts, backtest)


def indexed(readings: pd.Series, times: pd.Index | None) -> pd.Series:
    """Without times, steps count up to 0, so that the forecasts' steps follow on."""
    return readings.set_axis(pd.RangeIndex(1 - len(readings), 1) if times is None else times)


def learn_rows(
    model: RBFForecaster, values: pd.DataFrame, times: pd.Index | None, horizon: int, level: float
) -> Backtest | None:
    target = values.columns[0]
    if len(values) < 2:
        model.learn_many(values, t=times, target=target)
        return None
    warm_up = 0 if model.n_steps else None
    backtest = replay(model, values, horizon, t=times, target=target, level=level, warm_up=warm_up)
    return backtest if backtest.table["n"].any() else None


def next_forecasts(
    model: RBFForecaster, times: pd.Index | None, horizon: int, level: float
) -> pd.DataFrame:
    bands = model.forecast_interval(horizon, level=level)
    ahead = None if times is None or model.step is None else _times_ahead(model, times, horizon)
    return pd.DataFrame(
        ({"step": range(1, horizon + 1)} if ahead is None else {"time": ahead})
        | {
            "forecast": model.forecast(horizon),
            "lower": [band.lower for band in bands],
            "upper": [band.upper for band in bands],
        }
    )


def _times_ahead(model: RBFForecaster, times: pd.Index, horizon: int) -> pd.Index:
    """The model's own times ahead, by the calendar for a monthly log, and as round as the log's."""
    ahead = pd.Index(model.forecast_times(horizon))
    recent = times[-100:]
    if not isinstance(recent, pd.DatetimeIndex):
        whole = (recent % 1 == 0).all() and model.step >= 1
        return ahead.round().astype("int64") if whole else ahead.map(lambda t: float(f"{t:.14g}"))
    last, months = pd.Timestamp(model.last_time), model.step / _MONTH
    if months > 0.9 and (recent.is_month_end.all() or recent.day.nunique() == 1):
        offset = pd.offsets.MonthEnd if recent.is_month_end.all() else _months
        return pd.DatetimeIndex([last + offset(round(months) * h) for h in range(1, horizon + 1)])
    for unit in ("D", "h", "min", "s", "ms"):
        if model.step >= pd.Timedelta(1, unit) and (recent.floor(unit) == recent).all():
            return ahead.round(unit)
    return ahead


def _months(number: int) -> pd.DateOffset:
    return pd.DateOffset(months=number)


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
    shown = table.iloc[np.unique(np.linspace(0, len(table) - 1, 4).round().astype(int))]
    lines = [
        f"{'step':>6} {'error':>11} {'persistence':>12} {'skill':>7}  in {100 * level:g}% band"
    ]
    for row in shown.itertuples():
        skill = f"{row.skill:.0%}" if np.isfinite(row.skill) else "-"
        errors = f"{row.mae:>11.4g} {row.persistence_mae:>12.4g}"
        lines.append(f"{row.Index:>6} {errors} {skill:>7} {row.coverage:>12.0%}")
    return lines
