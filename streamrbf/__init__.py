"""Radial basis function networks that learn from time series as they arrive."""

from __future__ import annotations

import importlib
from typing import Any

# Each is imported on first use, so that a program loads only what it needs.
_HOMES = {
    "Fleet": "fleet",
    "NARX": "process.narx",
    "RBFAnomalyDetector": "estimators.anomaly",
    "RBFClassifier": "estimators.classifier",
    "RBFFeatures": "estimators.features",
    "RBFForecaster": "estimators.forecaster",
    "RBFMultiRegressor": "estimators.multi_regressor",
    "RBFRegressor": "estimators.regressor",
    "SlidingWindow": "estimators.window",
    "SoftSensor": "process.soft_sensor",
    "backtest": "backtesting",
    "load": "checkpoint",
    "save": "checkpoint",
}
_MODULES = ("datasets", "plot", "spark")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
