from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import linear_model

from streamrbf.estimators.window import SlidingWindow


@pytest.fixture
def X():
    draw = np.random.default_rng(0)
    columns = {
        "at": pd.date_range("2024-10-27", periods=60, freq="10min", tz=ZoneInfo("Europe/Berlin")),
        "tank": draw.choice(["a", "b", "c"], 60),
        "run": np.arange(60) // 30,
        "flow": np.where(draw.random(60) < 0.1, np.nan, draw.random(60)),
        "open": draw.random(60) < 0.5,
    }
    return pd.DataFrame(columns, index=range(100, 160))


def streamed(window, rows, targets):
    features = []
    for x, y in zip(rows, targets, strict=True):
        features.append(window.transform_one(x))
        window.learn_one(x, y)
    return pd.DataFrame(features, columns=list(max(features, key=len))).astype(float)


@pytest.mark.parametrize("polars", [False, True])
def test_a_table_equals_the_stream(X, polars):
    window, y = SlidingWindow({"flow": [1, 3], "open": 2}, 2, by=["tank", "run"]), np.arange(60.0)
    rows = X.to_dict("records")
    expected = streamed(window, rows, y)
    if polars:
        table = window.transform_table(pl.DataFrame(X.to_dict("list")), pl.Series(y))
    else:
        table = window.transform_table(X, pd.Series(y))
        assert table.index.equals(X.index)
    assert list(table.columns) == list(expected.columns)
    np.testing.assert_array_equal(table.to_numpy(), expected.to_numpy())


def test_arrays_and_a_lone_target():
    X, y = np.arange(40.0).reshape(20, 2), np.arange(20.0) ** 2
    expected = streamed(SlidingWindow(2, 12), [dict(enumerate(row)) for row in X], y)
    np.testing.assert_array_equal(SlidingWindow(2, 12).transform_table(X, y), expected)
    lone = SlidingWindow(target_lags=1).transform_table(None, [1, None, 3])
    np.testing.assert_array_equal(lone, [[np.nan], [1], [np.nan]])


def test_several_targets(X):
    Y, window = X[["flow", "run"]], SlidingWindow(target_lags={"flow": 2, "run": 1})
    expected = streamed(window, X[["open"]].to_dict("records"), Y.to_dict("records"))
    table = window.transform_table(X[["open"]], Y)
    pd.testing.assert_frame_equal(table.reset_index(drop=True), expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[::-1], "Sort the table"),
        (lambda X: X[1:], "one length"),
        (lambda X: X.drop(columns="flow"), "no column 'flow'"),
        (lambda X: X.assign(note="ok"), "'note'.*OneHotEncoder"),
        (lambda X: X.assign(tank=None), "no 'tank'"),
        (lambda X: X.assign(at=X["at"].shift()), "clock 'at'"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(X, spoil, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SlidingWindow({"flow": 2}, 1, by="tank").transform_table(spoil(X), np.zeros(60))


def test_pipeline_batches_are_refused(X):
    model = SlidingWindow(2, 1) | linear_model.LinearRegression()
    with pytest.raises(NotImplementedError, match="transform_table"):
        model.learn_many(X[["flow"]], X["run"])
    with pytest.raises(NotImplementedError, match="transform_table"):
        model[0].learn_many(X[["flow"]], X["run"])
