"""Where a reading belongs: at a new tick, at the latest one, or nowhere.

A stamp that is not new is a repeat, or else shows that the clock is or was wrong. Old stamps that
follow each other steadily, with readings that the model has never had, are believed.
"""

import math

from streamrbf.forecasting.clock import LONGEST_GAP, advance
from streamrbf.forecasting.history import blank, lagged
from streamrbf.forecasting.state import HUGE, STEADY, WEEKLY, Clock, Forecaster
from streamrbf.forecasting.zones import look_up
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import lanes, wrapped
from streamrbf.jit.linalg import fill
from streamrbf.jit.vector import block, maximum
from streamrbf.signals.doubt import LASTING
from streamrbf.tables.calendars import DAY

OLD = -1
OLDER_FILE = 730 * DAY  # A table from no further back is more likely history than a reset clock.


@inlined
def _starts_over(clock: Clock, time: float) -> bool:
    """Whether a run of old stamps began before the first ever, or again with it, as uptime does."""
    return time < clock.first or time - (clock.old_run - 0.1) * clock.step < clock.first


@inlined
def _undoes_leap(state: Forecaster, time: float) -> bool:
    return state.clock.leap_tick > 0 and state.clock.before_leap < time < state.clock.after_leap


@kernel
def _is_new_clock(state: Forecaster, time: float, value: float, newest: float) -> bool:
    """Weigh an old stamp. `newest` is the latest that follows it in order, in the same call."""
    clock = state.clock
    reach = LASTING**2 * clock.step if clock.stamps > LASTING else HUGE
    if not clock.old_run or not 0.0 < time - clock.old <= reach:
        clock.old_run = clock.against = 0.0
    clock.old, clock.old_run = time, clock.old_run + 1.0
    if newest >= clock.last or (time == clock.first and value == clock.first_value):
        clock.against = -1.0
    if clock.against < 0.0 or time == clock.last:
        return False
    is_file = clock.zone != 0 and clock.stamps > LASTING and clock.first - newest < OLDER_FILE
    if _undoes_leap(state, time) or (_starts_over(clock, time) and not is_file):
        clock.against += 1.0 / LASTING
    elif clock.last - time >= state.span * clock.step:
        clock.against += 1.0 / state.plan.history
    elif value == value:
        clock.against += 1.0 / LASTING**2
        for lag in range(state.span):
            clock.against = 0.0 if lagged(state, state.history[0], lag) == value else clock.against
    return clock.against >= 1.0


@kernel
def _set_back(state: Forecaster, time: float) -> None:
    """Make a believed old stamp a later one."""
    clock, cycles, tick = state.clock, state.cycles, state.tick
    if clock.stamps <= LASTING:  # The step itself rests on the wrong stamps.
        clock.stamps, clock.step = 0, 0.0
    elif _starts_over(clock, time) and not _undoes_leap(state, time):
        # A clock that was reset says nothing of the time of day.
        offset, shift = clock.offset, clock.grid + clock.old_run * clock.step - time
        if clock.zone:
            look_up(clock, time)
        clock.first, clock.first_value = time - (clock.old_run - 1.0) * clock.step, HUGE
        clock.epoch += clock.offset - offset - shift
        clock.last = clock.grid = clock.grid - shift
    else:
        back = int(min((clock.grid - time) / clock.step + 1.5, LONGEST_GAP))
        grid, span = clock.grid - back * clock.step, state.span - back
        if _undoes_leap(state, time):
            back, grid = tick - clock.leap_tick, clock.before_leap
            kept = state.plan.history - back  # Unless the ring was left as it was.
            span = min(clock.leap_span, kept) if kept > 0 else clock.leap_span
        blank(state, tick - min(back, state.span) + 1, tick)
        moved = cycles.phases[block(0)] - float(back - state.waited)
        cycles.phases[block(0)] = wrapped(moved, maximum(lanes(cycles.periods), 1.0))
        state.tick, state.span, state.waited = max(tick - back, 0), max(span, 0), 0
        clock.last = clock.grid = grid
        fill(state.lessons.opened, 0.0)
    clock.leap_tick, clock.change = 0, -HUGE


@kernel
def _adopt(state: Forecaster, time: float) -> int:
    """Start the clock of a sensor that has another's model, at the right place in the cycles."""
    clock = state.clock
    if clock.step:
        periods, ticks = state.cycles.periods, (time - clock.grid) / clock.step
        longest = max(periods[WEEKLY], periods[STEADY], 1.0)
        state.waited = int(ticks - 0.5 - math.floor((ticks - 0.5) / longest) * longest)
    epoch = clock.epoch
    advance(clock, time)
    clock.epoch = epoch if clock.step else clock.epoch
    return 1


@inlined
def move_on(state: Forecaster, time: float, value: float, newest: float) -> int:
    """Go to a reading's tick. Return how many ticks that was, or OLD. NaN is no stamp."""
    clock, ticks = state.clock, 1
    if time != time:
        clock.grid += clock.step
    else:
        if clock.stamps and time <= clock.last:
            if not _is_new_clock(state, time, value, newest):
                return OLD
            _set_back(state, time)
        if not clock.stamps:
            clock.first_value = value if abs(value) <= HUGE else 0.0
        clock.old_run = 0.0
        ticks = _adopt(state, time) if state.borrowed and not clock.stamps else advance(clock, time)
    if ticks > LASTING:
        clock.after_leap = time
        if not clock.leap_tick or state.span > LASTING**2:  # Else the one before is still in doubt.
            clock.before_leap = clock.before
            clock.leap_tick, clock.leap_span = state.tick, state.span
    # A gap that is longer than the history leaves the ring as it is, in case it is taken back.
    state.whole &= int(state.span + ticks <= state.plan.history)
    state.span = min(state.span + ticks, state.plan.history) if ticks < state.plan.history else 1
    state.tick, state.waited = state.tick + ticks, state.waited + ticks
    if ticks:
        blank(state, state.tick - min(ticks, state.span) + 1, state.tick)
    return ticks
