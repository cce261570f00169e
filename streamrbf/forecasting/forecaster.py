"""The forecaster."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from river.time_series.base import Forecaster

from streamrbf.estimators.base import by_share
from streamrbf.forecasting import inspection, loops
from streamrbf.forecasting.layout import Layout, check_restored, resolve
from streamrbf.forecasting.loops import NOTHING
from streamrbf.forecasting.rebuilding import rebuild_forecaster
from streamrbf.forecasting.stream import (
    Answers,
    Forecasts,
    Stream,
    band_levels,
    check_steps,
    read_levels,
    read_limits,
)
from streamrbf.jit.vector import Array
from streamrbf.network.state import STATUSES
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.frames import as_frame
from streamrbf.tables.intervals import Interval
from streamrbf.tables.lags import Lags, LagSpec
from streamrbf.tables.readings import read_readings
from streamrbf.tables.times import DURATION, NUMBER, write_time
from streamrbf.tables.values import number

if TYPE_CHECKING:
    import pandas as pd


def _undone(order: Array | slice) -> Array | slice:
    return order if isinstance(order, slice) else np.argsort(order)


class RBFForecaster(Persistent, Forecaster):
    """Forecasts a stream several steps ahead, with intervals.

    Radial units choose how to mix many simple forecasts: levels, trends, seasonal profiles and
    what followed like moments. They start out trained on simulated series. The sensor's own units
    then learn what that mix misses. It seeks the median, and passes over gaps, spikes and stuck
    readings.

    Parameters
    ----------
    horizon
        How many steps ahead it learns to forecast. It can be asked for more.
    period
        The length of a cycle: a count of steps, a duration such as "24h", or a list of those. A
        single period brings seven times itself along, as a week does a day. None takes the day
        and the week from the times and finds other cycles in the data. False means none.
    lags
        Earlier readings to use beside the latest: a count, or a sequence such as [1, 2, 60].
    input_lags
        Lags of the inputs, where 0 is the present: a count, a sequence, or a mapping by name.
    known_ahead
        The inputs whose future values `forecast` reads from `xs`, such as a schedule.
    max_units
        The most radial units of the sensor's own. 0 also switches off all the others.
    history
        How many steps are kept, to find cycles and like moments in. The default is 1,344, or
        more for a long horizon or lag.
    knots
        How many steps ahead are learned outright. The others are interpolated, around the exact
        seasonal shape. The default is 8.
    limits
        The lowest and the highest reading that can be, either of which may be None. Forecasts keep
        within them, and a reading outside them counts as missing.
    kind
        "counter" for a total that only rises or is reset, or "angle" for one that goes round from
        the lower limit to the upper, by default 0 to 360.

    Examples
    --------
    >>> model = RBFForecaster(horizon=4)
    >>> for step in range(600):
    ...     model.learn_one([10, 20, 40, 20][step % 4])
    >>> [round(value) for value in model.forecast(4)]
    [10, 20, 40, 20]
    >>> model.periods
    (4.0, 28.0)

    References
    ----------
    Jacobs, Jordan, Nowlan and Hinton (1991), Adaptive mixtures of local experts.
    """

    def __init__(
        self,
        horizon: int = 24,
        period: Any = None,
        lags: Lags | None = None,
        input_lags: LagSpec | None = None,
        known_ahead: str | Sequence[Hashable] | None = None,
        max_units: int = 16,
        history: int | None = None,
        knots: int | None = None,
        limits: tuple[float | None, float | None] | None = None,
        kind: str | None = None,
    ) -> None:
        self.horizon, self.period, self.known_ahead = horizon, period, known_ahead
        self.lags, self.input_lags = lags, input_lags
        self.max_units, self.history, self.knots = max_units, history, knots
        self.limits, self.kind = limits, kind
        settings = self._arguments()
        self._stream = Stream(Layout(settings, resolve(settings), []))

    def _facts(self) -> State:
        return self._stream.facts()

    def _records(self) -> dict[str, Any]:
        return {"forecaster": self._stream.state}

    def _reopen(self, facts: State) -> None:
        self._stream = Stream.reopened(self._arguments(), facts)

    def _resume(self, rebuild: bool) -> None:
        check_restored(self._stream.state)
        if rebuild:
            rebuild_forecaster(self._stream.state)

    @locks_itself
    def learn_one(self, y: Any, x: Mapping[Any, Any] | None = None, t: Any = None) -> None:
        """Learn a reading, with the inputs measured beside it.

        Its time is `t`, or a datetime in `x`. A time that is not after the last is skipped,
        unless those that follow show that the clock was wrong. Without a time, each call is one
        step. A missing reading moves time on and teaches nothing.
        """
        if type(y) is not float:
            y = number(y, "The reading")
        with self._lock:
            stream = self._stream
            time = nan if stream.bare and t is None and not x else stream.load(x or {}, t)
            loops.learn_reading.quick(stream.state, y, time)

    def learn_many(self, y: Any, X: Any = None, t: Any = None, target: Hashable = None) -> None:
        """Learn a series in time order, just as `learn_one` would.

        `y` may also be a frame, of the column `target` and the inputs. Times come from `t`, a
        column of datetimes or a pandas index of them.
        """
        if target is None and as_frame(y) is not None and np.ndim(X) == 1:
            y, X = X, y  # The order in which a River pipeline passes them.
        readings = read_readings(y, X, t, target)
        self._stream.run(self._stream.table(readings.rows(readings.order())), Answers())

    def run(
        self,
        y: Any,
        X: Any = None,
        t: Any = None,
        target: Hashable = None,
        horizon: int | None = None,
        xs: Any = None,
        level: float = 0.9,
    ) -> Forecasts:
        """Do as `learn_many` does, and return the forecast made after each reading.

        `xs` maps each input that is known ahead to an array: a row a reading, a column a step.
        """
        stream, readings = self._stream, read_readings(y, X, t, target)
        n, steps = len(readings.values), check_steps(horizon, self.horizon)
        futures, levels, order = stream.futures(xs, n, steps), band_levels(level), readings.order()
        bands, notes = Forecasts.room(n, steps)
        futures = futures[order] if len(futures) > 1 else futures
        stream.run(stream.table(readings.rows(order)), Answers(futures, levels, bands, notes))
        back = _undone(order)
        return Forecasts.of(bands[back], notes[back])

    def count_steps(self, t: Any) -> Array:
        """Return how many steps each of these times would move on, or 0 where it is not new."""
        twin, readings = self._stream.copy(), read_readings(np.zeros(len(t)), t=t)
        order, steps = readings.order(), np.empty(len(t), np.int64)
        loops.count_ticks(twin.state, twin.table(readings.rows(order)), steps)
        return steps[_undone(order)]

    @locks_itself
    def forecast(self, horizon: int | None = None, xs: Any = None) -> list[float]:
        """Return the next readings. `xs` holds a row a step of the inputs that are known ahead."""
        with self._lock:
            stream = self._stream
            path, future = stream.path, NOTHING
            is_usual = horizon is None or horizon == len(path)
            if not is_usual or stream.layout.n_ahead or xs is not None:
                path = np.empty(check_steps(horizon, self.horizon))
                future = stream.futures(xs, 1, len(path))[0]
            loops.forecast_steps.quick(stream.state, future, path)
            return path.tolist()

    def forecast_interval(
        self, horizon: int | None = None, xs: Any = None, level: float = 0.9
    ) -> list[Interval]:
        """Return a `river.conf.Interval` for each step, which holds the reading at `level`."""
        return list(map(Interval, *self._quantiles(band_levels(level)[1:], horizon, xs).tolist()))

    def forecast_quantiles(self, levels: Any, horizon: int | None = None, xs: Any = None) -> Array:
        """Return the quantiles of the next readings: a row for each level, and a column a step."""
        return self._quantiles(read_levels(levels), horizon, xs)

    def _quantiles(self, levels: Array, horizon: int | None, xs: Any) -> Array:
        stream, steps = self._stream, check_steps(horizon, self.horizon)
        bands = np.empty((1, len(levels), steps))
        stream.run(NOTHING, Answers(stream.futures(xs, 1, steps), levels, bands))
        return bands[0]

    def chance(
        self,
        above: float | None = None,
        below: float | None = None,
        horizon: int | None = None,
        xs: Any = None,
    ) -> Array:
        """Return, for each step, the chance that a reading has passed a limit by then."""
        stream, out = self._stream, np.empty((1, check_steps(horizon, self.horizon)))
        futures, limits = stream.futures(xs, 1, out.shape[1]), read_limits(above, below, 1)
        loops.run_chances(np.array([int(stream.state)]), 0, 1, futures, limits, out)
        return out[0]

    def forecast_times(self, horizon: int | None = None) -> list[Any]:
        """Return the time of each step. Days, business days and months follow the calendar."""
        stream, steps = self._stream, check_steps(horizon, self.horizon)
        if self.step is None:
            raise ValueError("The times ahead are not known until two readings have had a time.")
        times = stream.times_ahead(np.array([int(stream.state)]), steps)[0]
        return [write_time(stream.kind, time, stream.zone) for time in times.tolist()]

    @property
    def last_time(self) -> Any:
        """The latest time learned, or None."""
        stream, clock = self._stream, self._stream.state.clock
        return write_time(stream.kind, clock.last, stream.zone) if clock.stamps else None

    @property
    def step(self) -> Any:
        """The time between readings, as a timedelta or a number, or None while it is unknown."""
        step, kind = self._stream.state.clock.step, self._stream.kind
        return write_time(NUMBER if kind == NUMBER else DURATION, step) if step else None

    @property
    def n_steps(self) -> int:
        """How many steps have passed, gaps included."""
        return self._stream.state.tick

    @property
    def inputs(self) -> list[Hashable]:
        """The names of the inputs, first those that are known ahead."""
        return list(self._stream.layout.names)

    @property
    def readings(self) -> Array:
        """The remembered readings, a step each and oldest first, with NaN where there was none."""
        state, n = self._stream.state, self._stream.layout.history
        lags = np.arange(min(state.tick, n))[::-1]
        return np.where(lags < state.span, state.history[0, (state.tick - lags) % n], np.nan)

    @property
    def periods(self) -> tuple[float, ...]:
        """The cycles in use, in steps. The calendar's count once the series shows them."""
        return inspection.periods(self._stream.state)

    @property
    def status(self) -> str:
        """What became of the latest reading. See `counts`."""
        return STATUSES[self._stream.state.status]

    @property
    def counts(self) -> dict[str, int]:
        """How many readings have had each status."""
        return dict(zip(STATUSES, map(int, self._stream.state.counts), strict=False))

    @property
    def n_units(self) -> int:
        """How many radial units the sensor has grown."""
        return self._stream.state.units.n_units

    @property
    def surprise(self) -> float:
        """The share of recent readings that were foreseen better than the latest, from 0 to 1.

        About one ordinary reading in a hundred passes 0.99. A missing or skipped reading has 0.
        """
        return self._stream.state.surprise

    def features(self) -> pd.DataFrame:
        """Return the inputs of the sensor's own units at the steps of the history."""
        return inspection.features(self._stream.copy())

    def units(self) -> pd.DataFrame:
        """Return a row for each own unit: its weight at each knot, and its center and widths."""
        return inspection.units(self._stream)

    def drivers(self) -> dict[Hashable, float]:
        """Return each input's share of what is unusual about the latest reading, largest first.

        The key None is the series itself. The shares are of the squared standard scores.
        """
        return by_share([None, *self.inputs], inspection.scores(self._stream.state) ** 2)
