import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, datasets, evaluate, metrics
from river.conf.interval import Interval

from streamrbf import RBFForecaster, backtest
from streamrbf.datasets import MackeyGlass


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


def test_river_checks():
    checks.check_estimator(RBFForecaster())


def test_ends_a_pipeline_under_rivers_evaluate():
    pipeline = compose.Select("Time") | RBFForecaster(horizon=3)
    errors = evaluate.evaluate(datasets.WaterFlow(), pipeline, metrics.MAE(), horizon=3).get()
    assert max(errors) < 5
    assert pipeline[-1].step == dt.timedelta(hours=1)
    assert isinstance(pipeline[-1].forecast_interval(3)[0], Interval)


def test_sane_from_the_first_reading():
    model = RBFForecaster()
    assert model.forecast(2) == [0.0, 0.0]
    paths = forecasts(model, wave(200))
    assert (paths[0] == wave()[0]).all()
    assert np.abs(paths - 10).max() < 12


def test_follows_the_cycle_past_its_horizon():
    path = trained(wave(), horizon=6).forecast(5000)
    assert np.abs(path[:200] - wave(1700, noise=0)[1500:]).max() < 0.5
    assert np.abs(np.array(path) - 10).max() < 4


def test_a_long_horizon_keeps_the_shape_between_knots():
    path = trained(wave(4000), horizon=720, period=24).forecast()
    assert np.abs(path - wave(4720, noise=0)[4000:]).mean() < 0.1


@pytest.mark.parametrize("period", [7, 24, 37.5, 288])
def test_finds_a_cycle(period):
    model = trained(wave(3000, period))
    assert model.periods[0] == pytest.approx(period, rel=0.002)
    assert miss(model, 3000, period) < 0.4


def test_finds_no_cycle_in_noise_or_when_told_not_to():
    assert trained(np.random.default_rng(0).normal(size=3000)).periods == ()
    assert trained(wave(), period=False).periods == ()


@pytest.mark.parametrize(
    ("period", "found"),
    [(24, (24, 168)), ("24h", (24, 168)), ([dt.timedelta(days=2), 12], (12, 48))],
)
def test_period_is_a_count_or_a_duration(period, found):
    assert trained(wave(300), t=hours(300), period=period).periods == found


def test_units_and_knots_help_on_a_chaotic_series():
    y = [y for _, y in MackeyGlass(12_000)][::4]
    plain, default, fine = (
        backtest(RBFForecaster(period=False, **settings), y)["mae"].mean()
        for settings in ({"max_units": 0}, {}, {"knots": 24})
    )
    assert fine < default < 0.8 * plain


def test_named_lags_are_used():
    noise = np.random.default_rng(0).normal(size=3000)
    y = noise[40:] + 0.6 * noise[:-40]
    default, named = (
        backtest(RBFForecaster(1, period=False, lags=lags), y)["mae"][1] for lags in (None, [39])
    )
    assert named < 0.95 * default


@pytest.mark.parametrize("bad", [None, np.nan, np.inf, 1e6, -9999])
@pytest.mark.parametrize("at", [3, 1495])
def test_a_bad_reading_takes_a_step_and_does_no_harm(bad, at):
    y = wave().tolist()
    y[at] = bad
    assert miss(trained(y), 1500) < 0.3


def test_recovers_from_a_stuck_sensor_and_a_level_shift():
    y = wave()
    y[1100:1400] = y[1100]
    assert set(trained(y[:1300]).forecast()) == {y[1100]}
    assert miss(trained(y), 1500) < 0.3
    assert miss(trained(wave() - 50 * (np.arange(1500) < 1450)), 1500) < 0.4


def test_forecasts_keep_to_a_floor_that_readings_rest_on():
    paths = forecasts(RBFForecaster(period=24), np.maximum(wave() - 10, 0))
    assert paths[50:].min() == 0


@pytest.mark.parametrize("seed", range(4))
def test_wild_streams_give_bounded_forecasts(seed):
    random = np.random.default_rng(seed)
    sizes = [0, 1e-300, 1e-20, 1, 1e20, 1e99, 1e300, np.nan]
    y = random.normal(size=1500) * np.repeat(random.choice(sizes, 30), 50)
    model = RBFForecaster(period=12)
    assert np.abs(forecasts(model, y)).max() < 1e101
    assert copy.deepcopy(model).forecast() == model.forecast()


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_measure_do_not_matter(scale, offset):
    path = np.array(trained(wave() * scale + offset).forecast())
    assert (path - offset) / scale == pytest.approx(trained(wave()).forecast(), abs=0.1)


def test_a_gap_in_the_times_equals_missing_readings():
    y = pd.Series(wave(), hours(1500))
    y.iloc[1400:1431] = np.nan
    assert trained(y.dropna()).forecast() == pytest.approx(trained(y).forecast(), abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_jitter_and_lost_rows_keep_the_season_aligned(seed):
    random = np.random.default_rng(seed)
    t = 60 * (np.arange(1500) + random.uniform(-0.2, 0.2, 1500))
    kept = (random.random(1500) > 0.1) | (np.arange(1500) > 1490)
    model = trained(wave()[kept], t=t[kept], period="24min")
    assert model.step == pytest.approx(60, rel=1e-3)
    assert model.periods[0] == 24
    assert miss(model, 1500) < 0.3


def test_a_gap_of_years_keeps_the_phase():
    t = hours(1500).where(np.arange(1500) < 1490, hours(1500) + pd.Timedelta(days=36_500))
    assert miss(trained(wave(), t=t), 1500) < 0.4


def test_a_stamp_mistyped_into_the_future_is_taken_back():
    t = np.arange(1500.0)
    t[1400] = 1e7
    model = trained(wave(), t=t)
    assert (model.last_time, model.n_steps) == (1499, 1500)
    assert miss(model, 1500) < 0.4


def test_a_new_sampling_rate_is_adopted():
    assert trained(wave(400), t=np.r_[np.arange(200) * 10, 2000 + np.arange(200)]).step == 1
    assert trained(wave(400), t=np.r_[np.arange(200), 200 + np.arange(200) * 10]).step == 10


@pytest.mark.parametrize("start", ["2024-02-01", "2024-09-01"])
def test_summer_time_does_no_harm(start):
    zoned = pd.date_range(start, periods=1500, freq="h", tz="Europe/Berlin")
    assert trained(wave(), t=zoned).forecast() == trained(wave()).forecast()
    wall = zoned.tz_localize(None)
    model = trained(wave(24, noise=0)[wall.hour] + wave() - wave(noise=0), t=wall)
    assert miss(model, wall[-1].hour + 1) < 0.3


def test_old_stamps_are_skipped():
    y = pd.Series(wave(), hours(1500))
    model = trained(y[:1000])
    model.learn_many(y)
    model.learn_one(99.0, t=y.index[-1])
    assert model.forecast() == trained(y).forecast()
    assert model.last_time == y.index[-1]
    assert model.forecast_times(2) == list(hours(1502)[-2:])


def driven(delay, n=3000):
    random = np.random.default_rng(0)
    u = random.normal(size=n + delay)
    return pd.DataFrame({"u": u[delay:], "y": wave(n) + 2 * u[:n]})


def test_a_leading_input_helps_as_far_as_it_leads():
    error = backtest(RBFForecaster(4), driven(3), target="y")["mae"]
    assert error[:3].max() < 0.45 < 1.4 < error[4]
    assert backtest(RBFForecaster(4, input_lags=1), driven(3), target="y")["mae"][1] > 1.4


def test_only_inputs_known_ahead_are_read_from_xs():
    data = driven(0)
    model, blind = RBFForecaster(known_ahead="u"), RBFForecaster()
    assert backtest(model, data, target="y")["mae"].max() < 0.9
    assert backtest(blind, data, target="y")["mae"].min() > 1.4
    assert blind.forecast(3, [{"u": 9.0}] * 3) == blind.forecast(3)
    rise = np.subtract(model.forecast(2, [{"u": 0}, {"u": 1}]), model.forecast(2, [{"u": 0}] * 2))
    assert rise == pytest.approx([0, 2], abs=0.1)
    assert model.forecast(2, data[:2]) == model.forecast(2, data[:2].to_dict("records"))
    with pytest.raises(ValueError, match="xs needs a row"):
        model.forecast(2)


def test_an_input_may_turn_up_late():
    data = driven(3)
    model = trained(data.y[:1000], horizon=2)
    assert backtest(model, data[1000:], target="y", warm_up=1500)["mae"].max() < 0.5


@pytest.mark.parametrize("library", [pd, pl])
def test_learn_many_equals_the_loop(library):
    data = driven(1, 500).assign(time=hours(500, tz="UTC")).drop(range(200, 230))
    data.loc[[5, 300], "y"] = data.loc[[0, 310], "u"] = np.nan
    one, many = RBFForecaster(), RBFForecaster()
    for row in data.to_dict("records"):
        one.learn_one(row.pop("y"), row)
    many.learn_many(data if library is pd else pl.from_pandas(data), target="y")
    assert one.forecast_interval() == many.forecast_interval()


def test_forecasting_and_pickling_change_nothing():
    y = wave(2500)
    model = trained(y[:777])
    model.forecast_interval(100), model.features(), model.drivers()
    twin = pickle.loads(pickle.dumps(model))
    assert twin.forecast_interval() == model.forecast_interval()
    assert (forecasts(twin, y[777:]) == forecasts(RBFForecaster(), y)[777:]).all()


def test_the_future_does_not_reach_earlier_forecasts():
    y = wave(700)
    other = np.r_[y[:600], -y[600:]]
    first, second = (forecasts(RBFForecaster(), series) for series in (y, other))
    assert (first[:600] == second[:600]).all()
    assert (first[-1] != second[-1]).all()
    assert trained(y[:600]).forecast() == second[599].tolist()


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_level(level):
    y = np.cumsum(np.random.default_rng(0).standard_t(4, 12_000))
    assert np.abs(backtest(RBFForecaster(), y, level=level)["coverage"] - level).max() < 0.03


def test_surprise_is_calibrated_and_names_its_driver():
    model, surprises = RBFForecaster(2), []
    for row in driven(1).assign(v=wave(3000, 5)).to_dict("records"):
        model.learn_one(row.pop("y"), row)
        surprises.append(model.surprise)
    assert np.mean(np.array(surprises[500:]) > 0.9) == pytest.approx(0.1, abs=0.04)
    model.learn_one(model.forecast(1)[0] + 2, {"u": 0.0, "v": 30.0})
    assert model.surprise > 0.99
    assert next(iter(model.drivers())) == "v"


@pytest.mark.parametrize("period", [None, 24, 144, 1440, "24h"])
def test_a_default_forecaster_is_under_100_kb(period):
    assert RBFForecaster(period=period)._stream.state.block.nbytes < 100_000


def test_history_sets_how_much_is_kept():
    assert len(trained(wave(), history=200).features()) == 200


@pytest.mark.parametrize(
    "settings",
    [
        {"horizon": 0},
        {"horizon": 10**9},
        {"period": 1},
        {"period": "24"},
        {"period": "daily"},
        {"lags": [0]},
        {"history": 10},
        {"knots": 1},
        {"max_units": -1},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        RBFForecaster(**settings)


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        (("1.5",), "must be a number"),
        ((1.0, {"new": 1.0, "state": "on"}), "must be a number"),
        ((1.0, {"new": 1.0}, 5), "earlier times"),
        ((1.0, None, "noon"), "not a datetime"),
        ((1.0, dict(zip("ab", hours(2), strict=True))), "which is the time"),
    ],
)
def test_a_bad_call_changes_nothing(reading, message):
    model = trained(wave(100), t=hours(100))
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.learn_one(*reading)
    assert pickle.dumps(model) == before


def test_a_duration_needs_times():
    with pytest.raises(ValueError, match="need times"):
        RBFForecaster(period="24h").learn_one(1.0)


def test_a_damaged_state_is_refused():
    saved = trained(wave(100)).__getstate__()
    saved["owned"]["forecaster"]["periods"][0] = 0.1
    with pytest.raises(ValueError, match="periods"):
        RBFForecaster().__setstate__(saved)
