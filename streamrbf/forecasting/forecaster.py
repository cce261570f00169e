"""The forecaster."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from river.time_series.base import Forecaster

from streamrbf.estimators.base import by_share
from streamrbf.forecasting import loops
from streamrbf.forecasting.layout import Layout, check_restored, resolve
from streamrbf.forecasting.rebuilding import rebuild_forecaster
from streamrbf.forecasting.stream import NOTHING, Forecasts, Stream, check_steps, run_rows
from streamrbf.jit.vector import Array
from streamrbf.network import inspection
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.intervals import Interval, check_level
from streamrbf.tables.lags import Lags, LagSpec
from streamrbf.tables.readings import read_readings
from streamrbf.tables.times import DURATION, NUMBER, read_times, same_kind, write_time
from streamrbf.tables.values import number

if TYPE_CHECKING:
    import pandas as pd


class RBFForecaster(Persistent, Forecaster):
    """Forecasts a stream several steps ahead, with intervals.

    A radial basis function network maps lags, moving averages and seasonal profiles straight to
    each step ahead, so errors do not compound. Its forecasts are blended with the profiles by how
    each has done. It seeks the median, and passes over gaps, spikes and stuck readings.

    Parameters
    ----------
    horizon
        How many steps ahead it learns to forecast. It can be asked for more.
    period
        The length of a cycle: a count of steps, a duration such as "24h", or a list of those. A
        single period brings seven times itself along, as a week does a day. None finds a clear
        cycle in the data, and False means that there is none.
    lags
        Earlier readings to use beside the latest: a count, or a sequence such as [1, 2, 60].
    input_lags
        Lags of the inputs, where 0 is the present: a count, a sequence, or a mapping by name.
    known_ahead
        The inputs whose future values `forecast` reads from `xs`, such as a schedule.
    max_units
        The most radial units.
    history
        How many steps are kept, to refit from and to find a cycle in. The default is 1,344, or
        more for a long horizon or lag.
    knots
        How many steps ahead are learned outright. The others are interpolated, around the exact
        seasonal shape. The default is 8, or 16 for a horizon over 48.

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
    Bates and Granger (1969), The combination of forecasts.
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
    ) -> None:
        self.horizon, self.period, self.known_ahead = horizon, period, known_ahead
        self.lags, self.input_lags = lags, input_lags
        self.max_units, self.history, self.knots = max_units, history, knots
        settings = self._arguments()
        self._stream = Stream(Layout(settings, resolve(settings), []))

    def _facts(self) -> State:
        return self._stream.facts()

    def _records(self) -> dict[str, Any]:
        return {"forecaster": self._stream.state}

    def _reopen(self, facts: State) -> None:
        self._stream = Stream.reopened(self._arguments(), facts)

    def _resume(self, rebuild: bool) -> None:
        check_restored(self._stream.state, whole=not rebuild)
        if rebuild:
            rebuild_forecaster(self._stream.layout, self._stream.state)

    @locks_itself
    def learn_one(self, y: Any, x: Mapping[Any, Any] | None = None, t: Any = None) -> None:
        """Learn a reading, with the inputs measured beside it.

        Its time is `t`, or a datetime in `x`. A time that is not after the last is skipped. Without
        a time, each call is one step. A missing reading moves time on and teaches nothing.
        """
        if type(y) is not float:
            y = number(y, "The reading")
        with self._lock:
            stream = self._stream
            time = nan if stream.bare and t is None and not x else stream.load(x or {}, t)
            loops.learn_reading.quick(stream.state, y, time)

    def learn_many(self, y: Any, X: Any = None, t: Any = None, target: Hashable = None) -> None:
        """Learn a series in order, just as `learn_one` would.

        `y` may also be a frame, of the column `target` and the inputs. Times come from `t`, a
        column of datetimes or a pandas index of them.
        """
        table = self._stream.table(read_readings(y, X, t, target))
        run_rows(self._stream.addresses(len(table)), table)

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
        futures, level = stream.futures(xs, n, steps), check_level(level)
        table, (bands, notes) = stream.table(readings), Forecasts.room(n, steps)
        run_rows(stream.addresses(n), table, futures, level, bands, notes)
        return Forecasts.of(bands, notes)

    def count_steps(self, t: Any) -> Array:
        """Return how many steps each of these times would move on, or 0 where it is not new."""
        kind, times = read_times(t)
        same_kind(self._stream.kind, kind)
        steps, clock = np.empty(len(times), np.int64), self._stream.state.clock
        loops.count_ticks(type(clock)(clock.block.copy()), np.array(times), steps)
        return np.abs(steps)

    @locks_itself
    def forecast(self, horizon: int | None = None, xs: Any = None) -> list[float]:
        """Return the next readings. `xs` holds a row a step of the inputs that are known ahead."""
        with self._lock:
            stream = self._stream
            path, future = stream.path, NOTHING
            if (horizon is not None and horizon != len(path)) or stream.layout.n_ahead:
                path = np.empty(check_steps(horizon, self.horizon))
                future = stream.futures(xs, 1, len(path))[0]
            loops.forecast_steps.quick(stream.state, future, path)
            return path.tolist()

    def forecast_interval(
        self, horizon: int | None = None, xs: Any = None, level: float = 0.9
    ) -> list[Interval]:
        """Return a `river.conf.Interval` for each step, which holds the reading at `level`."""
        stream, steps = self._stream, check_steps(horizon, self.horizon)
        futures, band = stream.futures(xs, 1, steps), np.empty((1, 3, steps))
        run_rows(stream.addresses(1), NOTHING, futures, check_level(level), band)
        return list(map(Interval, *band[0, 1:].tolist()))

    def forecast_times(self, horizon: int | None = None) -> list[Any]:
        """Return the time of each step ahead."""
        clock, steps = self._stream.state.clock, self.horizon if horizon is None else horizon
        if not clock.step:
            raise ValueError("The times ahead are not known until two readings have had a time.")
        return [
            write_time(self._stream.kind, clock.grid + clock.step * (h + 1)) for h in range(steps)
        ]

    @property
    def last_time(self) -> Any:
        """The latest time learned, in UTC if it had a zone, or None."""
        clock = self._stream.state.clock
        return write_time(self._stream.kind, clock.last) if clock.stamps else None

    @property
    def step(self) -> Any:
        """The time between readings, as a timedelta or a number, or None while it is unknown."""
        step, kind = self._stream.state.clock.step, self._stream.kind
        return write_time(NUMBER if kind == NUMBER else DURATION, step) if step else None

    @property
    def n_steps(self) -> int:
        """How many steps have passed, gaps included."""
        return self._stream.state.window.tick

    @property
    def inputs(self) -> list[Hashable]:
        """The names of the inputs, first those that are known ahead."""
        return list(self._stream.layout.names)

    @property
    def readings(self) -> Array:
        """The remembered readings, a step each and oldest first, with NaN where there was none."""
        ring, n = self._stream.state.history[0], self._stream.layout.history
        return ring[np.arange(max(self.n_steps - n, 0) + 1, self.n_steps + 1) % n]

    @property
    def periods(self) -> tuple[float, ...]:
        """The cycles in use, in steps."""
        return tuple(sorted(set(self._stream.state.periods.tolist()) - {0.0}))

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._stream.state.net.model.layer.n_units

    @property
    def surprise(self) -> float:
        """The share of recent readings that were foreseen better than the latest, from 0 to 1.

        About one ordinary reading in a hundred passes 0.99. A missing or skipped reading has 0.
        """
        return self._stream.state.surprise

    def features(self) -> pd.DataFrame:
        """Return the network's inputs at the steps of the history, as a refit would see them."""
        import pandas as pd

        layout, state = self._stream.layout, self._stream.state
        rows = np.empty((min(self.n_steps, layout.history), len(state.net.inputs)))
        loops.replay_features(state.copy(), rows)
        return pd.DataFrame(rows[:, : layout.n_features], columns=layout.feature_names())

    def units(self) -> pd.DataFrame:
        """Return a row for each unit: its weight at each knot, and its center and widths."""
        layout = self._stream.layout
        weights = [f"weight at step {knot}" for knot in layout.knots]
        return inspection.unit_table(self._stream.state.net, layout.feature_names(), weights)

    def drivers(self) -> dict[Hashable, float]:
        """Return each input's share of what is unusual about the latest reading, largest first.

        The key None is the series itself. The shares are of the squared Mahalanobis distance.
        """
        layout, state = self._stream.layout, self._stream.state
        n, scaling = layout.n_features, state.net.model.inputs
        latest = state.past_inputs[state.window.tick % layout.horizon, :n]
        z = np.nan_to_num((latest - scaling.mean[:n]) * scaling.inverse[:n])
        channels = np.zeros(n, int)
        channels[: len(layout.lags)] = [channel for channel, _ in layout.lags]
        parts = np.bincount(channels, z * (state.net.precision[:, :n] @ z), 1 + len(layout.names))
        return by_share([None, *layout.names], parts)
