"""What Python calls: one reading, or a table of them."""

from __future__ import annotations

from streamrbf.core.compiler import entry, threaded_entry
from streamrbf.core.forecasting.clock import advance
from streamrbf.core.forecasting.outlook import forecast, half_widths
from streamrbf.core.forecasting.state import Clock, Forecaster
from streamrbf.core.forecasting.step import learn
from streamrbf.core.forecasting.window import features, push, rewind
from streamrbf.core.vector import Array


@entry
def learn_reading(state: Forecaster, value: float, time: float) -> bool:
    return learn(state, value, time)


@entry
def forecast_steps(state: Forecaster, future: Array, out: Array) -> None:
    forecast(state, future, out)


@entry
def interval_steps(state: Forecaster, level: float, out: Array) -> None:
    half_widths(state, level, out)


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
def run_readings(
    state: Forecaster,
    readings: Array,
    future: Array,
    positions: Array,
    level: float,
    forecasts: Array,
    widths: Array,
    notes: Array,
) -> None:
    """Learn rows of time, value and inputs. After each, fill in its row of any table with rows.

    `future[positions[row]:]` holds the inputs known ahead. A note is the surprise and unit count.
    """
    for row in range(len(readings)):
        for i in range(state.plan.n_channels - 1):
            state.inputs[i] = readings[row, 2 + i]
        learn(state, readings[row, 1], readings[row, 0])
        if len(forecasts):
            forecast(state, future[positions[row] :], forecasts[row])
            half_widths(state, level, widths[row])
            notes[row, 0], notes[row, 1] = state.surprise, state.net.model.layer.n_units
