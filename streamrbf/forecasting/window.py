"""Lags, moving averages and seasonal profiles, and the network's inputs that they make.

Winters (1960), Forecasting sales by exponentially weighted moving averages:
profile[phase] += rate · (y - profile[phase]), with the step bounded.
"""

import math

from streamrbf.forecasting.state import LEVELS, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip, fill
from streamrbf.jit.vector import Array
from streamrbf.signals.ring import COLUMN, gather

LEVEL_RATES = (1 / 2, 1 / 6, 1 / 24, 1 / 12, 1 / 1000)
QUICK, SLOW, MEDIAN = 1, 2, 3  # Among the levels.
MEDIAN_LIMIT = 0.25  # On a step of the median, in mean distances from it.
SIZE_RATE, MOVEMENT_RATE, SWING_RATE = 0.005, 0.1, 0.03


@inlined
def locate(state: Forecaster, j: int, ahead: int) -> tuple[float, float, int]:
    """Return a tick's position among a profile's bins, the move per tick, and the bins in use."""
    period, tick = state.periods[j], float(state.window.tick + ahead)
    bins = int(min(period + 0.5, state.plan.bins))
    return (tick - math.floor(tick / period) * period) * (bins / period), bins / period, bins


@inlined
def _neighbors(position: float, bins: int) -> tuple[int, int, float]:
    """Return the two bins around a position, and how far it is toward the second."""
    left = min(max(int(position), 0), bins - 1)
    return left, left + 1 if left + 1 < bins else 0, position - left


@inlined
def read_profile(state: Forecaster, j: int, position: float, bins: int) -> float:
    left, right, share = _neighbors(position, bins)
    profiles = state.window.profiles
    return profiles[j, left] + share * (profiles[j, right] - profiles[j, left])


@inlined
def _is_ready(state: Forecaster, j: int) -> bool:
    return 0.0 < state.periods[j] < state.window.age


@inlined
def ready_profile(state: Forecaster, j: int) -> int:
    """Until a profile has seen a cycle, the first stands in for it. -1 if that has not either."""
    return j if _is_ready(state, j) else 0 if _is_ready(state, 0) else -1


@inlined
def seasonal(state: Forecaster, j: int, ahead: int) -> float:
    source = ready_profile(state, j)
    if source < 0:
        return state.window.last
    position, _, bins = locate(state, source, ahead)
    return read_profile(state, source, position, bins)


@kernel
def baseline(state: Forecaster, ahead: int) -> float:
    """Return the latest reading, carried along the chosen profile."""
    window, j = state.window, state.baseline - 1
    return window.last + (seasonal(state, j, ahead) - window.expected[j] if j >= 0 else 0.0)


@inlined
def _learn_profile(state: Forecaster, j: int, known: bool) -> None:
    window, period = state.window, state.periods[j]
    position, stride, bins = locate(state, j, 0)
    left, right, share = _neighbors(position, bins)
    if not _is_ready(state, j):
        if share < 0.5 or window.age == 1:
            window.profiles[j, left] = window.last
        if share > 0.0 and window.age + 1 < period:
            window.profiles[j, right] = window.last
    elif known:
        rate = max(state.plan.rates[j], 1.0 / (1.0 + math.floor(window.age / period)))
        # A clipped step seeks the median, and lets a holiday or a fault leave little trace.
        step = clip(window.last - window.expected[j], state.plan.limits[j] * window.anomaly_size[j])
        step *= rate * min(stride, 1.0)
        window.profiles[j, left] += (1.0 - share) * step
        window.profiles[j, right] += share * step


@kernel
def push(state: Forecaster) -> None:
    """Move on one tick, and take in what the history holds for it."""
    window, plan = state.window, state.plan
    slot = (window.tick + 1) % plan.history
    value = state.history[0, slot]
    known = value == value
    if not known:
        value = baseline(state, 1)
    before, now = window.tick % plan.depth, (window.tick + 1) % plan.depth
    window.tick += 1
    for channel in range(1, plan.n_channels):
        given = state.history[channel, slot]
        window.recent[now, channel] = given if given == given else window.recent[before, channel]
    if not window.age:
        if not known:
            return
        window.last = value
        for row in range(plan.depth):
            window.recent[row, 0] = value
    window.age += 1
    youth, change = 1.0 / window.age, abs(value - window.last)
    window.last = window.recent[now, 0] = value
    for i in range(LEVELS):
        step = value - window.levels[i]
        if i == MEDIAN and window.age > 1:
            window.spread += max(SIZE_RATE, youth) * (abs(step) - window.spread)
            step = clip(step, MEDIAN_LIMIT * window.spread)
        window.levels[i] += max(LEVEL_RATES[i], youth) * step
    size_rate = max(SIZE_RATE, min(4.0 * youth, 1.0)) if known else 0.0
    if known:
        window.movement += max(MOVEMENT_RATE, youth) * (change - window.movement)
    window.misfit[0] += size_rate * (abs(value - window.levels[QUICK]) - window.misfit[0])
    for j in range(plan.n_profiles):
        window.expected[j] = seasonal(state, j, 0)
    for j in range(plan.n_profiles):
        anomaly = value - window.expected[j]
        window.quick_anomaly[j] += LEVEL_RATES[QUICK] * (anomaly - window.quick_anomaly[j])
        window.slow_anomaly[j] += LEVEL_RATES[SLOW] * (anomaly - window.slow_anomaly[j])
        window.anomaly_size[j] += size_rate * (abs(anomaly) - window.anomaly_size[j])
        wander = abs(anomaly - window.quick_anomaly[j])
        if ready_profile(state, j) < 0:
            wander = abs(value - window.levels[QUICK])
        window.misfit[j + 1] += size_rate * (wander - window.misfit[j + 1])
        if state.periods[j]:
            _learn_profile(state, j, known)
    if plan.n_profiles:
        own = value - window.levels[SLOW]
        usual = own - (value - window.expected[0] - window.slow_anomaly[0])
        window.swing += SWING_RATE * (usual * usual - window.swing)
        window.swing_cross += SWING_RATE * (usual * own - window.swing_cross)
        window.usual_swing += size_rate * (usual * usual - window.usual_swing)


@kernel
def rewind(state: Forecaster, tick: int) -> None:
    """Empty the window, and set it to a tick."""
    window = state.window
    window.tick, window.age = tick, 0
    window.spread = window.swing = window.swing_cross = 0.0
    for row in range(state.plan.depth):
        fill(window.recent[row], math.nan)
    for summary in (window.quick_anomaly, window.slow_anomaly, window.levels, window.misfit):
        fill(summary, 0.0)


@kernel
def features(state: Forecaster, out: Array) -> None:
    """Write the network's inputs. Those of the series are differences, so its level is free."""
    window, plan, last = state.window, state.plan, state.window.last
    gather(window.recent, window.tick, plan.depth, plan.taps, plan.n_lags, out)
    for i in range(plan.n_lags):
        out[i] -= 0.0 if plan.taps[COLUMN, i] else last
    n = plan.n_lags
    for i in range(QUICK, LEVELS):
        out[n + i - QUICK] = window.levels[i] - last
    out[n + LEVELS - 1] = window.movement
    n += LEVELS
    for j in range(plan.n_profiles):
        out[n] = last - window.expected[j]
        out[n + 1] = seasonal(state, j, (plan.horizon + 1) // 2) - window.expected[j]
        n += 2
        if j != 1:  # The second profile is the first again, with a shorter memory.
            out[n], out[n + 1] = window.quick_anomaly[j], window.slow_anomaly[j]
            n += 2
    if plan.n_profiles:
        turns = window.tick / state.periods[0] if state.periods[0] else 0.0
        angle = 2.0 * math.pi * (turns - math.floor(turns))
        out[n], out[n + 1] = math.sin(angle), math.cos(angle)
