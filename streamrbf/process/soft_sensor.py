"""The soft sensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from river import base

from streamrbf.core.compiler import direct
from streamrbf.core.process.sensor import loops
from streamrbf.core.process.sensor.loops import DUE, SAMPLED
from streamrbf.core.state import LARGEST
from streamrbf.core.vector import Array
from streamrbf.estimators.base import SMALLEST_MEMORY
from streamrbf.estimators.frames import frame_like, number, read_table, series_like
from streamrbf.intervals import check_level, interval
from streamrbf.lags import LagSpec, input_lags
from streamrbf.persistent import Persistent, State
from streamrbf.process.clock import NUMBER, Clock
from streamrbf.process.laboratory import schedule, split_times
from streamrbf.process.readings import Row, checked_names, numbers_of
from streamrbf.process.sensor_model import SensorModel
from streamrbf.settings import Settings, check_whole

NO_ROWS, NO_TIMES = np.empty((0, 0)), np.empty(0)


@dataclass
class _Learned:
    model: SensorModel
    clock: Clock = field(default_factory=Clock)
    last: float = -math.inf  # The latest tick's time.
    pending: Array = field(default_factory=lambda: np.empty((0, 3)))  # Labels that `run` left.
    observe: Callable[..., float] | None = None  # Compiled on first use.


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
        self._learned = _Learned(self._new_model([]))

    def _new_model(self, names: list[Hashable]) -> SensorModel:
        # The network's own tracker would take each label as if it had come at once.
        settings = Settings(max_units=self.max_units, memory=self.memory, tracking=False)
        lags = None if self.lags is None else input_lags(self.lags)
        return SensorModel(settings, lags, int(self.max_delay), names)

    def observe(
        self, x: Row, t: Any = None, with_interval: bool = False, level: float = 0.9
    ) -> Any:
        """Take the next tick's readings, and return its estimate or a `river.conf.Interval`.

        `t` is a number or a timestamp. Without it, ticks are numbered from 0. Until the first
        label the estimate is 0.
        """
        learned = self._learned
        model, clock = learned.model, learned.clock
        if with_interval:
            level = check_level(level)
        if clock.kind == NUMBER and (t is None or type(t) is int):
            time = learned.last + 1.0 if t is None else float(t - clock.origin)
        else:
            clock = clock.started(t)
            time = clock.following(learned.last, 1).item() if t is None else clock.read(t)
        if not time > learned.last:
            raise ValueError(
                f"t={t!r} is not later than the last tick. Observe each once, in order."
            )
        if not model.columns.load_quickly(x):
            values = numbers_of(x)
            model = learned.model = self._widened(list(values))
            model.columns.load(values)
        if learned.observe is None:
            learned.observe = direct(loops.observe, model.sensor, model.net, time)
        learned.clock, learned.last = clock, time
        estimate: Any = learned.observe(model.sensor, model.net, time)
        if with_interval:
            estimate = interval(estimate, loops.half_width(model.sensor, level))
        if len(learned.pending):
            learned.pending = model.play(NO_ROWS, NO_TIMES, learned.pending, 0.0)[1]
        return estimate

    def label(self, y: Any, t: Any) -> None:
        """Learn a result whose sample was drawn at time `t`, which goes to the nearest tick."""
        learned, value = self._learned, number(y, "The label")
        model, ticks = learned.model, self.n_ticks
        if not ticks:
            raise ValueError(f"The label at t={t!r} is from the future: no tick has been observed.")
        tick = model.nearest_tick(learned.clock.read(t))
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
        level = check_level(level) if with_interval else 0.0
        estimate, half = self._replay(X, labels, delay, t, level).T
        if not with_interval:
            return series_like(X, estimate.copy())
        bands = np.column_stack([estimate, estimate - half, estimate + half])
        return frame_like(X, ["estimate", "lower", "upper"], bands)

    def _replay(self, X: Any, labels: Any, delay: Any, t: Any, level: float) -> Array:
        readings, stamps = split_times(X, t)
        names, table = read_table(readings, "Input")
        learned, n = self._learned, len(table)
        if not n:
            return np.empty((0, 2))
        if stamps is not None and len(stamps) != n:
            raise ValueError(f"t needs one time for each of {n} rows, not {len(stamps)}.")
        clock = learned.clock.started(None if stamps is None else stamps[0])
        times = clock.following(learned.last, n) if stamps is None else clock.read_many(stamps)
        if not (rising := np.diff(times, prepend=learned.last) > 0).all():
            raise ValueError(
                f"The time of row {rising.argmin()} is not later than the tick before it. Sort the "
                "rows, and drop repeated ones."
            )
        earlier = learned.model.recent_times()
        queue = schedule(X, labels, delay, clock, np.concatenate([earlier, times]))
        ticks = learned.model.sensor.ticks
        queue[:, [DUE, SAMPLED]] += ticks - len(earlier)
        if (queue[:, DUE] - queue[:, SAMPLED] > self.max_delay + 1).any():
            raise ValueError(f"A label is more than max_delay={self.max_delay:,} ticks late.")
        queue = np.vstack([learned.pending, queue])
        queue = queue[np.argsort(queue[:, DUE], kind="stable")]
        model = learned.model = self._widened(names)
        rows = model.columns.arrange(names, table)
        out, learned.pending = model.play(rows, times, queue, level)
        learned.clock, learned.last = clock, float(times[-1])
        return out

    def _widened(self, names: list[Hashable]) -> SensorModel:
        model = self._learned.model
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
        self._learned.model.sensor.paused = 1

    def resume(self) -> None:
        """Learn again."""
        self._learned.model.sensor.paused = 0

    @property
    def paused(self) -> bool:
        return bool(self._learned.model.sensor.paused)

    @property
    def features(self) -> list[Hashable]:
        """The lags in use, such as `flow[t-5]`, or `mean16(flow)` for an average of 16 ticks."""
        model = self._learned.model
        return [model.feature_name(*pair) for pair in model.chosen()]

    @property
    def n_ticks(self) -> int:
        """How many ticks have been observed."""
        return self._learned.model.sensor.ticks

    @property
    def n_labels(self) -> int:
        """How many labels have been learned."""
        return self._learned.model.sensor.labels

    @property
    def n_units(self) -> int:
        """How many radial units are in use."""
        return self._learned.model.net.model.layer.n_units

    def _state(self) -> State:
        learned = self._learned
        return learned.model.state() | {
            "names": list(learned.model.names),
            "clock": asdict(learned.clock),
            "pending": learned.pending.copy(),
        }

    def _restore(self, state: State) -> None:
        model = self._new_model(checked_names(state["names"]))
        model.restore(state)
        clock, ticks = Clock.restored(state["clock"]), model.sensor.ticks
        pending = np.array(state["pending"], dtype=float, order="C")
        if pending.shape[1:] != (3,) or not np.isfinite(pending).all():
            raise ValueError("The saved pending labels are damaged.")
        due, sampled, _ = pending.T
        waiting = (sampled >= 0) & (sampled < ticks) & (due <= sampled + self.max_delay + 1)
        if not waiting.all() or bool(clock.kind) != bool(ticks):
            raise ValueError("The saved clock or pending labels do not match the saved ticks.")
        last = float(model.recent_times().max(initial=-math.inf))
        self._learned = _Learned(model, clock, last, pending)
