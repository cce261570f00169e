import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamrbf import SoftSensor

START = dt.datetime(2024, 3, 1)
MINUTE = dt.timedelta(minutes=1)


def plant(n=2000, every=10, dead_time=5, seed=0):
    """Return readings, the true quality, and labels for some rows."""
    draw = np.random.default_rng(seed)
    X = pd.DataFrame(draw.normal(size=(n, 2)), columns=["u", "idle"])
    u = X["u"].to_numpy()
    y = 20 + 2 * np.roll(u, dead_time) + np.roll(u, 8) + 0.05 * draw.normal(size=n)
    return X, y, np.where((np.arange(n) % every == 0) & (np.arange(n) > 30), y, np.nan)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def loop(sensor, X, labels, delay, time=lambda tick: tick):
    delay, estimates = np.broadcast_to(delay, len(X)), []
    arrivals = {}
    for sampled in np.flatnonzero(np.isfinite(labels)).tolist():
        arrivals.setdefault(sampled + delay[sampled], []).append(sampled)
    for now, x in enumerate(X.to_dict("records")):
        for sampled in arrivals.get(now, []):
            sensor.label(labels[sampled], t=time(sampled))
        estimates.append(sensor.observe(x, t=time(now)))
    return np.array(estimates)


def test_finds_the_dead_time_from_rare_late_and_unordered_labels():
    X, y, _ = plant(12_000)
    draw, labels = np.random.default_rng(1), np.full(12_000, np.nan)
    sampled = draw.choice(12_000, 400, replace=False)
    labels[sampled] = y[sampled]
    sensor = SoftSensor()
    estimates = sensor.run(X, labels, delay=draw.integers(20, 121, 12_000))
    assert rmse(estimates[-3000:], y[-3000:]) < 0.06
    assert {"u[t-5]", "u[t-8]"} <= set(sensor.features)


@pytest.mark.parametrize("seed", range(3))
def test_three_dozen_labels_find_a_dead_time_of_30(seed):
    X, y, labels = plant(1300, every=30, dead_time=30, seed=seed)
    assert rmse(SoftSensor().run(X, labels, delay=40)[-100:], y[-100:]) < 0.15


def test_units_fit_a_curve_behind_a_dead_time():
    X, y, labels = plant(4000)
    y = np.roll(X["u"].clip(-2, 2), 12) ** 2
    labels = np.where(np.isnan(labels), np.nan, y)
    errors = [rmse(SoftSensor(max_units=m).run(X, labels)[-500:], y[-500:]) for m in (0, 48)]
    assert errors[1] < 0.35 * errors[0]


def test_run_equals_the_loop_even_in_pieces():
    X, _, labels = plant()
    X.iloc[500:520, 0] = np.nan
    delay = np.random.default_rng(2).integers(1, 90, len(X))
    expected = loop(SoftSensor(max_delay=100), X, labels, delay)
    sensor = SoftSensor(max_delay=100)
    first = sensor.run(X[:1005], labels[:1005], delay[:1005])
    sensor = pickle.loads(pickle.dumps(sensor))
    middle = sensor.observe(X.iloc[1005].to_dict())
    rest = sensor.run(X[1006:], labels[1006:], delay[1006:])
    np.testing.assert_array_equal([*first, middle, *rest], expected)
    assert rest.index.equals(X.index[1006:])


def test_every_way_to_give_times_agrees():
    X, _, labels = plant(600)
    expected = SoftSensor().run(X, labels, delay=25)
    times = pd.date_range(START, periods=len(X), freq="min")
    shifted = X.set_index(X.index + 100)
    late = pd.Timedelta(minutes=25)
    results = pd.Series(labels, index=times + pd.Timedelta(seconds=20)).dropna()
    zoned = pl.DataFrame(X.to_dict("list")).with_columns(
        when=pl.Series(times.to_pydatetime().tolist()).dt.replace_time_zone("UTC")
    )
    for estimates in (
        loop(SoftSensor(), X, labels, 25, lambda tick: START + tick * MINUTE),
        SoftSensor().run(X.set_index(times), results, delay=late),
        SoftSensor().run(zoned, labels, delay=late, t="when"),
        SoftSensor().run(shifted, pd.Series(labels, shifted.index).dropna(), delay=25),
        SoftSensor().run(X, dict(enumerate(labels)), delay=25),
    ):
        np.testing.assert_array_equal(estimates, expected)


def test_no_label_reaches_an_estimate_before_it_arrives():
    X, _, labels = plant(700)
    changed = labels.copy()
    changed[500] += 0.1
    a, b = (SoftSensor().run(X, some, delay=60).to_numpy() for some in (labels, changed))
    assert np.flatnonzero(a != b)[0] == 560


def test_follows_a_drifting_bias_and_a_jump():
    X, y, labels = plant(4000)
    bias = np.linspace(0, 3, 4000) + 2.0 * (np.arange(4000) > 3000)
    error = np.abs(SoftSensor().run(X, labels + bias, delay=20) - y - bias)
    assert error[2000:3000].mean() < 0.07
    assert error[3150:].mean() < 0.15


@pytest.mark.parametrize("row", [200, 400, 1500])
@pytest.mark.parametrize("factor", [1.2, 10, 1e6])
def test_one_mistyped_label_does_little_harm(row, factor):
    X, y, labels = plant()
    labels[row] *= factor
    after = slice(max(row, 350), row + 400)
    assert rmse(SoftSensor().run(X, labels, delay=20)[after], y[after]) < 0.15


def test_bad_readings_and_spikes_pass():
    X, y, labels = plant()
    X.iloc[600:640, 0], X.iloc[900, 0], X.iloc[950, 1] = np.nan, 1e9, np.inf
    sensor = SoftSensor()
    estimates = sensor.run(X, labels, delay=20)
    assert np.abs(estimates[200:] - 20).max() < 12
    assert rmse(estimates[1000:], y[1000:]) < 0.07
    same = [copy.deepcopy(sensor).observe(x) for x in ({"u": None, "idle": 0}, {"idle": 0})]
    assert same[0] == same[1]


def test_an_input_may_turn_up_late():
    X, y, labels = plant()
    sensor = SoftSensor()
    sensor.run(X[["idle"]][:60], labels[:60])
    assert rmse(sensor.run(X[60:], labels[60:])[-300:], y[-300:]) < 0.15


def test_given_lags_are_the_features():
    X, y, labels = plant(dead_time=45)
    sensor = SoftSensor(lags={"u": [8, 45], "idle": 0})
    assert rmse(sensor.run(X, labels)[-500:], y[-500:]) < 0.06
    assert sensor.features == ["u[t-8]", "u[t-45]"]
    assert rmse(SoftSensor(lags=60).run(X, labels)[-500:], y[-500:]) < 0.06
    with pytest.raises(ValueError, match="lags names"):
        SoftSensor(lags={"typo": 3}).observe({"u": 1.0})


def test_a_short_memory_finds_a_new_dead_time_sooner():
    (X, _, before), (_, y, after) = plant(4000), plant(4000, dead_time=20)
    labels = np.where(np.arange(4000) < 2500, before, after)
    short, long = (rmse(SoftSensor(memory=m).run(X, labels)[-200:], y[-200:]) for m in (40, 2000))
    assert short < 0.06 < 0.5 * long


def test_intervals_hold_their_level():
    X, y, labels = plant(6000)
    sensor = SoftSensor()
    bands = sensor.run(X[:-1], labels[:-1], delay=50, with_interval=True, level=0.8)
    assert np.isinf(bands["upper"][0])
    assert 0.74 < ((bands["lower"] <= y[:-1]) & (y[:-1] <= bands["upper"]))[1500:].mean() < 0.87
    band = sensor.observe(X.iloc[-1].to_dict(), with_interval=True, level=0.99)
    assert 0.15 < band.upper - band.lower < 0.5


def test_labels_from_a_pause_teach_nothing():
    X, _, labels = plant(600)
    sensor = SoftSensor()
    sensor.run(X[:400], labels[:400])
    known = sensor.n_labels
    sensor.pause()
    sensor.run(X[400:], labels[400:] + 5)
    assert sensor.paused
    sensor.resume()
    sensor.label(25.0, t=595)
    assert (sensor.n_labels, sensor.n_ticks) == (known, 600)
    sensor.observe({"u": 0.0, "idle": 0.0})
    sensor.label(20.0, t=600)
    assert sensor.n_labels == known + 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.label(1.0, t=300), "future"),
        (lambda s: s.label(1.0, t=248), "too old.*max_delay=50"),
        (lambda s: s.label(1.0, t=START), "one kind"),
        (lambda s: s.label(1.0, t=None), "missing"),
        (lambda s: s.label("1,5", t=290), "must be a number"),
        (lambda s: s.observe({"u": 1.0, "idle": 1.0}, t=299), "not later"),
        (lambda s: s.observe({"u": "open", "new": 1.0}), "must be a number"),
        (lambda s: s.observe([1.0, 2.0]), "dict"),
        (lambda s: s.run(np.ones((3, 2)), np.ones(3)), "inputs so far"),
        (lambda s: s.run(plant()[0][:3], np.ones(3), delay=60), "max_delay"),
        (lambda s: s.run(plant()[0][:3], np.ones(3), delay=-1), "negative"),
        (lambda s: s.run(plant()[0][:3], {900: 1.0}), "outside"),
        (lambda s: s.run(plant()[0][:3], np.ones(3), t=[400, 402, 401]), "row 2"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, message):
    X, _, labels = plant(300)
    sensor = SoftSensor(max_delay=50)
    sensor.run(X, labels)
    before = sensor.__getstate__()
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(sensor)
    np.testing.assert_equal(sensor.__getstate__(), before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["sensor"]["row ticks"].fill(99),
        lambda state: state["sensor"]["row labels"].fill(1),
        lambda state: state.update(reach=8),
        lambda state: state["sensor"].update({"paused": 2}),
        lambda state: state["sensor"]["row times"].fill(0),
        lambda state: state.update({"waiting labels": np.array([[301.0, 1e9, 1.0]])}),
        lambda state: state.update(names=["u"]),
    ],
)
def test_a_damaged_state_is_refused(damage):
    X, _, labels = plant(300)
    sensor = SoftSensor(max_delay=50)
    sensor.run(X, labels)
    saved = sensor.__getstate__()
    damage(saved["owned"])
    with pytest.raises(ValueError, match="saved"):
        SoftSensor().__setstate__(saved)


def test_too_many_inputs_are_refused():
    with pytest.raises(ValueError, match="limit"):
        SoftSensor().observe(dict.fromkeys(range(5000), 1.0))


def test_a_dict_of_columns_is_replayed_like_a_frame():
    X = {"flow": np.random.default_rng(0).normal(size=12)}
    expected = SoftSensor().run(pd.DataFrame(X), 2 * X["flow"])
    np.testing.assert_array_equal(SoftSensor().run(X, 2 * X["flow"]), expected)


def test_finds_short_dead_times_that_the_filters_nearly_explain():
    draw = np.random.default_rng(1)
    X = pd.DataFrame(draw.normal(size=(2000, 5))).ewm(alpha=0.1).mean().to_numpy() * 4
    y = np.roll(X[:, 0], 3) + 0.6 * np.roll(X[:, 1], 7) - 0.5 * np.roll(X[:, 2], 12)
    labels = np.where(np.arange(1, 2001) % 20, np.nan, y + 0.1 * draw.normal(size=2000))
    assert np.std((SoftSensor().run(X, labels) - y)[1500:]) < 0.05
