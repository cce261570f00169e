"""Quantiles, chances and surprise say what then happens."""

import numpy as np
import pytest
from scipy.signal import lfilter

from streamrbf import RBFForecaster, backtest
from tests.forecasting.signals import ahead, trained, wave

LEVELS = np.arange(1, 10) / 10
N, RANDOM = 14_000, np.random.default_rng(1)
DEMAND = (105 + 100 * np.sin(np.arange(N) * np.pi / 12)) * RANDOM.normal(1, 0.15, N)
SERIES = {
    "walk": RANDOM.standard_t(4, N).cumsum(),
    "noise": RANDOM.exponential(size=N),
    "smooth": lfilter([1], [1, -1.8, 0.82], RANDOM.normal(size=N)),
    "noisy level": lfilter([1], [1, -0.97], RANDOM.normal(size=N)) + RANDOM.normal(0, 2, N),
    "demand": DEMAND,
}
STARTS = np.maximum.accumulate(np.arange(7000) * (RANDOM.random(7000) < 0.15))
TOTALS = 1 + RANDOM.poisson(2, 7000).cumsum() + np.arange(7000.0)
LOPSIDED = {"run that starts again": TOTALS - np.r_[0, TOTALS][STARTS]}


def answers(y, ask, every=7):
    model, rows = trained(y[:2000]), np.arange(2000, len(y) - 30, every)
    return rows + every - 1, np.array(
        [model.learn_many(y[row : row + every]) or ask(model) for row in rows]
    )


@pytest.mark.parametrize("name", SERIES)
def test_quantiles_hold_their_levels_and_never_cross(name):
    rows, quantiles = answers(SERIES[name], lambda model: model.forecast_quantiles(LEVELS))
    assert (np.diff(quantiles, axis=1) >= 0).all()
    under = ahead(SERIES[name])[rows, None] < quantiles
    assert np.abs(under.mean(axis=(0, 2)) - LEVELS).max() < 0.04


@pytest.mark.parametrize("name", SERIES | LOPSIDED)
@pytest.mark.parametrize("share", [0.6, 0.95])
def test_chances_are_those_of_passing_by_each_step(name, share):
    def ask(model):
        low, high = np.quantile(model.readings[-100:], [1 - share, share])
        return [np.r_[low, model.chance(below=low)], np.r_[high, model.chance(above=high)]]

    y = (SERIES | LOPSIDED)[name]
    rows, said = answers(y, ask)
    future = ahead(y)[rows]
    passed = np.maximum.accumulate(
        np.stack([future < said[:, 0, :1], future > said[:, 1, :1]], 1), axis=2
    )
    assert np.abs((passed - said[..., 1:]).mean(axis=0)).max() < 0.09
    assert (np.diff(said[..., 1:]) >= 0).all()


def test_a_new_trend_has_no_precedents():
    y = np.r_[np.zeros(1500), 0.2 * np.arange(80)] + np.random.default_rng(0).normal(size=1580)
    assert trained(y).chance(above=19)[-1] > 0.8


def test_the_median_is_the_forecast_and_two_limits_make_one_chance():
    model = trained(SERIES["walk"][:3000])
    assert model.forecast_quantiles([0.5], 40)[0].tolist() == model.forecast(40)
    low, high = model.forecast_quantiles([0.1, 0.9], 1)[:, 0]
    assert model.chance(above=high, horizon=1) == pytest.approx([0.1], abs=0.005)
    assert model.chance(high, low, 1) == pytest.approx([0.2], abs=0.01)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_their_level_at_each_step(level):
    table = backtest(RBFForecaster(), SERIES["walk"], level=level)
    assert np.abs(table["coverage"] - level).max() < 0.04


def test_the_band_follows_the_hour_and_a_leak_at_night_stands_out():
    results = RBFForecaster(period=24).run(DEMAND, horizon=1)
    inside = (results.lower[:-1, 0] <= DEMAND[1:]) & (DEMAND[1:] <= results.upper[:-1, 0])
    assert (
        np.abs(inside[2399 : 2399 + 24 * 480].reshape(-1, 6, 4).mean(axis=(0, 2)) - 0.9).max()
        < 0.06
    )
    night = trained(DEMAND[: 24 * 200 + 18], period=24)
    day = trained(DEMAND[: 24 * 200 + 6], period=24)
    night.learn_one(5.0 + 20), day.learn_one(205.0 + 20)
    assert night.surprise > 0.99 > 0.8 > day.surprise


@pytest.mark.parametrize("gap", [10, 80, 400])
def test_the_band_widens_after_an_outage_as_the_series_wanders(gap):
    def width(y):
        return trained(np.r_[y[:2000], np.full(gap, np.nan)]).forecast_interval(1)[0].width

    walks = [width(np.random.default_rng(seed).normal(size=2000).cumsum()) for seed in range(10)]
    assert np.mean(walks) == pytest.approx(3.29 * np.sqrt(gap + 1), rel=0.3)
    assert width(wave(2000)) < 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.forecast_quantiles([10, 90]), "between 0 and 1"),
        (lambda m: m.forecast_quantiles([]), "levels"),
        (lambda m: m.chance(), "above= or below="),
        (lambda m: m.chance(above=np.nan), "above must be a number"),
        (lambda m: m.chance(above=1, below=2), "below is over above"),
    ],
)
def test_bad_questions_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(trained(wave(50)))


@pytest.mark.parametrize(
    ("heading", "limit"),
    [(355, {"above": 350}), (355, {"below": 20}), (5, {"above": 180}), (180, {"above": 190})],
)
def test_an_angle_passes_a_limit_by_going_round_too(heading, limit):
    readings = (heading + np.random.default_rng(0).normal(0, 10, 3000)) % 360
    model = RBFForecaster(horizon=2, kind="angle")
    model.learn_many(readings)
    share = ((readings > limit.get("above", 360)) | (readings < limit.get("below", 0))).mean()
    assert model.chance(**limit) == pytest.approx([share, 1 - (1 - share) ** 2], abs=0.1)
