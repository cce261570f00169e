"""Holding the band to what has happened, and the shape of the errors around it.

Each width is stretched until a tenth of the outcomes pass it, as in Gibbs and Candès (2021),
Adaptive conformal inference under distribution shift. The other quantiles are those of the errors
over their widths, pooled over the knots.
"""

import math

from streamrbf.forecasting.profiles import noise_bin
from streamrbf.forecasting.state import STEADY, TINY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.linalg import clip
from streamrbf.jit.vector import LANES, Array
from streamrbf.signals.calibration import BINS, bin_of, fade, quantile, rank, upper_edge
from streamrbf.signals.doubt import MEMORY

TAIL = 0.1
STRETCH_RATE, BIAS_RATE = 0.015, 0.001
ONE_STEP = 2  # The row of its histogram.
SIZE, PRODUCT = 6, 7  # After the pairs' sums: the mean logarithms of the last one's sizes.
SHORT_LIVED = 0.12  # The variance of volatility that passes too soon for the far pair to show it.
BELIEF = 100.0  # The errors that the starting shape is worth.
FIRST, LAST, LONG = range(3)  # Pairs of steps: the first two, the last two, and two far apart.


@kernel
def start_calibration(state: Forecaster) -> None:
    """Start from the shape of Student's t with 4 degrees of freedom, and from a random walk."""
    calibration, below = state.calibration, 0.0
    for index in range(BINS):
        t = 1.533 * upper_edge(index)
        u = t / math.sqrt(4.0 + t * t)
        for row in range(len(calibration.histograms)):
            calibration.histograms[row, index] = BELIEF * (0.5 * u * (3.0 - u * u) - below)
        below = 0.5 * u * (3.0 - u * u)
    calibration.increment = calibration.surprise_increment = 1.0
    for pair in range(LONG + 1):
        calibration.likeness[2 * pair] = 0.2 if pair == LAST else 0.4
        calibration.likeness[2 * pair + 1] = 1.0


@inlined
def standardized(miss: float, below: float, above: float) -> float:
    return clip(miss / ((above if miss > 0.0 else below) + TINY), 1e6)


@inlined
def note_surprise(state: Forecaster, miss: float) -> None:
    """Rank a reading's standardized error among the earlier ones."""
    calibration, own = state.calibration, bin_of(miss * miss)
    rows = calibration.histograms[ONE_STEP:]
    state.miss, state.surprise = miss, rank(rows[0], calibration.surprise_increment, own)
    calibration.surprise_increment = fade(rows, calibration.surprise_increment)
    rows[0, own] += calibration.surprise_increment


@inlined
def _stretch(stretches: Array, i: int, passed: float) -> None:
    factor = (1.0 + stretches[i]) * (1.0 + STRETCH_RATE * (passed - TAIL))
    stretches[i] = min(max(factor, 0.02), 10.0) - 1.0


@kernel
def calibrate(state: Forecaster, misses: Array, opened: float) -> None:
    """Learn from a lesson's standardized errors at the knots and two more steps. NaN is unknown."""
    calibration, n = state.calibration, state.plan.n_knots
    calibration.increment = fade(calibration.histograms[:ONE_STEP], calibration.increment)
    for knot in range(n):
        miss = misses[knot]
        # Readings right on the forecast say nothing of the spread, if a cycle foretells that.
        if abs(miss) > 0.0 or (miss == 0.0 and state.profiles.best == LANES):
            for side in range(2):
                share = 0.5 if miss == 0.0 else 1.0 if (miss > 0.0) == side else 0.0
                calibration.histograms[side, bin_of(miss * miss)] += share * calibration.increment
                passed = 1.0 if (2 * side - 1) * miss > 1.0 else 0.0
                _stretch(calibration.stretch[side], knot, passed)
            calibration.bias[knot] = clip(calibration.bias[knot] + clip(1e9 * miss, BIAS_RATE), 0.5)
            if state.profiles.seen[STEADY]:
                since = state.tick - opened - state.plan.knots[knot]
                phase = (state.cycles.phases[STEADY] - since) % state.cycles.periods[STEADY]
                passed = 0.5 if abs(miss) > 1.0 else 0.0
                _stretch(calibration.by_phase, noise_bin(state, phase), passed)
    rate = max(0.3 / MEMORY, 1.0 / (10.0 + state.lessons.count))
    for pair, (one, other) in enumerate(((0, n), (n - 1, n + 1), (n - 1, (n - 1) // 2))):
        if not math.isnan(misses[one] + misses[other]):
            a, b, sums = clip(misses[one], 2.0), clip(misses[other], 2.0), calibration.likeness
            sums[2 * pair] += rate * (abs(a - b) - sums[2 * pair])
            sums[2 * pair + 1] += rate * (abs(a + b) - sums[2 * pair + 1])
            if pair == LONG and a and b:
                a = math.log(abs(misses[one]) + 0.03) + 0.7
                b = math.log(abs(misses[other]) + 0.03) + 0.7
                sums[SIZE] += 0.5 * rate * (0.5 * (a + b) - sums[SIZE])
                sums[PRODUCT] += 0.5 * rate * (clip(a * b, 9.0) - sums[PRODUCT])


@inlined
def volatility(state: Forecaster) -> float:
    """Return the deviation of the logarithm of a factor that all the errors of a path share.

    For normal errors of correlation r, their sizes' logarithms have the covariance asin(r)² / 2.
    """
    sums = state.calibration.likeness
    shared = sums[PRODUCT] - sums[SIZE] ** 2 - 0.5 * math.asin(1.0 - unlikeness(state, LONG)) ** 2
    short_lived = SHORT_LIVED * (1.0 - unlikeness(state, LAST)) ** 2
    return math.sqrt(min(max(shared, 0.0), 1.0) + short_lived)


@inlined
def unlikeness(state: Forecaster, pair: int) -> float:
    """Return 1 less the correlation of a pair's errors."""
    sums = state.calibration.likeness
    ratio = min(sums[2 * pair] / (sums[2 * pair + 1] + TINY), 1.0) ** 2
    return min(max(2.0 * ratio / (1.0 + ratio), 1e-4), 0.999)


@inlined
def reach(state: Forecaster, level: float) -> float:
    """Return a quantile's distance from the median, in widths. It is negative below."""
    calibration, side = state.calibration, int(level > 0.5)
    if level == 0.5:
        return 0.0
    histogram, inside = calibration.histograms[side], abs(2.0 * level - 1.0)
    return (2 * side - 1) * quantile(histogram, calibration.increment, inside)
