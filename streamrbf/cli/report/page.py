"""Write the report: one page, with no script and nothing to fetch."""

from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from streamrbf.backtesting import Backtest
from streamrbf.cli.forecasts import SensorForecast
from streamrbf.cli.report import charts
from streamrbf.cli.report.charts import chart
from streamrbf.cli.report.findings import find_faults

_HORIZONS_SHOWN = 4  # How much of the past stands before the forecast.


def write_report(
    path: Path, source: str, summary: str, sensors: list[SensorForecast], level: float
) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = lambda value: f"{value:.5g}" if np.isfinite(value) else "-"
    template = resources.files("streamrbf.cli.report").joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(
        target=sensors[0].readings.name,
        source=source,
        summary=summary,
        level=f"{100 * level:g}%",
        margin=charts,
        sensors=[_section(sensor, level) for sensor in sensors],
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _section(sensor: SensorForecast, level: float) -> dict[str, Any]:
    readings = sensor.readings.astype(float)
    ahead = sensor.forecasts.set_index(sensor.forecasts.columns[0])
    recent = readings.iloc[-max(_HORIZONS_SHOWN * len(ahead), 48) :]
    if ahead.index.name == "step":
        recent = recent.set_axis(pd.RangeIndex(1 - len(recent), 1))
    lines = [("Readings", "readings", recent), ("Forecast", "model", ahead["forecast"])]
    if isinstance(readings.index, pd.RangeIndex):  # Faults are told by row, counted from 1.
        readings = readings.set_axis(pd.RangeIndex(1, len(readings) + 1))
    has_readings = readings.notna().any()
    return {
        "key": sensor.key,
        "forecasts": ahead,
        "forecast": has_readings and chart(lines, ahead[["lower", "upper"]], wide=True),
        "overview": has_readings and chart([("Readings", "readings", readings)], wide=True),
        "faults": find_faults(readings),
        "backtest": sensor.backtest and _scores(sensor.backtest, level),
    }


def _scores(backtest: Backtest, level: float) -> dict[str, Any]:
    table = backtest.table[backtest.table["n"] > 0]
    errors = [
        ("This model", "model", table["mae"]),
        ("Last reading", "readings", table["persistence_mae"]),
        ("A cycle earlier", "other", table["seasonal_mae"]),
    ]
    aim = pd.Series(100.0 * level, table.index)
    coverage = [("Held", "model", 100 * table["coverage"]), ("Aim", "other", aim)]
    units = [("Units", "model", backtest.timeline["n_units"])]
    return {
        "means": table.mean(),
        "n": table["n"].max(),
        "errors": chart(errors, including=(0,)),
        "coverage": chart(coverage, including=(50, 100)),
        "units": chart(units, wide=True, including=(0, 6)),
    }
