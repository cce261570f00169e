"""The regressor's interface."""

import copy
import datetime as dt
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, conf, ensemble, evaluate, metrics, model_selection, preprocessing

from streamrbf import RBFRegressor, SlidingWindow, datasets
from streamrbf.network.state import SKIPPED
from tests.streams import curved, predict_then_learn, rmse

X, Y = curved(600)
ROWS = X.to_dict("records")


def trained(**settings):
    model = RBFRegressor(**settings)
    model.learn_many(X, Y)
    return model


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_river_checks(solver):
    checks.check_estimator(RBFRegressor(solver=solver))


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_all_routes_give_the_same_numbers(solver):
    holes = X.mask(np.random.default_rng(1).random(X.shape) < 0.05)
    holes.loc[:70, "a"] = np.nan
    y = Y.mask(Y.index % 50 == 0)
    expected = predict_then_learn(RBFRegressor(solver=solver), holes.to_dict("records"), y)
    routes = [
        (holes, y),
        (holes[["c", "a", "b"]], y.tolist()),
        (holes.to_numpy(), y.to_numpy()),
        (pl.from_pandas(holes), pl.from_pandas(y)),
        (holes.astype("Float64"), y.astype("Float64")),
    ]
    for table, targets in routes:
        np.testing.assert_allclose(
            RBFRegressor(solver=solver).run(table, targets), expected, 0, 1e-12
        )


def test_a_table_of_lags_gives_what_the_pipeline_gives():
    expected = predict_then_learn(window() | RBFRegressor(), ROWS, Y)
    np.testing.assert_allclose(
        RBFRegressor().run(window().transform_table(X, Y), Y), expected, 0, 1e-12
    )


def test_results_come_back_as_the_kind_that_went_in():
    model, indexed = trained(), X[:5].set_axis(list("vwxyz"))
    expected = [model.predict_one(x) for x in ROWS[:5]]
    pd.testing.assert_series_equal(model.predict_many(indexed), pd.Series(expected, list("vwxyz")))
    assert model.predict_many(pl.from_pandas(X[:5])).to_list() == expected
    assert len(model.predict_many(X[:0])) == 0


def test_predicting_changes_nothing():
    model = trained()
    before = pickle.dumps(model)
    model.predict_one({"a": 1e9, "new": 1.0}, with_interval=True)
    model.predict_many(X * 100)
    model.debug_one({"b": None})
    model.unfamiliarity({"c": 50.0})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_a_late_feature_is_used_and_the_rest_is_kept(solver):
    model, rng = trained(solver=solver), np.random.default_rng(2)
    twin = trained(solver=solver)
    twin.learn_one(ROWS[0], Y[0])
    model.learn_one(ROWS[0] | {"late": 5.0}, Y[0])
    assert rmse(model.predict_many(X), twin.predict_many(X)) < 0.01
    more, y = curved(1500, seed=3)
    more["late"] = rng.normal(5, 1, 1500)
    y += 3 * (more.late - 5)
    assert rmse(model.run(more, y)[-300:], y[-300:]) < 0.6
    assert model.weights["late"] == pytest.approx(3, abs=0.3)


def test_unknown_values_are_all_alike():
    model = trained()
    absent = model.predict_one({"a": 1.0, "c": 0.0})
    assert absent == pytest.approx(2.0, abs=0.3)
    for unknown in (None, math.nan, math.inf, pd.NA, 10**400):
        assert model.predict_one({"a": 1.0, "b": unknown, "c": 0.0}) == absent


def test_sparse_one_hot_columns_work_as_well_as_dense_ones():
    rng = np.random.default_rng(0)
    kinds, effects = rng.integers(0, 12, 800), rng.normal(0, 3, 12)
    y = effects[kinds] + rng.normal(0, 0.1, 800)
    sparse = predict_then_learn(RBFRegressor(), [{f"k{k}": 1} for k in kinds], y)
    dense = RBFRegressor().run(np.eye(12)[kinds], y)
    assert rmse(sparse[200:], y[200:]) < 1.1 * rmse(dense[200:], y[200:]) < 0.13


def test_booleans_are_numbers_and_datetimes_are_not_features():
    flags = np.random.default_rng(0).random(100) < 0.5
    times = pd.date_range("2024-01-01", periods=100, freq="h")
    rows = [{"on": bool(f), "at": t.to_pydatetime()} for f, t in zip(flags, times, strict=True)]
    model = RBFRegressor()
    predictions = predict_then_learn(model, rows, 3.0 * flags)
    assert model.weights == {"on": pytest.approx(3.0)}
    np.testing.assert_array_equal(RBFRegressor().run(pd.DataFrame(rows), 3.0 * flags), predictions)
    assert model.predict_one({"on": np.True_, "at": dt.date(2024, 1, 1)}) == pytest.approx(3.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"new": 1.0, "a": "hot"}, 1.0), "'a'.*OneHotEncoder"),
        (lambda m: m.predict_one(ROWS[0] | {"b": "1.5"}), "'b'.*OneHotEncoder"),
        (lambda m: m.learn_many(X.assign(new=1, kind="x"), Y), "'kind'.*OneHotEncoder"),
        (lambda m: m.learn_one(ROWS[0] | {"new": 1.0}, "7"), "target"),
        (lambda m: m.learn_one(ROWS[0], 1.0, w=-1), "weight"),
        (lambda m: m.learn_many(X, Y, w=np.nan), "weight"),
        (lambda m: m.learn_many(X.assign(new=1), Y[:5]), "600 rows"),
        (lambda m: m.learn_many(X.to_numpy(), Y), "frames or arrays"),
        (lambda m: m.predict_many(np.ones(3)), "shape"),
        (lambda m: m.learn_one(dict.fromkeys(range(3000), 1.0), 1.0), "limit of 2,000"),
        (lambda m: m.predict_one(ROWS[0], with_interval=True, level=90), "level"),
        (lambda m: m.mutate({"forgetting": 2}), "forgetting"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    model = trained()
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_a_missing_target_or_no_weight_teaches_nothing():
    model = trained()
    before = pickle.dumps(model)
    for y, w in ((None, 1), (math.nan, 1), (math.inf, 1), (1.0, 0)):
        model.learn_one(ROWS[0], y, w=w)
        model.learn_one({"new": 2.0}, y, w=w)
    assert model.counts["skipped"] == 8
    model._net.counts[SKIPPED] = 0
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("solver", ["rls", "lms"])
def test_sample_weights(solver):
    heavy = np.random.default_rng(0).random(3000) < 0.5
    model = RBFRegressor(solver=solver, tracking=False, robust=False, learning_rate=0.01)
    model.learn_many(np.empty((3000, 0)), 1.0 * heavy, w=np.where(heavy, 900, 100))
    assert model.predict_one({}) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "setting",
    [
        {"solver": "sgd"},
        {"basis": "cubic"},
        {"max_units": -1},
        {"max_units": 2.5},
        {"max_units": 100_000},
        {"memory": 50_000_000},
        {"memory": 3},
        {"width": 0},
        {"forgetting": 1.1},
        {"learning_rate": math.nan},
        {"robust": "yes"},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        RBFRegressor(**setting)


@pytest.mark.parametrize("widths", ["gradient", "per_input"])
def test_the_tables_reproduce_the_prediction_in_raw_units(widths):
    raw = X * [10, 0.01, 300] + [50, 7, -2000]
    model = RBFRegressor(tracking=False, widths=widths)
    model.learn_many(raw, 5 * Y + 80)
    units, x = model.units(), raw.iloc[3]
    offsets = (x.to_numpy() - units.filter(like="center")) / units.filter(like="width").to_numpy()
    linear = model.intercept + pd.Series(model.weights) @ x
    total = linear + units["weight"] @ np.exp(-(offsets**2).sum(axis=1) / 2)
    assert len(units) == model.n_units > 0
    assert total == pytest.approx(model.predict_one(x.to_dict()), abs=1e-6)


def test_debug_one_adds_up():
    model, x = trained(), {"a": 0.5, "b": None, "c": 1.0}
    lines = model.debug_one(x).splitlines()
    *parts, total = (float(line.split()[-1].replace(",", "")) for line in lines[1:])
    assert sum(parts) == pytest.approx(total, abs=1e-3)
    assert total == pytest.approx(model.predict_one(x), abs=1e-4)
    assert "b (guessed)" in lines[3]


def test_copies_are_independent_and_carry_on_alike():
    model = trained()
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    copies.append(model.clone(include_attributes=True))
    expected = model.run(X, Y)
    for other in copies:
        np.testing.assert_array_equal(other.run(X, Y), expected)
    assert model.clone().predict_one(ROWS[0]) == 0.0


def test_mutate_reaches_the_kernel():
    model = RBFRegressor(solver="lms")
    model.mutate({"learning_rate": 0.9})
    expected = RBFRegressor(solver="lms", learning_rate=0.9).run(X, Y)
    np.testing.assert_array_equal(model.run(X, Y), expected)
    with pytest.raises(AttributeError, match="max_units"):
        model.max_units = 3


def window():
    return SlidingWindow(lags=2, target_lags=4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: window() | RBFRegressor(),
        lambda: (window() + compose.Select()) | RBFRegressor(),
        lambda: window() | ensemble.BaggingRegressor(RBFRegressor(), n_models=3, seed=1),
        lambda: window() | preprocessing.TargetStandardScaler(RBFRegressor()),
        lambda: window() | conf.RegressionJackknife(RBFRegressor()),
        lambda: window() | model_selection.GreedyRegressor([RBFRegressor(0), RBFRegressor()]),
    ],
    ids=["pipeline", "union", "bagging", "target scaler", "jackknife", "selection"],
)
def test_with_the_rest_of_river(make):
    model, stream = make(), list(datasets.MackeyGlass(1200))
    evaluate.progressive_val_score(stream[:600], model, metrics.MAE())
    persistence = np.abs(np.diff([y for _, y in stream])).mean()
    error = evaluate.progressive_val_score(stream[600:], model, metrics.MAE()).get()
    assert error < 0.2 * persistence


def test_intervals_come_through_a_pipeline():
    model = window() | RBFRegressor()
    predict_then_learn(model, ROWS, Y)
    narrow, wide = (model.predict_one(ROWS[0], with_interval=True, level=p) for p in (0.5, 0.95))
    assert isinstance(narrow, conf.Interval)
    assert wide.lower < narrow.lower < model.predict_one(ROWS[0]) < narrow.upper < wide.upper


def test_memory_is_fixed():
    rng, model = np.random.default_rng(0), RBFRegressor()
    sizes = []
    for rows in (10, 20_000):
        table = rng.normal(size=(rows, 8))
        model.learn_many(table, np.sin(table).sum(1))
        model.learn_one(dict(enumerate(table[0].tolist())), 0.0)
        sizes.append(model._raw_memory_usage)
    assert sizes[0] == pytest.approx(sizes[1], rel=0.01)
    assert sizes[1] < 400_000
