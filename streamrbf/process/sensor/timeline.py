"""A soft sensor's ticks and labels in the order of time."""

from typing import Any

import numpy as np

from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.process.sensor.laboratory import (
    EARLY,
    IN_A_GAP,
    LATE,
    STEADY,
    nearest_ticks,
    schedule,
    with_lost_ticks,
    without_repeats,
)
from streamrbf.process.sensor.loops import DUE, SAMPLED
from streamrbf.process.sensor.model import SensorModel
from streamrbf.process.ticks import Ticks
from streamrbf.tables.times import read_time

NO_ROWS, NO_TIMES = np.empty((0, 0)), np.empty(0)


class Timeline:
    """Feeds a model. It fills in lost ticks, and keeps labels until they fall due."""

    def __init__(self, model: SensorModel) -> None:
        self.model, self.ticks = model, Ticks()
        self.pending = np.empty((0, 3))  # Labels that a replay left,
        self.latest = np.full((1, 3), -2.0)  # and the last one given.
        self.step = 0.0  # Between the last two ticks, or 0 if that is not known.

    def prepare_for(self, time: float) -> None:
        """Pass the ticks that were lost before this one, and make room for it."""
        model, reading = self.model, self.model.columns.buffer.copy()
        if len(lost := with_lost_ticks(model.recent_times(STEADY), np.array([time]))[0][:-1]):
            blank = np.full((len(lost), len(reading)), np.nan)
            self.pending = model.play(blank, lost, self.pending, 0.0)[1]
            self.ticks.last = lost[-1]
        if not model.room:
            model.make_room()
        model.columns.buffer[:] = reading

    def learn_due(self) -> None:
        self.pending = self.model.play(NO_ROWS, NO_TIMES, self.pending, 0.0)[1]

    def learn(self, tick: int, value: float) -> None:
        before, self.latest = self.latest, np.array([[0.0, tick, value]])
        self.model.play(NO_ROWS, NO_TIMES, without_repeats(self.latest, before), 0.0)

    def ticks_ago(self, t: Any, what: str) -> int:
        """Return 1 for the latest tick."""
        model, (kind, time) = self.model, read_time(t)
        self.ticks.kind_with(kind)
        times = model.recent_times()
        position = int(times.searchsorted(time))
        if position == len(times) or times[position] != time:
            position = nearest_ticks(times, np.array([time])).item() if len(times) else LATE
        if position >= 0:
            return len(times) - position
        dropped = model.n_ticks > len(times)
        start = f"max_delay={model.max_delay:,} ticks allow" if dropped else "the first tick"
        reasons = {
            LATE: "is from the future. Observe that tick first, and pass the time of sampling",
            EARLY: f"is too old: older than {start}",
            IN_A_GAP: "is far from any tick, so nothing is known of the plant then",
        }
        raise ValueError(f"{what} at t={t!r} {reasons[position]}.")

    def withdraw(self, t: Any) -> None:
        model, (kind, time) = self.model, read_time(t)
        self.ticks.kind_with(kind)
        tape, rows = model.tape, model.labelled_rows()
        if not len(rows := rows[tape.time[rows] == time]):
            rows = np.array([tape.filled - self.ticks_ago(t, "The result")])
        waiting = self.pending[:, SAMPLED] == tape.tick[rows[0]] - model.reach
        learned = not np.isnan(tape.label[rows[0]])
        if not (learned or waiting.any()):
            raise ValueError(f"There is no result at t={t!r} to withdraw.")
        self.pending, tape.label[rows[0]] = self.pending[~waiting], np.nan
        if learned:
            model.sensor.labels = max(model.sensor.labels - 1, 0)
            model.review()

    def replay(self, X: Any, labels: Any, delay: Any, t: Any, level: float) -> Array:
        """Return each row's estimate, bounds and status. The arguments are `SoftSensor.run`'s."""
        model, (names, table, kind, times) = self.model, self.ticks.table(X, t, "Input")
        if not len(table):
            return np.empty((0, 4))
        earlier = model.recent_times()
        times, places = with_lost_ticks(earlier, times)
        queue = schedule(X, labels, delay, kind, np.r_[earlier, times], len(earlier) + places)
        queue[:, [DUE, SAMPLED]] += model.n_ticks - len(earlier)
        if (queue[:, DUE] - queue[:, SAMPLED] > model.max_delay + 1).any():
            raise ValueError(f"A label is more than max_delay={model.max_delay:,} ticks late.")
        model.widen(names)
        given = np.vstack([self.latest, queue])
        queue = np.vstack([self.pending, without_repeats(queue, self.latest)])
        queue, n = queue[np.argsort(queue[:, DUE], kind="stable")], len(times)
        rows, out, self.step = np.full((n, len(model.names)), np.nan), np.empty((n, 4)), 0.0
        rows[places] = model.columns.arrange(names, table)

        def work(part: slice) -> None:
            nonlocal queue
            out[part], queue = model.play(rows[part], times[part], queue, level)
            self.ticks.kind, self.ticks.last = kind, float(times[part][-1])

        try:
            in_slices(work, n)
        finally:  # After Ctrl-C, the labels of rows that were not reached go with them.
            self.pending = queue[queue[:, SAMPLED] < model.n_ticks]
            self.latest = given[np.r_[True, given[1:, SAMPLED] < model.n_ticks]][-1:]
        return out[places]

    def resume(self) -> None:
        """Check what was loaded against the model's tape."""
        if self.pending.shape[1:] != (3,) or not np.isfinite(self.pending).all():
            raise ValueError("The saved waiting labels are damaged.")
        (due, sampled, _), ticks = self.pending.T, self.model.n_ticks
        most = self.model.max_delay + 1
        waiting = (sampled >= max(ticks - most, 0)) & (sampled < ticks)
        if not (waiting & (due <= sampled + most)).all():
            raise ValueError("The saved waiting labels do not match the saved ticks.")
        if bool(self.ticks.kind) != bool(ticks):
            raise ValueError("The saved clock does not match the saved ticks.")
        self.ticks.last = float(self.model.recent_times().max(initial=-np.inf))
