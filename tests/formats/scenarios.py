"""A small model of each class, and a stream to play to it.

Each step answers before it learns, so a saved model's first answer outlives changes to learning.

`python -m tests.formats.scenarios` writes the present format's folder. Run it once for a new
format, and never again for one that has been released.
"""

import datetime as dt
import json
import math
from pathlib import Path

import numpy as np

import streamrbf
from streamrbf.saving.persistent import FORMAT

HERE = Path(__file__).parent
SAVED_AT = 300
SMALL = {"max_units": 6, "memory": 48}


def sample(t):
    """Return the inputs, target and time of a row. The noise is a formula, so it never changes."""
    x = {"a": math.sin(t / 3), "b": math.cos(t * t)}
    y = math.sin(2 * x["a"]) + x["b"] / 4 + 0.02 * math.sin(t**3)
    return x, y, dt.datetime(2024, 1, 1, tzinfo=dt.UTC) + dt.timedelta(minutes=t)


def regress(model, t):
    x, y, time = sample(t)
    interval = model.predict_one(x | {"at": time}, with_interval=True)
    model.learn_one(x | {"at": time}, y)
    return [interval.lower, interval.upper] if t > 20 else []


def slide(model, t):
    x, y, _ = sample(t)
    features = model.transform_one(x)
    model.learn_one(x, y)
    return list(features.values())


def classify(model, t):
    x, y, _ = sample(t)
    probabilities = model.predict_proba_one(x)
    model.learn_one(x, "high" if y > 0.5 else int(y > -0.5))
    return list(probabilities.values())


def regress_two(model, t):
    x, y, _ = sample(t)
    predictions = model.predict_one(x)
    model.learn_one(x, {"y": y, "square": y * y})
    return list(predictions.values())


def transform(model, t):
    features = model.transform_one(sample(t)[0])
    model.learn_one(sample(t)[0])
    return list(features.values())


def detect(model, t):
    score = model.score_one(sample(t)[0])
    model.learn_one(sample(t)[0])
    return [score]


def forecast(model, t):
    x, y, time = sample(t)
    path = [*model.forecast(), model.forecast_interval()[0].width if t > 20 else 0.0]
    model.learn_one(y, {"b": x["b"]}, time)
    return path


def forecast_fleet(model, t):
    x, y, _ = sample(t)
    paths = model.forecast().ravel().tolist()
    model.learn(["one", "two"], [y, x["a"]])
    return paths


def sense(model, t):
    estimate = model.observe(sample(t)[0], t=sample(t)[2])
    if t >= 10 and t % 2:
        model.label(*sample(t - 10)[1:])
    return [estimate]


def identify(model, t):
    x, y, _ = sample(t)
    path = [model.predict_one(x), *np.ravel(model.simulate([x, x]))] if t >= SAVED_AT else []
    model.learn_one(y, x)
    return path


def watch(model, t):
    return [model.observe(sample(t)[0], sample(t)[2])]


def steer(control, t):
    """The moves are only advice, so that the stream stays the same."""
    moves = control.step(0.5 * math.sin(t)) if t >= SAVED_AT - 1 else {}
    control.plant.learn_one(
        sample(t)[0]["b"] + sample(t - 1)[0]["b"] / 2 + sample(t)[1] / 20, {"b": sample(t)[0]["b"]}
    )
    return list(moves.values())


def controller():
    return streamrbf.Controller(streamrbf.NARX(1, 2, max_units=0, memory=100), {"b": (-1, 1)})


def forecaster():
    return streamrbf.RBFForecaster(3, period=19, input_lags=1, max_units=4, history=100)


SCENARIOS = {
    "RBFRegressor": (lambda: streamrbf.RBFRegressor(solver="lms", **SMALL), regress),
    "pipeline": (
        lambda: streamrbf.SlidingWindow(2, 1, max_delay=5) | streamrbf.RBFRegressor(**SMALL),
        regress,
    ),
    "SlidingWindow": (lambda: streamrbf.SlidingWindow(3, [1, 4]), slide),
    "RBFClassifier": (lambda: streamrbf.RBFClassifier(**SMALL), classify),
    "RBFMultiRegressor": (lambda: streamrbf.RBFMultiRegressor(**SMALL), regress_two),
    "RBFFeatures": (lambda: streamrbf.RBFFeatures(max_units=4), transform),
    "RBFAnomalyDetector": (lambda: streamrbf.RBFAnomalyDetector(4, memory=48), detect),
    "RBFForecaster": (forecaster, forecast),
    "Fleet": (lambda: streamrbf.Fleet(forecaster()), forecast_fleet),
    "SoftSensor": (lambda: streamrbf.SoftSensor(lags=2, max_delay=20, **SMALL), sense),
    "NARX": (lambda: streamrbf.NARX(2, 2, **SMALL), identify),
    "Monitor": (lambda: streamrbf.Monitor(warm_up=200, memory=256), watch),
    "Controller": (controller, steer),
}


def trained(name):
    make, step = SCENARIOS[name]
    model = make()
    for t in range(SAVED_AT):
        step(model, t)
    return model


def carry_on(name, model, steps):
    return [SCENARIOS[name][1](model, t) for t in range(SAVED_AT, SAVED_AT + steps)]


if __name__ == "__main__":
    folder, results = HERE / str(FORMAT), {}
    folder.mkdir()
    for name in SCENARIOS:
        model = trained(name)
        streamrbf.save(model, folder / f"{name}.rbf")
        results[name] = carry_on(name, model, 1)
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
