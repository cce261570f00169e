"""Honest backtests: learn y(t), then forecast from t + 1, at every t."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from tqdm.auto import tqdm

from streamrbf import RBFForecaster
from streamrbf.checks import check_whole
from streamrbf.tables.intervals import check_level
from streamrbf.tables.readings import Readings, read_readings
from streamrbf.tables.times import write_index

Array = np.ndarray
MAX_HORIZON = 10_000
HUGE = 1e100  # A larger reading is missing.
SCOUTED = 2700  # Readings in which the seasonal naive's period is looked for.
CHUNK = 50_000  # Forecast values scored at a time, which keeps them in the cache.
# Rows in, and out come their forecasts, lower bounds, upper bounds, surprises and unit counts.
Runner = Callable[[slice], tuple[Array, ...]]


@dataclass(frozen=True)
class Backtest:
    """`table` has a row for each step ahead, and `timeline` one for each reading.

    The timeline holds the mean absolute error of the forecast made at that reading, the reading's
    surprise and the number of units.
    """

    table: pd.DataFrame
    timeline: pd.DataFrame


class _Grid:
    """The readings at their steps, so that a gap does not shift what forecasts are scored on."""

    def __init__(self, readings: Readings, steps: Array, horizon: int, longest: int) -> None:
        self.readings, self.fresh, self.horizon = readings, steps != 0, horizon
        # Nothing looks further across a gap than this, so a gap of years takes no more room.
        self.positions = np.cumsum(np.minimum(steps, horizon + longest + 1))
        self.values = self.spread(readings.values)
        self.values[np.abs(self.values) > HUGE] = np.nan
        self.latest = pd.Series(self.values).ffill().to_numpy()

    def spread(self, column: Array) -> Array:
        """Put rows at their positions, with a horizon of NaN after the last."""
        grid = np.full((self.positions[-1] + 1 + self.horizon, *column.shape[1:]), np.nan)
        grid[self.positions[self.fresh]] = column[self.fresh]
        return grid

    def ahead(self, name: Hashable) -> Array:
        """Return an input's values at the steps after each position."""
        names, inputs = self.readings.names, self.readings.inputs
        column = inputs[:, names.index(name)] if name in names else np.full(len(inputs), np.nan)
        return sliding_window_view(self.spread(column)[1:], self.horizon)

    def seasonal_naive(self, positions: Array, period: int) -> Array:
        """Return the latest reading at each step's phase, or else the latest of all."""
        back = np.arange(self.horizon) % period + 1 - period
        naive = self.values[np.maximum(positions[:, None] + back, 0)]
        return np.where(np.isnan(naive), self.latest[positions, None], naive)


def _rows(readings: Readings, rows: slice) -> dict[str, Any]:
    """Return some rows as the arguments of `learn_many`."""
    inputs = dict(zip(readings.names, readings.inputs[rows].T, strict=True))
    times = readings.kind and write_index(readings.kind, readings.times[rows], readings.zone)
    return {"y": readings.values[rows], "X": inputs or None, "t": times}


def _compiled(model: RBFForecaster, readings: Readings, grid: _Grid, level: float) -> Runner:
    known = [model.known_ahead] if isinstance(model.known_ahead, str) else model.known_ahead or []
    future = {name: grid.ahead(name) for name in known}

    def run(rows: slice) -> tuple[Array, ...]:
        xs = {name: values[grid.positions[rows]] for name, values in future.items()}
        return model.run(**_rows(readings, rows), horizon=grid.horizon, xs=xs, level=level)[:5]

    return run


def _stepwise(
    model: Any, readings: Readings, grid: _Grid, known_ahead: list[Hashable], warm_up: int
) -> Runner:
    """Run any River forecaster. It is spared missing readings, which would ruin most."""
    if unknown := [name for name in known_ahead if name not in readings.names]:
        raise ValueError(f"known_ahead names {unknown}, but the inputs are {readings.names}.")
    future = grid.spread(readings.inputs[:, [readings.names.index(n) for n in known_ahead]])

    def named(names: list[Hashable], row: Array) -> dict[Hashable, float]:
        return {name: v for name, v in zip(names, row.tolist(), strict=True) if v == v}

    def run(rows: slice) -> tuple[Array, ...]:
        forecasts = np.full((len(readings.values[rows]), grid.horizon), np.nan)
        for i, position in enumerate(grid.positions[rows], rows.start):
            if grid.fresh[i] and not np.isnan(grid.values[position]):
                x = named(readings.names, readings.inputs[i])
                model.learn_one(y=grid.values.item(position), x=x)
                if i < warm_up:  # Some cannot forecast until they have seen a season.
                    continue
                ahead = future[position + 1 : position + 1 + grid.horizon]
                xs = [named(known_ahead, row) for row in ahead] if known_ahead else None
                forecasts[i - rows.start] = model.forecast(horizon=grid.horizon, xs=xs)
        unknown = np.full_like(forecasts, np.nan)
        return forecasts, unknown, unknown, unknown[:, 0], unknown[:, 0]

    return run


def _period_in_steps(model: Any, readings: Readings) -> int | None:
    """Return the model's shortest period, as a copy of it knows after the first readings."""
    if not isinstance(model, RBFForecaster):
        return None
    scout = copy.deepcopy(model)
    scout.learn_many(**_rows(readings, slice(max(SCOUTED, 2 * (model.history or 0)))))
    return round(scout.periods[0]) if scout.periods else None


def replay(
    model: Any,
    series: Any,
    horizon: int | None = None,
    *,
    X: Any = None,
    t: Any = None,
    target: Hashable = None,
    known_ahead: list[Hashable] | None = None,
    period: int | None = None,
    level: float = 0.9,
    warm_up: int | None = None,
    progress: bool = True,
) -> Backtest:
    """Run a backtest, and keep its course over time as well. See `backtest`."""
    ours, readings = isinstance(model, RBFForecaster), read_readings(series, X, t, target)
    readings = readings.rows(readings.order())
    horizon = model.horizon if ours and horizon is None else horizon
    check_whole("horizon", horizon, 1, MAX_HORIZON)
    assert horizon is not None
    n, level = len(readings.values), check_level(level)
    if n < 2:
        raise ValueError(f"A backtest needs at least 2 readings, not {n}.")
    warm_up = min(1000, n // 5) if warm_up is None else warm_up
    check_whole("warm_up", warm_up, 0, n - 2)
    if ours and known_ahead is not None:
        raise ValueError("An RBFForecaster takes known_ahead itself. Pass it to the constructor.")
    period = _period_in_steps(model, readings) if period is None else period
    if period is not None:
        check_whole("period", period, 1, 10**13)

    index, steps = write_index(readings.kind, readings.times, readings.zone), np.ones(n, int)
    if readings.kind:
        steps = (model if ours else RBFForecaster()).count_steps(index)
    grid = _Grid(readings, steps, horizon, min(period or 0, n))
    if ours:
        run = _compiled(model, readings, grid, level)
    else:
        run = _stepwise(model, readings, grid, list(known_ahead or []), warm_up)
    outcomes = sliding_window_view(grid.values[1:], horizon)
    origins = grid.fresh & ~np.isnan(grid.values[grid.positions]) & (np.arange(n) >= warm_up)
    sums, timeline = np.zeros((6, horizon)), np.empty((n, 3))
    size = max(CHUNK // horizon // (1 if ours else 8), 1)
    quiet = None if progress else True  # None shows the bar only on a terminal.
    with tqdm(total=n, unit=" rows", delay=1, leave=False, disable=quiet) as bar:
        for rows in (slice(start, start + size) for start in range(0, n, size)):
            forecasts, lower, upper, timeline[rows, 1], timeline[rows, 2] = run(rows)
            positions = grid.positions[rows]
            actual = outcomes[positions]
            scored = ~np.isnan(actual) & origins[rows, None]
            with np.errstate(all="ignore"):  # Another library's forecasts may overflow.
                error = np.abs(forecasts - actual)
                error[np.isnan(forecasts)] = np.inf
                naive = grid.seasonal_naive(positions, period) if period else np.nan
                parts = (
                    scored,
                    error,
                    error**2,
                    np.abs(grid.latest[positions, None] - actual),
                    np.abs(naive - actual),
                    (lower <= actual) & (actual <= upper),
                )
                sums += [np.where(scored, part, 0.0).sum(axis=0) for part in parts]
                timeline[rows, 0] = np.where(scored, error, 0.0).sum(axis=1) / scored.sum(axis=1)
            bar.update(len(positions))
    course = pd.DataFrame(timeline, index=index, columns=["mae", "surprise", "n_units"])
    return Backtest(_table(sums, has_intervals=ours), course)


def _table(sums: Array, has_intervals: bool) -> pd.DataFrame:
    with np.errstate(all="ignore"):
        mae, square, persistence, seasonal, coverage = sums[1:] / sums[0]
        columns = {
            "mae": mae,
            "rmse": np.sqrt(square),
            "persistence_mae": persistence,
            "seasonal_mae": seasonal,
            "skill": 1.0 - mae / persistence,
            "seasonal_skill": 1.0 - mae / seasonal,
            "coverage": coverage if has_intervals else np.nan,
            "n": sums[0].astype(int),
        }
    return pd.DataFrame(columns, index=pd.RangeIndex(1, len(mae) + 1, name="step"))


def backtest(model: Any, series: Any, horizon: int | None = None, **options: Any) -> pd.DataFrame:
    """Teach a forecaster a series, scoring the forecast made after each reading.

    Returns a row for each step ahead. Skill is 1 - mae / the baseline's: 0 is no better, and 1 is
    perfect. The model keeps what it learns.

    Parameters
    ----------
    model
        An `RBFForecaster`, which runs compiled, or any River forecaster.
    series
        The readings, with `X`, `t` and `target` as in `RBFForecaster.learn_many`.
    horizon
        How many steps ahead to score. The default is an `RBFForecaster`'s own.
    known_ahead
        For another forecaster, the inputs to pass in `xs`. Nothing else of the future is passed.
    period
        The seasonal naive's period in steps. The default is an `RBFForecaster`'s shortest.
    level
        The level of the intervals whose coverage is counted.
    warm_up
        How many rows are learned but not scored. The default is a fifth, and at most 1,000.
    progress
        Whether a long run shows a bar on the terminal.

    Examples
    --------
    >>> table = backtest(RBFForecaster(horizon=2), [1.0, 5.0, 3.0] * 300)
    >>> table["skill"].round(1).tolist()
    [1.0, 1.0]
    """
    return replay(model, series, horizon, **options).table
