"""The forecaster."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from river.time_series.base import Forecaster

from streamrbf import inspection
from streamrbf.core.forecasting import loops
from streamrbf.estimators.forecaster_readings import read_readings, time_of
from streamrbf.estimators.forecaster_stream import NOTHING, Stream
from streamrbf.estimators.frames import number
from streamrbf.intervals import check_level, interval
from streamrbf.lags import Lags, LagSpec
from streamrbf.network import Network
from streamrbf.persistent import Persistent, State

if TYPE_CHECKING:
    import pandas as pd
    from river.conf.interval import Interval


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
        self._stream = Stream({name: v for name, v in vars(self).items() if name != "_stream"})

    def _state(self) -> State:
        return self._stream.export()

    def _restore(self, state: State) -> None:
        self._stream = Stream.restored(self._stream.settings, state)

    def learn_one(self, y: Any, x: Mapping[Any, Any] | None = None, t: Any = None) -> None:
        """Learn a reading, with the inputs measured beside it.

        Its time is `t`, or a datetime in `x`. A time that is not after the last is skipped. Without
        a time, each call is one step. A missing reading moves time on and teaches nothing.
        """
        stream = self._stream
        if type(y) is not float:
            y = number(y, "The reading")
        time = nan if stream.bare and t is None and not x else stream.load(x or {}, t)
        stream.learn(stream.state, y, time)

    def learn_many(self, y: Any, X: Any = None, t: Any = None, target: Hashable = None) -> None:
        """Learn a series in order, just as `learn_one` would.

        `y` may also be a frame, of the column `target` and the inputs. Times come from `t`, a
        column of datetimes or a pandas index of them.
        """
        self._stream.learn_table(read_readings(y, X, t, target))

    def forecast(self, horizon: int | None = None, xs: Any = None) -> list[float]:
        """Return the next readings. `xs` holds a row a step of the inputs that are known ahead."""
        stream = self._stream
        if (horizon is None or horizon == len(stream.path)) and not stream.layout.n_ahead:
            stream.fill(stream.state, NOTHING, stream.path)
            return stream.path.tolist()
        return stream.forecast(len(stream.path) if horizon is None else horizon, xs).tolist()

    def forecast_interval(
        self, horizon: int | None = None, xs: Any = None, level: float = 0.9
    ) -> list[Interval]:
        """Return a `river.conf.Interval` for each step, which holds the reading at `level`."""
        if isinstance(xs, float):
            raise TypeError(f"The second argument is xs. For a level, write level={xs}.")
        centers = self.forecast(horizon, xs)
        widths = np.empty(len(centers))
        loops.interval_steps(self._stream.state, check_level(level), widths)
        return list(map(interval, centers, widths.tolist()))

    def forecast_times(self, horizon: int | None = None) -> list[Any]:
        """Return the time of each step ahead."""
        clock, steps = self._stream.state.clock, self.horizon if horizon is None else horizon
        if not clock.step:
            raise ValueError("The times ahead are not known until two readings have had a time.")
        return [time_of(self._stream.kind, clock.grid + clock.step * (h + 1)) for h in range(steps)]

    @property
    def last_time(self) -> Any:
        """The latest time learned, in UTC if it had a zone, or None."""
        clock = self._stream.state.clock
        return time_of(self._stream.kind, clock.last) if clock.stamps else None

    @property
    def step(self) -> Any:
        """The time between readings, as a timedelta or a number, or None while it is unknown."""
        step, kind = self._stream.state.clock.step, self._stream.kind
        return time_of("number" if kind == "number" else "duration", step) if step else None

    @property
    def n_steps(self) -> int:
        """How many steps have passed, gaps included."""
        return self._stream.state.window.tick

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
        loops.replay_features(type(state)(state.block.copy()), rows)
        return pd.DataFrame(rows[:, : layout.n_features], columns=layout.feature_names())

    def units(self) -> pd.DataFrame:
        """Return a row for each unit: its weight at each knot, and its center and widths."""
        layout = self._stream.layout
        network = Network(layout.settings, layout.n_features, len(layout.knots))
        network.net = self._stream.state.net
        weights = [f"weight at step {knot}" for knot in layout.knots]
        return inspection.unit_table(network, layout.feature_names(), weights)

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
        parts = parts.clip(0.0)
        shares = (parts / (parts.sum() or 1.0)).tolist()
        return dict(sorted(zip([None, *layout.names], shares, strict=True), key=lambda s: -s[1]))
