"""A forecaster's record, with the names of its inputs and the kind of its times."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamrbf.core.compiler import direct
from streamrbf.core.forecasting import loops
from streamrbf.core.forecasting.state import Forecaster
from streamrbf.core.vector import Array
from streamrbf.estimators.forecaster_layout import Layout
from streamrbf.estimators.forecaster_readings import (
    KINDS,
    Readings,
    only_clock,
    same_kind,
    seconds,
)
from streamrbf.estimators.frames import number, read_row, read_table
from streamrbf.settings import check_whole

MAX_STEPS = 1_000_000
NOTHING = np.empty((0, 0))


class Stream:
    """All that an `RBFForecaster` has learned. `settings` are the arguments of `Layout`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.kind: str | None = None  # Of the times so far.
        layout = Layout([], **settings)
        self.attach(layout, layout.start())
        # These are compiled on first use.
        self.learn: Callable[[Forecaster, float, float], bool] = self._first_learn
        self.fill: Callable[[Forecaster, Array, Array], None] = self._first_fill

    def attach(self, layout: Layout, state: Forecaster) -> None:
        self.layout, self.state, self.inputs = layout, state, state.inputs[: len(layout.names)]
        self.positions = {name: position for position, name in enumerate(layout.names)}
        self.needs_times = any(duration for _, duration, *_ in layout.profiles)
        self.bare = not (layout.names or self.needs_times)  # Whether a value alone is a reading.
        self.path = np.empty(layout.horizon)

    def _first_learn(self, state: Forecaster, value: float, time: float) -> bool:
        self.learn = direct(loops.learn_reading, state, 0.0, 0.0)
        return self.learn(state, value, time)

    def _first_fill(self, state: Forecaster, future: Array, out: Array) -> None:
        self.fill = direct(loops.forecast_steps, state, future, out)
        self.fill(state, future, out)

    def admit(self, names: Iterable[Hashable], kind: str | None) -> None:
        """Make room for these inputs and this kind of time, or raise and change nothing."""
        kind = same_kind(self.kind, kind)
        if self.needs_times and not kind:
            raise ValueError(
                "period is a duration, so readings need times. Pass t, or give period as a count."
            )
        if new := [name for name in names if name not in self.positions]:
            wider = Layout([*self.layout.names, *sorted(new, key=repr)], **self.settings)
            self.attach(wider, wider.widened(self.state, self.layout))
        self.kind = kind

    def load(self, x: Mapping[Any, Any], t: Any) -> float:
        """Put a reading's inputs in place, and return its time as a number."""
        values, clocks = read_row(x)
        if t is None and clocks:
            t = x[only_clock(clocks)]
        kind, time = (None, math.nan) if t is None else seconds(t)
        self.admit(values, kind)
        for position, name in enumerate(self.layout.names):
            self.inputs[position] = values.get(name, math.nan)
        return time

    def table(self, readings: Readings) -> Array:
        """Return rows of time, value and inputs, as `loops.run_readings` takes them."""
        if len(readings.values):
            self.admit(readings.names, readings.kind)
        table = np.full((len(readings.values), 2 + len(self.positions)), np.nan)
        table[:, 0], table[:, 1] = readings.times, readings.values
        for name, column in zip(readings.names, readings.inputs.T, strict=True):
            if name in self.positions:
                table[:, 2 + self.positions[name]] = column
        return table

    def learn_table(self, readings: Readings) -> None:
        table, nowhere = self.table(readings), np.empty(0, np.int64)
        loops.run_readings(self.state, table, NOTHING, nowhere, 0.5, NOTHING, NOTHING, NOTHING)

    def future(self, xs: Any, steps: int) -> Array:
        """Return a row a step of the inputs known ahead. No other part of `xs` is read."""
        names = self.layout.names[: self.layout.n_ahead]
        if not (names and steps):
            return NOTHING
        if xs is None or len(xs) < steps:
            raise ValueError(
                f"{names} are known ahead, so xs needs a row for each of the {steps} steps, and "
                f"it has {0 if xs is None else len(xs)}. Use None for a value that is not known."
            )
        if not isinstance(xs, Sequence):
            columns, table = read_table(xs)
            xs = [dict(zip(columns, row, strict=True)) for row in table[:steps].tolist()]
        rows = [x or {} for x in xs[:steps]]
        if absent := [name for name in names if any(rows) and all(name not in x for x in rows)]:
            raise ValueError(f"{absent} are known ahead, but no row of xs has them.")
        return np.array([[number(x.get(n), f"Feature {n!r}") for n in names] for x in rows])

    def forecast(self, steps: int, xs: Any) -> Array:
        check_whole("horizon", steps, 0, MAX_STEPS)
        out = np.empty(steps)
        self.fill(self.state, self.future(xs, steps), out)
        return out

    def export(self) -> dict[str, Any]:
        fields = self.state.export(self.layout.sizes)
        return {"names": list(self.layout.names), "time_kind": self.kind, "fields": fields}

    @classmethod
    def restored(cls, settings: Mapping[str, Any], saved: Mapping[str, Any]) -> Self:
        stream, layout = cls(settings), Layout(saved["names"], **settings)
        if layout.names != list(saved["names"]) or saved["time_kind"] not in KINDS:
            raise ValueError("The saved input names or kind of time do not fit the settings.")
        stream.attach(layout, layout.restored(saved["fields"]))
        stream.kind = saved["time_kind"]
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restored, (self.settings, self.export())
