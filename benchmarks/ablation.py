"""The scores with each mechanism switched off in turn: python ablation.py DATA STREAMS.

Each task is run from three starting rows, because a single run is too noisy to rank small gains.
A mechanism that has no setting is switched off by a constant, which means compiling afresh.
"""

import importlib
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scoreboard.tracks import HERE, load_tasks, one_step, rmse

from streamrbf import RBFRegressor

STARTS = (0, 7, 19)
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
CONSTANTS = {
    "fast weights": ("tracking", "FAST_STEP", 0.0),
    "tracking line": ("tracking", "LINE_STEP", 0.0),
    "neighbors": ("neighbors", "SEARCHED", 0),
    "new regimes": ("review", "CLEARLY", 1e100),
    "leaning on the line": ("forward", "STRANGE", 1e300),
    "allowance for curves": ("spread", "CURVE", 0.0),
    "spared rows": ("memory", "SPARED_SHARE", 0.0),
    "varied candidates": ("growth", "JITTER", 0.0),
    "rehearsal": ("step", "REHEARSALS", 0),
}
KAFBOX = {"lorenz": -56.82, "mackey_glass30": -45.61, "santafe_laser": 15.83}  # In dB.


def problems(data, streams, prefix):
    """Yield each one's group, inputs, targets, first scored row, and best peer's error."""
    peers = json.loads((HERE / "peers.json").read_text())
    for task in load_tasks(data, "one_step/"):
        features, y = task.lagged()
        best = min(v for name, v in peers[task.key].items() if v and name.startswith(prefix))
        yield "one step", features.to_numpy(), y, task.warm_up, best
    for key, errors in json.loads((HERE / "streams_peers.json").read_text()).items():
        if key.startswith("regress"):
            X = pd.read_csv(streams / f"{key.replace('/', '_')}.csv.gz")
            y, best = X.pop("target"), min(v for k, v in errors.items() if k.startswith("river"))
            yield "streams", X.to_numpy(float), y.to_numpy(float), len(y) // 10, best


def scores(data, streams, settings, constant=None):
    if constant:
        module, name, value = constant
        setattr(importlib.import_module(f"streamrbf.network.{module}"), name, value)
    cells = []
    for prefix, solver in (("", {}), (FIRST_ORDER, {"solver": "lms"})):
        ratios = {"one step": [], "streams": []}
        for group, X, y, first, best in problems(data, streams, prefix):
            budget = {"max_units": 32} if solver and group == "one step" else {}
            for start in STARTS:
                predictions = RBFRegressor(**solver | budget | settings).run(X[start:], y[start:])
                ratios[group].append(max(rmse(predictions[first - start :], y[first:]) / best, 0.1))
        cells += map(statistics.geometric_mean, ratios.values())
    return " | ".join(f"{cell:.3f}" for cell in cells)


def main(data, streams):
    print("| Switched off | RLS, one step | RLS, streams | LMS, one step | LMS, streams |")
    for part, settings in PARTS.items():
        print(f"| {part} | {scores(Path(data), Path(streams), settings)} |", flush=True)
    for part, constant in CONSTANTS.items():
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, spawn) as process:
            os.environ["NUMBA_CACHE_DIR"] = cache
            row = process.submit(scores, Path(data), Path(streams), {}, constant).result()
        print(f"| {part} | {row} |", flush=True)
    del os.environ["NUMBA_CACHE_DIR"]
    tasks = list(load_tasks(Path(data), "one_step/"))
    for task in tasks:
        if task.name in KAFBOX:
            decibels = 20 * np.log10(one_step(task, RBFRegressor(max_units=96)))
            print(f"{task.name} with 96 units: {decibels:.1f} dB, KAFBOX {KAFBOX[task.name]} dB")


if __name__ == "__main__":
    main(*sys.argv[1:])
