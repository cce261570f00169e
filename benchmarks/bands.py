"""How often 90% intervals hold the truth, on the scoreboard's data: python bands.py DATA."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scoreboard.tracks import HORIZON, load_tasks, rows

from streamrbf import RBFForecaster, RBFRegressor

LEVEL, STEPS = 0.9, (1, 6, 24)
TAIL = (1 - LEVEL) / 2


def one_step(task):
    model, (features, y), hits = RBFRegressor(), task.lagged(), []
    for x, target in zip(rows(features), y.tolist(), strict=True):
        hits.append(target in model.predict_one(x, with_interval=True, level=LEVEL))
        model.learn_one(x, target)
    print(f"{task.key:30}coverage {np.mean(hits[task.warm_up :]):.3f}")


def interval_score(lower, upper, actual):
    return upper - lower + ((lower - actual).clip(0) + (actual - upper).clip(0)) / TAIL


def forecast(task):
    """The peer is persistence, plus the quantiles of its own errors so far at that step."""
    model, y, bands = RBFForecaster(HORIZON, task.period), pd.Series(task.y, dtype=float), []
    for value in y.tolist():
        model.learn_one(value)
        bands.append([(band.lower, band.upper) for band in model.forecast_interval(level=LEVEL)])
    for step in STEPS:
        actual, (lower, upper) = y.shift(-step), np.array(bands)[:, step - 1].T
        errors = (y - y.ffill().shift(step)).expanding()
        peer = [y.ffill() + errors.quantile(share) for share in (TAIL, 1 - TAIL)]
        scored = actual.notna() & (y.index >= task.warm_up)
        ours, theirs = (interval_score(*b, actual)[scored].mean() for b in ((lower, upper), peer))
        coverage = actual.between(lower, upper)[scored].mean()
        print(f"{task.key:30}step {step:2}: coverage {coverage:.3f}, score {ours / theirs:.2f}")


if __name__ == "__main__":
    for task in load_tasks(Path(sys.argv[1]), "one_step/"):
        one_step(task)
    for task in load_tasks(Path(sys.argv[1]), "forecast/"):
        if len(task.y) > 5000:
            forecast(task)
