"""Ordinary signals and faults, whose right forecast is plain."""

import itertools

import numpy as np
import pytest
from scipy.signal import lfilter

from streamrbf import RBFForecaster, backtest
from tests.forecasting.signals import error, trained, wave

RANDOM = np.random.default_rng(5)
SIGNALS = {
    "wave": wave(3000) + 40,
    "meter": 50_000 + (wave(3000, noise=0.5)).cumsum(),
    "wandering": 200 + lfilter([1], [1, -0.95], RANDOM.normal(size=3000)),
    "counts": RANDOM.poisson(wave(3000, 48, 0) ** 2).astype(float),
}
each_signal = pytest.mark.parametrize("name", SIGNALS)


@each_signal
@pytest.mark.parametrize(
    ("kind", "length"),
    [
        *itertools.product(["frozen", "erratic", "shifted"], [1, 4, 60]),
        ("frozen", 500),
        ("shifted", 500),
    ],
)
def test_a_fault_that_ends_leaves_no_trace(name, length, kind):
    y, noise = SIGNALS[name], np.random.default_rng(0).normal(size=length)
    bad, rows = y.copy(), slice(2000, 2000 + length)
    bad[rows] = {"frozen": -9999, "erratic": 1e7 + 1e6 * noise, "shifted": y[rows] + 1e4}[kind]
    after = 2010 + length
    assert error(bad, after, after + 300, y) < 1.5 * error(y, after, after + 300)


def test_noise_that_was_learned_as_a_new_regime_is_taken_back():
    y = wave(2900)
    y[2000:2500] += np.random.default_rng(0).normal(0, 1e6, 500)
    assert error(y, 2600) < 0.2


@each_signal
@pytest.mark.parametrize(("gain", "offset"), [(1, -3e4), (1000, 0), (1 / 60, 0), (25, 1e4)])
def test_a_new_zero_or_unit_is_followed(name, gain, offset):
    y = SIGNALS[name]
    changed = np.where(np.arange(3000) < 2000, y, gain * y + offset)
    assert error(changed, 2100, 2600) < 2 * gain * error(y, 2100, 2600)


def test_a_unit_that_keeps_switching_keeps_its_own_map():
    y = wave(6000) * np.where(np.arange(6000) // 200 % 3 == 2, 1000, 1)
    assert trained(y).counts["restored"] > 15


def test_doubt_shows_in_the_status_and_the_band():
    model, statuses = trained(wave()), []
    for value in (500.0, 500.0, 500.0, 500.0):
        model.learn_one(value)
        band, _ = model.forecast_interval(1)[0], statuses.append(model.status)
        assert band.lower < 13 and band.upper > 499
    assert statuses == ["doubted"] * 3 + ["stuck"] and model.forecast(1) == [500.0]
    for value in wave(1520)[1504:] + 100 * (np.arange(16) // 8 == 0):
        model.learn_one(value)
    told = {status: n for status, n in model.counts.items() if n}
    assert (
        told.keys() == {"ok", "doubted", "stuck", "changed", "restored"}
        and sum(told.values()) == 1520
    )
    assert model.forecast_interval(1)[0].width < 2
    assert model.readings[-20] == 500.0


def test_a_stuck_sensor_is_forecast_as_stuck_and_teaches_nothing():
    y = wave()
    y[1100:1400] = y[1100]
    assert set(trained(y[:1300]).forecast()) == {y[1100]}
    assert error(y, 1410, truth=wave()) < 1.3 * error(wave(), 1410)


@pytest.mark.parametrize("period", [None, 24])
@pytest.mark.parametrize(
    ("width", "height", "start"), [(1, 80, 0), (1, -5, 900), (3, 1e4, 0), (9, 40, 1500)]
)
def test_a_pulse_that_keeps_time_is_signal(period, width, height, start):
    t = np.arange(3000)
    y = (
        1
        + height * ((t + 7) % 24 < width) * (t >= start)
        + np.random.default_rng(0).normal(0, 0.1, 3000)
    )
    assert error(y, 2300, period=period) < 0.113 + abs(height) * (0.01 if start else 1e-4)


@pytest.mark.parametrize("value", [0.0, 65535.0])
@pytest.mark.parametrize("length", [8, 300])
def test_a_frozen_start_leaves_no_trace(value, length):
    y = np.where(np.arange(2000) < length, value, wave(2000) + 500)
    assert error(y, 700) < 1.3 * error(wave(2000), 700)


def test_changes_that_keep_coming_are_the_signals_own():
    random = np.random.default_rng(0)
    y = 100 - np.concatenate([np.arange(n) for n in random.integers(60, 90, 50)])
    model = RBFForecaster()
    assert backtest(model, y + random.normal(0, 0.3, len(y)))["coverage"].mean() > 0.85
    assert model.counts["changed"] < 5


def test_spikes_at_uneven_times_stay_doubted():
    y = wave(6000)
    y[np.random.default_rng(0).choice(6000, 100)] += 300
    assert error(y, 1000, truth=wave(6000)) < 1.2 * error(wave(6000), 1000)


def test_spikes_that_are_common_come_to_be_expected():
    y = wave(8000)
    y[1000:] += 100 * (np.random.default_rng(0).random(7000) < 0.1)
    assert trained(y).chance(above=50)[-1] > 0.5


def test_a_machine_that_starts_and_stops_is_followed_at_once():
    random = np.random.default_rng(0)
    on = np.repeat(np.arange(40) % 2, random.integers(60, 200, 40)) == 1
    y = np.where(on, 50 + random.normal(size=len(on)), random.normal(0, 0.01, len(on)))
    wrong = np.abs(RBFForecaster().run(y).forecast[:, 0] - y) > 10
    assert wrong[1000:].sum() <= 3


@pytest.mark.parametrize("slope", [-0.03, 0.2, 1e-3])
@pytest.mark.parametrize("cycle", [0, 1])
def test_a_trend_goes_on_past_the_horizon(slope, cycle):
    y = 20 + slope * (np.arange(2500) + cycle * 10 * wave(2500, noise=0))
    path = trained(y[:2000] + np.random.default_rng(0).normal(0, abs(slope), 2000)).forecast(500)
    assert abs(path[-1] - y[-1]) < 0.15 * abs(slope) * 500


def test_a_falling_battery_is_forecast_to_fall():
    assert error(np.round(95 - 0.027 * np.arange(2500)), 1000, horizon=100) < 0.45


def test_bands_keep_to_the_floor_and_ceiling_that_readings_rest_on():
    y = np.clip(25 * wave(noise=0.5) - 190, 0, 100)
    results = RBFForecaster().run(y, level=0.99)
    assert (results.lower[200:].min(), results.upper[200:].max()) == (0, 100)


@pytest.mark.parametrize("whole", [1, 100])
def test_a_share_that_rests_on_its_whole_is_never_negative(whole):
    y = np.minimum(
        0.9 + 0.04 * lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=1500)), 1
    )
    lowest = [
        RBFForecaster().run(scale * y, level=0.9999).lower[500:].min() for scale in (whole, 7)
    ]
    assert lowest[1] < 0 <= lowest[0]


def test_limits_bound_forecasts_and_readings():
    y = 60 + 0.1 * np.arange(380) + np.random.default_rng(0).normal(0, 0.1, 380)
    free, bound = trained(y), trained(y, limits=(0, 100))
    assert free.forecast(60)[-1] > 102
    assert bound.forecast(60)[-1] == bound.forecast_quantiles([0.99], 60).max() == 100
    bound.learn_one(101.0)
    assert bound.status == "skipped"


def test_a_counter_never_falls_and_is_believed_when_it_is_reset():
    y = np.random.default_rng(0).poisson(0.3, 1500).cumsum() + 1000.0
    plain, counter = trained(y), trained(y, kind="counter")
    lowest = counter.forecast_quantiles([0.01])[0]
    assert (np.diff(lowest, prepend=y[-1]) >= 0).all()
    plain.learn_one(0.0), counter.learn_one(0.0)
    assert plain.forecast()[-1] > 1000 and 4 < counter.forecast()[-1] < 13


@pytest.mark.parametrize(("low", "high"), [(0, 360), (-np.pi, np.pi)])
def test_an_angle_goes_round(low, high):
    turns = 0.013 * np.arange(1524) + np.random.default_rng(0).normal(0, 0.005, 1524)
    y = low + (high - low) * (turns % 1)
    model = trained(y[:1500], kind="angle", limits=None if high == 360 else (low, high))
    path = np.array(model.forecast(100))
    assert low <= path.min() < path.max() < high and np.ptp(path) > 0.9 * (high - low)
    assert np.abs(((path[:24] - y[1500:]) / (high - low) + 0.5) % 1 - 0.5).max() < 0.03
