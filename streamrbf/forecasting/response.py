"""What the inputs that are known ahead do to the series. The rest of the model sees what is left.

Each input has multiquadric units on its value and its moving averages, so that the response may
bend. Their outputs are multiplied by the profile's height, the time of day and the kind of day.
The weights are fitted to differences over a cycle, which the cycle's own shape cannot reach, as in
Yatchew (1997), An elementary estimator of the partial linear model.
"""

import math

import numpy as np

from streamrbf.forecasting.experts import SHAPE, look_ahead
from streamrbf.forecasting.history import lagged, slot_at
from streamrbf.forecasting.inputs import FARTHEST
from streamrbf.forecasting.state import HUGE, STEADY, TINY, WEEKLY, Forecaster
from streamrbf.jit.compiler import allocating, inlined, kernel
from streamrbf.jit.lanes import clipped, lanes
from streamrbf.jit.linalg import clip, copy, dot, zero_row, zeros
from streamrbf.jit.lowering import scratch
from streamrbf.jit.vector import (
    LANES,
    Array,
    block,
    blocks,
    minimum,
    pick,
    positions,
    splat,
    sqrt,
    where,
)
from streamrbf.signals.doubt import MEMORY, student_weight
from streamrbf.signals.regression import correct, observe, output_of, reset_term

RATES = 1 / np.array([1.0, 1, 2, 4, 8, 16, 48, 150])  # The second lane is the value before.
SOURCES = np.array([0.0, 4, 6, 0, 0, 0, 4, 6])  # The lane that each value and unit reads,
CENTERS = np.array([0.0, 0, 0, -1, 0, 1, 0, 0])
N_STRAIGHT = 3  # and how many of them are plain values.
ROUNDING = 0.01  # Of a unit's corner, which may be as sharp as a thermostat's.
N_ROWS = 6  # Of terms for each input.
MAIN, SIDE = 0.04, 0.008  # Prior variances, over the series' own.
SEEN, MEAN, SCALE, BASELINE, NOISE, CROSS, ERROR = range(7)  # The sums.


@kernel
def start_response(state: Forecaster) -> None:
    for term in range(len(state.inputs.baseline)):
        row = term // LANES % N_ROWS
        present = term % (LANES * N_ROWS) == 0 or (row == 1 and N_STRAIGHT <= term % LANES < 6)
        variance = 1.0 if present else MAIN if row < 3 else SIDE
        reset_term(state.inputs.regression, term, variance)


@inlined
def _smooth(averages: Array, value: float, ticks: float) -> None:
    k, before = block(0), averages[0]
    if value == value:
        averages[k] += minimum(ticks * lanes(RATES), 1.0) * (value - averages[k])
        averages[1] = before


@kernel
def _terms(state: Forecaster, averages: Array, step: float, out: Array) -> None:
    """Write the terms for these inputs, at a step from the origin."""
    profiles, scales, work, k = state.profiles, state.inputs.scales, scratch(), block(0)
    angle = 2.0 * math.pi * look_ahead(state, step, work) / max(state.cycles.periods[STEADY], 1.0)
    best = WEEKLY if profiles.seen[WEEKLY] else STEADY
    inverse = 1.0 / (state.inputs.sums[SCALE] + TINY)
    height = work[SHAPE, best] + profiles.expected[best] - profiles.middle[best]
    usual = work[SHAPE, STEADY] + profiles.expected[STEADY] - profiles.middle[STEADY]
    factors, ready = work[7], 1.0 if profiles.seen[STEADY] else 0.0
    factors[1], factors[2] = 1.0, ready * clip(height * inverse, 3.0)
    factors[3], factors[4] = ready * math.cos(angle), ready * math.sin(angle)
    factors[5] = ready * clip(2.0 * (height - usual) * inverse, 3.0)
    for i in range(state.plan.n_ahead):
        work[0, k] = clipped((averages[i, k] - scales.mean[i]) * scales.inverse[i], splat(FARTHEST))
        z = pick(work[0], lanes(SOURCES)) - lanes(CENTERS)
        units = sqrt(ROUNDING + z * z) - 1.0 if state.plan.max_units else splat(0.0)
        values = where(positions(k) < float(N_STRAIGHT), z, units)
        out[block(LANES * N_ROWS * i)] = lanes(work[0])
        for row in range(1, N_ROWS):
            out[block(LANES * (N_ROWS * i + row))] = factors[row] * values


@inlined
def _reference(state: Forecaster) -> int:
    """Return the lag that differences are taken over: the week, the day, or 0 for none."""
    periods = state.cycles.periods
    week = periods[WEEKLY] if periods[WEEKLY] < 8.0 * periods[STEADY] else 0.0
    for period in (week, periods[STEADY]):
        if 0.0 < period < 0.5 * state.plan.history:
            return int(period + 0.5)
    return 0


@kernel
def present_effect(state: Forecaster, ticks: int) -> float:
    """Move the inputs' averages on to the latest tick, and return their effect there."""
    inputs, lag = state.inputs, _reference(state)
    for i in range(state.plan.n_ahead):
        passed = float(ticks) if inputs.seen[i] > 1.0 else HUGE
        held = inputs.held[1 + i]
        _smooth(inputs.now[i], lagged(state, held, 0), passed)
        _smooth(inputs.then[i], lagged(state, held, lag if lag < state.span else 0), passed)
    _terms(state, inputs.now, float(state.waited), inputs.regression.terms)
    return output_of(inputs.regression, 0)


@allocating
def learn_response(state: Forecaster, value: float) -> None:
    """After `present_effect`, and before the origin moves: learn from the series' value."""
    inputs, lag = state.inputs, _reference(state)
    regression, sums = inputs.regression, inputs.sums
    terms, earlier = regression.terms, zero_row(len(regression.terms))
    inputs.held[0, slot_at(state, 0)] = value
    sums[SEEN] += 1.0
    sums[MEAN] += max(1.0 / sums[SEEN], 1e-3) * (value - sums[MEAN])
    sums[SCALE] += max(1.0 / sums[SEEN], 1e-3) * (abs(value - sums[MEAN]) - sums[SCALE])
    change = value - (lagged(state, inputs.held[0], lag) if lag else 0.0)
    if change != change or sums[SCALE] < TINY:
        return
    if lag:
        _terms(state, inputs.then, float(state.waited), earlier)
    # Taking out a moving average keeps the series' own wandering from passing for an effect.
    rate = max(1.0 / state.plan.last_knot, 1.0 / sums[SEEN])
    for k in blocks(len(terms)):
        terms[k] -= earlier[k] + inputs.baseline[k]
        inputs.baseline[k] += rate * terms[k]
    change -= sums[BASELINE]
    sums[BASELINE] += rate * change
    error = (change - output_of(regression, 0)) / sums[SCALE]
    weight = student_weight(4.0 * error * error / (sums[NOISE] + TINY)) if sums[NOISE] else 1.0
    bounded = error * math.sqrt(weight)
    rate = max(1.0 / MEMORY, 1.0 / sums[SEEN]) if sums[NOISE] else 1.0
    sums[NOISE] += rate * (min(error * error, 25.0 * sums[NOISE] + 1.0) - sums[NOISE])
    sums[CROSS] += rate * (bounded * sums[ERROR] - sums[CROSS])
    sums[ERROR], alike = bounded, min(max(sums[CROSS] / (sums[NOISE] + TINY), 0.0), 0.95)
    noise = (sums[NOISE] + 1e-6) * (1.0 + alike) / (1.0 - alike) / max(weight, 1e-12)
    correct(regression, 0, observe(regression, noise) * error * sums[SCALE])


@allocating
def future_effects(state: Forecaster, future: Array, out: Array) -> None:
    """Write the effect at each step ahead. `future` has a row a step, and NaN keeps a value."""
    inputs, n = state.inputs, state.plan.n_ahead
    if not n:
        return
    averages, terms = zeros(n, LANES), zero_row(len(inputs.baseline))
    for i in range(n):
        copy(inputs.now[i], averages[i])
    for row in range(len(out)):
        for i in range(n):
            given = future[row, i] if row < len(future) else math.nan
            _smooth(averages[i], given if abs(given) <= HUGE else averages[i, 0], 1.0)
        _terms(state, averages, float(state.waited + row + 1), terms)
        out[row] = dot(inputs.regression.weights[0], terms, len(terms))
