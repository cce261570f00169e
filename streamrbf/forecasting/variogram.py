"""Finding a cycle that is too long or too sharp for the periodogram, where the signal repeats.

De Cheveigné and Kawahara (2002), YIN: a cycle is a dip in d(lag) = var(y[t] - y[t - lag]). A random
walk has dips too, by chance, but they are never as low as d at a small part of their lag.
"""

import math

from streamrbf.forecasting.history import lagged
from streamrbf.forecasting.spectrum import whole_within
from streamrbf.forecasting.state import TINY, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import zero_row, zeros
from streamrbf.jit.vector import LANES, Array, blocks, splat, total, where

CLEAR = 0.65  # A cycle's dip in a long history, as a share of the peak before it.
NEARLY_AS_CLEAR = 0.25
LONGEST = 0.41  # Of the history.
PART = 12
VARIANCE, DEPTH, BY_CHANCE = range(3)


@kernel
def _difference_variance(series: Array, n: int, lag: int) -> float:
    later = series[lag:]
    count = first = second = splat(0.0)
    for k in blocks(n - lag):
        difference = later[k] - series[k]
        known = difference == difference
        difference = where(known, difference, 0.0)
        count += where(known, 1.0, 0.0)
        first, second = first + difference, second + difference * difference
    pairs = total(count)
    return total(second) / pairs - (total(first) / pairs) ** 2 if pairs >= 16 else math.nan


@allocating
def variogram(state: Forecaster) -> Array:
    """Return d at lags up to half the history, d over its peak so far, and chance's share."""
    n, peak = state.span, TINY
    series, rows = zero_row(n + 2 * LANES), zeros(3, n // 2)
    for i in range(len(series)):
        series[i] = lagged(state, state.signal, n - 1 - i) if i < n else math.nan
    for lag in range(1, n // 2):
        rows[VARIANCE, lag] = variance = _difference_variance(series, n, lag)
        peak = variance if variance > peak else peak
        rows[DEPTH, lag] = variance / peak if peak > TINY and variance == variance else 1.0
    memory, lag = 1.0, 1
    while lag < n // 2 and rows[VARIANCE, lag] < 0.8 * peak:
        memory, lag = memory + (1.0 - rows[VARIANCE, lag] / peak) ** 2, lag + 1
    # The fewer stretches of its memory the history holds, the deeper the dips that chance makes.
    rows[BY_CHANCE, 0] = CLEAR * math.exp(-5.0 * math.sqrt(memory / n))
    return rows


@inlined
def depth_at(rows: Array, n: int, period: float) -> float:
    return rows[DEPTH, int(period + 0.5)] if period + 1.0 < n // 2 else 1.0


@inlined
def _repeats_at(rows: Array, n: int, period: float) -> bool:
    lag = int(period + 0.5)
    if lag > LONGEST * n or not rows[DEPTH, lag] < rows[BY_CHANCE, 0]:
        return False
    return rows[VARIANCE, lag] < 1.1 * rows[VARIANCE, max(lag // PART, 1)]


@kernel
def _middle(rows: Array, lag: int, reach: int, end: int) -> float:
    """Return the center of the dip near a lag, or 0 if there is none."""
    low, high, lowest, highest = max(lag - reach, 1), min(lag + reach + 1, end), math.inf, 0.0
    for i in range(low, high):
        lowest, highest = min(lowest, rows[DEPTH, i]), max(highest, rows[DEPTH, i])
    mass = moment = 0.0
    for i in range(low, high):
        below = max(lowest + 0.3 * (highest - lowest) - rows[DEPTH, i], 0.0)
        mass, moment = mass + below, moment + below * i
    return moment / mass if mass and lowest < CLEAR else 0.0


@kernel
def clear_cycle(rows: Array, n: int, shortest: float, held: float) -> float:
    """Return the first lag from the shortest on at which the signal clearly repeats, or 0."""
    end, deepest, period = n // 2, math.inf, 0.0
    for lag in range(int(shortest), end):
        deepest = min(deepest, rows[DEPTH, lag]) if _repeats_at(rows, n, float(lag)) else deepest
    for lag in range(end - 1, int(shortest) - 1, -1):
        if _repeats_at(rows, n, float(lag)) and rows[DEPTH, lag] < deepest + NEARLY_AS_CLEAR:
            period = float(lag)
    cycles = 1
    while period and (cycles + 0.15) * period < end:  # Each further multiple pins it more closely.
        middle = _middle(rows, int(cycles * period + 0.5), max(int(0.2 * period), 1), end)
        if middle:
            middle = _middle(rows, int(middle + 0.5), max(int(0.15 * period), 1), end)
        if not middle:
            break
        period, cycles = middle / cycles, 2 * cycles
    if cycles == 1 or period < 2.0:
        return 0.0
    is_near = abs(period - held) < 0.03 * period / cycles and held < end
    if is_near and rows[DEPTH, int(held + 0.5)] < deepest + 0.01:
        return held
    return whole_within(period, 0.004)
