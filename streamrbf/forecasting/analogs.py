"""Analogs: Gaussian units that are centered on the earlier moments most like the present.

Lorenz (1969), Atmospheric predictability as revealed by naturally occurring analogues.
distance(lag) = Σ FADING^i (y[t - i] - y[t - lag - i])², and what followed then is the forecast.
"""

import math

from streamrbf.forecasting.history import earlier
from streamrbf.forecasting.state import HUGE, TINY, Forecaster
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import exp, lanes, wrapped
from streamrbf.jit.linalg import fill
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import LANES, Vector, block, least, minimum, splat, total, where

TAPS, FADING = 16, 0.87
FARTHEST_BACK = 8192  # Ticks, so that a long history does not slow every reading.


@inlined
def _farthest(state: Forecaster) -> float:
    """No one tap counts for more than this, and a missing one counts for as much."""
    return 4.0 * state.levels.mean_misses[5] ** 2 + TINY


@inlined
def _insert(state: Forecaster, lag: int, distance: float) -> None:
    """Rank a lag. Of neighbors, which tell the same story, only the better stays."""
    lags, distances, at = state.analogs.lags, state.analogs.distances, LANES - 1
    for i in range(LANES):
        if lags[i] and abs(lags[i] - lag) <= 1.0:
            if distances[i] <= distance:
                return
            at = i
    while at and distances[at - 1] > distance:
        lags[at], distances[at], at = lags[at - 1], distances[at - 1], at - 1
    lags[at], distances[at] = lag, distance


@kernel
def search(state: Forecaster) -> None:
    """Compare the latest readings with earlier stretches, the nearest in time first."""
    analogs, signal = state.analogs, state.signal
    length, most = state.plan.history, _farthest(state)
    fill(analogs.lags, 0.0)
    fill(analogs.distances, 1e250)
    now, row = (state.tick - TAPS + 1) % length, scratch()[0]
    for lag in range(LANES + 1, min(state.span, FARTHEST_BACK) - TAPS + 1, LANES):
        start, distances = now - lag if lag <= now else now - lag + length, splat(0.0)
        for i in range(TAPS):
            apart = signal[block(start + i)] - signal[now + i]
            distances = FADING * distances + minimum(apart * apart, most)
        if least(distances) < analogs.distances[LANES - 1]:
            row[block(0)] = distances
            for i in range(LANES - 1, -1, -1):
                if row[i] < analogs.distances[LANES - 1]:
                    _insert(state, lag - i, row[i])


@inlined
def follow_analogs(state: Forecaster, value: float) -> None:
    analogs, k = state.analogs, block(0)
    apart = earlier(state, lanes(analogs.lags)) - value
    analogs.distances[k] = FADING * analogs.distances[k] + minimum(apart * apart, _farthest(state))


@inlined
def activations(state: Forecaster) -> Vector:
    """Return the units' activations, which sum to 1. Their width follows the least distance."""
    analogs = state.analogs
    distances = where(lanes(analogs.lags) > 0.0, lanes(analogs.distances), math.inf)
    units = where(distances < math.inf, exp(2.0 - 2.0 * distances / (least(distances) + TINY)), 0.0)
    return units * (1.0 / (total(units) + TINY))


@inlined
def closeness(state: Forecaster) -> float:
    """Return how much nearer the best analog is than a random moment, from 0 to 1."""
    nearest = least(lanes(state.analogs.distances)) if state.analogs.lags[0] else math.inf
    return 1.0 / (1.0 + 8.0 * nearest / _farthest(state))


@inlined
def sequels(state: Forecaster, step: float) -> Vector:
    """Return what followed each analog. One that reaches the present starts again."""
    lags = where(lanes(state.analogs.lags) > 0.0, lanes(state.analogs.lags), HUGE)
    return earlier(state, lags - 1.0 - wrapped(splat(step - 1.0), lags))
