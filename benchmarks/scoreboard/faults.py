"""What plant data does to a model, under default settings: python faults.py [PATTERN] [SEED].

Each case returns a figure and the most that it may be. The seed changes the signal and the fault.
"""

from __future__ import annotations

import math
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from tracks import predict_then_learn, rows

import streamrbf

SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 0
PERIOD, ONSET, LENGTH = 24 + 7 * (SEED % 5), 1500 + 37 * (SEED % 11), 4000
# fault: (the tick by which the model has recovered, the most its error may have grown)
RECOVERY = {
    "missing": (ONSET + 50, 1.25),
    "spike": (ONSET + 50, 1.25),
    "spike at the start": (200, 1.25),
    "2% spikes": (ONSET + 50, 1.25),
    "stuck": (ONSET + 50, 1.5),
    "level shift": (ONSET + 150, 1.5),
}
Verdict = tuple[float, float]
Errors = Callable[[np.ndarray, np.ndarray], np.ndarray]


def signal() -> np.ndarray:
    noise = np.random.default_rng(SEED).normal(0, 0.1, LENGTH)
    return 10 + 3 * np.sin(2 * np.pi * np.arange(LENGTH) / PERIOD) + noise


def pipeline_errors(seen: np.ndarray, truth: np.ndarray, **settings: Any) -> np.ndarray:
    model = streamrbf.SlidingWindow(target_lags=8) | streamrbf.RBFRegressor(**settings)
    return np.abs(np.array(predict_then_learn(model, [{}] * LENGTH, seen.tolist())) - truth)


def forecaster_errors(seen: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Errors of forecasts made six ticks earlier."""
    model, forecasts = streamrbf.RBFForecaster(horizon=6), [0.0] * 6
    for y in seen[:-6].tolist():
        model.learn_one(y)
        forecasts.append(model.forecast(6)[-1])
    return np.abs(np.array(forecasts) - truth)


def with_fault(fault: str) -> np.ndarray:
    seen = signal()
    match fault:
        case "missing":
            seen[ONSET - 300 : ONSET : 7], seen[ONSET - 1] = np.nan, np.inf
        case "spike":
            seen[ONSET] = 1e6
        case "spike at the start":
            seen[3] = -9999
        case "2% spikes":
            seen[ONSET - 1000 : ONSET : 50] += 100
        case "stuck":
            seen[ONSET - 300 : ONSET] = seen[ONSET - 300]
        case "level shift":
            seen[ONSET:] += 50
    return seen


def recovery(errors: Errors, fault: str) -> Verdict:
    """Mean error over 300 ticks soon after the fault, over the same on the clean signal."""
    first, most = RECOVERY[fault]
    seen, after = with_fault(fault), slice(first, first + 300)
    faulty = errors(seen, seen if fault == "level shift" else signal())
    ratio = faulty[after].mean() / errors(signal(), signal())[after].mean()
    return (ratio if np.isfinite(faulty).all() else math.inf), most


def worst_moment(errors: Errors, fault: str) -> Verdict:
    """With bad readings in the window, no prediction is off by more than the signal's range."""
    return errors(with_fault(fault), signal())[ONSET - 1000 : ONSET + 50].max(), 6.0


def units(errors: Errors, scale: float, offset: float) -> Verdict:
    """The error must not depend on the unit of measure."""
    moved = signal() * scale + offset
    ratio = errors(moved, moved)[500:].mean() / scale / errors(signal(), signal())[500:].mean()
    return abs(ratio - 1), 0.05


def accuracy(errors: Errors) -> Verdict:
    """The noise alone gives a mean error of 0.08, so that recovering to a poor model fails."""
    return errors(signal(), signal())[ONSET:].mean(), 0.12


def plant(u: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng(SEED + 1).normal(0, 0.02, len(u))
    return 2 * u[:, 0] - u[:, 1] + np.tanh(u[:, 2]) + noise


def excited(n: int = 2000) -> tuple[pd.DataFrame, np.ndarray]:
    u = np.random.default_rng(SEED).normal(size=(n, 3))
    return pd.DataFrame(u, columns=list("abc")), plant(u)


def wind_up() -> Verdict:
    """RMSE on the first input moves after 200,000 ticks at one operating point."""
    model, (moves, y) = streamrbf.RBFRegressor(), excited()
    steady = np.random.default_rng(SEED + 2).normal(0.3, 1e-4, (200_000, 3))
    model.learn_many(moves, pd.Series(y))
    model.learn_many(pd.DataFrame(steady, columns=moves.columns), pd.Series(plant(steady)))
    return float(np.sqrt(np.mean((np.asarray(model.predict_many(moves)) - y) ** 2))), 0.15


def idle_input_wakes() -> Verdict:
    """Largest error once an input that was constant, and has no effect, jumps."""
    moves, y = excited()
    moves["valve"] = np.where(np.arange(len(y)) < 1500, 0.1, 80.0)
    predictions = predict_then_learn(streamrbf.RBFRegressor(), rows(moves), y.tolist())
    return float(np.abs(predictions - y)[1500:].max()), 2.0


def same_result(route: str) -> Verdict:
    """Largest difference from plain predict-then-learn, after 777 rows taken by another route."""
    moves, y = excited()
    xs, ys, model = rows(moves), y.tolist(), streamrbf.RBFRegressor()
    plain = np.array(predict_then_learn(streamrbf.RBFRegressor(), xs, ys))
    if route == "run":
        return float(np.abs(np.asarray(model.run(moves, y)) - plain).max()), 1e-9
    reused = dict(xs[-1])
    for x, target in zip(xs[:777], ys, strict=False):
        if route == "what-if":
            model.predict_one(x)
            model.predict_one({"a": 2e5, "b": -2e5, "never seen": 1.0})
        elif route == "a reused dict":
            model.predict_one(reused)
            reused.update(x)
            x = reused
        model.learn_one(x, target)
    if route == "pickle":
        model = pickle.loads(pickle.dumps(model))
    return float(np.abs(predict_then_learn(model, xs[777:], ys[777:]) - plain[777:]).max()), 0.0


def cases() -> Iterator[tuple[str, Callable[[], Verdict]]]:
    lms_errors = partial(pipeline_errors, solver="lms", max_units=32)
    models = {"core": pipeline_errors, "lms": lms_errors, "forecast": forecaster_errors}
    for name, errors in models.items():
        yield f"{name}: clean", partial(accuracy, errors)
        for fault in RECOVERY:
            yield f"{name}: after {fault}", partial(recovery, errors, fault)
        for fault in ("missing", "spike", "2% spikes"):
            yield f"{name}: during {fault}", partial(worst_moment, errors, fault)
        for scale, offset in ((1.0, 1e9), (1e-9, 0.0), (1e9, 0.0)):
            yield f"{name}: times {scale:g} plus {offset:g}", partial(units, errors, scale, offset)
    yield "core: wind-up", wind_up
    yield "core: idle input wakes", idle_input_wakes
    for route in ("run", "learning only", "pickle", "what-if", "a reused dict"):
        yield f"core: same after {route}", partial(same_result, route)


def main(pattern: str = "") -> int:
    chosen, failed = [case for case in cases() if pattern in case[0]], []
    for name, case in chosen:
        try:
            figure, most = case()
            verdict, passed = f"{figure:10.3g}  (at most {most})", figure <= most
        except Exception as error:
            verdict, passed = f"  raised {error!r:.80}", False
        print(f"{'ok  ' if passed else 'FAIL'} {name:36}{verdict}")
        failed += [name] * (not passed)
    print(f"{len(chosen) - len(failed)} of {len(chosen)} survived", *failed, sep="; ")
    return 1 if failed or not chosen else 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:2]))
