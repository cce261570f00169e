"""A forecaster's record, with the names of its inputs and the kind of its times."""

import copy
import warnings
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from streamrbf.checks import check_whole
from streamrbf.forecasting import loops
from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.loops import NOTHING
from streamrbf.forecasting.rebuilding import widened
from streamrbf.forecasting.state import Forecaster
from streamrbf.forecasting.zones import zone_table
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.network.state import STATUSES
from streamrbf.tables.calendars import ZoneName, times_ahead, zone_of
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import floats, read_columns
from streamrbf.tables.intervals import check_level
from streamrbf.tables.readings import Readings
from streamrbf.tables.times import NAIVE, ZONED, Kind, choose_clock, read_time, same_kind

MAX_STEPS, MAX_LEVELS = 1_000_000, 1000
NO_LEVELS = np.empty(0)
NO_FUTURES, NO_BANDS = np.empty((1, 0, 0)), np.empty((0, 0, 0))


class Forecasts(NamedTuple):
    """What `run` returns. Each array has a row a reading, and the first three a column a step."""

    forecast: Array
    lower: Array
    upper: Array
    surprise: Array
    n_units: Array
    learned: Array  # False where the time was not new.
    status: Array

    @staticmethod
    def room(n: int, steps: int) -> tuple[Array, Array]:
        return np.empty((n, 3, steps)), np.empty((n, len(loops.NOTES)))

    @classmethod
    def of(cls, bands: Array, notes: Array) -> Self:
        (forecast, lower, upper), (surprise, units, new, codes) = bands.swapaxes(0, 1), notes.T
        status = np.array(STATUSES, dtype=object)[codes.astype(int)]
        return cls(forecast, lower, upper, surprise, units.astype(int), new > 0, status)


def describe(addresses: Array) -> Array:
    facts = np.empty((len(loops.FACTS), len(addresses)))
    loops.describe(addresses, facts)
    return facts


def check_steps(steps: Any, default: int) -> int:
    steps = default if steps is None else steps
    check_whole("horizon", steps, 0, MAX_STEPS)
    return int(steps)


def band_levels(level: Any) -> Array:
    """Return the quantiles of a forecast and of its interval."""
    tail = 0.5 * (1.0 - check_level(level))
    return np.array([0.5, tail, 1.0 - tail])


def read_levels(levels: Any) -> Array:
    levels = np.array(levels, float, ndmin=1)
    inside = (levels > 0) & (levels < 1)
    if levels.ndim != 1 or not 0 < len(levels) <= MAX_LEVELS or not inside.all():
        raise ValueError(
            f"levels must be 1 to {MAX_LEVELS} numbers between 0 and 1, such as [0.1, 0.5, 0.9]."
        )
    return levels


def read_limits(above: Any, below: Any, n: int) -> Array:
    """Return a lower and an upper limit for each of n forecasters."""
    if above is None and below is None:
        raise ValueError("Give a limit, as above= or below=, or both.")
    limits, sides = np.empty((n, 2)), [("below", below, -np.inf), ("above", above, np.inf)]
    for side, (name, limit, default) in enumerate(sides):
        values = np.array(default) if limit is None else np.array(limit, float).ravel()
        if values.size not in (1, n) or np.isnan(values).any():
            raise ValueError(f"{name} must be a number or, in a fleet, one for each key.")
        limits[:, side] = values
    if (limits[:, 0] > limits[:, 1]).any():
        raise ValueError("below is over above, so every reading would pass one of them.")
    return limits


class Answers(NamedTuple):
    """What `loops.run_rows` is to fill in."""

    futures: Array = NO_FUTURES
    levels: Array = NO_LEVELS
    bands: Array = NO_BANDS
    notes: Array = NOTHING


class Stream:
    """All that an `RBFForecaster` has learned."""

    def __init__(
        self,
        layout: Layout,
        state: Forecaster | None = None,
        kind: Kind = None,
        zone: ZoneName | None = None,
    ) -> None:
        self.kind, self.zone, self.warned = kind, zone, False
        self.tzinfo: Any = None  # That of the latest stamp.
        self.attach(layout, layout.start() if state is None else state)

    def attach(self, layout: Layout, state: Forecaster) -> None:
        self.layout, self.state, self.inputs = layout, state, Columns(layout.names, state.given)
        self.needs_times = any(duration for _, duration in layout.periods)
        self.bare = not (layout.names or self.needs_times)  # Whether a value alone is a reading.
        self.path, state.clock.zone = np.empty(layout.horizon), self.calendar()

    def copy(self) -> "Stream":
        return Stream(self.layout, self.state.copy(), self.kind, self.zone)

    def calendar(self) -> int:
        """Return the address of the zone's table, or 0 unless the times are dates."""
        return int(zone_table(self.zone or 0)) if self.kind in (NAIVE, ZONED) else 0

    def facts(self) -> dict[str, Any]:
        names, resolved = list(self.layout.names), copy.deepcopy(self.layout.defaults)
        return {"names": names, "time_kind": self.kind, "zone": self.zone, "resolved": resolved}

    @classmethod
    def reopened(cls, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        layout = Layout(settings, facts["resolved"], facts["names"])
        if layout.names != facts["names"]:
            raise ValueError("The saved input names do not fit the settings.")
        return cls(layout, kind=same_kind(None, facts["time_kind"]), zone=facts["zone"])

    def run(self, table: Array, answers: Answers) -> None:
        """Call `loops.run_rows` on each row of a table, or once if it has none."""
        rows = np.arange(max(len(table), len(answers.bands)))
        addresses, rest = np.full(len(rows), int(self.state)), (self.calendar(), table, *answers)
        in_slices(
            lambda part: loops.run_rows(addresses, rows, *part.indices(len(rows))[:2], *rest),
            len(rows),
        )

    def times_ahead(self, addresses: Array, steps: int) -> Array:
        facts = describe(addresses)[: loops.BUSINESS + 1]
        return times_ahead(facts, steps, self.kind in (NAIVE, ZONED), self.zone)

    def admit(self, names: Iterable[Hashable], kind: Kind, zone: ZoneName | None) -> None:
        """Make room for these inputs and this kind of time, or raise and change nothing."""
        kind = same_kind(self.kind, kind)
        if self.needs_times and not kind:
            raise ValueError(
                "period is a duration, so readings need times. Pass t, or give period as a count."
            )
        if zone is not None:
            zone_table(zone)
        if new := self.inputs.strangers(names):
            wider = self.layout.with_inputs(new)
            self.attach(wider, widened(self.state, self.layout, wider))
        if kind != self.kind or zone not in (None, self.zone):
            self.kind, self.zone, self.tzinfo = kind, zone, None
            self.state.clock.zone = self.calendar()

    def load(self, x: Mapping[Any, Any], t: Any) -> float:
        """Put a reading's inputs in place, and return its time as a number."""
        values = self.inputs.read(x)
        if t is None and self.inputs.clocks:
            t = x[choose_clock(self.inputs.clocks, "t=")]
        kind, time = read_time(t)
        moved = kind == ZONED and (t.tzinfo is not self.tzinfo or not isinstance(self.zone, str))
        self.admit(values, kind, zone_of(t) if moved else None)
        self.tzinfo = t.tzinfo if moved else self.tzinfo
        if self.inputs.width:
            self.inputs.load(values)
        return time

    def table(self, readings: Readings) -> Array:
        """Return rows of time, value and inputs, as `loops.run_rows` takes them."""
        if len(readings.values):
            self.admit(readings.names, readings.kind, readings.zone)
        inputs = self.inputs.arrange(readings.names, readings.inputs)
        return np.ascontiguousarray(np.column_stack([readings.times, readings.values, inputs]))

    def _mention_unread(self, xs: Any) -> None:
        first = xs[0] if isinstance(xs, list | tuple) and xs else xs
        given = first if isinstance(first, Mapping) else getattr(first, "columns", ())
        names = self.layout.names[self.layout.n_ahead :]
        if not self.warned and (unread := [name for name in names if name in given]):
            self.warned = True
            warnings.warn(
                f"xs holds {unread[:5]}, which known_ahead does not name, so their future values "
                "are not read. Name them there if they are really known in advance.",
                stacklevel=4,
            )

    def futures(self, xs: Any, n_rows: int, steps: int) -> Array:
        """Return the inputs known ahead: one table with a row a step, or one for each of n rows.

        No other part of `xs` is read.
        """
        if isinstance(xs, float):
            raise TypeError(f"xs holds inputs that are known ahead. For a level, write level={xs}.")
        names = self.layout.names[: self.layout.n_ahead]
        if xs is None and not names:
            return NO_FUTURES
        xs = list(xs) if isinstance(xs, deque) else xs
        self._mention_unread(xs)
        if not (names and steps):
            return NO_FUTURES
        columns = xs if isinstance(xs, Mapping) else read_columns(xs)
        if columns is None:
            columns = {} if xs is None else dict(enumerate(np.atleast_2d(floats(xs, "xs").T)))
        elif not columns and len(xs):  # Rows that are all empty.
            columns = dict.fromkeys(names, [None] * len(xs))
        given = [floats(columns.get(name, []), f"Feature {name!r}") for name in names]
        for name, values in zip(names, given, strict=True):
            length = values.shape[-1] if values.ndim else 0
            if values.shape[:-1] not in ((), (n_rows,)) or length < steps:
                raise ValueError(
                    f"{name!r} is known ahead, so xs needs a row with it for each of the {steps} "
                    f"steps, or an array of shape ({n_rows}, {steps}) under its name. Use None for "
                    "a value that is not known."
                )
        tables = np.broadcast_arrays(*(np.atleast_2d(values[..., :steps]) for values in given))
        return np.ascontiguousarray(np.stack(tables, axis=2))
