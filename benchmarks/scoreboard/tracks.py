"""The five protocols. A model only ever sees what a live system would know at that moment."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

HERE = Path(__file__).parent
HORIZON = 24
MAX_ROWS = 20_000
TRAIN_SHARE = 0.7
Row = dict[str, float]


@dataclass
class Task:
    """One data set under one protocol."""

    track: str
    name: str
    folder: Path
    target: str
    inputs: list[str] = field(default_factory=list)
    lags: int = 4
    period: int | None = None
    label_every: int = 1
    label_delay: int = 0
    first_row: int = 0

    def __post_init__(self) -> None:
        frame = pd.read_csv(self.folder / f"{self.name}.csv.gz")
        frame = frame.iloc[self.first_row : self.first_row + MAX_ROWS]
        self.y = frame[self.target].to_numpy()
        self.u = frame[self.inputs].astype(float).reset_index(drop=True)
        self.warm_up = min(1000, len(frame) // 5)

    @property
    def key(self) -> str:
        return f"{self.track}/{self.name}"

    def lagged(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return y(t-1..t-lags) and u(t..t-lags+1) as features, and y(t) as the target."""
        y = pd.Series(self.y, dtype=float)
        columns = {f"y_{k}": y.shift(k) for k in range(1, self.lags + 1)}
        columns |= {f"{c}_{k}": self.u[c].shift(k) for c in self.inputs for k in range(self.lags)}
        return pd.DataFrame(columns).iloc[self.lags :], y.to_numpy()[self.lags :]


def load_tasks(folder: Path, pattern: str = "") -> Iterator[Task]:
    """Yield the tasks whose key holds the pattern. The folder has a NAME.csv.gz for each."""
    for spec in json.loads((HERE / "tasks.json").read_text()):
        if pattern in f"{spec['track']}/{spec['name']}":
            yield Task(folder=folder, **spec)


def rows(frame: pd.DataFrame) -> list[Row]:
    return frame.to_dict("records")


def rmse(predicted: Any, actual: np.ndarray) -> float:
    """Score the rows whose true value is known. A non-finite prediction scores infinity."""
    error = (np.asarray(predicted, dtype=float) - actual)[np.isfinite(actual)]
    return float(np.sqrt(np.mean(error**2))) if np.isfinite(error).all() else np.inf


def predict_then_learn(model: Any, xs: list[Row], ys: list[Any]) -> list[Any]:
    predictions = []
    for x, y in zip(xs, ys, strict=True):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
    return predictions


def one_step(task: Task, model: Any) -> float:
    """RMSE of predict-then-learn; every model gets the same lag features."""
    features, y = task.lagged()
    predictions = predict_then_learn(model, rows(features), y.tolist())
    return rmse(predictions[task.warm_up :], y[task.warm_up :])


def soft_sensor(task: Task, model: Any) -> float:
    """RMSE of the estimate at every tick, when only some ticks get a label, and that late."""
    estimates = []
    for t, x in enumerate(rows(task.u)):
        sampled = t - task.label_delay
        if sampled >= 0 and sampled % task.label_every == 0 and np.isfinite(task.y[sampled]):
            model.label(float(task.y[sampled]), t=sampled)
        estimates.append(model.observe(x, t=t))
    return rmse(estimates[task.warm_up :], task.y[task.warm_up :])


def forecast(task: Task, model: Any) -> float:
    """MAE over steps 1..24 from every origin: learn y(t), then forecast y(t+1..t+24)."""
    forecasts = []
    for t, y in enumerate(task.y[:-HORIZON].astype(float).tolist()):
        model.learn_one(y)
        if t >= task.warm_up:
            forecasts.append(model.forecast(HORIZON))
    actual = sliding_window_view(task.y[task.warm_up + 1 :].astype(float), HORIZON)
    error = np.abs(np.array(forecasts, dtype=float) - actual)[np.isfinite(actual)]
    return float(error.mean()) if np.isfinite(error).all() else np.inf


def simulate(task: Task, model: Any) -> float:
    """RMSE of a free run over the last 30%, from the inputs alone, after one pass of learning."""
    split = int(TRAIN_SHARE * len(task.y))
    for x, y in zip(rows(task.u[:split]), task.y[:split].astype(float).tolist(), strict=True):
        model.learn_one(y, x)
    return rmse(np.ravel(model.simulate(task.u[split:])), task.y[split:])


def classify(task: Task, model: Any) -> float:
    """Error rate of predict-then-learn."""
    labels = task.y.tolist()
    predictions = predict_then_learn(model, rows(task.u), labels)
    wrong = [p != y for p, y in zip(predictions, labels, strict=True)]
    return float(np.mean(wrong[task.warm_up :]))


TRACKS: dict[str, Callable[[Task, Any], float]] = {
    track.__name__: track for track in (one_step, soft_sensor, forecast, simulate, classify)
}
