"""What Python calls. In a table, each row has the address of its forecaster, lone or in a fleet."""

import math

import numpy as np

from streamrbf.forecasting.chances import chances
from streamrbf.forecasting.clock import on_business_days
from streamrbf.forecasting.cycles import settle_cycles
from streamrbf.forecasting.distribution import forecast, quantiles
from streamrbf.forecasting.review import learn, replay
from streamrbf.forecasting.state import Forecaster
from streamrbf.forecasting.timeline import move_on
from streamrbf.jit.compiler import entry, inlined, threaded_entry
from streamrbf.jit.lowering import opener
from streamrbf.jit.vector import Array

FACTS = BEFORE, LAST, GRID, STEP, BUSINESS, SURPRISE, STATUS = range(7)
NOTES = NOTED_SURPRISE, NOTED_UNITS, NOTED_NEW, NOTED_STATUS = range(4)
NOTHING = np.empty((0, 0))  # For a table that an entry is not given.
member_at = opener(Forecaster)


@entry
def learn_reading(state: Forecaster, value: float, time: float) -> bool:
    return learn(state, value, time, -math.inf)


@entry
def forecast_steps(state: Forecaster, future: Array, out: Array) -> None:
    forecast(state, future, out)


@entry
def replay_history(state: Forecaster, features: Array, seeds: Array) -> None:
    settle_cycles(state)
    replay(state, features, seeds)


@inlined
def _end_of_run(addresses: Array, rows: Array, readings: Array, i: int) -> int:
    """Return the last of one forecaster's rows whose times rise from the i-th."""
    while (
        i + 1 < len(rows)
        and addresses[i + 1] == addresses[i]
        and readings[rows[i + 1], 0] >= readings[rows[i], 0]
    ):
        i += 1
    return i


@entry
def count_ticks(state: Forecaster, times: Array, ticks: Array) -> None:
    """This moves the clock: pass a copy. The times are the table's first column."""
    rows, same, end = np.arange(len(times)), np.zeros(len(times), np.int64), -1
    for i in range(len(rows)):
        end = end if end >= i else _end_of_run(same, rows, times, i)
        newest = times[end, 0] if end > i else -math.inf
        ticks[i] = max(move_on(state, times[i, 0], math.nan, newest), 0)


@threaded_entry
def run_rows(
    addresses: Array,
    rows: Array,
    start: int,
    stop: int,
    zone: int,
    readings: Array,
    futures: Array,
    levels: Array,
    bands: Array,
    notes: Array,
) -> None:
    """Teach each forecaster its row of time, value and inputs, if there are any readings.

    Then fill in that row of `bands` and `notes`, if they have rows. A row of `bands` holds the
    quantiles at `levels`, or the forecasts. `futures` has one table for all rows, or one each.
    """
    end = -1
    for i in range(start, stop):
        state, row, new = member_at(addresses[i]), rows[i], False
        if len(readings):
            state.clock.zone = zone
            end = end if end >= i else _end_of_run(addresses, rows, readings, i)
            for column in range(2, readings.shape[1]):
                state.given[column - 2] = readings[row, column]
            newest = readings[rows[end], 0] if end > i else -math.inf
            new = learn(state, readings[row, 1], readings[row, 0], newest)
        if len(bands) and len(levels):
            quantiles(state, futures[min(row, len(futures) - 1)], levels, bands[row])
        elif len(bands):
            forecast(state, futures[min(row, len(futures) - 1)], bands[row, 0])
        if len(notes):
            notes[row, NOTED_SURPRISE], notes[row, NOTED_NEW] = state.surprise, 1.0 if new else 0.0
            notes[row, NOTED_UNITS], notes[row, NOTED_STATUS] = state.units.n_units, state.status


@threaded_entry
def run_chances(
    addresses: Array, start: int, stop: int, futures: Array, limits: Array, out: Array
) -> None:
    """`limits` has a lower and an upper one for each forecaster."""
    for i in range(start, stop):
        future = futures[min(i, len(futures) - 1)]
        chances(member_at(addresses[i]), future, limits[i, 0], limits[i, 1], out[i])


@entry
def describe(addresses: Array, out: Array) -> None:
    """Fill a column of FACTS for each forecaster, with NaN for a time or step that is unknown."""
    for i in range(len(addresses)):
        state = member_at(addresses[i])
        clock = state.clock
        out[BEFORE, i], out[LAST, i] = clock.before, clock.last if clock.stamps else math.nan
        out[GRID, i] = clock.grid
        out[STEP, i] = clock.step if clock.step and clock.stamps else math.nan
        out[BUSINESS, i] = 1.0 if on_business_days(clock) else 0.0
        out[SURPRISE, i], out[STATUS, i] = state.surprise, state.status
