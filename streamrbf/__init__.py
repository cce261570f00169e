"""Radial basis function networks that learn from time series as they arrive."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrbf.backtesting import backtest as backtest
    from streamrbf.checkpoint import load as load
    from streamrbf.checkpoint import save as save
    from streamrbf.estimators.classifier import RBFClassifier as RBFClassifier
    from streamrbf.estimators.features import RBFFeatures as RBFFeatures
    from streamrbf.estimators.multi_regressor import RBFMultiRegressor as RBFMultiRegressor
    from streamrbf.estimators.regressor import RBFRegressor as RBFRegressor
    from streamrbf.estimators.window import SlidingWindow as SlidingWindow
    from streamrbf.fleet.fleet import Fleet as Fleet
    from streamrbf.forecasting.forecaster import RBFForecaster as RBFForecaster
    from streamrbf.process.control.controller import Controller as Controller
    from streamrbf.process.detector.anomaly import RBFAnomalyDetector as RBFAnomalyDetector
    from streamrbf.process.detector.monitor import Monitor as Monitor
    from streamrbf.process.plant.narx import NARX as NARX
    from streamrbf.process.sensor.soft_sensor import SoftSensor as SoftSensor

# Each is imported on first use, so that a program loads only what it needs.
_HOMES = {
    "Controller": "process.control.controller",
    "Fleet": "fleet.fleet",
    "Monitor": "process.detector.monitor",
    "NARX": "process.plant.narx",
    "RBFAnomalyDetector": "process.detector.anomaly",
    "RBFClassifier": "estimators.classifier",
    "RBFFeatures": "estimators.features",
    "RBFForecaster": "forecasting.forecaster",
    "RBFMultiRegressor": "estimators.multi_regressor",
    "RBFRegressor": "estimators.regressor",
    "SlidingWindow": "estimators.window",
    "SoftSensor": "process.sensor.soft_sensor",
    "backtest": "backtesting",
    "load": "checkpoint",
    "save": "checkpoint",
}
_MODULES = ("datasets", "plot", "spark")
__all__ = list(_HOMES)

# A pickle names its class's module. Those that format 1 had lead here, where every class is found.
for _old in ("estimators.anomaly", "estimators.forecaster", "process.narx", "process.soft_sensor"):
    sys.modules[f"{__name__}.{_old}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
