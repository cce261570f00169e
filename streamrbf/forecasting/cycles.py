"""Which cycle each profile follows: those that were given, the calendar's, or those found."""

import math

import numpy as np

from streamrbf.forecasting.clock import is_daily, on_business_days
from streamrbf.forecasting.profiles import forget_profile, refine_profile
from streamrbf.forecasting.spectrum import periodogram, strongest, swing, weigh, whole_within
from streamrbf.forecasting.state import COARSE, REMAINDER, WEEKLY, Forecaster
from streamrbf.forecasting.variogram import clear_cycle, depth_at, variogram
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import lanes, wrapped
from streamrbf.jit.linalg import fill
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import LANES, Array, block, floor, maximum, rounded, where
from streamrbf.tables.calendars import DAY

WEEK, YEAR = 7.0, 365.25 * DAY
COARSE_BINS = 24.0
APART = 8.0  # A short cycle comes at least so often in a main one.
SHALLOW = 0.7  # A dip in the variogram that is no repeat.
SAME = 0.01  # Periods that differ by less than this share are one.
SLOTS = np.array([0, 1, 1, 1, 1, 2, 3, 1])  # Each profile's place among four cycles.


@inlined
def _whole(period: float) -> float:
    return whole_within(period, SAME)


@kernel
def _calendar(state: Forecaster) -> tuple[float, float]:
    """Return the day and the week in ticks, or their likes for a longer step, or zeros."""
    clock = state.clock
    if not (clock.zone and clock.step):
        return 0.0, 0.0
    if is_daily(clock.step):
        return (5.0, 261.0) if on_business_days(clock) else (WEEK, 364.0)
    if clock.step < DAY:
        day = _whole(min(DAY / clock.step, 1e12))
        return day, WEEK * day
    year = YEAR / clock.step
    return (year if year > 20.0 else float(math.floor(year + 0.5))), 0.0


@inlined
def _is_week(rows: Array, size: int, period: float) -> bool:
    """Whether a cycle is seven of another, which stands out from its other harmonics."""
    if period < 2.0 * (WEEK + 1.0):
        return False
    others = max(swing(rows, size, period / (WEEK - 1.0)), swing(rows, size, period / (WEEK + 1.0)))
    return swing(rows, size, period / WEEK) > max(4.0 * others, 0.25 * swing(rows, size, period))


@allocating
def _main_cycle(state: Forecaster, rows: Array, size: int, lags: Array, held: float) -> float:
    """The periodogram's best may be a harmonic, or a ripple on a longer cycle."""
    n = state.span
    main = strongest(rows, size, n, 2.0, math.inf, held)
    if not (main and depth_at(lags, n, main) < SHALLOW):
        return clear_cycle(lags, n, max(1.5 * main, 2.0), held) or main
    longer = clear_cycle(lags, n, APART * main, held)
    midway = main * math.floor(0.5 * longer / main + 0.5)
    return longer if longer and depth_at(lags, n, midway) > SHALLOW else main


@inlined
def _rounded(lags: Array, n: int, period: float) -> float:
    """Prefer the nearest period that divides a day's seconds, if it is about as good."""
    below, above = math.floor(period), math.ceil(period)
    while 0 < below <= DAY and DAY % below and DAY % above:
        below, above = below - 1, above + 1
    divisor = float(above if above and DAY % above == 0 else below)
    is_near = abs(divisor - period) * n < 0.3 * period**2
    is_good = depth_at(lags, n, divisor) < 1.1 * depth_at(lags, n, period)
    return divisor if is_near and is_good else period


@inlined
def _steadied(state: Forecaster, main: float) -> float:
    """Keep the cycle in use while it helps, or until another has been found twice running."""
    cycles, held = state.cycles, state.cycles.found[1]
    confirmed, cycles.proposed = abs(main - cycles.proposed) <= 3.0 * SAME * main, main
    if held and not main and state.profiles.best < LANES:
        return held
    # Once the history no longer holds all, a new period costs what was learned before it.
    return main if confirmed or state.whole or not held else held


@allocating
def find_cycles(state: Forecaster) -> None:
    """Look for a main cycle and a much shorter one. Beside the calendar's, one more is kept."""
    found, n, (day, _) = state.cycles.found, state.span, _calendar(state)
    rows, size = periodogram(state)
    weigh(rows, size, n, 0.0)
    lags = variogram(state)
    main, short = _main_cycle(state, rows, size, lags, day or found[1]), 0.0
    if _is_week(rows, size, main):
        main = _whole(main / WEEK)
    main = main if day else _steadied(state, _rounded(lags, n, main))
    days = main / day if day else 0.0
    if days > 0.9 and abs(days - math.floor(days + 0.5)) < 0.05 * days:
        main = day  # The calendar's profiles hold any whole number of days.
    if day and main != day:
        short = main
    elif main >= 2.0 * APART:
        weigh(rows, size, n, size / main)
        short = strongest(rows, size, n, 2.0, main / APART, found[0])
    found[0], found[1] = short, main


@kernel
def _choose(state: Forecaster, slots: Array) -> None:
    """Write four periods in ticks, from the shortest, and under them those that are durations."""
    plan, clock, n = state.plan, state.clock, 0
    periods, durations = slots[0], slots[1]
    fill(periods, 0.0)
    fill(durations, 0.0)
    if plan.finds_cycles:
        day, week = _calendar(state)
        periods[0], periods[1] = state.cycles.found[0], day or state.cycles.found[1]
        periods[2] = periods[3] = week if day else WEEK * periods[1]
    for given in range(4):
        duration = plan.periods[4 + given] if clock.step else 0.0
        period = _whole(min(duration / clock.step, 1e12)) if duration else plan.periods[given]
        if duration and on_business_days(clock):
            period = _whole(period * 5.0 / WEEK)
        if period >= 2.0:
            at, n = n, n + 1
            while at and periods[at - 1] > period:
                periods[at], durations[at], at = periods[at - 1], durations[at - 1], at - 1
            periods[at], durations[at] = period, duration
    for row in (periods, durations):
        if n == 1:
            row[0], row[1], row[2] = 0.0, row[0], WEEK * row[0]
        elif n == 2:
            row[0], row[1], row[2] = 0.0, row[0], row[1]
        if 0 < n < 4:
            row[3] = row[2]
    for slot in range(4):  # Whole days keep to the local clock, however they were given.
        days = periods[slot] * clock.step / DAY
        if clock.zone and days and _whole(days) % 1.0 == 0.0 and not durations[slot]:
            durations[slot] = _whole(days) * DAY
        if clock.step > 0.7 * DAY and clock.zone:
            durations[slot] = 0.0


@kernel
def settle_cycles(state: Forecaster) -> bool:
    """Give each profile its period. Return whether one had to start again."""
    cycles, slots, changed = state.cycles, scratch(), False
    _choose(state, slots)
    for j in range(LANES if state.plan.room else 0):
        period = slots[0, SLOTS[j]] if j != REMAINDER or slots[0, SLOTS[WEEKLY]] else 0.0
        period = period if period >= 2.0 else 0.0
        bins = max(min(math.floor(period), state.plan.room), 1.0)
        bins = max(min(bins, COARSE_BINS, math.ceil(0.5 * period)), 1.0) if j == COARSE else bins
        timed = slots[1, SLOTS[j]] if period else 0.0
        is_same = abs(period - cycles.periods[j]) <= SAME * period
        holds = is_same or timed * state.profiles.seen[j] > 0.0
        if not holds or timed != cycles.durations[j]:
            forget_profile(state, j)
            cycles.phases[j], cycles.bins[j], changed = 0.0, bins, True
        elif period:
            cycles.phases[j] *= period / cycles.periods[j]
            state.profiles.age[j] *= period / cycles.periods[j]
            if bins > 1.5 * cycles.bins[j]:  # Readings have come to be more frequent.
                refine_profile(state, j, int(bins))
        cycles.periods[j], cycles.durations[j] = period, timed
        cycles.strides[j] = cycles.bins[j] / period if period else 0.0
    return changed


@inlined
def turn(state: Forecaster, ticks: float, local_time: float) -> None:
    """Move each profile's phase on: by ticks, or to the local time if it keeps to the clock."""
    cycles, k = state.cycles, block(0)
    periods, durations = maximum(lanes(cycles.periods), 1.0), lanes(cycles.durations)
    turns = (local_time - state.clock.epoch) / maximum(durations, 1e-9)
    timed = (turns - floor(turns)) * periods
    timed = where(periods == floor(periods), rounded(timed), timed)
    cycles.phases[k] = wrapped(where(durations > 0.0, timed, cycles.phases[k] + ticks), periods)
