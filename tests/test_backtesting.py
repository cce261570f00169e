import numpy as np
import pandas as pd
import pytest
from river import time_series

from streamrbf import RBFForecaster, backtest
from streamrbf.backtesting import replay

SERIES = pd.Series(
    np.sin(np.arange(600) * np.pi / 6) + np.random.default_rng(0).normal(0, 0.1, 600)
)


class Ramp(time_series.base.Forecaster):
    def learn_one(self, y, x=None):
        self.last = y

    def forecast(self, horizon, xs=None):
        self.xs = xs
        return [self.last + step for step in range(1, horizon + 1)]


def test_a_perfect_forecaster_of_a_ramp_scores_zero():
    table = backtest(Ramp(), np.arange(100), 3, period=2, warm_up=10)
    assert table["mae"].tolist() == table["rmse"].tolist() == [0, 0, 0]
    assert table["persistence_mae"].tolist() == [1, 2, 3]
    assert table["seasonal_mae"].tolist() == [2, 2, 4]
    assert table["skill"].tolist() == [1, 1, 1]
    assert table["n"].tolist() == [89, 88, 87]
    assert table["coverage"].isna().all()


def test_gaps_do_not_shift_the_outcomes():
    t = np.r_[0:30, 32:60, 10**9 : 10**9 + 30]
    assert backtest(Ramp(), t, 3, t=t)["mae"].tolist() == [0, 0, 0]


def test_the_compiled_route_equals_a_plain_loop():
    model, errors, covered = RBFForecaster(4), [], []
    for i, y in enumerate(SERIES):
        model.learn_one(y)
        actual = SERIES.reindex(range(i + 1, i + 5)).to_numpy()
        errors.append(np.abs(model.forecast() - actual))
        covered.append(actual[0] in model.forecast_interval(1, level=0.8)[0])
    twin = RBFForecaster(4)
    table = backtest(twin, SERIES, level=0.8, warm_up=50)
    assert table["mae"].tolist() == pytest.approx(np.nanmean(errors[50:], axis=0))
    assert table["coverage"][1] == pytest.approx(np.mean(covered[50:-1]))
    assert table["seasonal_skill"].min() > 0
    assert twin.forecast() == model.forecast()


@pytest.mark.parametrize(
    "model", [RBFForecaster(4), RBFForecaster(4, known_ahead="u"), time_series.SNARIMAX(2, 0, 0)]
)
def test_the_future_does_not_reach_earlier_forecasts(model):
    data = pd.DataFrame({"y": SERIES, "u": SERIES.shift(3, fill_value=0), "v": SERIES**2})
    changed = data.mul(np.where(data.index < 400, 1, -2), axis=0)
    first, second = (
        replay(model.clone(), frame, 4, target="y").timeline["mae"] for frame in (data, changed)
    )
    assert first[:396].equals(second[:396])
    assert first[396] != second[396]


def test_another_forecaster_sees_only_what_is_known_ahead():
    model, X = Ramp(), pd.DataFrame({"plan": [1.0, 2.0, 3.0], "secret": 0.0})
    backtest(model, [0, 1, np.nan], 1, X=X, known_ahead=["plan"])
    assert (model.last, model.xs) == (1, [{"plan": 3.0}])


def test_a_diverged_forecast_is_not_dropped_from_the_score():
    model = Ramp()
    model.forecast = lambda horizon, xs: [np.nan]
    assert backtest(model, SERIES, 1)["mae"][1] == np.inf


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        ([1.0], {}, "at least 2"),
        (SERIES, {"warm_up": 600}, "warm_up"),
        (SERIES, {"level": 90}, "level"),
        (SERIES, {"known_ahead": ["u"]}, "constructor"),
        (pd.DataFrame({"a": SERIES, "b": SERIES}), {}, "target="),
    ],
)
def test_mistakes_are_named(series, options, message):
    with pytest.raises(ValueError, match=message):
        backtest(RBFForecaster(), series, **options)
