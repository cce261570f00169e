"""The scores with each part switched off in turn: python ablation.py DATA.

Each task is run from five starting rows, because a single run is too noisy to rank small gains.
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
from scoreboard.tracks import HERE, HORIZON, forecast, load_tasks, one_step, rmse

from streamrbf import RBFForecaster, RBFRegressor

STARTS = (0, 7, 19, 31, 53)
FIRST_ORDER = ("persistence", "river LinearRegression", "river RBFSampler", "vw")
PARTS = {
    "nothing": {},
    "units": {"max_units": 0},
    "growth and pruning": {"growth": False},
    "k-means": {"centers": "fixed"},
    "width learning": {"widths": "fixed"},
    "tracking": {"tracking": False},
    "robustness": {"robust": False},
    "linear path": {"trend": "constant"},
}
KAFBOX = {"lorenz": -56.82, "mackey_glass30": -45.61, "santafe_laser": 15.83}  # In dB.
LEAN = {"horizon": 12, "period": False, "lags": 1, "max_units": 0, "history": 128, "knots": 3}
FORECASTERS = {"default": {}, "no units": {"max_units": 0}, "lean": LEAN}


def ratios(tasks, peers, prefix, **settings):
    for task in tasks:
        features, y = task.lagged()
        best = min(v for name, v in peers[task.key].items() if v and name.startswith(prefix))
        errors = []
        for start in STARTS:
            predictions = RBFRegressor(**settings).run(features.to_numpy()[start:], y[start:])
            errors.append(rmse(predictions[task.warm_up - start :], y[task.warm_up :]))
        yield statistics.geometric_mean(errors) / best


def main(data):
    tasks = list(load_tasks(Path(data), "one_step/"))
    peers = json.loads((HERE / "peers.json").read_text())
    print("| Switched off | RLS mean | RLS worst | LMS mean | LMS worst |\n|---|---|---|---|---|")
    for part, settings in PARTS.items():
        cells = []
        for prefix, solver in (("", {}), (FIRST_ORDER, {"solver": "lms", "max_units": 32})):
            found = list(ratios(tasks, peers, prefix, **solver | settings))
            cells += [statistics.geometric_mean(np.maximum(found, 0.1)), max(found)]
        print(f"| {part} | " + " | ".join(f"{cell:.3f}" for cell in cells) + " |", flush=True)
    for task in tasks:
        if task.name in KAFBOX:
            decibels = 20 * np.log10(one_step(task, RBFRegressor(max_units=96)))
            print(f"{task.name} with 96 units: {decibels:.1f} dB, KAFBOX {KAFBOX[task.name]} dB")
    for name, settings in FORECASTERS.items():
        found = []
        for task in load_tasks(Path(data), "forecast/"):
            model = RBFForecaster(**{"horizon": HORIZON, "period": task.period} | settings)
            found.append(forecast(task, model) / min(filter(None, peers[task.key].values())))
        print(f"forecaster, {name}: {statistics.geometric_mean(found):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
