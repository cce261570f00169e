import runpy
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from streamrbf import RBFForecaster, RBFRegressor, plot
from streamrbf.backtesting import replay

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("index", [None, pd.date_range("2024-01-01", periods=400, tz="Asia/Tokyo")])
def test_pictures_show_the_models_numbers(index):
    series = pd.Series(np.sin(np.arange(400) / 3), index, name="cost in $ or $\\x")
    model = RBFForecaster(6)
    result = replay(model, series[:-6])
    ax = plot.forecast(model, series[-50:-6], actual=series[-6:])
    ax.figure.canvas.draw()
    _, forecast, actual = ax.lines
    assert forecast.get_ydata().tolist() == model.forecast()
    assert (forecast.get_xydata()[:, 0] == actual.get_xydata()[:, 0]).all()
    assert plot.error_by_step(result.table).lines[0].get_ydata().tolist() == list(result.table.mae)
    assert plot.learning(result.timeline).figure.axes[1].lines[0].get_ydata()[-1] == model.n_units


def test_units_are_drawn_over_the_data():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"])
    model = RBFRegressor(max_units=8)
    model.learn_many(X, np.sin(2 * X.a) * X.b)
    assert len(plot.units(model, X).patches) == model.n_units > 0
    with pytest.raises(ValueError, match="two inputs"):
        plot.units(model, X, "a", "c")


def test_the_example_runs(tmp_path, capsys):
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "forecast_sensor.py")
    example["main"](tmp_path)
    assert "coverage" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"forecast.png", "backtest.png"}
