"""The simple forecasts that the gate mixes. Each says how the signal will have changed by a step.

An expert is a number at the origin times the course that its row takes over the steps ahead:

    change(h) = Σ weight[e](h) · experts[e] · ahead[course of e](h)
"""

import math

import numpy as np

from streamrbf.forecasting.analogs import activations, sequels
from streamrbf.forecasting.history import earlier
from streamrbf.forecasting.levels import HIGH, LINE_SPANS, LOW
from streamrbf.forecasting.profiles import (
    ANOMALY_SIZE,
    CYCLE,
    FAR,
    MIDDLE,
    NEAR,
    STEP_SIZE,
    noise_at,
    read_ahead,
)
from streamrbf.forecasting.state import REMAINDER, SHORT, STEADY, TINY, WEEKLY, Forecaster
from streamrbf.forecasting.zones import summer_time
from streamrbf.jit.compiler import inlined, kernel
from streamrbf.jit.lanes import clipped, lanes, or_zero
from streamrbf.jit.vector import (
    Array,
    Vector,
    block,
    maximum,
    minimum,
    positions,
    splat,
    total,
    where,
)

N_COURSES = 5
FLAT, LINE, DRIFT, SHAPE, SEQUEL = range(N_COURSES)
SPREADS = N_COURSES  # `look_ahead` writes two more rows, from here on.
N_EXPERTS, N_CANDIDATES, N_SPREADS = 16, 24, 16  # The first counts rows of eight.
# The rows of experts, in the order of their courses.
MEANS, MEDIANS, LINES, ANOMALY, NEAR_ANOMALY, MIDDLE_ANOMALY, CYCLE_ANOMALY = range(7)
LIFT, OFFSETS, SLOPES, DRIFTS, SHAPES, QUICK_RATIO, SLOW_RATIO, SWING, NEAREST = range(7, N_EXPERTS)
COURSES = np.array([FLAT] * 9 + [LINE, DRIFT] + [SHAPE] * 4 + [SEQUEL])
LARGEST_RATIO = 1.5


@inlined
def _ratio(state: Forecaster, mean: float, anomaly: Vector, margin: float) -> Vector:
    """Return how much higher than each profile the signal has been, measured from its low."""
    height = maximum(mean - anomaly - state.levels.medians[LOW], 0.0) + margin
    return clipped(anomaly / height, splat(LARGEST_RATIO))


@kernel
def consult(state: Forecaster) -> None:
    """Work out the experts at the origin."""
    levels, profiles, experts, k = state.levels, state.profiles, state.mixture.experts, block(0)
    last, smoothed, anomaly = levels.last, profiles.smoothed, lanes(profiles.anomaly)
    experts[MEANS, k] = levels.means[k] - last
    experts[MEDIANS, k] = levels.medians[k] - last
    experts[LINES, k], experts[SLOPES, k] = levels.lines[k] - last, lanes(levels.slopes)
    experts[ANOMALY, k] = -1.0 * anomaly
    experts[NEAR_ANOMALY, k] = smoothed[NEAR, k] - anomaly
    experts[MIDDLE_ANOMALY, k] = smoothed[MIDDLE, k] - anomaly
    experts[CYCLE_ANOMALY, k] = smoothed[CYCLE, k] - anomaly
    experts[SHAPES, k], experts[DRIFTS, k] = splat(1.0), lanes(profiles.drift)
    margin = 0.15 * levels.mean_misses[6] + TINY
    experts[QUICK_RATIO, k] = _ratio(state, levels.means[2], lanes(smoothed[MIDDLE]), margin)
    experts[SLOW_RATIO, k] = _ratio(state, levels.means[4], lanes(smoothed[FAR]), margin)
    experts[LIFT, k] = experts[QUICK_RATIO, k] * (last - anomaly - levels.medians[LOW])
    swing = profiles.swing[0, k] / (profiles.swing[1, k] + margin * margin)
    experts[SWING, k] = clipped(swing, splat(LARGEST_RATIO))
    experts[NEAREST, k] = units = activations(state)
    experts[OFFSETS, k] = units * or_zero(earlier(state, lanes(state.analogs.lags)) - last)


@inlined
def look_ahead(state: Forecaster, step: float, ahead: Array) -> float:
    """Write the courses at a step from the origin. Return the phase of the day there."""
    levels, k = state.levels, block(0)
    ahead[FLAT, k] = splat(1.0)
    # A slope is carried no further than twice the stretch that it was measured over.
    ahead[LINE, k] = minimum(2.0 * minimum(lanes(LINE_SPANS), levels.seen), step)
    ahead[DRIFT, k] = minimum(16.0 * maximum(lanes(state.cycles.periods), 16.0), step)
    gained = summer_time(state, step) if state.cycles.durations[STEADY] else 0.0
    sequel = sequels(state, step + math.floor(gained + 0.5)) - levels.last
    usual = total(state.mixture.experts[NEAREST, k] * or_zero(sequel))
    ahead[SEQUEL, k] = where(sequel == sequel, sequel, usual)
    return read_ahead(state, step, gained, ahead[SHAPE])


@inlined
def candidates(state: Forecaster, ahead: Array, out: Array) -> None:
    """Write whole forecasts of the change, whose misses tell the gate what works."""
    experts, k = state.mixture.experts, block(0)
    out[0] = 0.0
    out[1] = experts[MEANS, 2]
    out[2] = experts[MEDIANS, 3]
    out[3] = experts[MEDIANS, 5]
    out[4] = experts[LINES, 2] + experts[SLOPES, 2] * ahead[LINE, 2]
    out[5] = experts[LINES, 6] + experts[SLOPES, 6] * ahead[LINE, 6]
    out[6] = total(experts[NEAREST, k] * ahead[SEQUEL, k])
    out[7] = out[6] - total(lanes(experts[OFFSETS]))
    shapes = ahead[SHAPE, k] + where(positions(k) == float(REMAINDER), ahead[SHAPE, WEEKLY], 0.0)
    shapes = where(state.profiles.seen[k] > 0.0, shapes, 0.0)
    out[block(8)] = shapes + experts[NEAR_ANOMALY, k] + experts[DRIFTS, k] * ahead[DRIFT, k]
    out[block(16)] = shapes + experts[CYCLE_ANOMALY, k]


@inlined
def spreads(state: Forecaster, phase: float, change: float, ahead: Array) -> None:
    """Write the sizes that the band's widths are mixed from, for a forecast of this change."""
    levels, experts, sizes, k = state.levels, state.mixture.experts, state.profiles.errors, block(0)
    (by_step, by_anomaly), units, out = noise_at(state, phase), experts[NEAREST, k], ahead[SPREADS]
    out[0] = 0.3 * max(levels.last + change - levels.medians[LOW], 0.0)
    out[1] = 0.3 * max(levels.medians[HIGH] - levels.last - change, 0.0)
    out[2] = abs(change)
    out[3], out[4] = by_step * sizes[STEP_SIZE], by_anomaly * sizes[ANOMALY_SIZE]
    out[5] = by_step * sizes[2]
    out[6] = total(units * abs(ahead[SEQUEL, k] - total(units * ahead[SEQUEL, k])))
    steady = ahead[SHAPE, STEADY] + experts[ANOMALY, STEADY]
    apart = ahead[SHAPE, k] + experts[ANOMALY, k] - steady
    compared = (positions(k) > float(SHORT)) & (positions(k) < float(REMAINDER))
    out[7] = 0.25 * total(where(compared & (state.profiles.seen[k] > 0.0), abs(apart), 0.0))
    ahead[SPREADS + 1, k] = lanes(sizes)
