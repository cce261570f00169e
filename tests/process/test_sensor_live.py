"""A soft sensor through what plants do: new grades, lost tags and a fallible laboratory."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

from streamrbf import SoftSensor
from streamrbf.process.sensor import model
from tests.process.test_soft_sensor import rmse

N = 6000
TICKS = np.arange(N)


def wander(draw, pole=0.95, n=N, tags=None):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], draw.normal(size=(n, tags or 1)), axis=0)


def sampled(y, every, noise=0.03, seed=0):
    errors = noise * np.random.default_rng(seed).normal(size=len(y))
    return np.where(np.arange(len(y)) % every, np.nan, y + errors)


def column(seed=0):
    X = pd.DataFrame(wander(np.random.default_rng(seed), tags=3), columns=["a", "b", "idle"])
    X = X * [1.5, 10, 1] + [150, 80, 0]
    return X, (5 + 0.6 * X["a"] - 0.03 * X["b"]).to_numpy()


def replay(X, labels, delay=40, **settings):
    sensor = SoftSensor(**settings)
    return sensor, sensor.run(X, labels, delay=delay, with_interval=True, with_status=True)


def coverage(table, y, rows):
    return ((table["lower"] <= y) & (y <= table["upper"]))[rows].mean()


def width(table, rows):
    return (table["upper"] - table["lower"])[rows].median()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["rounded", "held", "whole numbers"])
def test_coarse_results_never_make_it_diverge(kind, seed):
    draw = np.random.default_rng(seed)
    setpoint = np.repeat(draw.integers(20, 100, 15), 400).astype(float)
    y = setpoint / 10
    labels = {
        "rounded": np.round(sampled(y, 10, 0.02), 1),
        "held": pd.Series(sampled(y, 100)).ffill().where(TICKS % 5 == 0),
        "whole numbers": np.round(sampled(y, 10, 0.2)),
    }[kind]
    estimates = SoftSensor().run(np.c_[setpoint, draw.normal(size=N)], labels, delay=5)
    assert rmse(estimates[2000:], y[2000:]) < 0.6


@pytest.mark.parametrize(
    ("move", "most_wrong"),
    [
        (40 * np.clip((TICKS - 5000) / 60, 0, 1), 0),
        (-300 * np.clip((TICKS - 5000) / 400, 0, 1), 0),
        (80.0 * (TICKS >= 5000), 3),
        (80.0 * ((TICKS >= 5000) & (TICKS < 5300)), 3),
    ],
)
def test_follows_a_grade_change(move, most_wrong):
    X, y = column()
    X["a"], y = X["a"] + move, y + 0.6 * move
    _, table = replay(X, sampled(y, 120), delay=120)
    assert ((table["estimate"] - y).abs()[4000:] > 0.03 * np.ptp(move)).sum() <= most_wrong
    assert coverage(table, y, slice(5000, None)) > 0.85 and table["status"][5059] == "extrapolated"


def test_a_result_confirms_a_valve_that_was_shut():
    X, y = column()
    y = np.where(TICKS >= 5000, y - 0.6 * X["a"], y)
    X.loc[5000:, "a"] = 0.0
    _, table = replay(X, sampled(y, 20))
    assert table["status"][5010] == "doubted" and coverage(table, y, slice(5000, None)) > 0.85
    assert rmse(table["estimate"][5200:], y[5200:]) < 0.5


BREAKS = {"guessed": lambda a: np.nan, "stuck": lambda a: a[3999], "doubted": lambda a: -9999.0}


@pytest.mark.parametrize("status", BREAKS)
@pytest.mark.parametrize("laboratory", [True, False])
def test_the_band_widens_while_it_is_blind(status, laboratory):
    X, y = column()
    X.loc[4000:4999, "a"], labels = BREAKS[status](X["a"]), sampled(y, 20)
    labels[4000:5000] = labels[4000:5000] if laboratory else np.nan
    sensor, table = replay(X, labels)
    assert coverage(table, y, slice(4000, 5000)) > 0.8
    assert (table["status"][4020:5000] == status).all() and sensor.counts[status] > 980
    assert width(table, slice(5200, None)) < 2 * width(table, slice(3000, 4000))
    assert rmse(table["estimate"][5010:], y[5010:]) < 0.05


def test_losing_an_idle_tag_changes_little():
    X, y = column()
    X.loc[4000:, "idle"] = np.nan
    _, table = replay(X, sampled(y, 20))
    assert (table["status"][4000:] == "ok").mean() > 0.95


def test_a_renamed_tag_is_learned_again():
    X, y = column()
    X["a.PV"] = X["a"].where(TICKS >= 2000)
    X["a"] = X["a"].where(TICKS < 2000)
    _, table = replay(X, sampled(y, 10))
    assert coverage(table, y, slice(2000, None)) > 0.85
    assert rmse(table["estimate"][5000:], y[5000:]) < 0.1
    assert width(table, slice(5000, None)) < 0.3 * width(table, slice(2050, 2150))


def test_a_lost_tag_is_guessed_from_its_twin():
    X, y = column()
    X["twin"] = X["a"] + 0.2 * np.random.default_rng(1).normal(size=N)
    X.loc[5000:, "a"] = np.nan
    assert rmse(replay(X, sampled(y, 20))[1]["estimate"][5000:], y[5000:]) < 0.25


def test_the_band_widens_when_results_stop():
    X, y = column()
    y = y + 0.01 * np.random.default_rng(1).normal(size=N).cumsum()
    _, table = replay(X, np.where(TICKS < 4000, sampled(y, 20), np.nan))
    assert width(table, slice(5500, None)) > 2 * width(table, slice(3500, 4000))


def test_follows_a_gain_that_changes():
    X, y = column()
    y = y + 0.6 * (X["a"] - 150).to_numpy() * np.clip((TICKS - 3000) / 1000, 0, 1)
    assert rmse(replay(X, sampled(y, 10))[1]["estimate"][4200:], y[4200:]) < 0.1


def test_limits_hold_for_the_estimate_and_its_band():
    X, y = column()
    labels = sampled(np.maximum(y - np.median(y), 0), 50).clip(0)
    free, held = (replay(X, labels, limits=limits)[1] for limits in (None, (0, None)))
    assert free["estimate"].min() < 0 and held["estimate"].min() == held["lower"].min() == 0
    with pytest.raises(ValueError, match="limits must be"):
        SoftSensor(limits=(5, 1))


@pytest.mark.parametrize(("dead_time", "constant"), [(0, 0), (137, 0), (60, 20), (300, 8)])
def test_gains_and_dead_times_in_plant_units(dead_time, constant):
    X, _ = column(2)
    pole = constant / (1 + constant)
    y = lfilter([0] * dead_time + [0.6 * (1 - pole)], [1, -pole], X["a"] - 150) - 0.03 * X["b"]
    sensor, table = replay(X, sampled(y.to_numpy(), 20))
    gains = sensor.gains()
    assert list(gains.index) == ["a", "b"] and rmse(table["estimate"][4000:], y[4000:]) < 0.04
    assert gains["gain"].tolist() == pytest.approx([0.6, -0.03], rel=0.05)
    assert gains["dead_time"].tolist() == pytest.approx([dead_time, 0], abs=0.2 * constant + 1)
    assert gains["time_constant"]["a"] == pytest.approx(constant, abs=0.3 * constant + 1)


def test_error_bars_hold_under_a_wandering_bias():
    ratios = []
    for seed in range(12):
        X, y = column(seed)
        y = y + 0.01 * np.random.default_rng(seed + 99).normal(size=N).cumsum()
        gains = replay(X, sampled(y, 60, 0.1, seed))[0].gains().loc[["a", "b"]]
        ratios += list((gains["gain"] - [0.6, -0.03]) / gains["error"])
    assert 0.5 < np.sqrt(np.mean(np.square(ratios))) < 1.5


def test_three_hundred_tags():
    X = wander(np.random.default_rng(0), 0.9, 3000, 300)
    y = X[:, 7] - 0.5 * np.roll(X[:, 222], 90)
    sensor = SoftSensor()
    assert rmse(sensor.run(X, sampled(y, 30), delay=30)[2500:], y[2500:]) < 0.1
    assert list(sensor.gains().index) == [7, 222]


def test_drivers_add_up_to_the_move():
    X, y = column()
    sensor = SoftSensor()
    estimates = sensor.run(X, sampled(y, 20), delay=40)
    for since, start in ((None, 5960), (5500, 5500)):
        drivers, change = sensor.drivers(since), X.iloc[-1] - X.iloc[start]
        assert sum(drivers.values()) == pytest.approx(estimates.iloc[-1] - estimates[start])
        expected = {"a": 0.6 * change["a"], "b": -0.03 * change["b"], "(lab results)": 0}
        assert drivers == pytest.approx(expected, abs=0.03)
    assert SoftSensor().drivers() == {} and SoftSensor().gains().empty


@pytest.mark.parametrize("error", [0.1, 50.0])
def test_a_result_can_be_corrected_or_withdrawn(error):
    X, y = column()
    labels, x = sampled(y, 200), X.iloc[-1].to_dict()
    right, labels[5800] = labels[5800], np.nan
    without = SoftSensor()
    without.run(X, labels)
    clean, wrong = copy.deepcopy(without), copy.deepcopy(without)
    clean.label(right, t=5800)
    wrong.label(right + error, t=5800)
    corrected, withdrawn = copy.deepcopy(wrong), copy.deepcopy(wrong)
    corrected.label(right, t=5800)
    withdrawn.withdraw(5800)
    assert (corrected.n_labels, withdrawn.n_labels) == (30, 29)
    assert corrected.observe(x) == pytest.approx(clean.observe(x), abs=0.005)
    assert withdrawn.observe(x) == pytest.approx(without.observe(x), abs=0.005)
    assert len(wrong.doubted()) == (error > 1) and corrected.doubted().empty
    assert corrected.status == withdrawn.status == "ok"
    with pytest.raises(ValueError, match="no result"):
        withdrawn.withdraw(5800)


def test_a_waiting_result_can_be_withdrawn():
    X, y = column()
    sensor = SoftSensor()
    sensor.run(X[:100], sampled(y[:100], 90), delay=30)
    sensor.withdraw(90)
    sensor.run(X[100:200], np.full(100, np.nan))
    assert sensor.n_labels == 1


def test_doubted_results_are_listed_and_the_band_holds_both_readings():
    X, y = column()
    X.index, labels = pd.date_range("2024-03-01", periods=N, freq="min"), sampled(y, 20)
    labels[[40, 3000]] *= 10
    sensor, table = replay(X, labels)
    doubted = sensor.doubted()
    assert list(doubted.index) == list(X.index[[40, 3000]])
    assert doubted["expected"].tolist() == pytest.approx(y[[40, 3000]], abs=0.1)
    assert table["status"].iloc[[3039, 3040, 3060]].tolist() == ["ok", "doubted", "ok"]
    assert table["upper"].iloc[3040] > labels[3000]


def test_a_result_far_from_any_tick_is_refused():
    sensor, times = SoftSensor(), [*range(50), *range(500, 550)]
    with pytest.raises(ValueError, match="far from any"):
        sensor.run(np.ones((100, 1)), {200: 1.0}, t=times)
    sensor.run(np.ones((100, 1)), {52: 1.0}, t=times)
    with pytest.raises(ValueError, match="far from any tick"):
        sensor.label(1.0, t=200)


@pytest.mark.parametrize("longest", [2**25, 2**15])
def test_the_tape_keeps_only_what_labels_need(longest, monkeypatch):
    monkeypatch.setattr(model, "LONGEST_TAPE", longest)
    X = wander(np.random.default_rng(0), n=30_000, tags=2)
    y, sensor = np.roll(X[:, 0], 5), SoftSensor(lags=8, max_delay=50, memory=500)
    estimates = sensor.run(X, sampled(y, 50), delay=50)
    assert rmse(estimates[-5000:], y[-5000:]) < 0.02
    assert sensor._model.sensor.rows <= min(10_000, longest // 14)
    assert pickle.loads(pickle.dumps(sensor)).observe({0: 1, 1: 0}) == sensor.observe({0: 1, 1: 0})


def test_statuses_come_in_any_kind_of_table():
    X, y = column()
    X, labels = X[:300], sampled(y[:300], 10)
    frames = X, pl.DataFrame(X.to_dict("list"))
    found = [list(SoftSensor().run(frame, labels, with_status=True)["status"]) for frame in frames]
    assert found[0] == found[1] == list(SoftSensor().run(X.values, labels, with_status=True)[:, 1])
    assert found[0][0] == "starting" and "ok" in found[0]


def delayed_plant(n=4000):
    draw = np.random.default_rng(0)
    X = pd.DataFrame(
        draw.normal(size=(n, 2)), pd.date_range("2025", periods=n, freq="min"), ["a", "b"]
    )
    X = X.ewm(span=10).mean() * 3
    return X, 2 * X["a"].shift(30).bfill() - X["b"] + 0.05 * draw.normal(size=n)


def test_a_held_result_counts_once():
    X, y = delayed_plant()
    plain = SoftSensor().run(X, y[::60].to_frame(), delay="1h")
    pd.testing.assert_series_equal(SoftSensor().run(X, y[::60].reindex(X.index).ffill(), 60), plain)


def test_times_tell_where_ticks_are_lost():
    X, y = delayed_plant()
    kept = (np.random.default_rng(1).random(len(X)) > 0.1) | (np.arange(len(X)) < 5)
    kept[-1] = True
    blank = SoftSensor().run(X.where(np.c_[kept, kept]), y[::20], pd.Timedelta("10min"))[kept]
    table, loop = SoftSensor().run(X[kept], y[::20], pd.Timedelta("10min")), SoftSensor()
    pd.testing.assert_series_equal(table, blank)
    loop.run(X[kept][:3000], y[::20][: X.index[kept][2900]])
    twin = copy.deepcopy(loop)
    estimates = [loop.observe(x.to_dict(), t) for t, x in X[kept][3000:].iterrows()]
    assert estimates == twin.run(X[kept][3000:], {}).tolist()
