"""Calls on one model take turns, and Ctrl-C leaves it whole."""

import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import streamrbf as rbf
from streamrbf.jit import interrupts
from tests.streams import curved

X, Y = curved(400)
ROWS = X.to_dict("records")


def each_row(teach):
    return lambda model: [teach(model, x, y) for x, y in zip(ROWS, Y, strict=True)]


# How to make a model, teach it a table in one call, and ask it about a row.
MODELS = {
    "RBFRegressor": (rbf.RBFRegressor, lambda m: m.learn_many(X, Y), lambda m, x: m.predict_one(x)),
    "RBFMultiRegressor": (
        rbf.RBFMultiRegressor,
        lambda m: m.learn_many(X, pd.DataFrame({"y": Y, "square": Y**2})),
        lambda m, x: m.predict_one(x),
    ),
    "RBFClassifier": (
        rbf.RBFClassifier,
        lambda m: m.learn_many(X, Y > 0),
        lambda m, x: m.predict_proba_one(x),
    ),
    "RBFFeatures": (rbf.RBFFeatures, lambda m: m.learn_many(X), lambda m, x: m.transform_one(x)),
    "RBFAnomalyDetector": (
        rbf.RBFAnomalyDetector,
        each_row(lambda m, x, y: m.learn_one(x)),
        lambda m, x: m.drivers(x),
    ),
    "SlidingWindow": (
        lambda: rbf.SlidingWindow(3, 2),
        each_row(lambda m, x, y: m.learn_one(x, y)),
        lambda m, x: m.transform_one(x),
    ),
    "RBFForecaster": (
        lambda: rbf.RBFForecaster(3, known_ahead="a"),
        lambda m: m.learn_many(Y, X),
        lambda m, x: m.forecast(3, [x] * 3),
    ),
    "Fleet": (
        lambda: rbf.Fleet(rbf.RBFForecaster(3, known_ahead="a")),
        lambda m: m.learn(np.arange(400) % 2, Y, X),
        lambda m, x: m.forecast(3, [x] * 3).tolist(),
    ),
    "SoftSensor": (
        lambda: rbf.SoftSensor(max_delay=50),
        lambda m: m.run(X, Y, delay=3),
        lambda m, x: m.features,
    ),
    "NARX": (rbf.NARX, lambda m: m.learn_many(Y, X), lambda m, x: m.predict_one(x)),
    "Monitor": (lambda: rbf.Monitor(warm_up=200), lambda m: m.run(X), lambda m, x: m.drivers()),
    "Controller": (
        lambda: rbf.Controller(rbf.NARX(1, 1, max_units=0), {"a": (-1, 1)}),
        lambda m: m.plant.learn_many(Y, X),
        lambda m, x: m.plant.predict_one(x),
    ),
}
ROW_BY_ROW = ("RBFAnomalyDetector", "SlidingWindow")


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


def race(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def test_every_class_is_raced():
    assert {name for name in rbf.__all__ if name[0].isupper()} == MODELS.keys()


@pytest.mark.parametrize("name", MODELS)
def test_threads_that_ask_get_their_own_answers(name):
    make, teach, ask = MODELS[name]
    teach(model := make())
    expected = [ask(model, x) for x in ROWS]
    there, back = race(
        lambda: [ask(model, x) for x in ROWS], lambda: [ask(model, x) for x in ROWS[::-1]]
    )
    assert there == back[::-1] == expected


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ROW_BY_ROW])
def test_threads_that_teach_tables_take_turns(name):
    make, teach, ask = MODELS[name]
    alone, shared = make(), make()
    for _ in range(4):
        teach(alone)
    race(*[lambda: teach(shared)] * 4, lambda: [pickle.loads(pickle.dumps(shared)) for _ in "abc"])
    assert [ask(shared, x) for x in ROWS] == [ask(alone, x) for x in ROWS]


@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_asking_does_not_disturb_a_thread_that_teaches(name):
    make, teach, ask = MODELS[name]
    alone, shared = make(), make()
    teach(alone)
    race(lambda: teach(shared), lambda: [ask(shared, {"a": 9.0}) for _ in ROWS])
    assert ask(shared, ROWS[0]) == ask(alone, ROWS[0])


def test_dropping_members_beside_a_forecast():
    fleet, keys = rbf.Fleet(rbf.RBFForecaster(2, period=False, history=100)), np.arange(2500)

    def come_and_go():
        for _ in range(5):
            fleet.learn(keys, np.full(len(keys), 7.0))
            fleet.drop(keys)

    _, tables = race(come_and_go, lambda: [fleet.forecast() for _ in range(300)])
    assert all(len(table) in (0, len(keys)) and (table == 7).all() for table in tables)


LONG_X, LONG_Y = curved(60_000)
# How to teach the first n rows, and how many rows a model has had.
LONG = {
    "RBFRegressor": (lambda m, n: m.run(LONG_X[:n], LONG_Y[:n]), lambda m: m._net.seen),
    "RBFClassifier": (lambda m, n: m.run(LONG_X[:n], LONG_Y[:n] > 0), lambda m: m._net.seen),
    "RBFFeatures": (lambda m, n: m.learn_many(LONG_X[:n]), lambda m: m._net.seen),
    "RBFForecaster": (lambda m, n: m.learn_many(LONG_Y[:n], LONG_X[:n]), lambda m: m.n_steps),
    "Fleet": (lambda m, n: m.learn([0] * n, LONG_Y[:n], LONG_X[:n]), lambda m: m[0].n_steps),
    "SoftSensor": (lambda m, n: m.run(LONG_X[:n], LONG_Y[:n], delay=5), lambda m: m.n_ticks),
    "NARX": (lambda m, n: m.learn_many(LONG_Y[:n], LONG_X[:n]), lambda m: m._plant.plant.logged),
    "Monitor": (lambda m, n: m.run(LONG_X[:n]), lambda m: sum(m.counts.values())),
}


@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_leaves_the_model_of_the_rows_so_far(name, monkeypatch):
    class Clock:
        """The key is pressed just as the first slice begins."""

        @staticmethod
        def perf_counter():
            if threading.current_thread() is threading.main_thread():
                signal.raise_signal(signal.SIGINT)
            return 0.0

    (teach, count), stopped, twin = LONG[name], MODELS[name][0](), MODELS[name][0]()
    signal.signal(
        signal.SIGINT, handler := signal.default_int_handler
    )  # A background job has none.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(interrupts, "time", Clock)
        teach(stopped, len(LONG_Y))
    assert signal.getsignal(signal.SIGINT) is handler
    assert 0 < count(stopped) < len(LONG_Y)
    teach(twin, count(stopped))
    np.testing.assert_equal(stopped.__getstate__()["owned"], twin.__getstate__()["owned"])
