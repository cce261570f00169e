"""Run a soft sensor over a log, and score it."""

import numpy as np
import pandas as pd

from streamrbf import SoftSensor
from streamrbf.cli.messages import count
from streamrbf.cli.models import count_or_duration
from streamrbf.cli.reading import Log


def without_lab_columns(log: Log) -> pd.DataFrame:
    """Leave out the sparse columns: other lab results were not known yet on their own rows."""
    filled = log.inputs.count()
    unlabelled = log.inputs[log.target.isna()]
    # A sensor has readings between the samples too.
    between = unlabelled.count() > 0 if len(unlabelled) > len(log.values) / 4 else True
    return log.inputs.loc[:, (filled >= filled.max() / 2) & between]


def arrival_rows(log: Log, delay: str) -> np.ndarray:
    """Return, for each row, the first row that may use its result."""
    rows, late = np.arange(len(log.values)), count_or_duration(delay)
    if isinstance(late, float) and 0 <= late < np.inf:
        return rows + max(int(np.ceil(min(late, len(rows)))), 1)
    duration = pd.to_timedelta(late, errors="coerce") if isinstance(late, str) else pd.NaT
    if not duration >= pd.Timedelta(0):
        raise ValueError(f"--delay is a count of rows or a duration such as 90min, not {delay!r}.")
    if not isinstance(log.times, pd.DatetimeIndex):
        raise ValueError(f"--delay {delay} needs dates and times. Give --time, or a count of rows.")
    return np.maximum(log.times.searchsorted(log.times + duration), rows + 1)


def estimate(log: Log, readings: pd.DataFrame, due: np.ndarray, level: float) -> pd.DataFrame:
    labels, late = log.target.to_numpy(), due - np.arange(len(due))
    sensor = SoftSensor(max_delay=int(late.max()))
    table = sensor.run(readings, labels, delay=late, with_interval=True, level=level)
    table.iloc[: due[~np.isnan(labels)][0]] = np.nan  # No result has come yet.
    if log.times is None:
        table.insert(0, "row", np.arange(1, len(table) + 1))
    else:
        table.insert(0, "time", log.times)
    return table.assign(measured=labels)


def score(table: pd.DataFrame, due: np.ndarray) -> str:
    sampled = np.flatnonzero(table["measured"].notna())
    results = table.iloc[sampled]
    latest = np.searchsorted(due[sampled], sampled, side="right") - 1
    held = results["measured"].to_numpy()[latest[latest >= 0]]
    results = results[latest >= 0]
    if results.empty:
        return "No sample was drawn after a result had come, so there is nothing to score."
    measured = results["measured"]
    inside = measured.between(results["lower"], results["upper"]).mean()
    return (
        f"Over {count(len(results), 'result')}, the mean absolute error is "
        f"{(results['estimate'] - measured).abs().mean():.4g}, against "
        f"{(held - measured).abs().mean():.4g} for holding the last result. "
        f"The band held {inside:.0%}."
    )
