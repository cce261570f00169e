"""Score the peers and write peers.json: python peers.py DATA [PATTERN].

Needs river, numba, pandas, padasip, vowpalwabbit and sysidentpy>=0.9. Takes about ten minutes.
"""

from __future__ import annotations

import json
import math
import sys
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import padasip
import pandas as pd
import vowpalwabbit
from river import (
    feature_extraction,
    forest,
    linear_model,
    neighbors,
    preprocessing,
    rules,
    time_series,
    tree,
)
from sklearn.linear_model import RidgeCV
from tracks import HERE, HORIZON, TRACKS, Row, Task, load_tasks

Makers = dict[str, Callable[[], Any]]


def vector(x: Row) -> np.ndarray:
    return np.fromiter(x.values(), float)


class Persistence:
    def predict_one(self, x: Row) -> float:
        return x.get("y_1", 0.0)

    def learn_one(self, x: Row, y: float) -> None:
        """Nothing to learn."""


class PadasipRLS:
    def __init__(self, forgetting: float) -> None:
        self.forgetting, self.filter = forgetting, None

    def predict_one(self, x: Row) -> float:
        if self.filter is None:
            self.filter = padasip.filters.FilterRLS(
                len(x) + 1, mu=self.forgetting, eps=1e-6, w="zeros"
            )
        return float(self.filter.predict(np.append(vector(x), 1.0)))

    def learn_one(self, x: Row, y: float) -> None:
        self.filter.adapt(y, np.append(vector(x), 1.0))


class VowpalWabbit:
    def __init__(self, options: str) -> None:
        self.workspace = vowpalwabbit.Workspace(f"--quiet {options}")

    def predict_one(self, x: Row) -> float:
        return self.workspace.predict("| " + " ".join(f"{k}:{v}" for k, v in x.items()))

    def learn_one(self, x: Row, y: float) -> None:
        self.workspace.learn(f"{y} | " + " ".join(f"{k}:{v}" for k, v in x.items()))


@numba.njit
def kernel_rls_update(k, error, size, threshold, k_inv, p, alpha):  # type: ignore[no-untyped-def]
    """One step of Engel, Mannor and Meir (2004). Returns whether the sample became a centre."""
    m = size
    a = (k_inv[:m, :m] * k).sum(1)
    novelty = 1.0 - (a * k).sum()
    if novelty > threshold and m < len(alpha):
        k_inv[:m, :m] += np.outer(a, a) / novelty
        k_inv[:m, m] = k_inv[m, :m] = -a / novelty
        k_inv[m, m], p[m, m], alpha[m] = 1 / novelty, 1.0, error / novelty
        alpha[:m] -= a * error / novelty
        return True
    pa = (p[:m, :m] * a).sum(1)
    gain = pa / (1 + (a * pa).sum())
    p[:m, :m] -= np.outer(gain, pa)
    alpha[:m] += (k_inv[:m, :m] * gain).sum(1) * error
    return False


class KernelRLS:
    """ALD kernel RLS with up to 200 centres. It is told the whole series' mean and spread."""

    def __init__(self, task: Task, width: float, threshold: float, budget: int = 200) -> None:
        features, y = task.lagged()
        self.offset, self.threshold, self.size = y.mean(), threshold, 0
        self.scale = features.std().to_numpy() * width * math.sqrt(2 * features.shape[1])
        self.centres, self.alpha = np.zeros((budget, features.shape[1])), np.zeros(budget)
        self.k_inv, self.p = np.zeros((budget, budget)), np.zeros((budget, budget))

    def predict_one(self, x: Row) -> float:
        self.k = np.exp(-((self.centres[: self.size] - vector(x) / self.scale) ** 2).sum(1))
        self.prediction = self.offset + self.k @ self.alpha[: self.size]
        return self.prediction

    def learn_one(self, x: Row, y: float) -> None:
        state = self.size, self.threshold, self.k_inv, self.p, self.alpha
        if kernel_rls_update(self.k, y - self.prediction, *state):
            self.centres[self.size] = vector(x) / self.scale
            self.size += 1


class LabelQueue:
    """What a careful user writes around a regressor: lag snapshots, held inputs, late labels."""

    def __init__(self, regressor: Any, lags: int, use_last_label: bool) -> None:
        self.regressor, self.use_last_label = regressor, use_last_label
        self.window: deque[Row] = deque(maxlen=lags)
        self.snapshots: dict[int, Row] = {}
        self.held: Row = {}
        self.last_label = 0.0

    def observe(self, x: Row, t: int) -> float:
        self.held = {k: v if v == v else self.held.get(k, 0.0) for k, v in x.items()}
        self.window.extendleft([self.held] * (1 if self.window else self.window.maxlen))
        features = {f"{k}_{i}": v for i, row in enumerate(self.window) for k, v in row.items()}
        if self.use_last_label:
            features["y_1"] = self.last_label
        self.snapshots[t] = features
        return self.regressor.predict_one(features) or 0.0

    def label(self, y: float, t: int) -> None:
        self.regressor.learn_one(self.snapshots[t], y)
        self.last_label = y


class RidgeWithBias:
    """A ridge fit on a few lags, and a bias filtered from the latest results."""

    def __init__(self, lags: tuple[int, ...], bias_rate: float) -> None:
        self.lags, self.bias_rate, self.held = lags, bias_rate, {}
        self.rows: list[np.ndarray] = []
        self.labelled: list[np.ndarray] = []
        self.labels: list[float] = []
        self.slopes, self.intercept, self.bias = None, 0.0, 0.0

    def features(self, t: int) -> np.ndarray:
        return np.concatenate([self.rows[max(t - lag, 0)] for lag in self.lags])

    def observe(self, x: Row, t: int) -> float:
        self.held = {k: v if v == v else self.held.get(k, 0.0) for k, v in x.items()}
        self.rows.append(vector(self.held))
        line = 0.0 if self.slopes is None else self.features(t) @ self.slopes
        return line + self.intercept + self.bias

    def label(self, y: float, t: int) -> None:
        self.labelled.append(self.features(t))
        self.labels.append(y)
        if len(self.labels) > 8 and len(self.labels) % (1 + len(self.labels) // 50) == 0:
            X = np.array(self.labelled)
            spread = X.std(0) + 1e-9
            fit = RidgeCV(alphas=np.logspace(-1, 4, 11)).fit(X / spread, self.labels)
            self.slopes, self.intercept = fit.coef_ / spread, fit.intercept_
        recent = np.array(self.labels[-50:]) - self.intercept
        if self.slopes is not None:
            recent -= np.array(self.labelled[-50:]) @ self.slopes
        self.bias = pd.Series(recent).ewm(alpha=self.bias_rate).mean().iloc[-1]


class HoldMissing:
    """Feed a forecaster the last good value in place of a missing one."""

    def __init__(self, forecaster: Any) -> None:
        self.forecaster, self.last = forecaster, None

    def learn_one(self, y: float) -> None:
        self.last = y if y == y else self.last
        if self.last is not None:
            self.forecaster.learn_one(self.last)

    def forecast(self, horizon: int) -> list[float]:
        return self.forecaster.forecast(horizon)


class SeasonalNaive:
    def __init__(self, period: int) -> None:
        self.season: deque[float] = deque(maxlen=period)

    def learn_one(self, y: float) -> None:
        self.season.append(y)

    def forecast(self, horizon: int) -> list[float]:
        return [self.season[h % len(self.season)] for h in range(horizon)]


class DirectLinear:
    """One least-squares line per step ahead, on lags less the last value, updated by RLS."""

    def __init__(self, lags: int) -> None:
        self.lags, self.history = lags, deque(maxlen=lags + HORIZON)
        self.weights, self.p = np.zeros((lags, HORIZON)), np.eye(lags)

    def learn_one(self, y: float) -> None:
        self.history.append(y)
        if len(self.history) == self.history.maxlen:
            shifted = np.array(self.history) - self.history[self.lags - 1]
            x, future = shifted[: self.lags], shifted[self.lags :]
            px = self.p @ x
            self.p -= np.outer(px, px) / (1 + x @ px)
            self.weights += np.outer(px / (1 + x @ px), future - x @ self.weights)

    def forecast(self, horizon: int) -> np.ndarray:
        x = np.array(self.history)[-self.lags :]
        return x[-1] + (x - x[-1]) @ self.weights


class PolynomialNARX:
    """SysIdentPy's batch FROLS: it sees all the training rows at once, standardised."""

    def __init__(self, lags: int, degree: int, terms: int) -> None:
        self.lags, self.degree, self.terms, self.seen = lags, degree, terms, []

    def learn_one(self, y: float, x: Row) -> None:
        self.seen.append([y, *x.values()])

    def simulate(self, inputs: pd.DataFrame) -> np.ndarray:
        from sysidentpy.basis_function import Polynomial
        from sysidentpy.model_structure_selection import FROLS
        from sysidentpy.parameter_estimation import LeastSquares

        seen = np.array(self.seen)
        n, mean, std = len(seen), seen.mean(0), seen.std(0)
        y = (seen[:, :1] - mean[0]) / std[0]
        u = (np.vstack([seen[:, 1:], inputs.to_numpy()]) - mean[1:]) / std[1:]
        u = np.roll(u, -1, axis=0)  # FROLS starts at lag 1; this gives it u(t) too.
        width = u.shape[1]
        input_lags = self.lags if width == 1 else [list(range(1, self.lags + 1))] * width
        model = FROLS(
            ylag=self.lags,
            xlag=input_lags,
            order_selection=False,
            n_terms=min(self.terms, math.comb(self.lags * (width + 1) + self.degree, self.degree)),
            estimator=LeastSquares(),
            basis_function=Polynomial(degree=self.degree),
        )
        model.fit(X=u[:n], y=y)
        run = model.predict(X=u[n - model.max_lag :], y=y[n - model.max_lag :])
        return run[model.max_lag :, 0] * std[0] + mean[0]


def scaled(model: Any) -> Any:
    return preprocessing.StandardScaler() | model


def regressors() -> Makers:
    def random_features() -> Any:
        sampler = feature_extraction.RBFSampler(gamma=0.1, n_components=8, seed=1)
        return scaled(sampler) | linear_model.LinearRegression()

    return {
        "persistence": Persistence,
        "river LinearRegression": lambda: scaled(linear_model.LinearRegression()),
        "river BayesianLinearRegression": linear_model.BayesianLinearRegression,
        "river RBFSampler": random_features,
        "river HoeffdingTree": lambda: scaled(tree.HoeffdingTreeRegressor()),
        "river AMRules": lambda: scaled(rules.AMRules()),
        "river ARF": lambda: scaled(forest.ARFRegressor(seed=1)),
        "river AMF": lambda: forest.AMFRegressor(seed=1),
        "river KNN": lambda: scaled(neighbors.KNNRegressor()),
        "vw linear": lambda: VowpalWabbit(""),
        "vw nn": lambda: VowpalWabbit("--nn 10 --inpass"),
    } | {f"padasip RLS {f}": lambda f=f: PadasipRLS(f) for f in (1.0, 0.999, 0.99)}


def one_step_peers(task: Task) -> Makers:
    return regressors() | {
        f"krls width {w} threshold {nu}": lambda w=w, nu=nu: KernelRLS(task, w, nu)
        for w in (0.5, 1, 2, 4)
        for nu in (1e-2, 1e-4)
    }


def soft_sensor_peers(task: Task) -> Makers:
    return {
        f"{name}, {lags} lags{', last label' * last}": (
            lambda make=make, lags=lags, last=last: LabelQueue(make(), lags, last)
        )
        for name, make in regressors().items()
        for lags, last in ((1, False), (1, True), (task.lags, True))
    } | {
        f"ridge with bias {rate}, lags {lags}": lambda lags=lags, rate=rate: RidgeWithBias(
            lags, rate
        )
        for lags in ((0,), (0, 2, 5, 10))
        for rate in (0.05, 0.2, 0.6)
    }


def forecast_peers(task: Task) -> Makers:
    m = task.period
    makers: Makers = {"persistence": lambda: SeasonalNaive(1)}
    for p, d, q in ((2, 0, 0), (2, 1, 0), (4, 1, 1), (12, 0, 0), (12, 1, 0)):
        makers[f"river SNARIMAX {p},{d},{q}"] = lambda o=(p, d, q): time_series.SNARIMAX(*o)
    for alpha in (0.1, 0.5, 0.9):
        makers[f"river HoltWinters {alpha}"] = lambda a=alpha: time_series.HoltWinters(a)
        if m:
            makers[f"river HoltWinters {alpha} seasonal"] = lambda a=alpha: time_series.HoltWinters(
                a, 0.001, 0.1, seasonality=m
            )
    if m:
        makers["seasonal naive"] = lambda: SeasonalNaive(m)
        makers["river SNARIMAX seasonal"] = lambda: time_series.SNARIMAX(2, 0, 0, m=m, sp=1, sd=1)
    for lags in (24, 96, 192):
        makers[f"direct linear {lags} lags"] = lambda lags=lags: DirectLinear(lags)
    return {name: lambda make=make: HoldMissing(make()) for name, make in makers.items()}


def simulate_peers(task: Task) -> Makers:
    shapes = [(1, 99), (2, 15), (2, 30)] + [(3, 20), (3, 40)] * (len(task.inputs) <= 2)
    return {
        f"sysidentpy degree {d}, {n} terms": lambda d=d, n=n: PolynomialNARX(task.lags, d, n)
        for d, n in shapes
    }


def classify_peers(task: Task) -> Makers:
    return {
        "river Softmax": lambda: scaled(linear_model.SoftmaxRegression()),
        "river HoeffdingTree": tree.HoeffdingTreeClassifier,
        "river HoeffdingAdaptiveTree": lambda: tree.HoeffdingAdaptiveTreeClassifier(seed=1),
        "river ARF": lambda: forest.ARFClassifier(seed=1),
        "river AMF": lambda: forest.AMFClassifier(seed=1),
        "river KNN": lambda: scaled(neighbors.KNNClassifier()),
    }


PEERS = {
    "one_step": one_step_peers,
    "soft_sensor": soft_sensor_peers,
    "forecast": forecast_peers,
    "simulate": simulate_peers,
    "classify": classify_peers,
}


def score_peers(task: Task) -> dict[str, float | None]:
    """Score each peer. One that raises or diverges gets None."""
    scores: dict[str, float | None] = {}
    for name, make in PEERS[task.track](task).items():
        try:
            score = TRACKS[task.track](task, make())
        except Exception as error:
            print(f"{task.key}: {name} raised {error!r:.120}", file=sys.stderr)
            score = math.inf
        scores[name] = float(f"{score:.5g}") if math.isfinite(score) else None
    return scores


def main(folder: str, pattern: str = "") -> None:
    warnings.simplefilter("ignore")
    path = HERE / "peers.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for task in load_tasks(Path(folder), pattern):
        results[task.key] = score_peers(task)
        path.write_text(json.dumps(results, indent=1) + "\n")
        print(task.key, "done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
