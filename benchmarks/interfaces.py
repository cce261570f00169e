"""Each class and interface beside its nearest River peer: python interfaces.py [PATTERN].

Figures are microseconds a sample on a new model, the best of two runs. River's models take dicts,
so they stand beside the tables too. The command line is timed by command.py.
"""

import functools
import itertools
import sys
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl
from river import anomaly, feature_extraction, linear_model, multioutput, preprocessing, time_series

import streamrbf

WIDTHS = (1, 8, 64, 500)
HORIZONS = (1, 24, 720)
PEER_ROWS = 1000


def lengths(width):
    return (300, 10_000 if width < 500 else 2000)


@functools.lru_cache(maxsize=1)
def stream(rows, width, gaps=False):
    """Return smooth, correlated inputs and a target that bends with a few of them."""
    rng = np.random.default_rng(width)
    x = pd.DataFrame(rng.normal(size=(rows, width))).ewm(alpha=0.3).mean().to_numpy() * 2
    y = np.tanh(x[:, :3].sum(1)) + x[:, -1] * x[:, 0] / 2 + rng.normal(0, 0.1, rows)
    frame = pd.DataFrame(x, columns=[f"x{i}" for i in range(width)])
    if gaps:
        frame = frame.mask(rng.random(frame.shape) < 0.02)
        frame["at"] = pd.date_range("2024-01-01", periods=rows, freq="min")
    return frame, y


def loop(step):
    """Time `step(model, x, y)` over dicts."""

    def prepare(model, frame, y):
        pairs = list(zip(frame.to_dict("records"), np.asarray(y).tolist(), strict=True))
        return lambda: [step(model, x, target) for x, target in pairs]

    return prepare


def table(convert, call):
    def prepare(model, frame, y):
        return functools.partial(call, model, convert(frame), y)

    return prepare


def per_sample(make, prepare, frame, y):
    best = np.inf
    for _ in range(2):
        work, start = prepare(make(), frame, y), time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
        if best > 1 and frame.shape[1] > 8:  # Narrow cases come first, and may compile.
            break
    return best / len(y) * 1e6


def scaled(model):
    return preprocessing.StandardScaler() | model


def linear():
    return scaled(linear_model.LinearRegression())


SUPERVISED = loop(lambda m, x, y: (m.predict_one(x), m.learn_one(x, y)))
INTERVALS = loop(lambda m, x, y: (m.predict_one(x, with_interval=True), m.learn_one(x, y)))
LABELS = loop(lambda m, x, y: (m.predict_one(x), m.learn_one(x, int(y > 0) + int(y > 1))))
TARGETS = loop(lambda m, x, y: (m.predict_one(x), m.learn_one(x, {"a": y, "b": y * y})))
FEATURES = loop(lambda m, x, _: (m.transform_one(x), m.learn_one(x)))
SCORES = loop(lambda m, x, _: (m.score_one(x), m.learn_one(x)))
PLANT = loop(lambda m, x, y: (m.predict_one(x), m.learn_one(y, x)))
SENSOR = loop(lambda m, x, y: (m.observe(x), m.n_ticks % 10 or m.label(y, m.n_ticks - 1)))
KINDS = {"array": pd.DataFrame.to_numpy, "pandas": lambda frame: frame, "polars": pl.from_pandas}


def tables(call):
    return {kind: table(convert, call) for kind, convert in KINDS.items()}


def window():
    return streamrbf.SlidingWindow(lags=2, target_lags=4)


RUN = tables(lambda m, X, y: m.run(X, y))
# name: (our model, its routes, the peer, the peer's route)
MODELS = {
    "RBFRegressor": (
        streamrbf.RBFRegressor,
        {"dicts": SUPERVISED, "intervals": INTERVALS, "gaps and times": SUPERVISED} | RUN,
        linear,
        SUPERVISED,
    ),
    "RBFRegressor lms": (
        lambda: streamrbf.RBFRegressor(solver="lms"),
        {"dicts": SUPERVISED, "array": RUN["array"]},
        linear,
        SUPERVISED,
    ),
    "window | RBFRegressor": (
        lambda: window() | streamrbf.RBFRegressor(),
        {"dicts": SUPERVISED, "gaps and times": SUPERVISED},
        lambda: window() | linear(),
        SUPERVISED,
    ),
    "RBFClassifier": (
        streamrbf.RBFClassifier,
        {"dicts": LABELS} | tables(lambda m, X, y: m.run(X, (y > 0) + 1 * (y > 1))),
        lambda: scaled(linear_model.SoftmaxRegression()),
        LABELS,
    ),
    "RBFMultiRegressor": (
        streamrbf.RBFMultiRegressor,
        {"dicts": TARGETS} | tables(lambda m, X, y: m.run(X, np.c_[y, y * y])),
        lambda: multioutput.RegressorChain(linear()),
        TARGETS,
    ),
    "RBFFeatures": (
        streamrbf.RBFFeatures,
        {"dicts": FEATURES} | tables(lambda m, X, _: (m.learn_many(X), m.transform_many(X))),
        lambda: scaled(feature_extraction.RBFSampler(n_components=8, seed=1)),
        FEATURES,
    ),
    "RBFAnomalyDetector": (
        streamrbf.RBFAnomalyDetector,
        {"dicts": SCORES, "gaps and times": SCORES},
        lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1),
        SCORES,
    ),
    "Monitor": (
        streamrbf.Monitor,
        {"dicts": loop(lambda m, x, _: m.observe(x))} | tables(lambda m, X, _: m.run(X)),
        lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1),
        SCORES,
    ),
    "SoftSensor": (
        streamrbf.SoftSensor,
        {"dicts": SENSOR}
        | tables(lambda m, X, y: m.run(X, np.where(np.arange(len(y)) % 10, np.nan, y))),
        lambda: window() | linear(),
        SUPERVISED,
    ),
    "NARX": (
        lambda: streamrbf.NARX(4, 2),
        {"dicts": PLANT} | tables(lambda m, X, y: m.run(y, X)),
        lambda: window() | linear(),
        SUPERVISED,
    ),
}


def report(case, ours, theirs):
    flag = "  SLOWER" if ours > theirs else ""
    print(f"{case:62}{ours:10.2f}{theirs:10.2f}{theirs / ours:8.1f}x{flag}", flush=True)


def race_models(pattern):
    for (name, entry), width in itertools.product(MODELS.items(), WIDTHS):
        make, routes, peer, peer_route = entry
        if name == "SoftSensor" and width == 500:
            make = functools.partial(make, lags=2)  # Its search over 42 lags would pass 1 GB.
        theirs = {}
        for rows, (route, prepare) in itertools.product(lengths(width), routes.items()):
            case, gaps = f"{name}, {width} inputs, {rows} rows, {route}", "gaps" in route
            if pattern in case:
                alike = gaps and "window" in name  # River's models take times only behind it.
                if alike not in theirs:
                    short = stream(PEER_ROWS // (1 + width // 100), width, alike)
                    theirs[alike] = per_sample(peer, peer_route, *short)
                report(case, per_sample(make, prepare, *stream(rows, width, gaps)), theirs[alike])


def forecasts(horizon, method="forecast", timed=False):
    def step(model, x, y):
        model.learn_one(y, t=x["at"]) if timed else model.learn_one(y)
        getattr(model, method)(horizon)

    return loop(step)


def fleet_ticks(fleet, _, y):
    keys = np.arange(len(y) // 100)
    return lambda: [(fleet.learn(keys, part), fleet.forecast()) for part in y.reshape(100, -1)]


def race_forecasters(pattern):
    for horizon in HORIZONS:
        make = functools.partial(streamrbf.RBFForecaster, horizon)
        routes = {
            "floats": (make, forecasts(horizon)),
            "gaps, times, intervals": (make, forecasts(horizon, "forecast_interval", timed=True)),
            "backtest": (
                make,
                table(KINDS["pandas"], lambda m, _, y, h=horizon: streamrbf.backtest(m, y, h)),
            ),
            "Fleet": (lambda make=make: streamrbf.Fleet(make()), fleet_ticks),
        }
        routes |= {
            kind: (
                make,
                table(
                    KINDS[kind],
                    lambda m, X, _: m.learn_many(X[:, 0] if isinstance(X, np.ndarray) else X["x0"]),
                ),
            )
            for kind in KINDS
        }
        theirs = None
        for rows in (1000, 10_000):
            for route, (model, prepare) in routes.items():
                case = f"RBFForecaster, {horizon} steps, {rows} rows, {route}"
                if pattern in case:
                    peer = functools.partial(time_series.SNARIMAX, 8, 0, 0)
                    theirs = theirs or per_sample(peer, forecasts(horizon), *stream(200, 1))
                    frame, y = stream(rows, 1, "gaps" in route)
                    report(
                        case,
                        per_sample(model, prepare, frame, np.where(frame["x0"].isna(), np.nan, y)),
                        theirs,
                    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'':62}{'ours':>10}{'River':>10}")
    for race in (race_models, race_forecasters):
        race(*sys.argv[1:] or [""])
