"""The monitor."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from streamrbf.checks import check_real, check_whole
from streamrbf.estimators.base import by_share
from streamrbf.jit.record import pad
from streamrbf.jit.vector import Array
from streamrbf.network.model import MAX_BYTES
from streamrbf.network.state import LARGEST
from streamrbf.process.detector import review
from streamrbf.process.detector.parts import blame
from streamrbf.process.detector.review import FEWEST_ROWS
from streamrbf.process.detector.watching import (
    ALARM,
    BRIEF,
    LEAD,
    STARTING,
    STATUSES,
    VIEWS,
    Watch,
    watch_rows,
)
from streamrbf.process.records import copy_into, run_with_reviews
from streamrbf.process.ticks import Ticks, new_names
from streamrbf.saving.locking import locks_itself
from streamrbf.saving.persistent import Persistent, State
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import frame_like, with_column
from streamrbf.tables.values import Row

MAX_TAGS = 1000
SETTLING = 200  # Rows in which an accepted mode is learned, or more lest it pass for spikes.
GROWTH = 4  # The log is reviewed when it has grown by a part in so many.


class Monitor(Persistent, base.Base):
    """Watches a plant's tags in time order, and raises an alarm when they leave healthy behaviour.

    It weighs where the plant is, how it moves, and weak shifts that last. It goes on learning, but
    not while the alarm is up.

    Parameters
    ----------
    false_alarms
        The share of healthy rows on which the alarm may be up.
    warm_up
        The first rows are taken as healthy, until so many have passed without a further mode of
        operation. There is no alarm before that.
    memory
        How many healthy rows are kept. Up to a quarter of them are of modes from longer ago.

    Examples
    --------
    >>> import random
    >>> draw, monitor = random.Random(0), Monitor()
    >>> for now in range(1000):
    ...     valve, leak = draw.gauss(50, 5), 3 * (now >= 990)
    ...     air, flow = draw.gauss(20, 1), 2 * valve - leak + draw.gauss(0, 0.5)
    ...     score = monitor.observe({"valve": valve, "flow": flow, "air": air})
    >>> monitor.alarm, monitor.counts["alarm"] <= 10, list(monitor.drivers())[-1]
    (True, True, 'air')

    References
    ----------
    Shang, Yang, Gao, Huang, Suykens and Huang (2015), Concurrent monitoring of operating condition
    deviations and process dynamics anomalies with slow feature analysis.
    """

    def __init__(self, false_alarms: float = 0.001, warm_up: int = 500, memory: int = 5000) -> None:
        self.false_alarms, self.warm_up, self.memory = false_alarms, warm_up, memory
        check_real("false_alarms", false_alarms, 1e-9, 0.1)
        check_whole("warm_up", warm_up, 2 * FEWEST_ROWS, 10**9)
        check_whole("memory", memory, 4 * FEWEST_ROWS, 1_000_000)
        self._ticks, self._out = Ticks(), np.zeros((1, 2))
        self._allocate([])
        self._watch.warming = warm_up
        self._fit()

    def _allocate(self, names: list[Hashable]) -> None:
        d, rows = len(names), self.memory + self.memory // GROWTH + LEAD + BRIEF + 1
        if d > MAX_TAGS:
            raise ValueError(f"{d:,} tags are more than the limit of {MAX_TAGS:,}.")
        if 8 * 8 * rows * pad(d) > MAX_BYTES:
            raise ValueError(f"memory={self.memory:,} is too much for {d:,} tags. Lower it.")
        sizes = {"one": 1, "views": len(VIEWS), "statuses": len(STATUSES), "columns": d}
        self._watch = Watch.allocate(sizes | {"rows": rows})
        self._watch.warm_up, self._watch.model.n_tags = self.warm_up, d
        self._watch.log[:, :d] = self._watch.filters.last[:d] = math.nan
        self._row = np.zeros((1, d + 1))
        self._columns = Columns(names, self._row[0])

    def _widen(self, names: list[Hashable]) -> None:
        if new := new_names(self._columns, names):
            old = self._watch
            self._allocate([*self._columns.names, *new])
            copy_into(self._watch, old)
            self._fit()

    def _fit(self) -> None:
        watch = self._watch
        self._detectors = review.fit(watch, self.false_alarms)
        self._arguments_of_rows = watch, *(part for pair in self._detectors for part in pair)
        watch.review_at = watch.reviewed + LEAD + watch.reviewed // GROWTH

    def _cut_log(self, more: Array) -> None:
        """Add a healthy recording to the log, and keep what the memory holds."""
        watch, n, d = self._watch, self._watch.filled, self._columns.width
        rows = np.vstack([watch.log[:n, :d], more])
        kept = review.rows_to_keep(rows, self.memory)
        follows = np.r_[watch.follows[:n], np.arange(len(more)) > 0] * np.roll(kept, 1)
        healthy = np.r_[watch.healthy[:n], np.ones(len(more))]
        watch.filled = n = int(kept.sum())
        watch.log[:n, :d], watch.follows[:n] = rows[kept], follows[kept]
        watch.healthy[:n] = healthy[kept]

    def _review(self) -> None:
        """The newest rows wait, as they may yet prove to be the start of a fault."""
        watch = self._watch
        self._cut_log(np.zeros((0, self._columns.width)))
        sure = watch.status == STARTING or watch.paused
        watch.reviewed = watch.filled if sure else max(watch.filled - LEAD, 0)
        if watch.status == STARTING:
            watch.evidence[:] = watch.wild = 0
        self._fit()

    @locks_itself
    def observe(self, x: Row, t: Any = None) -> float:
        """Take the next row, and return its score. The alarm is up while that is above 1.

        `t` is a number or a timestamp, and must rise. It tells where rows are missing.
        """
        with self._lock:
            kind, time = self._ticks.next(t)
            if not self._columns.load_quickly(x):
                values = self._columns.read(x, "Tag")
                self._widen(list(values))
                self._columns.load(values)
            self._ticks.kind, self._ticks.last = kind, time
            self._row[0, -1] = time
            if watch_rows.quick(*self._arguments_of_rows, self._row, self._out):
                self._review()
            return self._out.item(0)

    def run(self, X: Any, t: Any = None) -> Any:
        """Observe a table's rows, and return a table of each one's `score` and `status`.

        `t` gives the times, or their column's name. By default it is a pandas index of timestamps.
        """
        names, table, kind, times = self._ticks.table(X, t, "Tag")
        self._widen(names)
        rows = np.column_stack([self._columns.arrange(names, table), times])
        out = np.empty((len(rows), 2))

        def advance(rest: Array, answers: Array) -> int:
            taken = watch_rows(*self._arguments_of_rows, rest, answers)
            self._ticks.kind, self._ticks.last = kind, self._watch.last_time
            return taken

        run_with_reviews(advance, self._review, np.ascontiguousarray(rows), out)
        statuses = np.array(STATUSES, dtype=object)[out[:, 1].astype(int)]
        return with_column(frame_like(X, ["score"], out[:, :1].copy()), "status", statuses)

    def learn_many(self, X: Any) -> None:
        """Learn a history known to be healthy, with all its modes, in place of a warm-up."""
        names, table, *_ = Ticks().table(X, None, "Tag")
        self._widen(names)
        watch, table = self._watch, self._columns.arrange(names, table)
        table = np.where(np.abs(table) <= LARGEST, table, math.nan)
        self._cut_log(table)
        watch.reviewed = watch.filled
        watch.joined = 0
        self._fit()
        watch.warming *= not watch.model.limit[0]

    def accept(self) -> None:
        """Take the plant as it now is for healthy. There is no alarm while it learns that."""
        watch = self._watch
        watch.warming = max(watch.warming, min(self.warm_up, SETTLING), watch.filled // 25)
        watch.alarmed, watch.status, watch.wild = 0, STARTING, BRIEF

    def pause(self) -> None:
        """Learn the rows so far, and no more. Scores and alarms go on, and a warm-up is over."""
        watch = self._watch
        if not watch.paused:
            watch.paused = 1
            if not watch.alarmed:
                self._review()
            watch.warming *= not watch.model.limit[0]

    def resume(self) -> None:
        """Learn again."""
        self._watch.paused = 0

    @property
    def paused(self) -> bool:
        return bool(self._watch.paused)

    @property
    def alarm(self) -> bool:
        return self._watch.status == ALARM

    @property
    def status(self) -> str:
        """What became of the latest row. See `counts`."""
        return STATUSES[self._watch.status] if self._ticks.kind else "starting"

    @property
    def counts(self) -> dict[str, int]:
        """How many rows had each status: "ok", "alarm", "starting" (in a warm-up), or "guessed" (no
        alarm, but a tag was missing or frozen)."""
        return dict(zip(STATUSES, map(int, self._watch.counts), strict=False))

    @property
    def last_time(self) -> Any:
        """The latest row's time, in UTC if it had a zone, or None."""
        return self._ticks.last_time

    @property
    def inputs(self) -> list[Hashable]:
        """The names of all tags so far."""
        return list(self._columns.names)

    def drivers(self) -> dict[Hashable, float]:
        """Return each tag's share of the blame for the latest score, largest first."""
        watch, parts = self._watch, np.zeros(self._columns.width)
        for view, detector in enumerate(self._detectors if watch.model.limit[0] else ()):
            detector.net.inputs[:] = watch.filters.views[view]
            some = blame(*detector)
            weight = max(watch.evidence[view] / watch.model.limit[view], 0.01) ** 2
            parts += weight * some / (some.sum() or 1.0)
        return by_share(self._columns.names, parts)

    def _facts(self) -> State:
        return {
            "names": self.inputs,
            "time_kind": self._ticks.kind,
            "last time": self._ticks.last if self._ticks.kind else None,
        }

    def _records(self) -> dict[str, Any]:
        return {"watch": self._watch}

    def _reopen(self, facts: State) -> None:
        self._allocate(list(facts["names"]))
        self._ticks = Ticks(facts["time_kind"], facts["last time"])

    def _resume(self, rebuild: bool) -> None:
        if self._watch.reviewed > min(self._watch.filled, self.memory):
            raise ValueError("The saved log is shorter than what was learned of it.")
        saved = self._watch.filters.block.copy()
        self._fit()
        if not rebuild:
            self._watch.filters.block[:] = saved
