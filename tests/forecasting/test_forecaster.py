import copy
import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, datasets, evaluate, metrics
from river.conf.interval import Interval
from scipy.signal import lfilter

from streamrbf import RBFForecaster, backtest
from streamrbf.datasets import MackeyGlass
from tests.forecasting.signals import error, forecasts, hours, miss, trained, wave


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


@pytest.mark.parametrize("period", [2.5, 7, 24, 37.5, 288, 500])
def test_finds_a_cycle(period):
    model = trained(wave(3000, period))
    assert model.periods[0] == pytest.approx(period, rel=0.002)
    assert miss(model, 3000, period) < 0.4


@pytest.mark.parametrize(("period", "width"), [(96, 1), (144, 60), (288, 3), (400, 150)])
def test_finds_a_long_sharp_cycle(period, width):
    y = 5.0 * (np.arange(3000) % period < width) + np.random.default_rng(0).normal(0, 0.1, 3000)
    assert trained(y).periods == (period, 7 * period)


@pytest.mark.parametrize("period", [144, 288, 360])
def test_finds_a_sawtooth_exactly_and_a_slow_wave_under_pulses(period):
    t, noise = np.arange(1500), np.random.default_rng(0).normal(0, 0.3, 1500)
    assert trained(5 * (t % period) / period + noise).periods == (period, 7 * period)
    assert period in trained(wave(1500, period, noise=0) + 2 * (t % 12 < 2) + noise).periods


def test_a_short_history_keeps_a_noisy_cycle_that_it_has_found():
    assert error(wave(3000, 48, noise=2), 500, history=128) < 1.8


def test_finds_the_day_in_a_week():
    y = wave(3000) * np.where(np.arange(3000) // 24 % 7 < 5, 1, 0.4)
    assert trained(y).periods == (24, 168)


def test_finds_a_short_cycle_beside_a_long_one():
    y = wave(3000, 288) + 0.5 * (np.arange(3000) % 12 == 0)
    for t in (None, pd.date_range("2025-01-01", periods=3000, freq="5min")):
        assert trained(y, t=t).periods == (12, 288, 2016)


def test_finds_no_cycle_in_noise_or_when_told_not_to():
    for seed in range(10):
        y = np.random.default_rng(seed).standard_t(3 + seed, 3000)
        assert [trained(each).periods for each in (y, y.cumsum(), y.cumsum().cumsum())] == [()] * 3
    assert trained(wave(), period=False).periods == ()


@pytest.mark.parametrize(
    ("period", "found"),
    [
        (24, (24, 168)),
        ("24h", (24, 168)),
        ([dt.timedelta(days=2), 12], (12, 48)),
        ([7, 30, 3, 12], (3, 7, 12, 30)),
    ],
)
def test_period_is_a_count_or_a_duration(period, found):
    assert trained(wave(300), t=hours(300), period=period).periods == found


def test_units_and_knots_help_on_a_chaotic_series():
    y = [y for _, y in MackeyGlass(12_000)][::4]
    plain, default, coarse = (
        backtest(RBFForecaster(period=False, **settings), y)["mae"].mean()
        for settings in ({"max_units": 0}, {}, {"knots": 2})
    )
    assert default < 0.8 * plain and default < 0.98 * coarse


def test_its_own_units_grow_where_the_error_is_high_and_lower_it():
    u = np.random.default_rng(0).uniform(-2, 2, 6001)
    data, errors = pd.DataFrame({"u": u[1:], "y": np.abs(u[:-1])}), []
    for units in (1, 32):
        model = RBFForecaster(1, period=False, lags=[1], input_lags=[0], max_units=units)
        errors.append(backtest(model, data, target="y", warm_up=4000)["mae"][1])
    assert errors[1] < 0.7 * errors[0]
    assert len(model.units()) == model.n_units > 3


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


def driven(delay, n=3000):
    random = np.random.default_rng(3)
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
    with pytest.warns(UserWarning, match=r"\['u'\], which known_ahead does not name") as said:
        assert (
            blind.forecast(3, [{"u": 9.0}] * 3) == blind.forecast(3, data[:3]) == blind.forecast(3)
        )
    assert len(said) == 1
    rise = np.subtract(model.forecast(2, [{"u": 0}, {"u": 1}]), model.forecast(2, [{"u": 0}] * 2))
    assert rise == pytest.approx([0, 2], abs=0.1)
    assert model.forecast(2, data[:2]) == model.forecast(2, data[:2].to_dict("records"))
    with pytest.raises(ValueError, match="xs needs a row"):
        model.forecast(2)


def test_a_bent_response_and_a_kind_of_day_are_learned_through_the_units():
    random, t = np.random.default_rng(0), np.arange(6000)
    warmth = (
        15 + lfilter([0.3], [1, -1.7, 0.706], random.normal(size=6000)) + 4 * np.sin(t * np.pi / 12)
    )
    holiday = (random.random(250) < 0.08)[t // 24] * 1.0
    work = 30 * (t % 24 // 12) * (t // 24 % 7 < 5) * (1 - holiday)
    load = 100 + work + 2 * np.abs(warmth - 15) + random.normal(size=6000)
    data = pd.DataFrame({"load": load, "warmth": warmth, "holiday": holiday})
    blind, straight, bent = (
        backtest(RBFForecaster(period=24, **settings), data, target="load", warm_up=3000)[
            "mae"
        ].mean()
        for settings in (
            {},
            {"known_ahead": ["warmth", "holiday"], "max_units": 0},
            {"known_ahead": ["warmth", "holiday"]},
        )
    )
    assert bent < 0.65 * straight < 0.65 * blind


def test_an_input_that_does_not_matter_or_spikes_does_little_harm():
    data = driven(0).assign(idle=np.random.default_rng(1).normal(size=3000).cumsum())
    spiked = data.assign(u=data["u"].where(np.arange(3000) != 700, 1e9))
    errors = [
        backtest(
            RBFForecaster(known_ahead=list(table.columns.drop("y"))),
            table,
            target="y",
            warm_up=1000,
        )["mae"].mean()
        for table in (data[["u", "y"]], spiked)
    ]
    assert errors[1] < 1.2 * errors[0] < 0.15


def test_inputs_known_ahead_work_in_rivers_evaluate_and_pipelines():
    data = driven(0, 600)
    rows = list(zip(data[["u"]].to_dict("records"), data["y"], strict=True))
    assert (
        len(
            evaluate.evaluate(
                rows, RBFForecaster(3, known_ahead="u"), metrics.MAE(), horizon=3
            ).get()
        )
        == 3
    )
    pipeline = compose.Select("u") | RBFForecaster(known_ahead="u")
    pipeline.learn_many(data[["u"]], data["y"])
    assert pipeline[-1].forecast(2, data[:2]) == trained(
        data["y"], data[["u"]], known_ahead="u"
    ).forecast(2, data[:2])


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


def test_a_lean_forecaster_is_under_25_kb():
    assert RBFForecaster(96, history=128, knots=3, max_units=1)._stream.state.block.nbytes < 25_000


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
        {"limits": (5, 1)},
        {"limits": 100},
        {"limits": (0, None), "kind": "angle"},
        {"kind": "gauge"},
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
