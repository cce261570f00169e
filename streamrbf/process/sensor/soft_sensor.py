"""The soft sensor."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from streamrbf.checks import check_whole
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.model import Network
from streamrbf.network.settings import SMALLEST_MEMORY, Settings
from streamrbf.network.state import LARGEST
from streamrbf.process.sensor import loops
from streamrbf.process.sensor.laboratory import schedule, split_times
from streamrbf.process.sensor.loops import DUE, SAMPLED
from streamrbf.process.sensor.model import SensorModel, offered_taps
from streamrbf.process.sensor.state import CHANNELS
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.frames import read_table, series_like
from streamrbf.tables.intervals import Interval, bands_like, check_level
from streamrbf.tables.lags import MAX_LAG, LagSpec, input_lags
from streamrbf.tables.times import NUMBER, Kind, read_time, read_times, same_kind
from streamrbf.tables.values import Row, number

NO_ROWS, NO_TIMES = np.empty((0, 0)), np.empty(0)


class SoftSensor(Persistent, base.Base):
    """Estimates a quality on every tick from fast measurements, and learns from late lab results.

    It finds the lags that matter, fits a radial basis function network to them, and corrects the
    network by the latest labels.

    Parameters
    ----------
    lags
        By default it searches each input's last 30 ticks, and moving averages of them. Otherwise
        a count, a sequence of lags, or a mapping from inputs to either.
    max_delay
        How many ticks late a label may be. The default is a week of minutes.
    max_units
        The most radial units. With 0 the network is linear.
    memory
        How many labels are kept to choose lags and refit from.

    Examples
    --------
    >>> import random
    >>> draw, sensor = random.Random(0), SoftSensor()
    >>> flows = [draw.random() for _ in range(1000)]
    >>> for now, flow in enumerate(flows):
    ...     estimate = sensor.observe({"flow": flow}, t=now)
    ...     if now >= 100 and now % 20 == 0:
    ...         sensor.label(3 * flows[now - 57], t=now - 50)
    >>> round(estimate / flows[-8], 2), "flow[t-7]" in sensor.features
    (3.0, True)

    References
    ----------
    Kadlec, Gabrys and Strandt (2009), Data-driven soft sensors in the process industry.
    """

    def __init__(
        self,
        lags: LagSpec | None = None,
        max_delay: int = 10_080,
        max_units: int = 48,
        memory: int = 2000,
    ) -> None:
        self.lags, self.max_delay, self.max_units, self.memory = lags, max_delay, max_units, memory
        check_whole("max_delay", max_delay, 1, 10_000_000)
        check_whole("memory", memory, SMALLEST_MEMORY, 1_000_000)
        # It corrects for drift itself, from labels that it knows to be late.
        network = Network(Settings(max_units=max_units, memory=memory, tracking=False), 0)
        table = None if lags is None else input_lags(lags)
        self._model = SensorModel(network, table, offered_taps(table), int(max_delay), [])
        self._kind: Kind = None
        self._last = -math.inf  # The latest tick's time.
        self._pending = np.empty((0, 3))  # Labels that `run` left.

    @locks_itself
    def observe(
        self, x: Row, t: Any = None, with_interval: bool = False, level: float = 0.9
    ) -> Any:
        """Take the next tick's readings, and return its estimate or a `river.conf.Interval`.

        `t` is a number or a timestamp. Without it, ticks are numbered from 0. Until the first
        label the estimate is 0.
        """
        with self._lock:
            model, last, kind = self._model, self._last, self._kind
            if with_interval:
                level = check_level(level)
            if kind == NUMBER and (t is None or type(t) is int):
                time = last + 1.0 if t is None else float(t)
            else:
                kind, time = (NUMBER, 0.0) if t is None else read_time(t)
                kind = self._kind_with(kind)
            if not time > last:
                raise ValueError(
                    f"t={t!r} is not later than the last tick. Observe each once, in order."
                )
            if not model.columns.load_quickly(x):
                values = model.columns.read(x, "Input")
                model = self._model = self._widened(list(values))
                model.columns.load(values)
            self._kind, self._last = kind, time
            estimate = loops.observe.quick(model.sensor, model.net, time)
            if with_interval:
                estimate = Interval(*loops.bounds.quick(model.sensor, level))
            if len(self._pending):
                self._pending = model.play(NO_ROWS, NO_TIMES, self._pending, 0.0)[1]
            return estimate

    def _kind_with(self, given: Kind) -> Kind:
        if given is None:
            raise ValueError("The time is missing.")
        return same_kind(self._kind, given)

    def label(self, y: Any, t: Any) -> None:
        """Learn a result whose sample was drawn at time `t`, which goes to the nearest tick."""
        model, value, ticks = self._model, number(y, "The label"), self._model.sensor.ticks
        if not ticks:
            raise ValueError(f"The label at t={t!r} is from the future: no tick has been observed.")
        kind, time = read_time(t)
        self._kind_with(kind)
        tick = model.nearest_tick(time)
        if tick == ticks:
            raise ValueError(
                f"The label at t={t!r} is from the future. Observe that tick first, and pass the "
                "time when the sample was drawn."
            )
        if tick < 0:
            dropped = ticks > self.max_delay + 1
            reason = f"max_delay={self.max_delay:,} ticks allow" if dropped else "the first tick"
            raise ValueError(f"The label at t={t!r} is too old: older than {reason}.")
        if abs(value) <= LARGEST:
            model.play(NO_ROWS, NO_TIMES, np.array([[0.0, tick, value]]), 0.0)

    def run(
        self,
        X: Any,
        labels: Any,
        delay: Any = 0,
        t: Any = None,
        with_interval: bool = False,
        level: float = 0.9,
    ) -> Any:
        """Replay a history just as `observe` and `label` would, and return every row's estimate.

        Parameters
        ----------
        X
            A frame or an array, with a row for each tick.
        labels
            A value for each row, missing where no sample was drawn. Or a dict of times
            and values. Or a shorter pandas series, indexed by timestamps or like the frame.
        delay
            How late the labels arrive, in ticks or as a duration: one for all, or one each. A
            label is learned just before the row at which it arrives, and never before its own.
            Those that arrive after the last row wait for later ticks.
        t
            The rows' times, or their column's name. By default a pandas index of timestamps.
        with_interval, level
            Return a table of `estimate`, `lower` and `upper`.
        """
        out = self._replay(X, labels, delay, t, check_level(level) if with_interval else 0.0)
        return bands_like(X, "estimate", out) if with_interval else series_like(X, out[:, 0].copy())

    def _replay(self, X: Any, labels: Any, delay: Any, t: Any, level: float) -> Array:
        readings, stamps = split_times(X, t)
        names, table = read_table(readings, "Input")
        out, n = np.empty((len(table), 3)), len(table)
        if not n:
            return out
        first = self._last + 1.0 if self._kind else 0.0
        kind, times = (NUMBER, first + np.arange(n)) if stamps is None else read_times(stamps)
        if len(times) != n:
            raise ValueError(f"t needs one time for each of {n} rows, not {len(times)}.")
        kind, times = self._kind_with(kind), np.array(times)
        if not (rising := np.diff(times, prepend=self._last) > 0).all():
            raise ValueError(
                f"The time of row {rising.argmin()} is missing, or not later than the tick before "
                "it. Sort the rows, and drop repeated ones."
            )
        earlier = self._model.recent_times()
        queue = schedule(X, labels, delay, kind, np.concatenate([earlier, times]))
        queue[:, [DUE, SAMPLED]] += self._model.sensor.ticks - len(earlier)
        if (queue[:, DUE] - queue[:, SAMPLED] > self.max_delay + 1).any():
            raise ValueError(f"A label is more than max_delay={self.max_delay:,} ticks late.")
        queue = np.vstack([self._pending, queue])
        queue = queue[np.argsort(queue[:, DUE], kind="stable")]
        model = self._model = self._widened(names)
        rows = np.array(model.columns.arrange(names, table), order="C")

        def work(part: slice) -> None:
            nonlocal queue
            out[part], queue = model.play(rows[part], times[part], queue, level)
            self._kind, self._last = kind, float(times[part][-1])

        try:
            in_slices(work, n)
        finally:  # After Ctrl-C, the labels of rows that were not reached go with them.
            self._pending = queue[queue[:, SAMPLED] < model.sensor.ticks]
        return out

    def _widened(self, names: list[Hashable]) -> SensorModel:
        model = self._model
        if not (new := model.columns.strangers(names)):
            return model
        if model.names and set(model.names).isdisjoint(names) and len(new) >= len(model.names):
            raise ValueError(f"The inputs so far are {model.names[:5]}, but these are {new[:5]}.")
        if model.lags and not model.names and (absent := set(model.lags.named) - set(names)):
            raise ValueError(
                f"lags names {sorted(absent, key=str)}, but the inputs are {new[:10]}. Pass None "
                "for an input that has no reading yet."
            )
        return model.widened(new)

    def pause(self) -> None:
        """Go on estimating, but ignore labels that arrive, or whose samples are drawn, from now."""
        self._model.sensor.paused = 1

    def resume(self) -> None:
        """Learn again."""
        self._model.sensor.paused = 0

    @property
    def paused(self) -> bool:
        return bool(self._model.sensor.paused)

    @property
    def features(self) -> list[Hashable]:
        """The lags in use, such as `flow[t-5]`, or `mean16(flow)` for an average of 16 ticks."""
        model = self._model
        return [model.feature_name(*pair) for pair in model.chosen()]

    @property
    def n_ticks(self) -> int:
        """How many ticks have been observed."""
        return self._model.sensor.ticks

    @property
    def n_labels(self) -> int:
        """How many labels have been learned."""
        return self._model.sensor.labels

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._model.net.model.layer.n_units

    def _facts(self) -> State:
        model = self._model
        return {
            "names": list(model.names),
            "time_kind": self._kind,
            "waiting labels": self._pending.copy(),
            "taps": list(model.taps),
            "resolved": model.network.facts(),
        }

    def _records(self) -> dict[str, Any]:
        return {"sensor": self._model.sensor, "network": self._model.network}

    def _reopen(self, facts: State) -> None:
        new, taps = self._model, [(channel, lag) for channel, lag in facts["taps"]]
        for channel, lag in taps:
            check_whole("A saved channel", channel, 0, CHANNELS - 1)
            check_whole("A saved lag", lag, 0, MAX_LAG)
        network = Network.reopened(new.settings, facts["resolved"] | {"memory": self.memory})
        self._model = SensorModel(network, new.lags, taps, new.max_delay, list(facts["names"]))
        self._kind = same_kind(None, facts["time_kind"])
        self._pending = np.array(facts["waiting labels"], dtype=float, order="C")

    def _resume(self, rebuild: bool) -> None:
        self._model.resume(rebuild)
        if self._pending.shape[1:] != (3,) or not np.isfinite(self._pending).all():
            raise ValueError("The saved waiting labels are damaged.")
        (due, sampled, _), ticks = self._pending.T, self.n_ticks
        waiting = (sampled >= 0) & (sampled < ticks) & (due <= sampled + self.max_delay + 1)
        if not waiting.all() or bool(self._kind) != bool(ticks):
            raise ValueError("The saved clock or waiting labels do not match the saved ticks.")
        self._last = float(self._model.recent_times().max(initial=-math.inf))
