"""Race the process tools against their peers: python benchmarks/process.py [--rows N].

Each ratio is the peer's time over ours, the best of several rounds taken in turns.
The last race needs sysidentpy.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable

import numpy as np
from river import anomaly, linear_model, preprocessing
from river.datasets import Shuttle
from sklearn.metrics import roc_auc_score

from streamrbf import NARX, Controller, Monitor, RBFAnomalyDetector, SoftSensor, datasets

LAGS, ROUNDS = 4, 3
Contestant = Callable[[], float]  # Runs once, and returns its seconds.


class LabelQueue:
    """What users write around a River regressor: held readings, lags and a snapshot a tick."""

    def __init__(self) -> None:
        self.model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        self.window: deque[dict] = deque([{}], maxlen=LAGS)
        self.snapshots: dict[int, dict] = {}
        self.last_label = 0.0

    def observe(self, x: dict, t: int) -> float:
        held = self.window[0]
        self.window.appendleft({k: v if v == v else held.get(k, 0.0) for k, v in x.items()})
        lagged = {f"{k}_{lag}": v for lag, row in enumerate(self.window) for k, v in row.items()}
        lagged["y_1"], self.snapshots[t] = self.last_label, lagged
        return self.model.predict_one(lagged)

    def label(self, y: float, t: int) -> None:
        self.model.learn_one(self.snapshots[t], y)
        self.last_label = y


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(name: str, bar: float, ours: Contestant, peer: Contestant) -> bool:
    our_best, peer_best = np.min([(ours(), peer()) for _ in range(ROUNDS)], axis=0)
    print(f"{name}: {peer_best / our_best:.1f}x (bar {bar}x)")
    return bool(peer_best / our_best >= bar)


def race_observe(n: int) -> bool:
    rows = list(datasets.CSTR(2 * n))

    def observing(sensor: SoftSensor | LabelQueue) -> float:
        for t, (x, _) in enumerate(rows[:n]):
            sensor.observe(x, t=t)
            if t >= 20 and t % 5 == 0:
                sensor.label(rows[t - 20][1], t=t - 20)
        return timed(lambda: [sensor.observe(x, t=t) for t, (x, _) in enumerate(rows[n:], n)])

    return race("observe", 2, lambda: observing(SoftSensor()), lambda: observing(LabelQueue()))


def race_detector(n: int) -> bool:
    xs, labels = zip(*Shuttle().take(5 * n), strict=True)
    areas = {}

    def scoring(name: str, detector: RBFAnomalyDetector) -> float:
        scores: list[float] = []
        seconds = timed(
            lambda: [(scores.append(detector.score_one(x)), detector.learn_one(x)) for x in xs]
        )
        areas[name] = roc_auc_score(labels, scores)
        return seconds

    def trees() -> float:
        return scoring("trees", preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=42))

    fast = race("detector", 5, lambda: scoring("ours", RBFAnomalyDetector()), trees)
    print(f"ROC AUC on Shuttle: {areas['ours']:.3f}, HalfSpaceTrees {areas['trees']:.3f}")
    return fast and areas["ours"] >= areas["trees"]


def race_monitor(n: int) -> bool:
    rows = [x for x, _ in datasets.CSTR(2 * n)]

    def trees() -> float:
        model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=42)
        return timed(lambda: [(model.score_one(x), model.learn_one(x)) for x in rows])

    return race("monitor", 1, lambda: timed(lambda: list(map(Monitor().observe, rows))), trees)


def race_simulate(n: int) -> bool:
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    table = np.array([(y, x["coolant_flow"]) for x, y in datasets.CSTR(2 * n)])
    y, u = np.hsplit((table - table.mean(axis=0)) / table.std(axis=0), 2)
    ours = NARX(LAGS, LAGS)
    ours.learn_many(y[:n], u[:n])
    peer = FROLS(
        ylag=LAGS,
        xlag=LAGS,
        order_selection=False,
        n_terms=15,
        estimator=LeastSquares(),
        basis_function=Polynomial(degree=2),
    )
    peer.fit(X=u[:n], y=y[:n])
    ours.simulate(u[:1])  # The first call after learning does the fitting to free runs.
    return race(
        "simulate",
        20,
        lambda: timed(lambda: ours.simulate(u[n:])),
        lambda: timed(lambda: peer.predict(X=u[n - LAGS :], y=y[n - LAGS : n])),
    )


def time_control(n: int) -> None:
    """A controller has no peer here, so its ticks are set beside each other."""
    plant, tank, moves = NARX(2, 2), datasets.Neutralizer(), {"base_flow": 15.6}
    for x, ph in datasets.PHTank(n // 5):
        plant.learn_one(ph, x)
    control, seconds = Controller(plant, limits={"base_flow": (12, 18.5)}), []
    for tick in range(n // 20):
        plant.learn_one(tank.step(moves["base_flow"]), moves)
        start = time.perf_counter()
        moves = control.step(6.5 + tick // 50 % 2)
        seconds.append(time.perf_counter() - start)
    median, slowest = np.median(seconds), max(seconds[1:])
    print(f"control: {1e3 * median:.1f} ms a step, and {slowest / median:.0f} times that at most")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    size = parser.parse_args().rows
    time_control(size)
    raise SystemExit(
        not all([run(size) for run in (race_observe, race_detector, race_monitor, race_simulate)])
    )
