"""Precedents: the earlier moments at about the present level, and how often they passed a limit.

Simulated paths have errors of one shape, which lingers alike above and below. A series that rises
slowly and drops at once, or that crowds near its floor, does not. Its own past shows that.
"""

import math

from streamrbf.forecasting.analogs import FARTHEST_BACK
from streamrbf.forecasting.history import lagged
from streamrbf.forecasting.levels import MEAN_RATES
from streamrbf.forecasting.maps import as_read
from streamrbf.forecasting.state import TINY, Forecaster
from streamrbf.jit.compiler import allocating, inlined
from streamrbf.jit.linalg import zero_row, zeros
from streamrbf.jit.vector import Array, blocks, splat, total, where

SHARE = 1 / 8  # Of the history's moments.
RECENT, LONG = 2, 7  # Lanes of `Levels.means`.
# Sums at each step: the precedents, those that do not overlap, those that have passed a limit, and
# their distances from the median.
COUNT, SEPARATE, PASSED, STRAYED = range(4)
UNLIKE, ALIKE = 0.4, 0.8  # The forecast's spread over theirs, for no trust and for all.
WIDER = 2.0  # Past about this ratio, the forecast knows of a risk that they did not face.


@allocating
def _distances(state: Forecaster, n: int) -> Array:
    """Return how far the signal and its recent mean were from the origin's, by lag, or NaN."""
    levels, distances, mean = state.levels, zero_row(n), state.levels.means[LONG]
    for lag in range(len(distances) - 1, -1, -1):
        value = lagged(state, state.signal, state.waited + lag) if lag else math.nan
        if value == value:
            mean += MEAN_RATES[RECENT] * (value - mean)
        distances[lag] = abs(value - levels.last) + 0.5 * abs(mean - levels.means[RECENT])
    return distances


@inlined
def _radius(distances: Array, wanted: float, most: float) -> float:
    """Return the distance that so many moments are within, by bisection."""
    low, high = 0.0, most
    for _ in range(12):
        middle, within = 0.5 * (low + high), splat(0.0)
        for k in blocks(len(distances)):
            within += where(distances[k] < middle, 1.0, 0.0)
        low, high = (middle, high) if total(within) < wanted else (low, middle)
    return high


@allocating
def follow_precedents(state: Forecaster, medians: Array, low: float, high: float) -> Array:
    """Return the sums, with a column a step. Each precedent is followed up to its first gap."""
    n = 0 if state.plan.n_ahead else min(state.span, FARTHEST_BACK)  # They had other inputs ahead.
    distances, sums, later = _distances(state, n), zeros(4, len(medians)), -math.inf
    radius = _radius(distances, SHARE * n, state.levels.mean_misses[LONG])
    for lag in range(n):
        if distances[lag] < radius:
            has_passed = False
            sums[STRAYED, 0] += distances[lag]  # It did not start quite at the origin.
            for row in range(min(len(medians), lag - state.waited)):
                value = as_read(state, lagged(state, state.signal, lag - row - 1))
                if value != value:
                    break
                has_passed |= value < low or value > high
                sums[COUNT, row] += 1.0
                sums[SEPARATE, row] += min((lag - later) / (row + 1.0), 1.0)
                sums[PASSED, row] += has_passed
                sums[STRAYED, row] += abs(value - medians[row])
            later = float(lag)
    return sums


@inlined
def toward_precedents(chance: float, sums: Array, row: int, ratio: float) -> float:
    """Move a chance toward the share of precedents that passed, as far as that is beyond luck.

    `ratio` is the forecast's spread over theirs. It is small if the forecast knows more than the
    level, such as a cycle or a trend, and then they count for nothing.
    """
    trust = (min(ratio, WIDER / (ratio + TINY)) - UNLIKE) / (ALIKE - UNLIKE)
    if not (sums[COUNT, row] and trust > 0.0):
        return chance
    gap = sums[PASSED, row] / sums[COUNT, row] - chance
    luck = (chance * (1.0 - chance) + 0.01) / sums[SEPARATE, row]
    return chance + min(trust, 1.0) * gap * max(1.0 - luck / (gap * gap + TINY), 0.0)
