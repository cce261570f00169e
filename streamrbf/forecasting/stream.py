"""A forecaster's record, with the names of its inputs and the kind of its times."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from streamrbf.checks import check_whole
from streamrbf.forecasting import loops
from streamrbf.forecasting.layout import Layout
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.interrupts import in_slices
from streamrbf.jit.vector import Array
from streamrbf.tables.columns import Columns
from streamrbf.tables.frames import floats, read_columns
from streamrbf.tables.readings import Readings
from streamrbf.tables.times import Kind, choose_clock, read_time, same_kind

MAX_STEPS = 1_000_000
NOTHING, NO_FUTURES, NO_BANDS = np.empty((0, 0)), np.empty((1, 0, 0)), np.empty((0, 0, 0))


class Forecasts(NamedTuple):
    """What `run` returns. Each array has a row a reading, and the first three a column a step."""

    forecast: Array
    lower: Array
    upper: Array
    surprise: Array
    n_units: Array
    learned: Array  # False where the time was not new.

    @staticmethod
    def room(n: int, steps: int) -> tuple[Array, Array]:
        return np.empty((n, 3, steps)), np.empty((n, len(loops.NOTES)))

    @classmethod
    def of(cls, bands: Array, notes: Array) -> Self:
        (forecast, lower, upper), (surprise, units, new) = bands.swapaxes(0, 1), notes.T
        return cls(forecast, lower, upper, surprise, units.astype(int), new > 0)


def check_steps(steps: Any, default: int) -> int:
    steps = default if steps is None else steps
    check_whole("horizon", steps, 0, MAX_STEPS)
    return int(steps)


def run_rows(
    addresses: Array,
    table: Array,
    futures: Array = NO_FUTURES,
    level: float = 0.0,
    bands: Array = NO_BANDS,
    notes: Array = NOTHING,
) -> None:
    """Call `loops.run_rows` on every row, in order."""
    rows, rest = np.arange(len(addresses)), (table, futures, level, bands, notes)
    in_slices(lambda part: loops.run_rows(addresses[part], rows[part], *rest), len(rows))


class Stream:
    """All that an `RBFForecaster` has learned."""

    def __init__(self, layout: Layout, state: Forecaster | None = None, kind: Kind = None) -> None:
        self.kind = kind
        self.attach(layout, layout.start() if state is None else state)

    def attach(self, layout: Layout, state: Forecaster) -> None:
        self.layout, self.state, self.inputs = layout, state, Columns(layout.names, state.inputs)
        self.needs_times = any(duration for _, duration, *_ in layout.profiles)
        self.bare = not (layout.names or self.needs_times)  # Whether a value alone is a reading.
        self.path = np.empty(layout.horizon)

    def facts(self) -> dict[str, Any]:
        names, resolved = list(self.layout.names), copy.deepcopy(self.layout.defaults)
        return {"names": names, "time_kind": self.kind, "resolved": resolved}

    @classmethod
    def reopened(cls, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        layout = Layout(settings, facts["resolved"], facts["names"])
        if layout.names != facts["names"]:
            raise ValueError("The saved input names do not fit the settings.")
        return cls(layout, kind=same_kind(None, facts["time_kind"]))

    def addresses(self, n_rows: int) -> Array:
        return np.full(n_rows, int(self.state))

    def admit(self, names: Iterable[Hashable], kind: Kind) -> None:
        """Make room for these inputs and this kind of time, or raise and change nothing."""
        kind = same_kind(self.kind, kind)
        if self.needs_times and not kind:
            raise ValueError(
                "period is a duration, so readings need times. Pass t, or give period as a count."
            )
        if new := [name for name in names if name not in self.inputs.positions]:
            wider = self.layout.with_inputs(new)
            self.attach(wider, wider.widened(self.state, self.layout))
        self.kind = kind

    def load(self, x: Mapping[Any, Any], t: Any) -> float:
        """Put a reading's inputs in place, and return its time as a number."""
        values = self.inputs.read(x)
        if t is None and self.inputs.clocks:
            t = x[choose_clock(self.inputs.clocks, "t=")]
        kind, time = read_time(t)
        self.admit(values, kind)
        if self.inputs.width:
            self.inputs.load(values)
        return time

    def table(self, readings: Readings) -> Array:
        """Return rows of time, value and inputs, as `loops.run_rows` takes them."""
        if len(readings.values):
            self.admit(readings.names, readings.kind)
        inputs = self.inputs.arrange(readings.names, readings.inputs)
        return np.ascontiguousarray(np.column_stack([readings.times, readings.values, inputs]))

    def futures(self, xs: Any, n_rows: int, steps: int) -> Array:
        """Return the inputs known ahead: one table with a row a step, or one for each of n rows.

        No other part of `xs` is read.
        """
        if isinstance(xs, float):
            raise TypeError(f"xs holds inputs that are known ahead. For a level, write level={xs}.")
        names = self.layout.names[: self.layout.n_ahead]
        if not (names and steps):
            return NO_FUTURES
        columns = xs if isinstance(xs, Mapping) else read_columns(xs)
        if columns is None:
            columns = {} if xs is None else dict(enumerate(np.atleast_2d(floats(xs, "xs").T)))
        elif not columns and len(xs):  # Rows that are all empty.
            columns = dict.fromkeys(names, [None] * len(xs))
        given = [floats(columns.get(name, []), f"Feature {name!r}") for name in names]
        for name, values in zip(names, given, strict=True):
            if (
                values.shape[:-1] not in ((), (n_rows,))
                or (*values.shape, 0)[values.ndim - 1] < steps
            ):
                raise ValueError(
                    f"{name!r} is known ahead, so xs needs a row with it for each of the {steps} "
                    f"steps, or an array of shape ({n_rows}, {steps}) under its name. Use None for "
                    "a value that is not known."
                )
        tables = np.broadcast_arrays(*(np.atleast_2d(values[..., :steps]) for values in given))
        return np.ascontiguousarray(np.stack(tables, axis=2))
