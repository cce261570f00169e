"""How often 90% intervals hold the truth, on the scoreboard's data: python bands.py DATA."""

import sys
from pathlib import Path

import numpy as np
from scoreboard.tracks import load_tasks, rows

from streamrbf import RBFRegressor

LEVEL = 0.9


def one_step(task):
    model, (features, y), hits = RBFRegressor(), task.lagged(), []
    for x, target in zip(rows(features), y.tolist(), strict=True):
        hits.append(target in model.predict_one(x, with_interval=True, level=LEVEL))
        model.learn_one(x, target)
    print(f"{task.key:30}coverage {np.mean(hits[task.warm_up :]):.3f}")


if __name__ == "__main__":
    for task in load_tasks(Path(sys.argv[1]), "one_step/"):
        one_step(task)
