"""Spikes, stuck readings and jumps of level, caught before they reach any summary."""

import math

from streamrbf.forecasting.state import HUGE, LASTING, LEVELS, ORIGIN, Forecaster, Screen
from streamrbf.jit.compiler import inlined, kernel

REACH = 2.0  # A reading further than this many ranges outside the range is doubted.
FEWEST_TO_DOUBT = 12
YOUNG = 64
CLOSING = 2e-4  # The range closes in on the readings at this rate.
FLOOR_HITS = 4.0


@inlined
def _is_far(low: float, high: float, value: float) -> bool:
    return high > low and max(low - value, value - high) > REACH * (high - low)


@kernel
def forget_issued(state: Forecaster) -> None:
    """Let no forecast that is still open teach anything."""
    for slot in range(state.blend.queue.shape[1]):
        state.blend.queue[ORIGIN, slot] = math.nan
    for row in range(state.plan.horizon):
        state.past_baselines[row, 0] = math.nan


@kernel
def _move_past(state: Forecaster, jump: float) -> None:
    """Move all that is remembered to a new level, where its shapes still hold."""
    window, plan = state.window, state.plan
    window.last += jump
    for slot in range(plan.history):
        state.history[0, slot] += jump
    for slot in range(plan.depth):
        window.recent[slot, 0] += jump
    for i in range(LEVELS):
        window.levels[i] += jump
    for j in range(plan.n_profiles):
        window.expected[j] += jump
        for slot in range(plan.bins):
            window.profiles[j, slot] += jump
    forget_issued(state)


@kernel
def _has_lasted(state: Forecaster, value: float, foreseen: float) -> bool:
    screen = state.screen
    n = min(screen.n_doubted, LASTING - 1)
    screen.doubted[n], screen.n_doubted = value - foreseen, n + 1
    if screen.n_doubted < LASTING:
        return False
    least, most, jump = math.inf, -math.inf, 0.0
    for i in range(LASTING):
        least, most = min(least, screen.doubted[i]), max(most, screen.doubted[i])
        jump += screen.doubted[i] / LASTING
    if most - least < 0.25 * abs(jump):
        _move_past(state, jump)
    return True


@inlined
def _is_stuck(screen: Screen, value: float) -> bool:
    """Whether the reading has repeated for far longer than this sensor's readings do."""
    if value == screen.previous and screen.believed:
        screen.repeats += 1
    else:
        screen.usual_repeats = max(screen.usual_repeats * (1.0 - CLOSING), screen.repeats)
        screen.previous, screen.repeats = value, 0
    return screen.repeats > 2.0 * screen.usual_repeats + 2.0 and screen.believed > YOUNG


@kernel
def screened(state: Forecaster, value: float, foreseen: float) -> float:
    """Return the reading, or NaN if it should teach nothing."""
    screen = state.screen
    if not abs(value) <= HUGE:
        return math.nan
    far = screen.believed >= FEWEST_TO_DOUBT and _is_far(screen.low, screen.high, value)
    if far and not _has_lasted(state, value, foreseen):
        return math.nan
    screen.n_doubted, screen.stuck = 0, int(_is_stuck(screen, value))
    if screen.stuck:
        return math.nan
    if not screen.believed:
        screen.low = screen.high = screen.floor = value
    screen.low = min(screen.low + CLOSING * (value - screen.low), value)
    screen.high = max(screen.high + CLOSING * (value - screen.high), value)
    if value < screen.floor:
        screen.floor, screen.floor_hits = value, 0.0
    screen.floor_hits = screen.floor_hits * (1.0 - 10.0 * CLOSING) + (value == screen.floor)
    screen.believed += 1
    return value


@kernel
def drop_early_spikes(state: Forecaster) -> bool:
    """Judge with hindsight the readings that came before any could be doubted."""
    screen, readings = state.screen, state.history[0]
    if not FEWEST_TO_DOUBT <= screen.believed <= YOUNG:
        return False
    lowest, low, high, highest = math.inf, math.inf, -math.inf, -math.inf
    for slot in range(state.plan.history):
        value = readings[slot]
        if value == value:
            low, lowest = min(low, max(value, lowest)), min(lowest, value)
            high, highest = max(high, min(value, highest)), max(highest, value)
    if not (_is_far(low, high, lowest) or _is_far(low, high, highest)):
        return False
    for slot in range(state.plan.history):
        if _is_far(low, high, readings[slot]):
            readings[slot] = math.nan
    screen.low, screen.high, screen.floor, screen.floor_hits = low, high, low, 0.0
    return True


@inlined
def bounds(screen: Screen) -> tuple[float, float]:
    """Return what no forecast may pass. A floor that readings rest on, such as 0, holds."""
    if screen.stuck:
        return screen.previous, screen.previous
    reach = REACH * (screen.high - screen.low)
    low = screen.floor if screen.floor_hits > FLOOR_HITS else screen.low - reach
    return low, screen.high + reach
