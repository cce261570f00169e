"""Backtest a forecaster on a simulated building's power meter, and draw what it learned.

Run: python examples/forecast_sensor.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

from streamrbf import RBFForecaster, plot
from streamrbf.backtesting import replay


def power_meter(days: int = 87) -> pd.Series:
    """Half-hourly load with working days, weather and a logger outage."""
    random = np.random.default_rng(1)
    times = pd.date_range("2025-03-03", periods=48 * days, freq="30min")
    hour = times.hour + times.minute / 60
    occupied = np.exp(-(((hour - 13) / 5) ** 4)) * np.where(times.day_of_week < 5, 1.0, 0.25)
    weather = pd.Series(random.normal(0, 9, len(times))).ewm(span=120).mean().to_numpy()
    load = 40 + (55 + 7 * weather) * occupied + 3 * weather + random.normal(0, 1.8, len(times))
    series = pd.Series(np.asarray(load), index=times, name="power (kW)")
    return series.drop(times[2000:2100])


def main(folder: Path) -> None:
    series = power_meter()
    past, tomorrow = series.iloc[:-48], series.iloc[-48:]
    model = RBFForecaster(horizon=48, period="24h")
    result = replay(model, past)
    print(result.table.loc[[1, 6, 24, 48]].round(2))

    plot.forecast(model, past.iloc[-48 * 4 :], actual=tomorrow)
    pyplot.savefig(folder / "forecast.png", dpi=100)

    _, axes = pyplot.subplots(3, figsize=(8, 10), layout="constrained")
    plot.error_by_step(result.table, ax=axes[0])
    plot.learning(result.timeline, ax=axes[1])
    plot.units(model, model.features(), ax=axes[2])
    pyplot.savefig(folder / "backtest.png", dpi=100)
    print(f"Wrote forecast.png and backtest.png to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
