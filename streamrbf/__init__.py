"""Radial basis function networks that learn from time series as they arrive."""

from __future__ import annotations


from streamrbf.estimators.regressor import RBFRegressor
from streamrbf.estimators.window import SlidingWindow

__all__ = ["RBFRegressor", "SlidingWindow"]
