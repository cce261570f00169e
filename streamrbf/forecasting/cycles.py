"""Settling the periods, and finding a cycle where none is given.

De Cheveigné and Kawahara (2002), YIN: a cycle is a dip in d(lag) = var(y[t] - y[t - lag]).
"""

import math

from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.linalg import zero_row
from streamrbf.jit.vector import LANES, Array, blocks, splat, total, where

DAY = 86_400.0
CLEAR = 0.7  # A cycle's dip in the variogram, as a share of the peak before it.
NEARLY_AS_CLEAR = 0.25
SAME = 0.003  # Periods that differ by a smaller share are one.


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


@kernel
def _lowest(values: Array, first: int, last: int) -> int:
    best = first
    for i in range(first, last + 1):
        best = i if values[i] < values[best] else best
    return best


@allocating
def find_cycle(state: Forecaster) -> float:
    """Return the shortest lag at which the series clearly repeats, or 0.

    As in YIN (de Cheveigné and Kawahara 2002), that is a dip in the variance of differences.
    """
    tick, rows = state.window.tick, state.plan.history
    n = min(tick, rows)
    series, longest = zero_row(n + 2 * LANES), 2 * n // 5
    for i in range(len(series)):
        series[i] = state.history[0, (tick - n + 1 + i) % rows] if i < n else math.nan
    variogram, depth, peak, deepest = zero_row(longest + 2), zero_row(longest + 2), 0.0, 1.0
    for lag in range(1, longest + 2):
        variogram[lag] = _difference_variance(series, n, lag)
        peak = variogram[lag] if variogram[lag] > peak else peak
        depth[lag] = variogram[lag] / peak
        deepest = depth[lag] if depth[lag] < deepest else deepest
    clear, lag = min(CLEAR - 2.0 / math.sqrt(n + 1.0), deepest + NEARLY_AS_CLEAR), 2
    while lag < longest and not depth[lag] < clear:
        lag += 1
    if lag >= longest:
        return 0.0
    lag = _lowest(variogram, lag, min(lag + lag // 3, longest))
    period, cycles, reach = float(lag), 1, max(lag // 8, 1)
    while cycles * period + reach < longest:  # Each further multiple pins the period more closely.
        middle = int(cycles * period + 0.5)
        dip = _lowest(variogram, max(middle - reach, 2), middle + reach)
        below, at, above = variogram[dip - 1], variogram[dip], variogram[dip + 1]
        if not (below > at < above and depth[dip] < CLEAR):
            break
        period = (dip + 0.5 * (below - above) / (below - 2.0 * at + above)) / cycles
        cycles *= 2
    if cycles == 1:
        return 0.0
    if state.clock.step and abs(period * state.clock.step - DAY) < 0.03 * DAY:
        period = DAY / state.clock.step
    # A dip is placed only as well as it is deep, so prefer what is already held, or a whole number.
    doubt = SAME + 0.1 * depth[lag] / cycles
    if abs(period - state.periods[0]) < doubt * period and state.periods[0] % 1.0 == 0.0:
        return state.periods[0]
    return _rounded(period, doubt)


@inlined
def _rounded(period: float, doubt: float) -> float:
    whole = float(math.floor(period + 0.5))
    return whole if abs(period - whole) < doubt * period else period


@allocating
def settle_periods(state: Forecaster) -> bool:
    """Put each profile's period in ticks. Return whether any changed."""
    plan, step, changed = state.plan, state.clock.step, False
    if not plan.n_profiles:
        return False
    found = 0.0 if plan.counts[0] or plan.durations[0] else find_cycle(state)
    for j in range(plan.n_profiles):
        period = plan.counts[j] or found
        if plan.durations[j] and step:
            period = _rounded(min(plan.durations[j] / step, 1e12), SAME)
        period *= plan.multiples[j]
        if period >= 2.0 and abs(period - state.periods[j]) > 1e-4 * period:
            state.periods[j], changed = period, True
    return changed
