"""What Python calls. In a table, each row has the address of its forecaster, lone or in a fleet."""

import math

from streamrbf.forecasting.clock import advance
from streamrbf.forecasting.prediction import bounds_around, forecast
from streamrbf.forecasting.state import Clock, Forecaster
from streamrbf.forecasting.step import learn
from streamrbf.forecasting.window import features, push, rewind
from streamrbf.jit.compiler import entry, threaded_entry
from streamrbf.jit.lowering import opener
from streamrbf.jit.vector import Array

FACTS = GRID, STEP, LAST, SURPRISE = range(4)
NOTES = NOTED_SURPRISE, NOTED_UNITS, NOTED_NEW = range(3)
member_at = opener(Forecaster)


@entry
def learn_reading(state: Forecaster, value: float, time: float) -> bool:
    return learn(state, value, time)


@entry
def forecast_steps(state: Forecaster, future: Array, out: Array) -> None:
    forecast(state, future, out)


@entry
def replay_features(state: Forecaster, rows: Array) -> None:
    """Fill in the network's inputs at the latest ticks. This rewinds the window: pass a copy."""
    rewind(state, state.window.tick - len(rows))
    for row in range(len(rows)):
        push(state)
        features(state, rows[row])


@entry
def count_ticks(clock: Clock, times: Array, ticks: Array) -> None:
    for row in range(len(times)):
        ticks[row] = advance(clock, times[row])


@threaded_entry
def run_rows(
    addresses: Array,
    rows: Array,
    readings: Array,
    futures: Array,
    level: float,
    bands: Array,
    notes: Array,
) -> None:
    """Teach each forecaster its row of time, value and inputs, if there are any readings.

    Then fill in that row of `bands` and `notes`, if they have rows. A row of `bands` holds the
    forecasts and, at a `level`, their bounds. `futures` has one table for all rows, or one each.
    """
    for i in range(len(rows)):
        state, row, new = member_at(addresses[i]), rows[i], False
        if len(readings):
            for column in range(2, readings.shape[1]):
                state.inputs[column - 2] = readings[row, column]
            new = learn(state, readings[row, 1], readings[row, 0])
        if len(bands):
            forecast(state, futures[min(row, len(futures) - 1)], bands[row, 0])
            if level:
                bounds_around(state, level, bands[row])
        if len(notes):
            notes[row, NOTED_SURPRISE], notes[row, NOTED_NEW] = state.surprise, 1.0 if new else 0.0
            notes[row, NOTED_UNITS] = state.net.model.layer.n_units


@entry
def describe(addresses: Array, out: Array) -> None:
    """Fill a column of FACTS for each forecaster, with NaN for a time or step that is unknown."""
    for i in range(len(addresses)):
        state = member_at(addresses[i])
        clock = state.clock
        out[GRID, i], out[STEP, i] = clock.grid, clock.step if clock.step else math.nan
        out[LAST, i], out[SURPRISE, i] = clock.last if clock.stamps else math.nan, state.surprise
