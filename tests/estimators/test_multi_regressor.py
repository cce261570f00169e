import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks

from streamrbf import RBFMultiRegressor, SlidingWindow


def plant(n):
    X = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (n, 2)), columns=["a", "b"])
    return X, pd.DataFrame({"large": 1e6 * X.a * X.b, "small": 1e-3 * np.sin(X.a)})


def relative_error(predicted, y):
    return ((predicted - y) ** 2).mean() ** 0.5 / y.std()


def test_river_checks():
    checks.check_estimator(RBFMultiRegressor())
    samples = zip(*(frame.to_dict("records") for frame in plant(60)), strict=True)
    checks.common.check_learn_many_matches_learn_one(RBFMultiRegressor(), samples)


def test_targets_of_any_size_are_learned_alike():
    X, y = plant(1500)
    assert (relative_error(RBFMultiRegressor().run(X, y)[1000:], y[1000:]) < 0.02).all()


@pytest.mark.parametrize("method", ["learn_many", "fit"])
def test_a_rarely_observed_target(method):
    X, y = plant(3000)
    model = RBFMultiRegressor()
    getattr(model, method)(X, y.assign(small=y.small.where(y.index % 20 == 0)))
    assert (relative_error(model.predict_many(X), y) < 0.1).all()


def test_a_target_that_comes_late():
    X, y = plant(2000)
    model = RBFMultiRegressor()
    model.learn_many(X[:1000], y[:1000].assign(large=np.nan))
    assert model.targets == ["small"]
    by_row = pickle.loads(pickle.dumps(model))
    model.learn_many(X[1000:1200], y[1000:1200])
    assert (relative_error(model.predict_many(X), y) < 0.1).all()
    for row in range(1000, 1200):
        by_row.learn_one(X.iloc[row].to_dict(), y.iloc[row].to_dict())
    assert by_row.predict_many(X).equals(model.predict_many(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_frames_give_what_rows_do(convert):
    X, y = plant(300)
    y.loc[5::3, "small"] = np.nan
    one, many = RBFMultiRegressor(), RBFMultiRegressor()
    for x, targets in zip(X.to_dict("records"), y.to_dict("records"), strict=True):
        one.learn_one(x, {name: value for name, value in targets.items() if value == value})
    many.learn_many(convert(X), convert(y[["small", "large"]]))
    many = pickle.loads(pickle.dumps(many))
    expected = [one.predict_one(x)["small"] for x in X.to_dict("records")]
    assert many.predict_many(convert(X))["small"].to_list() == expected


def test_an_array_keeps_its_columns_in_place():
    X, y = (frame.to_numpy(copy=True) for frame in plant(600))
    y[:300, 0] = np.nan
    model = RBFMultiRegressor()
    assert model.run(X[:300], y[:300]).shape == (300, 2)
    model.learn_many(X[300:], y[300:])
    assert abs(model.predict_many(X)[:, 1] - y[:, 1]).mean() < 1e-4


def test_each_target_has_its_interval():
    X, y = plant(1000)
    y += np.random.default_rng(1).normal(size=y.shape) * [1e5, 1e-4]
    intervals = RBFMultiRegressor().fit(X, y).predict_one({"a": 0, "b": 0}, with_interval=True)
    assert intervals["large"].width == pytest.approx(3.3e5, rel=0.35)
    assert intervals["small"].width == pytest.approx(3.3e-4, rel=0.35)


def test_behind_a_window():
    model = SlidingWindow(target_lags=1) | RBFMultiRegressor()
    for step in range(300):
        y = {"cos": np.cos(0.3 * step), "sin": np.sin(0.3 * step)}
        predicted = model.predict_one({})
        model.learn_one({}, y)
    assert predicted == pytest.approx(y, abs=1e-3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (1.0, "dict of targets"),
        ({"new": "text"}, "'new'"),
        (dict.fromkeys(range(1001), 1), "limit"),
    ],
)
def test_bad_targets_leave_the_model_as_it_was(y, message):
    model = RBFMultiRegressor()
    model.learn_many(*plant(30))
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_one({"c": 1.0}, y)
    assert pickle.dumps(model) == before
