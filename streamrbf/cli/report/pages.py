"""Write a report: one page of sections, with no script and nothing to fetch."""

import io
import warnings
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from streamrbf import plot
from streamrbf.cli.backtests import band_warning
from streamrbf.cli.forecasts import SensorForecast
from streamrbf.cli.messages import printable
from streamrbf.cli.reading.summary import duration
from streamrbf.cli.report.findings import find_faults

_HORIZONS_SHOWN = 4  # How much of the past stands before the forecast.
_MOST_ROWS = 1000
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
Part = tuple[str, Any]  # Its kind, which the template knows, and its content.


def chart(draw: Callable[..., Any], *arguments: Any, **options: Any) -> Part:
    figure, text = Figure(figsize=(9.5, 2.8), layout="constrained"), io.StringIO()
    # Words stay text, for the browser to find a font for.
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context({"svg.fonttype": "none"}):
        draw(*arguments, **options, ax=figure.subplots())
        figure.savefig(text, format="svg", metadata=_NO_METADATA)
    return "chart", Markup(text.getvalue()[text.getvalue().index("<svg") :])


def table(frame: pd.DataFrame, empty: str = "None.") -> list[Part]:
    if frame.empty:
        return [("text", empty)]
    if len(frame) <= _MOST_ROWS:
        return [("table", frame)]
    cut = f"These are the last {_MOST_ROWS:,} of {len(frame):,}."
    return [("table", frame[-_MOST_ROWS:]), ("text", cut)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}" if np.isfinite(value) else "-"
    return str(value)


def write_page(path: Path, title: str, parts: list[Part]) -> None:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["cell"] = _cell
    template = resources.files("streamrbf.cli.report").joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(title=title, parts=parts)
    path.write_text(printable(page), encoding="utf-8", errors="replace")


def report_forecasts(
    path: Path, source: str, summary: str, sensors: list[SensorForecast], level: float
) -> None:
    parts: list[Part] = [("text", f"{source}: {summary}")]
    for sensor in sensors:
        parts += [] if sensor.key is None else [("h2", sensor.key)]
        if sensor.readings.notna().any():
            parts += _forecast(sensor, level) + _backtest(sensor, level) + _findings(sensor)
        else:
            parts.append(("text", "The file has no reading of this sensor."))
    write_page(path, f"Forecast of {sensors[0].readings.name}", parts)


def _forecast(sensor: SensorForecast, level: float) -> list[Part]:
    horizon = len(sensor.forecasts)
    recent = sensor.readings.iloc[-max(_HORIZONS_SHOWN * horizon, 48) :]
    picture = chart(plot.forecast, sensor.model, recent, horizon, xs=sensor.xs, level=level)
    return [("h3", "What comes next"), picture, ("folded", sensor.forecasts)]


def _backtest(sensor: SensorForecast, level: float) -> list[Part]:
    if not sensor.backtest:
        return [("text", "There were too few new rows for a backtest.")]
    steps = sensor.backtest.table[sensor.backtest.table["n"] > 0]
    means, n = steps.mean(), steps["n"].max()
    words = (
        f"Each of {n:,} forecasts was made from earlier readings only. Over all steps ahead, the "
        f"mean absolute error was {means['mae']:.5g}, against {means['persistence_mae']:.5g} for "
        f"repeating the last reading. The {100 * level:g}% band held {means['coverage']:.0%}."
    )
    return [
        ("h3", "How well it has done"),
        ("text", words),
        ("warning", band_warning(means["coverage"], level, n)),
        chart(plot.error_by_step, steps),
        chart(plot.coverage_by_step, steps, level),
        chart(plot.learning, sensor.backtest.timeline),
    ]


def _findings(sensor: SensorForecast) -> list[Part]:
    readings, step = sensor.readings, sensor.model.step
    if isinstance(readings.index, pd.RangeIndex):  # Faults are told by row, counted from 1.
        readings = readings.set_axis(pd.RangeIndex(1, len(readings) + 1))
    is_dated = isinstance(readings.index, pd.DatetimeIndex) and step
    cycles = [
        f"{period:.4g} steps" + (f" ({duration(pd.Timedelta(step) * period)})" if is_dated else "")
        for period in sensor.model.periods
    ]
    faults = [(one.name, f"{one.number:,}", "; ".join(one.worst)) for one in find_faults(readings)]
    return [
        ("h3", "What was found in the data"),
        ("text", f"Cycles in use: {', '.join(cycles) or 'none'}."),
        chart(plot.series, readings),
        *table(pd.DataFrame(faults, columns=["Fault", "Found", "The largest"])),
    ]
