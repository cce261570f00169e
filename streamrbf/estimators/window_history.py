"""All that a window remembers, and how a row finds its series and its time."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamrbf.estimators.window_layout import ENCODE_TARGET, TARGET, Layout, Row
from streamrbf.estimators.window_series import ClockedSeries, CountedSeries
from streamrbf.saving.persistent import State
from streamrbf.tables.times import Kind, choose_clock, instant, same_kind
from streamrbf.tables.values import is_missing, number, read_row

MAX_SERIES = 1_000_000


class History:
    """The series that a window has seen. This is the general route, for any row."""

    def __init__(
        self, layout: Layout, by: tuple[Hashable, ...], clock: Hashable | None, max_delay: int
    ) -> None:
        self.layout = layout
        self.by = by
        self.clock = clock  # as named by the user, or as found in the first row with a datetime
        self.capacity = max_delay + layout.depth + 1
        self.time_kind: Kind = None
        self.series: dict[tuple[Hashable, ...], Any] = {}
        self.blank: Row = dict.fromkeys(layout.first_targets, math.nan)  # targets not yet known
        # While the short route is open: the only series, its inputs, and the hidden ones.
        self.steady: CountedSeries | None = None
        self.keys: frozenset[Hashable] = frozenset()
        self.hidden: tuple[Hashable, ...] = ()

    def transform(self, x: Row) -> Row:
        key, clock, inputs = self._split(x)
        if clock is None:
            series = self._series(key, clock)
            self.layout.plan(tuple(inputs | self.blank))
            past = series.ring.past
            series.asked.append(x)
            self.series[key] = series
        else:
            kind, time = self._time(x, clock)
            series = self._series(key, clock)
            past = series.lags(inputs | self.blank, time)
            self._keep_clocked(key, series, clock, kind)
        return self.layout.with_present(past, inputs)

    def learn(self, x: Row, y: Any) -> None:
        key, clock, inputs = self._split(x)
        targets = self._targets(y)
        series = self._series(key, clock)
        if clock is None:
            hidden = self.layout.plan(tuple(inputs | targets)).hidden
            series.refuse_if_late(x)
            series.ring.push(inputs | targets)
            self.series[key] = series
            single = not self.by and targets.keys() <= {TARGET}
            self.steady = series if single and series.ring.holds_only(inputs | targets) else None
            self.keys, self.hidden = frozenset(inputs), hidden
        else:
            kind, time = self._time(x, clock)
            series.push(inputs | targets, time)
            self._keep_clocked(key, series, clock, kind)
        self.blank = dict.fromkeys(targets, math.nan)

    def mark_break(self, x: Row | None) -> None:
        for key in list(self.series) if x is None else [self._key(x)]:
            if self.clock is None:
                self.series.pop(key, None)
            elif key in self.series:
                self.series[key].mark_break()
        self.steady = None

    def _split(self, x: Row) -> tuple[tuple[Hashable, ...], Hashable | None, Row]:
        """Return a row's series, the name of its clock and its inputs."""
        hidden = self.by if self.clock is None else (*self.by, self.clock)
        inputs, datetimes = read_row(
            {k: v for k, v in x.items() if k not in hidden} if hidden else x
        )
        self.layout.check_inputs(inputs)
        clock = choose_clock(datetimes, "clock=") if self.clock is None else self.clock
        return self._key(x), clock, inputs

    def _key(self, x: Row) -> tuple[Hashable, ...]:
        key = []
        for name in self.by:
            value = x.get(name)
            if is_missing(value):
                raise ValueError(f"The row has no {name!r}, which by= needs to find its series.")
            key.append(value.item() if isinstance(value, np.generic) else value)
        return tuple(key)

    def _time(self, x: Row, clock: Hashable) -> tuple[Kind, float]:
        try:
            kind, time = instant(x.get(clock))
        except ValueError as error:
            raise ValueError(f"Every row needs a time in its clock {clock!r}: {error}.") from None
        return same_kind(self.time_kind, kind), time

    def _targets(self, y: Any) -> Row:
        if not self.layout.has_targets or is_missing(y):
            return self.blank
        columns = self.layout.target_columns(y)
        known = {name: number(value, repr(name), ENCODE_TARGET) for name, value in columns.items()}
        if TARGET in known or TARGET in self.blank:
            return known
        return self.blank | known

    def _series(self, key: tuple[Hashable, ...], clock: Hashable | None) -> Any:
        """Return the series, or a new one that the caller keeps once the row is accepted."""
        if clock == self.clock and key in self.series:
            return self.series[key]
        if len(self.series) >= MAX_SERIES:
            raise ValueError(
                f"by= has met {MAX_SERIES:,} series, which is the limit. It should name a sensor "
                "or a recording, not something that is new in each row."
            )
        return (
            CountedSeries(self.layout)
            if clock is None
            else ClockedSeries(self.layout, self.capacity)
        )

    def _keep_clocked(
        self, key: tuple[Hashable, ...], series: ClockedSeries, clock: Hashable, kind: Kind
    ) -> None:
        if self.clock is None:  # rows from before the first datetime have no place in time
            self.series.clear()
            self.steady = None
        self.series[key], self.clock, self.time_kind = series, clock, kind

    def state(self) -> State:
        return {
            "clock": self.clock,
            "time_kind": self.time_kind,
            "targets": list(self.blank),
            "series": [(key, series.state()) for key, series in self.series.items()],
        }

    def restore(self, state: State) -> None:
        self.clock, self.time_kind = state["clock"], state["time_kind"]
        self.blank = dict.fromkeys(state["targets"], math.nan)
        if not all(map(self.layout.is_target, self.blank)):
            raise ValueError("its targets are misnamed")
        for key, saved in state["series"]:
            if len(key) != len(self.by):
                raise ValueError("its series do not match by=")
            series = self._series(tuple(key), self.clock)
            series.restore(saved)
            self.series[tuple(key)] = series
