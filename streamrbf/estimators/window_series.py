"""The recent rows of one series: counted as they are learned, or ordered by a clock."""

from bisect import bisect_left
from collections import deque
from typing import Any

from streamrbf.estimators.window_layout import Layout, Row
from streamrbf.estimators.window_ring import NamedRing
from streamrbf.saving.persistent import State
from streamrbf.tables.values import is_number

_REMEMBERED_CALLS = 2000
_MOST_LATE_ROWS = 20  # Different ones, each within a few rows of the last.
_FEW_ROWS = 4


class CountedSeries:
    """A series with no clock: only learning moves it on."""

    __slots__ = ("asked", "late", "late_at", "ring", "unanswered")

    def __init__(self, layout: Layout) -> None:
        self.ring = NamedRing(layout)
        # Rows transformed since the last one was learned, and earlier ones still not learned.
        self.asked: deque[Row] = deque(maxlen=_REMEMBERED_CALLS)
        self.unanswered: deque[int] = deque(maxlen=_REMEMBERED_CALLS)
        self.late: set[int] = set()
        self.late_at = 0

    def refuse_if_late(self, x: Row) -> None:
        """Refuse rows that keep being learned, in order, after later ones were predicted."""
        if self.ring.layout.depth and any(other is not x for other in self.asked):
            # Rows are compared as text, because NaN equals nothing and pandas' NA cannot compare.
            own, *marks = (hash(repr(row)) for row in (x, *self.asked))
            if marks[-1] == own:
                marks.pop()  # a pipeline transforms a row once more to learn it
            late = bool(marks) and own not in marks and own in self.unanswered
            in_order = late and self.unanswered.index(own) < _FEW_ROWS
            if not in_order or self.ring.ring.tick > self.late_at + _FEW_ROWS:
                self.late.clear()
            if len(self.late) == _MOST_LATE_ROWS:
                raise ValueError(
                    "SlidingWindow keeps learning rows after later ones were predicted, so those "
                    "predictions have stale lags. Give it a clock: put a datetime in x, or name a "
                    "tick with clock=."
                )
            if late:
                self.late.add(own)
                self.late_at = self.ring.ring.tick
                while self.unanswered.popleft() != own:
                    pass
            self.unanswered.extend(mark for mark in marks if mark != own)
        self.asked.clear()

    def state(self) -> State:
        return {"rows": self.ring.rows()}

    def restore(self, state: State) -> None:
        for row in _checked_rows(state["rows"]):
            self.ring.push(row)


class ClockedSeries:
    """A series whose rows are filed by time as they are transformed, so labels may be late."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        self.layout, self.capacity, self.ring = layout, capacity, NamedRing(layout)
        self.head = self.highest = (
            0  # the ring holds the rows before the first, and reached the last
        )
        self.times: list[float] = []
        self.rows: list[Row] = []
        self.waiting: dict[float, Row] = {}  # the lags given to each time not yet learned
        self.breaks: list[float] = []  # the last time of each finished recording
        self.trimmed = False

    def lags(self, row: Row, time: float) -> Row:
        self.layout.plan(tuple(row))  # refuses bad names before anything is filed
        if self._restarts_at(time):
            self.times, self.rows, self.waiting, self.breaks = [], [], {}, []
            self.trimmed = False
        index = bisect_left(self.times, time)
        if time in self.waiting:
            self.rows[index] = row
            self._changed(index)
            return self.waiting[time]
        past = self._past(index, min(self._available(index, time), self.layout.depth))
        if index == len(self.times) or self.times[index] != time:
            self.times.insert(index, time)
            self.rows.insert(index, row)
            self.waiting[time] = past
            self._trim()
        return past

    def push(self, row: Row, time: float) -> None:
        self.lags(row, time)
        index = bisect_left(self.times, time)
        if self.times[index] == time:  # unless it was the oldest, and trimmed at once
            self.rows[index] = row
            self._changed(index)
            self.waiting.pop(time, None)

    def _changed(self, index: int) -> None:
        """Take the ring back to before a row, if the next lags may reach it."""
        if index < self.head and index >= self.highest - self.layout.depth:
            self.head -= self.ring.rewind(self.head - index)

    def _past(self, index: int, reach: int) -> Row:
        """Bring the ring to a row, whose lags reach this far back."""
        ring, behind = self.ring, index - self.head
        known = min(ring.known + behind, self.layout.depth)
        if index < self.highest or not 0 < behind <= reach or known != reach:
            ring.restart()
            self.head = index - reach
        for row in self.rows[self.head : index]:
            ring.push(row)
        self.head = self.highest = index
        return ring.past

    def mark_break(self) -> None:
        if self.times and not self._at_break():
            self.breaks.append(self.times[-1])

    def _at_break(self) -> bool:
        return bool(self.breaks) and self.breaks[-1] == self.times[-1]

    def _restarts_at(self, time: float) -> bool:
        """After a break, an earlier time that awaits no label starts the clock anew."""
        return self._at_break() and time <= self.times[-1] and time not in self.waiting

    def _available(self, index: int, time: float) -> int:
        """Count the rows of the same recording before `index`."""
        if recording := bisect_left(self.breaks, time):
            return index - bisect_left(self.times, self.breaks[recording - 1]) - 1
        if self.trimmed and index < self.layout.depth:
            raise ValueError(
                "This row is older than the history that the window keeps. Raise max_delay if "
                "labels come this late, or call mark_break() before going back in time."
            )
        return index

    def _trim(self) -> None:
        # In blocks, because deleting from the front of a list moves all of it.
        excess = len(self.times) - self.capacity
        if excess > self.capacity // 8:
            for time in self.times[:excess]:
                self.waiting.pop(time, None)
            del self.times[:excess], self.rows[:excess]
            del self.breaks[: bisect_left(self.breaks, self.times[0])]
            self.trimmed, self.head, self.highest = True, self.head - excess, self.highest - excess

    def state(self) -> State:
        return {
            "times": list(self.times),
            "rows": [dict(row) for row in self.rows],
            "waiting": {time: dict(past) for time, past in self.waiting.items()},
            "breaks": list(self.breaks),
            "trimmed": self.trimmed,
        }

    def restore(self, state: State) -> None:
        self.times, self.breaks = list(state["times"]), list(state["breaks"])
        self.rows = _checked_rows(state["rows"])
        waiting = state["waiting"]
        self.waiting = dict(zip(waiting, _checked_rows(waiting.values()), strict=True))
        self.trimmed = bool(state["trimmed"])
        for row in self.rows:
            self.layout.plan(tuple(row))
        if not (
            len(self.times) == len(self.rows)
            and all(is_number(time) and time == time for time in self.times)
            and all(times == sorted(set(times)) for times in (self.times, self.breaks))
            and set(self.times).issuperset([*self.waiting, *self.breaks])
        ):
            raise ValueError("its times do not match its rows")


def _checked_rows(rows: Any) -> list[Row]:
    checked = [dict(row) for row in rows]
    if not all(is_number(value) for row in checked for value in row.values()):
        raise ValueError("a row holds something other than numbers")
    return checked
