"""A reading as it comes, and the review that now and then looks over the whole history."""

import math

from streamrbf.forecasting.bounds import forget_extremes
from streamrbf.forecasting.calibration import start_calibration
from streamrbf.forecasting.cycles import find_cycles, settle_cycles
from streamrbf.forecasting.history import slot_at, store
from streamrbf.forecasting.response import start_response
from streamrbf.forecasting.screening import usual_largest
from streamrbf.forecasting.state import HUGE, INTERVALS, STEADY, Forecaster
from streamrbf.forecasting.step import absorb, amend
from streamrbf.forecasting.timeline import OLD, move_on
from streamrbf.forecasting.units import start_units
from streamrbf.forecasting.zones import offset_at
from streamrbf.jit.compiler import allocating, kernel
from streamrbf.jit.linalg import zeros
from streamrbf.jit.lowering import empty
from streamrbf.jit.vector import Array
from streamrbf.network.state import SKIPPED
from streamrbf.signals.doubt import FEWEST_TO_DOUBT

GROWTH = 0.2  # Review each time the readings have grown by this share, up to half the history.
FEWEST_FOR_CYCLES = 24
FIRST_STEPS = 100  # Those that say how large a step is at the start of the history.


@kernel
def forget(state: Forecaster) -> None:
    """Empty all that is learned from the history."""
    empty(state.screen)
    empty(state.levels)
    empty(state.profiles)
    empty(state.analogs)
    empty(state.lessons)
    empty(state.mixture)
    empty(state.calibration)
    empty(state.units)
    empty(state.inputs)
    state.screen.gain = 1.0
    forget_extremes(state)
    start_calibration(state)
    start_units(state)
    start_response(state)


@allocating
def replay(state: Forecaster, features: Array, seeds: Array) -> None:
    """Learn the history again from nothing, or from `seeds`: profiles, with their ages last.

    Fill in the units' features at each tick, if asked.
    """
    clock, now, span = state.clock, state.tick, state.span
    largest = usual_largest(state, FIRST_STEPS)
    forget(state)
    state.screen.largest = largest
    for j in range(len(seeds)):
        for i in range(state.plan.room):
            state.profiles.table[j, i] = seeds[j, i]
        state.profiles.age[j] = seeds[j, -1]
    state.screen.hindsight, state.waited, state.borrowed = int(span > FEWEST_TO_DOUBT), 0, 0
    for lag in range(span - 1, -1, -1):
        state.tick, state.span, state.waited = now - lag, span - lag, state.waited + 1
        store(state, state.tick, math.nan)
        time = clock.grid - lag * clock.step
        absorb(state, 1, time + offset_at(clock, time))
        for i in range(features.shape[1]):
            features[span - 1 - lag, i] = math.nan if state.waited else state.units.features[i]


@allocating
def review(state: Forecaster) -> None:
    """Settle the cycles. While the history holds all that was learned, hindsight may redo that."""
    screen, cycles, seen = state.screen, state.cycles, state.levels.seen
    if state.plan.finds_cycles and state.span >= FEWEST_FOR_CYCLES and not state.borrowed:
        find_cycles(state)
    again = settle_cycles(state)
    if not screen.hindsight and seen > FEWEST_TO_DOUBT:
        again, screen.hindsight = True, 1
    if state.borrowed:
        again = state.span >= min(max(3.0 * cycles.periods[STEADY], 50.0), 0.7 * state.plan.history)
    if again and (state.whole or (cycles.periods[STEADY] and not state.profiles.age[STEADY])):
        replay(state, zeros(0, 0), zeros(0, 0))
    # Sensors that started together come to differ in their dates, which spreads a fleet's work.
    spacing = min(GROWTH * (state.span if state.borrowed else seen), 0.5 * state.plan.history)
    state.review_in = spacing * (0.75 + state.digest % 32 / 64.0)


@allocating
def learn(state: Forecaster, value: float, time: float, newest: float) -> bool:
    """Learn a reading, with its inputs in `state.given`. Return False if its stamp is not new.

    NaN is a missing value, input or stamp.
    """
    clock, step, before = state.clock, state.clock.step, state.screen.previous
    value, state.surprise, state.miss = value if abs(value) <= HUGE else math.nan, 0.0, 0.0
    if not state.screen.gain:
        forget(state)
    ticks, status = move_on(state, time, value, newest), SKIPPED
    if ticks == 0 and not state.waited:
        status = amend(state, value)
    elif ticks > 0 or (ticks == 0 and value == value):
        slot = slot_at(state, 0)
        state.history[0, slot] = value
        for i in range(state.plan.n_inputs):
            state.history[1 + i, slot] = state.given[i] if abs(state.given[i]) <= HUGE else math.nan
        if clock.stamps > INTERVALS and abs(clock.step - step) > 0.1 * step:
            state.whole, state.review_in = 0, 0.0  # The history is of another rate.
        status = absorb(state, ticks, clock.grid + clock.offset)
        state.digest = (2 * state.digest + (value > before)) % 1_000_003
        state.review_in -= 1.0
        if state.review_in <= 0.0:
            review(state)
    state.status = status
    state.counts[status] += 1.0
    return ticks != OLD
