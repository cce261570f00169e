import datetime as dt
import pickle
import random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from river import base, checks, compose, evaluate, linear_model, metrics, preprocessing

from streamrbf import RBFRegressor
from streamrbf.estimators.window import SlidingWindow

START = dt.datetime(2024, 1, 1)


def known(row):
    return {name: value for name, value in row.items() if not pd.isna(value)}


class Recorder(base.Regressor):
    def __init__(self):
        self.predicted, self.learned = [], []

    def predict_one(self, x):
        self.predicted.append(known(x))
        return 0.0

    def learn_one(self, x, y):
        self.learned.append(known(x))


def ramp(count, clock=False):
    times = [{"at": START + dt.timedelta(minutes=t)} if clock else {} for t in range(count)]
    return [({"u": float(t), **times[t]}, 100.0 + t) for t in range(count)]


def ramp_lags(t, lags, target_lags):
    inputs = {f"u[t-{lag}]" if lag else "u": t - lag for lag in lags if lag <= t}
    return inputs | {f"target[t-{lag}]": 100 + t - lag for lag in target_lags if lag <= t}


def play(step, rows, delay=None):
    recorder = Recorder()
    evaluate.progressive_val_score(rows, step | recorder, metrics.MAE(), delay=delay)
    return recorder


@pytest.mark.parametrize(
    "settings", [{}, {"lags": 3, "target_lags": 2}, {"lags": (), "target_lags": (1, 5)}]
)
def test_river_checks(settings):
    checks.check_estimator(SlidingWindow(**settings))


@pytest.mark.parametrize("clock", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda window: window,
        lambda window: window + compose.SelectType(str),
        lambda window: (compose.Discard("absent") | window) + compose.SelectType(str),
    ],
)
@pytest.mark.parametrize("during_predict", [False, True])
def test_learning_sees_what_prediction_saw(clock, wrap, during_predict):
    step = wrap(SlidingWindow(range(2, 4), 2))
    if during_predict:
        with compose.learn_during_predict():
            seen = play(step, ramp(30, clock))
    else:
        seen = play(step, ramp(30, clock))
    assert seen.predicted == seen.learned == [ramp_lags(t, (2, 3), (1, 2)) for t in range(30)]


def test_unknown_lags_are_left_out():
    window = SlidingWindow(target_lags=2)
    assert window.transform_one({}) == {}
    for y in (1.0, 2.0, 3.0, None):
        window.learn_one({}, y)
    assert window.transform_one({}) == {"target[t-2]": 3}


@pytest.mark.parametrize("seed", range(5))
def test_ragged_streams_match_plain_indexing_through_pickles(seed):
    draw, window, rows = random.Random(seed), SlidingWindow({"a": 3, "b": [2]}, [1, 3]), []
    for _ in range(400):
        names = [name for name in draw.sample("abc", 3) if draw.random() > 0.03]
        x = {name: draw.choices([draw.random(), None, pd.NA], [50, 1, 1])[0] for name in names}
        y = draw.choices([draw.random(), None], [20, 1])[0]
        expected = {name: x.get(name) for name in "ac"}
        for name, lag in [("a", 1), ("a", 2), ("b", 2), ("target", 1), ("target", 3)]:
            expected[f"{name}[t-{lag}]"] = rows[-lag].get(name) if lag <= len(rows) else None
        window.transform_one(dict.fromkeys("abc", pd.NA))
        assert known(window.transform_one(x)) == known(expected)
        window.learn_one(x, y)
        rows.append(x | {"target": y})
        if draw.random() < 0.03:
            window = pickle.loads(pickle.dumps(window))
        if draw.random() < 0.01:
            window.mark_break()
            rows.clear()


def test_sparse_columns_stay_sparse():
    window = SlidingWindow(3)
    for color in ("red", "red", "red", "blue"):
        window.learn_one({color: 1}, 0.0)
    assert window.transform_one({"green": 1}) == {"green": 1, "blue[t-1]": 1, "red[t-2]": 1}


def test_dict_targets():
    window = SlidingWindow(target_lags={"a": 2, "b": 1})
    for y in ({"a": 1, "b": 2, "c": 3}, {"b": 4}):
        window.learn_one({}, y)
    assert window.transform_one({}) == {"target.a[t-2]": 1, "target.b[t-1]": 4}


def test_class_labels_pass_without_target_lags():
    window = SlidingWindow(2)
    for t in range(4):
        window.learn_one({"target": t}, "fault")
    assert window.transform_one({"target": 4}) == {"target": 4, "target[t-1]": 3}


def test_rivers_own_models_learn_behind_the_window():
    draw = random.Random(0)
    u = [draw.gauss(0, 1) for _ in range(1500)]
    window = SlidingWindow(3, 1)
    model = window | preprocessing.StandardScaler() | linear_model.LinearRegression()
    rows = [({} if t == 50 else {"u": u[t]}, 2 * u[t - 2]) for t in range(1500)]
    assert evaluate.progressive_val_score(rows, model, metrics.MAE()).get() < 0.2


@pytest.mark.parametrize("clock", [False, True])
def test_interleaved_series_keep_apart(clock):
    model = SlidingWindow(2, 1, by="tank") | Recorder()
    for x, y in ramp(30, clock):
        both = [(x | {"tank": "a"}, y), (x | {"tank": "b", "u": -1.0}, -1.0)]
        for row, _ in both:
            model.predict_one(row)
        for row, label in both:
            model.learn_one(row, label)
    assert model[1].learned[::2] == [ramp_lags(t, (0, 1), (1,)) for t in range(30)]
    model[0].mark_break({"tank": "a"})
    x, _ = ramp(31, clock)[-1]
    assert known(model[0].transform_one(x | {"tank": "a"})) == {"u": 30}
    assert model[0].transform_one(x | {"tank": "b"})["u[t-1]"] == -1


@pytest.mark.parametrize("delay", [1, 3, 20])
def test_a_clock_keeps_late_labels_right(delay):
    seen = play(SlidingWindow(3, 4, max_delay=20), ramp(200, clock=True), delay)
    expected = [ramp_lags(t, range(3), range(delay, 5)) for t in range(200)]
    assert seen.predicted == seen.learned == expected


def test_a_repeated_time_replaces_inputs_until_it_is_learned():
    window = SlidingWindow(2, clock="t")
    for t, u in [(0, 1), (0, 2)]:
        window.transform_one({"t": t, "u": u})
    assert window.transform_one({"t": 1, "u": 3}) == {"u": 3, "u[t-1]": 2}
    window.learn_one({"t": 1, "u": 4}, 0.0)
    window.transform_one({"t": 1, "u": 5})
    assert window.transform_one({"t": 2, "u": 6}) == {"u": 6, "u[t-1]": 4}


def test_late_labels_cross_a_break_and_a_pickle_but_lags_do_not():
    window, rows = SlidingWindow(2, 1), ramp(5, clock=True)
    given = [known(window.transform_one(x)) for x, _ in rows[:3]]
    window.mark_break()
    window = pickle.loads(pickle.dumps(window))
    for (x, y), before in zip(rows[:3], given, strict=True):
        assert known(window.transform_one(x)) == before
        window.learn_one(x, y)
    assert known(window.transform_one(rows[3][0])) == {"u": 3}
    assert known(window.transform_one(rows[4][0])) == {"u": 4, "u[t-1]": 3}


def test_the_clock_may_start_again_after_a_break():
    window = SlidingWindow(2, 1)
    play(window, ramp(10, clock=True))
    window.mark_break()
    assert play(window, ramp(10, clock=True)[5:]).learned[0] == {"u": 5}


def test_the_repeated_autumn_hour_is_two_hours():
    first = dt.datetime(2024, 10, 26, 23, tzinfo=dt.UTC)
    times = [first + dt.timedelta(minutes=30 * t) for t in range(8)]
    zone = ZoneInfo("Europe/Berlin")
    rows = [({"u": t, "at": times[t].astimezone(zone)}, 100 + t) for t in range(8)]
    assert play(SlidingWindow(2, 1), rows).learned == [ramp_lags(t, (0, 1), (1,)) for t in range(8)]


def test_history_is_bounded_and_too_late_a_label_is_refused():
    window, rows = SlidingWindow(2, max_delay=10), ramp(1000, clock=True)
    for x, _ in rows:
        window.transform_one(x)
    assert len(pickle.dumps(window)) < 2000
    with pytest.raises(ValueError, match="max_delay"):
        window.learn_one(*rows[900])


@pytest.mark.parametrize("delay", [2, 3, 40])
def test_late_labels_without_a_clock_are_refused(delay):
    with pytest.raises(ValueError, match="clock="):
        play(SlidingWindow(2), ramp(100), delay=delay)


@pytest.mark.parametrize(("levels", "questions"), [(2, 1), (30, 3), (100, 50), (1000, 20)])
def test_questions_that_later_come_true_are_no_late_labels(levels, questions):
    model, draw = SlidingWindow(2) | Recorder(), random.Random(0)
    for _ in range(500):
        for _ in range(questions):
            model.predict_one({"u": draw.randrange(levels)})
        model.learn_one({"u": draw.randrange(levels)}, 0.0)
    assert len(model[1].learned) == 500


def test_what_if_calls_change_nothing():
    model, draw = SlidingWindow(2) | Recorder(), random.Random(0)
    inputs = [draw.randrange(3) for _ in range(200)]
    for u in inputs:
        for candidate in range(3):
            model.predict_one({"u": candidate})
        model.learn_one({"u": u}, 0.0)
    assert [row["u[t-1]"] for row in model[1].learned[1:]] == inputs[:-1]


@pytest.mark.parametrize(
    ("clock", "change", "y", "message"),
    [
        (False, {"u": "Bad"}, 1.0, "'u'.*OneHotEncoder"),
        (False, {}, "Bad", "target_lags=0"),
        (False, {"target": 1}, 1.0, "Rename"),
        (False, {"u[t-1]": 1}, 1.0, "Two features"),
        (False, {"a": START, "b": START}, 1.0, "clock="),
        (True, {"at": pd.NaT}, 1.0, "'at'.*missing"),
        (True, {"at": START.replace(tzinfo=dt.UTC)}, 1.0, "time zone"),
        (True, {}, "Bad", "target_lags=0"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(clock, change, y, message):
    window, rows = SlidingWindow(2, 1), ramp(6, clock)
    play(window, rows[:5])
    before = pickle.dumps(window)
    with pytest.raises((TypeError, ValueError), match=message):
        window.learn_one(rows[5][0] | change, y)
    assert pickle.dumps(window) == before


@pytest.mark.parametrize("settings", [{"max_delay": -1}, {"by": "t", "clock": "t"}, {"by": {}}])
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        SlidingWindow(**settings)


@pytest.mark.parametrize("damage", [{"times": [3, 2, 1]}, {"rows": [{"u": "a"}] * 3}, {"rows": 7}])
def test_a_damaged_state_is_refused(damage):
    window = SlidingWindow(2)
    play(window, ramp(3, clock=True))
    saved = window.__getstate__()
    saved["owned"]["series"][0][1].update(damage)
    with pytest.raises(ValueError, match="damaged"):
        SlidingWindow().__setstate__(saved)


@pytest.mark.parametrize("lags", [3, {"a": [2, 5]}, 1])
@pytest.mark.parametrize("target_lags", [0, 2])
def test_the_short_cut_gives_the_numbers_of_rivers_own_pipeline(lags, target_lags):
    draw = np.random.default_rng(0)
    ours = SlidingWindow(lags, target_lags) | RBFRegressor(max_units=4)
    plain, quick = compose.Pipeline(*ours.clone().steps.values()), 0
    assert isinstance(ours, compose.Pipeline)
    for t in range(900):
        a, b, y = draw.normal(size=3).tolist()
        x = {"a": a, "b": b} | ({"c": a * b} if t > 600 else {})
        x, y = {
            7: (x | {"a": None}, y),
            17: ({"b": b}, y),
            27: (x, None),
            37: (x, np.nan),
            47: (x | {"b": np.nan}, 3),
        }.get(t % 100, (x, y))
        if t == 300:
            ours[0].mark_break(), plain[0].mark_break()
        if t == 450:
            ours = pickle.loads(pickle.dumps(ours))
        quick += ours._cut is not None
        assert ours.predict_one(x) == plain.predict_one(x)
        assert ours[0].transform_one(x).keys() == plain[0].transform_one(x).keys()
        ours.learn_one(x, y), plain.learn_one(x, y)
    assert quick > 500
