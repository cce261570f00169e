"""Time streamrbf beside its peers on real streams, in turns: python speed.py DATA [PATTERN].

Needs padasip and vowpalwabbit. Figures are microseconds per sample, best of five.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import padasip
import vowpalwabbit
from river import feature_extraction, linear_model, preprocessing, time_series
from tracks import HORIZON, load_tasks, predict_then_learn, rows

import streamrbf

DATA = Path(sys.argv[1])
SENSORS, TICKS = 2000, 20
Timer = Callable[[], float]

silverbox = next(load_tasks(DATA, "one_step/silverbox"))
frame, Y = silverbox.lagged()
X, DICTS = np.ascontiguousarray(frame.to_numpy()), rows(frame)
taxi = next(load_tasks(DATA, "forecast/nab_nyc_taxi")).y
SERIES = (taxi - taxi.mean()) / taxi.std()  # SNARIMAX diverges on the raw counts.


def per_sample(work: Callable[[], Any], samples: int) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / samples * 1e6


def dicts(make: Callable[[], Any], xs: list[dict[str, float]] = DICTS) -> float:
    return per_sample(partial(predict_then_learn, make(), xs, Y.tolist()), len(Y))


def arrays(make: Callable[[], Any]) -> float:
    return per_sample(partial(make().run, X, Y), len(Y))


def padasip_run(make: Callable[..., Any]) -> float:
    return per_sample(partial(make(X.shape[1], w="zeros").run, Y, X), len(Y))


def vw_cached(options: str, copies: int = 10) -> float:
    """Vowpal Wabbit's own C++ loop, reading its binary cache."""
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f"{y} | " + " ".join(f"{k}:{v}" for k, v in x.items())
            for x, y in zip(DICTS, Y, strict=True)
        ]
        Path(folder, "d").write_text("\n".join(lines * copies) + "\n")
        flags = f"--quiet -d {folder}/d --cache_file {folder}/c {options}"
        vowpalwabbit.Workspace(flags).finish()
        return per_sample(lambda: vowpalwabbit.Workspace(flags).finish(), len(Y) * copies)


def forecasts(make: Callable[[], Any]) -> float:
    model, values = make(), SERIES.tolist()
    for y in values[:500]:
        model.learn_one(y)

    def work() -> None:
        for y in values[500:]:
            model.learn_one(y)
            model.forecast(HORIZON)

    return per_sample(work, len(values) - 500)


def fleet_of_streamrbf() -> float:
    fleet, keys = streamrbf.Fleet(forecaster()), np.arange(SENSORS)
    for t in range(1000):
        fleet.learn(keys, SERIES[keys + t])

    def work() -> None:
        for t in range(1000, 1000 + 5 * TICKS):
            fleet.learn(keys, SERIES[keys + t])
            fleet.forecast(HORIZON)

    return per_sample(work, SENSORS * 5 * TICKS)


def fleet_of_snarimax() -> float:
    models = [snarimax() for _ in range(SENSORS // 10)]

    def ticks(first: int) -> None:
        for t in range(first, first + TICKS):
            for model, y in zip(models, SERIES[t : t + len(models)].tolist(), strict=True):
                model.learn_one(y)
                model.forecast(HORIZON)

    ticks(0)
    return per_sample(partial(ticks, TICKS), len(models) * TICKS)


def default() -> Any:
    return streamrbf.RBFRegressor()


def lms() -> Any:
    return streamrbf.RBFRegressor(solver="lms", max_units=32)


def windowed() -> Any:
    return streamrbf.SlidingWindow(lags=4, target_lags=4) | default()


def forecaster() -> Any:
    return streamrbf.RBFForecaster(horizon=HORIZON, period=48)


def snarimax() -> Any:
    return time_series.SNARIMAX(8, 0, 0)


def scaled_linear() -> Any:
    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def random_features() -> Any:
    sampler = feature_extraction.RBFSampler(n_components=8, seed=1)
    return preprocessing.StandardScaler() | sampler | linear_model.LinearRegression()


# name: (ours, the peer, the least speed-up wanted)
RACES: dict[str, tuple[Timer, Timer, float]] = {
    "core: dicts, default / River scaler|linear": (
        partial(dicts, default), partial(dicts, scaled_linear), 2),
    "core: dicts, default / River RBFSampler|linear": (
        partial(dicts, default), partial(dicts, random_features), 10),
    "core: dicts, lms / River bare linear": (
        partial(dicts, lms), partial(dicts, linear_model.LinearRegression), 1.5),
    "core: window|default / River scaler|linear": (
        partial(dicts, windowed, rows(silverbox.u[silverbox.lags :])),
        partial(dicts, scaled_linear), 1),
    "core: arrays, default / padasip linear RLS": (
        partial(arrays, default), partial(padasip_run, padasip.filters.FilterRLS), 3),
    "core: arrays, lms / padasip linear NLMS": (
        partial(arrays, lms), partial(padasip_run, padasip.filters.FilterNLMS), 12),
    "core: arrays, lms / Vowpal Wabbit linear": (
        partial(arrays, lms), partial(vw_cached, ""), 2),
    "forecast: learn + 24 steps / River SNARIMAX": (
        partial(forecasts, forecaster), partial(forecasts, snarimax), 12),
    "fleet: 2,000 sensors / a SNARIMAX each": (fleet_of_streamrbf, fleet_of_snarimax, 20),
}  # fmt: skip


def main(pattern: str = "") -> int:
    short = []
    races = {name: race for name, race in RACES.items() if pattern in name}
    for name, (ours, peer, wanted) in races.items():
        turns = [(ours(), peer()) for _ in range(2 if name.startswith("fleet") else 5)]
        mine, theirs = np.min(turns, axis=0)
        print(f"{name:48}{mine:8.3f}{theirs:9.3f}{theirs / mine:7.1f}x  (bar {wanted}x)")
        if theirs / mine < wanted:
            short.append(f"{name} {theirs / mine:.1f}x of {wanted}x")
    print(f"{len(races) - len(short)} of {len(races)} races won", *short, sep="; ")
    return 1 if short or not races else 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[2:]))
