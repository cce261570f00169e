"""Time as people keep it, and clocks that go wrong."""

import datetime as dt
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamrbf import Fleet, RBFForecaster, backtest
from tests.forecasting.signals import hours, miss, trained, wave


def streamed(y, times, model=None):
    model = model or RBFForecaster()
    for value, time in zip(y, times, strict=True):
        model.learn_one(value, t=time)
    return model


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


@pytest.mark.parametrize("lost", [0.2, 0.3, 0.4])
def test_lost_rows_never_change_the_step(lost):
    for seed in range(30):
        kept = (np.random.default_rng(seed).random(1500) > lost) | (np.arange(1500) == 1499)
        assert miss(trained(wave()[kept], t=hours(1500)[kept]), 1500) < 0.4


def test_a_gap_of_years_keeps_the_phase():
    t = hours(1500).where(np.arange(1500) < 1490, hours(1500) + pd.Timedelta(days=36_500))
    assert miss(trained(wave(), t=t), 1500) < 0.4


FAR, DAY = pd.Timestamp("2099-01-01"), pd.Timedelta("1D")
FAULTS = {
    "first": lambda t: [FAR, *t[1:]],
    "second": lambda t: [t[0], FAR, *t[2:]],
    "one far ahead": lambda t: [*t[:2800], FAR, *t[2801:]],
    "one far behind": lambda t: [*t[:2800], t[0] - 9000 * DAY, *t[2801:]],
    "one a week ahead": lambda t: [*t[:2800], t[2800] + 7 * DAY, *t[2801:]],
    "a hundred far ahead": lambda t: [*t[:1000], *(t[1000:1100] + 9000 * DAY), *t[1100:]],
    "reset to 2000": lambda t: [*t[:2800], *(t[2800:] - 8900.3 * DAY)],
    "set back a year": lambda t: [*t[:2800], *(t[2800:] - 365 * DAY)],
    "uptime that starts again": lambda t: [3600.0 * (i % 2800) + 7 for i in range(3000)],
    "set back a month": lambda t: [*t[:2800], *(t[2800:] - 30 * DAY)],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_no_wrong_stamp_locks_the_model_out(fault):
    y, times = wave(3000), FAULTS[fault](hours(3000))
    model = pickle.loads(pickle.dumps(streamed(y[:2801], times[:2801])))
    streamed(y[2801:], times[2801:], model)
    assert model.last_time == times[-1]
    assert miss(model, 3000) < 0.3
    assert model.counts["skipped"] < 20
    assert np.isfinite(model.readings).sum() > 500


def test_a_reset_clock_is_believed_in_a_table_and_for_one_member_of_a_fleet():
    y, times = wave(3000), pd.DatetimeIndex(FAULTS["reset to 2000"](hours(3000)))
    assert miss(trained(y, t=times), 3000) < 0.3
    fleet, both = Fleet(RBFForecaster()), {"reset": times, "sound": hours(3000)}
    for rows in (slice(2800), slice(2800, 3000)):
        fleet.learn_frame(
            pd.concat(
                pd.DataFrame({"key": k, "time": t[rows], "value": y[rows]}) for k, t in both.items()
            )
        )
    assert all(miss(fleet[key], 3000) < 0.3 for key in both)


@pytest.mark.parametrize("first", [0, 1900, 3500])
def test_overlapping_files_do_no_harm(first):
    y = pd.Series(wave(4200), hours(4200))
    many, one = trained(y[:4000]), trained(y[:4000])
    many.learn_many(y[first:])
    streamed(y[first:], y.index[first:], one)
    one.learn_one(99.0, t=y.index[-1])
    assert many.forecast() == one.forecast() == trained(y).forecast()
    assert one.forecast_times(2) == list(hours(4202)[-2:])


def test_an_older_file_does_no_harm():
    y = pd.Series(wave(), hours(1500))
    model = trained(y[700:])
    model.learn_many(y[:700])
    assert model.forecast() == trained(y[700:]).forecast()


def test_a_table_in_any_order_is_sorted():
    y = pd.Series(wave(600), hours(600))
    clean = RBFForecaster().run(y).forecast
    for order in (
        np.arange(600)[::-1],
        np.random.default_rng(0).permutation(600),
        np.roll(np.arange(600), 200),
    ):
        assert np.array_equal(RBFForecaster().run(y.iloc[order]).forecast, clean[order])
        assert trained(y.iloc[order]).forecast() == clean[-1].tolist()
        assert backtest(RBFForecaster(), y.iloc[order]).equals(backtest(RBFForecaster(), y))


def test_a_new_sampling_rate_is_adopted():
    assert trained(wave(400), t=np.r_[np.arange(200) * 10, 2000 + np.arange(200)]).step == 1
    t = np.r_[np.arange(2000), 2000 + np.arange(200) * 10]
    model = trained(10 + 3 * np.sin(t * np.pi / 120), t=t, period="240s")
    assert (model.step, model.periods[0]) == (10, 24)
    assert model.forecast() == pytest.approx(
        10 + 3 * np.sin((3990 + 10 * np.arange(1, 25)) * np.pi / 120), abs=0.3
    )


def test_faster_readings_sharpen_the_daily_habit():
    t = np.r_[6 * np.arange(500), 3000 + np.arange(4200)]
    y = 2.0 * (t % 6 == 3) + wave(7200, 144)[t]
    assert np.diff(trained(y, t=600.0 * t, period="24h").forecast())[2] > 1.5


@pytest.mark.parametrize("burst", [20, 300])
def test_a_burst_of_fast_readings_costs_no_habit(burst):
    t = np.r_[np.arange(1000), 999 + np.arange(1, burst + 1) / 60, np.arange(1005, 1035)]
    y = 10 + 3 * np.sin(t * np.pi / 12) + np.random.default_rng(0).normal(0, 0.1, len(t))
    model = trained(y, t=hours(1)[0] + pd.to_timedelta(t, unit="h").round("s"))
    assert model.step == dt.timedelta(hours=1) and miss(model, 1035) < 0.6


def test_readings_that_come_faster_than_the_step_are_used():
    y = np.random.default_rng(0).normal(size=500).cumsum()
    model = trained(y, t=600.0 * np.arange(500))
    streamed(y[-1] + np.arange(1, 9), 600.0 * 499 + 15 * np.arange(1, 9), model)
    assert model.forecast(1)[0] == pytest.approx(y[-1] + 8, abs=1.5)
    assert (model.n_steps, model.counts["skipped"]) == (500, 0)


def office(times):
    return 20.0 + 80 * ((times.hour >= 8) & (times.hour < 18))


@pytest.mark.parametrize("period", [None, 24, "24h"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2025-03-30"),
        ("America/New_York", "2025-11-02"),
        ("Australia/Sydney", "2025-04-06"),
    ],
)
def test_habits_follow_the_local_clock_even_across_the_change(zone, change, period):
    t = pd.date_range(pd.Timestamp(change) - 60 * DAY, periods=1500, freq="h", tz=zone)
    y = pd.Series(office(t) + np.random.default_rng(0).normal(size=1500), t)
    for n in (1436, 1470):
        model = trained(y[:n], period=period)
        assert np.abs(model.forecast(24) - office(t[n : n + 24])).max() < 4
        assert model.forecast_times(24) == list(t[n : n + 24].to_pydatetime())
        assert str(pickle.loads(pickle.dumps(model)).last_time.tzinfo) == zone


def test_bare_offsets_show_summer_time_and_another_zone_moves_no_habit():
    t = pd.date_range("2025-02-01", periods=1424, freq="h", tz="Europe/Berlin")
    y = office(t) + np.random.default_rng(0).normal(size=1424)
    bare = streamed(y[:1400], [dt.datetime.fromisoformat(time.isoformat()) for time in t[:1400]])
    rewritten = trained(y[:1400], t=t[:1400])
    rewritten.learn_one(y[1400], t=t[1400].tz_convert(zoneinfo.ZoneInfo("Asia/Tokyo")))
    assert np.abs(bare.forecast(23) - office(t[1400:1423])).max() < 4
    assert np.abs(rewritten.forecast(23) - office(t[1401:])).max() < 4
    assert bare.last_time.utcoffset() == dt.timedelta(hours=2)


@pytest.mark.parametrize("start", ["2024-02-01", "2024-09-01"])
def test_summer_time_does_no_harm_without_a_zone(start):
    wall = pd.date_range(start, periods=1500, freq="h", tz="Europe/Berlin").tz_localize(None)
    model = trained(wave(24, noise=0)[wall.hour] + wave() - wave(noise=0), t=wall)
    assert miss(model, wall[-1].hour + 1) < 0.3


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "QE", "YS", "B", "D", "W", "2D", "6h"])
@pytest.mark.parametrize("zone", [None, "America/Chicago"])
@pytest.mark.parametrize("n", [61, 64, 118])
def test_times_go_on_by_the_calendar(step, zone, n):
    times = pd.date_range(
        "1950-07-01" if step == "YS" else "2003-07-01", periods=n + 12, freq=step, tz=zone
    )
    frame = pd.DataFrame({"key": 1, "time": times[:n], "value": wave(n)})
    assert trained(frame["value"], t=frame["time"]).forecast_times(12) == list(
        times[n:].to_pydatetime()
    )
    fleet = Fleet(RBFForecaster())
    fleet.learn_frame(pl.from_pandas(frame))
    assert fleet.forecast_frame(12)["time"].tolist() == times[n:].tolist()


def test_business_days_have_a_week_of_five_through_holidays():
    days = pd.bdate_range("2024-01-01", periods=310)
    y = pd.Series(10.0 * days.day_of_week + np.random.default_rng(0).normal(0, 0.5, 310), days)
    model = trained(y[:300].drop(days[[40, 99, 100, 284]]))
    assert model.periods[0] == 5
    assert model.forecast(10) == pytest.approx(10.0 * days.day_of_week[300:], abs=1.5)


@pytest.mark.parametrize(("step", "day"), [("min", 1440), ("10min", 144), ("4h", 6)])
def test_the_day_comes_from_the_times_at_any_step(step, day):
    n = max(5 * day, 300)
    t = pd.date_range("2025-01-06", periods=n, freq=step)
    model = trained(wave(n, day), t=t)
    assert day in model.periods and miss(model, n, day) < 0.3
    assert trained(np.random.default_rng(0).normal(size=n).cumsum(), t=t).periods == ()
