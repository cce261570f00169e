"""Every model reads tables and times through one reader."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamrbf import NARX, Fleet, RBFForecaster, RBFRegressor, SlidingWindow, SoftSensor
from streamrbf.tables.times import read_time, read_times
from tests.streams import curved

X, Y = (part.to_numpy() for part in curved(200))
HOLES = np.random.default_rng(0).random((200, 4)) < 0.2


def forecast(X, y):
    model = RBFForecaster(3)
    model.learn_many(y, X)
    return model.forecast()


def forecast_one_by_one(X, y):
    model = RBFForecaster(3)
    for value in y:
        model.learn_one(value)
    return model.forecast()


@pytest.mark.parametrize(
    "use",
    [
        forecast,
        forecast_one_by_one,
        lambda X, y: RBFRegressor().run(X, y),
        lambda X, y: RBFRegressor().run(list(X), y),
        lambda X, y: SlidingWindow(2, 1).transform_table(X, y),
        lambda X, y: SoftSensor().run(X, y),
        lambda X, y: NARX().run(y, X)[0],
        lambda X, y: Fleet(RBFForecaster(3)).run([0] * len(y), y, X).forecast,
    ],
)
def test_a_masked_value_is_missing(use):
    table = np.column_stack([X, Y])
    masked = np.ma.array(np.where(HOLES, 9.97e36, table), mask=HOLES)
    gaps = masked.filled(np.nan)
    np.testing.assert_array_equal(use(masked[:, :3], masked[:, 3]), use(gaps[:, :3], gaps[:, 3]))


DAYS = pd.date_range("2024-01-01", periods=40, freq="D").delete([20, 21])


@pytest.mark.parametrize(
    ("spelled", "plain"),
    [
        (pd.Index(DAYS.date), DAYS),
        (DAYS.astype("timestamp[us][pyarrow]"), DAYS),
        (pd.Index(DAYS.date, dtype="date32[pyarrow]"), DAYS),
        (
            DAYS.tz_localize("Asia/Tokyo").astype("timestamp[ns, tz=Asia/Tokyo][pyarrow]"),
            DAYS.tz_localize("Asia/Tokyo"),
        ),
        ((DAYS - DAYS[0]).astype("duration[s][pyarrow]"), DAYS - DAYS[0]),
    ],
)
def test_every_spelling_of_times_is_one_clock(spelled, plain):
    expected = read_times(plain)
    for column in (spelled, pd.Series(spelled), list(spelled), pl.Series(list(spelled))):
        np.testing.assert_equal(read_times(column), expected)
    model = RBFForecaster()
    model.learn_many(pd.Series(Y[:38], spelled))
    assert model.n_steps == 40
    sensor = SoftSensor()
    sensor.run(pd.DataFrame(X[:38], spelled), Y[:38])
    sensor.withdraw(plain[30])
    assert sensor.n_labels == 37


def test_numpy_durations_and_masked_times():
    assert read_time(np.timedelta64(90, "s")) == read_time(dt.timedelta(seconds=90))
    times = np.ma.array(DAYS[:3].to_numpy(), mask=[False, True, False])
    assert np.isnan(read_times(times)[1]).tolist() == [False, True, False]
