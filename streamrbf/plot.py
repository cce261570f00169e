"""Pictures of forecasts, estimates, alarms and units. Each returns its Matplotlib axes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import dates, patches, ticker

from streamrbf.tables.frames import read_table
from streamrbf.tables.intervals import check_level
from streamrbf.tables.readings import read_readings
from streamrbf.tables.times import ZONED, write_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from streamrbf.forecasting.forecaster import RBFForecaster
    from streamrbf.jit.vector import Array

BLUE, ORANGE, GRAY, INK = "#1f6fb2", "#d9730d", "#8a8a8a", "#222222"
MOST_POINTS = 2000
FAN = 1, 2 / 3, 1 / 3  # Of the level.


def _axes(ax: Axes | None, index: Any = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 3.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    if isinstance(index, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(tz=index.tz)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=index.tz))
    return ax


def _legend(ax: Axes) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0)


def forecast(
    model: RBFForecaster,
    past: Any,
    horizon: int | None = None,
    *,
    actual: Any = None,
    xs: Any = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the latest readings, the forecast in a fan of quantiles, and what `actual`ly came.

    The fan's outer band holds a reading at `level`.
    """
    levels = check_level(level) * np.array(FAN)
    centers = model.forecast(horizon, xs)
    fan = model.forecast_quantiles(np.r_[1 - levels, 1 + levels] / 2, horizon, xs)
    before = read_readings(past)
    dated = before.kind is not None and model.step is not None
    if dated:
        ahead = pd.Index(model.forecast_times(len(centers)))
        behind = write_index(before.kind, before.times, before.zone)
        ahead = ahead.tz_convert(behind.tz) if before.kind == ZONED else ahead
    else:
        ahead, behind = pd.RangeIndex(1, len(centers) + 1), pd.RangeIndex(1 - len(before.values), 1)
    ax = _axes(ax, behind)
    ax.plot(behind, before.values, color=INK, linewidth=1, label="readings")
    ax.plot(ahead, centers, color=BLUE, linewidth=2, label="forecast")
    shares = ", ".join(f"{100 * share:.3g}%" for share in levels[::-1])
    for i, (lower, upper) in enumerate(zip(*np.split(fan, 2), strict=True)):
        label = None if i else f"{shares} intervals"
        ax.fill_between(ahead, lower, upper, color=BLUE, alpha=0.15, linewidth=0, label=label)
    if actual is not None:
        after = read_readings(actual)
        at = write_index(after.kind, after.times) if dated and after.kind else ahead
        n = min(len(at), len(after.values))
        ax.plot(at[:n], after.values[:n], ".", color=ORANGE, markersize=4, label="what followed")
    ax.set_xlabel("" if dated else "steps from now")
    ax.set_ylabel(str(getattr(past, "name", None) or ""), parse_math=False)
    _legend(ax)
    return ax


def error_by_step(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a `backtest` table's error at each step ahead, beside the baselines'."""
    ax = _axes(ax)
    for column, label, color, style in (
        ("mae", "model", BLUE, "-"),
        ("persistence_mae", "persistence", GRAY, "--"),
        ("seasonal_mae", "seasonal naive", ORANGE, ":"),
    ):
        if table[column].notna().any():
            marker = "." if len(table) < 30 else ""
            ax.plot(table[column], color=color, linestyle=style, marker=marker, label=label)
    ax.set(xlabel="steps ahead", ylabel="mean absolute error", ylim=(0, None))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    _legend(ax)
    return ax


def coverage_by_step(table: pd.DataFrame, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the share of readings that a `backtest` table's intervals held, beside their aim."""
    ax = _axes(ax)
    marker = "." if len(table) < 30 else ""
    ax.plot(100 * table["coverage"], color=BLUE, marker=marker, label="held")
    ax.axhline(100 * check_level(level), color=GRAY, linestyle="--", label="aim")
    ax.set(xlabel="steps ahead", ylabel="coverage (%)", ylim=(min(ax.get_ylim()[0], 50), 102))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    _legend(ax)
    return ax


def _thinned(line: pd.Series) -> Array:
    """Return the rows of each short stretch's lowest and highest point, to lose no spike."""
    if len(line) <= MOST_POINTS:
        return np.arange(len(line))
    known = line.reset_index(drop=True).dropna()
    groups = known.groupby(known.index * (MOST_POINTS // 2) // len(line))
    return np.union1d(groups.idxmin(), groups.idxmax()).astype(int)


def series(values: pd.Series, ax: Axes | None = None) -> Axes:
    """Draw a series of any length."""
    ax = _axes(ax, values.index)
    ax.plot(values.iloc[_thinned(values)], color=INK, linewidth=0.8)
    ax.set_ylabel(str(values.name or ""), parse_math=False)
    return ax


def estimates(
    table: pd.DataFrame, results: pd.Series | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the table of `SoftSensor.run(with_interval=True)`, and the lab results."""
    ax, table = _axes(ax, table.index), table.iloc[_thinned(table["estimate"])]
    ax.plot(table["estimate"], color=BLUE, linewidth=1, label="estimate")
    if results is not None:
        shown = results.iloc[_thinned(results)]
        ax.plot(shown, ".", color=ORANGE, markersize=4, label="lab results")
        ax.set_ylabel(str(results.name or ""), parse_math=False)
    ax.set_ylim(ax.get_ylim())  # The first bands are very wide.
    band = table[["lower", "upper"]].to_numpy(float).T
    ax.fill_between(table.index, *band, color=BLUE, alpha=0.2, linewidth=0, label="interval")
    _legend(ax)
    return ax


def alarms(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the table of `Monitor.run`."""
    ax, table = series(table["score"], ax), table.iloc[_thinned(table["score"])]
    ax.axhline(1.0, color=GRAY, linestyle="--", label="limit")
    raised = table["score"][table["status"] == "alarm"]
    ax.plot(raised, ".", color=ORANGE, markersize=4, label="alarm")
    _legend(ax)
    return ax


def learning(timeline: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the error and the unit count over time, from `backtesting.replay(...).timeline`."""
    ax, every = _axes(ax, timeline.index), max(len(timeline) // MOST_POINTS, 1)
    error = timeline["mae"].rolling(max(len(timeline) // 30, 1), min_periods=1).mean()
    ax.plot(error.iloc[::every], color=BLUE)
    ax.set_ylabel("mean absolute error", color=BLUE)
    ax.set_ylim(0, None)
    if timeline["n_units"].notna().any():
        count = ax.twinx()
        count.plot(timeline["n_units"].iloc[::every], color=ORANGE, drawstyle="steps-post")
        count.set_ylabel("units", color=ORANGE)
        count.set_ylim(0, 1.1 * timeline["n_units"].max() + 1)
        count.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        count.spines["top"].set_visible(False)
    return ax


def units(
    model: Any, X: Any, x: Hashable = None, y: Hashable = None, ax: Axes | None = None
) -> Axes:
    """Draw each unit, with an ellipse of half its width, over two inputs of the rows in `X`.

    `model` is an estimator with `units()`. For a forecaster, take `X` from its `features()`.
    The default inputs are the two along which the units are narrowest.
    """
    table, (names, values) = model.units(), read_table(X)
    rows = pd.DataFrame(values, columns=names).iloc[:: max(len(values) // MOST_POINTS, 1)]
    shared = [name for name in names if f"center {name}" in table]
    if len(shared) < 2 or not {x, y} <= {None, *shared}:
        raise ValueError(f"x and y must be two inputs that the model and X share: {shared[:20]}.")
    reach = pd.Series({name: table[f"width {name}"].median() / rows[name].std() for name in shared})
    others = (name for name in reach.sort_values().index if name not in (x, y))
    x, y = (next(others) if name is None else name for name in (x, y))
    ax = _axes(ax)
    ax.scatter(rows[x], rows[y], s=4, color=GRAY, alpha=0.4, linewidths=0, label="data")
    centers = table[[f"center {x}", f"center {y}"]].to_numpy()
    ax.scatter(*centers.T, color=BLUE, marker="+", label="units")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    widest = 100 * (rows[[x, y]].max() - rows[[x, y]].min()).to_numpy()
    widths = np.minimum(table[[f"width {x}", f"width {y}"]].to_numpy(), widest)
    for center, (wide, high) in zip(centers, widths, strict=True):
        ax.add_patch(patches.Ellipse(center, wide, high, fill=False, color=BLUE, alpha=0.4))
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    _legend(ax)
    return ax
