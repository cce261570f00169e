"""Well-trained models with default settings, and the error of their next 200 steps.

`python -m tests.formats.veterans` adds them to the present format's folder, as pickles. Run it
once, with the release that fixes that format.
"""

import datetime as dt
import gzip
import json
import math
import pickle
from pathlib import Path

import numpy as np

import streamrbf as rbf

HERE = Path(__file__).parent
TRAINED, SCORED = 2600, 200
START = dt.datetime(2024, 1, 1)


def noise(t, seed=0):
    """Roughly normal, and a formula so that no library's generator can change it."""
    return sum(math.sin((t + 0.1 * seed + k) ** 2 * 1.7) for k in (0.0, 0.3, 0.7)) / 1.22


def plant(t):
    x = {"a": math.sin(t / 7) + 0.3 * noise(t, 1), "b": 50 + 10 * noise(t, 2)}
    return x, math.sin(2 * x["a"]) + x["b"] / 20 + 0.05 * noise(t)


def load(t, phase=0):
    cycle = math.sin(math.pi * (t + phase) / 12)
    return 100 + 20 * cycle * (0.5 if t // 24 % 7 > 4 else 1) + 5 * math.sin(t / 90) + noise(t)


def regress(model, t):
    x, y = plant(t)
    error = abs(model.predict_one(x) - y)
    model.learn_one(x, y)
    return error


def regress_late(model, t):
    (x, y), (old, label) = plant(t), plant(t - 3)
    error = abs(model.predict_one(x | {"tick": t}) - y)
    if t >= 3:
        model.learn_one(old | {"tick": t - 3}, label)
    return error


def regress_two(model, t):
    x, y = plant(t)
    targets = {"y": y, "half square": y * y / 2}
    errors = [abs(value - targets[name]) for name, value in model.predict_one(x).items()]
    model.learn_one(x, targets)
    return sum(errors)


def classify(model, t):
    x, y = plant(t)
    label = "low" if y < 2 else "fine" if y < 3 else "high"
    miss = 1 - model.predict_proba_one(x).get(label, 0.0)
    model.learn_one(x, label)
    return miss


def transform(model, t):
    uncovered = 1 - max(model.transform_one(plant(t)[0]).values(), default=0)
    model.learn_one(plant(t)[0])
    return uncovered


def detect(model, t):
    """Return a healthy sample's score over that of a faulty one."""
    x, y = plant(t)
    healthy, faulty = (model.score_one(x | {"y": y + fault}) for fault in (0, 3))
    model.learn_one(x | {"y": y})
    return healthy / (faulty or 1)


def forecast(model, t):
    pump = [float(noise(step, 3) > 0) for step in range(t, t + 25)]
    flow = [load(t + step) + 8 * on for step, on in enumerate(pump)]
    model.learn_one(flow[0], {"pump": pump[0]}, START + dt.timedelta(hours=t))
    path = model.forecast(24, [{"pump": on} for on in pump[1:]])
    return np.abs(np.subtract(path, flow[1:])).mean()


def forecast_fleet(model, t):
    model.learn(["one", "two"], [load(t), load(t, 5)])
    actual = [[load(t + step, phase) for step in range(1, 25)] for phase in (0, 5)]
    return np.abs(model.forecast(24) - actual).mean()


def sense(model, t):
    def quality(tick):
        return plant(tick - 4)[1] + tick / 1500

    error = abs(model.observe(plant(t)[0], t=START + dt.timedelta(minutes=t)) - quality(t))
    if t >= 30 and t % 5 == 0:
        model.label(quality(t - 30), t=START + dt.timedelta(minutes=t - 30))
    return error


def identify(model, t):
    def level(tick):
        return sum(0.5**lag * math.tanh(noise((tick - lag) // 3, 4)) for lag in range(12))

    moves = [{"u": noise(tick // 3, 4)} for tick in range(t, t + 5)]
    error = abs(model.simulate(moves)[-1] - level(t + 4)) if t >= TRAINED else 0.0
    error += abs(model.predict_one(moves[0]) - level(t))
    model.learn_one(level(t) + 0.03 * noise(t), moves[0])
    return error


def watch(model, t):
    """A fault sets in half way. The floor allows for a few more wrong rows."""
    (x, y), faulty = plant(t), t >= TRAINED + SCORED // 2
    model.observe(x | {"y": y + 3 * faulty})
    return 0.1 + (model.alarm != faulty)


def steer(control, t):
    setpoint = math.sin(t // 20)
    u = control.step(setpoint)["u"] if t >= TRAINED - 50 else noise(t // 3, 4) / 2
    control.plant.learn_one(y := 2 * u + 0.05 * noise(t), {"u": u})
    return abs(y - setpoint)


VETERANS = {
    "rls": (rbf.RBFRegressor, regress),
    "lms": (lambda: rbf.RBFRegressor(solver="lms"), regress),
    "late": (
        lambda: rbf.SlidingWindow(2, [3], clock="tick", max_delay=20) | rbf.RBFRegressor(),
        regress_late,
    ),
    "multi": (rbf.RBFMultiRegressor, regress_two),
    "classifier": (rbf.RBFClassifier, classify),
    "features": (rbf.RBFFeatures, transform),
    "detector": (rbf.RBFAnomalyDetector, detect),
    "forecaster": (lambda: rbf.RBFForecaster(period="24h", known_ahead="pump"), forecast),
    "fleet": (lambda: rbf.Fleet(rbf.RBFForecaster()), forecast_fleet),
    "sensor": (lambda: rbf.SoftSensor(max_delay=100, memory=300), sense),
    "narx": (rbf.NARX, identify),
    "monitor": (rbf.Monitor, watch),
    "controller": (lambda: rbf.Controller(rbf.NARX(1, 2), {"u": (-1, 1)}), steer),
}


def unpickled(version, name):
    return pickle.loads(gzip.decompress((HERE / str(version) / f"{name}.pickle.gz").read_bytes()))


def next_error(name, model):
    return float(np.mean([VETERANS[name][1](model, t) for t in range(TRAINED, TRAINED + SCORED)]))


if __name__ == "__main__":
    folder, errors = HERE / str(rbf.RBFRegressor().__getstate__()["format"]), {}
    for name, (make, step) in VETERANS.items():
        model = make()
        for t in range(TRAINED):
            step(model, t)
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        errors[name] = next_error(name, model)
    (folder / "errors.json").write_text(json.dumps(errors, indent=1) + "\n")
