"""Series and short-hands that the forecaster's tests share."""

import numpy as np
import pandas as pd

from streamrbf import RBFForecaster


def wave(n=1500, period=24, noise=0.1, seed=0):
    cycle = 10 + 3 * np.sin(2 * np.pi * np.arange(n) / period)
    return cycle + np.random.default_rng(seed).normal(0, noise, n)


def trained(y, X=None, t=None, **settings):
    model = RBFForecaster(**settings)
    model.learn_many(y, X, t)
    return model


def forecasts(model, y):
    return np.array([model.learn_one(value) or model.forecast() for value in y])


def miss(model, n, period=24):
    return np.abs(model.forecast(24) - wave(n + 24, period, noise=0)[n:]).max()


def hours(n, **options):
    return pd.date_range("2024-03-01", periods=n, freq="h", **options)


def ahead(y, horizon=24):
    """Return the values that follow each one, with NaN past the end."""
    return np.lib.stride_tricks.sliding_window_view(np.r_[y[1:], np.full(horizon, np.nan)], horizon)


def error(y, first, last=None, truth=None, **settings):
    """Return the mean error of the forecasts made after these rows."""
    paths = RBFForecaster(**settings).run(y).forecast
    return np.nanmean(
        np.abs(paths - ahead(y if truth is None else truth, paths.shape[1]))[first:last]
    )
