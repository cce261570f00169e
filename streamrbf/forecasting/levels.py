"""Moving averages, medians and lines, each over eight spans, and how far they miss.

The lines are Holt (1957), Forecasting seasonals and trends by exponentially weighted moving
averages, with the gains of a least-squares line through the latest n readings.
"""

import math

import numpy as np

from streamrbf.forecasting.history import earlier
from streamrbf.forecasting.state import Forecaster
from streamrbf.jit.compiler import inlined
from streamrbf.jit.lanes import follow, lanes
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import block, maximum, minimum, splat

MEAN_RATES = 1 / np.array([2.0, 4, 8, 16, 32, 64, 128, 512])
MEDIAN_RATES = 1 / np.array([3.0, 6, 12, 32, 100, 500, 100, 100])
RISES = np.array([0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.03, 0.97])  # The quantile that each one seeks.
LOW, HIGH = 6, 7
LINE_SPANS = np.array([3.0, 6, 12, 24, 48, 128, 400, 2000])
VARIOGRAM_LAGS = 2.0 ** np.arange(8)
SLOWLY, QUICKLY = 1 / 300, 1 / 16  # The rates at which misses are averaged.
SQUARES, ROOTS, REPEATS, RISING, GAPS, ABOVE, WITH_LEVEL, SKEW = range(8)  # Habits.


@inlined
def borne_out(expected: float, found: float) -> float:
    """Return as much of the move that a trend should have made in a gap as has been found."""
    return min(max(expected, min(found, 0.0)), max(found, 0.0))


@inlined
def learn_levels(state: Forecaster, value: float, ticks: float) -> None:
    """Take in the reading at the origin, which came this many ticks after the one before."""
    levels, k = state.levels, block(0)
    levels.seen += 1.0
    youth, step = 1.0 / levels.seen, value - levels.last
    slowly, levels.last = splat(max(SLOWLY, youth)), value

    carried = borne_out(levels.slopes[6] * (ticks - 1.0), step)
    levels.means[k] += carried
    levels.medians[k] += carried
    follow(levels.mean_misses, abs(value - levels.means[k]), slowly)
    follow(levels.means, splat(value), minimum(maximum(ticks * lanes(MEAN_RATES), youth), 1.0))

    miss, rate = value - levels.medians[k], minimum(maximum(lanes(MEDIAN_RATES), youth), 1.0)
    size = levels.median_misses[k]
    bounded = minimum(abs(miss), 4.0 * size + rate * abs(miss))
    follow(levels.median_misses, bounded, maximum(0.25 * rate, youth))
    size = levels.median_misses[k] + 0.0
    rise, fall = size * lanes(RISES), size * (lanes(RISES) - 1.0)
    levels.medians[k] += minimum(2.0 * ticks * rate, 1.0) * minimum(maximum(miss, fall), rise)

    n = minimum(maximum(lanes(LINE_SPANS) * (1.0 / ticks), 2.0), max(levels.seen, 2.0))
    gain, miss = 1.0 / (n * (n + 1.0)), value - levels.lines[k] - ticks * levels.slopes[k]
    follow(levels.line_misses, abs(miss) * (1.0 / ticks), slowly)
    levels.lines[k] = value - (1.0 - (4.0 * n - 2.0) * gain) * miss
    levels.slopes[k] += (6.0 / ticks) * gain * miss

    lags = lanes(VARIOGRAM_LAGS)
    changes = value - earlier(state, lags)
    since = 1.0 / maximum(levels.seen - lags, 1.0)
    follow(levels.variogram, abs(changes), maximum(since, SLOWLY))
    follow(levels.recent_variogram, abs(changes), maximum(since, QUICKLY))

    habit, above = scratch()[0], 1.0 if value > levels.means[5] else -1.0
    habit[SQUARES], habit[ROOTS] = step * step, math.sqrt(abs(step))
    habit[REPEATS], habit[RISING] = 1.0 * (step == 0.0), 1.0 * (step > 0.0) - 1.0 * (step < 0.0)
    habit[GAPS], habit[ABOVE], habit[WITH_LEVEL] = 1.0 * (ticks > 1.0), above, above * abs(step)
    habit[SKEW] = step * abs(step)
    follow(levels.habits, lanes(habit), slowly)
